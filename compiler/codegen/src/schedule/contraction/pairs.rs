//! Sums of products of small integers, two steps of the depth at a time.
//!
//! Two neighbouring factors share a word of 32 bits, so an operand is packed and broadcast as any
//! other is. One instruction then multiplies both halves and adds them.

use crate::emit::PAIRED_PRODUCT;
use crate::formula::{Formula, Node, Reduction, Rewrite, Term};

/// The same sum with half the steps, if its factors fit 16 bits.
pub fn paired(f: &mut Formula, reduction: &Reduction) -> Option<Reduction> {
    let [sum] = f.combinations(reduction)?[..] else {
        return None;
    };
    let factors: [Term; 2] = f
        .arguments(sum.contribution, "arith.muli")?
        .try_into()
        .ok()?;
    let (ty, mut counters) = (f.ty(sum.contribution), reduction.counters.clone());
    let are_small = factors.iter().all(|&factor| fits(f, factor, 16));
    let step = counters
        .pop()
        .filter(|step| step.extent().is_multiple_of(2))?;
    if sum.name != "arith.addi" || ty != f.ctx.int(32) || !are_small {
        return None;
    }

    let pair = f.space.counter(step.extent().div_mod(2).0);
    let words = factors.map(|factor| {
        let [low, high] =
            [0, 1].map(|half| Rewrite::of(&[(step.clone(), &pair * 2 + half)]).term(f, factor));
        let [mask, shift] = [0xffff, 16].map(|number| f.constant(ty.int_attr(number)));
        let halves = vec![
            f.call("arith.andi", vec![low, mask]),
            f.call("arith.shli", vec![high, shift]),
        ];
        f.call("arith.ori", halves)
    });
    counters.push(pair);
    let product = f.call(PAIRED_PRODUCT, words.into());
    let next = vec![f.call("arith.addi", vec![reduction.accumulators[0], product])];
    Some(Reduction {
        counters,
        next,
        ..reduction.clone()
    })
}

/// Whether an integer fits `bits`, with its sign.
fn fits(f: &Formula, term: Term, bits: u32) -> bool {
    let of_type = |term| f.ty(term).bits().unwrap_or(64);
    match f.node(term) {
        Node::Apply {
            name: "arith.extsi",
            args,
            ..
        } => of_type(args[0]) <= bits,
        Node::Apply {
            name: "arith.extui",
            args,
            ..
        } => of_type(args[0]) < bits,
        // An element less its zero point.
        Node::Apply {
            name: "arith.subi" | "arith.addi",
            args,
            ..
        } => bits > 8 && args.iter().all(|&arg| fits(f, arg, bits - 1)),
        Node::Integer(index) => index
            .as_constant()
            .is_some_and(|number| number.unsigned_abs() < 1 << (bits - 1)),
        _ => false,
    }
}
