//! A run as a command buffer.
//!
//! Its commands are put in waves by their dependencies, with one barrier between two waves. Kernels
//! reach memory by address, so a barrier is about all memory, which is how devices implement them
//! in any case.

use crate::{
    failure::Explain,
    memory::{Chunk, Piece},
    pipelines::Pipelines,
};
use ash::vk::{self, AccessFlags, PipelineStageFlags};
use std::sync::{Arc, Weak};
use tenon_gpu_queue::{Command, Run};
use tenon_hal::{Allocation, DeviceAddress, Result};
use tenon_module::gpu::vulkan;

/// The most that one `vkCmdUpdateBuffer` writes.
const UPDATE_BYTES: usize = 65536;

/// Where one stream's command buffers come from. The stream and its recordings are used by one
/// thread at a time.
pub(crate) struct Pool {
    pub pipelines: Arc<Pipelines>,
    handle: vk::CommandPool,
}

pub(crate) struct Recording {
    pub commands: vk::CommandBuffer,
    /// The buffers that its copies name.
    chunks: Vec<Weak<Chunk>>,
    /// The parameters of the kernels that have too many for push constants.
    table: Option<Piece>,
    pool: Arc<Pool>,
}

impl Pool {
    pub(crate) fn new(pipelines: Arc<Pipelines>) -> Result<Arc<Self>> {
        let gpu = &pipelines.heap.gpu;
        let info = vk::CommandPoolCreateInfo::default().queue_family_index(gpu.queue_family);
        // SAFETY: the device was opened with that family.
        let handle = unsafe { gpu.api.create_command_pool(&info, None) }.to("make a queue")?;
        Ok(Arc::new(Self { pipelines, handle }))
    }
}

impl Recording {
    /// `fault` is where kernels report loops that were cut short.
    pub(crate) fn new(pool: &Arc<Pool>, run: &Run, fault: DeviceAddress) -> Result<Self> {
        let (api, action) = (&pool.pipelines.heap.gpu.api, "record commands");
        let info = vk::CommandBufferAllocateInfo::default()
            .command_pool(pool.handle)
            .command_buffer_count(1);
        // SAFETY: see `Pool`.
        let commands = unsafe { api.allocate_command_buffers(&info) }.to(action)?[0];
        let mut recording = Self {
            commands,
            chunks: Vec::new(),
            table: None,
            pool: pool.clone(),
        };
        // A loop on the host may submit a run again before it has ended.
        let info = vk::CommandBufferBeginInfo::default()
            .flags(vk::CommandBufferUsageFlags::SIMULTANEOUS_USE);
        // SAFETY: the command buffer is new.
        unsafe { api.begin_command_buffer(commands, &info) }.to(action)?;

        let tables = recording.write_tables(run)?;
        for wave in run.waves() {
            // The first barrier waits for earlier runs.
            recording.barrier(WORK, ACCESSES);
            for position in wave {
                match run.command(position) {
                    Command::Launch {
                        entry_point,
                        workgroups,
                        parameters,
                    } => {
                        let parameters = tables[position]
                            .as_ref()
                            .map_or(parameters, std::slice::from_ref);
                        recording.launch(entry_point, workgroups as u32, parameters, fault);
                    }
                    Command::Copy { from, to, bytes } => recording.copy(from, to, bytes),
                }
            }
        }
        recording.barrier(
            PipelineStageFlags::HOST,
            AccessFlags::HOST_READ | AccessFlags::HOST_WRITE,
        );
        // SAFETY: it is being recorded.
        unsafe { api.end_command_buffer(commands) }.to(action)?;
        Ok(recording)
    }

    /// False once a buffer has been destroyed, even if another has taken its address.
    pub(crate) fn is_valid(&self) -> bool {
        self.chunks.iter().all(|chunk| chunk.strong_count() > 0)
    }

    /// For each command, the address of its parameters if they are not push constants.
    fn write_tables(&mut self, run: &Run) -> Result<Vec<Option<DeviceAddress>>> {
        let mut bytes = Vec::new();
        let offset = |command| match command {
            Command::Launch { parameters, .. } if parameters.len() > vulkan::DIRECT_PARAMETERS => {
                bytes.extend(parameters.iter().flat_map(|word| word.to_le_bytes()));
                Some((bytes.len() - size_of_val(parameters)) as u64)
            }
            _ => None,
        };
        let offsets: Vec<_> = run.commands().map(offset).collect();
        if bytes.is_empty() {
            return Ok(offsets);
        }
        let table = self
            .table
            .insert(self.pool.pipelines.heap.allocate(bytes.len())?)
            .address();
        self.barrier(WORK, ACCESSES);
        for (piece, address) in bytes
            .chunks(UPDATE_BYTES)
            .zip((table..).step_by(UPDATE_BYTES))
        {
            let (buffer, offset) = self.locate(address);
            // SAFETY: the range is within the table, in whole words.
            unsafe {
                self.api()
                    .cmd_update_buffer(self.commands, buffer, offset, piece)
            };
        }
        Ok(offsets
            .into_iter()
            .map(|offset| Some(table + offset?))
            .collect())
    }

