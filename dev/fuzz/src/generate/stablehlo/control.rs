//! Rules for loops and branches, whose bodies are generated as the program is, and may use what is
//! around them.

use super::{RETURN, indexing, layout};
use crate::element::{Element, I32, I64};
use crate::generate::data::Palette;
use crate::generate::{Generator, MAX_DEPTH, references};
use crate::program::{REGION, generic_op, list};
use crate::reference::{Binary, Comparison};
use crate::tensor::Tensor;

/// In a program of whole numbers, a float that a loop carries is kept below this, so that it stays
/// exact.
const CARRIED_BOUND: f64 = 32.0;
const FEW_TRIPS: &[u32] = &[0, 1, 2, 3, 3, 4, 7];

/// A loop of a few trips. It carries a counter and up to three values, which it updates, keeps or
/// swaps.
pub fn repeat(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let mut starts = vec![x.clone()];
    for _ in 0..g.below(3) {
        starts.push(if g.rng.bool() {
            g.operand(&x.shape, x.element)
        } else {
            g.earlier()
        });
    }
    looped(g, starts, FEW_TRIPS, |g, old, _| g.next_like(old))
}

/// A loop of elementwise ops, which is unrolled if its tensors are large.
pub fn rounds(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let starts = vec![x.clone(), g.input(&x.shape, x.element)];
    looped(g, starts, FEW_TRIPS, |g, old, state| {
        let counter = g.convert(&state[0], old.element);
        let counter = g.broadcast(&counter, &old.shape, &[]);
        let other = g
            .pick(&[&counter, &state[1], &state[state.len() - 1]])
            .clone();
        g.combine(old, &other)
    })
}

/// A loop whose steps read their state at other places than they write, so that it needs two
/// buffers.
pub fn stencil(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let size = g.one_size_of(&[33, 64, 65]);
    let first = if x.count() >= 1024 {
        x.clone()
    } else {
        g.operand(&[size, 33], x.element)
    };
    let second = g.operand(&first.shape, x.element);
    // With fewer trips it would be unrolled.
    looped(g, vec![first, second], &[17, 18, 21], |g, old, state| {
        let other = g.pick(&state[1..]);
        let moved = layout::reverse(g, &other).unwrap_or(other);
        if g.one_in(4) {
            moved
        } else {
            g.combine(old, &moved)
        }
    })
}

/// A loop over small tensors that reads and writes rows of a large one, which becomes one kernel.
pub fn recurrence(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let (width, rows) = (g.pick(&[1, 2, 3, 4, 7]), g.one_size_of(&[5, 33, 97]));
    let mut starts = [1, 1, rows].map(|rows| g.operand(&[rows, width], x.element));
    starts.rotate_left(g.below(3));
    looped(g, starts.into(), &[0, 1, 3, 7, 40], |g, old, state| {
        let (other, counter) = (g.pick(&state[1..]), &state[0]);
        let zero = g.number(counter.element, 0.0);
        let [from, to] = [(); 2].map(|()| {
            if g.one_in(3) {
                g.operand(&[], counter.element)
            } else {
                counter.clone()
            }
        });
        let row = g.dynamic_slice(&other, &[&from, &zero], &[1, old.shape[1]]);
        if old.shape[0] > 1 {
            return g.update_slice(old, &row, &[&to, &zero]);
        }
        let next = g.combine(old, &row);
        if g.rng.bool() {
            next
        } else {
            g.next_like(&next)
        }
    })
}

/// Gives the next value of one that a loop carries. It also gets the whole state, whose first is
/// the counter.
type Step = fn(&mut Generator, &Tensor, &[Tensor]) -> Tensor;

