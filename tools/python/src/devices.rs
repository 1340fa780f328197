//! The process's drivers, and its open devices, which modules share so that there is one pool of threads.

use crate::errors::from_runtime;
use pyo3::prelude::*;
use std::{
    collections::HashMap,
    path::PathBuf,
    sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError},
};
use tenon_runtime::{Device, ModuleFile, Program, Result, Runtime};

#[derive(Default)]
struct Devices {
    runtime: Runtime,
    /// By name and number of threads.
    open: HashMap<(String, Option<usize>), Device>,
}

/// Loads a module on a device, or with none named on the first of its targets that is present.
pub fn load(file: &Arc<ModuleFile>, device: Option<&str>, threads: Option<usize>) -> Result<Program> {
    if let Some(device) = device {
        return open(device, threads)?.load(file.clone());
    }
    runtime(threads).load_opening(file.clone(), |driver| open(driver, threads))
}

/// The name and the description of each device that is present, for one driver or for all.
#[pyfunction]
pub fn devices(py: Python, only: Option<&str>) -> Vec<(String, String)> {
    py.detach(|| {
        let (runtime, mut found) = (runtime(None), Vec::new());
        for driver in runtime.drivers.drivers().filter(|driver| only.is_none_or(|name| name == driver.name())) {
            let present = driver.devices().unwrap_or_default().into_iter().enumerate();
            found.extend(present.map(|(index, description)| (format!("{}://{index}", driver.name()), description)));
        }
        found
    })
}

/// What to compile for, so that a driver runs it.
#[pyfunction]
pub fn target_device(py: Python, driver: &str) -> PyResult<String> {
    py.detach(|| Ok(runtime(None).drivers.find(driver)?.target_device().into())).map_err(from_runtime)
}

#[pyfunction]
pub fn load_driver(py: Python, path: PathBuf) -> PyResult<()> {
    // SAFETY: the user asked for this library, and trusts it as a program.
    py.detach(|| unsafe { lock().runtime.drivers.load(&path) }).map_err(from_runtime)
}

fn open(name: &str, threads: Option<usize>) -> Result<Device> {
    let (runtime, key) = (runtime(threads), (name.trim_end_matches("://0").to_owned(), threads));
    let mut devices = lock();
    if let Some(device) = devices.open.get(&key) {
        return Ok(device.clone());
    }
    let device = runtime.open(name)?;
    devices.open.insert(key, device.clone());
    Ok(device)
}

fn runtime(threads: Option<usize>) -> Runtime {
    let mut runtime = lock().runtime.clone();
    runtime.options.threads = threads;
    runtime
}

fn lock() -> MutexGuard<'static, Devices> {
    static DEVICES: LazyLock<Mutex<Devices>> = LazyLock::new(Mutex::default);
    DEVICES.lock().unwrap_or_else(PoisonError::into_inner)
}
