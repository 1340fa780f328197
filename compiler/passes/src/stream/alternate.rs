//! Makes a counted loop take two steps at a time, where that saves copying its state.
//!
//! A step that reads the old state while it writes the new one needs a second buffer. The next step
//! can write the first buffer again.

use super::lifetime::{Lifetimes, updates};
use crate::dead_code::erase_dead_ops;
use crate::{functions, loops, outer_ops};
use tenon_mlir::{Builder, Op, Pass, Value};

pub const PASS: Pass = Pass::new(
    "tenon-alternate-buffers",
    "Take two steps of a loop at a time, and copy no state",
    |module, _| {
        for function in functions(module) {
            for op in outer_ops(function) {
                if let Some(steps) = loops::steps(op).filter(|&steps| steps > 2 && copies_state(op))
                {
                    double(op, steps);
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

/// Smaller copies cost no more than starting a kernel.
const FEWEST_BYTES: i64 = 4096;

/// Only an innermost loop is doubled, so that the program does not grow exponentially.
fn copies_state(op: Op) -> bool {
    let (forwarded, next, lifetimes) = (
        loops::forwarded(op),
        op.body(1).yielded(),
        Lifetimes::default(),
    );
    let is_copied = |old: &Value| {
        let at = forwarded[old.position()]?;
        let bytes = old
            .ty()
            .element_count()?
            .saturating_mul(old.ty().element().bytes() as i64);
        let first = lifetimes
            .first_writer(next[at])
            .filter(|first| first.block() == op.body(1))?;
        let writer = first.producer()?;
        Some(
            bytes >= FEWEST_BYTES
                && first.position() >= updates(writer)
                && !lifetimes.ends_at(*old, writer, None),
        )
    };
    // The condition is built once more than it is needed, so it must have no effects.
    op.body(0)
        .inner_ops()
        .iter()
        .all(|inner| inner.dialect() == "arith")
        && op
            .find_all("scf.while")
            .iter()
            .chain(&op.find_all("scf.for"))
            .all(|&inner| inner == op)
        && op
            .body(1)
            .args()
            .iter()
            .any(|old| old.ty().is_tensor() && is_copied(old) == Some(true))
}
