//! The device's memory, known by address.
//!
//! A device may allow as few as 4096 allocations, so small ones share chunks. Each chunk is one
//! buffer.

use crate::{device::Gpu, failure::Explain, free_list::FreeList, lock};
use ash::vk::{self, MemoryPropertyFlags as Properties};
use std::{
    collections::BTreeMap,
    ptr::NonNull,
    sync::{Arc, Mutex, Weak},
};
use tenon_hal::{Allocation, DeviceAddress, Error, ErrorKind, Result};

/// Small allocations share chunks of this size, since a device may allow only 4096 allocations.
const SHARED_CHUNK_BYTES: u64 = 32 << 20;
/// A larger allocation gets a chunk to itself, as it could leave much of a shared one unusable.
const MAX_SHARED_BYTES: u64 = SHARED_CHUNK_BYTES / 4;
/// Whole cache lines of any GPU. It also leaves the 16 bytes that a kernel may read of a shorter
/// buffer.
const GRANULE: u64 = 256;

pub(crate) struct Heap {
    pub gpu: Gpu,
    /// By their addresses.
    chunks: Mutex<BTreeMap<DeviceAddress, Weak<Chunk>>>,
}

pub(crate) struct Chunk {
    pub buffer: vk::Buffer,
    pub address: DeviceAddress,
    memory: vk::DeviceMemory,
    /// Empty unless it is shared.
    free: Option<Mutex<FreeList>>,
    heap: Arc<Heap>,
}

/// A part of a chunk, which goes with its last part.
pub(crate) struct Piece {
    chunk: Arc<Chunk>,
    address: DeviceAddress,
    bytes: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Shared,
    Dedicated,
    Mapped,
}

impl Heap {
    pub(crate) fn new(gpu: Gpu) -> Arc<Self> {
        Arc::new(Self {
            gpu,
            chunks: Mutex::default(),
        })
    }

    pub(crate) fn allocate(self: &Arc<Self>, bytes: usize) -> Result<Piece> {
        let bytes = bytes as u64;
        if bytes <= MAX_SHARED_BYTES {
            let bytes = bytes.next_multiple_of(GRANULE);
            let take = |chunk: Arc<Chunk>| {
                let address = lock(chunk.free.as_ref()?).take(bytes)?;
                Some(Piece {
                    chunk,
                    address,
                    bytes,
                })
            };
            // A chunk that is dropped takes the lock, so none may be dropped under it.
            let chunks: Vec<_> = lock(&self.chunks).values().cloned().collect();
            let piece = chunks.iter().filter_map(Weak::upgrade).find_map(take);
            // Where a whole chunk no longer fits, the piece alone still may.
            if let Some(piece) =
                piece.or_else(|| take(self.chunk(SHARED_CHUNK_BYTES, Purpose::Shared).ok()?))
            {
                return Ok(piece);
            }
        }
        Ok(Piece::whole(self.chunk(bytes, Purpose::Dedicated)?, bytes))
    }

    /// Memory that the host reads and writes with no flush, and where the host sees it.
    pub(crate) fn allocate_mapped(self: &Arc<Self>, bytes: usize) -> Result<(Piece, NonNull<u8>)> {
        let chunk = self.chunk(bytes as u64, Purpose::Mapped)?;
        // SAFETY: the memory is visible to the host, and not mapped yet. Freeing it unmaps it.
        let host = unsafe {
            self.gpu
                .api
                .map_memory(chunk.memory, 0, vk::WHOLE_SIZE, vk::MemoryMapFlags::empty())
        };
        let host = host
            .and_then(|host| NonNull::new(host.cast()).ok_or(vk::Result::ERROR_MEMORY_MAP_FAILED));
        let (piece, host) = (Piece::whole(chunk, bytes as u64), host.to("map memory")?);
        // SAFETY: the piece is within the chunk, all of which is mapped.
        let host: NonNull<u8> = unsafe { host.add((piece.address - piece.chunk.address) as usize) };
        Ok((piece, host))
    }

    /// The chunk that holds an allocated address.
    pub(crate) fn chunk_at(&self, address: DeviceAddress) -> Arc<Chunk> {
        let chunk = lock(&self.chunks)
            .range(..=address)
            .next_back()
            .and_then(|(_, chunk)| chunk.upgrade());
        chunk.expect("the executor passes only addresses that are allocated")
    }

