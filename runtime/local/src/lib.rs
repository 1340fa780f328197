//! The `local-task` and `local-sync` drivers, which run kernels on this machine's processor.
//!
//! `docs/runtime.md` describes the executable format and the kernel ABI.

mod features;
mod imports;
mod linker;
mod pool;
mod queue;
mod relocation;

use linker::Image;
use pool::Pool;
use queue::{KernelFunction, LocalQueue};
use std::{env::consts::ARCH, sync::Arc, thread};
use tenon_hal::{
    Allocation, Device, DeviceOptions, Driver, Error, ErrorKind, Executable, HostMemory, Kernel, Need, Queue, Registry,
    Result,
};
use tenon_module::LocalExecutable;

/// Far above any machine's cores.
const MAX_THREADS: usize = 4096;

/// Adds `local-task` and `local-sync`.
pub fn register(registry: &mut Registry) -> Result<()> {
    registry.register(LocalDriver::Task, Need::Required)?;
    registry.register(LocalDriver::Sync, Need::Required)
}

enum LocalDriver {
    Task,
    Sync,
}

impl Driver for LocalDriver {
    fn name(&self) -> &str {
        match self {
            Self::Task => "local-task",
            Self::Sync => "local-sync",
        }
    }

    fn description(&self) -> &str {
        match self {
            Self::Task => "The processor, on a pool of threads",
            Self::Sync => "The processor, on the calling thread",
        }
    }

    fn target_device(&self) -> &str {
        LocalExecutable::DEVICE
    }

    fn devices(&self) -> Result<Vec<String>> {
        Ok(vec![format!("this machine's {ARCH} processor")])
    }

    fn open(&self, _index: usize, options: &DeviceOptions) -> Result<Arc<dyn Device>> {
        let threads = match self {
            Self::Task => options.threads.unwrap_or_else(|| thread::available_parallelism().map_or(1, usize::from)),
            Self::Sync => 1,
        };
        if !(1..=MAX_THREADS).contains(&threads) {
            let message = format_args!("the number of threads must be from 1 to {MAX_THREADS}, not {threads}");
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        }
        Ok(Arc::new(LocalDevice { pool: Arc::new(Pool::new(threads)) }))
    }
}

struct LocalDevice {
    pool: Arc<Pool>,
}

// SAFETY: the address of a `HostMemory` points to its bytes, which start as zero.
unsafe impl Device for LocalDevice {
    fn shares_host_memory(&self) -> bool {
        true
    }

    fn allocate(&self, bytes: usize) -> Result<Box<dyn Allocation>> {
        Ok(Box::new(HostMemory::new(bytes)?))
    }

    fn load(&self, code: &[u8], kernels: &[Kernel]) -> Result<Arc<dyn Executable>> {
        let executable = LocalExecutable::decode(code)?;
        features::require(executable.architecture, &executable.features)?;
        let image = Image::link(&executable.objects)?;
        let kernels = kernels.iter().map(|kernel| {
            let address = image.function(&kernel.name)?;
            // SAFETY: a module is trusted as a program is, so a function that it lists as a kernel has the kernel ABI.
            Ok(unsafe { std::mem::transmute::<usize, KernelFunction>(address) })
        });
        let kernels = kernels.collect::<Result<_>>()?;
        Ok(Arc::new(LoadedKernels { kernels, pool: self.pool.clone(), _image: image }))
    }
}

struct LoadedKernels {
    kernels: Vec<KernelFunction>,
    pool: Arc<Pool>,
    /// Holds the code of `kernels`.
    _image: Image,
}

impl Executable for LoadedKernels {
    fn queue(self: Arc<Self>) -> Result<Box<dyn Queue>> {
        Ok(Box::new(LocalQueue::new(self)))
    }
}
