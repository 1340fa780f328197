//! Rules for branches and loops whose outcome is known, or that hand on values which need no
//! handing on.
//!
//! A rule here only gives the uses of such a value to the one that it equals. [`super::unused`]
//! then removes it.

use tenon_mlir::{Block, Builder, Map, Op, Value};

/// The results of a branch on a constant, or of a counted loop of one step or none, whose ops now
/// stand before it.
pub fn decided(op: Op) -> Option<Vec<Value>> {
    match op.name() {
        "scf.if" => {
            let taken = op.regions()[usize::from(op.operand(0).constant_int()? == 0)].entry();
            Some(
                taken
                    .map(|block| splice(op, block, &[]))
                    .unwrap_or_default(),
            )
        }
        "scf.for" if op.attr("unsignedCmp").is_none() && !op.operand(0).ty().is_bool() => {
            let (start, end) = (op.operand(0).constant_int()?, op.operand(1).constant_int()?);
            let carried = op.operands().split_off(3);
            if start >= end {
                return Some(carried);
            }
            let is_one_step =
                i128::from(start) + i128::from(op.operand(2).constant_int()?) >= end.into();
            is_one_step.then(|| splice(op, op.body(0), &[&[op.operand(0)], &carried[..]].concat()))
        }
        _ => None,
    }
}

/// Moves the ops of a block to before `op`, with `args` for its arguments, and gives what it
/// yields.
fn splice(op: Op, block: Block, args: &[Value]) -> Vec<Value> {
    block
        .args()
        .into_iter()
        .zip(args)
        .for_each(|(arg, &value)| arg.replace_uses(value));
    block
        .inner_ops()
        .into_iter()
        .for_each(|inner| inner.move_before(op));
    block.yielded()
}

pub fn simplify(b: &Builder, op: Op) -> Option<Vec<Value>> {
    match op.name() {
        "scf.if" if op.result_count() > 0 => return branch(b, op),
        "scf.for" => counted_loop(op),
        "scf.while" => while_loop(op),
        _ => {}
    }
    None
}

/// A result that is the same value in both branches is that value. One that is a scalar from
/// outside in both is a select.
fn branch(b: &Builder, op: Op) -> Option<Vec<Value>> {
    let is_real_scalar = |value: Value| !value.ty().is_tensor() && !value.ty().is_complex();
    let mut replaced = Vec::new();
    for (result, (then, otherwise)) in op
        .results()
        .into_iter()
        .zip(op.body(0).yielded().into_iter().zip(op.body(1).yielded()))
    {
        let is_from_outside = result.is_used() && !op.encloses(then) && !op.encloses(otherwise);
        replaced.push(match then {
            _ if then == otherwise => Some(then),
            _ if is_from_outside && is_real_scalar(then) => Some(
                b.scalar(op.operand(0))
                    .select(b.scalar(then), otherwise)
                    .value,
            ),
            _ => None,
        });
    }
    if op
        .blocks()
        .into_iter()
        .all(|block| block.inner_ops().is_empty())
        && !replaced.contains(&None)
    {
        return replaced.into_iter().collect();
    }
    op.results()
        .into_iter()
        .zip(replaced)
        .for_each(|(result, value)| result.replace_uses(value.unwrap_or(result)));
    None
}

/// What every step yields as it came, or as it was at the start, never changes.
fn counted_loop(op: Op) {
    let body = op.body(0);
    for (at, next) in body.yielded().into_iter().enumerate() {
        let first = op.operand(3 + at);
        let current = body.arg(1 + at);
        if next == current || next == first {
            current.replace_uses(first);
            op.result(at).replace_uses(first);
        }
    }
}

/// The state enters the first region, whose condition passes values on to the body and to the
/// results.
fn while_loop(op: Op) {
    let before = op.body(0);
    let body = op.body(1);
    let passed = before.yielded().split_off(1);
    for (at, next) in body.yielded().into_iter().enumerate() {
        let first = op.operand(at);
        let state = before.arg(at);
        let comes_around =
            next.producer().is_none() && next.block() == body && passed[next.position()] == state;
        if next == first || comes_around {
            state.replace_uses(first);
        }
    }

    let mut first_places = Map::default();
    for (at, value) in before.yielded().split_off(1).into_iter().enumerate() {
        let place = *first_places.entry(value).or_insert(at);
        let is_from_outside = !op.encloses(value);
        body.arg(at).replace_uses(if is_from_outside {
            value
        } else {
            body.arg(place)
        });
        op.result(at).replace_uses(if is_from_outside {
            value
        } else {
            op.result(place)
        });
    }
}
