//! A driver in front of another, which counts what crosses the bus.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};
use tenon_hal::{
    Allocation, Device, DeviceAddress, DeviceOptions, Dispatch, Driver, Executable, Kernel, Queue,
    Registry, Result,
};

static UPLOADED: AtomicUsize = AtomicUsize::new(0);
static DOWNLOADED: AtomicUsize = AtomicUsize::new(0);

/// The bytes that have gone up and down since this was last called.
pub fn take_traffic() -> [usize; 2] {
    [UPLOADED.swap(0, Relaxed), DOWNLOADED.swap(0, Relaxed)]
}

/// The driver `counted`, which stands for the one of that name.
pub struct CountedDriver(pub Registry, pub String);

struct Counted<T>(T);

impl Driver for CountedDriver {
    fn name(&self) -> &str {
        "counted"
    }

    fn description(&self) -> &str {
        "Counts transfers"
    }

    fn target_device(&self) -> &str {
        self.0.find(&self.1).unwrap().target_device()
    }

    fn devices(&self) -> Result<Vec<String>> {
        self.0.find(&self.1)?.devices()
    }

    fn open(&self, index: usize, options: &DeviceOptions) -> Result<Arc<dyn Device>> {
        Ok(Arc::new(Counted(
            self.0.find(&self.1)?.open(index, options)?,
        )))
    }
}

// SAFETY: it does not claim to share the host's memory.
unsafe impl Device for Counted<Arc<dyn Device>> {
    fn shares_host_memory(&self) -> bool {
        false
    }

    fn allocate(&self, bytes: usize) -> Result<Box<dyn Allocation>> {
        self.0.allocate(bytes)
    }

    fn load(&self, code: &[u8], kernels: &[Kernel]) -> Result<Arc<dyn Executable>> {
        Ok(Arc::new(Counted(self.0.load(code, kernels)?)))
    }

    fn transfer_queue(&self) -> Result<Option<Box<dyn Queue>>> {
        Ok(self
            .0
            .transfer_queue()?
            .map(|queue| Box::new(Counted(queue)) as _))
    }
}

impl Executable for Counted<Arc<dyn Executable>> {
    fn queue(self: Arc<Self>) -> Result<Box<dyn Queue>> {
        Ok(Box::new(Counted(self.0.clone().queue()?)))
    }
}

impl Queue for Counted<Box<dyn Queue>> {
    unsafe fn dispatch(&mut self, dispatch: &Dispatch) -> Result<()> {
        // SAFETY: the caller keeps the same contract.
        unsafe { self.0.dispatch(dispatch) }
    }

    unsafe fn copy(&mut self, from: DeviceAddress, to: DeviceAddress, bytes: usize) -> Result<()> {
        // SAFETY: as for `dispatch`.
        unsafe { self.0.copy(from, to, bytes) }
    }

    unsafe fn upload(&mut self, from: &[u8], to: DeviceAddress) -> Result<()> {
        UPLOADED.fetch_add(from.len(), Relaxed);
        // SAFETY: as for `dispatch`.
        unsafe { self.0.upload(from, to) }
    }

    unsafe fn download(&mut self, from: DeviceAddress, to: &mut [u8]) -> Result<()> {
        DOWNLOADED.fetch_add(to.len(), Relaxed);
        // SAFETY: as for `dispatch`.
        unsafe { self.0.download(from, to) }
    }

    fn finish(&mut self) -> Result<()> {
        self.0.finish()
    }

    fn start(&mut self) -> Result<()> {
        self.0.start()
    }

    fn is_finished(&mut self) -> bool {
        self.0.is_finished()
    }
}
