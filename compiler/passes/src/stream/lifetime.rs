//! When the contents of a buffer are needed no longer. Every update in place rests on this.

use std::cell::RefCell;
use tenon_mlir::{Map, Op, Use, Value};

/// The tensor whose memory `tensor` is: a reshape has none of its own.
pub fn origin(mut tensor: Value) -> Value {
    while let Some(reshape) = tensor.produced_by("tenon.reshape") {
        tensor = reshape.operand(0);
    }
    tensor
}

/// The last uses of tensors, each found once. The IR must not change while it lives.
#[derive(Default)]
pub struct Lifetimes(RefCell<Map<Value, Option<End>>>);

/// Where the elements of a tensor are read last, under any shape.
#[derive(Clone, Copy)]
struct End {
    /// It stands in the tensor's own block.
    op: Op,
    /// The use in or under that op, if there is only one.
    only: Option<Use>,
}

impl Lifetimes {
    /// Whether the elements of `tensor` are read only before `op`, and by its operand `except`.
    ///
    /// It must come from the block of `op`: one from outside a loop is needed again by the next
    /// iteration.
    pub fn ends_at(&self, tensor: Value, op: Op, except: Option<usize>) -> bool {
        let origin = origin(tensor);
        let is_excepted =
            |end: End| except.is_some_and(|position| end.only == Some(Use { op, position }));
        let end = *self
            .0
            .borrow_mut()
            .entry(origin)
            .or_insert_with(|| End::of(origin));
        op.block() == Some(origin.block())
            && end.is_none_or(|end| end.op.is_before(op) || is_excepted(end))
    }

    /// The result of a dispatch that first fills the memory which `tensor` ends up in, if each
    /// update between is in place.
    pub fn first_writer(&self, tensor: Value) -> Option<Value> {
        let mut tensor = origin(tensor);
        loop {
            let dispatch = tensor.produced_by("tenon.dispatch")?;
            let position = tensor.position();
            let earlier =
                (position < updates(dispatch)).then(|| origin(dispatch.operand(position)));
            let in_place = |earlier: &Value| {
                earlier.produced_by("tenon.dispatch").is_some()
                    && self.ends_at(*earlier, dispatch, Some(position))
            };
            match earlier.filter(in_place) {
                Some(earlier) => tensor = earlier,
                None => return Some(tensor),
            }
        }
    }
}

impl End {
    /// There is none if nothing reads `origin`.
    fn of(origin: Value) -> Option<Self> {
        let (mut pending, mut end) = (vec![origin], None::<Self>);
        while let Some(alias) = pending.pop() {
            for own in alias.uses().filter(|own| !own.op.is("tensor.dim")) {
                if own.op.is("tenon.reshape") {
                    pending.push(own.op.result(0));
                    continue;
                }
                let op = own
                    .op
                    .ancestor_in(origin.block())
                    .expect("a value is used in its block or under it");
                end = Some(match end {
                    Some(end) if end.op == op => Self { op, only: None },
                    Some(end) if op.is_before(end.op) => end,
                    _ => Self {
                        op,
                        only: Some(own),
                    },
                });
            }
        }
        end
    }
}

/// How many of a dispatch's first results are updates of its first operands.
pub fn updates(dispatch: Op) -> usize {
    dispatch
        .attr("updates")
        .and_then(|count| count.as_int())
        .unwrap_or(0) as usize
}
