//! Splits a long reduction with few results in two, so that its first stage can be shared between
//! threads. A deep product gains too, since each thread then packs only its own part of the operands.
//!
//! ```text
//! before    y = init + Σk x[k]                    k < 16000
//! after     partial[p] = Σk x[1000 p + k]         p < 16, k < 1000
//!           y = init + Σp partial[p]
//! ```
//!
//! It applies where each result has a [`Combiner`], which may be regrouped. The parts start from
//! the combiner's identity, so the initial value counts once. The number of parts follows from the
//! shape alone, so the order of accumulation is the same on any number of threads.
//!
//! Where the length is dynamic, or nothing divides it, the parts leave a [`rest`]. Packed
//! [`weights`] have a rule of their own.

mod rest;
mod weights;

use super::pack::before_transposes;
use super::rewrite;
use crate::describe::describe;
use tenon_ir::{Combiner, Generic, Loop, Size, Target, Tensors, static_sizes};
use tenon_mlir::{Affine, AffineMap, Builder, Op, Pass, Value};

pub const PASS: Pass = Pass::new(
    "tenon-split-reductions",
    "Split long reductions with few results into two stages",
    |module, _| {
        let target = Target::around(module);
        // The backend does it, or has one tile for a kernel and so nothing to share.
        if target.splits_reductions > 0 || target.tile_work == 0 {
            return Ok(());
        }
        rewrite(module, |b, op| {
            let generic = Generic::read(op).filter(Generic::reduces)?;
            // A body that reads a counter would see it start again in each part.
            let combiners = Combiner::read_all(op.body(0))
                .filter(|_| op.find_all("linalg.index").is_empty())?;
            let split = Split::choose(op, &generic, &target)
                .or_else(|| Split::of_deep_weights(op, &generic, &target))?;
            let (tensor, dim) = generic.bound(split.split_loop);
            let extent = b.size(tensor, dim);
            let (parts, left): (Size, Size) = match (extent, split.part_len) {
                (Size::Static(all), len) => ((all / len).into(), (all % len).into()),
                (all, len) => ((all.scalar(b) / len).into(), (all.scalar(b) % len).into()),
            };
            tracing::debug!(
                "{} is split into {} parts of {} steps",
                describe(op),
                parts.as_static().map_or("its".into(), |it| it.to_string()),
                split.part_len
            );
            let first = parts.times(b, split.part_len);
            let inits = match left {
                Size::Static(0) => generic.outputs.iter().map(|&(init, _)| init).collect(),
                _ => rest::reduce(b, op, &generic, split.split_loop, [first, left]),
            };
            let partials = split.first_stage(b, op, &generic, &combiners, parts);
            let finish = |at: usize| {
                let dim = place_of_parts(&generic);
                combine(b, partials[at], dim, inits[at], combiners[at].op.name())
            };
            Some((0..partials.len()).map(finish).collect())
        })
    },
);

/// One for each core of a large machine, and few enough that the second stage is short.
const MAX_PARTS: i64 = 64;
/// Enough for a usual machine. A reduction that cannot have so many is not split.
const USUAL_PARTS: i64 = 16;
/// Beyond those, a part is this many times as long as it must be, so that they cost two cores little.
const MARGIN_OF_MORE_PARTS: i64 = 8;
/// With this many tiles the results alone are nearly as well shared out as parts would be.
const ENOUGH_TILES: i64 = USUAL_PARTS / 2;
/// A part of fewer steps would not outweigh writing and reading its partial results.
const MIN_PART_DEPTH: i64 = 64;
/// A part must be worth this many tiles, to pay for the second kernel.
const MIN_TILES_OF_WORK_IN_PART: i64 = 2;
/// The operations of a step that shares no load with others. It is as a rule fused with a map, and
/// on one thread it would fetch what the kernels around it keep on other cores.
const PLAIN_STEP: i64 = 4;
/// The parts of a dynamic length that have the work of one tile.
const DYNAMIC_PARTS_IN_TILE: i64 = 8;
/// A rest takes a kernel of its own, so up to this factor fewer parts are taken if they leave none.
const MOST_LOST_PARTS: i64 = 4;
/// The rows of a register tile for a reduction of one tensor, where no operand is reused.
const ROWS_WITHOUT_REUSE: i64 = 2;

