//! Ops that pick elements by their values.

use super::prelude::*;
use crate::build::Step;

/// Each element of a slice is a key of the sort that finds equal slices.
const MAX_UNIQUE_SLICE: i64 = 256;

pub fn non_zero<'g>(n: &Node<'g>, x: Tensor<'g>) -> Tensor<'g> {
    let positions = x.flatten().to(I1).true_positions();
    match x.rank() {
        0 => n.b.zeros(I64, &[n.b.dim(0), positions.size(0)]),
        _ => Tensor::stack(&unravel(positions, &x.shape()), 0),
    }
}

/// The index along each axis, of positions in row-major order.
fn unravel<'g>(positions: Tensor<'g>, shape: &[Dim<'g>]) -> Vec<Tensor<'g>> {
    let index = |axis: usize| {
        let steps = positions / positions.builder().product(&shape[axis + 1..]);
        if axis == 0 {
            steps
        } else {
            steps.zip("remainder", shape[axis])
        }
    };
    (0..shape.len()).map(index).collect()
}

/// The first input and the node's `axis`, or all its elements in a row if there is none.
fn along_axis<'g>(n: &Node<'g>) -> Result<(Tensor<'g>, usize)> {
    let x = n.input(0)?;
    Ok(match n.int("axis") {
        Some(axis) => (x, axis_in(axis, x.rank())?),
        None => (x.flatten(), 0),
    })
}

pub fn compress<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    let ((x, axis), condition) = (along_axis(n)?, n.ranked(1, 1..=1)?.to(I1));
    let condition = condition.slice(0, 0, condition.size(0).min(x.size(axis)));
    Ok(x.take(axis, condition.true_positions()))
}

pub fn top_k<'g>(n: &Node<'g>) -> Result<Vec<Tensor<'g>>> {
    let (b, x, largest) = (n.b, n.input(0)?, n.flag_or_true("largest"));
    let (axis, last) = (n.axis(-1, x.rank())?, x.rank() - 1);
    let k = match n.int("k") {
        Some(k) => b.dim(k),
        None => n.scalar(1)?.to_dim(),
    };
    let k = k.as_size();
    k.require_at_most(x.size(axis), "k is {0}, and the axis has only {1} elements");
    let Some(count @ 1..) = k.as_int().filter(|_| largest) else {
        let sorted = Tensor::sort(&[x, x.positions(axis)], 1, axis, largest);
        return Ok(sorted
            .into_iter()
            .map(|all| all.slice(axis, 0, k))
            .collect());
    };
    // CHLO orders floats by their bits, so both zeros and all NaNs must look alike.
    let keys = match x.element().is_float() {
        true => x
            .is_nan()
            .select(x.like(f64::NAN), x.eq(0).select(x.like(0), x)),
        false => x,
    };
    let keys = keys.move_axis(axis, last);
    let shape = keys.shape_with(last, k);
    let op = b.op("chlo.top_k").operands(&[keys]).attribute("k", count);
    let positions = op.results(&[(x.element(), &shape), (I32, &shape)])[1].move_axis(last, axis);
    let range = [b.dim(0), x.size(axis) - 1];
    Ok(vec![
        x.take_along(axis, positions),
        positions.to(I64).with_range(Some(range)),
    ])
}

