//! Which counter runs along the lanes of a vector.
//!
//! Each candidate is priced by what one point of the nest would [`cost`]: the operations of a
//! vector, divided by the lanes that do useful work. Arithmetic costs the same along any counter,
//! so the loads and stores decide.
//!
//! In `y[i, j] = Σ x[i, k] * w[k, j]`, `j` makes `w` and `y` whole vectors and `x` a broadcast,
//! while `i` would gather `x` and scatter `y`. In `y[i] = Σ x[i, k]`, `i` would gather `x`, so no
//! counter of the nest wins, and each point runs its own `k` along the lanes.

use super::choices;
use crate::cost::{self, div_ceil, points};
use crate::emit::Emitter;
use crate::formula::{Formula, Interleaved, Node, Store, Term};
use tenon_index::{Index, Var};

/// Adding up the lanes of a vector: a shuffle and an addition for each halving, which wait for one
/// another.
const ACROSS_LANES: f64 = 12.0;
/// Loading a vector by transposition in registers: a load, and a shuffle for each halving.
pub const TRANSPOSED: f64 = 4.0;
/// The copies in a typical register tile that share one load.
const SHARED_IN_TILE: f64 = 3.0;
/// A shorter reduction takes less time in scalars than its lanes would take to add up.
const SHORTEST_ALONG_LANES: i64 = 4;

/// The position of the counter of a nest that is the cheapest to run along the lanes, and the cost
/// of a point. There is no position if it is cheaper for each point to put its own reductions
/// there. Only the counters from `first` on are tried.
pub fn vector_counter(
    e: &mut Emitter,
    stores: &[Store],
    counters: &[Var],
    first: usize,
    width: i64,
) -> (Option<usize>, f64) {
    let roots = e.f.roots(stores);
    if counters.is_empty() {
        return (
            None,
            (cost::size(&e.f, &roots) + stores.len() as i64) as f64,
        );
    }
    let mut terms = e.f.walk(&roots, |_| true);
    if first > 0 {
        // A row's own reductions cost the same whichever counter is chosen.
        let inner = &counters[first.min(counters.len() - 1)..];
        terms.retain(|&term| e.f.uses_any(term, inner));
    }
    let repeated: Vec<_> = terms
        .iter()
        .map(|&term| (term, cost::inner_repeats(&e.f, &terms, term)))
        .collect();

    let (mut best, mut least) = (
        None,
        scalar_point_cost(e, &roots, width) + stores.len() as f64,
    );
    for (position, counter) in counters.iter().enumerate().skip(first) {
        let mut vector_cost = 0.0;
        let woven = e.f.interleaved_stores(stores, counter);
        for (at, store) in stores.iter().enumerate() {
            vector_cost += match woven.iter().find(|group| group.has(at)) {
                Some(group) => interleaved_cost(group),
                None => cost::access(&mut e.f, &store.to.address, counter, width) as f64,
            };
        }
        let woven = e.f.interleaved_loads(&terms, counter);
        for (at, &(term, repeats)) in repeated.iter().enumerate() {
            let Some(address) = e.f.address(term) else {
                vector_cost += repeats * cost::of_term(&e.f, term) as f64;
                continue;
            };
            let direct = cost::access(&mut e.f, &address, counter, width) as f64;
            let load_cost = if repeats > 1.0 {
                let distinct = points(counters.iter().filter(|counter| e.f.uses(term, counter)));
                shared_load_cost(direct, points(counters) as f64 / distinct as f64)
            } else if let Some(group) = woven.iter().find(|group| group.has(at)) {
                direct.min(interleaved_cost(group))
            } else if across(&e.f, term, &terms, counters, width).is_some() {
                direct.min(TRANSPOSED)
            } else {
                direct
            };
            vector_cost += repeats * load_cost;
        }
        // A tie goes to the innermost counter.
        let point_cost = vector_cost / useful_lanes(counter, width);
        if point_cost <= least && !counter.extent().is(1) {
            (best, least) = (Some(position), point_cost);
        }
    }
    (best, least)
}

/// The cost of one member of a group: its own share of the memory, and of the shuffles, each of
/// which takes lanes from two of the group's registers.
fn interleaved_cost(group: &Interleaved) -> f64 {
    1.0 + (group.stride * group.stride) as f64 / (2 * group.members.len()) as f64
}

