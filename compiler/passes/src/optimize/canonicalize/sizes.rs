//! Makes sizes and offsets static where they have turned out to be constants.
//!
//! An op is built again with the types that it can have, and a `tensor.cast` gives its users the
//! type that they had. Each user then looks through that cast in its turn. A static type must be
//! consistent, so an op stays as it is where its sizes conflict or an access leaves a tensor. That
//! fails the call if it is reached.

use crate::legality::check_size;
use tenon_index::{Index, Space};
use tenon_ir::{Generic, Pad, Size, Slice, Tensors, dims_of};
use tenon_mlir::{Builder, Dim, Op, Type, Value};

pub fn make_static(b: &Builder, op: Op) -> Option<Vec<Value>> {
    if matches!(op.name(), "tensor.extract" | "tensor.dim")
        && uncast(op.operand(0)) != op.operand(0)
    {
        let operands = [&[uncast(op.operand(0))], &op.operands()[1..]].concat();
        return Some(vec![b.apply(op.name(), &operands, op.result(0).ty())]);
    }
    let results = match op.name() {
        "linalg.generic" => generic(b, op)?,
        "tensor.empty" => vec![empty(b, op)?],
        "tenon.reshape" => vec![reshape(b, op)?],
        "tensor.extract_slice" => vec![extract_slice(b, op)?],
        "tensor.insert_slice" => vec![insert_slice(b, op)?],
        "tensor.pad" => vec![pad(b, op)?],
        "tensor.concat" => vec![concat(b, op)?],
        _ => return None,
    };
    let with_old_type = |(result, ty): (Value, Type)| {
        let shape =
            merged(&result.ty().shape(), &ty.shape()).expect("each rule has checked for conflicts");
        let result = with_shape(b, result, &shape);
        if result.ty() == ty {
            result
        } else {
            b.apply("tensor.cast", &[result], ty)
        }
    };
    Some(
        results
            .into_iter()
            .zip(op.result_types())
            .map(with_old_type)
            .collect(),
    )
}

/// Puts the casts that no user has taken in back into normal form.
pub fn casts_to_reshapes(function: Op) {
    for op in function.find_all("tensor.cast") {
        let b = Builder::before(op);
        let sizes = b
            .sizes(op.operand(0))
            .into_iter()
            .zip(op.result(0).ty().shape());
        let sizes = sizes.map(|(size, stated)| {
            stated.map_or_else(|| Size::Dynamic(size.scalar(&b).value), Size::Static)
        });
        op.replace(&[b.reshape(op.operand(0), &sizes.collect::<Vec<_>>())]);
    }
}

/// The tensor behind a cast that only forgets sizes.
fn uncast(tensor: Value) -> Value {
    let source = tensor
        .produced_by("tensor.cast")
        .map(|cast| cast.operand(0));
    source
        .filter(|source| {
            merged(&source.ty().shape(), &tensor.ty().shape()) == Some(source.ty().shape())
        })
        .unwrap_or(tensor)
}

/// All that two shapes know, unless they conflict.
fn merged(first: &[Dim], second: &[Dim]) -> Option<Vec<Dim>> {
    let merge = |(&first, &second): (&Dim, &Dim)| {
        (first.or(second) == second.or(first)).then_some(first.or(second))
    };
    first.iter().zip(second).map(merge).collect()
}

/// `tensor`, with a type that knows as much as `shape`, which is no less than it did.
fn with_shape(b: &Builder, tensor: Value, shape: &[Dim]) -> Value {
    if tensor.ty().shape() == shape {
        return tensor;
    }
    let size = |(dim, size): (usize, &Dim)| size.map_or_else(|| b.size(tensor, dim), Size::Static);
    let sizes: Vec<_> = shape.iter().enumerate().map(size).collect();
    match tensor.produced_by("tensor.empty") {
        Some(_) => b.empty(tensor.ty().element(), &sizes),
        None => b.reshape(tensor, &sizes),
    }
}

/// Constants of `least` or more become static.
fn settled(amounts: &[Size], least: i64) -> Vec<Size> {
    let settle = |&amount: &Size| match amount {
        Size::Dynamic(value) => value
            .constant_int()
            .filter(|&number| number >= least)
            .map_or(amount, Size::Static),
        Size::Static(_) => amount,
    };
    amounts.iter().map(settle).collect()
}

/// Whether the result of `op` can have this shape.
fn can_have(op: Op, shape: &[Dim]) -> bool {
    let ty = op.result(0).ty();
    merged(shape, &ty.shape()).is_some_and(|shape| check_size(ty.element().tensor(&shape)).is_ok())
}

fn empty(b: &Builder, op: Op) -> Option<Value> {
    let stated = Size::of_type(op.result(0).ty(), &op.operands());
    let sizes = settled(&stated, 0);
    (sizes != stated && can_have(op, &dims_of(&sizes)))
        .then(|| b.empty(op.result(0).ty().element(), &sizes))
}

fn reshape(b: &Builder, op: Op) -> Option<Value> {
    let source = uncast(op.operand(0));
    let stated = Size::of_type(op.result(0).ty(), &op.operands()[1..]);
    let sizes = settled(&stated, 0);
    if (source == op.operand(0) && sizes == stated) || !can_have(op, &dims_of(&sizes)) {
        return None;
    }
    let result_type = source.ty().element().tensor(&dims_of(&sizes));
    let counts = source.ty().element_count().zip(result_type.element_count());
    counts
        .is_none_or(|(from, to)| from == to)
        .then(|| b.reshape(source, &sizes))
}

