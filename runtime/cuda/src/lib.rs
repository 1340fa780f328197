//! The `cuda` driver: runs PTX on NVIDIA's GPUs, through their driver's own library and nothing of
//! the toolkit.
//!
//! The library is opened when a device is first wanted, so a program that links this starts
//! anywhere.

mod api;
mod context;
mod executable;
mod graph;
mod memory;
mod stream;

use api::Api;
use context::{Context, Properties};
use executable::Kernels;
use std::sync::Arc;
use tenon_hal::{
    Allocation, Device, DeviceOptions, Driver, Executable, Kernel, Need, Registry, Result,
};

/// Adds `cuda`.
pub fn register(drivers: &mut Registry) -> Result<()> {
    drivers.register(CudaDriver, Need::Optional)
}

struct CudaDriver;

impl Driver for CudaDriver {
    fn name(&self) -> &str {
        "cuda"
    }

    fn description(&self) -> &str {
        "NVIDIA's GPUs"
    }

    fn target_device(&self) -> &str {
        "cuda"
    }

    fn devices(&self) -> Result<Vec<String>> {
        let api = Api::get()?;
        (0..api.device_count()?)
            .map(|ordinal| Ok(Properties::of(api, ordinal)?.to_string()))
            .collect()
    }

    fn open(&self, index: usize, _: &DeviceOptions) -> Result<Arc<dyn Device>> {
        Ok(Arc::new(CudaDevice(Arc::new(Context::open(
            Api::get()?,
            index,
        )?))))
    }
}

struct CudaDevice(Arc<Context>);

// SAFETY: it does not share the host's memory.
unsafe impl Device for CudaDevice {
    fn shares_host_memory(&self) -> bool {
        false
    }

    fn allocate(&self, bytes: usize) -> Result<Box<dyn Allocation>> {
        memory::on_device(&self.0, bytes)
    }

    fn load(&self, code: &[u8], kernels: &[Kernel]) -> Result<Arc<dyn Executable>> {
        Ok(Arc::new(Kernels::load(&self.0, code, kernels)?))
    }
}
