//! One queue's part of the device's stream: it launches a run one by one the first time, and as a
//! graph from then on.

use crate::api::{self, Api, Handle, KernelNode};
use crate::context::Owned;
use crate::executable::{Kernels, invalid};
use crate::{graph, memory};
use std::ffi::c_void;
use std::mem;
use std::ptr::null_mut;
use std::sync::Arc;
use tenon_gpu_queue::{Command, Mapped, Run, Stream};
use tenon_hal::Result;

/// What each thread of the kernel `copy` moves.
const COPIED_BYTES: u64 = 16;

pub struct CudaStream {
    /// An event after its last run, so that it waits for no later run of another queue.
    ended: Owned,
    /// Whether a run has failed midway, so that some of its launches come after the event.
    is_torn: bool,
    kernels: Arc<Kernels>,
}

pub enum Recording {
    /// Making a graph costs more than launching its kernels, so a run has to come twice.
    Seen,
    Graph(Owned),
}

impl CudaStream {
    pub fn new(kernels: Arc<Kernels>) -> Result<Self> {
        let create = |api: &Api, event| {
            // SAFETY: it writes one handle.
            unsafe { api.create_event(event, api::CU_EVENT_DISABLE_TIMING) }
        };
        // SAFETY: an event may be destroyed at any time.
        let ended = unsafe { kernels.gpu.context.create(create, Api::destroy_event)? };
        Ok(Self {
            ended,
            is_torn: false,
            kernels,
        })
    }
}

impl Stream for CudaStream {
    type Recording = Recording;

    fn allocate_mapped(&self, bytes: usize) -> Result<Mapped> {
        memory::mapped(&self.kernels.gpu.context, bytes)
    }

    unsafe fn submit(&mut self, run: &Run, kept: &mut Option<Recording>) -> Result<()> {
        match kept {
            None => *kept = Some(Recording::Seen),
            Some(Recording::Seen) if run.len() > 1 => {
                *kept = Some(Recording::Graph(graph::record(&self.kernels, run)?))
            }
            Some(_) => {}
        }
        let (context, stream) = (&self.kernels.gpu.context, self.kernels.gpu.stream.raw);
        // SAFETY: the handles are live, the parameters are the kernels' own, and the caller vouches
        // for the memory.
        let launch = |api: &Api| unsafe {
            if let Some(Recording::Graph(graph)) = &*kept {
                return api.launch_graph(graph.raw, stream);
            }
            for_each_launch(&self.kernels, run, |node| {
                let &KernelNode {
                    function,
                    grid,
                    block,
                    shared_bytes,
                    parameters,
                    extra,
                    ..
                } = node;
                api.launch(
                    function,
                    grid[0],
                    1,
                    1,
                    block[0],
                    1,
                    1,
                    shared_bytes,
                    stream,
                    parameters,
                    extra,
                )
            })
        };
        let outcome = context.with(|api| {
            launch(api)?;
            // SAFETY: both are live, and of this context.
            unsafe { api.record_event(self.ended.raw, stream) }
        });
        self.is_torn = outcome.is_err();
        outcome
    }

    fn wait(&mut self) -> Result<()> {
        let (gpu, is_torn) = (&self.kernels.gpu, mem::take(&mut self.is_torn));
        // SAFETY: the stream and the event are live.
        gpu.context.with(|api| unsafe {
            if is_torn {
                api.synchronize(gpu.stream.raw)
            } else {
                api.wait_for_event(self.ended.raw)
            }
        })
    }

    fn order_before_others(&mut self) -> Result<()> {
        Ok(())
    }

    fn is_idle(&mut self) -> bool {
        // SAFETY: the event is live.
        let is_pending = self
            .kernels
            .gpu
            .context
            .with(|api| Ok(unsafe { api.is_pending(self.ended.raw) }));
        !is_pending.unwrap_or(false)
    }
}

/// Shows each command as a launch, whose pointers last for that call.
pub fn for_each_launch(
    kernels: &Kernels,
    run: &Run,
    mut visit: impl FnMut(&KernelNode) -> Result<()>,
) -> Result<()> {
    let mut pointers: Vec<*mut c_void> = Vec::new();
    for command in run.commands() {
        let (function, workgroups, parameters) = match command {
            Command::Launch {
                entry_point,
                workgroups,
                parameters,
            } => (kernels.functions[entry_point], workgroups, parameters),
            Command::Copy { from, to, bytes } => (
                kernels.copy,
                bytes.div_ceil(COPIED_BYTES * u64::from(kernels.copy.threads)),
                &[to, from, bytes][..],
            ),
        };
        if parameters.len() != function.parameters {
            return Err(invalid(
                "a kernel is launched with other arguments than it takes",
            ));
        }
        pointers.clear();
        pointers.extend(
            parameters
                .iter()
                .map(|parameter| std::ptr::from_ref(parameter).cast_mut().cast()),
        );
        visit(&KernelNode {
            function: function.handle,
            grid: [workgroups as u32, 1, 1],
            block: [function.threads, 1, 1],
            shared_bytes: function.shared_bytes,
            parameters: pointers.as_mut_ptr(),
            extra: null_mut(),
            kernel: Handle::default(),
            context: Handle::default(),
        })?;
    }
    Ok(())
}
