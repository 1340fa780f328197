//! Constraints of ops that read or write at computed positions.

use super::Check;
use super::agreement::*;
use super::dynamic::per_dimension_operand;
use super::region::{reducer, scalar};
use super::shape::moves;
use crate::dialect::{GatherDims, OpAttrs, ScatterDims};
use tenon_mlir::{Dim, Op, Type};

pub(crate) fn dynamic_slice(op: Op) -> Check {
    let operand = op.operand(0).ty();
    starts(op, 1)?;
    let sizes = known(&per_dimension(op, "slice_sizes", operand)?);
    fits_in("the slice", &sizes, operand)?;
    moves(op, &sizes)
}

pub(crate) fn dynamic_update_slice(op: Op) -> Check {
    let [operand, update] = operands(op);
    starts(op, 2)?;
    common_element("the operand and the update", &[operand, update])?;
    fits_in("the update", &update.shape(), operand)?;
    moves(op, &operand.shape())
}

fn starts(op: Op, first: usize) -> Check {
    let (operand, starts) = (op.operand(0).ty(), types_of(&op.operands()[first..]));
    ensure!(
        starts.len() == operand.rank(),
        "has {} start indices, but {operand} has rank {}",
        starts.len(),
        operand.rank()
    );
    common_element("the start indices", &starts)
}

fn fits_in(what: &str, window: &[Dim], operand: Type) -> Check {
    let within = |(part, whole): (&Dim, Dim)| {
        part.is_none_or(|part| 0 <= part && whole.is_none_or(|whole| part <= whole))
    };
    let fits = window.len() == operand.rank() && window.iter().zip(operand.shape()).all(within);
    ensure!(
        fits,
        "{what} has shape {}, which does not fit in {operand}",
        Shown(window)
    );
    Ok(())
}

/// What a gather and a scatter share: indices into an operand, and a tensor of the windows at those
/// indices. Each list comes with its name in the op's attribute.
struct Windows<'d> {
    /// The dimensions of the windows' tensor that run within a window.
    window: (&'d str, &'d [usize]),
    /// The operand's dimensions that a window lacks.
    collapsed: (&'d str, &'d [usize]),
    operand_batching: (&'d str, &'d [usize]),
    indices_batching: (&'d str, &'d [usize]),
    index_map: (&'d str, &'d [usize]),
    index_vector_dim: usize,
}

impl Windows<'_> {
    /// Checks the dimension numbers, and gives the shape of the windows' tensor for these sizes
    /// along the operand.
    fn shape(&self, operand: Type, indices: Type, sizes: &[Dim]) -> Check<Vec<Dim>> {
        let (rank, vector) = (operand.rank(), self.index_vector_dim);
        ensure!(
            vector <= indices.rank(),
            "index_vector_dim is {vector}, but the indices {indices} have rank {}",
            indices.rank()
        );
        let mut batch = indices.shape();
        let length = if vector < batch.len() {
            batch.remove(vector)
        } else {
            Some(1)
        };
        let (name, map) = self.index_map;
        ensure!(
            sizes_agree(length, Some(map.len() as i64)),
            "{name} is {map:?}, but an index has {} entries",
            size_text(length)
        );

        for (name, dims) in [self.window, self.collapsed, self.operand_batching] {
            ensure!(dims.is_sorted(), "{name} must be sorted, but is {dims:?}");
        }
        distinct_dims(
            self.window.0,
            self.window.1,
            batch.len() + self.window.1.len(),
        )?;
        for (name, dims) in [self.collapsed, self.index_map] {
            let (batching_name, batching) = self.operand_batching;
            distinct_dims(
                &format!("{name} and {batching_name}"),
                &[dims, batching].concat(),
                rank,
            )?;
        }
        let parts = [self.window, self.collapsed, self.operand_batching];
        if parts.iter().map(|(_, dims)| dims.len()).sum::<usize>() != rank {
            let [window, collapsed, batching] =
                parts.map(|(name, dims)| format!("{name} {dims:?}"));
            return Err(format!(
                "{window}, {collapsed} and {batching} must together be as many as {operand} has dimensions"
            )
            .into());
        }
        self.batches(operand, indices)?;

        let mut window = (0..rank)
            .filter(|dim| !self.lacks(*dim))
            .map(|dim| sizes[dim]);
        let (total, mut batch) = (batch.len() + self.window.1.len(), batch.into_iter());
        Ok((0..total)
            .map(|dim| {
                if self.window.1.contains(&dim) {
                    window.next()
                } else {
                    batch.next()
                }
                .flatten()
            })
            .collect())
    }

    fn batches(&self, operand: Type, indices: Type) -> Check {
        let ((operand_name, operand_dims), (name, dims)) =
            (self.operand_batching, self.indices_batching);
        distinct_dims(name, dims, indices.rank())?;
        ensure!(
            !dims.contains(&self.index_vector_dim),
            "{name} {dims:?} include index_vector_dim {}",
            self.index_vector_dim
        );
        ensure!(
            operand_dims.len() == dims.len(),
            "{operand_name} {operand_dims:?} and {name} {dims:?} must be equally many"
        );
        for (&a, &b) in operand_dims.iter().zip(dims) {
            let fits = sizes_agree(operand.shape()[a], indices.shape()[b]);
            ensure!(
                fits,
                "the batching dimensions {a} of {operand} and {b} of {indices} differ in size"
            );
        }
        Ok(())
    }

    /// Whether a window lacks this dimension of the operand.
    fn lacks(&self, dim: usize) -> bool {
        self.collapsed.1.contains(&dim) || self.operand_batching.1.contains(&dim)
    }
}

