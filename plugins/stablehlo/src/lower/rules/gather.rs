//! Gathers: each element of the result is read from a place that depends on data.

use super::other_dims;
use super::slice::{cut, must_fit};
use crate::dialect::{GatherDims, OpAttrs};
use crate::lower::lowering::Lowering;
use crate::lower::values::typed;
use tenon_ir::{Size, Slice, Tensors, static_sizes};
use tenon_mlir::{Affine, AffineMap, Error, Op, Result, Value};

/// `gather`, whose slice sizes are an attribute, and `dynamic_gather`, whose slice sizes are an
/// operand.
pub fn gather(l: &Lowering, op: Op) -> Result<Vec<Value>> {
    let slice = match op.operand_count() {
        2 => static_sizes(&op.ints("slice_sizes")?),
        _ => l.numbers(op, op.operand(2), &[op.operand(0).ty().rank() as i64])?,
    };
    lower(l, op, &GatherDims::of(op)?, &slice)
}

/// `torch_index_select` picks along `dim`, with leading batch dimensions that the operand and the
/// indices share.
pub fn index_select(l: &Lowering, op: Op) -> Result<Vec<Value>> {
    let [rank, index_rank] = [0, 1].map(|at| op.operand(at).ty().rank());
    let from_end = |name, rank: usize| {
        op.int(name)
            .map(|at| if at < 0 { at + rank as i64 } else { at } as usize)
    };
    let (dim, batch) = (from_end("dim", rank)?, from_end("batch_dims", index_rank)?);
    if dim >= rank
        || batch > dim.min(index_rank)
        || op.result(0).ty().rank() != rank - 1 + index_rank - batch
    {
        return Err(Error::invalid(
            op,
            format!("'dim' and 'batch_dims' do not fit ranks {rank} and {index_rank}"),
        ));
    }
    let mut slice = l.b.sizes(l.tensor(op.operand(0)));
    (0..batch).chain([dim]).for_each(|at| slice[at] = 1.into());
    let dims = GatherDims {
        offset_dims: (batch..dim)
            .chain(dim + index_rank - batch..op.result(0).ty().rank())
            .collect(),
        collapsed_slice_dims: vec![dim],
        operand_batching_dims: (0..batch).collect(),
        start_indices_batching_dims: (0..batch).collect(),
        start_index_map: vec![dim],
        index_vector_dim: index_rank,
    };
    lower(l, op, &dims, &slice)
}

