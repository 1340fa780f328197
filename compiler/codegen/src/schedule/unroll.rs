//! Nests whose innermost dimension is too short to fill a vector, such as the colours of a pixel.
//!
//! The short counter is written out, as one store for each of its values, and so are reductions
//! and fills that are as short. A long counter can then run along the lanes:
//!
//! ```text
//! for i < 1000, c < 3:  y[3*i + c] = x[3*i + 2 - c]
//! for i < 1000:         y[3*i] = x[3*i + 2];  y[3*i + 1] = x[3*i + 1];  y[3*i + 2] = x[3*i]
//! ```
//!
//! Those loads and stores are [interleaved](crate::formula::Interleaved), so they are whole
//! vectors and a few shuffles. Conditions on the short counter, as in a stack, are decided.

use super::loops::Point;
use super::map::Plan;
use super::reduce;
use crate::cost;
use crate::emit::Emitter;
use crate::formula::{
    Access, Formula, Nest, Node, Rewrite, Store, Term, WIDEST_INTERLEAVING, ranges,
};
use tenon_index::{Index, Var, extent_of, point_at};

/// The most operations that a body may have when it is written out.
const LARGEST_BODY: i64 = 256;
/// More code must cost at most this share of the time.
const MOST_TIME: f64 = 0.85;
/// With fewer points, a kernel takes less time than starting it.
const MIN_POINTS: i64 = 256;

/// A nest and its plan; or those with its short counters written out, if that is cheaper.
pub fn cheapest(e: &mut Emitter, plan: Plan, nest: Nest) -> (Plan, Nest) {
    let (plan, nest, short) = choose(e, plan, nest);
    if !short.is_empty() {
        e.explain("schedule", || format!("{} written out", ranges(&short)));
    }
    (plan, nest)
}

/// The same, with the counters that are written out.
pub fn choose(e: &mut Emitter, plan: Plan, nest: Nest) -> (Plan, Nest, Vec<Var>) {
    if plan.width == 1 || extent_of(&nest.counters).most_typical() < MIN_POINTS {
        return (plan, nest, Vec::new());
    }
    // The price of a plan by rows leaves out each row's own loops, which run in scalars here.
    let mut least = if plan.is_by_rows {
        f64::INFINITY
    } else {
        plan.point_cost * MOST_TIME
    };
    let (short, mut best) = (short_counters(&e.f, &nest), None);
    let fewest = if reduces_short_runs(&e.f, &nest) {
        0
    } else {
        1
    };
    for count in fewest..=short.len() {
        let Some(unrolled) = written_out(e, &nest, &short[..count]) else {
            continue;
        };
        let other = Plan::choose(e, &unrolled);
        let point_cost = other.point_cost / cost::points(&short[..count]) as f64;
        let fills_lanes = other
            .vector
            .as_ref()
            .is_some_and(|vector| vector.extent().estimate() >= other.width);
        let has_short_rows = !plan.is_by_rows
            || plan
                .vector
                .as_ref()
                .is_none_or(|vector| short[..count].contains(vector));
        if fills_lanes && has_short_rows && point_cost < least {
            (least, best) = (point_cost, Some((count, other, unrolled)));
        }
    }
    match best {
        Some((count, plan, nest)) => (plan, nest, short[..count].to_vec()),
        None => (plan, nest, Vec::new()),
    }
}

/// Whether the only loop takes a few neighbours from each tensor that it reads, and the next point
/// the following ones.
fn reduces_short_runs(f: &Formula, nest: &Nest) -> bool {
    let Some(only) = reduce::OnlyReduction::of(f, nest) else {
        return false;
    };
    let ([step], Some(point)) = (&only.reduction.counters[..], nest.counters.last()) else {
        return false;
    };
    let is_run = |address: Index| {
        f.is_contiguous(&address, step) && f.stride(&address, point) == Some(step.extent())
    };
    let loads = only.loads(f);
    !loads.is_empty()
        && loads
            .into_iter()
            .filter_map(|load| f.address(load))
            .all(is_run)
}

