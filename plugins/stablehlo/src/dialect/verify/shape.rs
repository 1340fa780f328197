//! Constraints of constants and of ops that move elements by fixed amounts.

use super::Check;
use super::agreement::*;
use crate::dialect::OpAttrs;
use tenon_mlir::{Dim, Op, Type};

pub(crate) fn constant(op: Op) -> Check {
    let (value, result) = (op.attr("value").map(|attr| attr.ty()), op.result(0).ty());
    let Some(value) = value.filter(|ty| ty.is_tensor()) else {
        return Err("'value' must be a tensor of elements".to_string().into());
    };
    // A quantized constant is written as the integers that it stores.
    let stores = result.element().as_quantized().is_some_and(|quantized| {
        value.shape() == result.shape()
            && value.element().is_integer()
            && value.element().bits() == quantized.storage.bits()
    });
    ensure!(
        value == result || stores,
        "'value' is a {value}, but the result is {result}"
    );
    Ok(())
}

pub(crate) fn iota(op: Op) -> Check {
    dimension_of(op, "iota_dimension", op.result(0).ty()).map(drop)
}

/// Checks the result of an op that moves its first operand's elements, and so keeps their
/// quantization too.
pub(super) fn moves(op: Op, shape: &[Dim]) -> Check {
    gives(op, shape, op.operand(0).ty().element())
}

pub(crate) fn broadcast(op: Op) -> Check {
    moves(
        op,
        &[
            known(&op.ints("broadcast_sizes")?),
            op.operand(0).ty().shape(),
        ]
        .concat(),
    )
}

pub(crate) fn broadcast_in_dim(op: Op) -> Check {
    result_is_sized(op)?;
    spreads(op, op.result(0).ty())
}

/// The result has a static shape, but for at most one bounded size.
fn result_is_sized(op: Op) -> Check {
    let result = op.result(0).ty();
    let dynamic = result.shape().iter().filter(|size| size.is_none()).count();
    let bounded = bounds(result).map_or(0, |bounds| bounds.iter().flatten().count());
    ensure!(
        dynamic == bounded && dynamic <= 1,
        "the result must have a static shape or one bounded size, but is {result}"
    );
    Ok(())
}

/// What `broadcast_in_dim` and its dynamic form share. `result` has all the sizes that are known.
pub(super) fn spreads(op: Op, result: Type) -> Check {
    let operand = op.operand(0).ty();
    per_dimension(op, "broadcast_dimensions", operand)?;
    let (dims, shape) = (op.dims("broadcast_dimensions")?, result.shape());
    distinct_dims("the broadcast dimensions", &dims, result.rank())?;
    for (from, (size, &to)) in operand.shape().into_iter().zip(&dims).enumerate() {
        let fits = size == Some(1) || sizes_agree(size, shape[to]);
        ensure!(
            fits,
            "dimension {from} of {operand} cannot be broadcast to dimension {to} of {result}"
        );
    }
    moves(op, &shape)?;
    keeps_axis(operand, result, |from, to| dims[from] == to)
}

/// Checks that each slice of a tensor that is quantized per axis keeps its parameters.
fn keeps_axis(operand: Type, result: Type, corresponds: impl Fn(usize, usize) -> bool) -> Check {
    let (Some(old), Some(new)) = (
        operand.element().as_quantized(),
        result.element().as_quantized(),
    ) else {
        return Ok(());
    };
    let (Some(from), Some(to)) = (old.axis, new.axis) else {
        return Ok(());
    };
    ensure!(
        corresponds(from, to),
        "the quantized dimension {from} of {operand} does not become dimension {to} of {result}"
    );
    let slices = new.scales.len();
    let same = old.scales.iter().cycle().take(slices).eq(&new.scales)
        && old
            .zero_points
            .iter()
            .cycle()
            .take(slices)
            .eq(&new.zero_points);
    ensure!(
        same,
        "{result} must have the scales and zero points of {operand}"
    );
    Ok(())
}

pub(crate) fn reshape(op: Op) -> Check {
    result_is_sized(op)?;
    regroups(op)
}