/// The parts of a matrix that streams from memory. A few cores use up its bandwidth.
const STREAMED_PARTS: i64 = 8;
/// As [`MIN_PART_DEPTH`], for such a matrix.
const MIN_STREAMED_PART_DEPTH: i64 = 32;
/// A matrix streams from memory if it would fill a core's large cache this many times.
const MIN_STREAMED_CACHES: i64 = 4;

/// A product is deep if its depth is this many times its longer side.
const DEEP_ASPECT: i64 = 8;
/// A product with a side of up to so many register tiles packs nothing.
const FEW_STRIPS: i64 = 2;
/// Results that would fill a core's large cache more often give each tile enough to share its packing.
const MOST_DEEP_CACHES: i64 = 2;

struct Split {
    /// The position of the reduction loop that is split.
    split_loop: usize,
    /// The steps of that loop in each part.
    part_len: i64,
}

impl Split {
    fn choose(op: Op, generic: &Generic, target: &Target) -> Option<Self> {
        // The dynamic batch of a plain reduction may be one. A product has variants for that.
        let known = |(at, extent): (usize, Option<i64>)| {
            let is_batch = generic.loops[at] == Loop::Parallel && at == 0;
            extent.or((is_batch && generic.inputs.len() == 1).then_some(1))
        };
        let extents = generic.extents().into_iter().enumerate().map(known);
        let Some(extents) = extents.collect::<Option<Vec<_>>>() else {
            return Self::of_dynamic_length(op, generic, target);
        };
        let steps_of = |kind| {
            let mut loops = generic.loops_of(kind).into_iter();
            loops.try_fold(1i64, |steps, at| steps.checked_mul(extents[at]))
        };
        let results = steps_of(Loop::Parallel)?;
        let depth = steps_of(Loop::Reduction)?;
        let lanes = target.lanes(op.result(0).ty().element().bytes());

        // A large matrix that is used once is bound by memory, which is read fastest in whole rows.
        let inputs = generic.inputs.iter().rev();
        let largest = inputs.max_by_key(|(input, _)| input.ty().element_count())?;
        let (largest, largest_map) = before_transposes(largest.clone());
        let elements = largest.ty().shape().into_iter().flatten().product::<i64>();
        let bytes = elements * largest.ty().element().bytes() as i64;
        let loops = largest_map.selected().unwrap_or_default().into_iter().rev();
        let row = loops.take_while(|&at| generic.loops[at] == Loop::Parallel);
        let row_len = row.map(|at| extents[at]).reduce(|len, extent| len * extent);
        let is_read_once = row_len.is_some_and(|len| results <= target.tile_rows * len);
        let streams = is_read_once
            && bytes >= MIN_STREAMED_CACHES * target.far_cache_bytes
            && depth >= MIN_STREAMED_PART_DEPTH * STREAMED_PARTS;

        let has_few_tiles =
            results / results_per_tile(generic, &extents, lanes, target) < ENOUGH_TILES;
        let max_parts = if streams {
            STREAMED_PARTS
        } else if has_few_tiles && depth >= MIN_PART_DEPTH * USUAL_PARTS {
            let is_plain = generic.inputs.len() == 1 || results == 1;
            let steps = results.saturating_mul(depth) / lanes;
            let tiles_of_work =
                steps.saturating_mul(if is_plain { PLAIN_STEP } else { 1 }) / target.tile_work;
            let by_depth = depth / (MIN_PART_DEPTH * MARGIN_OF_MORE_PARTS);
            (tiles_of_work / MIN_TILES_OF_WORK_IN_PART).min(by_depth.clamp(USUAL_PARTS, MAX_PARTS))
        } else if is_deep_product(op, generic, &extents, target) {
            USUAL_PARTS
        } else {
            return None;
        };

        // Parts are taken along the largest input's outermost dimension that divides, so that each
        // is a run of memory.
        let in_memory_order = largest_map.results.iter().filter_map(Affine::as_dim);
        let mut candidates = (in_memory_order.chain(0..extents.len()))
            .filter(|&at| generic.loops[at] == Loop::Reduction);
        let dividing = |at: usize| (2..=max_parts).rfind(|parts| extents[at] % parts == 0);
        let even = (candidates.clone()).find_map(|at| Some((at, dividing(at)?)));
        let uneven = candidates
            .find(|&at| extents[at] >= max_parts * max_parts && rest::can_slice(generic, at))
            .filter(|_| max_parts > 1)
            .map(|at| (at, max_parts));
        let has_enough = |&(_, parts): &(usize, i64)| parts * MOST_LOST_PARTS >= max_parts;
        let (split_loop, parts) = even.filter(has_enough).or(uneven).or(even)?;
        Some(Self {
            split_loop,
            part_len: extents[split_loop] / parts,
        })
    }

