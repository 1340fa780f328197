//! Broadcasts, both those that are ops and those that CHLO's binary ops imply.

use super::stated_sizes;
use crate::dialect::OpAttrs;
use crate::lower::lowering::Lowering;
use crate::lower::sizes::same;
use tenon_ir::{Size, Tensors, static_sizes};
use tenon_mlir::{Affine, AffineMap, Op, Result, Value};

pub fn in_dim(l: &Lowering, op: Op) -> Result<Vec<Value>> {
    let sizes = if op.operand_count() > 1 {
        l.result_sizes(op, op.operand(1), 0)?
    } else {
        stated_sizes(op, 0)?
    };
    Ok(vec![expand(
        l,
        op,
        l.tensor(op.operand(0)),
        &op.dims("broadcast_dimensions")?,
        &sizes,
    )?])
}

pub fn leading(l: &Lowering, op: Op) -> Result<Vec<Value>> {
    let ([operand], added) = (l.operands(op), static_sizes(&op.ints("broadcast_sizes")?));
    let sizes = [&added[..], &l.b.sizes(operand)].concat();
    Ok(vec![l.b.broadcast(
        operand,
        &(added.len()..sizes.len()).collect::<Vec<_>>(),
        &sizes,
    )])
}

/// The operands of a broadcasting op of CHLO, with one shape. Dimensions line up at the end unless
/// the op says how.
pub fn implicit(l: &Lowering, op: Op, operands: &[Value]) -> Result<Vec<Value>> {
    let rank = operands
        .iter()
        .map(|operand| operand.ty().rank())
        .max()
        .unwrap_or(0);
    let stated = op
        .attr("broadcast_dimensions")
        .map(|_| op.dims("broadcast_dimensions"))
        .transpose()?;
    let dims_of = |operand: Value| match (&stated, operand.ty().rank()) {
        (Some(dims), operand_rank) if operand_rank < rank && dims.len() == operand_rank => {
            dims.clone()
        }
        (_, operand_rank) => (rank - operand_rank..rank).collect(),
    };
    let mut sizes = vec![Size::Static(1); rank];
    for &operand in operands {
        for (operand_size, dim) in l.b.sizes(operand).into_iter().zip(dims_of(operand)) {
            sizes[dim] = merged(l, sizes[dim], operand_size);
        }
    }
    operands
        .iter()
        .map(|&operand| expand(l, op, operand, &dims_of(operand), &sizes))
        .collect()
}

/// The size that two sizes broadcast to, if they can.
pub fn merged(l: &Lowering, left: Size, right: Size) -> Size {
    match (left, right) {
        (Size::Static(1), size) | (size, Size::Static(1)) => size,
        (size @ Size::Static(_), _) | (_, size @ Size::Static(_)) => size,
        _ if same(left, right) => left,
        _ => left
            .scalar(l.b)
            .eq(1)
            .select(right.scalar(l.b), left.scalar(l.b))
            .into(),
    }
}

/// Dimension `i` of `operand` becomes dimension `dims[i]`, and is repeated if its size is 1.
fn expand(l: &Lowering, op: Op, operand: Value, dims: &[usize], sizes: &[Size]) -> Result<Value> {
    let b = l.b;
    let known = |name: &str, at: usize| op.dims(name).is_ok_and(|list| list.contains(&at));
    let operand_sizes = b.sizes(operand);
    // `None` where only the run tells whether the dimension is repeated.
    let mut indices = Vec::new();
    for (at, (&operand_size, &dim)) in operand_sizes.iter().zip(dims).enumerate() {
        indices.push(if same(operand_size, sizes[dim]) {
            Some(Affine::Dim(dim))
        } else if operand_size == 1.into() || known("known_expanding_dimensions", at) {
            l.agree(op, operand_size, 1.into())?;
            Some(Affine::Constant(0))
        } else if operand_size.as_static().is_some() || known("known_nonexpanding_dimensions", at) {
            l.agree(op, operand_size, sizes[dim])?;
            Some(Affine::Dim(dim))
        } else {
            let fits =
                operand_size.scalar(b).eq(1) | operand_size.scalar(b).eq(sizes[dim].scalar(b));
            l.check(
                op,
                fits,
                "a size of {0} cannot be broadcast to {1}",
                [operand_size, sizes[dim]],
            );
            None
        });
    }
    if let Some(indices) = indices.iter().cloned().collect::<Option<Vec<_>>>() {
        return Ok(b.rearrange(operand, AffineMap::new(sizes.len(), indices), sizes));
    }
    let step = |(index, operand_size): (&Option<Affine>, Size)| match index {
        Some(index) => Size::Static(index.as_dim().is_some().into()),
        None => operand_size.scalar(b).ne(1).select(b.idx(1), 0).into(),
    };
    let steps: Vec<_> = indices.iter().zip(operand_sizes).map(step).collect();
    Ok(b.generate(operand.ty().element(), sizes, |index| {
        let place = steps
            .iter()
            .zip(dims)
            .map(|(step, &dim)| step.times(b, index[dim]).scalar(b).value);
        b.extract(operand, &place.collect::<Vec<_>>()).value
    }))
}