/// What `reshape` and its dynamic form share.
pub(super) fn regroups(op: Op) -> Check {
    let (operand, result) = (op.operand(0).ty(), op.result(0).ty());
    if let (Some(from), Some(to)) = (operand.element_count(), result.element_count()) {
        ensure!(
            from == to,
            "{operand} has {from} elements, but {result} has {to}"
        );
    }
    moves(op, &result.shape())?;
    let before = |ty: Type, axis| {
        ty.shape()[..axis]
            .iter()
            .try_fold(1, |count: i64, &size| count.checked_mul(size?))
    };
    keeps_axis(operand, result, |from, to| {
        sizes_agree(before(operand, from), before(result, to))
            && sizes_agree(operand.shape()[from], result.shape()[to])
    })
}

pub(crate) fn transpose(op: Op) -> Check {
    let operand = op.operand(0).ty();
    per_dimension(op, "permutation", operand)?;
    let (permutation, shape) = (op.dims("permutation")?, operand.shape());
    distinct_dims("the permuted dimensions", &permutation, operand.rank())?;
    moves(
        op,
        &permutation
            .iter()
            .map(|&dim| shape[dim])
            .collect::<Vec<_>>(),
    )?;
    keeps_axis(operand, op.result(0).ty(), |from, to| {
        permutation[to] == from
    })
}

pub(crate) fn reverse(op: Op) -> Check {
    let operand = op.operand(0).ty();
    distinct_dims(
        "the reversed dimensions",
        &op.dims("dimensions")?,
        operand.rank(),
    )?;
    moves(op, &operand.shape())
}

pub(crate) fn slice(op: Op) -> Check {
    let [starts, limits, strides] = ["start_indices", "limit_indices", "strides"]
        .map(|name| per_dimension(op, name, op.operand(0).ty()));
    sliced(op, &starts?, &limits?, &strides?)
}

pub(super) fn sliced(op: Op, starts: &[i64], limits: &[i64], strides: &[i64]) -> Check {
    let operand = op.operand(0).ty();
    let bounds = bounds(operand);
    let mut shape = Vec::new();
    for (dim, size) in operand.shape().into_iter().enumerate() {
        let (start, limit, stride) = (starts[dim], limits[dim], strides[dim]);
        let size = size.or_else(|| bounds.as_ref()?[dim]);
        let fits = 0 <= start && start <= limit && size.is_none_or(|size| limit <= size);
        ensure!(
            fits,
            "the range {start}:{limit} is not within dimension {dim} of {operand}"
        );
        ensure!(
            stride > 0,
            "the strides must be positive, but are {strides:?}"
        );
        shape.push(Some(((limit - start) as u64).div_ceil(stride as u64) as i64));
    }
    moves(op, &shape)
}

pub(crate) fn concatenate(op: Op) -> Check {
    let inputs = types_of(&op.operands());
    ensure!(!inputs.is_empty(), "needs at least one input");
    let dim = dimension_of(op, "dimension", inputs[0])?;
    common_element("the inputs", &inputs)?;
    let (mut shape, mut total) = (inputs[0].shape(), Some(0));
    shape[dim] = None;
    for input in inputs {
        has_shape("every input", input, &shape)?;
        shape = shape
            .into_iter()
            .zip(input.shape())
            .map(|(a, b)| a.or(b))
            .collect();
        total = total
            .zip(shape[dim].take())
            .map(|(total, size): (i128, i64)| total + i128::from(size));
    }
    shape[dim] = total.map(narrowed).transpose()?;
    moves(op, &shape)
}

pub(crate) fn pad(op: Op) -> Check {
    let [low, high, interior] = ["edge_padding_low", "edge_padding_high", "interior_padding"]
        .map(|name| per_dimension(op, name, op.operand(0).ty()));
    padded(op, &low?, &high?, &interior?)
}

pub(super) fn padded(op: Op, low: &[i64], high: &[i64], interior: &[i64]) -> Check {
    let [operand, value] = operands(op);
    common_element("the operand and the padding value", &[operand, value])?;
    ensure!(
        interior.iter().all(|&gap| gap >= 0),
        "the interior padding must not be negative, but is {interior:?}"
    );
    let mut shape = operand.shape();
    for (dim, size) in shape.iter_mut().enumerate() {
        let Some(size) = size else { continue };
        let [old, low, high, gap] = [*size, low[dim], high[dim], interior[dim]].map(i128::from);
        *size = narrowed(old + low + high + (old - 1).max(0) * gap)?;
        ensure!(
            *size >= 0,
            "the padding gives dimension {dim} of {operand} the size {size}"
        );
    }
    moves(op, &shape)
}
