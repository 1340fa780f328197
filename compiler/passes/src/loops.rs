//! Reading an `scf.while`, building its steps, and telling which ops may leave a loop.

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

/// Whether `op` takes only values from outside the loop `outer`, or results of `invariant` ops.
pub fn has_invariant_inputs(outer: Op, op: Op, invariant: &Set<Op>) -> bool {
    op.inputs().into_iter().all(|input| {
        input
            .producer()
            .is_some_and(|producer| invariant.contains(&producer))
            || !outer.encloses(input)
    })
}

/// Those of `ops` that are `wanted`, and those that they use, in the same order.
pub fn with_their_inputs(mut ops: Vec<Op>, wanted: impl Fn(Op) -> bool) -> Vec<Op> {
    let mut needed = Set::default();
    for &op in ops.iter().rev() {
        if needed.contains(&op) || wanted(op) {
            needed.insert(op);
            needed.extend(op.inputs().into_iter().filter_map(Value::producer));
        }
    }
    ops.retain(|op| needed.contains(op));
    ops
}

/// Whether `op` may run where the program would not have run it: it ends, cannot fail, and relies
/// on no assertion. Assertions are about dynamic sizes, offsets and divisors, so it has none of
/// those. A gather keeps its own indices in range.
pub fn is_safe_anywhere(op: Op) -> bool {
    let is_static_tensor =
        |value: &Value| value.ty().is_tensor() && value.ty().static_shape().is_some();
    let has_static_sizes = || {
        let values = [op.inputs(), op.results()].concat();
        values
            .iter()
            .all(|value| !value.ty().is_tensor() || is_static_tensor(value))
    };
    match op.name() {
        "arith.constant" | "tenon.parameter" | "tensor.dim" | "tensor.from_elements" => true,
        "linalg.generic"
        | "tenon.reshape"
        | "tenon.scan"
        | "tenon.scatter"
        | "tenon.sort"
        | "tenon.top_k"
        | "tensor.concat"
        | "tensor.empty"
        | "tensor.extract"
        | "tensor.extract_slice"
        | "tensor.insert_slice"
        | "tensor.pad" => {
            op.operands().iter().all(is_static_tensor)
                && has_static_sizes()
                && op
                    .nested()
                    .iter()
                    .all(|inner| !matches!(inner.name(), "scf.for" | "scf.while"))
        }
        name => {
            matches!(op.dialect(), "arith" | "math")
                && !name.contains("div")
                && !name.contains("rem")
        }
    }
}
