//! Normalizations. Narrow floats are computed in `f32`, whatever `stash_type` allows.

use super::pool::spatial;
use super::prelude::*;
use crate::build::Slide;

/// A tensor with mean 0 and variance 1 along some axes, and what it took to get there.
pub struct Standardized<'g> {
    pub result: Tensor<'g>,
    pub mean: Tensor<'g>,
    pub inverse_deviation: Tensor<'g>,
}

pub fn standardize<'g>(x: Tensor<'g>, axes: &[usize], epsilon: f64) -> Standardized<'g> {
    let mean = x.mean(axes);
    Standardized {
        mean,
        ..rescale(x - mean, axes, epsilon)
    }
}

/// The same without the mean, which is taken to be zero.
pub fn rescale<'g>(x: Tensor<'g>, axes: &[usize], epsilon: f64) -> Standardized<'g> {
    let inverse_deviation = 1.0 / ((x * x).mean(axes) + epsilon).sqrt();
    Standardized {
        result: x * inverse_deviation,
        mean: x.builder().zeros(x.element(), &inverse_deviation.shape()),
        inverse_deviation,
    }
}

/// `x * scale + bias`, with the shape and the type of `x`.
pub fn affine<'g>(x: Tensor<'g>, scale: Tensor<'g>, bias: Option<Tensor<'g>>) -> Tensor<'g> {
    let fitted = |factor: Tensor<'g>| factor.to(x.element()).broadcast_to(&x.shape());
    bias.map_or(x * fitted(scale), |bias| x * fitted(scale) + fitted(bias))
}

fn epsilon(n: &Node) -> f64 {
    n.real_or("epsilon", 1e-5)
}

/// The input in the type in which it is computed.
fn stashed<'g>(n: &Node<'g>, x: Tensor<'g>) -> Result<Tensor<'g>> {
    Ok(if n.element("stash_type")? == Some(F64) {
        x.to(F64)
    } else {
        x.widened()
    })
}

pub fn layer<'g>(n: &Node<'g>) -> Result<Vec<Tensor<'g>>> {
    let [x, scale] = n.take()?;
    let axes: Vec<_> = (n.axis(-1, x.rank())?..x.rank()).collect();
    let parts = standardize(stashed(n, x)?, &axes, epsilon(n));
    let statistics = n.element("stash_type")?.unwrap_or(F32);
    let result = affine(parts.result, scale, n.optional(2)).to(x.element());
    Ok(vec![
        result,
        parts.mean.to(statistics),
        parts.inverse_deviation.to(statistics),
    ])
}

pub fn root_mean_square<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    let [x, scale] = n.take()?;
    let axes: Vec<_> = (n.axis(-1, x.rank())?..x.rank()).collect();
    Ok(affine(
        rescale(stashed(n, x)?, &axes, epsilon(n)).result,
        scale,
        None,
    )
    .to(scale.element()))
}

pub fn instance<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    let x = n.ranked(0, 3..)?;
    let [scale, bias] = [n.ranked(1, 1..=1)?, n.ranked(2, 1..=1)?].map(|it| it.along(1, x.rank()));
    Ok(x.widely(|x| {
        affine(
            standardize(x, &spatial(x), epsilon(n)).result,
            scale,
            Some(bias),
        )
    }))
}

pub fn group<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    let (x, count) = (n.ranked(0, 2..)?, n.count("num_groups", None)?);
    let groups = stashed(n, x)?.split(1, count);
    // Before opset 21 there is a scale and a bias for each group, and then for each channel.
    let [scale, bias] = [n.ranked(1, 1..=1)?, n.ranked(2, 1..=1)?]
        .map(|it| it.split(0, count).along(1, groups.rank()));
    let standard = standardize(groups, &spatial(groups), epsilon(n)).result;
    Ok(affine(standard, scale, Some(bias))
        .merge(1..3)
        .to(x.element()))
}

pub fn batch<'g>(n: &Node<'g>) -> Result<Vec<Tensor<'g>>> {
    let [input, scale, bias, old_mean, old_variance] = n.take()?;
    let x = input.widened();
    let spread = |it: Tensor<'g>| it.to(x.element()).along(1, x.rank());
    let normalize = |mean, variance: Tensor<'g>| {
        let factor = spread(scale) / (variance + epsilon(n)).sqrt();
        affine(
            x - Tensor::broadcast_to(mean, &x.shape()),
            factor,
            Some(spread(bias)),
        )
        .to(input.element())
    };
    if !n.flag("training_mode") {
        if n.output_count() > 1 && n.opset < 14 {
            unsupported!("training is supported from opset 14 on");
        }
        return Ok(vec![normalize(spread(old_mean), spread(old_variance))]);
    }
    let axes: Vec<_> = (0..x.rank()).filter(|&axis| axis != 1).collect();
    let mean = x.mean(&axes);
    let (variance, momentum) = (
        ((x - mean) * (x - mean)).mean(&axes),
        n.real_or("momentum", 0.9),
    );
    let running = |old: Tensor<'g>, new: Tensor<'g>| {
        (spread(old) * momentum + new * (1.0 - momentum))
            .reshape(&old.shape())
            .to(old.element())
    };
    Ok(vec![
        normalize(mean, variance),
        running(old_mean, mean),
        running(old_variance, variance),
    ])
}

pub fn mean_variance<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    let x = n.input(0)?;
    let axes = match n.ints("axes").unwrap_or(&[0, 2, 3]) {
        [] => (0..x.rank()).collect(),
        axes => axes_in(axes, x.rank())?,
    };
    Ok(x.widely(|x| {
        let centred = x - x.mean(&axes);
        centred / ((centred * centred).mean(&axes).sqrt() + n.real_or("epsilon", 1e-9))
    }))
}

pub fn lp<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    let (input, x) = (n.input(0)?, n.input(0)?.widened());
    let axes = [n.axis(-1, x.rank())?];
    let norm = match n.int("p").unwrap_or(2) {
        1 => x.abs().reduce_keeping(Combiner::Add, &axes),
        2 => (x * x).reduce_keeping(Combiner::Add, &axes).sqrt(),
        other => invalid!("'p' must be 1 or 2, and is {other}"),
    };
    Ok(norm.eq(0).select(x.like(0), x / norm).to(input.element()))
}

pub fn local_response<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    let (x, size) = (n.ranked(0, 2..)?, n.count("size", None)?);
    let (mut window, mut slides) = (vec![1; x.rank()], vec![Slide::plain(n.b); x.rank()]);
    (window[1], slides[1].padding) = (size, super::window::halves(n.b.dim(size - 1), true));
    Ok(x.widely(|x| {
        let sums = (x * x).pool(Combiner::Add, &window, &slides);
        let base = sums * (n.real_or("alpha", 1e-4) / size as f64) + n.real_or("bias", 1.0);
        x / base.zip("power", n.real_or("beta", 0.75))
    }))
}
