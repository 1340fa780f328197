//! Aligned memory of the host, on huge pages when it is large.

use crate::{
    ALIGNMENT, Allocation, DeviceAddress, Error, ErrorKind, Result, available::Reservation,
};
use memmap2::MmapMut;
use std::{
    alloc::{self, Layout},
    ops::{Deref, DerefMut},
    ptr::NonNull,
    slice,
    sync::atomic::{AtomicUsize, Ordering},
};

const PAGE: usize = 4 << 10;
const HUGE_PAGE: usize = 2 << 20;
/// Huge pages are contiguous, so buffers that all began at their edges would compete for the same
/// sets of L2. Each begins at one of this many small pages instead.
const COLOURS: usize = 16;

/// Bytes that start as zero, at a multiple of [`ALIGNMENT`].
#[derive(Debug)]
pub struct HostMemory {
    start: NonNull<u8>,
    bytes: usize,
    owner: Owner,
}

#[derive(Debug)]
enum Owner {
    Heap(Layout),
    Mapping {
        _mapping: MmapMut,
        _reservation: Reservation,
    },
}

// SAFETY: it owns its bytes, as a `Vec<u8>` does.
unsafe impl Send for HostMemory {}
// SAFETY: as above.
unsafe impl Sync for HostMemory {}

impl HostMemory {
    /// Fails if the process cannot have that much, although the system would grant it until its
    /// pages are touched.
    pub fn new(bytes: usize) -> Result<Self> {
        let refuse = |why: &str| {
            Error::new(
                ErrorKind::OutOfMemory,
                format_args!("cannot allocate {bytes} bytes: {why}"),
            )
        };
        let memory = if bytes < HUGE_PAGE / 2 {
            Self::on_heap(bytes)
        } else {
            Self::on_huge_pages(
                bytes,
                Reservation::new(bytes as u64).map_err(|why| refuse(&why))?,
            )
        };
        memory.ok_or_else(|| refuse("the system refuses this process more memory"))
    }

    fn on_heap(bytes: usize) -> Option<Self> {
        // Whole cache lines, so that threads which write different buffers never share one.
        let layout = Layout::from_size_align(bytes.max(1), ALIGNMENT)
            .ok()?
            .pad_to_align();
        // SAFETY: the size is not zero.
        let start = NonNull::new(unsafe { alloc::alloc_zeroed(layout) })?;
        Some(Self {
            start,
            bytes,
            owner: Owner::Heap(layout),
        })
    }

    fn on_huge_pages(bytes: usize, reservation: Reservation) -> Option<Self> {
        static NEXT_COLOUR: AtomicUsize = AtomicUsize::new(0);
        let colour = NEXT_COLOUR.fetch_add(5, Ordering::Relaxed) % COLOURS * PAGE;
        // The slack is never touched, and costs only addresses.
        let mut mapping = MmapMut::map_anon(bytes.checked_add(colour + 2 * HUGE_PAGE)?).ok()?;
        let edge = mapping.as_ptr().align_offset(HUGE_PAGE);
        // A last page that would be less than half full stays small. The advice fails where there
        // are no huge pages.
        #[cfg(target_os = "linux")]
        let _ = mapping.advise_range(
            memmap2::Advice::HugePage,
            edge,
            (colour + bytes + HUGE_PAGE / 2) / HUGE_PAGE * HUGE_PAGE,
        );
        let start = NonNull::new(mapping[edge + colour..].as_mut_ptr())?;
        Some(Self {
            start,
            bytes,
            owner: Owner::Mapping {
                _mapping: mapping,
                _reservation: reservation,
            },
        })
    }
}

impl Allocation for HostMemory {
    #[inline]
    fn address(&self) -> DeviceAddress {
        self.start.as_ptr() as DeviceAddress
    }
}

impl Deref for HostMemory {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        // SAFETY: the bytes are initialised, and live as long as `self`.
        unsafe { slice::from_raw_parts(self.start.as_ptr(), self.bytes) }
    }
}

impl DerefMut for HostMemory {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as for `deref`, and `self` is borrowed alone.
        unsafe { slice::from_raw_parts_mut(self.start.as_ptr(), self.bytes) }
    }
}

impl Drop for HostMemory {
    fn drop(&mut self) {
        if let Owner::Heap(layout) = self.owner {
            // SAFETY: `on_heap` allocated it with this layout.
            unsafe { alloc::dealloc(self.start.as_ptr(), layout) }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_is_aligned_and_zero() {
        for bytes in [0, 1, 63, 4097, HUGE_PAGE / 2, HUGE_PAGE + 1] {
            let mut memory = HostMemory::new(bytes).unwrap();
            assert_eq!(
                (memory.len(), memory.address() % ALIGNMENT as u64),
                (bytes, 0)
            );
            assert!(memory.iter().all(|&byte| byte == 0));
            memory.fill(1);
        }
    }

    #[test]
    fn too_much_is_an_error() {
        for bytes in [1 << 60, usize::MAX] {
            assert_eq!(
                HostMemory::new(bytes).unwrap_err().kind(),
                ErrorKind::OutOfMemory
            );
        }
    }
}
