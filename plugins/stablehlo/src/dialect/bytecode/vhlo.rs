//! The attributes and types of VHLO, read as the builtin and StableHLO ones that they stand for.

use super::records::{self, enumeration};
use super::{VHLO_OPS, unknown, upgrade};
use tenon_mlir::{Attr, Dense, Dim, FloatKind, Op, Type, TypeKind};
use tenon_plugin::{Encoding, ReadResult, Reader};

/// The first version of StableHLO with portable artifacts.
pub const OLDEST_VERSION: [u32; 3] = [0, 9, 0];
/// The last version whose ops are in the table. A later patch of it adds none.
pub const NEWEST_VERSION: [u32; 3] = [1, 20, 0];

pub(crate) struct Vhlo;

impl Encoding for Vhlo {
    fn attribute(&self, r: &mut Reader) -> ReadResult<Attr> {
        let (ctx, code) = (r.ctx(), r.varint()?);
        match code {
            1 => Ok(ctx.array_attr(&r.list(Reader::attr)?)),
            2 => Ok(ctx.bool_attr(r.varint()? != 0)),
            3 => enumeration(r, "stablehlo", "comparison_direction"),
            4 => enumeration(r, "stablehlo", "comparison_type"),
            // The API version of a custom call.
            5 => Ok(ctx
                .int(32)
                .int_attr(r.varint()?.min(i32::MAX as u64) as i64)),
            6 => dictionary(r),
            7 => enumeration(r, "stablehlo", "fft_type"),
            8 | 9 => number(r, code == 8),
            10 => records::record(r, "output_operand_alias"),
            11 => enumeration(r, "stablehlo", "precision"),
            12 => enumeration(r, "stablehlo", "rng_algorithm"),
            13 => enumeration(r, "stablehlo", "rng_distribution"),
            14 => Ok(ctx.bytes_attr(r.string()?)),
            15 => r.dense(),
            16 => enumeration(r, "stablehlo", "transpose"),
            17 => r.ty().map(Type::attr),
            18 => records::bounds(r),
            19 => records::accuracy_mode(r),
            20 => records::accuracy(r),
            21 => records::sub_axis(r),
            22 => records::axis(
                ctx,
                r.attr()?,
                (r.varint()? != 0).then(|| r.attr()).transpose()?,
            ),
            23 => records::mesh_groups(ctx, r.attr()?, r.attr()?),
            24 => records::mesh_axis(ctx, r.attr()?, r.signed()?),
            25 => records::mesh(ctx, r.attr()?, r.optional_attr()?),
            _ => Err(unknown("attribute of VHLO", code)),
        }
    }

    fn ty(&self, r: &mut Reader) -> ReadResult<Type> {
        use FloatKind::*;
        let (ctx, code) = (r.ctx(), r.varint()?);
        let float = |first: u64, kinds: &[FloatKind]| ctx.float(kinds[(code - first) as usize]);
        Ok(match code {
            0 => ctx.bool(),
            1 => r
                .ty()?
                .checked_complex()
                .ok_or("a complex type's parts are not numbers")?,
            2..=7 => float(2, &[BF16, F16, F32, F64, F8E4M3FN, F8E5M2]),
            8 => ctx.function(&r.list(Reader::ty)?, &r.list(Reader::ty)?),
            9 => ctx.index(),
            10..=14 => ctx.int(4 << (code - 10)),
            15..=19 => ctx.uint(4 << (code - 15)),
            20 | 21 => {
                let (encoding, shape) = ((code == 21).then(|| r.attr()).transpose()?, r.shape()?);
                tensor(r, Some(&shape), encoding)?
            }
            22 => ctx.opaque_type("stablehlo", "token"),
            23 => ctx.tuple(&r.list(Reader::ty)?),
            24 | 30 => r.quantized(code == 30)?,
            25 => tensor(r, None, None)?,
            27..=29 => float(27, &[F8E4M3FNUZ, F8E5M2FNUZ, F8E4M3B11FNUZ]),
            31 => ctx.int(2),
            32 => ctx.uint(2),
            33 => ctx.none_type(),
            34 => ctx.tf32(),
            35..=40 => float(
                35,
                &[F8E4M3, F8E3M4, F4E2M1FN, F6E2M3FN, F6E3M2FN, F8E8M0FNU],
            ),
            41 => {
                let (shape, element) = (r.shape()?, r.ty()?);
                element
                    .checked_memref(&shape)
                    .ok_or_else(|| format!("a buffer cannot hold {element}"))?
            }
            42 => records::future(r)?,
            _ => return Err(unknown("type of VHLO", code)),
        })
    }

    /// Every attribute is there, in the order of their names.
    fn properties(
        &self,
        op: &str,
        length: usize,
        r: &mut Reader,
    ) -> ReadResult<Vec<(&'static str, Attr)>> {
        let found = VHLO_OPS
            .binary_search_by(|candidate| candidate.name.as_str().cmp(op))
            .map(|at| &VHLO_OPS[at].attrs);
        let names = found.ok().filter(|names| names.len() == length);
        let names = names.ok_or_else(|| {
            format!("'{op}' is stored with {length} attributes, which are not its own")
        })?;
        names.iter().map(|&name| Ok((name, r.attr()?))).collect()
    }

    fn upgrade(&self, module: Op) -> tenon_mlir::Result<()> {
        upgrade::module(module)
    }
}

fn dictionary(r: &mut Reader) -> ReadResult<Attr> {
    let mut entries = r.list(|r| {
        Ok((
            r.attr()?
                .as_str()
                .ok_or("a dictionary's key is not a string")?,
            r.attr()?,
        ))
    })?;
    entries.sort_by_key(|&(name, _)| name);
    if entries.windows(2).any(|pair| pair[0].0 == pair[1].0)
        || entries.iter().any(|(name, _)| name.is_empty())
    {
        return Err("a dictionary has a key twice, or an empty one".into());
    }
    Ok(r.ctx().dictionary_attr(&entries))
}

fn number(r: &mut Reader, is_float: bool) -> ReadResult<Attr> {
    let ty = r.ty()?;
    match ty.kind() {
        TypeKind::Float(kind) if is_float => {
            // Through a constant, which keeps every bit of a NaN.
            let bytes = r.bits(kind.bits())?.to_le_bytes();
            Ok(Dense::from_bytes(ty.tensor(&[]), &bytes[..ty.bytes()])
                .splat_value()
                .ok_or("a float has no value")?)
        }
        TypeKind::Integer(..) | TypeKind::Index if !is_float => {
            Ok(ty.int_attr(r.bits(ty.bits().unwrap_or(0))? as i64))
        }
        _ => Err(format!("a number cannot have the type {ty}").into()),
    }
}

fn tensor(r: &mut Reader, shape: Option<&[Dim]>, encoding: Option<Attr>) -> ReadResult<Type> {
    let element = r.ty()?;
    Ok(element
        .checked_tensor(shape, encoding)
        .ok_or_else(|| format!("a tensor cannot hold {element}"))?)
}
