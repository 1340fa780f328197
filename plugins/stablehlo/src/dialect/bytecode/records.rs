//! The attributes and types that `vhlo` and `stablehlo` encode alike.

use super::case;
use crate::dialect::attrs::keywords;
use crate::dialect::verify::attribute::{canonical, dialect_type};
use tenon_mlir::{Attr, Ctx, Type};
use tenon_plugin::{ReadResult, Reader};

/// An attribute of `stablehlo` with this text, checked as if it had been parsed.
pub(super) fn dialect_attr(ctx: Ctx, text: &str) -> Result<Attr, String> {
    Ok(ctx.opaque_attr(
        "stablehlo",
        &canonical("stablehlo", text).map_err(|violation| violation.0)?,
    ))
}

/// What stands between the dialect's name and the end of an attribute that is kept as text.
pub(super) fn text_of(attr: Attr) -> ReadResult<&'static str> {
    Ok(attr
        .as_opaque()
        .ok_or("an attribute has a part of the wrong kind")?
        .1)
}

pub(super) fn enumeration(r: &mut Reader, dialect: &str, mnemonic: &str) -> ReadResult<Attr> {
    // Two of them have no case 0.
    let first = u64::from(matches!(mnemonic, "rng_distribution" | "transpose"));
    let keyword = case(
        keywords(mnemonic).unwrap_or_default(),
        r.varint()?.wrapping_sub(first),
    )?;
    Ok(r.ctx()
        .opaque_attr(dialect, &format!("{mnemonic} {keyword}")))
}

/// A struct of integers. A field whose name ends in `s` or `map` is a list.
pub(super) fn record(r: &mut Reader, mnemonic: &str) -> ReadResult<Attr> {
    let (start, fields) = fields(mnemonic);
    let mut field = |name: &&str| {
        let is_list = name.ends_with('s') || name.ends_with("map");
        let value = if is_list {
            format!("{:?}", r.list(Reader::signed)?)
        } else {
            r.signed()?.to_string()
        };
        Ok(format!("{name} = {value}"))
    };
    let fields = fields
        .iter()
        .map(&mut field)
        .collect::<ReadResult<Vec<_>>>()?;
    Ok(dialect_attr(
        r.ctx(),
        &format!("{start}{}>", fields.join(", ")),
    )?)
}

