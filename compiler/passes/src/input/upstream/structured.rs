//! `linalg`'s named ops, each of which is a generic with a fixed body and fixed maps.

use tenon_ir::{Generic, Loop};
use tenon_mlir::{Builder, Op, Value};

/// The generic that a structured op on tensors stands for.
pub fn generalize(b: &Builder, op: Op) -> Option<Vec<Value>> {
    let maps = op.indexing_maps()?;
    let mut inputs: Vec<_> = op.operands().into_iter().zip(maps).collect();
    let outputs = inputs.split_off(inputs.len().checked_sub(op.result_count())?);
    // A named op reduces exactly the loops that its results lack.
    let written = &outputs.first()?.1;
    let loops = (0..written.dims)
        .map(|at| {
            if written.uses(at) {
                Loop::Parallel
            } else {
                Loop::Reduction
            }
        })
        .collect();
    Some(
        Generic {
            loops,
            inputs,
            outputs,
        }
        .build_around(b, op.regions()[0].take())
        .results(),
    )
}
