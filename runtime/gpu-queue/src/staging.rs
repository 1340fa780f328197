//! The mapped memory that uploads and downloads pass through.

use crate::{Mapped, Stream};
use tenon_hal::{ALIGNMENT, DeviceAddress, Result};

/// Handed out from its start again after each wait, so a steady call finds the same addresses.
#[derive(Default)]
pub(crate) struct Staging {
    memory: Option<Mapped>,
    capacity: usize,
    used: usize,
}

impl Staging {
    /// Larger transfers go in pieces. A piece takes milliseconds, so the wait after it hardly
    /// counts.
    pub(crate) const MOST: usize = 32 << 20;
    const LEAST: usize = 64 << 10;

    /// Where the device and the host see `bytes` more, if there is room.
    pub(crate) fn take(&mut self, bytes: usize) -> Option<(DeviceAddress, *mut u8)> {
        let (memory, at) = (self.memory.as_ref()?, self.used);
        (bytes <= self.capacity - at).then(|| {
            self.used += bytes.next_multiple_of(ALIGNMENT);
            (
                memory.allocation.address() + at as u64,
                memory.host.as_ptr().wrapping_add(at),
            )
        })
    }

    pub(crate) fn used(&self) -> usize {
        self.used
    }

    /// The stream is idle.
    pub(crate) fn reset(&mut self) {
        self.used = 0;
    }

    /// Makes room for `bytes`, or for [`Self::MOST`]. The stream is idle.
    pub(crate) fn grow(&mut self, stream: &impl Stream, bytes: usize) -> Result<()> {
        let capacity = bytes.clamp(Self::LEAST, Self::MOST).next_power_of_two();
        if capacity > self.capacity {
            *self = Self::default();
            *self = Self {
                memory: Some(stream.allocate_mapped(capacity)?),
                capacity,
                used: 0,
            };
        }
        Ok(())
    }
}
