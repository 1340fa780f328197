//! Rules for loops and branches. A region of TOSA sees only its arguments.

use crate::element::{Element, I32};
use crate::generate::{Generator, MAX_DEPTH, references};
use crate::program::{REGION, Region, generic_op};
use crate::reference::{Binary, Comparison};
use crate::tensor::Tensor;

/// A loop of a few trips. It carries a counter and two values, which it updates, keeps or swaps.
pub fn repeat(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let trips = (g.depth < MAX_DEPTH).then(|| g.pick(&[0.0, 1.0, 2.0, 3.0, 7.0]))?;
    let starts = [
        g.number(I32, 0.0),
        x.clone(),
        g.tosa_operand(&x.shape, x.element),
    ];
    let condition = g.isolated_region(&starts, |g, state| {
        let end = g.number(I32, trips);
        vec![g.tosa_compare(Comparison::Greater, &end, &state[0])]
    });
    let body = g.isolated_region(&starts, |g, state| {
        let one = g.number(I32, 1.0);
        vec![
            g.tosa_binary(Binary::Add, &state[0], &one),
            g.tosa_next_like(&state[1]),
            g.tosa_next_like(&state[2]),
        ]
    });
    let (results, operands) = (g.all_like(&starts), references(&starts));
    let text = generic_op(
        "tosa.while_loop",
        &operands,
        &format!("({REGION}, {REGION})"),
        &references(&results),
    );
    let results = g.define_all(
        results,
        &operands,
        text,
        vec![condition, body],
        |machine, starts, regions| machine.repeat(starts, &regions[0], &regions[1]),
    );
    g.pool.push(results[2].clone());
    Some(results[1].clone())
}

pub fn branch(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let condition = (g.depth < MAX_DEPTH).then(|| g.tosa_operand(&[], Element::Bool))?;
    let operands = [condition, x.clone(), g.tosa_operand(&x.shape, x.element)];
    let arms = [(); 2].map(|()| {
        g.isolated_region(&operands[1..], |g, inputs| {
            vec![g.tosa_next_like(&inputs[0])]
        })
    });
    let (result, operands) = (g.like(x), references(&operands));
    let text = generic_op(
        "tosa.cond_if",
        &operands,
        &format!("({REGION}, {REGION})"),
        &[&result],
    );
    let mut results = g.define_all(
        vec![result],
        &operands,
        text,
        arms.into(),
        |machine, operands, arms| {
            machine.call(
                &arms[usize::from(operands[0].decision()? == 0)],
                &operands[1..],
            )
        },
    );
    results.pop()
}

impl Generator {
    fn isolated_region(
        &mut self,
        models: &[Tensor],
        build: impl FnOnce(&mut Self, &[Tensor]) -> Vec<Tensor>,
    ) -> Region {
        let (arguments, was_isolated) = (
            self.all_like(models),
            std::mem::replace(&mut self.is_isolated, true),
        );
        let region = self.region(&arguments, "tosa.yield", |g| {
            g.pool = arguments.clone();
            build(g, &arguments)
        });
        self.is_isolated = was_isolated;
        region
    }

    /// A value of the type of `old`: the end of a few steps if that has as many elements, or else
    /// an earlier one.
    fn tosa_next_like(&mut self, old: &Tensor) -> Tensor {
        let count = self.below(3);
        let new = self.steps(old.clone(), count);
        if count == 0 || new.count() != old.count() {
            return self
                .earlier_where(|value| value.has_type_of(old))
                .unwrap_or_else(|| old.clone());
        }
        let new = self.cast(&new, old.element);
        if new.shape == old.shape {
            new
        } else {
            self.tosa_reshape(&new, &old.shape)
        }
    }
}
