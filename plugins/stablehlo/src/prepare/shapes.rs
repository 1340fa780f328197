//! Making every tensor a plain ranked one: bounds on dynamic sizes are dropped, and unranked
//! tensors refused.

use crate::dialect::OpAttrs;
use crate::prepare::signature::{defined_by, retype};
use tenon_mlir::{Builder, Dense, Error, Op, Pass, Result, Value};

pub const PASS: Pass = Pass::new(
    "tenon-stablehlo-drop-bounds",
    "Drop the bounds of dynamic sizes",
    |module, _| drop_bounds(module),
);

fn drop_bounds(module: Op) -> Result<()> {
    let mut is_bounded = false;
    for op in module.nested() {
        for ty in defined_by(op).into_iter().map(Value::ty) {
            if ty.is_unranked_tensor() {
                return Err(Error::unsupported(
                    op,
                    format!("{ty} has no rank; write a '?' for each of its dimensions"),
                ));
            }
            is_bounded |= ty.encoding().is_some();
        }
    }
    if is_bounded {
        retype(module, |ty| {
            if ty.encoding().is_some() {
                ty.element().tensor(&ty.shape())
            } else {
                ty
            }
        });
        let is_sized_by_type =
            |op: &Op| op.is("stablehlo.reshape") || op.is("stablehlo.broadcast_in_dim");
        module
            .nested()
            .into_iter()
            .filter(is_sized_by_type)
            .try_for_each(compute_shape)?;
    }
    Ok(())
}

/// Replaces an op whose result has one bounded size with its dynamic form.
fn compute_shape(op: Op) -> Result<()> {
    let (b, operand, result) = (Builder::before(op), op.operand(0), op.result(0).ty());
    let Some(open) = result.shape().iter().position(Option::is_none) else {
        return Ok(());
    };
    let (scalar, entry) = (b.int(32).tensor(&[]), b.int(32).static_tensor(&[1]));
    let constant = |size| {
        b.op("stablehlo.constant")
            .attr("value", Dense::from_ints(scalar, &[size]).attr())
            .value(scalar)
    };
    let size_of = |dim: usize| {
        b.op("stablehlo.get_dimension_size")
            .operands(&[operand])
            .attr("dimension", b.i64_attr(dim as i64))
            .value(scalar)
    };
    let (name, size) = if op.is("stablehlo.reshape") {
        let times = |count, dim| b.apply("stablehlo.multiply", &[count, size_of(dim)], scalar);
        let count = (0..operand.ty().rank()).fold(constant(1), times);
        let others = result
            .shape()
            .into_iter()
            .flatten()
            .fold(1, i64::saturating_mul);
        (
            "stablehlo.dynamic_reshape",
            b.apply(
                "stablehlo.divide",
                &[count, constant(others.max(1))],
                scalar,
            ),
        )
    } else {
        let source = op
            .dims("broadcast_dimensions")?
            .into_iter()
            .position(|dim| dim == open);
        let source = source.filter(|&dim| operand.ty().shape()[dim] != Some(1));
        let message = format!(
            "nothing gives the size of dimension {open} of the result; use dynamic_broadcast_in_dim"
        );
        (
            "stablehlo.dynamic_broadcast_in_dim",
            size_of(source.ok_or_else(|| Error::unsupported(op, message))?),
        )
    };
    let sizes = result.shape().into_iter().map(|static_size| {
        b.apply(
            "stablehlo.reshape",
            &[static_size.map_or(size, constant)],
            entry,
        )
    });
    let shape = b
        .op("stablehlo.concatenate")
        .operands(&sizes.collect::<Vec<_>>())
        .attr("dimension", b.i64_attr(0));
    let shape = shape.value(b.int(32).static_tensor(&[result.rank() as i64]));
    op.replace(&[b
        .op(name)
        .operands(&[operand, shape])
        .attrs(&op.attrs())
        .value(result)]);
    Ok(())
}
