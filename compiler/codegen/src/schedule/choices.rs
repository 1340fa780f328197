//! Long reductions that only choose, such as an arg-max, where few steps change the accumulators.
//!
//! Each step of a block is tried on the accumulators as they are before the block, all at once in
//! the lanes of a vector. If no step changes a bit of them, then neither does the whole block, and
//! it is skipped. Any other block is taken step by step. So the result is that of the plain loop,
//! whatever the body is.

use crate::cost;
use crate::emit::Emitter;
use crate::formula::{Reduction, Rewrite, Term, ranges};
use tenon_index::Index;
use tenon_mlir::{IntPredicate, Value};

/// The vectors of a block. With more, too many blocks would hold a change.
const BLOCK_VECTORS: i64 = 2;
/// Of fewer blocks, most hold a change.
const MIN_BLOCKS: i64 = 4;
/// Comparing the accumulators, and looking at all lanes.
const TEST_COST: f64 = 8.0;

/// Steps that are taken one by one wait for each other, and are so many times as slow for it.
const CHAINED_STEP: f64 = 3.0;

/// The steps of a block, if the reduction is worth taking in blocks.
pub fn block(e: &Emitter, reduction: &Reduction) -> Option<i64> {
    let (f, [counter]) = (&e.f, &reduction.counters[..]) else {
        return None;
    };
    let width = cost::lanes(f, &e.target, &reduction.next);
    let chooses = |&next: &Term| f.arguments(next, "arith.select").is_some();
    let is_plain = |term: Term| match f.address(term) {
        Some(address) => f.is_contiguous(&address, counter),
        None => !f.node(term).is_loop(),
    };
    let mut steps = f
        .outside_loops(&reduction.next)
        .into_iter()
        .filter(|&term| f.uses(term, counter));
    let is_long = counter.extent().most_typical() >= MIN_BLOCKS * BLOCK_VECTORS * width;
    (width > 1
        && is_long
        && reduction.next.iter().any(chooses)
        && !f.rounds(&reduction.accumulators, &reduction.next)
        && steps.all(is_plain))
    .then_some(BLOCK_VECTORS * width)
}

/// The operations of the whole reduction. In data of random order, block `n` holds a new extreme
/// once in `n` times.
pub fn cost(e: &Emitter, reduction: &Reduction, block: i64) -> f64 {
    let size = cost::size(&e.f, &reduction.next);
    let blocks = cost::points(&reduction.counters) / block;
    let taken = i64::from(blocks.max(1).ilog2()) + 1;
    blocks as f64 * ((BLOCK_VECTORS * size) as f64 + TEST_COST)
        + (taken * block * size) as f64 * CHAINED_STEP
}

/// Builds the reduction, and gives its results.
pub fn in_blocks(e: &mut Emitter, reduction: &Reduction, block: i64) -> Vec<Value> {
    e.explain("schedule", || {
        format!(
            "the reduction over {} skips the blocks of {block} that change nothing",
            ranges(&reduction.counters)
        )
    });
    let len = reduction.counters[0].extent();
    let blocks = len.div_mod(block).0;
    let last = e.loop_carrying(
        [&0.into(), &blocks, &blocks],
        &reduction.inits,
        |e, at, carried| {
            let (b, first) = (e.b, at * block);
            let changes = any_step_changes(e, reduction, &first, block, carried);
            let unchanged = values(e, carried);
            let take = || {
                e.inside(|e| {
                    let stepped = one_by_one(e, reduction, [&first, &(&first + block)], carried);
                    values(e, &stepped)
                })
            };
            let after = b.if_else(changes, take, || unchanged);
            after.into_iter().map(|value| e.term_for(value)).collect()
        },
    );
    let last = one_by_one(e, reduction, [&(&blocks * block), &len], &last);
    values(e, &last)
}

fn any_step_changes(
    e: &mut Emitter,
    reduction: &Reduction,
    first: &Index,
    block: i64,
    carried: &[Term],
) -> Value {
    let lanes = first + e.f.lane(block);
    let (stepped, mut same) = (step(e, reduction, lanes, carried), Term::TRUE);
    for (&before, after) in carried.iter().zip(stepped) {
        let ty = e.f.ty(before);
        let [before, after] =
            [before, after].map(|term| match ty.bits().filter(|_| ty.is_float()) {
                Some(bits) => {
                    e.f.apply("arith.bitcast", [].into(), vec![term], e.f.ctx.int(bits))
                }
                None => term,
            });
        let is_equal = e.f.compare(IntPredicate::Eq, before, after);
        same = e.f.and(same, is_equal);
    }
    let changes = e.f.not(same);
    let changes = e.value_with_lanes(changes, block);
    e.any_lane(changes)
}

fn one_by_one(
    e: &mut Emitter,
    reduction: &Reduction,
    [first, end]: [&Index; 2],
    carried: &[Term],
) -> Vec<Term> {
    let len = reduction.counters[0].extent();
    e.loop_carrying([first, end, &len], carried, |e, at, carried| {
        step(e, reduction, at, carried)
    })
}

fn step(e: &mut Emitter, reduction: &Reduction, at: Index, carried: &[Term]) -> Vec<Term> {
    Rewrite::of(&[(reduction.counters[0].clone(), at)])
        .replacing(&reduction.accumulators, carried)
        .terms(&mut e.f, &reduction.next)
}

fn values(e: &mut Emitter, terms: &[Term]) -> Vec<Value> {
    terms.iter().map(|&term| e.value(term)).collect()
}
