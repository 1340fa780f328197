//! What [`Plugin::import`](crate::Plugin::import) gets and gives.

use std::ops::Range;
use std::path::{Path, PathBuf};
use tenon_mlir::ErrorKind;

/// A source as it was given, before anything has read it.
#[derive(Clone, Copy, Debug)]
pub struct ImportSource<'a> {
    bytes: &'a [u8],
    path: Option<&'a Path>,
    is_requested: bool,
}

impl<'a> ImportSource<'a> {
    /// The compiler makes these. An importer's own tests may too.
    pub fn new(bytes: &'a [u8], path: Option<&'a Path>, is_requested: bool) -> Self {
        Self {
            bytes,
            path,
            is_requested,
        }
    }

    /// All of it, undecoded. A large file is mapped, so the parts that are not read cost nothing.
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// The file that holds exactly these bytes, as the user named it. Bytes in memory, a stream and
    /// the output of another importer have none.
    pub fn path(&self) -> Option<&'a Path> {
        self.path
    }

    /// Whether `--iree-input-type` names one of this plugin's input types. It should then import
    /// the source or fail, whatever the first bytes look like.
    pub fn is_requested(&self) -> bool {
        self.is_requested
    }
}

/// A source in another form.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Imported {
    /// MLIR text or bytecode for any frontend, or bytes that another importer takes.
    pub program: Vec<u8>,
    /// An argument of a public function with the attribute `tenon.weight = "NAME"` is bound to the
    /// one of that name, and leaves the signature. Its type gives the elements and the shape.
    pub weights: Vec<Weight>,
}

impl Imported {
    /// A program with no weights yet.
    pub fn new(program: impl Into<Vec<u8>>) -> Self {
        Self {
            program: program.into(),
            weights: Vec::new(),
        }
    }
}

/// A tensor's elements, which stay out of the IR.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Weight {
    /// No two weights of a source have the same.
    pub name: String,
    /// Row-major and little-endian, with a byte for each element of fewer than eight bits.
    pub bytes: WeightBytes,
}

impl Weight {
    /// The weight that `tenon.weight = "NAME"` stands for.
    pub fn new(name: impl Into<String>, bytes: WeightBytes) -> Self {
        Self {
            name: name.into(),
            bytes,
        }
    }
}

/// Where a weight's bytes are. They need no alignment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum WeightBytes {
    /// A part of [`ImportSource::bytes`].
    InSource(Range<usize>),
    /// A part of a regular file. The compiler reads any file that it is told to, so the importer
    /// must check a path that comes from the source.
    InFile {
        /// Absolute, or from the working folder.
        path: PathBuf,
        /// In bytes.
        offset: u64,
        /// In bytes.
        length: u64,
    },
    /// Bytes that the importer has made. They stay in memory until the module is written.
    Owned(Vec<u8>),
}

/// One reason why a source cannot be imported.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ImportError {
    /// Whose fault it is.
    pub kind: ErrorKind,
    /// The compiler puts the source's name before it.
    pub message: String,
}

impl ImportError {
    /// An error about the source as a whole, or about a part that `message` names.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
        }
    }
}
