//! Mapped files of other users, which Linux lets nobody hold their owners back from.
//!
//! A call that reads weights in one looks before and after it runs, so a rewritten file is an error
//! and never a wrong result. A look is one system call.

use crate::{Result, parameters::invalid};
use std::sync::Arc;
use tenon_module::MappedFile;

#[derive(Default)]
pub(crate) struct ForeignFiles(Vec<ForeignFile>);

struct ForeignFile {
    /// What messages call it.
    name: String,
    mapping: Arc<MappedFile>,
}

impl ForeignFiles {
    /// Adds a mapping, if it is of such a file and is new.
    pub(crate) fn add(&mut self, mapping: &Arc<MappedFile>, name: impl std::fmt::Display) {
        let is_known = |file: &ForeignFile| Arc::ptr_eq(&file.mapping, mapping);
        if mapping.may_change() && !self.0.iter().any(is_known) {
            self.0.push(ForeignFile {
                name: name.to_string(),
                mapping: mapping.clone(),
            });
        }
    }

    #[inline]
    pub(crate) fn check_unchanged(&self) -> Result<()> {
        match self.0.iter().find(|file| file.mapping.has_changed()) {
            None => Ok(()),
            Some(ForeignFile { name, .. }) => Err(invalid(format_args!(
                "another user has rewritten {name} since it was opened: open and load it again"
            ))),
        }
    }
}
