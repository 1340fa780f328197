//! What a function takes and returns.

use crate::ElementType;
use serde::{Deserialize, Serialize};
use std::fmt;

/// The name and the types of a public function.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Signature {
    pub name: String,
    pub arguments: Vec<TensorType>,
    pub results: Vec<TensorType>,
    /// The arguments that a caller may give up.
    #[serde(skip)]
    pub donations: Vec<Donation>,
}

/// An argument whose buffer a call consumes, unless the caller keeps it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Donation {
    pub argument: u32,
    /// The result that is its next state, if one is.
    pub result: Option<u32>,
}

/// A dense, row-major tensor.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TensorType {
    /// `None` is a size known only at run time.
    pub shape: Vec<Option<u64>>,
    /// The type that callers pass and get.
    pub declared: ElementType,
    /// The type that kernels read and write. Where a type flag made it differ, the runtime
    /// converts.
    pub stored: ElementType,
}

impl Signature {
    /// Whether a call consumes the buffer at this position.
    pub fn donates(&self, argument: usize) -> bool {
        self.donations
            .iter()
            .any(|donation| donation.argument as usize == argument)
    }
}

impl TensorType {
    /// The shape, if all of it is known.
    pub fn static_shape(&self) -> Option<Vec<u64>> {
        self.shape.iter().copied().collect()
    }

    /// The number of sizes that are known only at run time.
    pub fn dynamic_sizes(&self) -> usize {
        self.shape.iter().filter(|size| size.is_none()).count()
    }
}

/// As callers see it: `2x?xf32`.
impl fmt::Display for TensorType {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for size in &self.shape {
            match size {
                Some(size) => write!(f, "{size}x")?,
                None => f.write_str("?x")?,
            }
        }
        self.declared.fmt(f)
    }
}

/// `@main(2x?xf32, i32) -> (2xf32)`
impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let list = |types: &[TensorType]| {
            types
                .iter()
                .map(TensorType::to_string)
                .collect::<Vec<_>>()
                .join(", ")
        };
        write!(
            f,
            "@{}({}) -> ({})",
            self.name,
            list(&self.arguments),
            list(&self.results)
        )
    }
}
