//! Rules for loops and branches that forward, duplicate, swap and ignore values.
//!
//! MLIR's patterns for `scf` remove results that are unused, constant or equal, and move branches
//! into and out of loops. Each has to renumber what is left, so the lists here are drawn with
//! repeats and in any order.

use super::arith::Sign;
use crate::element::{Element, I32, I64};
use crate::generate::{Generator, MAX_DEPTH, references};
use crate::program::{REGION, declarations, generic_op, list, types};
use crate::reference::{Array, Binary, Comparison, Value};
use crate::tensor::Tensor;

const YIELD: &str = "scf.yield";
const TRIPS: &[i128] = &[0, 1, 1, 2, 3, 3, 4, 7];

pub fn branch(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let condition = (g.depth <= MAX_DEPTH).then(|| g.condition())?;
    let models = g.companions(x);
    let mut results = g.branch_on(&condition, &models);
    // Branches in a row on one condition are merged.
    if g.one_in(4) {
        g.pool.extend_from_slice(&results);
        results = g.branch_on(&condition, &results);
    }
    Some(g.one_of_results(&results))
}

/// An `scf.for` whose counter is an `index` or an integer, and whose end may be known only at run
/// time.
pub fn count(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let element = (g.depth < MAX_DEPTH).then(|| g.pick(&[I32, I64]))?;
    let (first, stride, trips) = (
        g.pick(&[0, 0, 0, 1, -3]),
        g.pick(&[1, 1, 1, 2, 3]),
        g.pick(TRIPS),
    );
    let end = first + stride * trips - g.below(stride as usize) as i128;
    let (starts, end) = (g.companions(x), g.known_or_not(element, end));
    let (counter, state, is_index) = (g.scalar(element), g.all_like(&starts), g.rng.bool());
    let arguments = [vec![counter.clone()], state.clone()].concat();
    let mut body = g.region(&arguments, YIELD, |g| g.next_values(&state));
    let results = g.all_like(&starts);
    let (name, counter_type) = (
        &results[0],
        if is_index {
            "index".into()
        } else {
            element.to_string()
        },
    );
    let mut lines = vec![
        format!("{name}_first = arith.constant {first} : {counter_type}"),
        format!("{name}_stride = arith.constant {stride} : {counter_type}"),
    ];
    let mut end_name = end.to_string();
    if is_index {
        end_name = format!("{name}_end");
        lines.push(format!(
            "{end_name} = arith.index_cast {end} : {element} to index"
        ));
        body.header = format!("^bb0({counter}_index: index, {}):", declarations(&state));
        body.header +=
            &format!("\n  {counter} = arith.index_cast {counter}_index : index to {element}");
    }
    let operands = format!("{name}_first, {end_name}, {name}_stride, {}", list(&starts));
    let signature = format!(
        "({}, {1}) -> ({1})",
        list([&counter_type; 3]),
        types(&starts)
    );
    lines.push(format!(
        "{} = \"scf.for\"({operands}) ({REGION}) : {signature}",
        list(&results)
    ));
    let operands = [vec![&end], references(&starts)].concat();
    let results = g.define_all(
        results,
        &operands,
        lines.join("\n"),
        vec![body],
        move |machine, operands, body| {
            let counters = (first..operands[0].decision()?).step_by(stride as usize);
            machine.count(
                counters.map(|at| Array::filled(&[], element, Value::Integer(at))),
                &operands[1..],
                &body[0],
            )
        },
    );
    Some(g.one_of_results(&results))
}

/// An `scf.while`. What its first region forwards is not what it was given: the counter, and any
/// other values.
pub fn repeat(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let element = (g.depth < MAX_DEPTH).then(|| g.pick(&[I32, I32, I64]))?;
    let (mut starts, trips) = (g.companions(x), g.pick(TRIPS));
    let (end, one, zero) = (
        g.known_or_not(element, trips),
        g.integer(element, 1),
        g.integer(element, 0),
    );
    let (counter_at, counts_before) = (g.below(starts.len() + 1), g.rng.bool());
    starts.insert(counter_at, zero);

    let (state, mut forwarded_counter_at) = (g.all_like(&starts), 0);
    let before = g.region(&state, "scf.condition", |g| {
        let counter = &state[counter_at];
        let mut goes_on = g.arith_compare(Comparison::Less, Sign::Signed, counter, &end);
        if g.one_in(5) {
            let other_condition = g.condition();
            goes_on = g.arith(Binary::And, Sign::Signed, &goes_on, &other_condition);
        }
        let counter = if counts_before {
            g.arith(Binary::Add, Sign::Signed, counter, &one)
        } else {
            counter.clone()
        };
        let mut forwarded = g.forwarded(&state, &goes_on);
        forwarded_counter_at = g.below(forwarded.len() + 1);
        forwarded.insert(forwarded_counter_at, counter);
        [vec![goes_on], forwarded].concat()
    });
    let (arguments, results) = (
        g.all_like(&before.yielded[1..]),
        g.all_like(&before.yielded[1..]),
    );
    let after = g.region(&arguments, YIELD, |g| {
        let counter = &arguments[forwarded_counter_at];
        // The condition is known to hold here, and a pattern makes use of that.
        let repeated_condition = g.arith_compare(Comparison::Less, Sign::Signed, counter, &end);
        g.pool.push(repeated_condition);
        let models: Vec<_> = starts
            .iter()
            .map(|start| g.one_like(start, &arguments))
            .collect();
        let mut next = g.next_values(&models);
        next[counter_at] = if counts_before {
            counter.clone()
        } else {
            g.arith(Binary::Add, Sign::Signed, counter, &one)
        };
        next
    });
    let text = generic_op(
        "scf.while",
        &references(&starts),
        &format!("({REGION}, {REGION})"),
        &references(&results),
    );
    let results = g.define_all(
        results,
        &references(&starts),
        text,
        vec![before, after],
        |machine, starts, regions| machine.repeat(starts, &regions[0], &regions[1]),
    );
    Some(g.one_of_results(&results))
}

