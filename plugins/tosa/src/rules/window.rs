//! Windows that slide over the spatial dimensions of a tensor `[batch, spatial..., channels]`.

use crate::lowering::Lowering;
use tenon_plugin::ir::{Pad, Size, Tensors};
use tenon_plugin::mlir::{Affine, Result, Scalar, Value};

/// A window along one dimension.
#[derive(Clone, Copy)]
pub struct Sliding {
    pub taps: Size,
    pub stride: i64,
    /// How far apart the taps are.
    pub dilation: i64,
    pub pad_before: i64,
    pub pad_after: i64,
}

pub struct Window(pub Vec<Sliding>);

impl Window {
    /// From the op's attributes, given the number of taps along each dimension.
    pub fn read(l: &Lowering, taps: &[Size]) -> Result<Self> {
        let (padding, strides) = (l.numbers("pad", 0)?, l.numbers("stride", 1)?);
        let dilations = if l.op.attr("dilation").is_some() {
            l.numbers("dilation", 1)?
        } else {
            vec![1; taps.len()]
        };
        let along = |dim: usize| Sliding {
            taps: taps[dim],
            stride: strides[dim],
            dilation: dilations[dim],
            pad_before: padding[2 * dim],
            pad_after: padding[2 * dim + 1],
        };
        Ok(Self((0..taps.len()).map(along).collect()))
    }

    /// The batch of `input`, and then how many places the window takes along each dimension.
    pub fn positions(&self, l: &Lowering, input: Value) -> Result<Vec<Size>> {
        let b = l.b;
        let mut sizes = vec![b.size(input, 0)];
        for (dim, sliding) in (1..).zip(&self.0) {
            let (size, padding) = (b.size(input, dim), sliding.pad_before + sliding.pad_after);
            let span = l
                .scaled(sliding.taps.minus(b, 1), sliding.dilation)?
                .plus(b, 1);
            l.at_most(
                span,
                size.plus(b, padding),
                "a window of {0} does not fit a padded size of {1}",
            )?;
            // The constants are added first. Where they cancel, the result has the very size of the
            // input.
            let surplus = Size::Static(padding + sliding.stride).minus(b, span);
            sizes.push(l.quotient(size.plus(b, surplus), sliding.stride));
        }
        Ok(sizes)
    }

    /// `input` with `fill` around it.
    pub fn pad(&self, l: &Lowering, input: Value, fill: Scalar) -> Value {
        let amounts = |amount: fn(&Sliding) -> i64| {
            [0].into_iter()
                .chain(self.0.iter().map(amount))
                .chain([0])
                .map(Size::Static)
                .collect()
        };
        let (low, high) = (
            amounts(|sliding| sliding.pad_before),
            amounts(|sliding| sliding.pad_after),
        );
        Pad {
            source: input,
            fill: fill.value,
            low,
            high,
        }
        .build(l.b)
    }

    /// The index into the padded input. The loops start with the batch and the positions, and those
    /// over the taps start at `first_tap_loop`.
    pub fn input_index(&self, first_tap_loop: usize, channel_loop: usize) -> Vec<Affine> {
        let spatial = self.0.iter().enumerate().map(|(dim, sliding)| {
            Affine::Dim(1 + dim) * sliding.stride
                + Affine::Dim(first_tap_loop + dim) * sliding.dilation
        });
        [Affine::Dim(0)]
            .into_iter()
            .chain(spatial)
            .chain([Affine::Dim(channel_loop)])
            .collect()
    }
}
