//! The hardware abstraction layer: all that the executor asks of a device, and all that a driver's
//! author depends on.
//!
//! A [`Driver`] opens a [`Device`], which allocates memory and loads an [`Executable`], whose
//! [`Queue`]s run its kernels. The layer is small and unchecked: the executor validates every range
//! before it gets here. A [`Provider`] moves tensors between devices.
//!
//! The traits grow only by methods that have a default.
//!
//! # Stability
//!
//! The names that the manual shows stay, as `docs/compatibility.md` promises. Any other public item
//! may change in a later release.

#[doc(hidden)]
pub mod abi;
mod available;
mod collective;
mod error;
mod host_memory;
mod in_process;
mod interrupt;
mod registry;
#[doc(hidden)]
pub mod waves;

pub use collective::{Endpoint, Message, Progress, Provider, Providers};
pub use error::{Error, ErrorKind, Result};
pub use host_memory::HostMemory;
pub use in_process::InProcess;
pub use interrupt::{asking, should_stop};
pub use registry::{Need, Registry};
pub use tenon_module::Kernel;

use std::{ops::Range, sync::Arc, time::Instant};

/// A byte of a device's memory. Where the device [shares the host's](Device::shares_host_memory),
/// it is a pointer.
pub type DeviceAddress = u64;

/// Every allocation starts at a multiple of this.
pub const ALIGNMENT: usize = 64;

/// Finds and opens devices of one kind.
pub trait Driver: Send + Sync {
    /// What `--device` calls it, such as `local-task`.
    fn name(&self) -> &str;

    /// One line, for `--list_drivers`.
    fn description(&self) -> &str;

    /// The target device whose executables it runs, such as `local`.
    fn target_device(&self) -> &str;

    /// Describes each device that is present. It fails if the driver itself is unavailable.
    fn devices(&self) -> Result<Vec<String>>;

    /// Whether one of [`Self::devices`] only imitates an accelerator, on the host's processor.
    /// Unless it is asked for by name, any other device that runs a module is preferred.
    fn is_emulated(&self, _index: usize) -> bool {
        false
    }

    /// Opens one of [`Self::devices`].
    fn open(&self, index: usize, options: &DeviceOptions) -> Result<Arc<dyn Device>>;
}

/// How a device is opened. A driver passes over what does not concern it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct DeviceOptions {
    /// Threads on the host, the caller's included. `None` is one for each core that the process may
    /// use.
    pub threads: Option<usize>,
    /// The processors to which its threads keep, by the system's numbers. With none, they run on any.
    pub cores: Vec<usize>,
}

/// An open device. What it hands out keeps alive whatever of the device it needs.
///
/// # Safety
///
/// If [`Self::shares_host_memory`] is true, the address of an allocation is a pointer to that many
/// initialised bytes.
pub unsafe trait Device: Send + Sync {
    /// Whether kernels read and write host memory in place. Arguments, constants and results are
    /// then never copied.
    fn shares_host_memory(&self) -> bool;

    /// Its contents are unspecified. The executor asks for at least one byte.
    fn allocate(&self, bytes: usize) -> Result<Box<dyn Allocation>>;

    /// Checks that the device has what `code` needs, and finds each of `kernels` in it.
    fn load(&self, code: &[u8], kernels: &[Kernel]) -> Result<Arc<dyn Executable>>;

    /// A queue for uploads and downloads alone, which needs no executable. Without one, the
    /// executor borrows a queue of an executable that has been loaded.
    fn transfer_queue(&self) -> Result<Option<Box<dyn Queue>>> {
        Ok(None)
    }
}

/// Memory of a device, freed when this is dropped. No queue uses it by then.
pub trait Allocation: Send + Sync {
    /// Where it starts, a multiple of [`ALIGNMENT`].
    fn address(&self) -> DeviceAddress;
}

/// Kernels that are ready to run.
pub trait Executable: Send + Sync {
    /// A queue serves one call at a time, and is kept for later calls.
    fn queue(self: Arc<Self>) -> Result<Box<dyn Queue>>;
}

