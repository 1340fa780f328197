//! The encodings of `stablehlo` and `chlo` themselves, which may change from one release to the
//! next.

use super::records::{self, enumeration, record};
use super::unknown;
use crate::dialect::table::SEGMENTS;
use crate::dialect::{AttrDef, OpDef};
use tenon_mlir::{Attr, Type};
use tenon_plugin::{Encoding, ReadResult, Reader};

type Properties = ReadResult<Vec<(&'static str, Attr)>>;

/// Attributes that were added to an op which had others, so that an older release leaves no room
/// for them.
const ADDED_LATER: [&str; 5] = [
    "algorithm",
    "has_dynamic_root",
    "is_stable",
    "result_tilings",
    "source_target_pairs",
];

pub(crate) struct StableHlo;

impl Encoding for StableHlo {
    fn attribute(&self, r: &mut Reader) -> ReadResult<Attr> {
        let (ctx, code) = (r.ctx(), r.varint()?);
        match code {
            1 => record(r, "channel_handle"),
            2 => enumeration(r, "stablehlo", "comparison_direction"),
            3 => enumeration(r, "stablehlo", "comparison_type"),
            4 => record(r, "conv"),
            5 => record(r, "dot"),
            6 => enumeration(r, "stablehlo", "fft_type"),
            7 => record(r, "gather"),
            8 => enumeration(r, "stablehlo", "precision"),
            9 => enumeration(r, "stablehlo", "rng_algorithm"),
            10 => enumeration(r, "stablehlo", "rng_distribution"),
            11 => record(r, "scatter"),
            12 => enumeration(r, "stablehlo", "transpose"),
            13 => records::bounds(r),
            14 => record(r, "output_operand_alias"),
            15 => algorithm(r),
            16 => records::accuracy_mode(r),
            17 => records::accuracy(r),
            18 => records::mesh_groups(ctx, r.attr()?, ctx.array_attr(&r.list(Reader::attr)?)),
            19 => records::sub_axis(r),
            20 => records::axis(
                ctx,
                ctx.bytes_attr(r.string()?),
                r.bool()?.then(|| r.attr()).transpose()?,
            ),
            21 => records::mesh_axis(ctx, ctx.bytes_attr(r.string()?), r.signed()?),
            22 => records::mesh(ctx, r.attr()?, r.bool()?.then(|| r.attr()).transpose()?),
            _ => Err(unknown("attribute of stablehlo", code)),
        }
    }

    fn ty(&self, r: &mut Reader) -> ReadResult<Type> {
        match r.varint()? {
            0 => Ok(r.ctx().opaque_type("stablehlo", "token")),
            1 => records::future(r),
            code => Err(unknown("type of stablehlo", code)),
        }
    }

    fn properties(&self, op: &str, length: usize, r: &mut Reader) -> Properties {
        properties(op, length, r)
    }
}

pub(crate) struct Chlo;

impl Encoding for Chlo {
    fn attribute(&self, r: &mut Reader) -> ReadResult<Attr> {
        match r.varint()? {
            0 => enumeration(r, "chlo", "comparison_direction"),
            1 => enumeration(r, "chlo", "comparison_type"),
            code => Err(unknown("attribute of chlo", code)),
        }
    }

    fn properties(&self, op: &str, length: usize, r: &mut Reader) -> Properties {
        properties(op, length, r)
    }
}

/// An op's attributes, in the order of their names. The sizes of its groups follow, in a form of
/// their own.
pub(super) fn properties(op: &str, length: usize, r: &mut Reader) -> Properties {
    let def = OpDef::find(op).ok_or_else(|| format!("unknown op '{op}'"))?;
    let (segments, mut attrs): (Vec<&AttrDef>, Vec<_>) = def
        .attrs
        .iter()
        .partition(|attr| SEGMENTS.contains(&attr.name));
    if length < attrs.len() {
        attrs.retain(|attr| attr.required || !ADDED_LATER.contains(&attr.name));
    }
    if segments.is_empty() && length != attrs.len() {
        let remedy = "write the program as text or as a portable artifact";
        return Err(format!(
            "'{op}' is stored with {length} attributes, and this build knows {}; {remedy}",
            attrs.len()
        )
        .into());
    }
    attrs.sort_by_key(|attr| attr.name);
    let mut properties = Vec::new();
    for attr in attrs {
        // The verifier asks for this one, and the encoding does not.
        let is_required = attr.required
            && (op, attr.name) != ("stablehlo.select_and_scatter", "window_dimensions");
        let value = if is_required {
            Some(r.attr()?)
        } else {
            r.optional_attr()?
        };
        properties.extend(value.map(|value| (attr.name, value)));
    }
    for attr in segments {
        properties.push((attr.name, r.ctx().i32s_attr(&segment_sizes(r)?)));
    }
    Ok(properties)
}

/// The sizes of an op's two groups: all of them, or those that are not zero, each with its index in
/// its low bits.
fn segment_sizes(r: &mut Reader) -> ReadResult<[i32; 2]> {
    let header = r.varint()?;
    let (count, is_sparse) = (header >> 1, header & 1 == 1);
    let index_bits = if is_sparse && count > 0 {
        r.varint()?.min(63)
    } else {
        0
    };
    let mut sizes = [0; 2];
    for position in 0..count {
        let entry = r.varint()?;
        let index = if is_sparse {
            entry & ((1 << index_bits) - 1)
        } else {
            position
        };
        let size = sizes
            .get_mut(index as usize)
            .zip(i32::try_from(entry >> index_bits).ok());
        size.map(|(slot, size)| *slot = size)
            .ok_or("the sizes of an op's groups are not valid")?;
    }
    Ok(sizes)
}

fn algorithm(r: &mut Reader) -> ReadResult<Attr> {
    let types = [r.ty()?, r.ty()?, r.ty()?].map(|ty| ty.to_string());
    let counts = [r.signed()?, r.signed()?, r.signed()?].map(|count| count.to_string());
    let values = types
        .into_iter()
        .chain(counts)
        .chain([r.bool()?.to_string()]);
    let (start, names) = records::fields("dot_algorithm");
    let fields: Vec<_> = names
        .iter()
        .zip(values)
        .map(|(name, value)| format!("{name} = {value}"))
        .collect();
    Ok(records::dialect_attr(
        r.ctx(),
        &format!("{start}{}>", fields.join(", ")),
    )?)
}
