//! What terms cost, in *simple operations* such as an addition or a load of a whole vector.
//!
//! These are estimates for choosing between plans, and no result depends on them. A dynamic size
//! counts as a typical one.

use crate::formula::{Formula, Node, Rewrite, Store, Term};
use tenon_index::{Index, Var};
use tenon_ir::Target;

/// The widest stride at which lanes are picked from one long load. Beyond it, loading each lane
/// alone reads less.
pub const SHUFFLED_STRIDE: i64 = 4;
/// An op that is copied as it is holds a loop, of which each op counts as this many.
const TYPICAL_TRIPS: i64 = 16;
/// A store is an operation, and its cache line is read before it is written.
const STORE: f64 = 2.0;

/// The operations of a term itself, without those under it.
pub(crate) fn of_term(f: &Formula, term: Term) -> i64 {
    match f.node(term) {
        Node::Apply { name, .. } => tenon_ir::scalar_cost(name),
        Node::Opaque(op, _) => TYPICAL_TRIPS * op.nested().len() as i64,
        Node::Dot { .. } | Node::Load(_) | Node::Within(..) => 1,
        _ => 0,
    }
}

/// The operations in the code of `roots`, without that of their own loops.
pub fn size(f: &Formula, roots: &[Term]) -> i64 {
    f.outside_loops(roots)
        .into_iter()
        .map(|term| of_term(f, term))
        .sum()
}

/// The number of points of some counters.
pub fn points<'a>(counters: impl IntoIterator<Item = &'a Var>) -> i64 {
    counters
        .into_iter()
        .map(|counter| counter.extent().estimate())
        .fold(1, i64::saturating_mul)
}

/// How often the reductions and fills among `terms` repeat `term` inside their loops.
pub(crate) fn inner_repeats(f: &Formula, terms: &[Term], term: Term) -> f64 {
    let loops = terms.iter().map(|&other| f.node(other).counters());
    loops
        .filter(|counters| f.uses_any(term, counters))
        .map(|counters| points(counters) as f64)
        .product()
}

/// The scalar operations of `stores` at all values of `counters`, which are loops in that order.
pub fn work(f: &Formula, stores: &[Store], counters: &[Var]) -> i64 {
    let terms = f.walk(&f.roots(stores), |_| true);
    let mut operations = 0.0;
    for &term in &terms {
        // A term is hoisted out of the loops that it does not depend on.
        let loops = &counters[..f.loop_depth(term, counters)];
        operations +=
            of_term(f, term) as f64 * (inner_repeats(f, &terms, term) * points(loops) as f64);
    }
    (operations + STORE * stores.len() as f64 * points(counters) as f64) as i64
}

/// The lanes of a register for the widest number that varies under `roots`.
pub fn lanes(f: &Formula, target: &Target, roots: &[Term]) -> i64 {
    let varying = f
        .walk(roots, |_| true)
        .into_iter()
        .filter(|&term| !f.needs(term).is_empty());
    let types = varying
        .chain(roots.iter().copied())
        .map(|term| f.ty(term))
        .filter(|ty| !ty.is_index());
    // Narrow floats are computed in `f32`.
    let widest = types
        .map(|ty| {
            if ty.is_float() {
                ty.bytes().max(4)
            } else {
                ty.bytes()
            }
        })
        .max();
    target.lanes(widest.unwrap_or(size_of::<i64>()))
}

/// What a vector costs that is put together lane by lane: a load and an insertion for each.
pub(crate) fn gather(width: i64) -> i64 {
    2 * width
}

/// What reading or writing a vector through `address` costs, if `counter` runs along its `width`
/// lanes.
pub(crate) fn access(f: &mut Formula, address: &Index, counter: &Var, width: i64) -> i64 {
    let (lane, step) = (
        f.lane(width),
        f.space.counter(counter.extent().div_ceil(width)),
    );
    let address = Rewrite::of(&[(counter.clone(), &step * width + lane)]).index(f, address);
    // An address that all lanes share is one load, and a broadcast.
    let Some(lane) = f.lane_in(&f.index_needs(&address)) else {
        return 1;
    };
    match f
        .stride(&address, &lane)
        .and_then(|stride| stride.as_constant())
    {
        Some(1) => 1,
        // As many loads as the stride, and a shuffle.
        Some(stride @ -1..=SHUFFLED_STRIDE) => stride.abs() + 1,
        Some(_) => gather(width),
        // A broadcast for each run, and a blend for each but the first.
        None => f
            .lanes_in_run(&address, &lane)
            .map_or(gather(width), |run| 2 * width / run - 1),
    }
}

/// The quotient of two positive numbers, rounded up.
pub fn div_ceil(count: i64, by: i64) -> i64 {
    (count + by - 1) / by
}
