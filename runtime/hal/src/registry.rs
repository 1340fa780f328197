//! The drivers that a program knows, by name.

use crate::{Driver, Error, ErrorKind, Result};
use std::sync::Arc;

/// Whether a driver may be unavailable on this machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Need {
    /// Registering it fails if it cannot list its devices.
    Required,
    /// It is passed over where it has no device.
    Optional,
}

/// Drivers, in the order of their registration, which is the order of preference.
#[derive(Clone, Default)]
pub struct Registry {
    pub(crate) drivers: Vec<Arc<dyn Driver>>,
}

impl Registry {
    /// Adds a driver. An optional one is not asked for its devices until one is wanted.
    pub fn register(&mut self, driver: impl Driver + 'static, need: Need) -> Result<()> {
        let name = driver.name();
        if name.is_empty() || name.contains("://") {
            return Err(Error::new(
                ErrorKind::InvalidArgument,
                format_args!("'{name}' cannot name a driver"),
            ));
        }
        if self.drivers().any(|other| other.name() == name) {
            let message = format_args!("a driver named '{name}' is already registered");
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        }
        if need == Need::Required {
            driver
                .devices()
                .map_err(|error| error.at(format_args!("the driver '{name}' is unavailable")))?;
        }
        self.drivers.push(Arc::new(driver));
        Ok(())
    }

    /// All of them, the preferred first.
    pub fn drivers(&self) -> impl Iterator<Item = &dyn Driver> {
        self.drivers.iter().map(|driver| &**driver)
    }

    /// The driver of that name.
    pub fn find(&self, name: &str) -> Result<&dyn Driver> {
        self.drivers()
            .find(|driver| driver.name() == name)
            .ok_or_else(|| {
                let known = self
                    .drivers()
                    .map(Driver::name)
                    .collect::<Vec<_>>()
                    .join(", ");
                Error::new(
                    ErrorKind::Unavailable,
                    format_args!("there is no driver '{name}'; the drivers are: {known}"),
                )
            })
    }
}
