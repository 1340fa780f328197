//! Small rewrites that remove work or make it plainer. None changes a result.

use super::asserted::Asserted;
use super::{rewrite, splat_value};
use crate::dead_code::is_effect;
use tenon_index::{Index, Space};
use tenon_ir::{Generic, Scatter, Size, Slice, Tensors, static_sizes};
use tenon_mlir::{Affine, AffineMap, Builder, IntPredicate, Op, Pass, Predicate, Value};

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
            "linalg.generic" => plain_broadcast(b, op),
            "tenon.reshape" => reshape_once(b, op),
            "tensor.insert_slice" => whole_update(op),
            "tenon.scatter" => scatter_as_update(b, op).or_else(|| scatter_as_map(b, op)),
            _ => None,
        })
    },
);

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

/// A broadcast that asks at run time whether to repeat a dimension, as `x[i * (n != 1)]`, where that
/// has turned out to have the size of the result's. Inside a loop a frontend cannot tell.
fn plain_broadcast(b: &Builder, op: Op) -> Option<Vec<Value>> {
    let read = op.body(0).yielded()[0].produced_by("tensor.extract")?;
    let (source, indices) = (read.operand(0), read.operands().split_off(1));
    let asks = indices.iter().any(|&at| asking_step(at).is_some());
    let generic = Generic::read(op).filter(|generic| asks && !generic.reduces())?;
    let [(result, map)] = &generic.outputs[..] else {
        return None;
    };
    map.is_identity().then_some(())?;

    let mut space = Space::default();
    let extents = space.sizes(*result);
    let sizes = space.sizes(source);
    let place = |(at, size): (Value, Index)| {
        if at.constant_int() == Some(0) && size.is(1) {
            return Some(Affine::Constant(0));
        }
        let (counter, asked) = asking_step(at).map_or((at, None), |(at, n)| (at, Some(n)));
        let dim = counter.produced_by("linalg.index")?.attr("dim")?.as_int()? as usize;
        let is_own = asked.is_none_or(|n| !op.encloses(n) && space.offset(n.into()) == size);
        (is_own && extents[dim] == size).then_some(Affine::Dim(dim))
    };
    let places: Option<Vec<_>> = indices.into_iter().zip(sizes).map(place).collect();
    let map = AffineMap::new(extents.len(), places?);
    let plain = match map.is_identity() {
        true => source,
        false => b.rearrange(source, map, &b.sizes(*result)),
    };
    (plain.ty() == result.ty()).then(|| vec![plain])
}

/// The `i` and the `n` of `select(n != 1, 1, 0) * i`.
fn asking_step(index: Value) -> Option<(Value, Value)> {
    let product = index.produced_by("arith.muli")?;
    let step = product.operand(0).produced_by("arith.select")?;
    let test = step.operand(0).producer()?;
    let is_asking = IntPredicate::of(test)? == IntPredicate::Ne
        && [test.operand(1), step.operand(1), step.operand(2)].map(Value::constant_int)
            == [1, 1, 0].map(Some);
    is_asking.then(|| (product.operand(1), test.operand(0)))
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

/// One window in a destination that is filled with a constant, which is how JAX spells the gradient
/// of a slice where sizes are dynamic. A map can fuse with what reads it.
fn scatter_as_map(b: &Builder, op: Op) -> Option<Vec<Value>> {
    let scatter = Scatter::read(op);
    let (&[whole], &[window]) = (&scatter.destinations[..], &scatter.updates[..]) else {
        return None;
    };
    let is_suited = window.ty().shape()[0] == Some(1) && whole.ty().static_shape().is_none();
    let fill = b.constant(splat_value(whole).filter(|_| is_suited)?);
    let rank = whole.ty().rank();
    let columns = scatter.columns(rank, Affine::Constant(0));
    let window_sizes: Vec<_> = b.sizes(window).iter().map(|size| size.scalar(b)).collect();
    Some(b.compute(columns, &b.sizes(whole), &[fill.ty()], |starts| {
        let mut place: Vec<_> = (0..rank).map(|dim| b.loop_index(dim)).collect();
        for (&dim, &start) in scatter.dims.iter().zip(starts) {
            place[dim] = place[dim] - b.scalar(start).to(b.index());
        }
        let limits = place.iter().zip(&window_sizes[1..]);
        let is_inside = limits.fold(b.int_of(b.bool(), 1), |all, (at, size)| {
            all & at.unsigned().lt(size.value)
        });
        let place: Vec<_> = [b.idx(0)].iter().chain(&place).map(|at| at.value).collect();
        b.if_else(
            is_inside.value,
            || b.inline(op.body(0), &[fill, b.extract(window, &place).value]),
            || vec![fill],
        )
    }))
}
