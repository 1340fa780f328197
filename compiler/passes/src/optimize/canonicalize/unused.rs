//! Removes the ops that nothing uses, inside bodies too, and the values that control flow carries
//! for no one.

use crate::dead_code::is_effect;
use tenon_mlir::{Block, Builder, Op, Value, types_of};

#[derive(Clone, Copy, Default)]
pub struct Outcome {
    /// Whether a branch or a loop has lost a value, after which more may be simplified.
    pub changed_control_flow: bool,
    /// Whether what is left can fail the call, or has another effect.
    has_effect: bool,
}

/// It goes backwards, so that users go before what they use.
pub fn remove(block: Block) -> Outcome {
    let mut outcome = Outcome::default();
    for op in block.inner_ops().into_iter().rev() {
        let narrowed = without_unused_values(op);
        let op = narrowed.unwrap_or(op);
        let mut has_effect = is_effect(op);
        for inner in op.blocks().into_iter().rev().map(remove) {
            has_effect |= inner.has_effect;
            outcome.changed_control_flow |= inner.changed_control_flow;
        }
        if op.is_used() || has_effect || op.is("func.call") {
            outcome.has_effect |= has_effect;
            outcome.changed_control_flow |= narrowed.is_some();
        } else {
            op.erase();
        }
    }
    outcome
}

/// The op that replaces `op`, if that carries values which nothing uses.
fn without_unused_values(op: Op) -> Option<Op> {
    let used =
        |values: Vec<Value>| -> Vec<bool> { values.into_iter().map(Value::is_used).collect() };
    let either = |first: Vec<bool>, second: &[bool]| -> Vec<bool> {
        first.iter().zip(second).map(|(a, b)| a | b).collect()
    };
    match op.name() {
        "scf.if" => {
            let results = Some(used(op.results())).filter(|results| results.contains(&false))?;
            op.blocks()
                .into_iter()
                .for_each(|block| keep_yielded(block, &results));
            Some(rebuild(op, &[true], &results))
        }
        "scf.for" => {
            let body = op.body(0);
            let carried = Some(either(used(op.results()), &used(body.args())[1..]))
                .filter(|kept| kept.contains(&false))?;
            keep_yielded(body, &carried);
            keep_args(body, &[&[true], &carried[..]].concat());
            Some(rebuild(op, &[&[true; 3], &carried[..]].concat(), &carried))
        }
        "scf.while" => {
            let before = op.body(0);
            let body = op.body(1);
            let passed = either(used(op.results()), &used(body.args()));
            keep_yielded(before, &[&[true], &passed[..]].concat());
            let state = used(before.args());
            if !passed.contains(&false) && !state.contains(&false) {
                return None;
            }
            keep_yielded(body, &state);
            keep_args(body, &passed);
            keep_args(before, &state);
            Some(rebuild(op, &state, &passed))
        }
        _ => None,
    }
}

fn kept(values: Vec<Value>, keep: &[bool]) -> Vec<Value> {
    values
        .into_iter()
        .zip(keep)
        .filter_map(|(value, &keep)| keep.then_some(value))
        .collect()
}

fn keep_yielded(block: Block, keep: &[bool]) {
    block
        .terminator()
        .expect("control flow has terminators")
        .set_operands(&kept(block.yielded(), keep));
}

fn keep_args(block: Block, keep: &[bool]) {
    (0..keep.len())
        .rev()
        .filter(|&at| !keep[at])
        .for_each(|at| block.erase_arg(at));
}

/// Replaces `op` by one that has its regions, and some of its operands and results.
fn rebuild(op: Op, operands: &[bool], results: &[bool]) -> Op {
    let b = Builder::before(op);
    let results = kept(op.results(), results);
    let new = b
        .op(op.name())
        .operands(&kept(op.operands(), operands))
        .results(&types_of(&results))
        .attrs(&op.attrs());
    let new = op
        .regions()
        .into_iter()
        .fold(new, |new, region| new.region(region.take()))
        .build();
    results
        .into_iter()
        .zip(new.results())
        .for_each(|(old, new)| old.replace_uses(new));
    op.erase();
    new
}