/// The start of a struct attribute's text, and its fields in the order of their encoding.
pub(super) fn fields(mnemonic: &str) -> (&'static str, &'static [&'static str]) {
    match mnemonic {
        "channel_handle" => ("channel_handle<", &["handle", "type"]),
        "conv" => (
            "conv<raw ",
            crate::dialect::attrs::CONV_FIELDS.as_flattened(),
        ),
        "dot" => (
            "dot<",
            &[
                "lhs_batching_dimensions",
                "rhs_batching_dimensions",
                "lhs_contracting_dimensions",
                "rhs_contracting_dimensions",
            ],
        ),
        "dot_algorithm" => (
            "dot_algorithm<",
            &[
                "lhs_precision_type",
                "rhs_precision_type",
                "accumulation_type",
                "lhs_component_count",
                "rhs_component_count",
                "num_primitive_operations",
                "allow_imprecise_accumulation",
            ],
        ),
        "gather" => (
            "gather<",
            &[
                "offset_dims",
                "collapsed_slice_dims",
                "operand_batching_dims",
                "start_indices_batching_dims",
                "start_index_map",
                "index_vector_dim",
            ],
        ),
        "output_operand_alias" => (
            "output_operand_alias<",
            &[
                "output_tuple_indices",
                "operand_index",
                "operand_tuple_indices",
            ],
        ),
        "scatter" => (
            "scatter<",
            &[
                "update_window_dims",
                "inserted_window_dims",
                "input_batching_dims",
                "scatter_indices_batching_dims",
                "scatter_dims_to_operand_dims",
                "index_vector_dim",
            ],
        ),
        _ => ("", &[]),
    }
}

pub(super) fn bounds(r: &mut Reader) -> ReadResult<Attr> {
    let bounds = r
        .shape()?
        .into_iter()
        .map(|bound| bound.map_or("?".into(), |bound| bound.to_string()));
    Ok(dialect_attr(
        r.ctx(),
        &format!("bounds<{}>", bounds.collect::<Vec<_>>().join(", ")),
    )?)
}

pub(super) fn accuracy_mode(r: &mut Reader) -> ReadResult<Attr> {
    let mode = case(&["DEFAULT", "HIGHEST", "TOLERANCE"], r.varint()?)?;
    Ok(dialect_attr(
        r.ctx(),
        &format!("result_accuracy_mode<{mode}>"),
    )?)
}

/// The text of the accuracy that asks for nothing.
pub(super) const DEFAULT_ACCURACY: &str =
    "result_accuracy<mode = #stablehlo.result_accuracy_mode<DEFAULT>>";

pub(super) fn accuracy(r: &mut Reader) -> ReadResult<Attr> {
    let (tolerances, ulps, mode) = (
        [("atol", r.f64()?), ("rtol", r.f64()?)],
        r.signed()?,
        text_of(r.attr()?)?,
    );
    let mut limits = String::new();
    for (name, value) in tolerances.into_iter().filter(|&(_, value)| value != 0.0) {
        limits += &format!(
            "{name} = {}, ",
            r.ctx()
                .f64()
                .float_attr(value)
                .to_string()
                .trim_end_matches(" : f64")
        );
    }
    if ulps != 0 {
        limits += &format!("ulps = {ulps}, ");
    }
    Ok(dialect_attr(
        r.ctx(),
        &format!("result_accuracy<{limits}mode = #stablehlo.{mode}>"),
    )?)
}

pub(super) fn sub_axis(r: &mut Reader) -> ReadResult<Attr> {
    let text = format!("sub_axis_info<({}){}>", r.signed()?, r.signed()?);
    Ok(dialect_attr(r.ctx(), &text)?)
}

pub(super) fn axis(ctx: Ctx, name: Attr, part: Option<Attr>) -> ReadResult<Attr> {
    let part = part
        .map(text_of)
        .transpose()?
        .and_then(|text| text.strip_prefix("sub_axis_info<")?.strip_suffix('>'));
    let part = part
        .map(|part| format!(", sub_axis_info = {part}"))
        .unwrap_or_default();
    Ok(dialect_attr(
        ctx,
        &format!("axis_ref<name = {name}{part}>"),
    )?)
}

pub(super) fn mesh_axis(ctx: Ctx, name: Attr, size: i64) -> ReadResult<Attr> {
    Ok(dialect_attr(
        ctx,
        &format!("mesh_axis<name = {name}, size = {size}>"),
    )?)
}

pub(super) fn mesh(ctx: Ctx, axes: Attr, devices: Option<Attr>) -> ReadResult<Attr> {
    let devices = devices
        .map(|devices| format!(", device_ids = {devices}"))
        .unwrap_or_default();
    Ok(dialect_attr(ctx, &format!("mesh<axes = {axes}{devices}>"))?)
}

pub(super) fn mesh_groups(ctx: Ctx, mesh: Attr, axes: Attr) -> ReadResult<Attr> {
    let mesh = mesh.as_str().map_or(mesh, |name| ctx.symbol_attr(name));
    Ok(dialect_attr(
        ctx,
        &format!("replica_group_mesh_axes<mesh = {mesh}, axes = {axes}>"),
    )?)
}

pub(super) fn future(r: &mut Reader) -> ReadResult<Type> {
    let values: Vec<_> = r.list(Reader::ty)?.iter().map(Type::to_string).collect();
    let text =
        dialect_type(&format!("future<{}>", values.join(", "))).map_err(|violation| violation.0)?;
    Ok(r.ctx().opaque_type("stablehlo", &text))
}
