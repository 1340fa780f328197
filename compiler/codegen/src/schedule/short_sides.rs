//! Transposes with a side that is shorter than a vector, which would be left to scalars.
//!
//! Counters that are neighbours in the source are joined, and the square is made smaller until they
//! fill its side:
//!
//! ```text
//! for a < 8, b < 6, c < 2000:  y[12000*a + 2000*b + c]         = x[a + 8*b + 48*c]
//! for m < 48, c < 2000:        y[12000*(m%8) + 2000*(m/8) + c] = x[m + 48*c]
//! ```

use super::map::Plan;
use crate::cost;
use crate::emit::Emitter;
use crate::formula::{Nest, Rewrite};
use tenon_index::{Index, Var, extent_of, point_at};

/// A smaller square saves no instructions.
const NARROWEST_SQUARE: i64 = 4;
/// With fewer points, the code for a square's edges costs more than the squares save.
const MIN_POINTS: i64 = 4096;

/// A plan in squares and its nest, if `plan` is in scalars and there is one.
pub fn in_squares(e: &mut Emitter, plan: &Plan, nest: &Nest) -> Option<(Plan, Nest)> {
    let roots = e.f.roots(&nest.stores);
    if plan.vector.is_some()
        || !e.f.loops(&roots).is_empty()
        || extent_of(&nest.counters).most_typical() < MIN_POINTS
    {
        return None;
    }
    let mut outer = nest.counters.split_last()?.1.to_vec();
    outer.retain(|counter| counter.extent().as_constant().is_some());
    let loads = e.f.outside_loops(&roots).into_iter();
    let runs = loads.filter_map(|load| Some(neighbours(&e.f.address(load)?, &outer)));
    let run = runs.max_by_key(|run| cost::points(run))?;
    let joined = join(e, nest, &run);
    std::iter::successors(Some(plan.width), |width| Some(width / 2))
        .take_while(|&width| width >= NARROWEST_SQUARE)
        .map(|width| Plan::with_width(e, &joined, width))
        .find(|plan| plan.squares)
        .map(|plan| (plan, joined))
}

/// Those `counters` that together go through neighbouring elements, the slowest first.
fn neighbours(address: &Index, counters: &[Var]) -> Vec<Var> {
    let mut run: Vec<Var> = Vec::new();
    loop {
        let span = cost::points(&run);
        let continues = |counter: &&Var| {
            !run.contains(counter) && address.stride(counter).is_some_and(|it| it.is(span))
        };
        match counters.iter().find(continues) {
            Some(counter) => run.insert(0, counter.clone()),
            None => return run,
        }
    }
}

/// The nest with one counter in place of a `run` of them.
fn join(e: &mut Emitter, nest: &Nest, run: &[Var]) -> Nest {
    let joined = e.f.space.counter(cost::points(run));
    let point = point_at(run, &joined.index());
    let mut counters = nest.counters.clone();
    counters.retain(|counter| !run.contains(counter));
    counters.insert(0, joined);
    Nest {
        counters,
        stores: Rewrite::of(&point).stores(&mut e.f, &nest.stores),
    }
}
