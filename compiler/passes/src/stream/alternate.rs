//! Makes a loop take two steps at a time, where that saves copying its state.
//!
//! A step that reads the old state while it writes the new one needs a second buffer. The next step
//! can write the first buffer again:
//!
//! ```text
//! repeat 2n times:              repeat n times:
//!     T = step(S)                   T = step(S)
//!     copy T to S                   S = step(T)
//! ```
//!
//! Where the number of steps is known, leaving out every other test of the condition changes nothing.
//! If it is odd, one step is taken before the loop. Elsewhere the second step is taken only if the
//! condition still holds, and else the state is copied that one time.

use super::lifetime::{Lifetimes, updates};
use crate::dead_code::erase_dead_ops;
use crate::describe::describe;
use crate::{functions, loops, outer_ops};
use tenon_mlir::{Builder, Op, Pass, Value};

pub const PASS: Pass = Pass::new(
    "tenon-alternate-buffers",
    "Take two steps of a loop at a time, and copy no state",
    |module, _| {
        for function in functions(module) {
            for op in outer_ops(function) {
                let steps = loops::steps(op);
                if op.is("scf.while")
                    && steps.is_none_or(|steps| steps > 2)
                    && may_double(op)
                    && copies_state(op)
                {
                    tracing::debug!(
                        "{} takes two steps at a time, to copy no state",
                        describe(op)
                    );
                    match steps {
                        Some(steps) => double(op, steps),
                        None => double_with_test(op),
                    }
                }
            }
            erase_dead_ops(function);
        }
        Ok(())
    },
);

fn double(op: Op, steps: i64) {
    if steps % 2 == 1 {
        op.set_operands(&loops::step(&Builder::before(op), op, &op.operands()));
    }
    let end = op.body(1).terminator().expect("a body has a terminator");
    end.set_operands(&loops::step(&Builder::before(end), op, &end.operands()));
}

fn double_with_test(op: Op) {
    let body = op.body(1);
    let end = body.terminator().expect("a body has a terminator");
    let (b, state) = (Builder::before(end), end.operands());
    let goes_on = b.inline(op.body(0), &state)[0];
    let next = b.if_else(goes_on, || loops::step(&b, op, &state), || state.clone());
    end.set_operands(&next);
}

fn may_double(op: Op) -> bool {
    // The condition is built once more than it is needed, so it must have no effects.
    let is_pure = |inner: &Op| {
        inner.dialect() == "arith"
            || matches!(
                inner.name(),
                "tenon.dispatch" | "tensor.extract" | "tensor.from_elements"
            )
    };
    let has_pure_condition = op.body(0).inner_ops().iter().all(is_pure);
    // Only an innermost loop is doubled, so that the program does not grow exponentially.
    let nested_loops = [op.find_all("scf.while"), op.find_all("scf.for")].concat();
    has_pure_condition && nested_loops.iter().all(|&inner| inner == op)
}

/// Whether each step would copy a tensor into its slot, because the kernel that makes the
/// next value runs while the old one is still needed.
fn copies_state(op: Op) -> bool {
    let body = op.body(1);
    let state_positions = loops::forwarded(op);
    let next_state = body.yielded();
    let lifetimes = Lifetimes::default();
    let is_copied = |old: Value| {
        old.ty()
            .element_count()
            .is_none_or(|count| count > 1)
            .then_some(())?;
        let next = next_state[state_positions[old.position()]?];
        let first = lifetimes.first_writer(next, body)?;
        let writer = first.produced_by("tenon.dispatch")?;
        Some(first.position() >= updates(writer) && !lifetimes.ends_at(old, writer, None))
    };
    let mut tensors = body.args().into_iter().filter(|arg| arg.ty().is_tensor());
    tensors.any(|old| is_copied(old) == Some(true))
}
