//! When the contents of a buffer are needed no longer. Every update in place rests on this.
//!
//! A tensor is a value: an update makes a new tensor, and the old one keeps its elements. To write
//! the new one over the old one saves a copy, and is right only if nothing can tell.
//!
//! # When an update in place is safe
//!
//! An op may overwrite the tensor that is one of its operands if all of these hold:
//!
//! 1. **Nothing reads the tensor after the op.** Returning it or yielding it is a read. A read
//!    anywhere inside a loop or a branch counts as a read by that whole loop or branch.
//! 2. **The op itself uses it only as that operand.** A kernel that also read it as another operand
//!    might see elements that it has already overwritten.
//! 3. **The tensor is defined in the op's own block**, by an op or as an argument of the block. One
//!    from outside a loop is needed again by the next iteration, though no read stands later in the
//!    text. One from outside a branch is refused too, which is only caution.
//! 4. **Its buffer was allocated by this function.** The function's arguments are the caller's, and
//!    constants serve every call.
//!
//! [`Lifetimes::ends_at`] decides the first three. The fourth is about buffers, so bufferization
//! adds it in `may_overwrite`. If any fails, the op gets a new buffer with a copy of the old
//! elements, which is always right.
//!
//! # What counts as a read of the tensor
//!
//! `tenon.reshape` gives the same memory another shape. So a tensor and all its reshapes count as
//! one, their [`origin`], and a read of any is a read of all. The reshape itself reads nothing, and
//! neither does `tensor.dim`, since sizes are kept apart from elements.
//!
//! No other op makes an alias. By now a slice or a transpose is inside a kernel, which writes its
//! results to buffers. Tensors do follow one another in a buffer: the result of an update follows
//! its destination, and a loop's next state follows the last. But each moves in only when this
//! analysis says that the one before has ended. So a buffer holds one live origin at a time, and
//! the uses of that origin are all the readers that the buffer has.
//!
//! # Examples
//!
//! Here `kernel` gives a new tensor, and `update` overwrites its first operand.
//!
//! ```text
//! a = kernel(x)
//! s = kernel(a)
//! b = update(a)       in place: the other read of `a` is over
//!
//! r = reshape(b)
//! c = update(b)       a copy, by 1: `r` is `b`, and is read below
//! t = kernel(r)
//!
//! d = update(c, c)    a copy, by 2
//!
//! loop (state = t):   takes the buffer of `t`, by the same four conditions
//!     e = update(d)       a copy, by 3: each iteration needs `d` as it was
//!     f = update(state)   in place: `state` is an argument of this block
//!     yield f
//!
//! g = update(x)       a copy, by 4: `x` is an argument of the function
//! ```

use std::cell::RefCell;
use tenon_mlir::{Attr, Map, Op, Use, Value};

/// The tensor whose memory `tensor` is: a reshape has none of its own.
pub fn origin(mut tensor: Value) -> Value {
    while let Some(reshape) = tensor.produced_by("tenon.reshape") {
        tensor = reshape.operand(0);
    }
    tensor
}

/// The last reads of tensors, each found once. The IR must not change while it lives.
#[derive(Default)]
pub struct Lifetimes {
    by_origin: RefCell<Map<Value, Option<LastRead>>>,
}

/// Where the elements of a tensor are read last, under any shape.
#[derive(Clone, Copy)]
struct LastRead {
    /// It stands in the tensor's own block, so it may be a loop or a branch around the read.
    op: Op,
    /// The use in or under that op, if there is only one.
    only_use: Option<Use>,
}

impl Lifetimes {
    /// Whether `op` may overwrite the memory of `tensor`, as far as readers go: conditions 1 to 3.
    ///
    /// With `except`, the op may use the tensor as that one operand, which it updates. Without, it
    /// must not use the tensor at all, and may put an unrelated result there.
    pub fn ends_at(&self, tensor: Value, op: Op, except: Option<usize>) -> bool {
        let origin = origin(tensor);
        if op.block() != Some(origin.block()) {
            return false;
        }
        let Some(last_read) = self.last_read(origin) else {
            return true;
        };
        let is_the_update =
            except.is_some_and(|position| last_read.only_use == Some(Use { op, position }));
        last_read.op.is_before(op) || is_the_update
    }

    /// The result of a dispatch that first fills the memory which `tensor` ends up in, if each
    /// update between is in place. For `a = kernel(x); b = update(a)`, that of `b` is `a`.
    pub fn first_writer(&self, tensor: Value) -> Option<Value> {
        let mut tensor = origin(tensor);
        loop {
            let dispatch = tensor.produced_by("tenon.dispatch")?;
            let position = tensor.position();
            if position >= updates(dispatch) {
                return Some(tensor);
            }
            let destination = origin(dispatch.operand(position));
            let is_in_place = destination.produced_by("tenon.dispatch").is_some()
                && self.ends_at(destination, dispatch, Some(position));
            if !is_in_place {
                return Some(tensor);
            }
            tensor = destination;
        }
    }

    fn last_read(&self, origin: Value) -> Option<LastRead> {
        let mut known = self.by_origin.borrow_mut();
        *known
            .entry(origin)
            .or_insert_with(|| LastRead::find(origin))
    }
}

impl LastRead {
    /// There is none if nothing reads `origin`.
    fn find(origin: Value) -> Option<Self> {
        let mut aliases = vec![origin];
        let mut last: Option<Self> = None;
        while let Some(alias) = aliases.pop() {
            for usage in alias.uses().filter(|usage| !usage.op.is("tensor.dim")) {
                if usage.op.is("tenon.reshape") {
                    aliases.push(usage.op.result(0));
                    continue;
                }
                let op = usage.op.ancestor_in(origin.block());
                let op = op.expect("a value is used in its block or under it");
                last = Some(match last {
                    Some(last) if op == last.op => Self { op, only_use: None },
                    Some(last) if op.is_before(last.op) => last,
                    _ => Self {
                        op,
                        only_use: Some(usage),
                    },
                });
            }
        }
        last
    }
}

/// How many of a dispatch's first results are updates of its first operands.
pub fn updates(dispatch: Op) -> usize {
    dispatch.attr("updates").and_then(Attr::as_int).unwrap_or(0) as usize
}
