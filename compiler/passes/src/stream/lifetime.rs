//! When the contents of a buffer are needed no longer. Every update in place rests on this.

use tenon_mlir::{Op, Use, Value};

/// The tensor whose memory `tensor` is: a reshape has none of its own.
pub fn origin(mut tensor: Value) -> Value {
    while let Some(reshape) = tensor.produced_by("tenon.reshape") {
        tensor = reshape.operand(0);
    }
    tensor
}

/// Whether the elements of `tensor` are read only before `op`, and by its operand `except`.
///
/// It must come from the block of `op`: one from outside a loop is needed again by the next iteration.
pub fn ends_at(tensor: Value, op: Op, except: Option<usize>) -> bool {
    let origin = origin(tensor);
    let block = origin.block();
    let mut pending = vec![origin];
    while let Some(alias) = pending.pop().filter(|_| op.block() == Some(block)) {
        for Use { op: user, position } in alias.uses() {
            if user.is("tenon.reshape") {
                pending.push(user.result(0));
            } else if !user.is("tensor.dim")
                && (user, Some(position)) != (op, except)
                && !user.ancestor_in(block).is_some_and(|user| user.is_before(op))
            {
                return false;
            }
        }
    }
    op.block() == Some(block)
}

/// The result of a dispatch that first fills the memory which `tensor` ends up in, if each update between is in place.
pub fn first_writer(tensor: Value) -> Option<Value> {
    let mut tensor = origin(tensor);
    loop {
        let dispatch = tensor.produced_by("tenon.dispatch")?;
        let position = tensor.position();
        let earlier = (position < updates(dispatch)).then(|| origin(dispatch.operand(position)));
        let in_place = |earlier: &Value| {
            earlier.produced_by("tenon.dispatch").is_some() && ends_at(*earlier, dispatch, Some(position))
        };
        match earlier.filter(in_place) {
            Some(earlier) => tensor = earlier,
            None => return Some(tensor),
        }
    }
}

/// How many of a dispatch's first results are updates of its first operands.
pub fn updates(dispatch: Op) -> usize {
    dispatch.attr("updates").and_then(|count| count.as_int()).unwrap_or(0) as usize
}
