//! An outside runtime driver, `staged`, which behaves as an accelerator's does: its device has
//! memory of its own, and its queue records commands and runs them only when the host waits. The
//! processor stands in for the hardware, so it runs modules that were compiled for `local`.
//!
//! Link it in by calling [`register`], or load it:
//! `tenon run --load-driver=libtenon_example_driver.so --device=staged model.tnm`.

use std::sync::Arc;
use tenon_hal::{
    Allocation, Device, DeviceAddress, DeviceOptions, Dispatch, Driver, Executable, Kernel, Need,
    Queue, Registry, Result,
};

tenon_hal::export_drivers!(register);

pub fn register(registry: &mut Registry) -> Result<()> {
    registry.register(Staged, Need::Optional)
}

/// Set in the device's addresses, so that they are not pointers.
const REMOTE: DeviceAddress = 1 << 62;

struct Staged;

impl Driver for Staged {
    fn name(&self) -> &str {
        "staged"
    }

    fn description(&self) -> &str {
        "The processor, behind copies and a queue as an accelerator is"
    }

    fn target_device(&self) -> &str {
        "local"
    }

    fn devices(&self) -> Result<Vec<String>> {
        Ok(vec!["a simulated accelerator".into()])
    }

    fn open(&self, _index: usize, options: &DeviceOptions) -> Result<Arc<dyn Device>> {
        let mut local = Registry::default();
        tenon_driver_local::register(&mut local)?;
        Ok(Arc::new(StagedDevice(
            local.find("local-task")?.open(0, options)?,
        )))
    }
}

struct StagedDevice(Arc<dyn Device>);

// SAFETY: it does not claim to share the host's memory.
unsafe impl Device for StagedDevice {
    fn shares_host_memory(&self) -> bool {
        false
    }

    fn allocate(&self, bytes: usize) -> Result<Box<dyn Allocation>> {
        Ok(Box::new(StagedMemory(self.0.allocate(bytes)?)))
    }

    fn load(&self, code: &[u8], kernels: &[Kernel]) -> Result<Arc<dyn Executable>> {
        Ok(Arc::new(StagedExecutable(self.0.load(code, kernels)?)))
    }
}

struct StagedMemory(Box<dyn Allocation>);

impl Allocation for StagedMemory {
    fn address(&self) -> DeviceAddress {
        self.0.address() ^ REMOTE
    }
}

struct StagedExecutable(Arc<dyn Executable>);

impl Executable for StagedExecutable {
    fn queue(self: Arc<Self>) -> Result<Box<dyn Queue>> {
        Ok(Box::new(StagedQueue {
            hardware: self.0.clone().queue()?,
            recorded: Vec::new(),
        }))
    }
}

type Command = Box<dyn FnOnce(&mut dyn Queue) -> Result<()> + Send>;

struct StagedQueue {
    hardware: Box<dyn Queue>,
    recorded: Vec<Command>,
}

/// As a real queue does, this one holds only so many commands.
const CAPACITY: usize = 1024;

impl StagedQueue {
    fn record(
        &mut self,
        command: impl FnOnce(&mut dyn Queue) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        self.recorded.push(Box::new(command));
        if self.recorded.len() == CAPACITY {
            self.finish()
        } else {
            Ok(())
        }
    }
}

impl Queue for StagedQueue {
    unsafe fn dispatch(&mut self, dispatch: &Dispatch) -> Result<()> {
        let Dispatch {
            kernel,
            grid,
            scratch_bytes,
            ..
        } = *dispatch;
        let buffers: Vec<_> = dispatch
            .buffers
            .iter()
            .map(|address| address ^ REMOTE)
            .collect();
        let (extents, scalars) = (dispatch.extents.to_vec(), dispatch.scalars.to_vec());
        // SAFETY: the caller keeps the memory until the queue has finished.
        self.record(move |hardware| unsafe {
            let mut translated = Dispatch::default();
            (translated.kernel, translated.grid, translated.scratch_bytes) =
                (kernel, grid, scratch_bytes);
            (translated.buffers, translated.extents, translated.scalars) =
                (&buffers, &extents, &scalars);
            hardware.dispatch(&translated)
        })
    }

    unsafe fn copy(&mut self, from: DeviceAddress, to: DeviceAddress, bytes: usize) -> Result<()> {
        // SAFETY: as for `dispatch`.
        self.record(move |hardware| unsafe { hardware.copy(from ^ REMOTE, to ^ REMOTE, bytes) })
    }

    unsafe fn upload(&mut self, from: &[u8], to: DeviceAddress) -> Result<()> {
        let staged = from.to_vec();
        // SAFETY: as for `dispatch`.
        self.record(move |hardware| unsafe { hardware.upload(&staged, to ^ REMOTE) })
    }

    unsafe fn download(&mut self, from: DeviceAddress, to: &mut [u8]) -> Result<()> {
        self.finish()?;
        // SAFETY: the caller vouches for the range.
        unsafe { self.hardware.download(from ^ REMOTE, to) }.and(self.hardware.finish())
    }

    fn finish(&mut self) -> Result<()> {
        let outcome = self
            .recorded
            .drain(..)
            .try_for_each(|command| command(&mut *self.hardware));
        outcome.and(self.hardware.finish())
    }
}