fn looped(g: &mut Generator, mut starts: Vec<Tensor>, trips: &[u32], step: Step) -> Option<Tensor> {
    let counter = (g.depth < MAX_DEPTH).then(|| g.pick(&[I32, I32, I64]))?;
    // A 64-bit counter may cross the end of 32 bits.
    let first = if counter == I64 && g.one_in(4) {
        f64::from(i32::MAX - 1)
    } else {
        0.0
    };
    starts.insert(0, g.number(counter, first));
    let (state, end) = (g.all_like(&starts), first + f64::from(g.pick(trips)));
    let condition = g.region(&state, RETURN, |g| {
        let end = g.number(counter, end);
        vec![g.compare(Comparison::Less, &state[0], &end)]
    });
    let state = g.all_like(&starts);
    let body = g.region(&state, RETURN, |g| {
        let one = g.number(counter, 1.0);
        let mut next = vec![g.binary(Binary::Add, &state[0], &one)];
        for old in &state[1..] {
            let new = step(g, old, &state);
            next.push(if state.iter().any(|kept| kept.id == new.id) {
                new
            } else {
                g.bounded(new)
            });
        }
        next
    });
    let (results, operands) = (g.all_like(&starts), references(&starts));
    let text = generic_op(
        "stablehlo.while",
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
    g.pool.extend_from_slice(&results[2..]);
    Some(results[1].clone())
}

pub fn branch(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let choices = [
        ("stablehlo.if", Element::Bool, 2),
        ("stablehlo.case", I32, 3),
    ];
    let (name, element, count) = (g.depth < MAX_DEPTH).then(|| g.pick(&choices))?;
    let arms = (0..count)
        .map(|_| g.region(&[], RETURN, |g| vec![g.next_like(x)]))
        .collect();
    let (chooser, result) = (g.operand(&[], element), g.like(x));
    let text = generic_op(
        name,
        &[&chooser],
        &format!("({})", list(vec![REGION; count])),
        &[&result],
    );
    let mut results = g.define_all(
        vec![result],
        &[&chooser],
        text,
        arms,
        move |machine, operands, arms| {
            let choice = operands[0].decision()?;
            let arm = if element == Element::Bool {
                1 - choice
            } else {
                choice
            };
            // A case that is out of range takes the last arm.
            machine.call(
                usize::try_from(arm)
                    .ok()
                    .and_then(|arm| arms.get(arm))
                    .unwrap_or(&arms[count - 1]),
                &[],
            )
        },
    );
    results.pop()
}

impl Generator {
    fn bounded(&mut self, x: Tensor) -> Tensor {
        if self.palette != Palette::Whole || !x.element.is_float() || self.one_in(3) {
            return x;
        }
        let bound = self.splat(&x.shape, x.element, CARRIED_BOUND);
        self.binary(Binary::Remainder, &x, &bound)
    }

    /// A value of the type of `old`: an update of it, another value, or the end of a few steps.
    fn next_like(&mut self, old: &Tensor) -> Tensor {
        let new = match self.below(8) {
            0 => None,
            1 => Some(self.operand(&old.shape, old.element)),
            2 | 3 => indexing::update_slice(self, old),
            4 => self.pick(&[indexing::scatter, layout::reverse, layout::transpose])(self, old),
            _ => {
                let count = 1 + self.below(4);
                Some(self.steps(old.clone(), count))
            }
        };
        match new {
            Some(new) if new.element == old.element && new.count() == old.count() => {
                self.reshape_if_needed(&new, &old.shape)
            }
            Some(new) => self.written_into(old, &new),
            None => old.clone(),
        }
    }

    /// `old`, with as much of `new` as fits written over a run of its elements.
    fn written_into(&mut self, old: &Tensor, new: &Tensor) -> Tensor {
        let new = if new.element == old.element {
            new.clone()
        } else {
            self.convert(new, old.element)
        };
        let flat = self.reshape_if_needed(old, &[old.count()]);
        let (mut update, start) = (
            self.reshape_if_needed(&new, &[new.count()]),
            self.operand(&[], I32),
        );
        if new.count() > old.count() {
            update = self.dynamic_slice(&update, &[&start], &[old.count()]);
        }
        let flat = self.update_slice(&flat, &update, &[&start]);
        self.reshape_if_needed(&flat, &old.shape)
    }
}
