//! A product by a matrix instruction of one lane, such as x86's `pmaddwd`, which takes several
//! elements of the depth at once.
//!
//! The factors of those steps are packed into one *word*, an integer as wide as the sum:
//!
//! ```text
//! for k < 64:  sum += x[k] * w[k, n]
//! for j < 32:  sum = pmaddwd(word(x[2j], x[2j + 1]), word(w[2j, n], w[2j + 1, n]), sum)
//! ```
//!
//! A word is a term like any other. So the plan sees an operand that is computed, and packs it
//! once; and the register tile loads words and broadcasts them as it would floats. Nothing else in
//! the schedule knows of the instruction.

use crate::formula::{Formula, Node, Product, Reduction, Rewrite, Term};
use tenon_ir::MatrixInstruction;

/// The same sum in fewer steps, by one of [`Formula::instructions`]; or why that cannot compute it.
pub fn by_instruction(
    f: &mut Formula,
    reduction: &Reduction,
    product: &Product,
    number: usize,
) -> Result<Reduction, &'static str> {
    let instruction = f.instructions[number].clone();
    let [rows, columns, depth] = instruction.shape;
    let fits_words = (0..2).all(|side| depth <= instruction.elements_per_word(side));
    if [instruction.lanes, rows, columns] != [1, 1, 1] || !fits_words {
        return Err("its operands are more than one word for each lane");
    }
    let factors = f
        .factors(
            product,
            (&reduction.accumulators, &reduction.next),
            &instruction,
        )
        .ok_or("this is no sum of products of its types")?;
    let mut counters = reduction.counters.clone();
    let step = counters
        .pop()
        .filter(|step| step.extent().is_multiple_of(depth))
        .ok_or("the innermost depth is no multiple of its own")?;

    let word_step = f.space.counter(step.extent().div_mod(depth).0);
    let words = [0, 1].map(|side| {
        let elements: Vec<_> = (0..depth)
            .map(|at| {
                Rewrite::of(&[(step.clone(), &word_step * depth + at)]).term(f, factors[side])
            })
            .collect();
        word(f, &instruction, side, &elements)
    });
    counters.push(word_step);
    let dot = Node::Dot {
        instruction: number,
        words,
        sum: reduction.accumulators[0],
    };
    Ok(Reduction {
        counters,
        next: vec![f.intern(dot, instruction.types[2])],
        ..reduction.clone()
    })
}

/// The word of the left operand (0) or of the right one (1), from its elements in the order of the
/// depth.
fn word(f: &mut Formula, instruction: &MatrixInstruction, side: usize, elements: &[Term]) -> Term {
    let (word, ty) = (instruction.word(), instruction.types[side]);
    let bits = ty.bits().expect("it is a number");
    let mut fields = Vec::new();
    for (&element, position) in elements.iter().zip(instruction.positions_by_depth(side)) {
        let shift = position * i64::from(bits);
        let is_highest = Some(shift as u32 + bits) == word.bits();
        let field = if ty.is_float() {
            let pattern = f.apply("arith.bitcast", [].into(), vec![element], f.ctx.int(bits));
            f.apply("arith.extui", [].into(), vec![pattern], word)
        } else if is_highest {
            // The shift drops the copies of its sign.
            element
        } else {
            let mask = f.constant(word.int_attr(i64::MAX >> (63 - bits)));
            f.call("arith.andi", vec![element, mask])
        };
        fields.push(if shift == 0 {
            field
        } else {
            let shift = f.constant(word.int_attr(shift));
            f.call("arith.shli", vec![field, shift])
        });
    }
    let joined = fields
        .into_iter()
        .reduce(|low, high| f.call("arith.ori", vec![low, high]));
    joined.expect("an instruction has some depth")
}
