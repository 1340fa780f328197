//! Constraints of ops that apply a region to elements.

use super::Check;
use super::agreement::*;
use super::region::{predicate, reducer, returns, scalar, takes};
use crate::dialect::{OpAttrs, Window};
use tenon_mlir::{Dim, Op, Type};

/// The inputs, the initial values, and the inputs' shape.
fn reduced(op: Op) -> Check<(Vec<Type>, Vec<Type>, Vec<Dim>)> {
    let mut inputs = types_of(&op.operands());
    ensure!(!inputs.is_empty(), "needs at least one input");
    let inits = inputs.split_off(inputs.len() / 2);
    let shape = common_shape("the inputs", &inputs)?;
    Ok((inputs, inits, shape))
}

pub(crate) fn reduce(op: Op) -> Check {
    let ((inputs, inits, shape), dims) = (reduced(op)?, op.dims("dimensions")?);
    distinct_dims("the reduced dimensions", &dims, shape.len())?;
    let kept: Vec<_> = (0..shape.len())
        .filter(|dim| !dims.contains(dim))
        .map(|dim| shape[dim])
        .collect();
    gives_each(op, &kept, &reducer(op.body(0), &inputs, &inits, &kept)?)
}

pub(crate) fn reduce_window(op: Op) -> Check {
    let (inputs, inits, shape) = reduced(op)?;
    let window = window(op)?;
    gives_each(
        op,
        &positions(&window, &shape),
        &reducer(op.body(0), &inputs, &inits, &window.sizes)?,
    )
}

fn window(op: Op) -> Check<Window> {
    per_dimension(op, "window_dimensions", op.operand(0).ty())?;
    Ok(Window::of(op)?)
}

fn positions(window: &Window, shape: &[Dim]) -> Vec<Dim> {
    shape
        .iter()
        .enumerate()
        .map(|(dim, &size)| window.positions(dim, size))
        .collect()
}

pub(crate) fn select_and_scatter(op: Op) -> Check {
    let [operand, source, init] = operands(op);
    common_element(
        "the operand, the source and the initial value",
        &[operand, source, init],
    )?;
    has_shape(
        "the source",
        source,
        &positions(&window(op)?, &operand.shape()),
    )?;
    predicate(
        "the select region",
        op.body(0),
        &[scalar(operand); 2],
        operand,
    )?;
    gives_each(
        op,
        &operand.shape(),
        &reducer(op.body(1), &[source], &[init], &[])?,
    )
}

pub(crate) fn sort(op: Op) -> Check {
    let inputs = types_of(&op.operands());
    ensure!(!inputs.is_empty(), "needs at least one input");
    let shape = common_shape("the inputs", &inputs)?;
    let (dim, rank) = (op.int_or("dimension", -1)?, shape.len() as i64);
    ensure!(
        (-rank..rank).contains(&dim),
        "'dimension' is {dim}, but {} has rank {rank}",
        inputs[0]
    );
    let args: Vec<_> = inputs
        .iter()
        .flat_map(|&input| [scalar(input); 2])
        .collect();
    predicate("the comparator", op.body(0), &args, inputs[0])?;
    gives_each(
        op,
        &shape,
        &inputs.into_iter().map(Type::element).collect::<Vec<_>>(),
    )
}

pub(crate) fn map(op: Op) -> Check {
    let (inputs, result) = (types_of(&op.operands()), op.result(0).ty());
    ensure!(!inputs.is_empty(), "needs at least one input");
    let rank = common_shape(
        "the inputs and the result",
        &[&inputs[..], &[result]].concat(),
    )?
    .len();
    let dims = op.dims("dimensions")?;
    ensure!(
        dims.iter().copied().eq(0..rank),
        "'dimensions' must be all {rank} dimensions in order, but is {dims:?}"
    );
    takes(
        "the body",
        op.body(0),
        &inputs.into_iter().map(scalar).collect::<Vec<_>>(),
    )?;
    returns("the body", op.body(0), &[scalar(result)])
}
