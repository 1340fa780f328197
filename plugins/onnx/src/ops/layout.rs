//! Shapes, and the ops that change them.

use super::prelude::*;

pub fn shape<'g>(n: &Node<'g>, x: Tensor<'g>) -> Tensor<'g> {
    let rank = x.rank() as i64;
    let bound = |name, default| {
        let at = n.int(name).unwrap_or(default);
        (if at < 0 { at + rank } else { at }).clamp(0, rank) as usize
    };
    let (start, end) = (bound("start", 0), bound("end", rank));
    n.b.vector(&x.shape()[start..end.max(start)])
}

/// A constant 0 keeps a size and a constant -1 stands for the rest, and so do those that come from
/// data. One that is computed from sizes is taken as it is, which is what its exporter meant.
pub fn reshape<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    let (b, x) = (n.b, n.input(0)?);
    let mut shape = sizes_in(n.input(1)?)?;
    ensure!(
        shape.iter().filter(|size| size.is(-1)).count() <= 1,
        "only one size may be -1"
    );
    for (axis, size) in shape.iter_mut().enumerate() {
        if size.as_int().is_none() && !size.has_data() {
            *size = size.as_size();
            continue;
        }
        b.dim(-1)
            .require_at_most(*size, "a size of {1} is negative");
        if !n.flag("allowzero") {
            ensure!(
                axis < x.rank() || !size.is(0),
                "the input has no axis {axis} to keep"
            );
            let kept = x.shape().get(axis).copied().unwrap_or(*size);
            *size = size.if_equal(0, kept, *size);
        }
    }
    let given: Vec<_> = shape.iter().map(|size| size.if_less(0, 1, *size)).collect();
    let is_open = shape.iter().any(|size| size.is(-1));
    ensure!(
        !(is_open && b.product(&given).is(0)),
        "a size of -1 cannot be found beside a 0"
    );
    let rest = || x.count().floor_div(b.product(&given));
    let completed = |size: &Dim<'g>| match size.at_least(0) {
        true => *size,
        false => size.if_less(0, rest(), *size).max(0),
    };
    Ok(x.reshape(&shape.iter().map(completed).collect::<Vec<_>>()))
}

pub fn flatten<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    let x = n.input(0)?;
    let axis = match n.int("axis").unwrap_or(1) {
        axis if axis == x.rank() as i64 => x.rank(),
        axis => axis_in(axis, x.rank())?,
    };
    let shape = x.shape();
    Ok(x.reshape(&[&shape[..axis], &shape[axis..]].map(|sizes| n.b.product(sizes))))
}

pub fn squeeze<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    let x = n.input(0)?;
    let axes = match n.constants("axes", 1)?.filter(|axes| !axes.is_empty()) {
        Some(axes) => axes_in(&axes, x.rank())?,
        None => {
            for size in x.shape().into_iter().filter(|size| !size.is(1)) {
                let message = "a dynamic size is 1, which would change the rank: name the axes, \
                               or fix the size with --onnx-size";
                n.b.require(size.to_tensor().ne(1), message, &[]);
            }
            (0..x.rank()).filter(|&axis| x.size(axis).is(1)).collect()
        }
    };
    for &axis in &axes {
        x.size(axis)
            .agree_or(1, "an axis of size {0} cannot be removed");
    }
    Ok(x.reshape(&x.shape_without(&axes)))
}

pub fn unsqueeze<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    let (x, Some(axes)) = (n.input(0)?, n.constants("axes", 1)?) else {
        invalid!("it needs 'axes'");
    };
    let (mut axes, mut shape) = (axes_in(&axes, x.rank() + axes.len())?, x.shape());
    axes.sort_unstable();
    axes.into_iter()
        .for_each(|axis| shape.insert(axis, n.b.dim(1)));
    Ok(x.reshape(&shape))
}

pub fn transpose<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    let x = n.input(0)?;
    let order = match n.ints("perm") {
        Some(order) => axes_in(order, x.rank())?,
        None => (0..x.rank()).rev().collect(),
    };
    ensure!(
        order.len() == x.rank(),
        "'perm' must have {} axes",
        x.rank()
    );
    Ok(x.transpose(&order))
}

pub fn concat<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    join(n, &n.all()?)
}

/// Joins along the node's `axis`.
pub fn join<'g>(n: &Node<'g>, parts: &[Tensor<'g>]) -> Result<Tensor<'g>> {
    ensure!(
        n.attribute("axis").is_some(),
        "it needs the attribute 'axis'"
    );
    let rank = common_rank(parts)?;
    Ok(Tensor::concat(parts, n.axis(0, rank)?))
}

pub fn common_rank(parts: &[Tensor]) -> Result<usize> {
    let Some(rank) = parts.first().map(|part| part.rank()) else {
        invalid!("there is no tensor to join");
    };
    ensure!(
        parts.iter().all(|part| part.rank() == rank),
        "the tensors differ in rank"
    );
    Ok(rank)
}

pub fn expand<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    let x = n.input(0)?;
    let given: Vec<_> = sizes_in(n.input(1)?)?
        .into_iter()
        .map(Dim::as_size)
        .collect();
    let shape = n.b.broadcast_shapes(&[given.clone(), x.shape()]);
    for (size, &common) in given.into_iter().rev().zip(shape.iter().rev()) {
        size.require_broadcast(common);
    }
    Ok(x.broadcast_to(&shape))
}

pub fn tile<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    let (mut x, repeats) = (n.input(0)?, sizes_in(n.input(1)?)?);
    ensure!(repeats.len() == x.rank(), "it needs {} repeats", x.rank());
    for (axis, times) in repeats.into_iter().enumerate().filter(|it| !it.1.is(1)) {
        let spread = x.unsqueeze(axis);
        x = spread
            .broadcast_to(&spread.shape_with(axis, times.as_size()))
            .merge(axis..axis + 2);
    }
    Ok(x)
}

pub fn depth_to_space<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    let (x, block) = (n.ranked(0, 4..=4)?, n.count("blocksize", None)?);
    let blocks = match n.choice("mode", &["DCR", "CRD"])? {
        "DCR" => x
            .split(1, block)
            .split(2, block)
            .transpose(&[0, 3, 4, 1, 5, 2]),
        _ => {
            let channels = x.size(1).floor_div(block * block);
            let split = x.regroup(1..2, &[channels, n.b.dim(block), n.b.dim(block)]);
            split.transpose(&[0, 1, 4, 2, 5, 3])
        }
    };
    Ok(blocks.merge(4..6).merge(2..4))
}

pub fn space_to_depth<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    let (x, block) = (n.ranked(0, 4..=4)?, n.count("blocksize", None)?);
    let blocks = x.split_by(3, block).split_by(2, block);
    let order = match n.choice("mode", &["DCR", "CRD"])? {
        "DCR" => [0, 3, 5, 1, 2, 4],
        _ => [0, 1, 3, 5, 2, 4],
    };
    Ok(blocks.transpose(&order).merge(1..4))
}
