//! Small rewrites that remove work or make it plainer. None changes a result.

use super::rewrite;
use crate::dead_code::is_effect;
use tenon_ir::{Scatter, Size, Slice, Tensors, static_sizes};
use tenon_mlir::{Block, Builder, IntPredicate, Map, Op, Pass, Predicate, Set, Value};

pub const PASS: Pass = Pass::new(
    "tenon-simplify",
    "Remove needless reshapes, updates and assertions",
    |module, _| {
        let mut asserted = Asserted::default();
        rewrite(module, |b, op| match op.name() {
            "tenon.assert" => asserted.is_implied(op).then(Vec::new),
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

/// What the assertions so far say, by the block that they stand in. It holds for the rest of that
/// block, and in the blocks under that.
#[derive(Default)]
struct Asserted {
    conditions: Set<(Block, Value)>,
    /// The least that a `tensor.dim` is.
    least_sizes: Map<(Block, Value), i64>,
}

impl Asserted {
    /// Whether an assertion follows from the earlier ones. If not, it is noted.
    fn is_implied(&mut self, op: Op) -> bool {
        let condition = op.operand(0);
        let bound = lower_bound(condition);
        let implies = |block: Block| {
            let is_reached = |(size, least)| self.least_sizes.get(&(block, size)) >= Some(&least);
            self.conditions.contains(&(block, condition)) || bound.is_some_and(is_reached)
        };
        if condition.constant_int() == Some(1) || op.ancestors().filter_map(Op::block).any(implies)
        {
            return true;
        }
        let block = op.block().expect("it is in a function");
        self.conditions.insert((block, condition));
        if let Some((number, least)) = bound {
            // A size is not negative, so it is no less than its low bits are as a signed number.
            let size = number
                .produced_by("arith.index_cast")
                .map_or(number, |cast| cast.operand(0));
            if size.produced_by("tensor.dim").is_some() {
                let known = self.least_sizes.entry((block, size)).or_insert(least);
                *known = least.max(*known);
            }
        }
        false
    }
}

/// The two sides of `number >= constant`.
fn lower_bound(condition: Value) -> Option<(Value, i64)> {
    let test = condition.produced_by("arith.cmpi")?;
    (IntPredicate::of(test)? == IntPredicate::Sge)
        .then_some((test.operand(0), test.operand(1).constant_int()?))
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
