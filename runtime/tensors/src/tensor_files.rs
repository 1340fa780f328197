//! Finding a tensor in its file without reading it.

use crate::checkpoint::{Entry, Tensors, open_tensors};
use crate::{SavedTensor, npy, split_key};
use std::{
    collections::HashMap,
    ffi::OsStr,
    fs,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};
use tenon_module::ElementType;

/// Each keeps one or two descriptors, of which a process may have as few as 1024.
const MAX_OPEN_FILES: usize = 256;
/// A smaller file is not worth a descriptor.
const MIN_FILE_BYTES: u64 = 1 << 20;

/// Open `.npy` and safetensors files, by the paths that they were named with.
#[derive(Default)]
pub struct TensorFiles(HashMap<PathBuf, Tensors>);

impl TensorFiles {
    /// The tensor of `@a.npy` or `@a.safetensors:KEY`, if it has these elements and can be read
    /// later. Any other value is for [`parse`](crate::parse), which also says what is wrong with
    /// one.
    pub fn find(&mut self, value: &OsStr, element: ElementType) -> Option<SavedTensor> {
        let (path, key) = split_key(value.as_bytes().strip_prefix(b"@")?);
        if !self.0.contains_key(path) && self.0.len() < MAX_OPEN_FILES {
            self.0.insert(path.into(), open(path, element)?);
        }
        let (_, saved) = match (key, &self.0.get(path)?[..]) {
            (None, [only]) => only,
            (Some(key @ [_, ..]), all) => all.iter().find(|(name, _)| name.as_bytes() == key)?,
            _ => return None,
        };
        (saved.element() == Some(element)).then(|| saved.clone())
    }
}

fn open(path: &Path, wanted: ElementType) -> Option<Tensors> {
    if fs::metadata(path).ok()?.len() < MIN_FILE_BYTES {
        return None;
    }
    let tensors = match path.extension()?.to_str()? {
        "safetensors" => open_tensors(path, Entry::read_all),
        "npy" => open_tensors(path, |file| Ok(Vec::from_iter(npy_entry(file, wanted)))),
        _ => return None,
    };
    tensors.ok().filter(|tensors| !tensors.is_empty())
}

/// The one tensor of a `.npy` file has no name.
fn npy_entry(file: &[u8], wanted: ElementType) -> Option<(String, Entry)> {
    let (element, shape, rest) = npy::as_in_memory(file, Some(wanted))?;
    let (start, bytes) = (file.len() - rest.len(), element.tensor_bytes(&shape)?);
    let entry = Entry::new(element, shape, start..start + bytes)?;
    (bytes <= rest.len()).then(|| (String::new(), entry))
}
