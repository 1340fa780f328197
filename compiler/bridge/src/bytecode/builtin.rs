//! Checks of the builtin attributes and types, each of which starts with a code. MLIR reads what
//! passes again.

use tenon_mlir::{Attr, FloatKind, Set, Type, TypeKind};
use tenon_plugin::{ReadResult, Reader};

/// MLIR's limit.
const WIDEST_INTEGER: u64 = (1 << 24) - 1;

/// MLIR 23 gives these codes, in this order. Before that they were stored as text.
const NARROW_FLOATS: [FloatKind; 11] = {
    use FloatKind::*;
    [
        F8E5M2,
        F8E4M3,
        F8E4M3FN,
        F8E5M2FNUZ,
        F8E4M3FNUZ,
        F8E4M3B11FNUZ,
        F8E3M4,
        F4E2M1FN,
        F6E2M3FN,
        F6E3M2FN,
        F8E8M0FNU,
    ]
};

/// Gives the attribute itself where checking it is as much work as making it.
pub(super) fn attribute(r: &mut Reader) -> ReadResult<Option<Attr>> {
    match r.varint()? {
        // An array, a fusion of locations.
        0 | 12 => attrs(r)?,
        1 => dictionary(r)?,
        // A string, and one with a type.
        2 => _ = r.string()?,
        3 => _ = (r.string()?, r.ty()?),
        // A symbol, a location in a file, a distinct attribute.
        4 | 11 | 21 => _ = r.attr()?,
        // A nested symbol.
        5 => _ = (r.attr()?, attrs(r)?),
        // A type.
        6 => _ = r.ty()?,
        // A unit, an unknown location.
        7 | 15 => {}
        8 | 9 => number(r)?,
        // A call site, a named location.
        10 | 14 => _ = (r.attr()?, r.attr()?),
        // A fusion with metadata.
        13 => _ = (attrs(r)?, r.attr()?),
        // A dense resource.
        16 => _ = shaped(r)?,
        17 => dense_array(r)?,
        18 => return r.dense().map(Some),
        // Dense strings.
        19 => {
            let (count, is_splat) = (shaped(r)?, r.varint()? != 0);
            (0..if is_splat { 1 } else { count }).try_for_each(|_| r.string().map(drop))?;
        }
        // Sparse elements.
        20 => _ = (shaped(r)?, r.attr()?, r.attr()?),
        // A range in a file.
        22 => drop((r.attr()?, r.list(Reader::varint)?)),
        code => return Err(format!("there is no builtin attribute with the code {code}").into()),
    }
    Ok(None)
}

/// Gives the type itself if MLIR 22 does not know its code.
pub(super) fn ty(r: &mut Reader) -> ReadResult<Option<Type>> {
    match r.varint()? {
        // An integer: its width, and two bits of signedness.
        0 => {
            let packed = r.varint()?;
            if packed >> 2 > WIDEST_INTEGER || packed & 3 == 3 {
                return Err("an integer type is not valid".into());
            }
        }
        // Index, the floats, none.
        1 | 3..=8 | 12 => {}
        // A function.
        2 => drop((r.list(Reader::ty)?, r.list(Reader::ty)?)),
        9 => {
            _ = r
                .ty()?
                .checked_complex()
                .ok_or("a complex type's parts are not numbers")?
        }
        // A memref, and one with a memory space.
        10 => _ = (ranked(r)?, r.attr()?),
        11 => _ = (r.attr()?, ranked(r)?, r.attr()?),
        // A tensor or a vector, and a tensor with an encoding.
        13 | 19 => ranked(r)?,
        14 => _ = (r.attr()?, ranked(r)?),
        // A tuple.
        15 => drop(r.list(Reader::ty)?),
        // An unranked memref or tensor, and such a memref with a memory space.
        16 | 18 => element(r)?,
        17 => _ = (r.attr()?, element(r)?),
        // A scalable vector.
        20 => {
            if r.list(Reader::bool)?.len() != r.shape()?.len() {
                return Err("a vector type is not valid".into());
            }
            element(r)?;
        }
        21 => return Ok(Some(r.ctx().tf32())),
        code @ 22..=32 => return Ok(Some(r.ctx().float(NARROW_FLOATS[code as usize - 22]))),
        code => return Err(format!("there is no builtin type with the code {code}").into()),
    }
    Ok(None)
}

/// A type of MLIR's `quant` dialect, whose own reader checks nothing.
pub(super) fn quantized(r: &mut Reader) -> ReadResult<Type> {
    match r.varint()? {
        code @ (4 | 5) => r.quantized(code == 5),
        _ => Err(
            "of quantized types, only those that are uniform per tensor or per axis are read"
                .into(),
        ),
    }
}

fn dictionary(r: &mut Reader) -> ReadResult<()> {
    let mut keys = Set::from_iter([r.ctx().string_attr("")]);
    for (key, _) in r.list(|r| Ok((r.attr()?, r.attr()?)))? {
        if !keys.insert(key) {
            return Err("a dictionary has a key twice, or an empty one".into());
        }
    }
    Ok(())
}

fn attrs(r: &mut Reader) -> ReadResult<()> {
    r.list(Reader::attr).map(drop)
}

/// A type and its bits. More than 64 are a list of words.
fn number(r: &mut Reader) -> ReadResult<()> {
    let ty = r.ty()?;
    let is_wide = ty
        .bits()
        .map_or(ty.is_float() && ty != r.ctx().tf32(), |bits| bits > 64);
    if is_wide && r.list(Reader::varint)?.is_empty() {
        Err("a number has no bits".into())
    } else {
        Ok(())
    }
}

fn dense_array(r: &mut Reader) -> ReadResult<()> {
    let (element, count, bytes) = (r.ty()?, r.varint()?, r.blob()?);
    let is_number = matches!(
        element.kind(),
        TypeKind::Integer(1.., _) | TypeKind::Float(_)
    );
    let fits = is_number && count.checked_mul(element.bytes() as u64) == Some(bytes.len() as u64);
    if fits {
        Ok(())
    } else {
        Err(format!("an array of {count} {element} has {} bytes", bytes.len()).into())
    }
}

/// Reads the type of a constant, and gives its number of elements.
fn shaped(r: &mut Reader) -> ReadResult<i64> {
    let ty: Type = r.ty()?;
    let count = ty.element_count().filter(|_| ty.element() != ty);
    Ok(count.ok_or_else(|| format!("a constant cannot have the type {ty}"))?)
}

fn ranked(r: &mut Reader) -> ReadResult<()> {
    r.shape()?;
    element(r)
}

fn element(r: &mut Reader) -> ReadResult<()> {
    let ty = r.ty()?;
    let is_valid = ty.kind() == TypeKind::MemRef || ty.checked_tensor(None, None).is_some();
    if is_valid {
        Ok(())
    } else {
        Err(format!("{ty} cannot be an element").into())
    }
}
