//! A window that slides along one dimension, with sizes that may be dynamic.

use super::pad::{Padding, dilated};
use crate::dialect::Window;
use crate::lower::lowering::Lowering;
use crate::lower::polynomial::Polynomial;
use tenon_ir::{MOST_ELEMENTS, Size};
use tenon_mlir::{Affine, Op, Result};

#[derive(Clone, Copy, Debug)]
pub struct Sliding {
    pub size: Size,
    pub stride: i64,
    /// How far apart the window's elements are.
    pub dilation: i64,
    /// Of the input.
    pub padding: Padding,
}

impl Sliding {
    /// Each dimension of `window`. `dynamic_size` gives the sizes that it does not state.
    pub fn all(window: &Window, dynamic_size: impl Fn(usize) -> Size) -> Vec<Self> {
        let along = |dim: usize| {
            let (low, high) = window.padding[dim];
            Self {
                size: window.sizes[dim].map_or_else(|| dynamic_size(dim), Size::Static),
                stride: window.strides[dim],
                dilation: window.window_dilations[dim],
                padding: Padding {
                    low: low.into(),
                    high: high.into(),
                    dilation: window.base_dilations[dim].into(),
                },
            }
        };
        (0..window.rank()).map(along).collect()
    }

    /// Demands amounts that are small enough for [`Self::positions`] not to wrap, over an input of
    /// this size.
    pub fn check(self, l: &Lowering, op: Op, input: Size) -> Result<()> {
        let most = Size::Static(MOST_ELEMENTS);
        l.at_most(
            op,
            self.stride.into(),
            most,
            "a stride of {0} is over the limit of {1}",
        )?;
        if self.size.as_static().is_some() || !Polynomial::of(self.size).has_no_data() {
            l.at_most(
                op,
                self.size,
                most,
                "a window of {0} is over the limit of {1}",
            )?;
        }
        Padding {
            dilation: self.dilation.into(),
            ..Padding::NONE
        }
        .check(l, op, self.size)?;
        self.padding.check(l, op, input)
    }

    /// How many positions the window takes over an input of this size.
    pub fn positions(self, l: &Lowering, input: Size) -> Size {
        let (b, padded) = (l.b, self.padding.apply(l, input));
        let span = dilated(l, self.size, self.dilation.into());
        match (padded, Polynomial::difference(padded, span)) {
            (Size::Static(..=0), _) => 0.into(),
            // The padding makes up for the window, as it does in most networks.
            (_, room) if self.stride == 1 && room == Polynomial::of(input.minus(b, 1)) => input,
            _ => l.quotient(
                l.positive_part(padded.minus(b, span).plus(b, self.stride)),
                self.stride,
            ),
        }
    }

    /// The index into the padded input, given the loops over the positions and over the window.
    pub fn index(self, position: usize, inside: Option<usize>) -> Affine {
        let start = Affine::Dim(position) * self.stride;
        inside.map_or(start.clone(), |inside| {
            start + Affine::Dim(inside) * self.dilation
        })
    }
}
