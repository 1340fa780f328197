//! Constraints of ops whose sizes are operands. Where such an operand is a constant, its values are
//! checked too.

use super::Check;
use super::agreement::*;
use super::shape::{moves, padded, regroups, sliced, spreads};
use crate::dialect::OpAttrs;
use tenon_mlir::{Op, Type};

pub(crate) fn get_dimension_size(op: Op) -> Check {
    dimension_of(op, "dimension", op.operand(0).ty())?;
    gives(op, &[], op.ctx().int(32))
}

pub(crate) fn set_dimension_size(op: Op) -> Check {
    let [operand, size] = operands(op);
    has_element("the size", size, op.ctx().int(32))?;
    let mut shape = operand.shape();
    shape[dimension_of(op, "dimension", operand)?] = None;
    moves(op, &shape)
}

/// Checks the operand that gives the result's shape, and returns its values if they are known.
pub(super) fn shapes_result(op: Op, position: usize) -> Check<Option<Vec<i64>>> {
    let result = op.result(0).ty();
    let sizes = per_dimension_operand(op, position, result)?;
    if let Some(sizes) = &sizes {
        has_shape("the result", result, &known(sizes))?;
    }
    Ok(sizes)
}

/// Checks an operand with an entry for each dimension of `ty`, and returns its values if they are
/// known.
pub(super) fn per_dimension_operand(op: Op, position: usize, ty: Type) -> Check<Option<Vec<i64>>> {
    let operand = op.operand(position);
    let fits = shapes_agree(&operand.ty().shape(), &[Some(ty.rank() as i64)]);
    ensure!(
        fits,
        "operand {position} is {}, but must have an entry for each dimension of {ty}",
        operand.ty()
    );
    Ok(constant_ints(operand))
}

pub(crate) fn dynamic_iota(op: Op) -> Check {
    dimension_of(op, "iota_dimension", op.result(0).ty())?;
    shapes_result(op, 0).map(drop)
}

pub(crate) fn dynamic_broadcast_in_dim(op: Op) -> Check {
    let result = op.result(0).ty();
    spreads(
        op,
        shapes_result(op, 1)?.map_or(result, |sizes| result.element().static_tensor(&sizes)),
    )?;
    let mut hinted = Vec::new();
    for name in [
        "known_expanding_dimensions",
        "known_nonexpanding_dimensions",
    ] {
        if op.attr(name).is_some() {
            hinted.extend(op.dims(name)?);
        }
    }
    distinct_dims(
        "the known expanding and nonexpanding dimensions",
        &hinted,
        op.operand(0).ty().rank(),
    )
}

pub(crate) fn dynamic_reshape(op: Op) -> Check {
    let operand = op.operand(0).ty();
    if let (Some(sizes), Some(count)) = (shapes_result(op, 1)?, operand.element_count()) {
        let fits = operand.element().static_tensor(&sizes).element_count() == Some(count);
        ensure!(
            fits,
            "{operand} has {count} elements, which do not fill the shape {sizes:?}"
        );
    }
    regroups(op)
}

pub(crate) fn real_dynamic_slice(op: Op) -> Check {
    let operand = op.operand(0).ty();
    let [starts, limits, strides] =
        [1, 2, 3].map(|position| per_dimension_operand(op, position, operand));
    match (starts?, limits?, strides?) {
        (Some(starts), Some(limits), Some(strides)) => sliced(op, &starts, &limits, &strides),
        _ => moves(op, &vec![None; operand.rank()]),
    }
}

pub(crate) fn dynamic_pad(op: Op) -> Check {
    let [operand, value] = operands(op);
    common_element("the operand and the padding value", &[operand, value])?;
    let [low, high, interior] =
        [2, 3, 4].map(|position| per_dimension_operand(op, position, operand));
    match (low?, high?, interior?) {
        (Some(low), Some(high), Some(interior)) => padded(op, &low, &high, &interior),
        (_, _, interior) => {
            let interior = interior.unwrap_or_default();
            ensure!(
                interior.iter().all(|&gap| gap >= 0),
                "the interior padding must not be negative, but is {interior:?}"
            );
            moves(op, &vec![None; operand.rank()])
        }
    }
}
