//! Tenon's runtime: loads a compiled module onto a device, and calls its functions.
//!
//! ```no_run
//! use tenon_runtime::{ElementType, ModuleFile, Runtime, TensorView};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let program = Runtime::new().load(ModuleFile::open("model.tnm")?)?;
//! let x = TensorView::from_slice(&[4], &[1.0f32, 2.0, 3.0, 4.0])?;
//! let results = program.function("main")?.call(&[x])?;
//! println!("{:?}", results[0].view().as_slice::<f32>());
//! # Ok(())
//! # }
//! ```
//!
//! A module holds native code, so it deserves the trust that one gives a program.
//!
//! The types of [`module`] mirror the file format, and grow with it.
//!
//! # Stability
//!
//! The names that the manual shows stay, as `docs/compatibility.md` promises. Any other public item
//! may change in a later release.

#![warn(missing_docs)]

mod arguments;
mod conversion;
mod external;
mod frame;
mod free_list;
mod function;
mod interrupt;
mod memory;
mod plan;
mod profile;
mod program;
mod results;
mod tensor;

pub use arguments::DeviceArguments;
pub use function::{DeviceResults, Function};
pub use profile::{Activity, Event, Profile};
pub use program::Program;
pub use results::ResultBuffer;
pub use tenon_hal::{self as hal, Error, ErrorKind, Result};
pub use tenon_module::{self as module, ElementType, ModuleFile, Signature, TensorType};
pub use tensor::{Element, Tensor, TensorView};

use hal::{DeviceOptions, Registry};
use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError},
};

/// The drivers, and the devices that have been opened. Its clones share those.
#[derive(Clone)]
#[non_exhaustive]
pub struct Runtime {
    /// The built-in ones, and any that are added.
    pub drivers: Registry,
    /// For the devices that are opened from now on.
    pub options: DeviceOptions,
    opened: Arc<Mutex<HashMap<DeviceKey, Device>>>,
}

/// A driver's name, a position among its devices, and the options.
type DeviceKey = (String, usize, DeviceOptions);

/// An open device. Programs that are loaded on it share its threads.
#[derive(Clone)]
pub struct Device {
    driver: String,
    target_device: String,
    hal: Arc<dyn hal::Device>,
}

impl Runtime {
    /// Has the built-in drivers.
    pub fn new() -> Self {
        let mut drivers = Registry::default();
        tenon_driver_local::register(&mut drivers).expect("the local drivers are always available");
        tenon_driver_cuda::register(&mut drivers)
            .expect("an optional driver with a new name is accepted");
        tenon_driver_vulkan::register(&mut drivers)
            .expect("an optional driver with a new name is accepted");
        Self {
            drivers,
            options: DeviceOptions::default(),
            opened: Arc::default(),
        }
    }

    /// Loads a module on the first of its targets that this machine can run. An emulated GPU comes
    /// last.
    pub fn load(&self, file: impl Into<Arc<ModuleFile>>) -> Result<Program> {
        let file = file.into();
        let mut causes = Vec::new();
        for emulated in [false, true] {
            for target in &file.module().targets {
                let mut drivers = self
                    .drivers
                    .drivers()
                    .filter(|driver| driver.target_device() == target.device)
                    .peekable();
                if !emulated && drivers.peek().is_none() {
                    causes.push(format!(
                        "no driver runs the module's target '{}'",
                        target.device
                    ));
                }
                for driver in drivers.filter(|driver| driver.is_emulated(0) == emulated) {
                    match self
                        .open(driver.name())
                        .and_then(|device| Program::new(device, file.clone(), target))
                    {
                        Err(error) if error.kind() == ErrorKind::Unavailable => {
                            causes.push(error.to_string())
                        }
                        outcome => return outcome,
                    }
                }
            }
        }
        causes.dedup();
        let message = if causes.is_empty() {
            "the module has no target".into()
        } else {
            causes.join("; ")
        };
        Err(Error::new(ErrorKind::Unavailable, message))
    }

    /// Opens `DRIVER`, or `DRIVER://N` for one of several devices. With the same options, it gives
    /// the same device again.
    pub fn open(&self, device: &str) -> Result<Device> {
        let (name, index) = device.split_once("://").unwrap_or((device, ""));
        let index = if index.is_empty() {
            Ok(0)
        } else {
            index.parse()
        };
        let index = index.map_err(|_| {
            Error::new(
                ErrorKind::InvalidArgument,
                format_args!("'{device}' is not a device: write {name}://NUMBER"),
            )
        })?;
        let (driver, key) = (
            self.drivers.find(name)?,
            (name.to_owned(), index, self.options.clone()),
        );
        let opened = || self.opened.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(device) = opened().get(&key) {
            return Ok(device.clone());
        }
        let unavailable = |why| Error::new(ErrorKind::Unavailable, why);
        let devices = driver
            .devices()
            .map_err(|why| unavailable(format!("the driver '{name}' is unavailable: {why}")))?;
        if index >= devices.len() {
            return Err(unavailable(format!(
                "there is no device {name}://{index}: the driver has {}",
                devices.len()
            )));
        }
        let hal = driver
            .open(index, &self.options)
            .map_err(|error| error.at(name))?;
        let device = Device {
            driver: name.into(),
            target_device: driver.target_device().into(),
            hal,
        };
        Ok(opened().entry(key).or_insert(device).clone())
    }
}

impl Default for Runtime {
    fn default() -> Self {
        Self::new()
    }
}

impl Device {
    /// The name of its driver.
    pub fn driver(&self) -> &str {
        &self.driver
    }

    /// Whether arguments and results are used where they lie, with no copy.
    pub fn shares_host_memory(&self) -> bool {
        self.hal.shares_host_memory()
    }

    /// Loads the first of a module's targets that this device can run.
    pub fn load(&self, file: impl Into<Arc<ModuleFile>>) -> Result<Program> {
        let file = file.into();
        let targets = &file.module().targets;
        let held = targets
            .iter()
            .map(|target| format!("'{}'", target.device))
            .collect::<Vec<_>>()
            .join(", ");
        let Self {
            driver,
            target_device,
            ..
        } = self;
        let mut outcome = Err(Error::new(
            ErrorKind::Unavailable,
            format_args!(
                "the module is for {held}, which {driver} does not run: compile it with \
                 --iree-hal-target-device={target_device}"
            ),
        ));
        for target in targets
            .iter()
            .filter(|target| target.device == *target_device)
        {
            if outcome
                .as_ref()
                .is_err_and(|error: &Error| error.kind() == ErrorKind::Unavailable)
            {
                outcome = Program::new(self.clone(), file.clone(), target);
            }
        }
        outcome
    }
}