    fn launch(&self, kernel: usize, workgroups: u32, parameters: &[u64], fault: DeviceAddress) {
        let (api, pipelines) = (self.api(), &self.pool.pipelines);
        let most = pipelines
            .heap
            .gpu
            .abilities()
            .limits
            .max_compute_work_group_count[0];
        let mut words = [0; vulkan::PARAMETERS + vulkan::DIRECT_PARAMETERS];
        words[vulkan::FAULT] = fault;
        words[vulkan::PARAMETERS..][..parameters.len()].copy_from_slice(parameters);
        // SAFETY: the command buffer is being recorded, and the pool keeps the pipeline.
        unsafe {
            api.cmd_bind_pipeline(
                self.commands,
                vk::PipelineBindPoint::COMPUTE,
                pipelines.handle(kernel),
            )
        };
        for first in (0..workgroups).step_by(most as usize) {
            words[vulkan::FIRST_WORKGROUP] =
                u64::from(first) | u64::from(vulkan::PROBE_TRIPS) << 32;
            let (bytes, stage) = (words.map(u64::to_le_bytes), vk::ShaderStageFlags::COMPUTE);
            // SAFETY: the bytes are the layout's range, and the count is within the device's limit.
            unsafe {
                api.cmd_push_constants(
                    self.commands,
                    pipelines.layout,
                    stage,
                    0,
                    bytes.as_flattened(),
                );
                api.cmd_dispatch(self.commands, most.min(workgroups - first), 1, 1);
            }
        }
    }

    fn copy(&mut self, from: DeviceAddress, to: DeviceAddress, size: u64) {
        let ((from, src_offset), (to, dst_offset)) = (self.locate(from), self.locate(to));
        // SAFETY: the queue's caller vouches that the ranges are allocated and apart.
        unsafe {
            self.api().cmd_copy_buffer(
                self.commands,
                from,
                to,
                &[vk::BufferCopy {
                    src_offset,
                    dst_offset,
                    size,
                }],
            )
        }
    }

    /// Makes all work so far precede `stages`, and its writes visible to `accesses`.
    fn barrier(&self, stages: PipelineStageFlags, accesses: AccessFlags) {
        let writes = AccessFlags::SHADER_WRITE | AccessFlags::TRANSFER_WRITE;
        let barrier = [vk::MemoryBarrier::default()
            .src_access_mask(writes)
            .dst_access_mask(accesses)];
        let flags = vk::DependencyFlags::empty();
        // SAFETY: the command buffer is being recorded, and the stages make those accesses.
        unsafe {
            self.api()
                .cmd_pipeline_barrier(self.commands, WORK, stages, flags, &barrier, &[], &[])
        }
    }

    fn locate(&mut self, address: DeviceAddress) -> (vk::Buffer, u64) {
        let chunk = self.pool.pipelines.heap.chunk_at(address);
        if !self
            .chunks
            .iter()
            .any(|known| known.as_ptr() == Arc::as_ptr(&chunk))
        {
            self.chunks.push(Arc::downgrade(&chunk));
        }
        (chunk.buffer, address - chunk.address)
    }

    fn api(&self) -> &ash::Device {
        &self.pool.pipelines.heap.gpu.api
    }
}

/// Kernels and copies.
const WORK: PipelineStageFlags = PipelineStageFlags::from_raw(
    PipelineStageFlags::COMPUTE_SHADER.as_raw() | PipelineStageFlags::TRANSFER.as_raw(),
);
const ACCESSES: AccessFlags = AccessFlags::from_raw(
    AccessFlags::SHADER_READ.as_raw()
        | AccessFlags::SHADER_WRITE.as_raw()
        | AccessFlags::TRANSFER_READ.as_raw()
        | AccessFlags::TRANSFER_WRITE.as_raw(),
);

impl Drop for Recording {
    fn drop(&mut self) {
        if tenon_gpu_queue::has_forked() {
            return;
        }
        // SAFETY: a recording is dropped only when it is not running.
        unsafe {
            self.api()
                .free_command_buffers(self.pool.handle, &[self.commands])
        }
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        if tenon_gpu_queue::has_forked() {
            return;
        }
        // SAFETY: its recordings keep it, so none is left.
        unsafe {
            self.pipelines
                .heap
                .gpu
                .api
                .destroy_command_pool(self.handle, None)
        }
    }
}
