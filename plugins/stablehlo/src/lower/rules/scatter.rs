//! Scatters, brought into the core's form: one row of indices and one window of full rank for each
//! update.

use super::layout::counting;
use super::other_dims;
use super::slice::{cut, paste};
use crate::dialect::ScatterDims;
use crate::lower::lowering::Lowering;
use crate::lower::sizes::constant_number;
use crate::lower::values::{indices, typed};
use tenon_ir::{FEW_COLLISIONS, Scatter, Size, Slice, Tensors};
use tenon_mlir::{AffineMap, Attr, Op, Result, Value};

pub fn scatter(l: &Lowering, op: Op) -> Result<Vec<Value>> {
    let (b, dims, count) = (l.b, ScatterDims::of(op)?, op.result_count());
    let promoted = |first: usize| -> Vec<Value> {
        (0..count)
            .map(|at| l.tensor_of(op.operand(first + at), op.result(at).ty().element()))
            .collect()
    };
    let (destinations, whole) = l.alike(op, &promoted(0))?;
    let (updates, update_sizes) = l.alike(op, &promoted(count + 1))?;
    if update_sizes.contains(&0.into()) {
        return Ok(destinations);
    }

    let mut window = vec![Size::Static(1); whole.len()];
    let windowed = other_dims(
        whole.len(),
        &[&dims.inserted_window_dims, &dims.input_batching_dims],
    );
    windowed
        .iter()
        .zip(&dims.update_window_dims)
        .for_each(|(&operand_dim, &dim)| window[operand_dim] = update_sizes[dim]);
    let scattered = other_dims(update_sizes.len(), &[&dims.update_window_dims]);
    let places: Vec<_> = scattered.iter().map(|&dim| update_sizes[dim]).collect();
    let rows = Size::product(b, &places);
    let order = [scattered, dims.update_window_dims.clone()].concat();
    let shaped = |sizes: &[Size]| {
        updates
            .iter()
            .map(|&update| b.reshape(b.transpose(update, &order), sizes))
            .collect()
    };
    let combine = |old: &[Value], new: &[Value]| l.body(op.body(0), &[old, new].concat());

    if let Some(slice) = fixed_box(l, op, &dims, &whole, &window).filter(|_| rows == 1.into()) {
        let updates: Vec<_> = shaped(&window);
        let combined = if op.body(0).yielded() == op.body(0).args()[count..] {
            updates
        } else {
            let old = destinations
                .iter()
                .map(|&destination| cut(l, destination, slice.clone()));
            let inputs = old
                .chain(updates)
                .map(|tensor| (tensor, AffineMap::identity(window.len())))
                .collect();
            let elements: Vec<_> = destinations
                .iter()
                .map(|destination| destination.ty().element())
                .collect();
            b.compute(inputs, &window, &elements, |elements| {
                combine(&elements[..count], &elements[count..])
            })
        };
        return Ok(combined
            .into_iter()
            .zip(destinations)
            .map(|(new, old)| paste(l, new, old, &slice))
            .collect());
    }

    let columns = [
        &dims.scatter_dims_to_operand_dims[..],
        &dims.input_batching_dims,
    ]
    .concat();
    let indices = b.reshape(
        index_rows(l, op, &dims, &places)?,
        &[rows, (columns.len() as i64).into()],
    );
    let indices = drop_straddling(
        l,
        indices,
        &dims.scatter_dims_to_operand_dims,
        &whole,
        &window,
    );
    let updates = shaped(&[&[rows], &window[..]].concat());
    let results = Scatter {
        destinations,
        indices,
        updates,
        dims: columns,
    }
    .build(b, combine);
    if op.attr("unique_indices").and_then(Attr::as_bool) == Some(true) {
        vouch_for_few_collisions(results[0]);
    }
    Ok(results)
}

/// Marks the scatter that gives `result`.
pub fn vouch_for_few_collisions(result: Value) {
    let scatter = result.producer().expect("it is a scatter's result");
    scatter.set_attr(FEW_COLLISIONS, scatter.ctx().unit_attr());
}

