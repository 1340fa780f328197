//! Rules that add up a long axis, each in a way that the compiler treats differently.

use super::indexing::Windows;
use super::product::Layouts;
use crate::element::{Element, I16, I32, I64};
use crate::generate::Generator;
use crate::reference::{Axis, Binary, Contraction, Convolution, others};
use crate::tensor::Tensor;

/// The mean square of the distance from the mean, which shows the error of a mean that is large.
pub fn variance(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let dim = g.long_dimension(x).filter(|_| x.element.is_float())?;
    let mean = |g: &mut Generator, terms: &Tensor| {
        let sum = g.reduce(Binary::Add, terms, &[dim]);
        let count = g.splat(&sum.shape, x.element, x.shape[dim] as f64);
        g.binary(Binary::Divide, &sum, &count)
    };
    let centre = mean(g, x);
    let centre = g.broadcast(&centre, &x.shape, &others(x.rank(), &[dim]));
    let distance = g.binary(Binary::Subtract, x, &centre);
    let square = g.binary(Binary::Multiply, &distance, &distance);
    Some(mean(g, &square))
}

/// Narrow integers summed in 64 bits, as JAX does with x64, and maybe made a float.
pub fn wide_sum(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let dim = g.long_dimension(x)?;
    // Numbers of one sign, so that the sum outgrows 32 bits.
    let positive = x
        .element
        .is_float()
        .then(|| g.data_between(&x.shape, I16, 0, 1 << 15));
    let x = &positive.map_or(x.clone(), |data| g.argument_of(data));
    let wide = g.convert(
        x,
        if matches!(x.element, Element::Unsigned(_)) {
            Element::Unsigned(64)
        } else {
            I64
        },
    );
    let sum = g.reduce(Binary::Add, &wide, &[dim]);
    Some(if g.rng.bool() {
        sum
    } else {
        g.convert(&sum, Element::F32)
    })
}

/// A product whose depth is the long axis: with itself, a vector or a thin matrix.
pub fn gram(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let dim = g.long_dimension(x).filter(|_| x.element != Element::Bool)?;
    let columns = g.pick(&[&[][..], &[1], &[3], &[4]]);
    let (shape, places) = g.scrambled(&[&[x.shape[dim]], columns].concat());
    let (other, other_dim) = if g.one_in(3) {
        (x.clone(), dim)
    } else {
        (g.operand(&shape, x.element), places[0])
    };
    let contraction = Contraction::along(dim, other_dim, g.sum_element(x.element));
    Some(g.dot(x, &other, contraction))
}

/// A few windows, each a large part of the axis.
pub fn window(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let (mut axes, dim) = (vec![Axis::UNIT; x.rank()], g.long_dimension(x)?);
    let size = x.shape[dim].div_ceil(g.pick(&[1, 2, 7, 100]));
    axes[dim] = Axis {
        size,
        stride: size.div_ceil(g.pick(&[1, 2])),
        padding: [g.pick(&[0, 0, 3]); 2],
        ..Axis::UNIT
    };
    let op = g.combiner(x.element);
    g.reduce_window(op, x, axes)
}

/// A convolution whose window is as long as its input, as in the gradient of another's weights.
pub fn correlation(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let length = x.shape[g.long_dimension(x).filter(|_| x.element != Element::Bool)?];
    let input = g.with_long_axis_first(x, &[x.count() / length, 1])?;
    let kernel = g.operand(&[length, 1, 1], x.element);
    let axes = vec![Axis {
        size: length,
        padding: [1, 1],
        ..Axis::UNIT
    }];
    let convolution = Convolution {
        axes,
        feature_groups: 1,
        batch_groups: 1,
        element: x.element,
    };
    g.convolve(
        &input,
        &kernel,
        convolution,
        Layouts {
            input: vec![1, 0, 2],
            weights: vec![2, 0, 1],
            result: vec![0, 1, 2],
        },
    )
}

/// A scatter that adds the rows of the long axis into a few bins.
pub fn histogram(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let dim = g.long_dimension(x).filter(|_| x.element != Element::Bool)?;
    let (bin_count, mut shape) = (g.pick(&[1, 2, 5, 300]), x.shape.clone());
    shape[dim] = bin_count;
    let bins = g.splat(&shape, x.element, 0.0);
    let indices = g.data_between(&[x.shape[dim], 1], I32, 0, bin_count as i128);
    let indices = g.argument_of(indices);
    shape[dim] = 1;
    let windows = Windows {
        indexed: vec![dim],
        sizes: shape,
        collapsed: vec![dim],
        rows: x.shape[dim],
        row_dim: dim,
    };
    Some(g.scatter(&bins, &indices, x, windows, Some(Binary::Add)))
}

/// A few queries over a long axis of keys, whose values are `x`.
pub fn attention(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let length = x.shape[g.long_dimension(x).filter(|_| x.element == Element::F32)?];
    let values = g.with_long_axis_first(x, &[x.count() / length])?;
    // A kernel for attention has queries along its lanes, so the shorter axes get enough to fill a
    // vector.
    let (rows, depth) = (
        (g.limit / length).min(g.pick(&[1, 4, 16])).max(1),
        g.pick(&[1, 2, 4]),
    );
    let [queries, keys] = [rows, length].map(|rows| g.argument(&[rows, depth], Element::F32));
    Some(g.attend([&queries, &keys, &values], 0))
}

impl Generator {
    /// `x` with its other dimensions after the long one, and reshaped to `rest`.
    fn with_long_axis_first(&mut self, x: &Tensor, rest: &[usize]) -> Option<Tensor> {
        let dim = self.long_dimension(x)?;
        let moved = if dim == 0 {
            x.clone()
        } else {
            self.transpose(x, &[vec![dim], others(x.rank(), &[dim])].concat())
        };
        Some(self.reshape_if_needed(&moved, &[&[x.shape[dim]], rest].concat()))
    }
}
