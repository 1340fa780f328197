//! Reading an `scf.while`, and building its steps.

use tenon_mlir::{Builder, IntPredicate, Op, Predicate, Set, Value};

/// The steps of an `scf.while` that counts from one constant up to another.
pub fn steps(op: Op) -> Option<i64> {
    if !op.is("scf.while") {
        return None;
    }
    // The condition must be `counter < end`.
    let yielded = op.body(0).yielded();
    let test = yielded[0].produced_by("arith.cmpi")?;
    let counter = Some(test.operand(0)).filter(|counter| op.body(0).args().contains(counter))?;
    let start = op.operand(counter.position()).constant_int()?;
    let end = test.operand(1).constant_int()?;

    // The body must give `counter + 1`.
    let passed_at = yielded[1..].iter().position(|&passed| passed == counter)?;
    let next = op.body(1).yielded()[counter.position()].produced_by("arith.addi")?;
    let counts_up = IntPredicate::of(test) == Some(IntPredicate::Slt)
        && next.operand(0) == op.body(1).arg(passed_at)
        && next.operand(1).constant_int() == Some(1);
    (counts_up && counter.ty().bits() > Some(1)).then_some(end.checked_sub(start)?.max(0))
}

/// For each value that the condition passes on, its position in the state, if it comes unchanged
/// and for the first time.
pub fn forwarded(op: Op) -> Vec<Option<usize>> {
    let mut state: Set<_> = op.body(0).args().into_iter().collect();
    op.body(0).yielded()[1..]
        .iter()
        .map(|value| state.remove(value).then(|| value.position()))
        .collect()
}

/// Builds one step of a loop from `state`, whatever its condition, and gives the next state.
pub fn step(b: &Builder, op: Op, state: &[Value]) -> Vec<Value> {
    b.inline(op.body(1), &passed_on(b, op, state))
}

/// What the condition of a loop passes on for `state`: to the body, or as the results.
pub fn passed_on(b: &Builder, op: Op, state: &[Value]) -> Vec<Value> {
    b.inline(op.body(0), state).split_off(1)
}
