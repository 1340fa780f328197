//! Submits one queue's runs, and waits for them.
//!
//! All streams of a device submit to one `VkQueue`, and each recording opens with a barrier on all
//! that was submitted there before. So runs follow each other across streams. Each stream has a
//! semaphore of its own, so it waits for no later run of another.

use crate::{
    failure::Explain,
    lock,
    memory::{Heap, Piece},
    pipelines::Pipelines,
    recording::{Pool, Recording},
    watchdog,
};
use ash::vk;
use std::time::{Duration, Instant};
use std::{hint, ptr::NonNull, sync::Arc};
use tenon_gpu_queue::{Mapped, Run, Stream};
use tenon_hal::{Allocation, Dispatch, Error, ErrorKind, Result};

/// The host gets at most this many runs ahead of the device.
const RUNS_AHEAD: u64 = 16;

/// How long a wait polls before it sleeps, since waking up takes longer than a small call does.
const POLLING: Duration = Duration::from_millis(1);

pub(crate) struct VulkanStream {
    pool: Arc<Pool>,
    /// Counts the runs that have ended.
    ended: vk::Semaphore,
    submitted: u64,
    /// Only on a device that cuts loops short.
    fault: Option<Fault>,
}

/// The word in which a kernel leaves its position, plus one, if its loops were cut short.
struct Fault {
    memory: Piece,
    word: NonNull<u32>,
}

// SAFETY: it owns the word.
unsafe impl Send for Fault {}

impl VulkanStream {
    pub(crate) fn new(pipelines: Arc<Pipelines>) -> Result<Self> {
        tenon_gpu_queue::check_process()?;
        let (pool, mut fault) = (Pool::new(pipelines)?, None);
        let heap = &pool.pipelines.heap;
        if heap.gpu.abilities().cuts_loops_short {
            let (memory, host) = heap.allocate_mapped(4)?;
            fault
                .insert(Fault {
                    memory,
                    word: host.cast(),
                })
                .take();
        }
        let mut timeline =
            vk::SemaphoreTypeCreateInfo::default().semaphore_type(vk::SemaphoreType::TIMELINE);
        let info = vk::SemaphoreCreateInfo::default().push_next(&mut timeline);
        // SAFETY: the device was opened with timeline semaphores.
        let ended = unsafe { heap.gpu.api.create_semaphore(&info, None) }.to("make a queue")?;
        Ok(Self {
            pool,
            ended,
            submitted: 0,
            fault,
        })
    }

    fn heap(&self) -> &Arc<Heap> {
        &self.pool.pipelines.heap
    }

    fn wait_for(&self, runs: u64) -> Result<()> {
        let (gpu, semaphores, values) = (&self.heap().gpu, [self.ended], [runs]);
        let info = vk::SemaphoreWaitInfo::default()
            .semaphores(&semaphores)
            .values(&values);
        // SAFETY: that many runs have been submitted.
        let outcome = unsafe { gpu.api.wait_semaphores(&info, u64::MAX) };
        if outcome.is_err() {
            // SAFETY: the lock gives this thread the queue. A lost device has stopped, and any
            // other stops here.
            let _ = unsafe { gpu.api.queue_wait_idle(*lock(&gpu.queue)) };
        }
        outcome.to(format_args!(
            "finish the work on '{}'",
            gpu.abilities().name
        ))
    }
}

impl Stream for VulkanStream {
    type Recording = Recording;

    fn allocate_mapped(&self, bytes: usize) -> Result<Mapped> {
        let (memory, host) = self.heap().allocate_mapped(bytes)?;
        // SAFETY: the piece is mapped there for as long as it lives.
        Ok(unsafe { Mapped::new(Box::new(memory), host) })
    }

    unsafe fn submit(&mut self, run: &Run, kept: &mut Option<Recording>) -> Result<()> {
        // One whose buffers are gone is not running, since memory outlasts the commands on it.
        let recording = match kept.take().filter(Recording::is_valid) {
            Some(recording) => recording,
            None => Recording::new(
                &self.pool,
                run,
                self.fault
                    .as_ref()
                    .map_or(0, |fault| fault.memory.address()),
            )?,
        };
        let commands = [kept.insert(recording).commands];
        if self.submitted > RUNS_AHEAD {
            self.wait_for(self.submitted - RUNS_AHEAD)?;
        }
        let (gpu, semaphores, values) = (&self.heap().gpu, [self.ended], [self.submitted + 1]);
        let mut timeline =
            vk::TimelineSemaphoreSubmitInfo::default().signal_semaphore_values(&values);
        let info = vk::SubmitInfo::default()
            .command_buffers(&commands)
            .signal_semaphores(&semaphores);
        // SAFETY: the lock gives this thread the queue, and the caller keeps the commands' memory.
        unsafe {
            gpu.api.queue_submit(
                *lock(&gpu.queue),
                &[info.push_next(&mut timeline)],
                vk::Fence::null(),
            )
        }
        .to(format_args!("start work on '{}'", gpu.abilities().name))?;
        self.submitted += 1;
        Ok(())
    }

    fn wait(&mut self) -> Result<()> {
        let start = Instant::now();
        while start.elapsed() < POLLING && !self.is_idle() {
            hint::spin_loop();
        }
        self.wait_for(self.submitted)?;
        let Some(position) = self
            .fault
            .as_mut()
            .and_then(|fault| fault.take().checked_sub(1))
        else {
            return Ok(());
        };
        let kernel = &self.pool.pipelines.kernels[position as usize];
        let source = kernel
            .sources
            .first()
            .map(|line| format!(" (from {line})"))
            .unwrap_or_default();
        let message = format_args!(
            "a thread of the kernel {}{source} needs more than 65535 loop iterations, after which lavapipe ends every \
             loop: run this program on a GPU, or compile it for the device 'local'",
            kernel.name
        );
        Err(Error::new(ErrorKind::Device, message))
    }

    fn order_before_others(&mut self) -> Result<()> {
        Ok(())
    }

    fn share_of_run(&self, dispatch: &Dispatch) -> f64 {
        let kernel = &self.pool.pipelines.kernels[dispatch.kernel];
        watchdog::share(kernel.flops, kernel.bytes, dispatch)
    }

    fn share_of_copy(&self, bytes: usize) -> f64 {
        watchdog::share_of_copy(bytes)
    }

    fn is_idle(&mut self) -> bool {
        // SAFETY: it is a timeline semaphore of this device.
        let ended = unsafe { self.heap().gpu.api.get_semaphore_counter_value(self.ended) };
        // A wait for a lost device fails at once.
        ended.unwrap_or(u64::MAX) >= self.submitted
    }
}

impl Fault {
    /// Reads the word and clears it. No run is going.
    fn take(&mut self) -> u32 {
        // SAFETY: the word is mapped and aligned, and no kernel is writing it.
        unsafe { self.word.replace(0) }
    }
}

impl Drop for VulkanStream {
    fn drop(&mut self) {
        if tenon_gpu_queue::has_forked() {
            return;
        }
        // SAFETY: the queue has waited for all runs.
        unsafe { self.heap().gpu.api.destroy_semaphore(self.ended, None) }
    }
}
