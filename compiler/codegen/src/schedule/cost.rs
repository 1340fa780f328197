//! Estimates that schedules choose by, in simple operations.

use crate::emit::Emitter;
use crate::formula::{Formula, Node, Store, Term};
use tenon_index::{Index, Var};

/// Adding up the lanes of a vector.
const ACROSS_LANES: f64 = 12.0;
/// Loading a vector by transposition in registers.
const TRANSPOSED: f64 = 4.0;

/// The operations of a term itself, without those under it.
fn own_cost(f: &Formula, term: Term) -> i64 {
    match f.node(term) {
        Node::Apply { name, .. } => tenon_ir::scalar_cost(name),
        Node::Opaque(op, _) => 16 * op.nested().len() as i64,
        Node::Load(_) | Node::Within(..) => 1,
        _ => 0,
    }
}

/// The operations in the code of `roots`, without that of their own loops.
pub fn size(f: &Formula, roots: &[Term]) -> i64 {
    f.outside_loops(roots)
        .into_iter()
        .map(|term| own_cost(f, term))
        .sum()
}

/// The number of points of some counters.
pub fn points<'a>(counters: impl IntoIterator<Item = &'a Var>) -> i64 {
    counters.into_iter().fold(1, |count: i64, counter| {
        count.saturating_mul(counter.extent().estimate())
    })
}

/// Every term under `roots`, with the number of times that it is computed if it runs over
/// `counters`.
fn repeats(f: &Formula, roots: &[Term], counters: &[Var]) -> Vec<(Term, f64)> {
    let terms = f.walk(roots, |_| true);
    let mut repeats = Vec::new();
    for &term in &terms {
        let around = terms
            .iter()
            .map(|&other| f.node(other).counters())
            .filter(|own| f.uses_any(term, own));
        let inner: f64 = around.map(|own| points(own) as f64).product();
        let needed = counters
            .iter()
            .rposition(|counter| f.uses(term, counter))
            .map_or(0, |last| last + 1);
        repeats.push((term, inner * points(&counters[..needed]) as f64));
    }
    repeats
}

/// The scalar operations of `stores` at all values of `counters`.
pub fn work(f: &Formula, stores: &[Store], counters: &[Var]) -> i64 {
    let computed = repeats(f, &f.roots(stores), counters)
        .into_iter()
        .map(|(term, times)| own_cost(f, term) as f64 * times);
    (computed.sum::<f64>() + 2.0 * stores.len() as f64 * points(counters) as f64) as i64
}

/// The lanes of a register for the widest number under `roots`.
pub fn lanes(e: &Emitter, roots: &[Term]) -> i64 {
    let varying =
        e.f.walk(roots, |_| true)
            .into_iter()
            .filter(|&term| !e.f.needs(term).is_empty());
    let widest = varying
        .chain(roots.iter().copied())
        .map(|term| e.f.ty(term))
        .filter(|ty| !ty.is_index());
    // Narrow floats are computed in `f32`.
    e.target.lanes(
        widest
            .map(|ty| {
                if ty.is_float() {
                    ty.bytes().max(4)
                } else {
                    ty.bytes()
                }
            })
            .max()
            .unwrap_or(8),
    )
}

/// The lanes that do useful work, on average, when `counter` is cut into vectors.
fn useful_lanes(counter: &Var, width: i64) -> f64 {
    let extent = counter.extent().estimate().max(1);
    extent as f64 / ((extent + width - 1) / width) as f64
}