pub fn unique<'g>(n: &Node<'g>) -> Result<Vec<Tensor<'g>>> {
    let (b, (x, axis)) = (n.b, along_axis(n)?);
    let (size, rows) = (x.size(axis), x.move_axis(axis, 0).merge(1..x.rank()));
    let Some(width @ 1..=MAX_UNIQUE_SLICE) = rows.size(1).as_int() else {
        unsupported!("its slices must have a fixed number of 1 to {MAX_UNIQUE_SLICE} elements");
    };
    let mut columns: Vec<_> = (0..width).map(|column| rows.at(1, column)).collect();
    columns.push(b.iota(size));
    let order = Tensor::sort(&columns, width as usize, 0, false)[width as usize];

    // In that order, each run of equal rows starts with the first of them.
    let (sorted, steps) = (rows.take(0, order), b.iota(size));
    let changes = sorted
        .ne(sorted.take(0, steps - 1))
        .reduce(Combiner::Max, &[1]);
    let starts_run = changes | steps.eq(0);
    let starts = starts_run.true_positions();
    let (runs, total) = (starts.size(0), b.vector(&[size]));
    let mut counts = Tensor::concat(&[starts, total], 0).slice(0, 1, runs + 1) - starts;
    let mut firsts = order.take(0, starts);
    let mut run_of = starts_run.to(I64).running(Combiner::Add, 0, false) - 1;
    if !n.flag_or_true("sorted") {
        let by_first = Tensor::sort(&[firsts, counts, b.iota(runs)], 1, 0, false);
        (firsts, counts) = (by_first[0], by_first[1]);
        run_of = permute(by_first[2], b.iota(runs)).take(0, run_of);
    }
    Ok(vec![
        x.take(axis, firsts),
        firsts,
        permute(order, run_of),
        counts,
    ])
}

/// Puts each value at its place, where the places are a permutation.
fn permute<'g>(places: Tensor<'g>, values: Tensor<'g>) -> Tensor<'g> {
    let zeros = values.builder().zeros(values.element(), &values.shape());
    zeros.scatter(1, places.unsqueeze(1), values, Combiner::Replace)
}

/// Each trip of a loop picks the best box that is left, in all images and classes at once, and
/// drops those that overlap it.
pub fn non_max_suppression<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    let (b, boxes, scores) = (n.b, n.ranked(0, 3..=3)?, n.ranked(1, 3..=3)?);
    boxes.size(0).agree(scores.size(0));
    let count = boxes.size(1).agree(scores.size(2));
    boxes.size(2).agree(4);
    let most = n
        .optional_scalar(2)
        .map_or(b.dim(0), Tensor::to_dim)
        .min(count);
    let most_overlap = n.optional_scalar(3).unwrap_or(boxes.like(0));
    let candidates = n
        .optional_scalar(4)
        .map_or(!scores.is_nan(), |least| scores.gt(least));

    // Both ends of each box along each of two axes, as `[batch, 1, boxes]`.
    let ends = [0, 1].map(|axis| {
        let [first, second] = [axis, axis + 2].map(|at| boxes.at(2, at).unsqueeze(1));
        match n.flag("center_point_box") {
            true => [first - second / 2, first + second / 2],
            false => [first.min(second), first.max(second)],
        }
    });
    let area = |ends: [[Tensor<'g>; 2]; 2]| {
        (ends[0][1] - ends[0][0]).max(0) * (ends[1][1] - ends[1][0]).max(0)
    };
    let (_, picks) = b.repeat(most, b.scalar(I1, 1.0), &[candidates], |_, state| {
        let (left, positions) = (state[0], scores.positions(2));
        let best_score = left
            .select(scores, -f64::INFINITY)
            .reduce_keeping(Combiner::Max, &[2]);
        let is_best = left & scores.eq(best_score);
        let best = is_best
            .select(positions, count)
            .reduce_keeping(Combiner::Min, &[2]);
        let picked =
            ends.map(|pair| pair.map(|end| end.broadcast_to(&scores.shape()).take_along(2, best)));
        let shared = [0, 1].map(|at| {
            [
                ends[at][0].max(picked[at][0]),
                ends[at][1].min(picked[at][1]),
            ]
        });
        let overlap = area(shared) / (area(ends) + area(picked) - area(shared));
        let left = left & !overlap.gt(most_overlap) & positions.ne(best);
        Ok(Step {
            goes_on: left.reduce(Combiner::Max, &[0, 1, 2]),
            state: vec![left],
            outputs: vec![best.squeeze(2)],
        })
    })?;
    let picks = picks[0].move_axis(0, 2);
    let found = picks.flatten().lt(count).true_positions();
    let index = unravel(found, &picks.shape());
    Ok(Tensor::stack(
        &[index[0], index[1], picks.flatten().take(0, found)],
        1,
    ))
}
