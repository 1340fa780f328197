//! Slices, read and written.

use crate::dialect::OpAttrs;
use crate::lower::lowering::Lowering;
use tenon_ir::{MOST_ELEMENTS, Size, Slice, Tensors, static_sizes};
use tenon_mlir::{Op, Result, Value};

/// `slice`, whose bounds are attributes, and `real_dynamic_slice`, whose bounds are operands.
pub fn slice(l: &Lowering, op: Op) -> Result<Vec<Value>> {
    let (b, [operand]) = (l.b, l.operands(op));
    let whole = b.sizes(operand);
    let bounds = |at: usize, name| match op.operand_count() {
        1 => Ok(static_sizes(&op.ints(name)?)),
        _ => l.numbers(op, op.operand(at), &[whole.len() as i64]),
    };
    let (offsets, limits) = (bounds(1, "start_indices")?, bounds(2, "limit_indices")?);
    let mut strides = bounds(3, "strides")?;
    let mut sizes = Vec::new();
    for (dim, stated) in op.result(0).ty().shape().into_iter().enumerate() {
        l.at_most(
            op,
            0.into(),
            offsets[dim],
            "a slice starts at {1}, before the tensor",
        )?;
        l.at_most(
            op,
            offsets[dim],
            limits[dim],
            "a slice starts at {0}, after its limit {1}",
        )?;
        l.at_most(
            op,
            limits[dim],
            whole[dim],
            "a slice ends at {0}, in a dimension of size {1}",
        )?;
        l.at_most(
            op,
            1.into(),
            strides[dim],
            "a stride of {1} is not positive",
        )?;
        // A longer stride takes the same one element, and its sum with a size could wrap.
        strides[dim] = match strides[dim] {
            Size::Static(stride) => stride.min(MOST_ELEMENTS).into(),
            stride => stride.scalar(b).min(MOST_ELEMENTS).into(),
        };
        let span = limits[dim].minus(b, offsets[dim]);
        let size = match (span, strides[dim]) {
            (Size::Static(span @ 1..), Size::Static(stride)) => ((span - 1) / stride + 1).into(),
            (_, stride) => l.quotient(span.plus(b, stride.minus(b, 1)), stride),
        };
        sizes.push(stated.map_or(Ok(size), |stated| l.agree(op, size, stated.into()))?);
    }
    Ok(vec![cut(
        l,
        operand,
        Slice {
            offsets,
            sizes,
            strides,
        },
    )])
}

/// A box of `tensor`, which may be all of it or empty.
pub fn cut(l: &Lowering, tensor: Value, slice: Slice) -> Value {
    if takes_nothing(&slice, tensor) {
        l.b.empty(tensor.ty().element(), &slice.sizes)
    } else if slice.sizes == l.b.sizes(tensor) {
        tensor
    } else {
        slice.extract(l.b, tensor)
    }
}

/// Whether the box is empty, or is known to leave `tensor` otherwise, so that an assertion fails
/// first. MLIR's verifier refuses a slice of that kind.
fn takes_nothing(slice: &Slice, tensor: Value) -> bool {
    let at_least = |size: Size, least| {
        if let Size::Static(size) = size {
            i128::from(size)
        } else {
            least
        }
    };
    tensor
        .ty()
        .shape()
        .into_iter()
        .enumerate()
        .any(|(dim, whole)| {
            let size = at_least(slice.sizes[dim], 1);
            let last =
                at_least(slice.offsets[dim], 0) + (size - 1) * at_least(slice.strides[dim], 1);
            size == 0 || whole.is_some_and(|whole| last >= whole.into())
        })
}

pub fn dynamic_slice(l: &Lowering, op: Op) -> Result<Vec<Value>> {
    let [operand] = l.operands(op);
    let slice = clamped(
        l,
        op,
        operand,
        &op.operands()[1..],
        static_sizes(&op.ints("slice_sizes")?),
    )?;
    Ok(vec![cut(l, operand, slice)])
}

pub fn dynamic_update_slice(l: &Lowering, op: Op) -> Result<Vec<Value>> {
    let [operand, update] = l.operands(op);
    let slice = clamped(l, op, operand, &op.operands()[2..], l.b.sizes(update))?;
    Ok(vec![paste(l, update, operand, &slice)])
}

/// `tensor` with `update` in a box, which may be all of it or empty.
pub fn paste(l: &Lowering, update: Value, tensor: Value, slice: &Slice) -> Value {
    if takes_nothing(slice, tensor) {
        tensor
    } else if slice.sizes == l.b.sizes(tensor) {
        update
    } else {
        slice.insert(l.b, update, tensor)
    }
}

/// Requires a slice of `size` to fit a dimension of the size `whole`.
pub fn must_fit(l: &Lowering, op: Op, size: Size, whole: Size) -> Result<()> {
    let why = "a slice of size {0} does not fit a dimension of size {1}";
    l.at_most(op, size, whole, why)
}

/// The box of `sizes` that is inside `tensor` and nearest to the source's `starts`.
fn clamped(
    l: &Lowering,
    op: Op,
    tensor: Value,
    starts: &[Value],
    sizes: Vec<Size>,
) -> Result<Slice> {
    let offset = |(dim, &start): (usize, &Value)| {
        let whole = l.b.size(tensor, dim);
        must_fit(l, op, sizes[dim], whole)?;
        Ok(l.clamp_index(l.scalar(start), whole.minus(l.b, sizes[dim])))
    };
    let offsets = starts
        .iter()
        .enumerate()
        .map(offset)
        .collect::<Result<_>>()?;
    Ok(Slice::new(offsets, sizes))
}
