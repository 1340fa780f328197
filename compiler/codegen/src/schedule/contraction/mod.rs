//! Contractions: one reduction whose results lie along the lanes, such as a matrix product or a
//! convolution.
//!
//! [`blocking`] plans it, and [`tile`] builds the loops of that plan. If the target has a matrix
//! instruction for the operands, [`words`] first rewrites the reduction to use it.

mod blocking;
mod packing;
mod prefetch;
mod register_tile;
mod tile;
mod totals;
mod words;

use crate::cost;
use crate::emit::Emitter;
use crate::formula::{Nest, Node, Reduction};
use blocking::{Blocking, runs_along};
use tenon_index::{Index, Var};

/// A window of up to this many elements, such as 7 by 7, is left to the schedule of maps.
const SMALL_WINDOW: i64 = 49;

/// Builds a nest whose results lie along `column`, and gives its number of tiles; or nothing, if it
/// is no contraction.
pub fn tiled(e: &mut Emitter, nest: &Nest, column: &Var, width: i64) -> Option<Index> {
    let [whole] = e.f.loops(&e.f.roots(&nest.stores))[..] else {
        return None;
    };
    let Node::Reduce(mut reduction) = e.f.node(whole).clone() else {
        return None;
    };
    let has_inner_loops =
        !e.f.loops(&[&reduction.next[..], &reduction.inits].concat())
            .is_empty();
    if !e.f.uses(whole, column) || has_inner_loops || is_small_window(e, &reduction, column) {
        return None;
    }

    let mut plan = Blocking::choose(e, &reduction, &nest.counters, column, width);
    e.explain("schedule", || {
        format!(
            "a contraction with {}",
            plan.roles(column, &reduction.counters)
        )
    });
    if let Some((in_words, plan_in_words)) =
        by_instruction(e, &reduction, &nest.counters, column, width)
    {
        (reduction, plan) = (in_words.into(), plan_in_words);
    }
    e.explain("tile", || plan.to_string());
    for reason in &plan.why {
        e.explain("why", || reason.clone());
    }
    Some(tile::build(e, &nest.stores, whole, reduction, column, plan))
}

/// A small window that only loads whole vectors, as in pooling, gains nothing from a register tile.
fn is_small_window(e: &Emitter, reduction: &Reduction, column: &Var) -> bool {
    let mut addresses =
        e.f.outside_loops(&reduction.next)
            .into_iter()
            .filter_map(|term| e.f.address(term));
    cost::points(&reduction.counters) <= SMALL_WINDOW
        && addresses.all(|address| runs_along(&e.f, &address, column))
}

/// The reduction by the first of the target's matrix instructions that serves it, and its plan.
fn by_instruction(
    e: &mut Emitter,
    reduction: &Reduction,
    counters: &[Var],
    column: &Var,
    width: i64,
) -> Option<(Reduction, Blocking)> {
    let product =
        e.f.product([counters, &reduction.counters], column, &reduction.next);
    for (number, instruction) in e.f.instructions.clone().into_iter().enumerate() {
        if instruction.types[2] != e.f.ty(reduction.next[0]) {
            continue;
        }
        let why_not = match words::by_instruction(&mut e.f, reduction, &product, number) {
            Ok(in_words) => {
                let plan = Blocking::choose(e, &in_words, counters, column, width);
                if plan.width == width
                    && !plan.packed_columns.is_empty()
                    && !plan.packed_rows.is_empty()
                {
                    let depth = instruction.shape[2];
                    e.explain("schedule", || {
                        format!(
                            "'{}' takes {depth} elements of the depth at once",
                            instruction.name
                        )
                    });
                    return Some((in_words, plan));
                }
                "making its words pays only where both operands are packed"
            }
            Err(why_not) => why_not,
        };
        e.explain("why", || {
            format!("'{}' is not used: {why_not}", instruction.name)
        });
    }
    None
}
