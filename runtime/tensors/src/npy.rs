//! NumPy's `.npy` files, versions 1 to 3.
//!
//! The crates for this format have no raw elements (`V2`), which is how bf16 and the 8-bit floats
//! travel, and they do not read into aligned memory.

use crate::{Array, Scalar, shorten};
use std::{
    io::{ErrorKind, Read},
    sync::Arc,
};
use tenon_module::MappedFile;
use tenon_module::{ElementKind, ElementType};

const MAGIC: &[u8] = b"\x93NUMPY";
/// Far above what any array of numbers needs.
const MAX_HEADER_BYTES: usize = 1 << 20;
/// Version 1 of the format holds the header's length in 16 bits. This leaves room for the padding.
const MAX_VERSION_1_HEADER_BYTES: usize = 65_000;
/// The format pads the header so that the elements start at a multiple of this.
const DATA_ALIGNMENT: usize = 64;

/// `wanted` is the element type that is meant, where NumPy has no name for it.
pub(crate) fn read(mut file: impl Read, wanted: Option<ElementType>) -> Result<Array, String> {
    let text = read_header(&mut file)?;
    let header = Header::parse(&text).ok_or_else(|| match text.contains("'descr': [") {
        true => "the array has named fields, and must hold plain numbers".into(),
        false => format!(
            "the header is damaged: {}",
            shorten(text.trim().replace(char::is_control, "?").as_ref())
        ),
    })?;
    let code = header.code();
    let element = element_type(code, wanted)?;
    let mut tensor = Array::zeros(element, &header.shape)?;
    let (found, size) = (
        read_up_to(&mut file, tensor.bytes_mut())?,
        tensor.bytes().len(),
    );
    if found < size {
        return Err(format!(
            "the file is truncated: {tensor} takes {size} bytes, and it has {found}"
        ));
    }
    if header.descr.starts_with('>') {
        let parts = if element.kind() == ElementKind::Complex {
            2
        } else {
            1
        };
        tensor
            .bytes_mut()
            .chunks_exact_mut(element.bytes() / parts)
            .for_each(<[u8]>::reverse);
    }
    if element.bits() < 8 && code.starts_with(['i', 'u']) {
        let value = |&byte: &u8| {
            if code == "i1" {
                i128::from(byte as i8)
            } else {
                byte.into()
            }
        };
        let mut values = tensor.bytes().iter().map(value);
        if let Some(misfit) =
            values.find(|&value| Scalar::Integer(value).store(element, &mut [0]).is_none())
        {
            return Err(format!(
                "the array holds {misfit}, which does not fit {element}"
            ));
        }
    }
    Scalar::normalize(&mut tensor);
    if header.fortran_order {
        from_column_major(&tensor)
    } else {
        Ok(tensor)
    }
}

/// The same for a part of a mapped file. Elements that need no change stay where they are.
pub(crate) fn map(
    file: &Arc<MappedFile>,
    bytes: &[u8],
    wanted: Option<ElementType>,
) -> Result<Array, String> {
    match as_in_memory(bytes, wanted) {
        Some((element, shape, elements)) => Array::mapped(element, &shape, file, elements),
        None => read(bytes, wanted),
    }
}

/// The type of a file's tensor and the bytes after its header, if those need no change.
pub(crate) fn as_in_memory(
    mut file: &[u8],
    wanted: Option<ElementType>,
) -> Option<(ElementType, Vec<u64>, &[u8])> {
    let text = read_header(&mut file).ok()?;
    let header = Header::parse(&text)?;
    let element = element_type(header.code(), wanted).ok()?;
    let is_plain = !header.fortran_order && !header.descr.starts_with('>') && element.bits() >= 8;
    is_plain.then_some((element, header.shape, file))
}

/// What precedes a tensor's bytes in its file.
pub fn npy_header(element: ElementType, shape: &[u64]) -> Vec<u8> {
    let order = if element.bytes() == 1 { '|' } else { '<' };
    let sizes: Vec<_> = shape.iter().map(u64::to_string).collect();
    let shape = sizes.join(", ") + if sizes.len() == 1 { "," } else { "" };
    let text = format!(
        "{{'descr': '{order}{}', 'fortran_order': False, 'shape': ({shape}), }}",
        code(element)
    );
    let (version, length_bytes) = if text.len() < MAX_VERSION_1_HEADER_BYTES {
        (1, 2)
    } else {
        (2, 4)
    };
    let start = MAGIC.len() + 2 + length_bytes;
    let end = (start + text.len() + 1).next_multiple_of(DATA_ALIGNMENT);
    let mut bytes = [
        MAGIC,
        &[version, 0],
        &(end - start).to_le_bytes()[..length_bytes],
        text.as_bytes(),
    ]
    .concat();
    bytes.resize(end - 1, b' ');
    bytes.push(b'\n');
    bytes
}

/// Fills as much of `buffer` as the file has, and says how much.
pub(crate) fn read_up_to(file: &mut impl Read, buffer: &mut [u8]) -> Result<usize, String> {
    let mut filled = 0;
    while filled < buffer.len() {
        match file.read(&mut buffer[filled..]) {
            Ok(0) => break,
            Ok(count) => filled += count,
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(format!("cannot read the file: {error}")),
        }
    }
    Ok(filled)
}

