//! Open devices, and the memory that they keep.

use crate::{TenonError, TenonProgram, TenonRuntime, c_string, create, required, text};
use std::{
    ffi::{CString, c_char},
    mem::MaybeUninit,
};
use tenon_runtime::Device;

/// An open device. It may outlive its runtime.
pub struct TenonDevice {
    pub(crate) device: Device,
    name: CString,
}

/// The bytes of a device's arenas, buffers and results. Weights and blocks of under 64 KiB are not
/// counted.
#[repr(C)]
pub struct TenonMemoryUse {
    /// What calls and buffers hold now.
    pub in_use: usize,
    /// What is kept for later calls.
    pub idle: usize,
}

/// Opens a driver's device, such as "local-task" or "vulkan://1". It is the one on which this
/// runtime loads programs under that name.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_device_open(
    runtime: Option<&TenonRuntime>,
    name: *const c_char,
    device: Option<&mut MaybeUninit<*mut TenonDevice>>,
) -> *mut TenonError {
    create(device, "device", || {
        // SAFETY: it is a string.
        let name = required(unsafe { text(name) }, "name")?.to_string_lossy();
        let opened = required(runtime, "runtime")?.runtime.open(&name)?;
        Ok(TenonDevice::new(opened))
    })
}

/// Frees what `tenon_device_open` gave. Programs and buffers on the device go on working. `device`
/// may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_device_free(device: Option<Box<TenonDevice>>) {
    drop(device);
}

/// The device that runs a program. It lives as long as the program.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_program_device(program: &TenonProgram) -> *const TenonDevice {
    &program.device
}

/// Its driver and its number, as in "vulkan://0".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_device_name(device: &TenonDevice) -> *const c_char {
    device.name.as_ptr()
}

/// Waits for every call that has been started. A call's failure is reported by its results.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_device_wait_until_idle(device: &TenonDevice) {
    device.device.wait_until_idle();
}

/// How much memory it holds.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_device_memory_use(device: &TenonDevice) -> TenonMemoryUse {
    let memory = device.device.memory_use();
    TenonMemoryUse {
        in_use: memory.in_use,
        idle: memory.idle,
    }
}

/// Waits until it is idle, and frees the memory that is kept for later calls.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_device_free_idle_memory(device: &TenonDevice) {
    device.device.free_idle_memory();
}

impl TenonDevice {
    pub(crate) fn new(device: Device) -> Self {
        Self {
            name: c_string(device.name()),
            device,
        }
    }
}
