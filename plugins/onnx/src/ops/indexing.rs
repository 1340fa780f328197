//! Gathers and scatters. An index that is out of range fails the call.

use super::prelude::*;

/// An input of integers.
pub fn indices<'g>(n: &Node<'g>, position: usize) -> Result<Tensor<'g>> {
    let indices = n.input(position)?;
    ensure!(
        indices.element().is_integer(),
        "indices cannot be {}",
        indices.element().name()
    );
    Ok(indices)
}

pub fn gather<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    let x = n.input(0)?;
    let axis = n.axis(0, x.rank())?;
    Ok(x.take(axis, indices(n, 1)?.checked_indices(x.size(axis))))
}

/// The data, the axis and the checked indices of an op on single elements.
fn elements<'g>(n: &Node<'g>) -> Result<(Tensor<'g>, usize, Tensor<'g>)> {
    let (x, indices) = (n.input(0)?, indices(n, 1)?);
    let axis = n.axis(0, x.rank())?;
    ensure!(
        indices.rank() == x.rank(),
        "the indices must have the rank {}",
        x.rank()
    );
    for other in (0..x.rank()).filter(|&other| other != axis) {
        let message = "the indices have a size of {0}, where the data has only {1}";
        indices.size(other).require_at_most(x.size(other), message);
    }
    Ok((x, axis, indices.checked_indices(x.size(axis))))
}

pub fn gather_elements<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    let (x, axis, indices) = elements(n)?;
    let others = (0..x.rank()).filter(|&other| other != axis);
    let part = others.fold(x, |x, other| x.slice(other, 0, indices.size(other)));
    Ok(part.take_along(axis, indices))
}

pub fn scatter_elements<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    let (x, axis, indices) = elements(n)?;
    let updates = n.ranked(2, x.rank()..=x.rank())?;
    let part = |other| {
        if other == axis {
            indices
        } else {
            indices.positions(other)
        }
    };
    let tuples = Tensor::tuples(&(0..x.rank()).map(part).collect::<Vec<_>>());
    scatter(n, x, x.rank(), tuples, updates)
}

/// The length of the tuples in input 1, and those tuples, checked against `sizes`.
fn tuples<'g>(n: &Node<'g>, sizes: &[Dim<'g>]) -> Result<(usize, Tensor<'g>)> {
    let (last, tuples) = (n.ranked(1, 1..)?.rank() - 1, indices(n, 1)?);
    let Some(depth) = tuples.size(last).as_int().map(|depth| depth as usize) else {
        unsupported!("the last size of the indices must be known when compiling");
    };
    ensure!(
        depth <= sizes.len(),
        "the indices are tuples of {depth}, for {} axes",
        sizes.len()
    );
    let checked = |at: usize| tuples.at(last, at as i64).checked_indices(sizes[at]);
    Ok(match depth {
        0 => (0, tuples),
        _ => (
            depth,
            Tensor::tuples(&(0..depth).map(checked).collect::<Vec<_>>()),
        ),
    })
}

pub fn gather_nd<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    let (x, batch) = (n.input(0)?, n.int("batch_dims").unwrap_or(0));
    let most = x.rank().min(n.input(1)?.rank()) as i64;
    ensure!((0..most).contains(&batch), "'batch_dims' cannot be {batch}");
    let batch = batch as usize;
    let (depth, tuples) = tuples(n, &x.shape()[batch..])?;
    (0..batch).for_each(|axis| _ = tuples.size(axis).agree(x.size(axis)));
    Ok(x.take_tuples(batch, depth, tuples))
}

pub fn scatter_nd<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    let x = n.input(0)?;
    let (depth, tuples) = tuples(n, &x.shape())?;
    let rank = tuples.rank() - 1 + x.rank() - depth;
    scatter(n, x, depth, tuples, n.ranked(2, rank..=rank)?)
}

/// Scatters with the node's `reduction`.
fn scatter<'g>(
    n: &Node<'g>,
    x: Tensor<'g>,
    depth: usize,
    tuples: Tensor<'g>,
    updates: Tensor<'g>,
) -> Result<Tensor<'g>> {
    let combiner = match n.choice("reduction", &["none", "add", "mul", "max", "min", "mean"])? {
        "none" => Combiner::Replace,
        "add" => Combiner::Add,
        "mul" => Combiner::Multiply,
        "max" => Combiner::Max,
        "min" => Combiner::Min,
        _ => {
            let wide = match x.element() {
                element if element.is_signed() => I64,
                element if element.is_integer() => U64,
                element => element.widened(),
            };
            let sum = |x: Tensor<'g>, updates| x.scatter(depth, tuples, updates, Combiner::Add);
            let ones = |like: Tensor<'g>| n.b.scalar(I64, 1.0).broadcast_to(&like.shape());
            let (total, count) = (
                sum(x.to(wide), updates.to(wide)),
                sum(ones(x), ones(updates)).to(wide),
            );
            // A mean of integers is rounded down.
            let total = if wide == I64 {
                total - total.modulo(count)
            } else {
                total
            };
            return Ok((total / count).to(x.element()));
        }
    };
    Ok(x.scatter(depth, tuples, updates, combiner))
}

pub fn tensor_scatter<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    let cache = n.ranked(0, 2..)?;
    let (axis, update) = (
        n.axis(-2, cache.rank())?,
        n.ranked(1, cache.rank()..=cache.rank())?,
    );
    ensure!(axis > 0, "the axis cannot be that of the batch");
    let starts = n
        .optional_ranked(2, 1..=1)?
        .unwrap_or(n.b.zeros(I64, &[cache.size(0)]));
    let mut slots = starts.to(I64).unsqueeze(1) + n.b.iota(update.size(axis));
    if n.choice("mode", &["linear", "circular"])? == "circular" {
        slots = slots.modulo(cache.size(axis));
    }
    slots.require_within(n.b.dim(0), cache.size(axis));
    Ok(write_slots(cache, axis, slots, update))
}

/// Writes `update` along `axis` of a cache, at the `slots` of each sample, `[batch, count]`.
pub fn write_slots<'g>(
    cache: Tensor<'g>,
    axis: usize,
    slots: Tensor<'g>,
    update: Tensor<'g>,
) -> Tensor<'g> {
    let b = cache.builder();
    (0..axis).for_each(|other| _ = update.size(other).agree(cache.size(other)));
    let mut parts: Vec<_> = (0..axis)
        .map(|at| b.iota(cache.size(at)).along(at, axis + 1))
        .collect();
    parts.push(slots.regroup(1..1, &vec![b.dim(1); axis - 1]));
    cache.scatter(axis + 1, Tensor::tuples(&parts), update, Combiner::Replace)
}

pub fn reverse_sequence<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    let (x, lengths) = (n.ranked(0, 2..)?, n.ranked(1, 1..=1)?.to(I64));
    let axes = [
        n.int("time_axis").unwrap_or(0),
        n.int("batch_axis").unwrap_or(1),
    ];
    let axes = axes_in(&axes, x.rank())?;
    let (time, batch) = (axes[0], axes[1]);
    lengths.size(0).agree(x.size(batch));
    lengths.require_within(n.b.dim(0), x.size(time) + 1);
    let (steps, lengths) = (x.positions(time), lengths.along(batch, x.rank()));
    let sources = steps.lt(lengths).select(lengths - 1 - steps, steps);
    Ok(x.take_along(time, sources.broadcast_to(&x.shape())))
}