fn read_header(file: &mut impl Read) -> Result<String, String> {
    let mut start = [0; 8];
    let found = read_up_to(file, &mut start)?;
    let mut take = |count: usize| {
        let mut bytes = vec![0; count];
        (read_up_to(file, &mut bytes)? == count)
            .then_some(bytes)
            .ok_or(String::from("the file is truncated"))
    };
    let length = match &start[..found] {
        [] => return Err("the file is empty".into()),
        [b'P', b'K', ..] => {
            return Err("an archive such as .npz must be a file, and not a pipe".into());
        }
        [0x93, b'N', b'U', b'M', b'P', b'Y', major, minor] => match major {
            1 => take(2)?,
            2 | 3 => take(4)?,
            _ => {
                return Err(format!(
                    "the file has .npy version {major}.{minor}, and versions 1 to 3 are read"
                ));
            }
        },
        _ => {
            return Err(
                "this is not a .npy file; raw elements need their type, as in 2x2xf32=@FILE".into(),
            );
        }
    };
    match length
        .iter()
        .rev()
        .fold(0, |length, &byte| length << 8 | usize::from(byte))
    {
        length if length > MAX_HEADER_BYTES => {
            Err(format!("the header is damaged: it claims {length} bytes"))
        }
        length => Ok(String::from_utf8_lossy(&take(length)?).into()),
    }
}

struct Header<'a> {
    descr: &'a str,
    fortran_order: bool,
    shape: Vec<u64>,
}

impl<'a> Header<'a> {
    /// The type without its byte order.
    fn code(&self) -> &'a str {
        self.descr.trim_start_matches(['<', '>', '|', '='])
    }

    /// Reads the Python dictionary `{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }`.
    fn parse(text: &'a str) -> Option<Self> {
        let quoted = |text: &'a str| text.strip_prefix(['\'', '"'])?.split_once(['\'', '"']);
        let (mut descr, mut fortran_order, mut shape) = (None, None, None);
        let mut rest = text
            .trim()
            .strip_prefix('{')?
            .strip_suffix('}')?
            .trim_start();
        while !rest.is_empty() {
            let (key, after) = quoted(rest)?;
            let value = after.trim_start().strip_prefix(':')?.trim_start();
            let after = match key {
                "descr" => quoted(value).inspect(|&(text, _)| descr = Some(text))?.1,
                "fortran_order" => {
                    fortran_order = Some(value.starts_with("True"));
                    value.strip_prefix("True").or(value.strip_prefix("False"))?
                }
                "shape" => {
                    let (sizes, after) = value.strip_prefix('(')?.split_once(')')?;
                    // Python 2 ended long integers with an L.
                    let sizes = sizes
                        .trim()
                        .split_terminator(',')
                        .map(|size| size.trim().trim_end_matches('L').parse());
                    shape = Some(sizes.collect::<Result<_, _>>().ok()?);
                    after
                }
                _ => return None,
            };
            rest = after.trim_start_matches(|c: char| c == ',' || c.is_whitespace());
        }
        Some(Self {
            descr: descr?,
            fortran_order: fortran_order?,
            shape: shape?,
        })
    }
}

/// NumPy's code for the type that holds these elements, such as `f4`.
fn code(element: ElementType) -> String {
    let letter = match element.kind() {
        ElementKind::Boolean => 'b',
        ElementKind::Signed => 'i',
        ElementKind::Unsigned => 'u',
        ElementKind::Float if element.bytes() == 1 || element == ElementType::BF16 => 'V',
        ElementKind::Float => 'f',
        ElementKind::Complex => 'c',
    };
    format!("{letter}{}", element.bytes())
}

fn element_type(given: &str, wanted: Option<ElementType>) -> Result<ElementType, String> {
    let whole = |element: &ElementType| element.bits() >= 8 || *element == ElementType::I1;
    match (given, wanted) {
        (_, Some(wanted)) if code(wanted) == given => Ok(wanted),
        // ml_dtypes saves its narrow integers as raw elements too, and one of its floats under a
        // code of its own.
        ("V1", Some(wanted)) if !whole(&wanted) => Ok(wanted),
        ("f1", _) => Ok(ElementType::F8E5M2),
        ("V1", Some(wanted)) => Err(format!(
            "the array holds raw elements of one byte, and {wanted} is needed"
        )),
        ("V1", None) => Err(
            "the array holds raw elements of one byte: give their type, as in 2xf8E5M2=@FILE"
                .into(),
        ),
        _ => ElementType::ALL
            .iter()
            .copied()
            .filter(whole)
            .find(|&element| code(element) == given)
            .ok_or_else(|| {
                format!(
                    "the array's dtype, '{}', is not a type of tensor elements",
                    shorten(given.as_ref()).escape_debug()
                )
            }),
    }
}

/// Reorders elements whose first index varies fastest.
fn from_column_major(tensor: &Array) -> Result<Array, String> {
    let (shape, size) = (tensor.shape(), tensor.element().bytes());
    let mut ordered = Array::zeros(tensor.element(), shape)?;
    let strides = shape.iter().scan(size, |stride, &n| {
        Some(std::mem::replace(stride, stride.wrapping_mul(n as usize)))
    });
    let mut axes: Vec<_> = strides
        .zip(shape)
        .map(|(stride, &length)| (0, length as usize, stride))
        .collect();
    let mut offset = 0;
    for element in ordered.bytes_mut().chunks_exact_mut(size) {
        element.copy_from_slice(&tensor.bytes()[offset..][..size]);
        for (index, length, stride) in axes.iter_mut().rev() {
            (*index, offset) = (*index + 1, offset + *stride);
            if index < length {
                break;
            }
            (*index, offset) = (0, offset - *length * *stride);
        }
    }
    Ok(ordered)
}
