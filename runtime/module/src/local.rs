//! The executable format of the `local` device: relocatable ELF objects, and what they need of the
//! processor.
//!
//! After the magic and the version come fields, each a little-endian `u64` length, that many bytes,
//! and zeros up to a multiple of eight: the architecture, the features with commas between them,
//! and then one field for each object. `docs/extending/runtime.md` has the kernel ABI.

use crate::FormatError;

const MAGIC: &[u8] = b"TNMCPU\0";
/// Of the format and of the kernel ABI. It follows the magic.
const VERSION: u8 = 1;

/// The blob that [`Target::executable`](crate::Target::executable) names, for the `local` device.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LocalExecutable<'a> {
    /// `x86_64` or `aarch64`.
    pub architecture: &'a str,
    /// What the processor must have, by LLVM's names and without a sign, such as `avx2`.
    pub features: Vec<&'a str>,
    /// Position-independent ELF objects. Each kernel is a global function in one of them.
    pub objects: Vec<&'a [u8]>,
}

impl<'a> LocalExecutable<'a> {
    /// The name of the device that runs this format.
    pub const DEVICE: &'static str = "local";

    /// The bytes of its blob.
    pub fn encode(&self) -> Vec<u8> {
        let features = self.features.join(",");
        let mut bytes = [MAGIC, &[VERSION]].concat();
        for field in [self.architecture.as_bytes(), features.as_bytes()]
            .iter()
            .chain(&self.objects)
        {
            bytes.extend((field.len() as u64).to_le_bytes());
            bytes.extend_from_slice(field);
            bytes.resize(bytes.len().next_multiple_of(8), 0);
        }
        bytes
    }

    /// Reads a blob. The objects are not looked into.
    pub fn decode(bytes: &'a [u8]) -> Result<Self, FormatError> {
        let invalid =
            |why| FormatError::Invalid(format!("the executable for the local device {why}"));
        let mut rest = match bytes.strip_prefix(MAGIC) {
            Some([VERSION, rest @ ..]) => rest,
            Some([version, ..]) => {
                return Err(FormatError::Newer(format!(
                    "a local executable of version {version}"
                )));
            }
            _ => return Err(invalid("is in an unknown format")),
        };
        let mut fields = Vec::new();
        while !rest.is_empty() {
            fields.push(take_field(&mut rest).ok_or_else(|| invalid("is cut short"))?);
        }
        let [architecture, features, objects @ ..] = &fields[..] else {
            return Err(invalid("is cut short"));
        };
        let text = |field: &'a [u8]| {
            str::from_utf8(field).map_err(|_| invalid("has a name that is not UTF-8"))
        };
        Ok(Self {
            architecture: text(architecture)?,
            features: text(features)?
                .split(',')
                .filter(|feature| !feature.is_empty())
                .collect(),
            objects: objects.to_vec(),
        })
    }
}

fn take_field<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let (length, rest) = bytes.split_first_chunk()?;
    let length = usize::try_from(u64::from_le_bytes(*length)).ok()?;
    let field = rest.get(..length)?;
    *bytes = rest.get(length.next_multiple_of(8)..)?;
    Some(field)
}