/// The short counters that move an address by less than an interleaved group spans, the nearest
/// first.
fn short_counters(f: &Formula, nest: &Nest) -> Vec<Var> {
    let loads = f.outside_loops(&f.roots(&nest.stores)).into_iter();
    let addresses: Vec<Index> = loads
        .filter_map(|term| f.address(term))
        .chain(nest.stores.iter().map(|store| store.to.address.clone()))
        .collect();
    let nearest = |counter: &Var| {
        let strides = addresses
            .iter()
            .filter_map(|address| address.stride(counter)?.as_constant());
        strides
            .filter(|&stride| stride != 0)
            .map(i64::saturating_abs)
            .min()
    };
    let mut short = nest.counters.clone();
    short.retain(|counter| {
        points_of(std::slice::from_ref(counter)).is_some()
            && nearest(counter).is_some_and(|stride| stride < WIDEST_INTERLEAVING)
    });
    short.reverse();
    short.sort_by_key(nearest);
    short
}

/// Each point of some counters in row-major order, if they are few.
fn points_of(counters: &[Var]) -> Option<Vec<Point>> {
    let count = extent_of(counters)
        .as_constant()
        .filter(|&count| count <= WIDEST_INTERLEAVING)?;
    let point = |flat: i64| point_at(counters, &flat.into());
    Some((0..count).map(point).collect())
}

/// The nest without the counters `short` and without inner loops, unless it would be too large.
fn written_out(e: &mut Emitter, nest: &Nest, short: &[Var]) -> Option<Nest> {
    let mut stores: Vec<Store> = Vec::new();
    for point in points_of(short)? {
        stores.extend(Rewrite::of(&point).stores(&mut e.f, &nest.stores));
    }
    // Each round opens the outermost loops.
    loop {
        let roots = e.f.roots(&stores);
        if cost::size(&e.f, &roots) > LARGEST_BODY {
            return None;
        }
        if e.f.loops(&roots).is_empty() {
            break;
        }
        let (mut from, mut to) = (Vec::new(), Vec::new());
        for term in e.f.outside_loops(&roots) {
            let value = match e.f.node(term).clone() {
                Node::Part(whole, part) => reduced(e, whole)?[part],
                Node::Load(
                    access @ Access {
                        after: Some(fill), ..
                    },
                ) => filled(&mut e.f, fill, &access)?,
                _ => continue,
            };
            from.push(term);
            to.push(value);
        }
        stores = Rewrite::default()
            .replacing(&from, &to)
            .stores(&mut e.f, &stores);
    }
    let mut counters = nest.counters.clone();
    counters.retain(|counter| !short.contains(counter));
    Some(e.f.merge_nest(Nest { counters, stores }))
}

/// The results of a short reduction, as a term for each step.
fn reduced(e: &mut Emitter, whole: Term) -> Option<Vec<Term>> {
    let Node::Reduce(reduction) = e.f.node(whole).clone() else {
        return None;
    };
    let (next, points) = (
        reduce::fused_steps(e, &reduction),
        points_of(&reduction.counters)?,
    );
    let step = |so_far: Vec<Term>, point: Point| {
        Rewrite::of(&point)
            .replacing(&reduction.accumulators, &so_far)
            .terms(&mut e.f, &next)
    };
    Some(points.into_iter().fold(reduction.inits.clone(), step))
}

/// What a short fill writes where `load` reads.
fn filled(f: &mut Formula, fill: Term, load: &Access) -> Option<Term> {
    let Node::Fill(nest) = f.node(fill).clone() else {
        return None;
    };
    for point in points_of(&nest.counters)? {
        let mut rewrite = Rewrite::of(&point);
        for store in &nest.stores {
            if rewrite.access(f, &store.to) == Access::new(load.buffer, load.address.clone()) {
                return Some(rewrite.term(f, store.value));
            }
        }
    }
    None
}
