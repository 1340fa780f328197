//! A scatter into few places as a reduction, in which each place looks at every item and takes those
//! that are its own. A histogram and the sums of a few clusters so take one or two launches, where
//! sorting takes eight.

use super::{first_element, store_each, unordered};
use crate::stages::Stages;
use num_integer::gcd;
use tenon_codegen::formula::{Access, Combination, Nest, Reduction, Store, Term};
use tenon_index::{Var, extent_of};

/// The most pairs of an element and an item, for each multiprocessor. That is a few thousand cycles
/// of comparing, and so less than the launches of a sort.
const MAX_PAIRS: i64 = 1 << 17;

/// Builds the scatter if it has few enough places, and says whether it did.
pub fn schedule(
    s: &mut Stages,
    items: &[Var],
    apart: &[Var],
    stores: &[Store],
    combinations: &[Combination],
) -> bool {
    let to = unordered(&stores[0].to);
    let corner = first_element(&mut s.f, apart, &to);
    let within_item = &to.address - &corner.address;
    // Every item starts at a multiple of this.
    let terms = corner.address.terms().iter();
    let stride = terms.fold(corner.address.constant(), |all, term| gcd(all, term.1));
    let places = s.f.buffers[to.buffer].len.div_ceil(stride.max(1));
    let pairs = [places.clone(), extent_of(apart), extent_of(items)]
        .iter()
        .try_fold(1i64, |pairs, size| pairs.checked_mul(size.as_constant()?));
    if stride == 0
        || pairs.is_none_or(|pairs| pairs > MAX_PAIRS * s.gpu.processors)
        || to.guard != corner.guard
        || items.iter().any(|item| within_item.uses(item))
        || stores.iter().any(|store| store.to.address != to.address)
    {
        return false;
    }
    s.explain("schedule", || {
        let count = extent_of(items);
        format!("scatter of {count} items, as a reduction for each of {places} places")
    });

    let f = &mut s.f;
    let place = f.space.counter(&places);
    let is_here = f.equal(&corner.address.div_mod(stride).0, place.index());
    let is_own = f.and(corner.guard, is_here);
    // The first accumulator says whether any item has come. Only then need the place exist.
    let has_any = f.slot(f.ty(is_own));
    let mut reduction = Reduction {
        counters: items.to_vec(),
        accumulators: vec![has_any],
        inits: vec![Term::FALSE],
        next: vec![f.call("arith.ori", vec![has_any, is_own])],
    };
    for combination in combinations {
        let identity = f.constant(combination.identity);
        let taken = f.select(is_own, combination.contribution, identity);
        let total = f.slot(f.ty(identity));
        reduction.accumulators.push(total);
        reduction.inits.push(identity);
        reduction
            .next
            .push(f.call(combination.name, vec![total, taken]));
    }
    let totals = f.reduce(reduction);

    let destination = |store: &Store| Access {
        address: &place * stride + &within_item,
        guard: totals[0],
        ..unordered(&store.to)
    };
    let destinations: Vec<_> = stores.iter().map(destination).collect();
    let mut news = Vec::new();
    for ((to, combination), &total) in destinations.iter().zip(combinations).zip(&totals[1..]) {
        let old = f.load(to.clone());
        news.push(f.call(combination.name, vec![old, total]));
    }
    let nest = Nest {
        counters: [&[place], apart].concat(),
        stores: store_each(destinations, news),
    };
    crate::schedule::nest(s, nest);
    true
}
