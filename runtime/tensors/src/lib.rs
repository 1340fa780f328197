//! Tensors as text and in files: the grammar of `--input` and `--bind`.
//!
//! ```
//! let tensor = tenon_tensors::parse("2x2xi8=1 2 3 4".as_ref(), None)?;
//! assert_eq!((tensor.shape(), tensor.bytes()), (&[2, 2][..], &[1, 2, 3, 4][..]));
//! # Ok::<(), String>(())
//! ```
//!
//! # Stability
//!
//! The names that the manual shows stay, as `docs/compatibility.md` promises. Any other public item
//! may change in a later release.

mod archive;
mod array;
mod checkpoint;
mod float_format;
mod npy;
mod scalar;
mod sequence;
mod tensor_files;
mod text;

pub use array::Array;
pub use checkpoint::{Checkpoint, SavedTensor, write_safetensors};
pub use npy::npy_header;
pub use scalar::Scalar;
pub use sequence::Sequence;
pub use tensor_files::TensorFiles;
pub use text::show;

use std::{
    ffi::OsStr,
    fs::File,
    io::{self, BufRead, BufReader, Read},
    os::unix::ffi::OsStrExt,
    path::Path,
};
use tenon_module::ElementType;

/// Reads `@a.npy`, `@a.npz:KEY`, `@a.safetensors:KEY`, `2x2xf32`, `2x2xf32=1`, `2x2xf32=1 2 3 4` or
/// `2x2xf32=@a.bin`.
///
/// NumPy has no name for some element types. `wanted` says which of them a file of NumPy's is meant
/// to hold. An archive is mapped, so it must not be truncated before this returns.
pub fn parse(value: &OsStr, wanted: Option<ElementType>) -> Result<Array, String> {
    let value = value.as_bytes().trim_ascii_start();
    if let Some(place) = value.strip_prefix(b"@") {
        return read_file(place, wanted);
    }
    let mut parts = value.splitn(2, |&byte| byte == b'=');
    let (element, shape) = text::parse_type(&String::from_utf8_lossy(
        parts.next().unwrap_or_default(),
    ))
    .map_err(|why| {
        if is_typed_file(value) {
            "a file is written with an @ before its name".into()
        } else {
            why
        }
    })?;
    let rest = parts.next();
    if let Some([b'@', place @ ..]) = rest
        && is_typed_file(place)
    {
        let held = read_file(place, Some(element))?;
        let agrees = (held.element(), held.shape()) == (element, &shape);
        return if agrees {
            Ok(held)
        } else {
            Err(format!("the file holds {held}"))
        };
    }
    let mut array = Array::zeros(element, &shape)?;
    match rest {
        None => {}
        Some([b'@', path @ ..]) => read_raw(open(as_path(path))?, &mut array)?,
        Some(elements) => text::parse_elements(&String::from_utf8_lossy(elements), &mut array)?,
    }
    Ok(array)
}

/// Reads `2x2xf32` or `2x2xf32=1` as its one element and its shape, which may be larger than any
/// memory. There is none for any other text.
pub fn parse_repeated(value: &str) -> Option<(Array, Vec<u64>)> {
    let (ty, elements) = value
        .split_once('=')
        .map_or((value, None), |(ty, elements)| (ty, Some(elements)));
    let (element, shape) = text::parse_type(ty).ok()?;
    let mut one = Array::zeros(element, &[]).ok()?;
    elements
        .map(|elements| text::parse_elements(elements, &mut one))
        .transpose()
        .ok()?;
    Some((one, shape))
}

/// A flag's value, short enough for a message. A file's name stays whole.
#[doc(hidden)]
pub fn shorten(value: &OsStr) -> String {
    let value = value.to_string_lossy();
    match value.char_indices().nth(60) {
        Some((end, _)) if !value.contains('@') => format!("{}...", &value[..end]),
        _ => value.into(),
    }
}

fn read_file(place: &[u8], wanted: Option<ElementType>) -> Result<Array, String> {
    let (path, key) = split_key(place);
    match archive::Archive::open(path)? {
        Some(archive) => archive.read(key.map(String::from_utf8_lossy).as_deref(), wanted),
        None if key.is_some() => {
            Err("only a .npz or a safetensors file has keys, and this is neither".into())
        }
        None => npy::read(open(path)?, wanted),
    }
}

/// Splits `FILE:KEY`. Both may hold colons, so the file is the shortest start that names one.
fn split_key(place: &[u8]) -> (&Path, Option<&[u8]>) {
    let colons = (0..place.len()).filter(|&at| place[at] == b':' && !as_path(place).exists());
    let mut splits = colons.map(|at| (as_path(&place[..at]), Some(&place[at + 1..])));
    splits
        .find(|(path, _)| path.is_file())
        .unwrap_or((as_path(place), None))
}

/// Whether it names a file that says what its elements are.
fn is_typed_file(place: &[u8]) -> bool {
    let (path, key) = split_key(place);
    key.is_some()
        || path.extension().is_some_and(|end| {
            ["npy", "npz", "safetensors"]
                .iter()
                .any(|known| end == *known)
        })
}

fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

fn open(path: &Path) -> Result<Box<dyn BufRead>, String> {
    if path == "-" {
        // The buffer is the process's own, so the next value that names it goes on where this one
        // stops.
        return Ok(Box::new(io::stdin().lock()));
    }
    Ok(Box::new(BufReader::new(
        File::open(path).map_err(cannot_read)?,
    )))
}

fn cannot_read(error: io::Error) -> String {
    format!("cannot read the file: {error}")
}

/// Elements as they lie in memory, and nothing more.
fn read_raw(mut file: impl Read, array: &mut Array) -> Result<(), String> {
    let (found, size) = (
        npy::read_up_to(&mut file, array.bytes_mut())?,
        array.bytes().len(),
    );
    if found < size {
        return Err(format!(
            "the file has {found} bytes, and {array} takes {size}"
        ));
    }
    if npy::read_up_to(&mut file, &mut [0])? > 0 {
        return Err(format!(
            "the file has more than the {size} bytes that {array} takes"
        ));
    }
    Scalar::normalize(array);
    Ok(())
}
