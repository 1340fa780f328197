//! Rewriting quantized types as the integers that they store.
//!
//! The specification defines an op on quantized tensors as: dequantize, compute in floats,
//! quantize. An op that only moves elements works on the stored integers instead.

use crate::prepare::signature::{defined_by, retype};
use tenon_mlir::{Attr, Builder, Dense, Error, Op, Pass, Quantized, Result, Type, Value};

pub const PASS: Pass = Pass::new(
    "tenon-stablehlo-expand-quantized",
    "Rewrite ops on quantized types with integers and floats",
    |module, _| expand(module),
);

fn expand(module: Op) -> Result<()> {
    let touches = |op: &Op| {
        op.operands()
            .into_iter()
            .chain(defined_by(*op))
            .any(|value| quantized(value.ty()).is_some())
    };
    let ops: Vec<_> = module.nested().into_iter().filter(touches).collect();
    if ops.is_empty() {
        return Ok(());
    }
    for op in ops.into_iter().filter(|&op| crate::is_ours(op)) {
        match op.name().strip_prefix("stablehlo.").unwrap_or_default() {
            "constant" => store_constant(op)?,
            "reduce" | "reduce_window" | "scatter" | "select_and_scatter" | "all_reduce"
            | "reduce_scatter" => {
                promote_inputs(op);
            }
            name if KEEPS_BITS.contains(&name) || !op.regions().is_empty() => {}
            name if MOVES.contains(&name) && keeps_parameters(op) => {}
            _ => compute_in_floats(op),
        }
    }
    retype(module, |ty| {
        quantized(ty).map_or(ty, |q| ty.with_element(q.storage))
    });
    Ok(())
}

const KEEPS_BITS: [&str; 14] = [
    "all_gather",
    "all_to_all",
    "bitcast_convert",
    "collective_broadcast",
    "collective_permute",
    "composite",
    "custom_call",
    "get_dimension_size",
    "infeed",
    "optimization_barrier",
    "outfeed",
    "recv",
    "return",
    "send",
];

const MOVES: [&str; 18] = [
    "broadcast",
    "broadcast_in_dim",
    "concatenate",
    "dynamic_broadcast_in_dim",
    "dynamic_gather",
    "dynamic_pad",
    "dynamic_reshape",
    "dynamic_slice",
    "dynamic_update_slice",
    "gather",
    "pad",
    "real_dynamic_slice",
    "reshape",
    "reverse",
    "select",
    "set_dimension_size",
    "slice",
    "transpose",
];

fn quantized(ty: Type) -> Option<Quantized> {
    ty.is_tensor().then(|| ty.element().as_quantized())?
}

/// Whether the result reads a stored integer as the operands do. Per axis, the verifier has seen to
/// it.
fn keeps_parameters(op: Op) -> bool {
    let result = op.result(0).ty().element();
    let alike = |operand_type: Type| {
        operand_type == result || operand_type.as_quantized().is_none_or(|q| q.axis.is_some())
    };
    op.operands()
        .into_iter()
        .all(|operand| alike(operand.ty().element()))
}

fn store_constant(op: Op) -> Result<()> {
    let ty = op.result(0).ty();
    let dense = op.attr("value").and_then(Attr::as_dense);
    let dense = dense.ok_or_else(|| {
        Error::unsupported(op, "a quantized constant must be written as dense integers")
    })?;
    op.set_attr(
        "value",
        dense
            .reinterpret(quantized(ty).map_or(ty, |q| ty.with_element(q.storage)))
            .attr(),
    );
    Ok(())
}

/// Requantizes what a region combines to the type of the region's arguments.
fn promote_inputs(op: Op) {
    let (b, results) = (Builder::before(op), op.result_types());
    let count = results.len();
    for (position, operand) in op.operands().into_iter().enumerate() {
        let target = match op.name() {
            "stablehlo.scatter" if position == count => continue,
            "stablehlo.scatter" if position > count => results[position - count - 1],
            "stablehlo.select_and_scatter" if position == 0 => continue,
            _ => results[position % count],
        };
        if quantized(target).is_some() && operand.ty().element() != target.element() {
            op.set_operand(
                position,
                quantize(
                    &b,
                    dequantize(&b, operand),
                    operand.ty().with_element(target.element()),
                ),
            );
        }
    }
}

