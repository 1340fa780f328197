//! Gathers and scatters of the rows of a tensor `[batch, rows, channels]`.
//!
//! The specification leaves an index out of range open. Here it is clamped.

use crate::lowering::Lowering;
use tenon_plugin::ir::{Scatter, Size, Tensors};
use tenon_plugin::mlir::{AffineMap, Builder, Result, Scalar, Value};

pub fn gather(l: &Lowering) -> Result<Value> {
    let (b, values, indices) = (l.b, l.operand_of_rank(0, 3)?, read_indices(l)?);
    let batch = l.agree(b.size(values, 0), b.size(indices, 0))?;
    let (rows, sizes) = (
        b.size(values, 1),
        [batch, b.size(indices, 1), b.size(values, 2)],
    );
    let gathered = b.compute(
        vec![(indices, AffineMap::select(3, 0..2))],
        &sizes,
        &[values.ty().element()],
        |index| {
            let place = [b.loop_index(0), clamped(b, index[0], rows), b.loop_index(2)];
            vec![b.extract(values, &place.map(|at| at.value)).value]
        },
    );
    Ok(gathered[0])
}

/// Where an index repeats, which the specification forbids, the last update stays.
pub fn scatter(l: &Lowering) -> Result<Value> {
    let (b, values, indices, updates) = (
        l.b,
        l.operand_of_rank(0, 3)?,
        read_indices(l)?,
        l.operand_of_rank(2, 3)?,
    );
    l.require_same_element(&[values, updates])?;
    let batch = l.agree(
        l.agree(b.size(values, 0), b.size(indices, 0))?,
        b.size(updates, 0),
    )?;
    let updates_per_batch = l.agree(b.size(indices, 1), b.size(updates, 1))?;
    let (rows, channels) = (
        b.size(values, 1),
        l.agree(b.size(values, 2), b.size(updates, 2))?,
    );

    // The core's scatter takes a list of windows, each with its start: here the batch and the row.
    let fits_32_bits = |size: Size| size.as_static().is_some_and(|size| size <= i32::MAX.into());
    let start_type = b.int(if fits_32_bits(batch) && fits_32_bits(rows) {
        32
    } else {
        64
    });
    let sizes = [batch, updates_per_batch, 2.into()];
    let starts = b.compute(
        vec![(indices, AffineMap::select(3, 0..2))],
        &sizes,
        &[start_type],
        |index| {
            vec![
                b.loop_index(2)
                    .eq(0)
                    .select(b.loop_index(0), clamped(b, index[0], rows))
                    .to(start_type)
                    .value,
            ]
        },
    );
    let count = batch.times(b, updates_per_batch);
    let scatter = Scatter {
        destinations: vec![l.with_sizes(values, &[batch, rows, channels])],
        indices: b.reshape(starts[0], &[count, 2.into()]),
        updates: vec![b.reshape(updates, &[count, 1.into(), 1.into(), channels])],
        dims: vec![0, 1],
    };
    Ok(scatter.build(b, |_, new| new.to_vec())[0])
}

fn read_indices(l: &Lowering) -> Result<Value> {
    let indices = l.operand_of_rank(1, 2)?;
    let element = indices.ty().element();
    if element.is_integer() {
        Ok(indices)
    } else {
        Err(l.invalid(format!("indices cannot be of the type {element}")))
    }
}

fn clamped(b: &Builder, index: Value, rows: Size) -> Scalar<'_> {
    b.scalar(index)
        .to(b.index())
        .min(rows.minus(b, 1).scalar(b))
        .max(0)
}
