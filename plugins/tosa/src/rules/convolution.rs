//! Convolutions, each as one sum of products over the padded input, and then the bias.
//!
//! The padding holds the input's zero point, so it adds nothing. It does meet the weights, which
//! the specification allows, so an infinite weight over the padding gives NaN.

use super::layout::reversed;
use super::product::{Factor, sum_of_products};
use super::window::{Sliding, Window};
use crate::lowering::Lowering;
use crate::scalar::{is_zero, subtract_zero_point};
use tenon_plugin::ir::{MOST_ELEMENTS, Size, Slice, Tensors};
use tenon_plugin::mlir::{AffineMap, Result, Value};

/// `conv2d` and `conv3d`, whose weights are `[output channels, taps..., input channels]`.
pub fn dense(l: &Lowering, spatial_rank: usize) -> Result<Value> {
    let (input, weights) = factors(l, spatial_rank + 2)?;
    let window = Window::read(l, &l.b.sizes(weights.tensor)[1..=spatial_rank])?;
    convolve(l, input, weights, &window)
}

fn factors<'l>(l: &Lowering<'l>, rank: usize) -> Result<(Factor<'l>, Factor<'l>)> {
    Ok((Factor::read(l, 0, rank, 3)?, Factor::read(l, 1, rank, 4)?))
}

/// The loops are the result's dimensions, then the taps, and then the input channels.
fn convolve(l: &Lowering, input: Factor, weights: Factor, window: &Window) -> Result<Value> {
    let (b, rank) = (l.b, input.tensor.ty().rank());
    l.agree(
        b.size(input.tensor, rank - 1),
        b.size(weights.tensor, rank - 1),
    )?;
    let mut sizes = window.positions(l, input.tensor)?;
    sizes.push(b.size(weights.tensor, 0));

    let loops = 2 * rank - 1;
    let padded = Factor {
        tensor: window.pad(l, input.tensor, input.zero_point),
        ..input
    };
    let input_map = AffineMap::new(loops, window.input_index(rank, loops - 1));
    let weight_map = AffineMap::select(loops, rank - 1..loops);
    add_bias(
        l,
        sum_of_products(l, [(padded, input_map), (weights, weight_map)], &sizes),
    )
}

/// The weights are `[taps, taps, channels, multiplier]`, and each channel gives `multiplier` output
/// channels.
pub fn depthwise(l: &Lowering) -> Result<Value> {
    let (b, (input, mut weights)) = (l.b, factors(l, 4)?);
    let weight_sizes = b.sizes(weights.tensor);
    let window = Window::read(l, &weight_sizes[..2])?;
    let (channels, multiplier) = (
        l.agree(b.size(input.tensor, 3), weight_sizes[2])?,
        weight_sizes[3],
    );
    let positions = window.positions(l, input.tensor)?;

    // The usual multiplier of 1 gets no loop, so that the channels are innermost.
    let outputs = if multiplier == 1.into() {
        vec![channels]
    } else {
        vec![channels, multiplier]
    };
    weights.tensor = b.reshape(weights.tensor, &[&weight_sizes[..2], &outputs].concat());
    let sizes = [&positions[..], &outputs].concat();
    let (first_tap_loop, loops) = (sizes.len(), sizes.len() + 2);
    let padded = Factor {
        tensor: window.pad(l, input.tensor, input.zero_point),
        ..input
    };
    let input_map = AffineMap::new(loops, window.input_index(first_tap_loop, 3));
    let weight_map = AffineMap::select(loops, (first_tap_loop..loops).chain(3..first_tap_loop));
    let sums = sum_of_products(l, [(padded, input_map), (weights, weight_map)], &sizes);
    add_bias(
        l,
        b.reshape(
            sums,
            &[&positions[..], &[channels.times(b, multiplier)]].concat(),
        ),
    )
}

/// A plain convolution with reversed weights, over the input with `stride - 1` zeros between its
/// elements. The core knows that form, and leaves out the products with those zeros.
pub fn transposed(l: &Lowering) -> Result<Value> {
    let (b, (input, weights)) = (l.b, factors(l, 4)?);
    let (output_padding, strides) = (
        l.numbers("out_pad", -MOST_ELEMENTS)?,
        l.numbers("stride", 1)?,
    );
    let (input, weights) = (centered(l, input), centered(l, weights));

    let mut spread_sizes = b.sizes(input.tensor);
    let mut places = Slice::new(vec![Size::Static(0); 4], spread_sizes.clone());
    let mut window = Vec::new();
    for (axis, dim) in (1..3).enumerate() {
        let taps = b.size(weights.tensor, dim);
        let mut margins = [Size::Static(0); 2];
        for (margin, &padding) in margins.iter_mut().zip(&output_padding[2 * axis..]) {
            l.at_most(
                (1 - padding).into(),
                taps,
                "'out_pad' needs a window of at least {0}, and not {1}",
            )?;
            *margin = taps.plus(b, padding - 1);
        }
        let span = l
            .scaled(spread_sizes[dim].minus(b, 1), strides[axis])?
            .plus(b, 1);
        spread_sizes[dim] = span.plus(b, margins[0].plus(b, margins[1]));
        places.offsets[dim] = margins[0];
        places.strides[dim] = if places.sizes[dim] == 1.into() {
            1.into()
        } else {
            strides[axis].into()
        };
        window.push(Sliding {
            taps,
            stride: 1,
            dilation: 1,
            pad_before: 0,
            pad_after: 0,
        });
    }
    l.check_limit(&spread_sizes)?;
    let spread = places.insert(
        b,
        input.tensor,
        b.splat(input.zero_point.value, &spread_sizes),
    );
    let weights = Factor {
        tensor: reversed(b, weights.tensor, &[1, 2]),
        ..weights
    };
    convolve(
        l,
        Factor {
            tensor: spread,
            ..input
        },
        weights,
        &Window(window),
    )
}

/// The same factor with a zero point of zero, in an integer type that holds every difference.
fn centered<'l>(l: &Lowering<'l>, factor: Factor<'l>) -> Factor<'l> {
    if is_zero(factor.zero_point) {
        return factor;
    }
    let (b, ty) = (l.b, l.b.int((2 * factor.zero_point.bits()).clamp(8, 64)));
    let tensor = b.map(&[factor.tensor], ty, |x| {
        subtract_zero_point(b.scalar(x[0]), factor.zero_point, ty).value
    });
    Factor {
        tensor,
        zero_point: b.int_of(ty, 0),
    }
}

/// The bias is added before the sums are rounded to the result's type.
fn add_bias(l: &Lowering, sums: Value) -> Result<Value> {
    let (b, bias, ty) = (l.b, l.operand_of_rank(2, 1)?, l.result_element());
    if bias.ty().element().is_float() != ty.is_float() {
        return Err(l.invalid(format!(
            "a bias of {} cannot be added to {ty}",
            bias.ty().element()
        )));
    }
    let sizes = b.sizes(sums);
    let inputs = vec![
        (sums, AffineMap::identity(sizes.len())),
        l.channel_input(bias, &sizes)?,
    ];
    let biased = b.compute(inputs, &sizes, &[ty], |x| {
        let (sum, bias) = (b.scalar(x[0]), b.scalar(x[1]));
        vec![(sum + bias.to(sum.ty())).to(ty).value]
    });
    Ok(biased[0])
}
