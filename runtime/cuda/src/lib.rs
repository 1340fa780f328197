//! The `cuda` driver: runs PTX on NVIDIA's GPUs, through their driver's own library and nothing of
//! the toolkit.
//!
//! The library is opened when a device is first wanted, so a program that links this starts
//! anywhere.

mod api;
mod context;
mod device;
mod executable;
mod graph;
mod memory;
mod stream;

use api::Api;
use context::{Context, Properties};
use device::CudaDevice;
use std::sync::Arc;
use tenon_hal::{Device, DeviceOptions, Driver, Need, Registry, Result};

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
        Ok(Arc::new(CudaDevice::new(Context::open(
            Api::get()?,
            index,
        )?)?))
    }
}
