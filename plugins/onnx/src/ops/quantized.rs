//! Linear quantization: a real number is `(stored - zero_point) * scale`.
//!
//! Products and convolutions of stored integers are summed exactly, in `i32`.

use super::prelude::*;
use super::{cast, convolution};

/// A scale and a zero point, in shapes that are broadcast to their tensor's.
#[derive(Clone, Copy)]
pub struct Quantization<'g> {
    pub scale: Tensor<'g>,
    pub zero_point: Option<Tensor<'g>>,
}

impl<'g> Quantization<'g> {
    /// The input at `position` and the one after it, which are for a whole tensor.
    pub fn of(n: &Node<'g>, position: usize) -> Result<Self> {
        Ok(Self {
            scale: n.scalar(position)?,
            zero_point: n.optional_scalar(position + 1),
        })
    }

    /// Gives `f32`, or `f64` if the scale is one.
    pub fn dequantize(self, stored: Tensor<'g>) -> Tensor<'g> {
        let scale = self.scale.widened();
        let real = |x: Tensor<'g>| x.to(scale.element());
        self.zero_point
            .map_or(real(stored), |zero| real(stored) - real(zero))
            * scale
    }

    /// Rounds to even, and saturates.
    pub fn quantize(self, x: Tensor<'g>, element: ElementType) -> Tensor<'g> {
        store(x / self.scale.to(x.element()), self.zero_point, element)
    }
}

/// Stores a number of steps from the zero point.
pub fn store<'g>(
    steps: Tensor<'g>,
    zero_point: Option<Tensor<'g>>,
    element: ElementType,
) -> Tensor<'g> {
    let steps = steps.widened().round();
    zero_point
        .map_or(steps, |zero| steps + zero.to(steps.element()))
        .to(element)
}

/// The scale and the zero point of `QuantizeLinear` or its inverse: for all of `x`, for each index
/// along an axis, or for blocks along it.
fn parameters<'g>(n: &Node<'g>, x: Tensor<'g>) -> Result<Quantization<'g>> {
    let spread = |given: Tensor<'g>| {
        if given.count().is(1) {
            return Ok(given.reshape(&[]));
        }
        let axis = n.axis(1, x.rank())?;
        let spread = if n.flag("block_size") {
            ensure!(
                given.rank() == x.rank(),
                "the parameters of blocks must have the rank {}",
                x.rank()
            );
            by_block(given, axis, n.count("block_size", None)?, x.size(axis))
        } else {
            ensure!(
                given.rank() == 1,
                "the parameters of an axis must have the rank 1"
            );
            given.along(axis, x.rank())
        };
        Ok(spread.broadcast_to(&x.shape()))
    };
    Ok(Quantization {
        scale: spread(n.input(1)?)?,
        zero_point: n.optional(2).map(spread).transpose()?,
    })
}

/// Repeats the parameter of each block for the elements in it, of which there are `size` in all.
pub fn by_block<'g>(given: Tensor<'g>, axis: usize, block: i64, size: Dim<'g>) -> Tensor<'g> {
    given.size(axis).agree_or(
        size.ceil_div(block),
        "there are parameters for {0} blocks, and not {1}",
    );
    given.repeat_each(axis, block).slice(axis, 0, size)
}

pub fn quantize_linear<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    let x = n.input(0)?;
    let Quantization { scale, zero_point } = parameters(n, x)?;
    let element = n
        .element("output_dtype")?
        .or(zero_point.map(Tensor::element))
        .unwrap_or(U8);
    let precision = n.element("precision")?.unwrap_or(scale.element());
    let precision = if precision.is_float() && precision.bits() >= 16 {
        precision
    } else {
        F32
    };
    // The rounding of the quotient is part of the op.
    let steps = (x.to(precision) / scale.to(precision)).to(precision.widened());
    if element.is_integer() {
        return Ok(store(steps, zero_point, element));
    }
    cast::convert(
        n,
        zero_point.map_or(steps, |zero| steps + zero.to(steps.element())),
        element,
    )
}

pub fn dequantize_linear<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    let x = n.input(0)?;
    let parameters = parameters(n, x)?;
    let own = Some(parameters.scale.element()).filter(|element| element.bits() >= 16);
    Ok(parameters
        .dequantize(x)
        .to(n.element("output_dtype")?.or(own).unwrap_or(F32)))
}