fn compute_in_floats(op: Op) {
    let b = Builder::before(op);
    let mut values: Vec<_> = op
        .operands()
        .into_iter()
        .map(|operand| dequantize(&b, operand))
        .collect();
    if !op.is("stablehlo.uniform_quantize") && !op.is("stablehlo.uniform_dequantize") {
        let expressed = |ty: Type| quantized(ty).map_or(ty, |q| ty.with_element(q.expressed));
        let types: Vec<_> = op.result_types().into_iter().map(expressed).collect();
        op.remove_attr("compare_type");
        values = b
            .op(op.name())
            .operands(&values)
            .results(&types)
            .attrs(&op.attrs())
            .build()
            .results();
    }
    let results: Vec<_> = values
        .into_iter()
        .zip(op.result_types())
        .map(|(value, ty)| quantize(&b, value, ty))
        .collect();
    op.replace(&results);
}

/// `(stored - zero_point) * scale`, or `x` if it is not quantized.
fn dequantize(b: &Builder, x: Value) -> Value {
    let Some(q) = quantized(x.ty()) else { return x };
    let mut value = x;
    if q.zero_points.iter().any(|&point| point != 0) {
        // The difference needs one bit more than the storage has.
        let wide = b.int(if q.storage.bits() < Some(32) { 32 } else { 64 });
        let points: Vec<_> = q
            .zero_points
            .iter()
            .map(|&point| wide.int_attr(point))
            .collect();
        value = per_slice(
            b,
            "chlo.broadcast_subtract",
            convert(b, value, wide),
            &points,
            q.axis,
        );
    }
    let scales: Vec<_> = q
        .scales
        .iter()
        .map(|&scale| q.expressed.float_attr(scale))
        .collect();
    per_slice(
        b,
        "chlo.broadcast_multiply",
        convert(b, value, q.expressed),
        &scales,
        q.axis,
    )
}

/// `round_to_even(clamp(min, x / scale + zero_point, max))` as a `ty`, or `x` if that is not
/// quantized.
fn quantize(b: &Builder, x: Value, ty: Type) -> Value {
    let Some(q) = quantized(ty) else { return x };
    let scales: Vec<_> = q
        .scales
        .iter()
        .map(|&scale| q.expressed.float_attr(scale))
        .collect();
    let points: Vec<_> = q
        .zero_points
        .iter()
        .map(|&point| q.expressed.float_attr(point as f64))
        .collect();
    let scaled = per_slice(b, "chlo.broadcast_divide", x, &scales, q.axis);
    let shifted = per_slice(b, "chlo.broadcast_add", scaled, &points, q.axis);
    let [min, max] =
        [q.min, q.max].map(|limit| constant(b, &[q.expressed.float_attr(limit as f64)], &[]));
    let clamped = b.apply("stablehlo.clamp", &[min, shifted, max], x.ty());
    b.apply(
        "stablehlo.convert",
        &[b.apply("stablehlo.round_nearest_even", &[clamped], x.ty())],
        ty,
    )
}

/// Applies a broadcasting op to `x` and one parameter, or one for each slice along `axis`.
fn per_slice(b: &Builder, name: &str, x: Value, parameters: &[Attr], axis: Option<usize>) -> Value {
    let (shape, dims) = axis.map_or((vec![], vec![]), |axis| {
        (vec![parameters.len() as i64], vec![axis as i64])
    });
    let operands = [x, constant(b, parameters, &shape)];
    b.op(name)
        .operands(&operands)
        .attr("broadcast_dimensions", b.i64s_attr(&dims))
        .value(x.ty())
}

fn constant(b: &Builder, elements: &[Attr], shape: &[i64]) -> Value {
    let ty = elements[0].ty().static_tensor(shape);
    b.op("stablehlo.constant")
        .attr("value", Dense::from_elements(ty, elements).attr())
        .value(ty)
}

/// On a tensor that is still quantized, this converts the stored integers: their type is replaced
/// at the end.
fn convert(b: &Builder, x: Value, element: Type) -> Value {
    b.apply("stablehlo.convert", &[x], x.ty().with_element(element))
}