/// The counter of a nest that is the cheapest to run along the lanes. There is none if it is
/// cheaper for each point to put its own reductions there. Only the counters from `first` on are
/// tried.
pub(crate) fn vector_counter(
    e: &mut Emitter,
    stores: &[Store],
    counters: &[Var],
    first: usize,
    width: i64,
) -> Option<usize> {
    let roots = e.f.roots(stores);
    let all = points(counters) as f64;
    let innermost = counters.last()?.clone();
    // Terms of a row's own reductions cost the same whichever counter is chosen.
    let mut terms = repeats(&e.f, &roots, counters);
    terms.retain(|&(term, _)| {
        e.f.uses_any(term, &counters[first..]) || e.f.uses(term, &innermost) || first == 0
    });
    let inner = |e: &Emitter, term| {
        let loops = terms
            .iter()
            .map(|&(other, _)| e.f.node(other).counters())
            .filter(|own| e.f.uses_any(term, own));
        loops.map(|own| points(own) as f64).product::<f64>()
    };
    let terms: Vec<_> = terms
        .iter()
        .map(|&(term, _)| (term, inner(e, term)))
        .collect();

    let mut best = (
        None,
        scalar_point_cost(e, &roots, width) + stores.len() as f64,
    );
    for (position, counter) in counters.iter().enumerate().skip(first) {
        let mut cost: f64 = stores
            .iter()
            .map(|store| e.access_cost(&store.to.address, counter, width) as f64)
            .sum();
        for &(term, times) in &terms {
            cost += times
                * match e.f.address(term) {
                    Some(address) => {
                        let direct = e.access_cost(&address, counter, width) as f64;
                        let reuse =
                            all / points(counters.iter().filter(|own| e.f.uses(term, own))) as f64;
                        match square_counter(&e.f, &address, counters, width) {
                            _ if times > 1.0 => shared_load_cost(direct, reuse),
                            Some(_) => direct.min(TRANSPOSED),
                            None => direct,
                        }
                    }
                    None => own_cost(&e.f, term) as f64,
                };
        }
        let cost = cost / useful_lanes(counter, width);
        if cost <= best.1 && !counter.extent().is(1) {
            best = (Some(position), cost);
        }
    }
    best.0
}

/// A counter along which `address` has a whole vector of neighbours.
pub(crate) fn square_counter<'a>(
    f: &Formula,
    address: &Index,
    counters: &'a [Var],
    width: i64,
) -> Option<&'a Var> {
    let runs = |counter: &Var| {
        f.stride(address, counter)
            .is_some_and(|stride| stride.is(1))
    };
    counters
        .iter()
        .find(|counter| runs(counter) && counter.extent().estimate() >= width)
}

/// The cost of a load in a reduction, if `reuse` points read the same element. A register tile
/// shares it between a few, and for many it is packed once, by transposition in registers.
fn shared_load_cost(direct: f64, reuse: f64) -> f64 {
    const TILE: f64 = 3.0;
    let in_tile = direct / reuse.clamp(1.0, TILE);
    if reuse > 2.0 * TILE {
        in_tile.min(1.0 / TILE + TRANSPOSED / reuse)
    } else {
        in_tile
    }
}

/// The cost of one point computed alone.
fn scalar_point_cost(e: &mut Emitter, roots: &[Term], width: i64) -> f64 {
    let mut cost = size(&e.f, roots) as f64;
    for term in e.f.outside_loops(roots) {
        if let Node::Reduce(reduction) = e.f.node(term).clone() {
            let steps = points(&reduction.counters) as f64;
            let in_order = steps * size(&e.f, &reduction.next) as f64;
            let along = e
                .f
                .combinations(&reduction)
                .and_then(|_| reduction_counter(e, &reduction.next, &reduction.counters, width));
            cost += along.map_or(in_order, |(_, step)| steps * step + ACROSS_LANES);
        }
    }
    cost
}

/// The counter of a reduction that is the cheapest to run along the lanes, and the cost of a step
/// then; none if scalars are cheaper.
pub(crate) fn reduction_counter(
    e: &mut Emitter,
    next: &[Term],
    counters: &[Var],
    width: i64,
) -> Option<(usize, f64)> {
    let varying: Vec<_> =
        e.f.outside_loops(next)
            .into_iter()
            .filter(|&term| e.f.uses_any(term, counters))
            .collect();
    let addresses: Vec<Index> = varying
        .iter()
        .filter_map(|&term| e.f.address(term))
        .collect();
    let scalar = varying
        .iter()
        .map(|&term| own_cost(&e.f, term))
        .sum::<i64>() as f64;
    let mut best = None;
    for (position, counter) in counters
        .iter()
        .enumerate()
        .filter(|(_, counter)| counter.extent().estimate() >= 4)
    {
        let extra: i64 = addresses
            .iter()
            .map(|address| e.access_cost(address, counter, width) - 1)
            .sum();
        let cost = (scalar + extra as f64) / useful_lanes(counter, width);
        if width > 1 && cost <= best.map_or(scalar, |(_, least)| least) {
            best = Some((position, cost));
        }
    }
    best
}

/// The quotient of two positive numbers, rounded up.
pub fn div_ceil(count: i64, by: i64) -> i64 {
    (count + by - 1) / by
}
