//! Padding at the edges, where a negative amount removes elements, and between elements.

use super::slice::{cut, paste};
use crate::dialect::OpAttrs;
use crate::lower::lowering::Lowering;
use crate::lower::polynomial::Polynomial;
use tenon_ir::{MOST_ELEMENTS, Pad, Size, Slice, Tensors, static_sizes};
use tenon_mlir::{Op, Result, Value};

/// Any size times this fits 64 bits.
const SMALL_DILATION: i64 = 1 << 12;

/// The padding of one dimension.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Padding {
    pub low: Size,
    pub high: Size,
    /// How far apart neighbours end up: one more than the padding between them.
    pub dilation: Size,
}

impl Padding {
    pub const NONE: Self = Self {
        low: Size::Static(0),
        high: Size::Static(0),
        dilation: Size::Static(1),
    };

    /// The size of a padded dimension, which is negative if more is removed than there is.
    pub fn apply(self, l: &Lowering, size: Size) -> Size {
        dilated(l, size, self.dilation)
            .plus(l.b, self.low)
            .plus(l.b, self.high)
    }

    /// Demands amounts that are small enough for [`Self::apply`] not to wrap.
    pub fn check(self, l: &Lowering, op: Op, size: Size) -> Result<()> {
        let most = Size::Static(MOST_ELEMENTS);
        let is_doubtful =
            |amount: &Size| amount.as_static().is_some() || !Polynomial::of(*amount).has_no_data();
        for edge in [self.low, self.high].into_iter().filter(is_doubtful) {
            l.at_most(op, edge, most, "a padding of {0} is over the limit of {1}")?;
            l.at_most(
                op,
                (-MOST_ELEMENTS).into(),
                edge,
                "a padding of {1} is under the limit of {0}",
            )?;
        }
        if self
            .dilation
            .as_static()
            .is_none_or(|dilation| dilation > SMALL_DILATION)
        {
            let gaps = l.positive_part(size.minus(l.b, 2)).plus(l.b, 1);
            l.at_most(
                op,
                self.dilation,
                l.quotient(most, gaps),
                "a dilation of {0} is over the limit of {1}",
            )?;
        }
        Ok(())
    }
}

/// The span of `size` elements that are `dilation` apart.
pub fn dilated(l: &Lowering, size: Size, dilation: Size) -> Size {
    if dilation == 1.into() {
        size
    } else {
        l.positive_part(size.minus(l.b, 1).times(l.b, dilation).plus(l.b, 1))
    }
}

/// `pad`, whose amounts are attributes, and `dynamic_pad`, whose amounts are operands.
pub fn pad(l: &Lowering, op: Op) -> Result<Vec<Value>> {
    let [operand] = l.operands(op);
    let amounts = |at: usize, name| match op.operand_count() {
        2 => Ok(static_sizes(&op.ints(name)?)),
        _ => l.numbers(op, op.operand(at), &[operand.ty().rank() as i64]),
    };
    let (low, high) = (
        amounts(2, "edge_padding_low")?,
        amounts(3, "edge_padding_high")?,
    );
    let mut paddings = Vec::new();
    for (dim, interior) in amounts(4, "interior_padding")?.into_iter().enumerate() {
        l.at_most(
            op,
            0.into(),
            interior,
            "an interior padding of {1} is negative",
        )?;
        l.at_most(
            op,
            interior,
            MOST_ELEMENTS.into(),
            "an interior padding of {0} is over the limit of {1}",
        )?;
        let padding = Padding {
            low: low[dim],
            high: high[dim],
            dilation: interior.plus(l.b, 1),
        };
        padding.check(l, op, l.b.size(operand, dim))?;
        l.at_most(
            op,
            0.into(),
            padding.apply(l, l.b.size(operand, dim)),
            "the padded size {1} is negative",
        )?;
        paddings.push(padding);
    }
    Ok(vec![padded(
        l,
        operand,
        l.scalar(op.operand(1)).value,
        &paddings,
    )])
}

/// Elements that this adds are unspecified, and zero here.
pub fn set_dimension_size(l: &Lowering, op: Op) -> Result<Vec<Value>> {
    let ([operand], dim, size) = (
        l.operands(op),
        op.dim("dimension")?,
        l.as_size(l.scalar(op.operand(1))),
    );
    l.at_most(op, 0.into(), size, "a size of {1} is negative")?;
    let mut paddings = vec![Padding::NONE; operand.ty().rank()];
    paddings[dim].high = size.minus(l.b, l.b.size(operand, dim));
    Ok(vec![padded(
        l,
        operand,
        l.b.int_of(operand.ty().element(), 0).value,
        &paddings,
    )])
}

/// `tensor` padded with the scalar `fill`. A size that would be negative is zero.
pub fn padded(l: &Lowering, tensor: Value, fill: Value, paddings: &[Padding]) -> Value {
    if paddings.iter().all(|&padding| padding == Padding::NONE) {
        return tensor;
    }
    let (b, sizes) = (l.b, l.b.sizes(tensor));
    let each = |amount: &dyn Fn(Padding, Size) -> Size| -> Vec<Size> {
        paddings
            .iter()
            .zip(&sizes)
            .map(|(&padding, &size)| amount(padding, size))
            .collect()
    };
    let (low, high) = (
        each(&|padding, _| l.positive_part(padding.low)),
        each(&|padding, _| l.positive_part(padding.high)),
    );
    let strides = each(&|padding, size| {
        if size == 1.into() {
            1.into()
        } else {
            padding.dilation
        }
    });
    let grown = if sizes.contains(&0.into()) || strides.iter().any(|&stride| stride != 1.into()) {
        let size = |dim: usize| {
            Padding {
                low: low[dim],
                high: high[dim],
                dilation: strides[dim],
            }
            .apply(l, sizes[dim])
        };
        let filled = b.splat(fill, &(0..sizes.len()).map(size).collect::<Vec<_>>());
        paste(
            l,
            tensor,
            filled,
            &Slice {
                offsets: low.clone(),
                sizes: sizes.clone(),
                strides,
            },
        )
    } else {
        Pad {
            source: tensor,
            fill,
            low: low.clone(),
            high,
        }
        .build(b)
    };
    if paddings
        .iter()
        .flat_map(|padding| [padding.low, padding.high])
        .all(|edge| Polynomial::of(edge).is_natural())
    {
        return grown;
    }
    let offsets = low
        .iter()
        .zip(paddings)
        .map(|(added, padding)| added.minus(b, padding.low))
        .collect();
    cut(
        l,
        grown,
        Slice::new(
            offsets,
            each(&|padding, size| l.positive_part(padding.apply(l, size))),
        ),
    )
}
