//! Small rewrites that remove work or make it plainer. None changes a result.

use super::rewrite;
use crate::dead_code::is_effect;
use tenon_ir::{Scatter, Size, Slice, Tensors, static_sizes};
use tenon_mlir::{Block, Builder, Op, Pass, Set, Value};

pub const PASS: Pass = Pass::new(
    "tenon-simplify",
    "Remove needless reshapes, updates and assertions",
    |module, _| {
        let mut asserted = Set::default();
        rewrite(module, |b, op| match op.name() {
            "tenon.assert" => needless_assertion(op, &mut asserted).then(Vec::new),
            _ if is_empty_work(op) => Some(
                op.results()
                    .into_iter()
                    .map(|r| b.empty(r.ty().element(), &Size::of_type(r.ty(), &[])))
                    .collect(),
            ),
            "tenon.reshape" => reshape_once(b, op),
            "tensor.insert_slice" => whole_update(op),
            "tenon.scatter" => scatter_as_update(b, op),
            _ => None,
        })
    },
);

fn needless_assertion(op: Op, asserted: &mut Set<(Option<Block>, Value)>) -> bool {
    op.operand(0).constant_int() == Some(1) || !asserted.insert((op.block(), op.operand(0)))
}

/// Whether an op only makes tensors with no elements.
fn is_empty_work(op: Op) -> bool {
    let is_empty =
        |result: &Value| result.ty().is_tensor() && result.ty().element_count() == Some(0);
    !op.is("tensor.empty")
        && !is_effect(op)
        && op.dialect() != "scf"
        && op.result_count() > 0
        && op.results().iter().all(is_empty)
}

fn reshape_once(b: &Builder, op: Op) -> Option<Vec<Value>> {
    let source = op.operand(0).produced_by("tenon.reshape")?.operand(0);
    // One of the same type may be there to say which value a size is.
    if op.result(0).ty().static_shape().is_none() {
        op.set_operand(0, source);
        return None;
    }
    Some(vec![b.reshape(source, &b.sizes(op.result(0)))])
}

fn whole_update(op: Op) -> Option<Vec<Value>> {
    let ty = op.result(0).ty();
    (ty.static_shape().is_some() && op.operand(0).ty() == ty).then(|| vec![op.operand(0)])
}

/// One window that overwrites, at a constant place inside its destination.
fn scatter_as_update(b: &Builder, op: Op) -> Option<Vec<Value>> {
    let Scatter {
        destinations,
        indices,
        updates,
        dims,
    } = Scatter::read(op);
    let window = updates[0].ty().static_shape()?;
    let shape = destinations[0].ty().static_shape()?;
    if window[0] != 1 || op.body(0).yielded() != op.body(0).args()[destinations.len()..] {
        return None;
    }
    let mut offsets = vec![0; shape.len()];
    for (dim, start) in dims
        .into_iter()
        .zip(indices.constant()?.as_dense()?.ints()?)
    {
        offsets[dim] = start;
    }
    let is_inside =
        (0..shape.len()).all(|dim| (0..=shape[dim] - window[dim + 1]).contains(&offsets[dim]));
    let slice =
        is_inside.then(|| Slice::new(static_sizes(&offsets), static_sizes(&window[1..])))?;
    Some(
        updates
            .into_iter()
            .zip(destinations)
            .map(|(update, whole)| slice.insert(b, update, whole))
            .collect(),
    )
}
