//! Blocks of memory.

use crate::{Device, Result};
use std::{slice, sync::Arc};
use tenon_hal::{ALIGNMENT, Allocation, DeviceAddress, HostMemory, Queue};

/// A range of a device's memory.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Region {
    pub address: DeviceAddress,
    pub bytes: u64,
}

impl Region {
    pub(crate) fn of(bytes: &[u8]) -> Self {
        Self {
            address: bytes.as_ptr() as DeviceAddress,
            bytes: bytes.len() as u64,
        }
    }
}

/// An allocation, on a device or on the host.
pub(crate) struct Block {
    address: DeviceAddress,
    capacity: usize,
    on_host: bool,
    /// What keeps the memory. A borrowed block has none.
    owner: Option<Box<dyn Send + Sync>>,
}

impl Block {
    pub(crate) fn on_device(device: &Device, bytes: usize) -> Result<Self> {
        let allocation = device.hal().allocate(bytes.max(1))?;
        let on_host = device.shares_host_memory();
        Ok(Self {
            address: allocation.address(),
            capacity: bytes,
            on_host,
            owner: Some(Box::new(allocation)),
        })
    }

    /// It holds zeros.
    pub(crate) fn on_host(bytes: usize) -> Result<Self> {
        let memory = HostMemory::new(bytes)?;
        Ok(Self {
            address: memory.address(),
            capacity: bytes,
            on_host: true,
            owner: Some(Box::new(memory)),
        })
    }

    /// # Safety
    ///
    /// The memory outlives the block, and is used only through it meanwhile.
    pub(crate) unsafe fn borrowed(memory: &mut [u8]) -> Self {
        Self {
            address: memory.as_mut_ptr() as DeviceAddress,
            capacity: memory.len(),
            on_host: true,
            owner: None,
        }
    }

    /// The same memory as `block`.
    ///
    /// # Safety
    ///
    /// As for [`Self::borrowed`].
    pub(crate) unsafe fn alias(block: &Self) -> Self {
        Self {
            owner: None,
            ..*block
        }
    }

    /// # Safety
    ///
    /// `memory` stays as it is for as long as `owner` lives, and the block is never written.
    pub(crate) unsafe fn shared(memory: &[u8], owner: Arc<dyn Send + Sync>) -> Self {
        Self {
            address: memory.as_ptr() as DeviceAddress,
            capacity: memory.len(),
            on_host: true,
            owner: Some(Box::new(owner)),
        }
    }

    pub(crate) fn is_borrowed(&self) -> bool {
        self.owner.is_none()
    }

    /// Copies `bytes` to a new block, and waits until they are there.
    pub(crate) fn upload(device: &Device, queue: &mut dyn Queue, bytes: &[u8]) -> Result<Self> {
        let block = Self::on_device(device, bytes.len())?;
        // SAFETY: the block is this device's, has room, and outlives the wait.
        unsafe { queue.upload(bytes, block.address) }.and(queue.finish())?;
        Ok(block)
    }

    pub(crate) fn capacity(&self) -> usize {
        self.capacity
    }

    pub(crate) fn is_on_host(&self) -> bool {
        self.on_host
    }

    /// Its first `bytes`.
    pub(crate) fn region(&self, bytes: usize) -> Region {
        assert!(bytes <= self.capacity);
        Region {
            address: self.address,
            bytes: bytes as u64,
        }
    }

    /// So many `bytes` around its centre. Threads share out a kernel in order, so with one centre for
    /// tensors of all sizes, each half of them keeps writing the lines that are in its own caches.
    #[inline]
    pub(crate) fn middle(&self, bytes: usize) -> Region {
        let mut region = self.region(bytes);
        region.address += ((self.capacity - bytes) / 2 / ALIGNMENT * ALIGNMENT) as u64;
        region
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        assert!(self.on_host);
        // SAFETY: the address of host memory points to initialised bytes. Kernels write a block
        // only during a call, which holds it alone.
        unsafe { slice::from_raw_parts(self.address as *const u8, self.capacity) }
    }

    pub(crate) fn bytes_mut(&mut self) -> &mut [u8] {
        assert!(self.on_host);
        // SAFETY: as for `bytes`, and `self` is borrowed alone.
        unsafe { slice::from_raw_parts_mut(self.address as *mut u8, self.capacity) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_middle_of_a_block_is_aligned_and_inside_it() {
        let block = Block::on_host(1000).unwrap();
        let start = |bytes| block.middle(bytes).address - block.address;
        assert_eq!([1000, 999, 872, 488, 0].map(start), [0, 0, 64, 256, 448]);
    }
}
