//! Weights that have names, and what is computed from them as a module loads.

use crate::{BlobId, ElementType, Function};
use serde::{Deserialize, Serialize};
use std::fmt;

/// A named tensor that all functions and targets of a module share.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Parameter {
    pub name: String,
    pub element: ElementType,
    pub shape: Vec<u64>,
    /// Its elements, dense and row-major. If the module does not hold them, whoever loads it gives
    /// them by name.
    pub blob: Option<BlobId>,
}

impl Parameter {
    /// Its size, unless no memory could hold it.
    pub fn bytes(&self) -> Option<usize> {
        self.element.tensor_bytes(&self.shape)
    }
}

/// `embedding: 100x64xf32`
impl fmt::Display for Parameter {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: ", self.name)?;
        self.shape
            .iter()
            .try_for_each(|size| write!(f, "{size}x"))?;
        self.element.fmt(f)
    }
}

/// A host program that runs once, as its target is loaded, such as one that packs a parameter into
/// panels.
///
/// It has no arguments. Its results become [`Buffer::Prepared`](crate::Buffer::Prepared), which are
/// numbered through all of a target's initializers in order. It may read those of earlier ones.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Initializer {
    /// The size of each result.
    pub result_bytes: Vec<u64>,
    pub function: Function,
}
