//! Convolutions.

use super::prelude::*;
use super::{activation, window};
use crate::build::Slide;

pub fn conv<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    let [x, kernel] = n.take()?;
    ensure!(
        x.element() == kernel.element(),
        "the input and the kernel differ in type"
    );
    let sums = convolve(n, x, kernel, x.element().widened())?;
    Ok(with_bias(sums, n.optional_ranked(2, 1..=1)?).to(x.element()))
}

/// Adds a number for each channel.
pub fn with_bias<'g>(sums: Tensor<'g>, bias: Option<Tensor<'g>>) -> Tensor<'g> {
    let spread = |bias: Tensor<'g>| {
        bias.size(0)
            .agree_or(sums.size(1), "the bias has {0} elements for {1} channels");
        bias.widened().along(1, sums.rank())
    };
    bias.map_or(sums, |bias| sums + spread(bias))
}

/// The convolution that the node's attributes describe.
pub fn convolve<'g>(
    n: &Node<'g>,
    x: Tensor<'g>,
    kernel: Tensor<'g>,
    sums: ElementType,
) -> Result<Tensor<'g>> {
    let slides = window::slides(n, x, &window_of(n, x, kernel)?)?;
    Ok(x.convolve(kernel, &slides, n.count("group", Some(1))?, sums))
}

/// The sizes of the kernel's window, which must fit the input and `kernel_shape`.
pub fn window_of<'g>(n: &Node<'g>, x: Tensor<'g>, kernel: Tensor<'g>) -> Result<Vec<Dim<'g>>> {
    let ranks = [x.rank(), kernel.rank()];
    ensure!(
        ranks[0] >= 3 && ranks[0] == ranks[1],
        "the input and the kernel cannot have ranks {ranks:?}"
    );
    let window = kernel.shape().split_off(2);
    for (size, &stated) in window
        .iter()
        .zip(n.ints("kernel_shape").unwrap_or_default())
    {
        size.agree_or(
            stated,
            "the kernel has a size of {0}, and 'kernel_shape' says {1}",
        );
    }
    Ok(window)
}

/// A convolution of the input, spread out by the strides, with the mirrored kernel.
pub fn transposed<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    let (b, [x, kernel], groups) = (n.b, n.take()?, n.count("group", Some(1))?);
    ensure!(
        x.element() == kernel.element(),
        "the input and the kernel differ in type"
    );
    let (window, mode) = (window_of(n, x, kernel)?, window::auto_pad(n)?);
    let extra = window::amounts(n, "output_padding", window.len(), 0)?;
    // Some exporters give the batch and the channels too.
    let wanted = n.ints("output_shape").filter(|it| !it.is_empty());
    ensure!(
        wanted.is_none_or(|it| it.len() >= window.len()),
        "'output_shape' is too short"
    );
    let wanted = wanted.map(|shape| &shape[shape.len() - window.len()..]);

    let (mut slides, mut crops) = (Vec::new(), vec![[b.dim(0); 2]; 2]);
    for (axis, stated) in window::stated(n, window.len())?.into_iter().enumerate() {
        let (size, span) = (x.size(2 + axis), stated.span(window[axis]));
        let full = (size - 1) * stated.stride + span + extra[axis];
        let cut = match wanted.map(|it| b.dim(it[axis])) {
            None if !mode.starts_with("SAME") => stated.padding,
            wanted => {
                let surplus = full - wanted.unwrap_or(size * stated.stride);
                let [before, _] = window::halves(surplus.max(0), mode == "SAME_UPPER");
                [before, surplus - before]
            }
        };
        let padding = [span - 1 - cut[0], span - 1 - cut[1] + extra[axis]];
        let is_static = padding.iter().all(|amount| amount.as_int().is_some());
        crops.push(if is_static {
            [b.dim(0); 2]
        } else {
            padding.map(|amount| amount - (span - 1))
        });
        let padding = if is_static { padding } else { [span - 1; 2] };
        if padding[0].as_int().is_none() {
            unsupported!("the sizes of its kernel must be known when compiling");
        }
        slides.push(Slide {
            stride: 1,
            spread: stated.stride,
            padding,
            ..stated
        });
    }
    let mirrored = kernel.reverse(&(2..x.rank()).collect::<Vec<_>>());
    let kernel = mirrored.split(0, groups).move_axis(2, 1).merge(0..2);
    let sums = x
        .convolve(kernel, &slides, groups, x.element().widened())
        .pad(&crops, 0);
    Ok(with_bias(sums, n.optional_ranked(2, 1..=1)?).to(x.element()))
}

pub fn causal<'g>(n: &Node<'g>) -> Result<Vec<Tensor<'g>>> {
    let (b, x, kernel) = (n.b, n.ranked(0, 3..=3)?, n.ranked(1, 3..=3)?);
    let dilation = n.count("dilation", Some(1))?;
    let (length, history) = (x.size(2), (kernel.size(2) - 1).as_size() * dilation);
    let past = n.optional_ranked(3, 3..=3)?;
    let past = past.unwrap_or_else(|| b.zeros(x.element(), &x.shape_with(2, history)));
    past.size(2)
        .agree_or(history, "the state has {0} samples in place of {1}");
    let Some(channels) = kernel.size(0).agree(x.size(1)).as_int() else {
        unsupported!("the number of channels must be known when compiling");
    };
    let samples = Tensor::concat(&[past, x], 2);
    let slide = Slide {
        dilation,
        ..Slide::plain(b)
    };
    let sums = samples.convolve(kernel, &[slide], channels.max(1), x.element().widened());
    let sums = with_bias(sums, n.optional_ranked(2, 1..=1)?);
    let result = match n.choice("activation", &["none", "silu", "swish"])? {
        "none" => sums,
        _ => activation::swish(sums, 1.0),
    };
    Ok(vec![
        result.to(x.element()),
        samples.slice(2, length, length + history),
    ])
}

/// Adds each element of each block at its place in the image.
pub fn columns_to_image<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    let (b, columns) = (n.b, n.ranked(0, 3..=3)?);
    let sizes = |at| {
        Ok(sizes_in(n.input(at)?)?
            .into_iter()
            .map(Dim::as_size)
            .collect::<Vec<_>>())
    };
    let (image, block) = (sizes(1)?, sizes(2)?);
    let axes = image.len();
    ensure!(
        axes > 0 && block.len() == axes,
        "the image and the block must have the same rank"
    );
    let slides = window::stated(n, axes)?;
    let grid: Vec<_> = (0..axes)
        .map(|at| slides[at].positions(image[at], block[at]))
        .collect();
    let place = |at: usize| {
        let Slide {
            stride,
            dilation,
            padding,
            ..
        } = slides[at];
        let inside = b.iota(block[at]).along(at, 2 * axes) * dilation;
        inside + b.iota(grid[at]).along(axes + at, 2 * axes) * stride - padding[0]
    };
    let places = Tensor::tuples(&(0..axes).map(place).collect::<Vec<_>>());

    let leading = [
        columns.size(0),
        columns.size(1).floor_div(b.product(&block)),
    ];
    let blocks = columns.reshape(&[&leading[..], &block, &grid].concat());
    let to_end = |x: Tensor<'g>| x.move_axis(0, x.rank() - 1);
    let zeros = b.zeros(columns.element(), &[&image[..], &leading].concat());
    let sums = zeros.scatter(axes, places, to_end(to_end(blocks)), Combiner::Add);
    Ok(sums.move_axis(axes + 1, 0).move_axis(axes + 1, 0))
}