    fn chunk(self: &Arc<Self>, bytes: u64, purpose: Purpose) -> Result<Arc<Chunk>> {
        let (api, abilities) = (&self.gpu.api, self.gpu.abilities());
        let action = format!("allocate {bytes} bytes on '{}'", abilities.name);
        let refusal = |why: String| {
            Error::new(
                ErrorKind::OutOfMemory,
                format_args!("cannot {action}: {why}"),
            )
        };
        // With room to align its start.
        let size = bytes.saturating_add(2 * GRANULE - 1) / GRANULE * GRANULE;
        if size > abilities.largest_allocation {
            return Err(refusal(format!(
                "the device's largest allocation is {}",
                abilities.largest_allocation
            )));
        }
        let mut chunk = Chunk {
            buffer: vk::Buffer::null(),
            address: 0,
            memory: vk::DeviceMemory::null(),
            free: None,
            heap: self.clone(),
        };
        let usage = vk::BufferUsageFlags::STORAGE_BUFFER
            | vk::BufferUsageFlags::SHADER_DEVICE_ADDRESS
            | vk::BufferUsageFlags::TRANSFER_SRC
            | vk::BufferUsageFlags::TRANSFER_DST;
        // SAFETY: the size is not zero, and the device was opened with buffer addresses.
        let needs = unsafe {
            let info = vk::BufferCreateInfo::default().size(size).usage(usage);
            chunk.buffer = api.create_buffer(&info, None).to(&action)?;
            api.get_buffer_memory_requirements(chunk.buffer)
        };
        let kind = memory_type(&abilities.memory, needs, purpose)
            .ok_or_else(|| refusal("the device has less memory than that".into()))?;
        let mut flags =
            vk::MemoryAllocateFlagsInfo::default().flags(vk::MemoryAllocateFlags::DEVICE_ADDRESS);
        let info = vk::MemoryAllocateInfo::default()
            .allocation_size(needs.size)
            .memory_type_index(kind);
        // SAFETY: the memory is what the buffer asks for.
        unsafe {
            chunk.memory = api
                .allocate_memory(&info.push_next(&mut flags), None)
                .to(&action)?;
            api.bind_buffer_memory(chunk.buffer, chunk.memory, 0)
                .to(&action)?;
            chunk.address = api.get_buffer_device_address(
                &vk::BufferDeviceAddressInfo::default().buffer(chunk.buffer),
            );
        }
        if purpose == Purpose::Shared {
            chunk.free = Some(Mutex::new(FreeList::new(
                chunk.address.next_multiple_of(GRANULE),
                bytes,
            )));
        }
        let chunk = Arc::new(chunk);
        lock(&self.chunks).insert(chunk.address, Arc::downgrade(&chunk));
        Ok(chunk)
    }
}

/// The first type with the best properties; a device lists its types from the fastest.
fn memory_type(
    memory: &vk::PhysicalDeviceMemoryProperties,
    needs: vk::MemoryRequirements,
    purpose: Purpose,
) -> Option<u32> {
    let visible = Properties::HOST_VISIBLE | Properties::HOST_COHERENT;
    // The host reads uncached memory very slowly.
    let mapped = [visible | Properties::HOST_CACHED, visible];
    let choices = if purpose == Purpose::Mapped {
        &mapped[..]
    } else {
        &[Properties::DEVICE_LOCAL]
    };
    choices.iter().find_map(|&wanted| {
        (0..memory.memory_type_count).find(|&index| {
            let kind = memory.memory_types[index as usize];
            needs.memory_type_bits >> index & 1 == 1
                && kind.property_flags.contains(wanted)
                && memory.memory_heaps[kind.heap_index as usize].size >= needs.size
        })
    })
}

impl Drop for Chunk {
    fn drop(&mut self) {
        if tenon_gpu_queue::has_forked() {
            return;
        }
        lock(&self.heap.chunks).remove(&self.address);
        // SAFETY: no queue uses an allocation that has been dropped. A handle that was never made
        // is null, and ignored.
        unsafe {
            self.heap.gpu.api.destroy_buffer(self.buffer, None);
            self.heap.gpu.api.free_memory(self.memory, None);
        }
    }
}

impl Piece {
    fn whole(chunk: Arc<Chunk>, bytes: u64) -> Self {
        Self {
            address: chunk.address.next_multiple_of(GRANULE),
            chunk,
            bytes,
        }
    }
}

impl Allocation for Piece {
    fn address(&self) -> DeviceAddress {
        self.address
    }
}

impl Drop for Piece {
    fn drop(&mut self) {
        if tenon_gpu_queue::has_forked() {
            return;
        }
        if let Some(free) = &self.chunk.free {
            lock(free).give_back(self.address, self.bytes);
        }
    }
}
