//! Products of matrices, and convolutions.

use super::layout::is_static;
use super::op::list;
use super::{Builder, Dim, ElementType, Tensor};

/// How a window moves along one axis.
#[derive(Clone, Copy)]
pub struct Slide<'g> {
    pub stride: i64,
    /// How far apart the window's elements are.
    pub dilation: i64,
    /// How far apart the input's elements are, which is more than 1 in a transposed convolution.
    pub spread: i64,
    /// Before and after the input.
    pub padding: [Dim<'g>; 2],
}

impl<'g> Slide<'g> {
    pub fn plain(b: &'g Builder) -> Self {
        Self {
            stride: 1,
            dilation: 1,
            spread: 1,
            padding: [b.dim(0); 2],
        }
    }

    /// The length of input that a window of this size covers.
    pub fn span(self, window: Dim<'g>) -> Dim<'g> {
        (window - 1) * self.dilation + 1
    }

    /// How many places a window takes over an input, which must not be shorter than it.
    pub fn positions(self, input: Dim<'g>, window: Dim<'g>) -> Dim<'g> {
        let padded = (input - 1) * self.spread + 1 + self.padding[0] + self.padding[1];
        let count = (padded - self.span(window)).floor_div(self.stride) + 1;
        if !count.at_least(0) {
            let message = "a window of {0} does not fit an input of {1}, with its padding";
            self.span(window).require_at_most(padded, message);
        }
        count.max(0)
    }

    pub(super) fn padding_text(slides: &[Self]) -> String {
        let pairs = list(
            slides
                .iter()
                .map(|slide| format!("[{}]", list(slide.padding))),
        );
        format!("dense<[{pairs}]> : tensor<{}x2xi64>", slides.len())
    }
}

impl<'g> Tensor<'g> {
    /// Sums products over pairs of `contracted` axes, for each index along pairs of `batch` axes.
    /// The result has the batch axes, then this tensor's other axes, and then those of `other`.
    pub fn dot(
        self,
        other: Self,
        batch: &[[usize; 2]],
        contracted: &[[usize; 2]],
        element: ElementType,
    ) -> Self {
        let agreed = |&[left, right]: &[usize; 2]| {
            let message = "the factors have sizes {0} and {1}, which must be equal";
            self.size(left).agree_or(other.size(right), message)
        };
        let mut shape: Vec<_> = batch.iter().chain(contracted).map(agreed).collect();
        shape.truncate(batch.len());
        let mut numbers = Vec::new();
        for (kind, pairs) in [("batching", batch), ("contracting", contracted)] {
            for (side, name) in ["lhs", "rhs"].into_iter().enumerate() {
                let axes = list(pairs.iter().map(|pair| pair[side]));
                numbers.push(format!("{name}_{kind}_dimensions = [{axes}]"));
            }
        }
        for (side, factor) in [self, other].into_iter().enumerate() {
            let paired: Vec<_> = batch
                .iter()
                .chain(contracted)
                .map(|pair| pair[side])
                .collect();
            shape.extend(factor.shape_without(&paired));
        }
        (self.builder().op("dot_general").operands(&[self, other]))
            .attribute(
                "dot_dimension_numbers",
                format!("#stablehlo.dot<{}>", list(numbers)),
            )
            .result(element, &shape)
    }

    /// `numpy.matmul`, of tensors whose rank is at least 1.
    pub fn matmul(self, other: Self) -> Self {
        self.matmul_as(self.same_element(other), self.element())
    }

    /// The same, with sums of another type.
    pub fn matmul_as(self, other: Self, element: ElementType) -> Self {
        let (b, last) = (self.builder(), self.rank() - 1);
        if other.rank() <= 2 || self.rank() == 1 {
            return self.dot(
                other,
                &[],
                &[[last, other.rank().saturating_sub(2)]],
                element,
            );
        }
        let leading = |x: Self| x.shape()[..x.rank() - 2].to_vec();
        let batch = b.broadcast_shapes(&[leading(self), leading(other)]);
        let spread = |x: Self| x.broadcast_to(&[&batch, &x.shape()[x.rank() - 2..]].concat());
        let pairs: Vec<_> = (0..batch.len()).map(|axis| [axis; 2]).collect();
        spread(self).dot(
            spread(other),
            &pairs,
            &[[batch.len() + 1, batch.len()]],
            element,
        )
    }

    /// `x @ matrix.T`
    pub fn times_transposed(self, matrix: Self) -> Self {
        let contracted = [self.rank() - 1, 1];
        self.dot(
            self.same_element(matrix),
            &[],
            &[contracted],
            self.element(),
        )
    }

    /// Convolves `[batch, channels, ...]` with `[features, channels / groups, ...]`.
    pub fn convolve(
        self,
        kernel: Self,
        slides: &[Slide<'g>],
        groups: i64,
        element: ElementType,
    ) -> Self {
        let message = "the input has {0} channels, and the kernel is for {1}";
        self.size(1).agree_or(kernel.size(1) * groups, message);
        let (input, slides) = self.with_static_padding(slides, self.like(0));
        let mut shape = vec![input.size(0), kernel.size(0)];
        let positions = |(axis, slide): (usize, &Slide<'g>)| {
            slide.positions(input.size(axis), kernel.size(axis))
        };
        shape.extend((2..).zip(&slides).map(positions));
        let spatial = list(0..slides.len());
        let numbers =
            format!("#stablehlo.conv<[b, f, {spatial}]x[o, i, {spatial}]->[b, f, {spatial}]>");
        (self.builder().op("convolution").operands(&[input, kernel]))
            .attribute("dimension_numbers", numbers)
            .attribute("feature_group_count", groups)
            .attribute("batch_group_count", 1)
            .array("window_strides", slides.iter().map(|slide| slide.stride))
            .array("lhs_dilation", slides.iter().map(|slide| slide.spread))
            .array("rhs_dilation", slides.iter().map(|slide| slide.dilation))
            .attribute("padding", Slide::padding_text(&slides))
            .result(element, &shape)
    }

    /// StableHLO's windows take only constant padding, so any other is done first. That is right
    /// only for an input that is not spread.
    pub(super) fn with_static_padding(
        self,
        slides: &[Slide<'g>],
        value: Self,
    ) -> (Self, Vec<Slide<'g>>) {
        if slides.iter().all(|slide| is_static(&slide.padding)) {
            return (self, slides.to_vec());
        }
        let none = [self.builder().dim(0); 2];
        let mut amounts = vec![none; self.rank() - slides.len()];
        amounts.extend(slides.iter().map(|slide| slide.padding));
        let unpadded = |&slide| Slide {
            padding: none,
            ..slide
        };
        (
            self.pad(&amounts, value),
            slides.iter().map(unpadded).collect(),
        )
    }
}
