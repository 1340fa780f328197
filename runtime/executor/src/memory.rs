//! Blocks of memory, and the pools that keep those of results for the next call.

use crate::{Device, Result, free_list::FreeList};
use std::{slice, sync::Arc};
use tenon_hal::{Allocation, DeviceAddress, HostMemory, Queue};

/// Enough for a few threads that each hold one result while they compute the next.
const BLOCKS_PER_POOL: usize = 8;
/// A block is not reused for a tensor this many times smaller, which would pin all its memory.
const MAX_OVERSIZE_FACTOR: usize = 4;
/// Tensors below a page count as a page in that comparison, since what they waste does not matter.
const MIN_COMPARED_BYTES: usize = 4096;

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
    _allocation: Option<Box<dyn Allocation>>,
}

impl Block {
    pub(crate) fn on_device(device: &Device, bytes: usize) -> Result<Self> {
        let allocation = device.hal.allocate(bytes.max(1))?;
        let on_host = device.shares_host_memory();
        Ok(Self {
            address: allocation.address(),
            capacity: bytes,
            on_host,
            _allocation: Some(allocation),
        })
    }

    /// It holds zeros.
    pub(crate) fn on_host(bytes: usize) -> Result<Self> {
        let memory = HostMemory::new(bytes)?;
        Ok(Self {
            address: memory.address(),
            capacity: bytes,
            on_host: true,
            _allocation: Some(Box::new(memory)),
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
            _allocation: None,
        }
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

/// Keeps blocks that have been dropped, so that the next call neither allocates nor faults their
/// pages in again.
pub(crate) struct BlockPool(FreeList<Block>);

impl Default for BlockPool {
    fn default() -> Self {
        Self(FreeList::new(BLOCKS_PER_POOL))
    }
}

impl BlockPool {
    /// A kept block that is not much too large, or else a fresh one.
    pub(crate) fn take(
        self: &Arc<Self>,
        bytes: usize,
        fresh: impl FnOnce() -> Result<Block>,
    ) -> Result<PooledBlock> {
        let fits = |block: &Block| {
            bytes <= block.capacity
                && block.capacity / MAX_OVERSIZE_FACTOR <= bytes.max(MIN_COMPARED_BYTES)
        };
        let kept = self.0.take().filter(fits);
        Ok(PooledBlock {
            block: Some(kept.map_or_else(fresh, Ok)?),
            pool: Some(self.clone()),
        })
    }
}

/// A block that goes back to its pool, if it came from one, when this is dropped.
pub(crate) struct PooledBlock {
    block: Option<Block>,
    pool: Option<Arc<BlockPool>>,
}

impl From<Block> for PooledBlock {
    fn from(block: Block) -> Self {
        Self {
            block: Some(block),
            pool: None,
        }
    }
}

impl std::ops::Deref for PooledBlock {
    type Target = Block;

    fn deref(&self) -> &Block {
        self.block.as_ref().expect("only `drop` takes the block")
    }
}

impl std::ops::DerefMut for PooledBlock {
    fn deref_mut(&mut self) -> &mut Block {
        self.block.as_mut().expect("only `drop` takes the block")
    }
}

impl Drop for PooledBlock {
    fn drop(&mut self) {
        if let Some(pool) = &self.pool {
            pool.0.put(&mut self.block);
        }
    }
}
