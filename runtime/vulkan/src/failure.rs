//! Vulkan's result codes, in words.

use ash::vk;
use std::fmt::Display;
use tenon_hal::{Error, ErrorKind, Result};

pub(crate) trait Explain<T> {
    /// `action` completes "cannot".
    fn to(self, action: impl Display) -> Result<T>;
}

impl<T> Explain<T> for Result<T, vk::Result> {
    fn to(self, action: impl Display) -> Result<T> {
        self.map_err(|code| {
            let (kind, cause) = match code {
                vk::Result::ERROR_OUT_OF_DEVICE_MEMORY => (ErrorKind::OutOfMemory, "the device is out of memory"),
                vk::Result::ERROR_OUT_OF_HOST_MEMORY => (ErrorKind::OutOfMemory, "the host is out of memory"),
                vk::Result::ERROR_TOO_MANY_OBJECTS => (ErrorKind::OutOfMemory, "the device allows no more objects"),
                vk::Result::ERROR_DEVICE_LOST => (
                    ErrorKind::Device,
                    "the device was lost: it was reset or removed, or a kernel ran past the system's time limit",
                ),
                vk::Result::ERROR_INCOMPATIBLE_DRIVER => (
                    ErrorKind::Unavailable,
                    "no Vulkan driver is installed: install the GPU's, or Mesa's (mesa-vulkan-drivers)",
                ),
                vk::Result::ERROR_INITIALIZATION_FAILED => (ErrorKind::Unavailable, "its driver failed to initialise"),
                vk::Result::ERROR_LAYER_NOT_PRESENT => (ErrorKind::Unavailable, "a requested layer is not installed"),
                vk::Result::ERROR_FEATURE_NOT_PRESENT | vk::Result::ERROR_EXTENSION_NOT_PRESENT => {
                    (ErrorKind::Unavailable, "its driver lacks a feature that it lists")
                }
                _ => (ErrorKind::Device, "the Vulkan driver failed"),
            };
            Error::new(kind, format_args!("cannot {action}: {cause} (VkResult {})", code.as_raw()))
        })
    }
}
