//! A short maximum or minimum with few results, written out as a tree.
//!
//! A step on floats minds NaNs and zeros, and takes a dozen cycles. With one or two vectors of
//! results nothing else fills that time, as in each step of a small hidden Markov model. Any order
//! gives the same number.

use super::contraction::runs_along;
use super::reduce::OnlyReduction;
use crate::cost;
use crate::emit::Emitter;
use crate::formula::{Nest, Rewrite};
use tenon_index::{is_static, point_at};

/// The most vectors of results.
const MOST_VECTORS: i64 = 2;
/// The most operations of all the leaves.
const MOST_OPERATIONS: i64 = 96;

/// The same nest without its reduction, if that is one of these.
pub fn written_out(e: &mut Emitter, nest: &Nest) -> Option<Nest> {
    let only = OnlyReduction::of(&e.f, nest)?;
    let ([column], [combination]) = (&nest.counters[..], &e.f.combinations(&only.reduction)?[..])
    else {
        return None;
    };
    let (f, counters, element) = (&mut e.f, &only.reduction.counters, combination.contribution);
    let mut addresses = only
        .loads(f)
        .into_iter()
        .filter(|&load| f.uses(load, column));
    let suits = matches!(combination.name, "arith.maximumf" | "arith.minimumf")
        && is_static(counters)
        && e.target.vector_bytes > 0
        && column.extent().as_constant()? <= MOST_VECTORS * cost::lanes(f, &e.target, &[element])
        && cost::points(counters).saturating_mul(cost::size(f, &[element]).max(1))
            <= MOST_OPERATIONS
        && addresses.all(|load| f.address(load).is_some_and(|at| runs_along(f, &at, column)));
    suits.then_some(())?;

    let mut level = vec![only.reduction.inits[0]];
    for step in 0..cost::points(counters) {
        let point = point_at(counters, &step.into());
        level.push(Rewrite::of(&point).term(f, element));
    }
    while level.len() > 1 {
        let combine = |terms: &[_]| match terms {
            &[alone] => alone,
            pair => f.call(combination.name, pair.to_vec()),
        };
        level = level.chunks(2).map(combine).collect();
    }
    let results = only.results(f);
    Some(Nest {
        counters: nest.counters.clone(),
        stores: Rewrite::default()
            .replacing(&results, &level)
            .stores(f, &nest.stores),
    })
}