/// Runs commands as if in order.
///
/// A command may be deferred until the next [`download`](Self::download) or
/// [`finish`](Self::finish). So a driver can collect a run of commands, place barriers from their
/// [`Extent`]s, and replay its recording when the same run recurs.
///
/// # Safety
///
/// For every command, each range lies within an allocation of this device, or within host memory
/// that the device shares. It stays there, and nothing else writes it or reads what is written,
/// until the queue has finished; except by commands that are given after [`Self::start`].
pub trait Queue: Send {
    /// Says that the commands from here on are one more call of the function that this queue serves,
    /// with these dynamic sizes in its arguments. A driver may use that to learn from earlier calls.
    fn begin_call(&mut self, _sizes: &[i64]) {}

    /// # Safety
    ///
    /// See [`Queue`]. The arguments are those that the kernel was compiled for.
    unsafe fn dispatch(&mut self, dispatch: &Dispatch) -> Result<()>;

    /// # Safety
    ///
    /// See [`Queue`]. The ranges do not overlap.
    unsafe fn copy(&mut self, from: DeviceAddress, to: DeviceAddress, bytes: usize) -> Result<()>;

    /// Is done with `from` when it returns.
    ///
    /// # Safety
    ///
    /// See [`Queue`].
    unsafe fn upload(&mut self, from: &[u8], to: DeviceAddress) -> Result<()>;

    /// Waits for the commands before it, and fills `to`.
    ///
    /// # Safety
    ///
    /// See [`Queue`].
    unsafe fn download(&mut self, from: DeviceAddress, to: &mut [u8]) -> Result<()>;

    /// As [`Self::download`], but `to` may be filled as late as the next wait. So several downloads
    /// share one.
    ///
    /// # Safety
    ///
    /// See [`Queue`]. `to` can be written, and nothing else uses it, until the queue has finished.
    unsafe fn start_download(&mut self, from: DeviceAddress, to: *mut [u8]) -> Result<()> {
        // SAFETY: the caller vouches for both ends.
        unsafe { self.download(from, &mut *to) }
    }

    /// Waits for all commands. Even if it fails, none of them touches memory afterwards.
    fn finish(&mut self) -> Result<()>;

    /// Starts all commands, and need not wait for them. Whatever *any* queue of the device is given
    /// afterwards runs after them. So one call can take the results of another that is still
    /// running. [`Self::finish`] must still follow, and may report their failure. It does not
    /// wait for what other queues have started since.
    fn start(&mut self) -> Result<()> {
        self.finish()
    }

    /// Whether [`Self::finish`] would return at once, after [`Self::start`].
    fn is_finished(&mut self) -> bool {
        true
    }

    /// Runs `task` for each of `0..count` on the host, on the device's threads if it has any.
    fn for_each(&self, count: usize, task: &(dyn Fn(usize) + Sync)) {
        (0..count).for_each(task);
    }

    /// Says whether to record what each of the device's threads does from now on, and returns what
    /// was recorded so far.
    fn trace(&mut self, _on: bool) -> Vec<Span> {
        Vec::new()
    }
}

/// One run of a kernel over a grid of tiles. To make one, set the fields of the default.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Dispatch<'a> {
    /// A position among the kernels that were loaded.
    pub kernel: usize,
    /// Where each binding starts. An empty one still has 16 bytes that can be read.
    pub buffers: &'a [DeviceAddress],
    /// One for each of `buffers`.
    pub extents: &'a [Extent],
    pub scalars: &'a [i64],
    /// No size is zero, and their product fits an `i64`.
    pub grid: [u64; 3],
    pub scratch_bytes: usize,
}

/// How a kernel uses a binding.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(C)]
pub struct Extent {
    pub bytes: u64,
    pub written: bool,
}

/// A time that one thread spent on consecutive tiles of a kernel.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Span {
    /// The caller's is 0.
    pub thread: usize,
    /// As in [`Dispatch::kernel`].
    pub kernel: usize,
    pub tiles: Range<u64>,
    pub start: Instant,
    pub end: Instant,
}

impl Span {
    /// One that lasted for `time`.
    pub fn new(thread: usize, kernel: usize, tiles: Range<u64>, time: Range<Instant>) -> Self {
        Self {
            thread,
            kernel,
            tiles,
            start: time.start,
            end: time.end,
        }
    }
}
