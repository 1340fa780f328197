//! Summing each group of a product in integers, by a matrix instruction, and scaling it once.
//!
//! ```text
//! for g, i:  sum += float(x[g,i] * w[g,i] - c[g,i]) * scale[g]
//! for g:     sum += float(dot(word of x, word of w, ... dot(word of x, word of w, -c[g,0]))) * scale[g]
//! ```
//!
//! `c`, which corrects for a zero point, is optional, and must be 0 after a group's first step. So
//! must a float that is added to the term. That is the form that `--quantize-activations` gives a
//! product.

use super::fields::{self, Field};
use crate::formula::{Formula, Node, Reduction, Rewrite, Term};
use tenon_index::{extent_of, point_at};

/// A group is written out whole.
const MAX_GROUP: i64 = 32;
/// The products of a group must be far from filling an `i32`.
const MAX_SUM: i64 = 1 << 29;

/// The same sum with one step for each group, and the name of the instruction that it uses.
pub fn by_instruction(
    f: &mut Formula,
    reduction: &Reduction,
    is_fused: bool,
) -> Option<(Reduction, String)> {
    let term = f.combinations(reduction)?[0].contribution;
    let (term, offset) = match (
        f.arguments(term, "math.fma"),
        f.arguments(term, "arith.addf"),
    ) {
        (Some(&[x, y, offset]), _) => (f.call("arith.mulf", vec![x, y]), Some(offset)),
        (_, Some(&[term, offset])) => (term, Some(offset)),
        _ => (term, None),
    };
    let &[converted, scale] = f.arguments(term, "arith.mulf")? else {
        return None;
    };
    let integer = f.arguments(converted, "arith.sitofp")?[0];
    let (product, correction) = match f.arguments(integer, "arith.subi") {
        Some(args) => (args[0], Some(args[1])),
        None => (integer, None),
    };
    let factors: [Term; 2] = f.arguments(product, "arith.muli")?.try_into().ok()?;

    let counters = reduction.counters.iter().cloned();
    let (outer, inner): (Vec<_>, Vec<_>) = counters.partition(|it| f.uses(scale, it));
    let group = extent_of(&inner).constant();
    if group > MAX_GROUP {
        return None;
    }
    let mut at_each_step = |term: Term| -> Vec<Term> {
        let at_step = |step: i64| Rewrite::of(&point_at(&inner, &step.into())).term(f, term);
        (0..group).map(at_step).collect()
    };
    let mut elements = factors.map(&mut at_each_step);
    let [corrections, offsets] =
        [correction, offset].map(|it| it.map(&mut at_each_step).unwrap_or_default());
    let zeros = [f.ty(integer).int_attr(0), f.ty(term).float_attr(0.0)].map(|it| f.constant(it));
    let mut later = corrections.iter().skip(1).chain(offsets.iter().skip(1));
    if !later.all(|term| zeros.contains(term)) {
        return None;
    }

    let [left, right] = elements.each_ref().map(|elements| {
        let fields = elements.iter().map(|&element| Field::read(f, element));
        fields
            .map(|it| it.map_or(i64::MAX, |it| it.magnitude()))
            .max()
            .unwrap_or(0)
    });
    if left.saturating_mul(right).saturating_mul(group) > MAX_SUM {
        return None;
    }

    let (number, is_swapped) = choose_instruction(f, &elements, f.ty(integer))?;
    elements.rotate_left(is_swapped.into());
    let instruction = f.instructions[number].clone();
    let zero = zeros[0];
    let mut sum = match corrections.first() {
        Some(&correction) => f.call("arith.subi", vec![zero, correction]),
        None => zero,
    };
    let depth = instruction.shape[2] as usize;
    for first in (0..group as usize).step_by(depth) {
        let words = [0, 1].map(|side| {
            let bits = 32 / instruction.elements_per_word(side);
            fields::word(f, &elements[side][first..first + depth], bits)
        });
        let dot = Node::Dot {
            instruction: number,
            words,
            sum,
        };
        sum = f.intern(dot, instruction.types[2]);
    }
    let mut total = reduction.accumulators[0];
    if let Some(&offset) = offsets.first() {
        total = match f.arguments(offset, "arith.mulf") {
            Some(&[x, y]) => f.multiply_add(is_fused, [x, y, total]),
            _ => f.call("arith.addf", vec![total, offset]),
        };
    }
    let converted = f.apply("arith.sitofp", [].into(), vec![sum], f.ty(term));
    let next = vec![f.multiply_add(is_fused, [converted, scale, total])];
    let in_groups = Reduction {
        counters: outer,
        next,
        ..reduction.clone()
    };
    Some((in_groups, instruction.name))
}

/// The first instruction that takes these elements, and whether the second list is its left operand.
fn choose_instruction(
    f: &Formula,
    elements: &[Vec<Term>; 2],
    sum: tenon_mlir::Type,
) -> Option<(usize, bool)> {
    let fit = |elements: &[Term], ty| {
        let mut fields = elements.iter().map(|&element| Field::read(f, element));
        fields.all(|field| field.is_some_and(|it| it.fits(ty)))
    };
    let mut instructions = f.instructions.iter().enumerate();
    instructions.find_map(|(number, instruction)| {
        let ([.., depth], [left, right, sums]) = (instruction.shape, instruction.types);
        let is_in_order = |side| {
            let positions = instruction.positions_by_depth(side);
            depth == instruction.elements_per_word(side) && positions.is_sorted()
        };
        let is_plain_dot = instruction.is_dot()
            && (0..2).all(is_in_order)
            && (sums, sums.bits()) == (sum, Some(32))
            && elements[0].len() as i64 % depth == 0;
        let takes = |&is_swapped: &bool| {
            let first = usize::from(is_swapped);
            is_plain_dot && fit(&elements[first], left) && fit(&elements[1 - first], right)
        };
        Some((number, [false, true].into_iter().find(takes)?))
    })
}