    /// The parts of a dynamic length have a fixed size, and are as many as that makes. A tile takes
    /// several, since the rest may be as long as one, and has one thread.
    fn of_dynamic_length(op: Op, generic: &Generic, target: &Target) -> Option<Self> {
        let extents = generic.extents();
        let split_loop = extents.iter().position(Option::is_none)?;
        let results = op.result(0).ty().element_count()?;
        let lanes = target.lanes(op.result(0).ty().element().bytes());
        let known: Vec<_> = (extents.iter())
            .map(|extent| extent.unwrap_or(MIN_PART_DEPTH))
            .collect();
        let has_few_tiles =
            results / results_per_tile(generic, &known, lanes, target) < ENOUGH_TILES;
        (has_few_tiles && results > 0 && rest::can_slice(generic, split_loop)).then_some(())?;

        let others = generic.loops_of(Loop::Reduction).into_iter();
        let others = others.filter(|&at| at != split_loop);
        let step = others.fold(1, |depth, at| known[at].max(1).saturating_mul(depth));
        let by_work = target.tile_work * lanes / DYNAMIC_PARTS_IN_TILE / results;
        let depth = by_work.max(MIN_PART_DEPTH * MARGIN_OF_MORE_PARTS);
        Some(Self {
            split_loop,
            part_len: 1 << (depth / step).max(1).ilog2(),
        })
    }

    /// The same reduction with one more parallel loop, over the parts. Each of its results has a
    /// [dimension](place_of_parts) for them.
    fn first_stage(
        &self,
        b: &Builder,
        op: Op,
        whole: &Generic,
        combiners: &[Combiner],
        parts: Size,
    ) -> Vec<Value> {
        let part_loop = whole.loops.len();
        let loop_count = part_loop + 1;
        let old_counter = |at| {
            if at == self.split_loop {
                Affine::Dim(part_loop) * self.part_len + Affine::Dim(at)
            } else {
                Affine::Dim(at)
            }
        };
        let to_old_loops = AffineMap::new(loop_count, (0..part_loop).map(old_counter));
        let mut inputs: Vec<_> = whole
            .inputs
            .iter()
            .map(|(input, map)| (*input, map.after(&to_old_loops)))
            .collect();
        // No dimension is the split loop alone any longer, so an unread input gives its size.
        let size_giver = b.empty(b.bool(), &static_sizes(&[self.part_len]));
        inputs.push((size_giver, AffineMap::select(loop_count, [self.split_loop])));

        let mut outputs = Vec::new();
        for ((output, map), combiner) in whole.outputs.iter().zip(combiners) {
            let identity = Combiner::identity(combiner.op.name(), output.ty().element());
            let identity = identity.expect("a combiner has an identity");
            let (mut sizes, mut index) = (b.sizes(*output), map.results.clone());
            sizes.insert(place_of_parts(whole), parts);
            index.insert(place_of_parts(whole), Affine::Dim(part_loop));
            outputs.push((
                b.splat(b.constant(identity), &sizes),
                AffineMap::new(loop_count, index),
            ));
        }
        let loops = [&whole.loops[..], &[Loop::Parallel]].concat();
        Generic {
            loops,
            inputs,
            outputs,
        }
        .build(b, |elements, accumulators| {
            b.inline(
                op.body(0),
                &[&elements[..whole.inputs.len()], accumulators].concat(),
            )
        })
    }
}

