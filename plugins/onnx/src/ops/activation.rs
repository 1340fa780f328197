//! Activation functions, and the softmax.

use super::prelude::*;
use crate::build::{Operand, Origin};
use std::f64::consts::{FRAC_1_SQRT_2, PI};

pub fn leaky<'g>(x: Tensor<'g>, slope: impl Operand<'g>) -> Tensor<'g> {
    x.lt(0).select(x * slope, x)
}

pub fn elu_of(x: Tensor, alpha: f64) -> Tensor {
    x.lt(0).select(x.expm1() * alpha, x)
}

pub fn elu<'g>(n: &Node<'g>, x: Tensor<'g>) -> Tensor<'g> {
    x.widely(|x| elu_of(x, n.real_or("alpha", 1.0)))
}

pub fn selu<'g>(n: &Node<'g>, x: Tensor<'g>) -> Tensor<'g> {
    x.widely(|x| elu_of(x, n.real_or("alpha", 1.673_263_2)) * n.real_or("gamma", 1.050_701))
}

pub fn celu<'g>(n: &Node<'g>, x: Tensor<'g>) -> Tensor<'g> {
    let alpha = n.real_or("alpha", 1.0);
    x.widely(|x| x.lt(0).select((x / alpha).expm1() * alpha, x))
}

pub fn hard_sigmoid<'g>(n: &Node<'g>, x: Tensor<'g>) -> Tensor<'g> {
    x.widely(|x| (x * n.real_or("alpha", 0.2) + n.real_or("beta", 0.5)).clamp(0, 1))
}

pub fn hard_swish<'g>(_: &Node<'g>, x: Tensor<'g>) -> Tensor<'g> {
    x.widely(|x| x * (x * (1.0 / 6.0) + 0.5).clamp(0, 1))
}

pub fn shrink<'g>(n: &Node<'g>, x: Tensor<'g>) -> Tensor<'g> {
    let (bias, limit) = (n.real_or("bias", 0.0), n.real_or("lambd", 0.5));
    let real = if x.element().is_float() {
        x.widened()
    } else {
        x.to(F64)
    };
    let above = real.gt(limit).select(real - bias, 0);
    real.lt(-limit).select(real + bias, above).to(x.element())
}

/// `log(1 + exp(x))`, with no overflow.
pub fn softplus(x: Tensor) -> Tensor {
    x.max(0) + (-x.abs()).exp().log1p()
}

pub fn softsign(x: Tensor) -> Tensor {
    x / (x.abs() + 1)
}

pub fn swish(x: Tensor, alpha: f64) -> Tensor {
    x.widely(|x| x * if alpha == 1.0 { x } else { x * alpha }.sigmoid())
}

pub fn exact_gelu(x: Tensor) -> Tensor {
    x.widely(|x| x * 0.5 * ((x * FRAC_1_SQRT_2).erf() + 1))
}

pub fn tanh_gelu(x: Tensor) -> Tensor {
    x.widely(|x| x * 0.5 * (((x + x * x * x * 0.044715) * (2.0 / PI).sqrt()).tanh() + 1))
}

fn gelu_of<'g>(n: &Node<'g>, x: Tensor<'g>) -> Result<Tensor<'g>> {
    Ok(match n.choice("approximate", &["none", "tanh"])? {
        "none" => exact_gelu(x),
        _ => tanh_gelu(x),
    })
}

pub fn gelu<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    gelu_of(n, n.input(0)?)
}

pub fn geglu<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    let [gate, value] = n.take()?;
    Ok((gelu_of(n, gate.widened())? * value.widened()).to(gate.element()))
}

pub fn swiglu<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    let [gate, value] = n.take()?;
    Ok(gate.widely(|gate| swish(gate, n.real_or("alpha", 1.0)) * value.widened()))
}

/// The axes that a softmax takes as one. Before opset 13 they are all from `axis` on.
pub fn softmax_axes(n: &Node, rank: usize) -> Result<Vec<usize>> {
    Ok(match n.opset {
        ..13 => (n.axis(1, rank)?..rank).collect(),
        _ => vec![n.axis(-1, rank)?],
    })
}

/// In the form that the compiler knows for attention.
pub fn softmax_of<'g>(x: Tensor<'g>, axes: &[usize]) -> Tensor<'g> {
    x.widely(|x| {
        let weights = (x - x.reduce_keeping(Combiner::Max, axes)).exp();
        weights / weights.reduce_keeping(Combiner::Add, axes)
    })
}

pub fn log_softmax_of<'g>(x: Tensor<'g>, axes: &[usize]) -> Tensor<'g> {
    x.widely(|x| {
        let shifted = x - x.reduce_keeping(Combiner::Max, axes);
        shifted - shifted.exp().reduce_keeping(Combiner::Add, axes).log()
    })
}

pub fn softmax<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    let x = n.input(0)?;
    let axes = softmax_axes(n, x.rank())?;
    let origin = if axes == [x.rank() - 1] {
        Origin::Softmax
    } else {
        Origin::Other
    };
    Ok(softmax_of(x, &axes).with_origin(origin, x))
}

pub fn log_softmax<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    let x = n.input(0)?;
    Ok(log_softmax_of(x, &softmax_axes(n, x.rank())?))
}

pub fn hardmax<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    let x = n.input(0)?;
    let axes = softmax_axes(n, x.rank())?;
    let (axis, rows) = (axes[0], x.merge(axes[0]..axes[0] + axes.len()));
    let best = rows.arg_extreme(Combiner::Max, axis).unsqueeze(axis);
    Ok(rows
        .positions(axis)
        .eq(best)
        .to(x.element())
        .reshape(&x.shape()))
}
