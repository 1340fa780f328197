//! The parsers: for each one, the inputs to start from, how they are changed, and what must hold.

mod flags;
mod module;
mod onnx;
mod program;
mod tensor;

use clap::ValueEnum;
use fastrand::Rng;
use std::path::{Path, PathBuf};
use std::{fmt, fs, io};

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum ParserName {
    /// StableHLO and CHLO as text
    Text,
    /// Portable artifacts and MLIR bytecode
    Bytecode,
    /// An ONNX model
    Onnx,
    /// A .tnm file
    Module,
    /// A .npy, .npz or safetensors file
    Array,
    /// The value of --input
    Input,
    /// A file of flags
    Flags,
}

impl ParserName {
    pub fn parser(self) -> &'static dyn Parser {
        match self {
            Self::Text => &program::Text,
            Self::Bytecode => &program::Bytecode,
            Self::Onnx => &onnx::Model,
            Self::Module => &module::Module,
            Self::Array => &tensor::ArrayFile,
            Self::Input => &tensor::Input,
            Self::Flags => &flags::FlagFile,
        }
    }
}

impl fmt::Display for ParserName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// Tries one input. An error is the fuzzer's own, such as a full disk.
pub type Trial = Box<dyn Fn(&[u8]) -> io::Result<Outcome>>;

pub trait Parser {
    /// Inputs that are mostly valid.
    fn samples(&self) -> io::Result<Vec<Vec<u8>>>;

    fn mutate(&self, input: &mut Vec<u8>, donor: &[u8], random: &mut Rng);

    /// The bytes that the worker may allocate.
    fn memory(&self) -> usize {
        64 << 20
    }

    /// Runs in the worker, whose current folder is its own.
    fn start(&self) -> io::Result<Trial>;
}

/// What came of an input. The text of the first two tells how far it got.
pub enum Outcome {
    Accepted(String),
    Refused(String),
    Failed(String),
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Accepted(text) => write!(f, "accepted: {text}"),
            Self::Refused(text) => write!(f, "refused: {text}"),
            Self::Failed(text) => write!(f, "FAILED: {text}"),
        }
    }
}

/// What the files with one of these endings hold, in the order of their paths. With no endings, all
/// files.
pub fn files_below(folder: &Path, endings: &[&str]) -> io::Result<Vec<Vec<u8>>> {
    let mut paths = fs::read_dir(folder)?
        .map(|entry| Ok(entry?.path()))
        .collect::<io::Result<Vec<_>>>()?;
    paths.sort();
    let mut files = Vec::new();
    for path in paths {
        if path.is_dir() {
            files.extend(files_below(&path, endings)?);
        } else if endings.is_empty()
            || path
                .extension()
                .is_some_and(|end| endings.iter().any(|known| end == *known))
        {
            files.push(fs::read(path)?);
        }
    }
    Ok(files)
}

fn in_checkout(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../..")
        .join(path)
}

/// An input that may name files, changed so that it names none outside the worker's folder.
fn confined(input: &[u8]) -> Vec<u8> {
    input
        .iter()
        .map(|&byte| if byte == b'/' { b'_' } else { byte })
        .collect()
}

/// Makes a new file. Some file systems flush one that is rewritten, which takes longer than any
/// parser.
fn write_new(path: &str, bytes: &[u8]) -> io::Result<()> {
    let _ = fs::remove_file(path);
    fs::write(path, bytes)
}
