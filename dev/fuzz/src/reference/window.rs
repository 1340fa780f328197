//! Windows that slide over a padded and dilated input, as in pooling and convolution.

use super::for_each_index;

/// How a window moves along one dimension.
#[derive(Clone, Copy)]
pub struct Axis {
    pub size: usize,
    pub stride: usize,
    /// The distance at which the input's elements are spread out.
    pub base_dilation: usize,
    /// The distance between the window's taps.
    pub dilation: usize,
    pub padding: [isize; 2],
}

impl Axis {
    pub const UNIT: Self = Self {
        size: 1,
        stride: 1,
        base_dilation: 1,
        dilation: 1,
        padding: [0, 0],
    };

    /// How far the window can move in a dimension of this size, if it fits.
    pub fn travel(self, input_size: usize) -> Option<usize> {
        let last = (input_size.checked_sub(1)? * self.base_dilation)
            .checked_add_signed(self.padding.iter().sum())?;
        last.checked_sub((self.size - 1) * self.dilation)
    }

    /// How many windows fit in a dimension of this size, if any does.
    pub fn positions(self, input_size: usize) -> Option<usize> {
        Some(self.travel(input_size)? / self.stride + 1)
    }

    /// The input's position under a tap of the window at `position`, unless that is padding or a
    /// hole.
    pub fn source(self, position: usize, tap: usize, input_size: usize) -> Option<usize> {
        let spread =
            (position * self.stride + tap * self.dilation).checked_add_signed(-self.padding[0])?;
        Some(spread / self.base_dilation)
            .filter(|&at| at * self.base_dilation == spread && at < input_size)
    }
}

/// Visits the taps of the window at `position` in row-major order, each with its row-major offset
/// in the input, or with `None` over padding or a hole.
pub fn for_each_tap(
    axes: &[Axis],
    input_shape: &[usize],
    position: &[usize],
    mut visit: impl FnMut(Option<usize>),
) {
    for_each_index(
        &axes.iter().map(|axis| axis.size).collect::<Vec<_>>(),
        |tap| {
            visit((0..axes.len()).try_fold(0, |offset, dim| {
                Some(
                    offset * input_shape[dim]
                        + axes[dim].source(position[dim], tap[dim], input_shape[dim])?,
                )
            }));
        },
    );
}
