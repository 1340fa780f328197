//! The maximum and the minimum of floats of 16 bits, found among their bits.
//!
//! A step on such floats would widen both, compare them with care for NaN and zeros, and narrow
//! the result. As integers, positive floats have their own order and negative ones the reverse,
//! with the NaNs of each sign beyond its infinity. So three extremes of the bits tell all:
//!
//! | of the bits | is |
//! |---|---|
//! | The signed maximum | The greatest positive float or a NaN, if any is positive |
//! | The unsigned maximum | The least negative float or a NaN, if any is negative |
//! | The unsigned minimum | The float nearest to zero, if all have one sign |

use crate::cost;
use crate::formula::{Formula, Nest, Node, Reduction, Rewrite, Term};
use tenon_mlir::IntPredicate;

/// Over fewer steps, choosing among the three takes longer than they save.
const MIN_STEPS: i64 = 4;

/// The same nest, with each such reduction on integers.
pub fn among_bits(f: &mut Formula, mut nest: Nest) -> Nest {
    loop {
        let terms = f.walk(&f.roots(&nest.stores), |_| true);
        let Some((old, new)) = terms
            .into_iter()
            .find_map(|term| Some((term, extreme(f, term)?)))
        else {
            return nest;
        };
        nest.stores = Rewrite::default()
            .replacing(&[old], &[new])
            .stores(f, &nest.stores);
    }
}

/// What to put in place of `result`, if it is such an extreme.
fn extreme(f: &mut Formula, result: Term) -> Option<Term> {
    let ty = f.ty(result);
    let &Node::Part(whole, 0) = f.node(result) else {
        return None;
    };
    let Node::Reduce(reduction) = f.node(whole).clone() else {
        return None;
    };
    if !ty.is_float() || ty.bits() != Some(16) || cost::points(&reduction.counters) < MIN_STEPS {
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

    let integer = f.ctx.int(16);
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
