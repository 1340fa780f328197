//! What a batch of dynamic size needs beyond its axes.

use crate::outer_ops;
use tenon_index::Space;
use tenon_ir::{Batch, SerialLoop};
use tenon_mlir::{Op, Value};

/// Whether the `draft` of the loop `op` may run as this batch.
pub fn fits(op: Op, draft: Op, batch: &Batch) -> bool {
    has_no_shared_result(op, draft, batch) && keeps_its_sizes(draft, batch)
}

/// What the members share is stored by the first of them, and a dynamic axis may have none.
fn has_no_shared_result(op: Op, draft: Op, batch: &Batch) -> bool {
    let mut dynamic = (0..batch.extents.len()).filter(|&axis| batch.extents[axis].is_none());
    dynamic.all(|axis| {
        let mut results = op.results().into_iter().zip(draft.body(1).args());
        results.all(|(result, state)| !result.is_used() || batch.axes(state).contains(&Some(axis)))
    })
}

/// Whether every tensor has the size of the first state along each axis. By induction that holds
/// for what control flow and updates give, if it does for all else that they are given.
fn keeps_its_sizes(draft: Op, batch: &Batch) -> bool {
    let mut space = Space::default();
    let extents: Vec<_> = (batch.places.iter())
        .map(|&(position, dim)| space.sizes(draft.operand(position))[dim].clone())
        .collect();
    let mut ops = std::iter::once(draft).chain(outer_ops(draft));
    ops.all(|op| {
        new_tensors(draft, op).into_iter().all(|(tensor, like)| {
            let mut axes = batch.axes(like).into_iter().enumerate();
            axes.all(|(dim, axis)| axis.is_none_or(|at| space.sizes(tensor)[dim] == extents[at]))
        })
    })
}

/// The tensors that `op` makes, or brings in from outside the draft, each with a value whose axes it
/// has.
fn new_tensors(draft: Op, op: Op) -> Vec<(Value, Value)> {
    let handed_on = match (op.name(), &op.blocks()[..]) {
        ("scf.while", [test, body]) => vec![
            (op.operands(), test.args()),
            (test.yielded().split_off(1), body.args()),
            (body.yielded(), test.args()),
        ],
        ("scf.if", arms) => (arms.iter().map(|arm| (arm.yielded(), op.results()))).collect(),
        _ if SerialLoop::destination(op).is_some_and(|old| draft.encloses(old)) => Vec::new(),
        _ => return op.results().into_iter().map(|it| (it, it)).collect(),
    };
    let pairs = (handed_on.into_iter()).flat_map(|(sent, received)| sent.into_iter().zip(received));
    pairs.filter(|&(sent, _)| !draft.encloses(sent)).collect()
}