/// The dimension of the parts among those of the results: the first, or that after the dynamic batch
/// of a plain reduction. Threads then share it out as the kernels around it share out its input.
fn place_of_parts(generic: &Generic) -> usize {
    let has_batch = |(output, _): &(Value, AffineMap)| output.ty().shape().first() == Some(&None);
    usize::from(generic.inputs.len() == 1 && generic.outputs.iter().all(has_batch))
}

/// Whether it is a product of matrices that is so deep, and has so few results, that tiles of those
/// would spend much of their time on packing the same operands. Parts of the depth pack them once.
fn is_deep_product(op: Op, generic: &Generic, extents: &[i64], target: &Target) -> bool {
    let sum = op.result(0).ty();
    // Weights in panels are not packed again, and narrow types have words that a part might cut.
    let is_plain = |(input, map): &(Value, AffineMap)| {
        map.selected().is_some() && input.ty().element() == sum.element()
    };
    let [left, right] = &generic.inputs[..] else {
        return false;
    };
    let points = |kind, test: &dyn Fn(usize) -> bool| -> i64 {
        let loops = generic.loops_of(kind).into_iter();
        loops.filter(|&at| test(at)).map(|at| extents[at]).product()
    };
    let [rows, columns] =
        [right, left].map(|(_, other)| points(Loop::Parallel, &|at| !other.uses(at)));
    let depth = points(Loop::Reduction, &|_| true);
    is_plain(left)
        && is_plain(right)
        && rows.min(columns) > FEW_STRIPS * target.tile_rows
        && sum.element_count() == rows.checked_mul(columns)
        && rows * columns
            <= MOST_DEEP_CACHES * target.far_cache_bytes / sum.element().bytes() as i64
        && depth >= (MIN_PART_DEPTH * USUAL_PARTS).max(DEEP_ASPECT * rows.max(columns))
}

/// Results along the innermost dimension of an input are shared out in register tiles, and others
/// one at a time.
fn results_per_tile(generic: &Generic, extents: &[i64], lanes: i64, target: &Target) -> i64 {
    let is_innermost = |at: usize| {
        generic
            .inputs
            .iter()
            .any(|(_, map)| map.results.last() == Some(&Affine::Dim(at)))
    };
    let mut result_loops = generic.loops_of(Loop::Parallel).into_iter();
    if !result_loops.any(|at| extents[at] > 1 && is_innermost(at)) {
        return 1;
    }
    let rows = if generic.inputs.len() > 1 {
        target.tile_rows
    } else {
        ROWS_WITHOUT_REUSE
    };
    (rows * target.panel_vectors * lanes).max(1)
}

/// Combines `partials` along a dimension with an initial value, by the op of this `name`.
pub(super) fn combine(b: &Builder, partials: Value, dim: usize, init: Value, name: &str) -> Value {
    let rank = partials.ty().rank();
    let mut loops = vec![Loop::Parallel; rank];
    loops[dim] = Loop::Reduction;
    let generic = Generic {
        loops,
        inputs: vec![(partials, AffineMap::identity(rank))],
        outputs: vec![(
            init,
            AffineMap::select(rank, (0..rank).filter(|&at| at != dim)),
        )],
    };
    generic.build(b, |partial, accumulator| {
        vec![b.apply(name, &[accumulator[0], partial[0]], partial[0].ty())]
    })[0]
}