/// The box of a slice with its constants static, if it then lies inside `whole`.
fn settled_slice(op: Op, whole: Value) -> Option<Slice> {
    let Slice {
        offsets,
        sizes,
        strides,
    } = Slice::read(op);
    let slice = Slice {
        offsets: settled(&offsets, 0),
        sizes: settled(&sizes, 0),
        strides: settled(&strides, 1),
    };
    let is_inside = |(dim, extent): (usize, Dim)| {
        let (Some(extent), Size::Static(first)) = (extent, slice.offsets[dim]) else {
            return true;
        };
        let span = slice.sizes[dim]
            .as_static()
            .zip(slice.strides[dim].as_static());
        let last = span.map_or(first.into(), |(size, stride)| {
            i128::from(first) + i128::from(size - 1) * i128::from(stride)
        });
        first < extent && (0..extent.into()).contains(&last)
    };
    whole
        .ty()
        .shape()
        .into_iter()
        .enumerate()
        .all(is_inside)
        .then_some(slice)
}

fn extract_slice(b: &Builder, op: Op) -> Option<Value> {
    let source = uncast(op.operand(0));
    let slice = settled_slice(op, source)
        .filter(|slice| source != op.operand(0) || *slice != Slice::read(op))?;
    (slice.sizes.len() == op.result(0).ty().rank() && can_have(op, &dims_of(&slice.sizes)))
        .then(|| slice.extract(b, source))
}

fn insert_slice(b: &Builder, op: Op) -> Option<Value> {
    let [update, destination] = [0, 1].map(|at| uncast(op.operand(at)));
    let slice = settled_slice(op, destination)?;
    let shape = merged(&update.ty().shape(), &dims_of(&slice.sizes))
        .filter(|_| update.ty().rank() == slice.sizes.len())?;
    // A size that only the update's type knows stays dynamic, and with it the cast.
    let update = if shape == dims_of(&slice.sizes) {
        update
    } else {
        op.operand(0)
    };
    let is_changed = [update, destination] != op.operands()[..2] || slice != Slice::read(op);
    (is_changed && check_size(update.ty().element().tensor(&shape)).is_ok())
        .then(|| slice.insert(b, update, destination))
}

fn pad(b: &Builder, op: Op) -> Option<Value> {
    let stated = Pad::read(op);
    let pad = Pad {
        source: uncast(stated.source),
        low: settled(&stated.low, 0),
        high: settled(&stated.high, 0),
        ..stated
    };
    let is_changed =
        pad.source != stated.source || pad.low != stated.low || pad.high != stated.high;
    let padded = |(dim, size): (usize, Dim)| {
        Some(
            size?
                .saturating_add(pad.low[dim].as_static()?)
                .saturating_add(pad.high[dim].as_static()?),
        )
    };
    let shape: Vec<_> = pad
        .source
        .ty()
        .shape()
        .into_iter()
        .enumerate()
        .map(padded)
        .collect();
    let is_negative = pad
        .low
        .iter()
        .chain(&pad.high)
        .any(|amount| amount.as_static().is_some_and(|amount| amount < 0));
    (is_changed && !is_negative && !op.encloses(pad.fill) && can_have(op, &shape))
        .then(|| pad.build(b))
}

fn concat(b: &Builder, op: Op) -> Option<Value> {
    let parts: Vec<_> = op.operands().into_iter().map(uncast).collect();
    let dim = op
        .attr("dim")
        .filter(|_| parts != op.operands())?
        .as_int()? as usize;
    let mut shape = vec![None; op.result(0).ty().rank()];
    let mut length = Some(0i64);
    for part in &parts {
        let mut across = part.ty().shape();
        length = length
            .zip(across[dim].take())
            .map(|(sum, size)| sum.saturating_add(size));
        shape = merged(&shape, &across)?;
    }
    shape[dim] = length;
    can_have(op, &shape).then(|| b.concat(&parts, dim))
}

/// A loop whose size one operand knows gives that size to the others.
fn generic(b: &Builder, op: Op) -> Option<Vec<Value>> {
    if op
        .operands()
        .iter()
        .all(|operand| operand.ty().static_shape().is_some())
    {
        return None;
    }
    let mut generic = Generic::read(op)?;
    generic
        .inputs
        .iter_mut()
        .chain(&mut generic.outputs)
        .for_each(|(tensor, _)| *tensor = uncast(*tensor));
    let extents = generic.extents();
    let mut space = Space::default();
    let counters: Vec<_> = extents
        .iter()
        .map(|extent| space.counter(extent.unwrap_or(1)).index())
        .collect();
    let mut shapes = Vec::new();
    for (tensor, map) in generic.operands() {
        let from_loops: Vec<_> = map
            .results
            .iter()
            .map(|index| extents[index.as_dim()?])
            .collect();
        let shape = merged(&tensor.ty().shape(), &from_loops)?;
        let leaves = |(index, size): (&tenon_mlir::Affine, &Dim)| {
            index.as_dim().is_none()
                && size.is_some_and(|size| {
                    !Index::from_affine(index, &counters, &[]).is_below(&size.into())
                })
        };
        if map.results.iter().zip(&shape).any(leaves)
            || check_size(tensor.ty().element().tensor(&shape)).is_err()
        {
            return None;
        }
        shapes.push(shape);
    }
    if op
        .operands()
        .iter()
        .zip(&shapes)
        .all(|(operand, shape)| operand.ty().shape() == *shape)
    {
        return None;
    }
    for ((tensor, _), shape) in generic
        .inputs
        .iter_mut()
        .chain(&mut generic.outputs)
        .zip(shapes)
    {
        *tensor = with_shape(b, *tensor, &shape);
    }
    Some(generic.build_around(b, op.regions()[0].take()).results())
}