pub(crate) fn gather(op: Op) -> Check {
    gathers(
        op,
        &known(&per_dimension(op, "slice_sizes", op.operand(0).ty())?),
    )
}

pub(crate) fn dynamic_gather(op: Op) -> Check {
    let operand = op.operand(0).ty();
    gathers(
        op,
        &per_dimension_operand(op, 2, operand)?
            .map_or(vec![None; operand.rank()], |sizes| known(&sizes)),
    )
}

fn gathers(op: Op, sizes: &[Dim]) -> Check {
    let ([operand, indices], dims) = (operands(op), GatherDims::of(op)?);
    let windows = Windows {
        window: ("offset_dims", &dims.offset_dims),
        collapsed: ("collapsed_slice_dims", &dims.collapsed_slice_dims),
        operand_batching: ("operand_batching_dims", &dims.operand_batching_dims),
        indices_batching: (
            "start_indices_batching_dims",
            &dims.start_indices_batching_dims,
        ),
        index_map: ("start_index_map", &dims.start_index_map),
        index_vector_dim: dims.index_vector_dim,
    };
    let shape = windows.shape(operand, indices, sizes)?;
    fits_in("a slice", sizes, operand)?;
    for (dim, &size) in sizes.iter().enumerate() {
        let fits = !windows.lacks(dim) || size <= Some(1);
        ensure!(
            fits,
            "dimension {dim} is collapsed or batched, so its slice size must be at most 1, but is {}",
            size_text(size)
        );
    }
    moves(op, &shape)
}

pub(crate) fn scatter(op: Op) -> Check {
    let (types, dims) = (types_of(&op.operands()), ScatterDims::of(op)?);
    let count = types.len() / 2;
    ensure!(count > 0, "needs at least one input");
    let (inputs, indices, updates) = (&types[..count], types[count], &types[count + 1..]);
    let shape = common_shape("the inputs", inputs)?;
    let update = updates[0]
        .element()
        .tensor(&common_shape("the updates", updates)?);
    let input = inputs[0].element().tensor(&shape);
    let windows = Windows {
        window: ("update_window_dims", &dims.update_window_dims),
        collapsed: ("inserted_window_dims", &dims.inserted_window_dims),
        operand_batching: ("input_batching_dims", &dims.input_batching_dims),
        indices_batching: (
            "scatter_indices_batching_dims",
            &dims.scatter_indices_batching_dims,
        ),
        index_map: (
            "scatter_dims_to_operand_dims",
            &dims.scatter_dims_to_operand_dims,
        ),
        index_vector_dim: dims.index_vector_dim,
    };
    has_shape(
        "an update",
        update,
        &windows.shape(input, indices, &vec![None; shape.len()])?,
    )?;
    let mut sizes = dims
        .update_window_dims
        .iter()
        .map(|&dim| update.shape()[dim]);
    let window: Vec<_> = (0..shape.len())
        .map(|dim| {
            if windows.lacks(dim) {
                None
            } else {
                sizes.next().flatten()
            }
        })
        .collect();
    fits_in("an update's window", &window, input)?;
    for (&input, &update) in inputs.iter().zip(updates) {
        common_element("an input and its update", &[input, update])?;
    }
    let scalars: Vec<_> = inputs.iter().copied().map(scalar).collect();
    gives_each(op, &shape, &reducer(op.body(0), inputs, &scalars, &[])?)
}

pub(crate) fn torch_index_select(op: Op) -> Check {
    let [operand, index] = operands(op);
    ensure!(
        index.element().is_integer(),
        "the index must hold integers, but is {index}"
    );
    let from_end = |value: i64, ty: Type| {
        if value < 0 {
            value + ty.rank() as i64
        } else {
            value
        }
    };
    let (dim, batch) = (
        from_end(op.int("dim")?, operand),
        from_end(op.int("batch_dims")?, index),
    );
    let fits =
        0 <= batch && batch <= dim && dim < operand.rank() as i64 && batch <= index.rank() as i64;
    ensure!(
        fits,
        "cannot select along dimension {dim} of {operand} with {batch} batch dimensions of {index}"
    );
    let (dim, shape) = (dim as usize, operand.shape());
    moves(
        op,
        &[
            &shape[..dim],
            &index.shape()[batch as usize..],
            &shape[dim + 1..],
        ]
        .concat(),
    )
}
