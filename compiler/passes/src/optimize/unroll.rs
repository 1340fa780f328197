//! Unrolls short loops of elementwise ops on large tensors, such as the rounds of a random
//! generator. Their steps then fuse, and keep in registers what went through memory.

use crate::describe::describe;
use crate::{functions, loops, outer_ops};
use tenon_ir::{Generic, SerialLoop};
use tenon_mlir::{Block, Builder, Op, Pass};

pub const PASS: Pass = Pass::new(
    "tenon-unroll-loops",
    "Unroll short loops of elementwise ops",
    |module, _| {
        for op in functions(module).into_iter().flat_map(outer_ops).rev() {
            if let Some(steps) = loops::steps(op).filter(|&steps| is_worthwhile(op, steps)) {
                tracing::debug!("{} is unrolled {steps} times", describe(op));
                let b = Builder::before(op);
                let last = (0..steps).fold(op.operands(), |state, _| loops::step(&b, op, &state));
                op.replace(&loops::passed_on(&b, op, &last));
            }
        }
        Ok(())
    },
);

/// About what one kernel takes in.
const MAX_OPS: i64 = 256;
/// Enough for the rounds of a random generator. A longer loop would gain little for its code.
const MAX_STEPS: i64 = 16;

fn is_worthwhile(op: Op, steps: i64) -> bool {
    let is_large = |op: &Op| {
        op.result_types().iter().any(|ty| {
            ty.element_count()
                .is_none_or(|count| count > SerialLoop::SMALL)
        })
    };
    let inner: Vec<_> = op.blocks().into_iter().flat_map(Block::inner_ops).collect();
    let large: Vec<_> = inner
        .iter()
        .filter(|op| is_large(op) && !op.is("tensor.empty") && !op.is("arith.constant"))
        .collect();
    let is_elementwise = |op: &&Op| Generic::read(**op).is_some_and(|generic| !generic.reduces());
    // Ops that only move elements add nothing to a kernel.
    let computing = large
        .iter()
        .filter(|op| op.blocks().iter().any(|body| !body.inner_ops().is_empty()))
        .count() as i64;
    steps <= MAX_STEPS
        && (1..=MAX_OPS).contains(&(steps * computing))
        && large.iter().all(is_elementwise)
        && inner.len() as i64 <= MAX_OPS
        && inner.iter().all(|op| op.dialect() != "scf")
}
