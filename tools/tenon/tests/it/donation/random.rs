//! Random steps, whose tables meet in every way: swapped, returned twice, read after an update.

use super::step::{NUMBERS, Op, ROW, Step, TABLES, Value};
use fastrand::Rng;

pub fn step(seed: u64) -> Step {
    let rng = &mut Rng::with_seed(seed);
    let mut step = Step::new(rng.u8(..4) == 0, |step| {
        let mut visible = (0..=ROW.0).map(Value).collect();
        ops(step, rng, &mut visible, 0);
        let kinds: Vec<_> = (0..rng.usize(1..5)).map(|_| rng.u8(..5) > 0).collect();
        pick_all(step, rng, &visible, &kinds)
    });
    let mut results: Vec<_> = (0..step.results().len()).collect();
    results.retain(|&position| step.is_table(step.results()[position]));
    rng.shuffle(&mut results);
    for table in 0..TABLES {
        step.donations[table] = results.pop().filter(|_| rng.u8(..8) > 0);
    }
    step
}

fn ops(step: &mut Step, rng: &mut Rng, visible: &mut Vec<Value>, depth: usize) {
    for _ in 0..rng.usize(..if depth == 0 { 8 } else { 4 }) {
        let [table, other, row] = [true, true, false].map(|kind| pick(step, rng, visible, kind));
        let number = rng.usize(..NUMBERS);
        let kinds: Vec<_> = (0..rng.usize(1..4)).map(|_| rng.u8(..5) > 0).collect();
        let block = |step: &mut Step, rng: &mut Rng, arguments: &[Value]| {
            let mut visible = [visible, arguments].concat();
            ops(step, rng, &mut visible, depth + 1);
            pick_all(step, rng, &visible, &kinds)
        };
        let results = match rng.u8(..if depth < 3 { 14 } else { 10 }) {
            0 => vec![step.op(Op::Row(table, number))],
            1 => vec![step.op(Op::SumOfRows(table))],
            2 => vec![step.op(Op::Add(table, other))],
            3 => {
                let read = step.op(Op::Row(table, number));
                vec![step.op(Op::Add(read, row))]
            }
            4 => vec![step.op(Op::Reverse(table))],
            5 | 6 => vec![step.op(Op::Update(table, row, number))],
            7 => vec![step.op(Op::FlatUpdate(table, row, number))],
            8 => vec![step.op(Op::CalledUpdate(table, row, number))],
            9 => vec![step.op(Op::Scatter(table, row, number))],
            10 | 11 => step.branch(number, |step, _| block(step, rng, &[])),
            _ => {
                let initial = pick_all(step, rng, visible, &kinds);
                step.repeat(number, &initial, |step, state| block(step, rng, state))
            }
        };
        visible.extend(results);
    }
}

/// A table or a row. It is mostly a recent one, so that chains of updates form.
fn pick(step: &Step, rng: &mut Rng, visible: &[Value], is_table: bool) -> Value {
    let mut fitting = visible.to_vec();
    fitting.retain(|&value| step.is_table(value) == is_table);
    let first = fitting.len().saturating_sub(rng.usize(1..8));
    fitting[rng.usize(first..fitting.len())]
}

fn pick_all(step: &Step, rng: &mut Rng, visible: &[Value], kinds: &[bool]) -> Vec<Value> {
    kinds
        .iter()
        .map(|&is_table| pick(step, rng, visible, is_table))
        .collect()
}
