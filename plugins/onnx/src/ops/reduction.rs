//! Reductions along axes, and running results.

use super::arithmetic;
use super::prelude::*;

/// Applies a formula that keeps the node's axes with size 1, and then drops those if it says so.
fn reduce<'g>(
    n: &Node<'g>,
    formula: impl FnOnce(Tensor<'g>, &[usize]) -> Tensor<'g>,
) -> Result<Tensor<'g>> {
    let x = n.input(0)?;
    let axes = match n.constants("axes", 1)?.filter(|axes| !axes.is_empty()) {
        Some(axes) => axes_in(&axes, x.rank())?,
        None if n.flag("noop_with_empty_axes") => Vec::new(),
        None => (0..x.rank()).collect(),
    };
    let result = x.widely(|x| formula(x, &axes));
    Ok(if n.flag_or_true("keepdims") {
        result
    } else {
        result.reshape(&x.shape_without(&axes))
    })
}

fn sum<'g>(x: Tensor<'g>, axes: &[usize]) -> Tensor<'g> {
    x.reduce_keeping(Combiner::Add, axes)
}

/// Roots and logarithms of integers are taken in floats.
fn real(x: Tensor) -> Tensor {
    if x.element().is_float() { x } else { x.to(F64) }
}

pub fn plain<'g>(n: &Node<'g>, combiner: Combiner) -> Result<Tensor<'g>> {
    reduce(n, |x, axes| x.reduce_keeping(combiner, axes))
}

pub fn mean<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    reduce(n, |x, axes| {
        if x.element().is_signed() {
            x.to(I64)
        } else {
            x
        }
        .mean(axes)
    })
}

pub fn l1<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    reduce(n, |x, axes| sum(arithmetic::abs(n, x), axes))
}

pub fn l2<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    reduce(n, |x, axes| sum(real(x) * real(x), axes).sqrt())
}

pub fn sum_square<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    reduce(n, |x, axes| sum(x * x, axes))
}

pub fn log_sum<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    reduce(n, |x, axes| sum(real(x), axes).log())
}

pub fn log_sum_exp<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    reduce(n, |x, axes| {
        let greatest = real(x).reduce_keeping(Combiner::Max, axes);
        let shift = greatest.is_finite().select(greatest, 0);
        sum((real(x) - shift).exp(), axes).log() + shift
    })
}

pub fn arg<'g>(n: &Node<'g>, combiner: Combiner) -> Result<Tensor<'g>> {
    let x = n.input(0)?;
    let axis = n.axis(0, x.rank())?;
    n.b.dim(1)
        .require_at_most(x.size(axis), "an empty axis has no extreme");
    let position = match n.flag("select_last_index") {
        true => -x.reverse(&[axis]).arg_extreme(combiner, axis) + (x.size(axis) - 1),
        false => x.arg_extreme(combiner, axis),
    };
    Ok(if n.flag_or_true("keepdims") {
        position.unsqueeze(axis)
    } else {
        position
    })
}

pub fn running<'g>(n: &Node<'g>, combiner: Combiner) -> Result<Tensor<'g>> {
    let (b, mut x, backwards) = (n.b, n.input(0)?, n.flag("reverse"));
    let Some(&[axis]) = n.constants("axis", 1)?.as_deref() else {
        invalid!("it needs one axis");
    };
    let axis = axis_in(axis, x.rank())?;
    if n.flag("exclusive") {
        let shift = b.dim(if backwards { -1 } else { 1 });
        x = x.pad_axis(axis, [shift, -shift], combiner.identity(b, x.element()));
    }
    Ok(x.running(combiner, axis, backwards))
}

pub fn running_log_sum_exp<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    let x = n.input(0)?;
    let axis = n.axis(0, x.rank())?;
    Ok(x.widely(|x| x.running_log_sum_exp(axis)))
}
