//! An open device, and its one stream.

use crate::api::{self, Api};
use crate::context::{Context, Owned};
use crate::executable::{Copier, Kernels};
use crate::memory;
use std::sync::{Arc, OnceLock};
use tenon_hal::{Allocation, Device, Executable, Kernel, Queue, Result};

pub struct CudaDevice(Arc<Gpu>);

/// What all executables and queues of a device share.
pub struct Gpu {
    pub context: Arc<Context>,
    /// All queues launch on it. So a call follows those whose results it takes, with no wait.
    pub stream: Owned,
    /// Loaded when first needed, so that a GPU that is too old is refused for a module's sake, with
    /// advice.
    copier: OnceLock<Copier>,
}

impl CudaDevice {
    pub fn new(context: Context) -> Result<Self> {
        let context = Arc::new(context);
        let create = |api: &Api, stream| {
            // SAFETY: it writes one handle.
            unsafe { api.create_stream(stream, api::CU_STREAM_NON_BLOCKING) }
        };
        // SAFETY: a stream may be destroyed at any time.
        let stream = unsafe { context.create(create, Api::destroy_stream)? };
        Ok(Self(Arc::new(Gpu {
            context,
            stream,
            copier: OnceLock::new(),
        })))
    }
}

impl Gpu {
    pub fn copier(&self) -> Result<&Copier> {
        if let Some(copier) = self.copier.get() {
            return Ok(copier);
        }
        let copier = Copier::load(&self.context)?;
        Ok(self.copier.get_or_init(|| copier))
    }
}

// SAFETY: it does not share the host's memory.
unsafe impl Device for CudaDevice {
    fn shares_host_memory(&self) -> bool {
        false
    }

    fn allocate(&self, bytes: usize) -> Result<Box<dyn Allocation>> {
        memory::on_device(&self.0.context, bytes)
    }

    fn load(&self, code: &[u8], kernels: &[Kernel]) -> Result<Arc<dyn Executable>> {
        Ok(Arc::new(Kernels::load(&self.0, code, kernels)?))
    }

    fn transfer_queue(&self) -> Result<Option<Box<dyn Queue>>> {
        Arc::new(Kernels::only_copy(&self.0)?).queue().map(Some)
    }
}