/// A window that is partly outside is dropped whole, as XLA does and JAX promises. The core skips
/// single elements, so such a window is moved to end just before the destination. The first columns
/// of `indices` are starts along `dims`.
fn drop_straddling(
    l: &Lowering,
    indices: Value,
    dims: &[usize],
    whole: &[Size],
    window: &[Size],
) -> Value {
    let b = l.b;
    let wide: Vec<_> = dims
        .iter()
        .copied()
        .enumerate()
        .filter(|&(_, dim)| window[dim] != 1.into())
        .collect();
    if wide.is_empty() {
        return indices;
    }
    b.map(&[indices], b.int(64), |start| {
        let start = b.scalar(start[0]).to(b.int(64));
        let moved = wide.iter().fold(start, |moved, &(column, dim)| {
            let [size, len] = [whole[dim], window[dim]].map(|size| size.scalar(b).to(b.int(64)));
            let leaves = start.lt(0) | start.gt(size - len);
            (b.loop_index(1).eq(column as i64) & leaves).select(-len, moved)
        });
        moved.value
    })
}

/// The box that the first index vector selects, if that is a constant and the box is inside the
/// destinations.
fn fixed_box(
    l: &Lowering,
    op: Op,
    dims: &ScatterDims,
    whole: &[Size],
    window: &[Size],
) -> Option<Slice> {
    let source = op.operand(op.result_count());
    let starts = Some(l.get(source)).filter(|starts| starts.is_on_host())?;
    let shape = starts.static_shape().filter(|shape| {
        shape.iter().product::<i64>() == dims.scatter_dims_to_operand_dims.len() as i64
    })?;
    let mut offsets = vec![0; whole.len()];
    for (index, &dim) in indices(&shape).zip(&dims.scatter_dims_to_operand_dims) {
        offsets[dim] = constant_number(typed(l.b, l.element(&starts, &index), source))?;
    }
    for (dim, offset) in offsets.iter().enumerate() {
        (0..=whole[dim].as_static()? - window[dim].as_static()?)
            .contains(offset)
            .then_some(())?;
    }
    Some(Slice::new(
        tenon_ir::static_sizes(&offsets),
        window.to_vec(),
    ))
}

/// Signed indices with the sizes `places` and then the index vector, to which the place in the
/// batch is added.
fn index_rows(l: &Lowering, op: Op, dims: &ScatterDims, places: &[Size]) -> Result<Value> {
    let (b, source) = (l.b, op.operand(op.result_count()));
    let (mut indices, element) = (l.tensor(source), source.ty().element());
    let (rank, width) = (
        indices.ty().rank(),
        dims.scatter_dims_to_operand_dims.len() as i64,
    );
    if dims.index_vector_dim < rank {
        let order = [
            other_dims(rank, &[&[dims.index_vector_dim]]),
            vec![dims.index_vector_dim],
        ]
        .concat();
        indices = b.transpose(indices, &order);
    }
    let sizes = [places, &[width.into()]].concat();
    for (index_size, &size) in b.sizes(indices).into_iter().zip(&sizes) {
        l.agree(op, index_size, size)?;
    }
    indices = b.reshape(indices, &sizes);

    let batch: Vec<_> = dims
        .scatter_indices_batching_dims
        .iter()
        .map(|&dim| dim - usize::from(dim > dims.index_vector_dim))
        .collect();
    let is_short = |&dim: &usize| {
        places[dim]
            .as_static()
            .is_some_and(|size| size <= i32::MAX.into())
    };
    let fits_32_bits =
        element.bits() <= Some(32 - u32::from(element.is_unsigned())) && batch.iter().all(is_short);
    let ty = b.int(if fits_32_bits { 32 } else { 64 });
    if element != ty && width > 0 {
        indices = b.map(&[indices], ty, |index| {
            let index = typed(b, index[0], source);
            // An unsigned index that would turn negative is far outside, and so is this.
            if index.is_unsigned() && index.bits() == 64 {
                index.min(1i64 << 62).value
            } else {
                index.to(ty).value
            }
        });
    }
    let column = |&dim: &usize| counting(b, ty, &[places, &[1.into()]].concat(), dim);
    let columns: Vec<_> = (width > 0)
        .then_some(indices)
        .into_iter()
        .chain(batch.iter().map(column))
        .collect();
    Ok(if columns.is_empty() {
        b.empty(ty, &sizes)
    } else {
        b.concat(&columns, places.len())
    })
}