fn lower(l: &Lowering, op: Op, dims: &GatherDims, slice: &[Size]) -> Result<Vec<Value>> {
    let (b, [operand, indices]) = (l.b, l.operands(op));
    let (whole, index_sizes, rank) = (b.sizes(operand), b.sizes(indices), op.result(0).ty().rank());

    // The result's dimension for each one of the indices but the index vector, and for each one of
    // the operand.
    let mut batch_dims = other_dims(rank, &[&dims.offset_dims]).into_iter();
    let of_indices: Vec<_> = (0..index_sizes.len())
        .map(|dim| (dim != dims.index_vector_dim).then(|| batch_dims.next())?)
        .collect();
    let mut of_operand = vec![None; whole.len()];
    let mut sizes = vec![Size::Static(0); rank];
    for (&size, &dim) in index_sizes.iter().zip(&of_indices) {
        match dim {
            Some(dim) => sizes[dim] = size,
            None => _ = l.agree(op, size, (dims.start_index_map.len() as i64).into())?,
        }
    }
    let sliced = other_dims(
        whole.len(),
        &[&dims.collapsed_slice_dims, &dims.operand_batching_dims],
    );
    for (&operand_dim, &dim) in sliced.iter().zip(&dims.offset_dims) {
        l.at_most(
            op,
            0.into(),
            slice[operand_dim],
            "a size of {1} is negative",
        )?;
        must_fit(l, op, slice[operand_dim], whole[operand_dim])?;
        (of_operand[operand_dim], sizes[dim]) = (Some(dim), slice[operand_dim]);
    }
    for (&operand_dim, &dim) in dims
        .operand_batching_dims
        .iter()
        .zip(&dims.start_indices_batching_dims)
    {
        l.agree(op, whole[operand_dim], index_sizes[dim])?;
        of_operand[operand_dim] = of_indices[dim];
    }
    if whole.contains(&0.into()) {
        return Ok(vec![
            b.splat(b.int_of(operand.ty().element(), 0).value, &sizes),
        ]);
    }
    let has_one_window = of_indices.iter().all(Option::is_none)
        && (dims.collapsed_slice_dims.iter()).all(|&dim| slice[dim] == Size::Static(1));
    if has_one_window && operand.ty().static_shape().is_none() {
        return Ok(vec![b.reshape(window(l, op, dims, slice)?, &sizes)]);
    }
    let mut may_be_empty = Vec::new();
    for &operand_dim in dims
        .collapsed_slice_dims
        .iter()
        .filter(|&&operand_dim| whole[operand_dim].as_static().is_none())
    {
        let count = Size::product(b, &sizes);
        let has_elements = whole[operand_dim].scalar(b).gt(0) | count.scalar(b).eq(0);
        l.check(
            op,
            has_elements,
            "{0} elements cannot be gathered from a dimension of size {1}",
            [count, whole[operand_dim]],
        );
        may_be_empty.push(whole[operand_dim]);
    }

    let component = |at: usize| {
        let index = of_indices
            .iter()
            .map(|dim| dim.map_or(Affine::Constant(at as i64), Affine::Dim));
        (indices, AffineMap::new(rank, index))
    };
    let last = |&operand_dim: &usize| {
        whole[operand_dim].minus(
            b,
            if sliced.contains(&operand_dim) {
                slice[operand_dim]
            } else {
                1.into()
            },
        )
    };
    let lasts: Vec<_> = dims.start_index_map.iter().map(last).collect();
    Ok(b.compute(
        (0..lasts.len()).map(component).collect(),
        &sizes,
        &[operand.ty().element()],
        |starts| {
            let index = |operand_dim: usize| {
                let at = dims
                    .start_index_map
                    .iter()
                    .position(|&dim| dim == operand_dim);
                let start = at.map_or(0.into(), |at| {
                    l.clamp_index(typed(b, starts[at], op.operand(1)), lasts[at])
                });
                of_operand[operand_dim]
                    .map_or(start, |dim| start.plus(b, b.loop_index(dim)))
                    .scalar(b)
                    .value
            };
            let index: Vec<_> = (0..whole.len()).map(index).collect();
            let read = || vec![b.extract(operand, &index).value];
            // The result is empty if the operand is, but a kernel may hoist this read out of the
            // loop that does not run.
            match may_be_empty
                .iter()
                .map(|size| size.scalar(b).gt(0))
                .reduce(|all, condition| all & condition)
            {
                Some(exists) => b.if_else(exists.value, read, || {
                    vec![b.int_of(operand.ty().element(), 0).value]
                }),
                None => read(),
            }
        },
    ))
}

/// The only window of a gather, as a slice. Where sizes are dynamic, exporters spell `x[:, 0]` as a
/// gather, and a slice tells later passes which part of `x` is needed.
fn window(l: &Lowering, op: Op, dims: &GatherDims, sizes: &[Size]) -> Result<Value> {
    let (b, [operand, indices]) = (l.b, l.operands(op));
    for &dim in &dims.collapsed_slice_dims {
        must_fit(l, op, 1.into(), b.size(operand, dim))?;
    }
    let mut offsets = vec![Size::Static(0); sizes.len()];
    for (at, &dim) in dims.start_index_map.iter().enumerate() {
        let place = vec![at as i64; indices.ty().rank()];
        let start = typed(b, l.element(&l.get(op.operand(1)), &place), op.operand(1));
        offsets[dim] = l.clamp_index(start, b.size(operand, dim).minus(b, sizes[dim]));
    }
    Ok(cut(l, operand, Slice::new(offsets, sizes.to_vec())))
}