/// Bytes that span the elements and zero, with their scale and their zero point.
pub fn dynamic(x: Tensor) -> [Tensor; 3] {
    let all: Vec<_> = (0..x.rank()).collect();
    let (least, greatest) = (
        x.reduce(Combiner::Min, &all).min(0),
        x.reduce(Combiner::Max, &all).max(0),
    );
    let scale = greatest
        .eq(least)
        .select(x.like(1), (greatest - least) / 255);
    let zero_point = (-least / scale).round().to(U8);
    [store(x / scale, Some(zero_point), U8), scale, zero_point]
}

/// `stored - zero_point`, in a type that holds it and that processors multiply quickly.
fn centred<'g>(stored: Tensor<'g>, zero_point: Option<Tensor<'g>>) -> Result<Tensor<'g>> {
    let element = stored.element();
    if !element.is_integer() || element.bits() > 8 {
        unsupported!(
            "its factors must be integers of up to 8 bits, and are {}",
            element.name()
        );
    }
    Ok(match zero_point.filter(|zero| !zero.is_all(0.0)) {
        Some(zero) => stored.to(I16) - zero.to(I16).broadcast_to(&stored.shape()),
        None => stored.to(I16),
    })
}

/// A parameter of the left factor: one number, or one for each row.
pub fn by_row(given: Tensor) -> Tensor {
    match given.rank() {
        _ if given.count().is(1) => given.reshape(&[]),
        1 => given.unsqueeze(1),
        _ => given,
    }
}

/// The product of two factors, each with its zero point.
pub fn product<'g>(
    [left, right]: [Tensor<'g>; 2],
    zero_points: [Option<Tensor<'g>>; 2],
) -> Result<Tensor<'g>> {
    ensure!(
        left.rank() > 0 && right.rank() > 0,
        "a factor cannot have the rank 0"
    );
    Ok(centred(left, zero_points[0].map(by_row))?.matmul_as(centred(right, zero_points[1])?, I32))
}

pub fn matmul_integer<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    product(n.take()?, [n.optional(2), n.optional(3)])
}

pub fn matmul<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    let [
        left,
        left_scale,
        left_zero,
        right,
        right_scale,
        right_zero,
        scale,
        zero_point,
    ] = n.take()?;
    let factor = by_row(left_scale).widened() * right_scale.widened() / by_row(scale).widened();
    if left.element().is_float() {
        let real = |x: Tensor<'g>, zero: Tensor<'g>| x.to(F32) - zero.to(F32);
        let sums =
            real(n.ranked(0, 1..)?, by_row(left_zero)).matmul(real(n.ranked(3, 1..)?, right_zero));
        return cast::convert(
            n,
            sums * factor + by_row(zero_point).to(F32),
            zero_point.element(),
        );
    }
    let sums = product([left, right], [Some(left_zero), Some(right_zero)])?;
    Ok(store(
        sums.to(F32) * factor,
        Some(by_row(zero_point)),
        zero_point.element(),
    ))
}

/// The convolution of two inputs, with the zero points at two other positions.
fn conv_sums<'g>(n: &Node<'g>, inputs: [usize; 2], zero_points: [usize; 2]) -> Result<Tensor<'g>> {
    let (x, kernel) = (n.ranked(inputs[0], 3..)?, n.ranked(inputs[1], 3..)?);
    let kernel_zero = n
        .optional(zero_points[1])
        .map(|zero| zero.flatten().along(0, kernel.rank()));
    let x = centred(x, n.optional_scalar(zero_points[0]))?;
    convolution::convolve(n, x, centred(kernel, kernel_zero)?, I32)
}

pub fn conv_integer<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    conv_sums(n, [0, 1], [2, 3])
}

pub fn conv<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    let sums = convolution::with_bias(conv_sums(n, [0, 3], [2, 5])?, n.optional_ranked(8, 1..=1)?);
    let (kernel_scale, zero_point) = (n.input(4)?.flatten().along(1, sums.rank()), n.scalar(7)?);
    let factor = (n.scalar(1)? * kernel_scale / n.scalar(6)?).to(F32);
    Ok(store(
        sums.to(F32) * factor.broadcast_to(&sums.shape()),
        Some(zero_point),
        zero_point.element(),
    ))
}
