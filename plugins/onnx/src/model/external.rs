//! The files beside a model that hold its tensors.
//!
//! A model from a stranger must not get the contents of other files into the compiled module, so
//! the files must lie in the model's folder.

use super::{Model, proto};
use crate::error::{Error, Result, ensure, invalid};
use std::fs;
use std::path::{Component, Path, PathBuf};
use tenon_plugin::WeightBytes;

impl Model<'_> {
    /// Where the `length` bytes of an external tensor are.
    pub(super) fn locate(&self, tensor: &proto::Tensor, length: u64) -> Result<WeightBytes> {
        let entry = |key: &str| {
            let mut entries = tensor.external_data.iter();
            entries
                .find(|entry| entry.key == key)
                .map(|entry| &*entry.value)
        };
        let number = |key: &str, default: u64| match entry(key) {
            Some(text) => (text.parse())
                .map_err(|_| Error::invalid(format!("the {key} of its data is '{text}'"))),
            None => Ok(default),
        };
        let Some(location) = entry("location") else {
            invalid!("its data is external, and names no file");
        };
        let (offset, stated) = (number("offset", 0)?, number("length", length)?);
        ensure!(
            stated == length,
            "its shape needs {length} bytes, and it has {stated}"
        );

        let path = self.resolve(location)?;
        let metadata = fs::metadata(&path).map_err(|error| unreadable(location, &error))?;
        ensure!(
            metadata.is_file(),
            "its data is in '{location}', which is not a file"
        );
        ensure!(
            offset
                .checked_add(length)
                .is_some_and(|end| end <= metadata.len()),
            "its {length} bytes at {offset} are not all in '{location}', which has {}; the file \
             may be cut short",
            metadata.len()
        );
        Ok(WeightBytes::InFile {
            path,
            offset,
            length,
        })
    }

    fn resolve(&self, location: &str) -> Result<PathBuf> {
        let Some(model) = self.path else {
            invalid!(
                "its data is in the file '{location}', so the model must be given by its path"
            );
        };
        let descends = |part| matches!(part, Component::Normal(_) | Component::CurDir);
        ensure!(
            Path::new(location).components().all(descends),
            "its data is in '{location}', but must be in the model's folder, with no '..' and no \
             absolute path"
        );
        let real =
            |path: &Path| fs::canonicalize(path).map_err(|error| unreadable(location, &error));
        let folder = real(
            Path::new(".")
                .join(model)
                .parent()
                .unwrap_or(Path::new(".")),
        )?;
        let named = folder.join(location);
        // In a Hugging Face cache, the model and its data are both links into one folder of blobs.
        let (data, model) = (real(&named)?, real(model)?);
        ensure!(
            data.starts_with(&folder) || data.parent() == model.parent(),
            "its data is in '{location}', a link that leads out of the model's folder"
        );
        Ok(named)
    }
}

pub(super) fn unreadable(location: &str, error: &std::io::Error) -> Error {
    Error::invalid(format!("cannot read its data in '{location}': {error}"))
}
