//! The executable format of GPUs: units of code, where each kernel is in them, and what they need
//! of the device.
//!
//! `docs/extending/module-format.md` has the encoding and the kernel ABIs.

pub mod vulkan;

use crate::{FormatError, Kernel};
use serde::{Deserialize, Serialize};

const MAGIC: &[u8] = b"TNMGPU\0";
/// Of the format and of the kernel ABIs. It follows the magic.
const VERSION: u8 = 1;

/// The blob that [`Target::executable`](crate::Target::executable) names, for a GPU.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GpuExecutable<'a> {
    /// The oldest device that runs the code, such as `vulkan1.2` or `sm_80`.
    pub architecture: &'a str,
    /// What else the device must have, by its own API's names, such as `shaderFloat64`.
    #[serde(borrow)]
    pub features: Vec<&'a str>,
    /// Modules of SPIR-V or of PTX.
    #[serde(borrow)]
    pub units: Vec<&'a [u8]>,
    /// One for each of the target's kernels, in the same order.
    #[serde(borrow)]
    pub entry_points: Vec<EntryPoint<'a>>,
}

/// Where a kernel's code is, and how it is launched.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct EntryPoint<'a> {
    /// The kernel's name, and its symbol in the unit.
    pub name: &'a str,
    /// A position among the units.
    pub unit: u32,
    /// Its bindings and its scalars, each of which is 64 bits.
    pub parameters: u32,
    /// The threads of a workgroup.
    pub threads: u32,
    /// The memory that a workgroup shares.
    pub shared_bytes: u32,
}

impl<'a> GpuExecutable<'a> {
    pub fn encode(&self) -> Vec<u8> {
        postcard::to_extend(self, [MAGIC, &[VERSION]].concat())
            .expect("strings, bytes and numbers can be encoded")
    }

    /// Reads an executable, whichever its kernels.
    pub fn decode(bytes: &'a [u8]) -> Result<Self, FormatError> {
        let rest = match bytes.strip_prefix(MAGIC) {
            Some([VERSION, rest @ ..]) => rest,
            Some([version, ..]) => {
                return Err(FormatError::Newer(format!(
                    "a GPU executable of version {version}"
                )));
            }
            _ => return Err(invalid("is in an unknown format")),
        };
        let executable: Self =
            postcard::from_bytes(rest).map_err(|_| invalid("cannot be decoded"))?;
        match executable
            .entry_points
            .iter()
            .find(|entry| entry.unit as usize >= executable.units.len())
        {
            Some(entry) => Err(invalid(&format!(
                "has no code for the kernel {}",
                entry.name
            ))),
            None => Ok(executable),
        }
    }

    /// Reads an executable whose entry points must be `kernels`.
    pub fn decode_for(bytes: &'a [u8], kernels: &[Kernel]) -> Result<Self, FormatError> {
        let executable = Self::decode(bytes)?;
        let agrees = executable
            .entry_points
            .iter()
            .map(|entry| entry.name)
            .eq(kernels.iter().map(|kernel| &kernel.name));
        if agrees {
            Ok(executable)
        } else {
            Err(invalid("has other kernels than the module lists"))
        }
    }
}

fn invalid(why: &str) -> FormatError {
    FormatError::Invalid(format!("the executable for the GPU {why}"))
}
