//! The `local-task` and `local-sync` drivers, which run kernels on this machine's processor.
//!
//! `docs/extending/runtime.md` describes the executable format and the kernel ABI.

mod cores;
mod features;
mod guard;
mod imports;
mod linker;
mod pool;
mod queue;
mod relocation;
mod sharing;
mod timing;

#[doc(hidden)]
pub use cores::{allowed_cores, bind_thread};
#[doc(hidden)]
pub use features::can_check_feature;

use guard::GuardedQueue;
use linker::Image;
use pool::Pool;
use queue::{KernelFunction, LocalQueue};
use std::{env::consts::ARCH, sync::Arc, thread};
use tenon_hal::{
    Allocation, Device, DeviceOptions, Driver, Error, ErrorKind, Executable, HostMemory, Kernel,
    Need, Queue, Registry, Result,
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
            Self::Task => options
                .threads
                .unwrap_or_else(|| thread::available_parallelism().map_or(1, usize::from)),
            Self::Sync => 1,
        };
        if !(1..=MAX_THREADS).contains(&threads) {
            let message = format_args!(
                "the number of threads must be from 1 to {MAX_THREADS}, not {threads}"
            );
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        }
        // Threads that share a processor wait for each other's time slices in every dispatch.
        let cores = Some(options.cores.clone()).filter(|cores| !cores.is_empty());
        let threads = threads.min(cores.or_else(allowed_cores).map_or(threads, |it| it.len()));
        Ok(Arc::new(LocalDevice {
            pool: Arc::new(Pool::new(threads).on_cores(&options.cores)),
            guarded: guard::is_wanted(),
        }))
    }
}

fn page_bytes() -> usize {
    // SAFETY: `sysconf` has no preconditions.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

struct LocalDevice {
    pool: Arc<Pool>,
    /// Whether kernels run between guard pages.
    guarded: bool,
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
        let names = kernels.iter().map(|kernel| kernel.name.clone()).collect();
        let kernels = kernels.iter().map(|kernel| {
            let address = image.function(&kernel.name)?;
            // SAFETY: a module is trusted as a program is, so a function that it lists as a kernel
            // has the kernel ABI.
            Ok(unsafe { std::mem::transmute::<usize, KernelFunction>(address) })
        });
        let kernels = kernels.collect::<Result<_>>()?;
        Ok(Arc::new(LoadedKernels {
            kernels,
            names,
            pool: self.pool.clone(),
            guarded: self.guarded,
            may_stop: image.asks_to_stop,
            _image: image,
        }))
    }
}

struct LoadedKernels {
    kernels: Vec<KernelFunction>,
    names: Vec<String>,
    pool: Arc<Pool>,
    guarded: bool,
    /// Whether a kernel asks if the call has been given up, which only the caller's thread knows.
    may_stop: bool,
    /// Holds the code of `kernels`.
    _image: Image,
}

impl Executable for LoadedKernels {
    fn queue(self: Arc<Self>) -> Result<Box<dyn Queue>> {
        Ok(if self.guarded {
            Box::new(GuardedQueue::new(self))
        } else {
            Box::new(LocalQueue::new(self))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::{collections::HashSet, sync::Mutex, time::Duration};

    #[test]
    fn no_more_threads_work_than_there_are_processors() {
        let processors = allowed_cores().unwrap().len();
        let mut options = DeviceOptions::default();
        options.threads = Some(processors + 6);
        let code = LocalExecutable {
            architecture: ARCH,
            features: Vec::new(),
            objects: Vec::new(),
        }
        .encode();
        let queue = LocalDriver::Task
            .open(0, &options)
            .unwrap()
            .load(&code, &[])
            .unwrap()
            .queue()
            .unwrap();
        let seen = Mutex::new(HashSet::new());
        queue.for_each(4 * (processors + 6), &|_| {
            seen.lock().unwrap().insert(thread::current().id());
            thread::sleep(Duration::from_millis(1));
        });
        assert!((1..=processors).contains(&seen.into_inner().unwrap().len()));
    }
}
