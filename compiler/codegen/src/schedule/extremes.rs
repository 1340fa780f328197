//! The maximum and the minimum of floats, found among their bits.
//!
//! On x86 a step on floats compares them with care for NaN and zeros, and the next waits a dozen
//! cycles for it. Floats of 16 bits are widened and narrowed too, on any processor. As integers,
//! positive floats have their own order and negative ones the reverse, with the NaNs of each sign
//! beyond its infinity. So three extremes of the bits tell all:
//!
//! | of the bits | is |
//! |---|---|
//! | The signed maximum | The greatest positive float or a NaN, if any is positive |
//! | The unsigned maximum | The least negative float or a NaN, if any is negative |
//! | The unsigned minimum | The float nearest to zero, if all have one sign |

use super::contraction::runs_along;
use crate::cost;
use crate::emit::Emitter;
use crate::formula::{Formula, Nest, Node, Reduction, Rewrite, Term};
use tenon_mlir::IntPredicate;

/// Over fewer steps, choosing among the three takes longer than they save.
const MIN_STEPS: i64 = 4;

/// A row of `f32` ends by joining the lanes of all three. That pays from this length on, and only with
/// vectors so wide that their comparisons go through mask registers.
const MIN_ROW: i64 = 32;
const MIN_ROW_VECTOR_BYTES: i64 = 64;

/// The same nest, with each such reduction of 16 bits on integers.
pub fn of_halves(e: &mut Emitter, nest: Nest) -> Nest {
    let has_vectors = e.target.vector_bytes > 0;
    among_bits(&mut e.f, nest, 16, &|_, _| has_vectors)
}

/// The same for `f32`, where that is faster.
pub fn of_singles(e: &mut Emitter, nest: Nest) -> Nest {
    let is_slow = e.target.slow_extremes == 1 && e.target.vector_bytes > 0;
    let is_wide = e.target.vector_bytes >= MIN_ROW_VECTOR_BYTES;
    let pays = |f: &Formula, reduction: &Reduction| {
        let loads = f.outside_loops(&reduction.next).into_iter();
        let mut addresses = loads.filter_map(|term| f.address(term));
        let is_row = (reduction.counters.last())
            .is_some_and(|step| addresses.all(|address| runs_along(f, &address, step)));
        is_slow && (!is_row || (is_wide && cost::points(&reduction.counters) >= MIN_ROW))
    };
    among_bits(&mut e.f, nest, 32, &pays)
}

type Pays<'a> = &'a dyn Fn(&Formula, &Reduction) -> bool;

fn among_bits(f: &mut Formula, mut nest: Nest, bits: u32, pays: Pays) -> Nest {
    loop {
        let terms = f.walk(&f.roots(&nest.stores), |_| true);
        let Some((old, new)) = terms
            .into_iter()
            .find_map(|term| Some((term, extreme(f, term, bits, pays)?)))
        else {
            return nest;
        };
        nest.stores = Rewrite::default()
            .replacing(&[old], &[new])
            .stores(f, &nest.stores);
    }
}

/// What to put in place of `result`, if it is such an extreme.
fn extreme(f: &mut Formula, result: Term, bits: u32, pays: Pays) -> Option<Term> {
    let ty = f.ty(result);
    let &Node::Part(whole, 0) = f.node(result) else {
        return None;
    };
    let Node::Reduce(reduction) = f.node(whole).clone() else {
        return None;
    };
    if !ty.is_float() || ty.bits() != Some(bits) || cost::points(&reduction.counters) < MIN_STEPS {
        return None;
    }
    let [combination] = f.combinations(&reduction)?[..] else {
        return None;
    };
    let is_maximum = match combination.name {
        "arith.maximumf" => true,
        "arith.minimumf" => false,
        _ => return None,
    };
    pays(f, &reduction).then_some(())?;

    let integer = f.ctx.int(bits);
    // The identity of a maximum is -∞, and that of a minimum +∞.
    let infinity = f.constant(combination.identity);
    let [element, init, infinity] = [combination.contribution, reduction.inits[0], infinity]
        .map(|term| f.apply("arith.bitcast", [].into(), vec![term], integer));
    let names = ["arith.maxsi", "arith.maxui", "arith.minui"];
    let accumulators = names.map(|_| f.slot(integer));
    let steps = names.into_iter().zip(accumulators);
    let next = steps
        .map(|(name, slot)| f.call(name, vec![slot, element]))
        .collect();
    let [positive, negative, nearest] = f.reduce(Reduction {
        counters: reduction.counters.clone(),
        accumulators: accumulators.into(),
        inits: vec![init; names.len()],
        next,
    })[..] else {
        unreachable!("one for each accumulator")
    };

    let (wanted, has_sign, other, is_beyond) = match is_maximum {
        true => (positive, IntPredicate::Sge, negative, IntPredicate::Ugt),
        false => (negative, IntPredicate::Slt, positive, IntPredicate::Sgt),
    };
    let zero = f.constant(integer.int_attr(0));
    let (exists, other_is_nan) = (
        f.compare(has_sign, wanted, zero),
        f.compare(is_beyond, other, infinity),
    );
    let number = f.select(exists, wanted, nearest);
    let bits = f.select(other_is_nan, other, number);
    Some(f.apply("arith.bitcast", [].into(), vec![bits], ty))
}