impl Generator {
    /// `x` and up to three more values, most of them of its type, and some of them the same.
    fn companions(&mut self, x: &Tensor) -> Vec<Tensor> {
        let mut values = vec![x.clone()];
        for _ in 0..self.below(4) {
            values.push(match self.below(4) {
                0 => self.pick(&values),
                1 => self.earlier(),
                _ => self.operand_like(x),
            });
        }
        self.rng.shuffle(&mut values);
        values
    }

    /// One of `candidates` that has the type of `model`, or else any value of that type.
    fn one_like(&mut self, model: &Tensor, candidates: &[Tensor]) -> Tensor {
        let alike: Vec<_> = candidates
            .iter()
            .filter(|value| value.has_type_of(model))
            .cloned()
            .collect();
        if alike.is_empty() {
            self.operand_like(model)
        } else {
            self.pick(&alike)
        }
    }

    /// For each of `old`, a value of its type: itself, another of them, one that is yielded
    /// already, one from outside, or a new one.
    fn next_values(&mut self, old: &[Tensor]) -> Vec<Tensor> {
        let mut next = Vec::new();
        for value in old {
            next.push(match self.below(8) {
                0 => value.clone(),
                1 => self.one_like(value, old),
                2 => self.one_like(value, &next),
                3 => self.operand_like(value),
                _ => {
                    let count = 1 + self.below(2);
                    match self.steps(value.clone(), count) {
                        new if new.has_type_of(value) => new,
                        new if new.is_scalar && value.is_scalar => {
                            self.any_cast(&new, value.element)
                        }
                        _ => self.operand_like(value),
                    }
                }
            });
        }
        next
    }

    /// What a `while` passes on: some of its state, of new values, and of a branch's results, each
    /// any number of times.
    fn forwarded(&mut self, state: &[Tensor], goes_on: &Tensor) -> Vec<Tensor> {
        let mut candidates = if self.rng.bool() {
            state.to_vec()
        } else {
            self.next_values(state)
        };
        if self.rng.bool() {
            let condition = if self.one_in(4) {
                self.condition()
            } else {
                goes_on.clone()
            };
            let models = candidates
                .iter()
                .filter(|_| !self.one_in(3))
                .chain(&state[..1])
                .cloned()
                .collect::<Vec<_>>();
            let chosen = self.branch_on(&condition, &models);
            candidates = [chosen.clone(), chosen, candidates].concat();
        }
        candidates.push(goes_on.clone());
        let count = 1 + self.below(state.len() + 2);
        let mut forwarded = Vec::new();
        for _ in 0..count {
            let value = self.pick(&candidates);
            forwarded.extend(vec![value; self.pick(&[1, 1, 2])]);
        }
        self.rng.shuffle(&mut forwarded);
        forwarded
    }

    fn branch_on(&mut self, condition: &Tensor, models: &[Tensor]) -> Vec<Tensor> {
        let (arms, results) = (
            [(); 2].map(|()| self.region(&[], YIELD, |g| g.next_values(models))),
            self.all_like(models),
        );
        let text = generic_op(
            "scf.if",
            &[condition],
            &format!("({REGION}, {REGION})"),
            &references(&results),
        );
        self.define_all(
            results,
            &[condition],
            text,
            arms.into(),
            |machine, operands, arms| {
                machine.call(&arms[usize::from(operands[0].decision()? == 0)], &[])
            },
        )
    }

    fn condition(&mut self) -> Tensor {
        let Some(x) = self
            .earlier_where(|value| value.is_scalar)
            .filter(|_| !self.one_in(3))
        else {
            return self.scalar_operand(Element::Bool);
        };
        let y = self.scalar_operand(x.element);
        let condition = if x.element == Element::Bool {
            self.any_binary(&x, &y)
        } else {
            self.any_comparison(&x, &y)
        };
        self.pool.push(condition.clone());
        condition
    }

    /// This number, as a constant or as an argument.
    fn known_or_not(&mut self, element: Element, number: i128) -> Tensor {
        match self.rng.bool() {
            true => self.integer(element, number),
            false => self.scalar_argument(Array::filled(&[], element, Value::Integer(number))),
        }
    }

    /// The result that the program goes on with. Later steps may use some of the others, and the
    /// rest are ignored.
    fn one_of_results(&mut self, results: &[Tensor]) -> Tensor {
        let usable: Vec<_> = results
            .iter()
            .filter(|_| !self.one_in(3))
            .cloned()
            .collect();
        self.pool.extend(usable);
        self.pick(results)
    }
}
