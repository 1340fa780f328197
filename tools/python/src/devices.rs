//! The process's drivers, and its open devices, which modules share so that there is one pool of
//! threads.

use crate::errors::from_runtime;
use pyo3::prelude::*;
use std::{
    path::PathBuf,
    sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError},
};
use tenon_runtime::{ModuleFile, Program, Result, Runtime};

/// Loads a module on a device, or with none named on the first of its targets that is present.
pub fn load(
    file: &Arc<ModuleFile>,
    device: Option<&str>,
    threads: Option<usize>,
) -> Result<Program> {
    match device {
        Some(device) => runtime(threads).open(device)?.load(file.clone()),
        None => runtime(threads).load(file.clone()),
    }
}

/// The name and the description of each device that is present, for one driver or for all.
#[pyfunction]
pub fn devices(py: Python, only: Option<&str>) -> Vec<(String, String)> {
    py.detach(|| {
        let (runtime, mut found) = (runtime(None), Vec::new());
        for driver in runtime
            .drivers
            .drivers()
            .filter(|driver| only.is_none_or(|name| name == driver.name()))
        {
            let present = driver.devices().unwrap_or_default().into_iter().enumerate();
            found.extend(
                present.map(|(index, description)| {
                    (format!("{}://{index}", driver.name()), description)
                }),
            );
        }
        found
    })
}

/// What to compile for, so that a driver runs it.
#[pyfunction]
pub fn target_device(py: Python, driver: &str) -> PyResult<String> {
    py.detach(|| Ok(runtime(None).drivers.find(driver)?.target_device().into()))
        .map_err(from_runtime)
}

#[pyfunction]
pub fn load_driver(py: Python, path: PathBuf) -> PyResult<()> {
    // SAFETY: the user asked for this library, and trusts it as a program.
    py.detach(|| unsafe { lock().drivers.load(&path) })
        .map_err(from_runtime)
}

fn runtime(threads: Option<usize>) -> Runtime {
    let mut runtime = lock().clone();
    runtime.options.threads = threads;
    runtime
}

fn lock() -> MutexGuard<'static, Runtime> {
    static RUNTIME: LazyLock<Mutex<Runtime>> = LazyLock::new(Mutex::default);
    RUNTIME.lock().unwrap_or_else(PoisonError::into_inner)
}
