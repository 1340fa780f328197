//! An ONNX file: its messages, and the elements of its tensors.

mod external;
pub mod proto;
mod tensors;

pub use tensors::element_type;

use crate::error::{Error, Result, ensure, invalid};
use prost::Message;
use prost::bytes::Bytes;
use std::ops::Range;
use std::path::Path;

/// How deep graphs may be nested. The decoder stops at 100 messages, and a graph takes three.
pub const MAX_GRAPH_NESTING: usize = 30;

pub struct Model<'s> {
    /// Its fields of bytes point into `source`, so nothing may clone them out of here.
    proto: proto::Model,
    source: &'s [u8],
    path: Option<&'s Path>,
}

/// Whether the bytes start as every writer of ONNX starts them: with a version of the format that
/// has operator sets, and then the tag of another field of the model.
pub fn looks_like_onnx(bytes: &[u8]) -> bool {
    matches!(
        bytes,
        [
            0x08,
            3..=31,
            0x12 | 0x1a | 0x22 | 0x28 | 0x32 | 0x3a | 0x42 | 0x72,
            ..
        ]
    )
}

impl<'s> Model<'s> {
    pub fn decode(source: &'s [u8], path: Option<&'s Path>) -> Result<Self> {
        ensure!(!source.is_empty(), "the file is empty");
        ensure!(
            !source.starts_with(b"version https://git-lfs"),
            "this is a pointer of Git LFS, and not the model: fetch that with `git lfs pull`"
        );
        // SAFETY: the decoder keeps slices of these bytes in `proto` alone, which `Self` owns and
        // lends only by reference. Its messages cannot be cloned, this crate clones none of their
        // `Bytes`, and `Self` does not outlive `source`. This spares a copy of all weights.
        let unbounded: &'static [u8] = unsafe { &*std::ptr::from_ref(source) };
        match proto::Model::decode(Bytes::from_static(unbounded)) {
            Ok(proto) => Ok(Self {
                proto,
                source,
                path,
            }),
            Err(error) if error.to_string().contains("recursion limit") => Err(Error::over_limit(
                format!("graphs or types are nested more than {MAX_GRAPH_NESTING} deep"),
            )),
            Err(error) => invalid!("this is not a whole ONNX model; it may be cut short: {error}"),
        }
    }

    pub fn proto(&self) -> &proto::Model {
        &self.proto
    }

    /// Where some bytes of a message lie in the source.
    fn range_of(&self, bytes: &[u8]) -> Range<usize> {
        let start = bytes.as_ptr().addr() - self.source.as_ptr().addr();
        start..start + bytes.len()
    }
}
