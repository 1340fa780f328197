//! The sliding window of `convolution`, `dynamic_conv`, `reduce_window` and `select_and_scatter`.

use super::{ConvDims, OpAttrs};
use tenon_mlir::{Dim, Error, Op, Result};

/// A window, with an entry in every list for each of its dimensions: the spatial ones of a
/// convolution, and else all of the first operand's. What the op leaves out is 1, no padding and no
/// reversal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Window {
    /// For a convolution these are the kernel's, and so may be dynamic.
    pub sizes: Vec<Dim>,
    pub strides: Vec<i64>,
    /// Low and high. It may be negative, and is zero for `dynamic_conv`, whose third operand gives
    /// it.
    pub padding: Vec<(i64, i64)>,
    /// Of the input: a convolution's `lhs_dilation`.
    pub base_dilations: Vec<i64>,
    /// Of the window: a convolution's `rhs_dilation`.
    pub window_dilations: Vec<i64>,
    pub reversal: Vec<bool>,
}

impl Window {
    pub fn of(op: Op) -> Result<Self> {
        let (sizes, base, window): (Vec<Dim>, _, _) =
            if op.is("stablehlo.convolution") || op.is("stablehlo.dynamic_conv") {
                let kernel = op.operand(1).ty().shape();
                let sizes = ConvDims::of(op)?
                    .kernel_spatial
                    .into_iter()
                    .map(|dim| kernel.get(dim).copied().flatten());
                (sizes.collect(), "lhs_dilation", "rhs_dilation")
            } else {
                let sizes = positive(op, "window_dimensions", op.operand(0).ty().rank())?;
                (
                    sizes.into_iter().map(Some).collect(),
                    "base_dilations",
                    "window_dilations",
                )
            };
        let rank = sizes.len();
        Ok(Self {
            sizes,
            strides: positive(op, "window_strides", rank)?,
            padding: padding(op, rank)?,
            base_dilations: positive(op, base, rank)?,
            window_dilations: positive(op, window, rank)?,
            reversal: entries(op, "window_reversal", rank, 0)?
                .into_iter()
                .map(|flag| flag != 0)
                .collect(),
        })
    }

    pub fn rank(&self) -> usize {
        self.sizes.len()
    }

    /// How many positions the window takes along its dimension `dim`, over an input of this size.
    pub fn positions(&self, dim: usize, input: Dim) -> Dim {
        let dilate = |size: i64, by: i64| {
            if size == 0 {
                0
            } else {
                i128::from(size - 1) * i128::from(by) + 1
            }
        };
        let (low, high) = self.padding[dim];
        let padded = dilate(input?, self.base_dilations[dim]) + i128::from(low) + i128::from(high);
        let window = dilate(self.sizes[dim]?, self.window_dilations[dim]);
        let count = if padded <= 0 || window > padded {
            0
        } else {
            (padded - window) / i128::from(self.strides[dim]) + 1
        };
        Some(count.try_into().unwrap_or(i64::MAX))
    }
}

/// A list with an entry for each dimension. An empty one counts as left out.
fn entries(op: Op, name: &str, rank: usize, default: i64) -> Result<Vec<i64>> {
    match op.optional_ints(name)?.filter(|values| !values.is_empty()) {
        None => Ok(vec![default; rank]),
        Some(values) if values.len() == rank => Ok(values),
        Some(values) => Err(Error::invalid(
            op,
            format!("'{name}' is {values:?}, but the window has {rank} dimensions"),
        )),
    }
}

fn positive(op: Op, name: &str, rank: usize) -> Result<Vec<i64>> {
    let values = entries(op, name, rank, 1)?;
    if values.iter().any(|&value| value <= 0) {
        return Err(Error::invalid(
            op,
            format!("'{name}' must be positive, but is {values:?}"),
        ));
    }
    Ok(values)
}

fn padding(op: Op, rank: usize) -> Result<Vec<(i64, i64)>> {
    let Some(attr) = op.attr("padding") else {
        return Ok(vec![(0, 0); rank]);
    };
    match attr.ty().static_shape().as_deref() {
        Some(&[0, 2]) => Ok(vec![(0, 0); rank]),
        Some(&[rows, 2]) if rows == rank as i64 => Ok(op
            .ints("padding")?
            .chunks(2)
            .map(|pair| (pair[0], pair[1]))
            .collect()),
        _ => Err(Error::invalid(
            op,
            format!(
                "'padding' must be a tensor<{rank}x2xi64>, but has type {}",
                attr.ty()
            ),
        )),
    }
}
