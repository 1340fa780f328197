//! The grammar of `--input`: a file, or a type and then nothing, elements or a file.

use crate::{npy, scalar::Scalar, text};
use std::{
    ffi::OsStr,
    fs::File,
    io::{self, BufReader, Read},
    os::unix::ffi::OsStrExt,
};
use tenon_runtime::{ElementType, Tensor};

/// Reads `@a.npy`, `2x2xf32`, `2x2xf32=1`, `2x2xf32=1 2 3 4` or `2x2xf32=@a.bin`.
///
/// NumPy has no name for some element types. `wanted` says which of them a `.npy` file is meant to hold.
pub fn parse_tensor(value: &OsStr, wanted: Option<ElementType>) -> Result<Tensor, String> {
    let value = value.as_bytes().trim_ascii_start();
    if let Some(path) = value.strip_prefix(b"@") {
        return npy::read(open(path)?, wanted);
    }
    let mut parts = value.splitn(2, |&byte| byte == b'=');
    let (element, shape) =
        text::parse_type(&String::from_utf8_lossy(parts.next().unwrap_or_default())).map_err(|why| {
            if value.ends_with(b".npy") { "a file is written with an @ before its name".into() } else { why }
        })?;
    let mut tensor = Tensor::zeros(element, &shape).map_err(|error| error.to_string())?;
    match parts.next() {
        None => {}
        Some([b'@', path @ ..]) if path.ends_with(b".npy") => {
            let held = npy::read(open(path)?, Some(element))?;
            if (held.view().element(), held.view().shape()) != (element, &shape) {
                return Err(format!("the file holds {}", held.view()));
            }
            tensor = held;
        }
        Some([b'@', path @ ..]) => read_raw(open(path)?, &mut tensor)?,
        Some(elements) => text::parse_elements(&String::from_utf8_lossy(elements), &mut tensor)?,
    }
    Ok(tensor)
}

/// A flag's value, short enough for a message. A file's name stays whole.
pub(crate) fn shorten(value: &OsStr) -> String {
    let value = value.to_string_lossy();
    match value.char_indices().nth(60) {
        Some((end, _)) if !value.contains('@') => format!("{}...", &value[..end]),
        _ => value.into(),
    }
}

fn open(path: &[u8]) -> Result<Box<dyn Read>, String> {
    if path == b"-" {
        return Ok(Box::new(io::stdin()));
    }
    let file = File::open(OsStr::from_bytes(path)).map_err(|error| format!("cannot read the file: {error}"))?;
    Ok(Box::new(BufReader::new(file)))
}

/// Elements as they lie in memory, and nothing more.
fn read_raw(mut file: impl Read, tensor: &mut Tensor) -> Result<(), String> {
    let found = npy::read_up_to(&mut file, tensor.bytes_mut())?;
    let (view, size) = (tensor.view(), tensor.view().bytes().len());
    if found < size {
        return Err(format!("the file has {found} bytes, and {view} takes {size}"));
    }
    if npy::read_up_to(&mut file, &mut [0])? > 0 {
        return Err(format!("the file has more than the {size} bytes that {view} takes"));
    }
    Scalar::normalize(tensor);
    Ok(())
}