/// A counter of a reduction that runs along the lanes.
pub struct AlongLanes {
    pub position: usize,
    /// The cost of one step of the reduction.
    step_cost: f64,
}

/// The counter of a reduction that is the cheapest to run along the lanes; none if scalars are
/// cheaper.
pub fn reduction_counter(
    f: &mut Formula,
    next: &[Term],
    counters: &[Var],
    width: i64,
) -> Option<AlongLanes> {
    let mut varying = f.outside_loops(next);
    varying.retain(|&term| f.uses_any(term, counters));
    let addresses: Vec<Index> = varying.iter().filter_map(|&term| f.address(term)).collect();
    let scalar_cost = varying
        .iter()
        .map(|&term| cost::of_term(f, term))
        .sum::<i64>() as f64;

    let mut best: Option<AlongLanes> = None;
    for (position, counter) in counters.iter().enumerate() {
        if counter.extent().estimate() < SHORTEST_ALONG_LANES {
            continue;
        }
        let beyond_plain_loads: i64 = addresses
            .iter()
            .map(|address| cost::access(f, address, counter, width) - 1)
            .sum();
        let step_cost = (scalar_cost + beyond_plain_loads as f64) / useful_lanes(counter, width);
        if width > 1 && step_cost <= best.as_ref().map_or(scalar_cost, |best| best.step_cost) {
            best = Some(AlongLanes {
                position,
                step_cost,
            });
        }
    }
    best
}

/// A counter along which `address` has a whole vector of neighbours.
pub fn contiguous_counter<'a>(
    f: &Formula,
    address: &Index,
    counters: &'a [Var],
    width: i64,
) -> Option<&'a Var> {
    counters
        .iter()
        .find(|counter| f.is_contiguous(address, counter) && counter.extent().estimate() >= width)
}

/// A counter along which copies of `load` read a whole vector of neighbours, and how many copies
/// that takes. They are half as many if `terms` also read what lies between them, as they do with the
/// two parts of complex numbers.
pub fn across<'a>(
    f: &Formula,
    load: Term,
    terms: &[Term],
    counters: &'a [Var],
    width: i64,
) -> Option<(&'a Var, i64)> {
    let address = f.address(load)?;
    if let Some(counter) = contiguous_counter(f, &address, counters, width) {
        return Some((counter, width));
    }
    let skips_one = |counter: &&Var| {
        f.stride(&address, counter)
            .is_some_and(|stride| stride.is(2))
            && counter.extent().estimate() >= width / 2
    };
    let counter = counters.iter().find(skips_one)?;
    let is_paired = |&other: &Term| f.is_next_load(load, other) || f.is_next_load(other, load);
    (width > 2 && terms.iter().any(is_paired)).then_some((counter, width / 2))
}

/// The lanes that do useful work, on average, when `counter` is cut into vectors.
pub fn useful_lanes(counter: &Var, width: i64) -> f64 {
    let extent = counter.extent().estimate().max(1);
    extent as f64 / div_ceil(extent, width) as f64
}

/// The cost of a load in a reduction, if `reuse` points read the same element. A register tile
/// shares it between a few. For more than two tiles it is packed once, by transposition in
/// registers, and is then a plain load.
fn shared_load_cost(direct: f64, reuse: f64) -> f64 {
    let in_tile = direct / reuse.clamp(1.0, SHARED_IN_TILE);
    let packed = 1.0 / SHARED_IN_TILE + TRANSPOSED / reuse;
    if reuse > 2.0 * SHARED_IN_TILE {
        in_tile.min(packed)
    } else {
        in_tile
    }
}

/// The cost of one point computed alone.
fn scalar_point_cost(e: &mut Emitter, roots: &[Term], width: i64) -> f64 {
    let mut total = cost::size(&e.f, roots) as f64;
    for term in e.f.outside_loops(roots) {
        let Node::Reduce(reduction) = e.f.node(term).clone() else {
            continue;
        };
        if let Some(block) = choices::block(e, &reduction) {
            total += choices::cost(e, &reduction, block);
            continue;
        }
        let steps = points(&reduction.counters) as f64;
        let along_lanes = e
            .f
            .combinations(&reduction)
            .and_then(|_| reduction_counter(&mut e.f, &reduction.next, &reduction.counters, width));
        total += match along_lanes {
            Some(along_lanes) => steps * along_lanes.step_cost + ACROSS_LANES,
            None => steps * cost::size(&e.f, &reduction.next) as f64,
        };
    }
    total
}
