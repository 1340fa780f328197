//! Rules for ops that move elements to places known at compile time.

use super::{Generator, I32, array, others, sizes};
use crate::tensor::{Range, Tensor};

pub fn transpose(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let order = g.permutation(x.rank());
    (x.rank() > 1).then(|| g.transpose(x, &order))
}

/// Merges two dimensions, splits one, or does both, twice over.
pub fn reshape(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let mut shape = x.shape.clone();
    for _ in 0..=g.below(3) {
        let at = g.below(shape.len());
        if at + 1 < shape.len() && (shape.len() > 4 || g.rng.bool()) {
            shape[at] *= shape.remove(at + 1);
        } else if let Some(&size) = shape.get(at).filter(|&&size| size > 0) {
            let divisors: Vec<_> = (1..=size).filter(|&divisor| size.is_multiple_of(divisor)).collect();
            let divisor = g.pick(&divisors);
            shape.splice(at..=at, [divisor, size / divisor]);
        } else {
            shape.insert(at, 1);
        }
    }
    Some(g.reshape(x, &shape))
}

pub fn broadcast(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let (mut shape, at) = (x.shape.clone(), g.below(x.rank() + 1));
    if let Some(unit) = shape.iter().position(|&size| size == 1) {
        shape[unit] = g.size_beside(x.count());
    }
    shape.insert(at, g.size_beside(shape.iter().product()));
    (x.rank() < 5).then(|| g.broadcast(x, &shape, &others(shape.len(), &[at])))
}

pub fn slice(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let (mut starts, mut limits, mut strides) = (vec![0; x.rank()], x.shape.clone(), vec![1; x.rank()]);
    for dim in g.dimensions(x) {
        starts[dim] = g.below(x.shape[dim] / 2 + 1);
        limits[dim] -= g.below((x.shape[dim] - starts[dim]).div_ceil(2));
        strides[dim] = g.pick(&[1, 1, 1, 2, 3]);
    }
    Some(g.slice(x, [&starts, &limits, &strides]))
}

/// A small box, as of a last token, to which the ops before it shrink.
pub fn corner(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let (mut starts, mut limits) = (vec![0; x.rank()], x.shape.clone());
    for _ in 0..=g.below(2) {
        let dim = Some(g.below(x.rank())).filter(|&dim| x.shape.get(dim) > Some(&1))?;
        let size = 1 + g.below(x.shape[dim] / 2);
        starts[dim] = g.below(x.shape[dim] - size + 1);
        limits[dim] = starts[dim] + size;
    }
    Some(g.slice(x, [&starts, &limits, &vec![1; x.rank()]]))
}

pub fn pad(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let [mut low, mut high, mut interior] = [(); 3].map(|()| vec![0; x.rank()]);
    let mut shape = x.shape.clone();
    for dim in g.dimensions(x) {
        [low[dim], high[dim]] = [(); 2].map(|()| g.pick(&[-2, -1, 0, 0, 1, 1, 2, 3, 9]));
        interior[dim] = g.pick(&[0, 0, 0, 1, 2]);
        let size = shape[dim] as isize;
        shape[dim] = (low[dim] + size + (size - 1).max(0) * interior[dim] + high[dim]).try_into().ok()?;
    }
    let value = if g.rng.bool() { g.splat(&[], x.element, 0) } else { g.operand(&[], x.element) };
    let parts =
        [array("edge_padding_low", &low), array("edge_padding_high", &high), array("interior_padding", &interior)];
    Some(g.op("pad", &[x, &value], &format!("{{{}}}", parts.join(", ")), &shape, x.range.or(value.range)))
}

pub fn concatenate(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let (dim, mut pieces, mut shape) = (g.dimension(x)?, vec![x.clone()], x.shape.clone());
    for _ in 0..=g.below(3) {
        shape[dim] = if g.rng.bool() { x.shape[dim] } else { g.size_beside(x.count()) };
        let (piece, at) = (g.operand(&shape, x.element), g.below(pieces.len() + 1));
        pieces.insert(at, piece);
    }
    shape[dim] = pieces.iter().map(|piece| piece.shape[dim]).sum();
    let range = pieces.iter().fold(x.range, |range, piece| range.or(piece.range));
    Some(g.op("concatenate", &pieces.iter().collect::<Vec<_>>(), &format!("{{dimension = {dim}}}"), &shape, range))
}

pub fn reverse(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let dims = g.dimensions(x);
    Some(g.op("reverse", &[x], &format!("{{{}}}", array("dimensions", &dims)), &x.shape, x.range))
}

impl Generator {
    fn slice(&mut self, x: &Tensor, [starts, limits, strides]: [&[usize]; 3]) -> Tensor {
        let shape: Vec<_> = (0..x.rank()).map(|dim| (limits[dim] - starts[dim]).div_ceil(strides[dim])).collect();
        let parts = [array("start_indices", starts), array("limit_indices", limits), array("strides", strides)];
        self.op("slice", &[x], &format!("{{{}}}", parts.join(", ")), &shape, x.range)
    }

    pub(super) fn transpose(&mut self, x: &Tensor, order: &[usize]) -> Tensor {
        self.op("transpose", &[x], &format!("{{{}}}", array("permutation", order)), &sizes(&x.shape, order), x.range)
    }

    pub(super) fn reshape(&mut self, x: &Tensor, shape: &[usize]) -> Tensor {
        let result = self.tensor(shape, x.element, x.range);
        self.sized("reshape", &[x], "", result)
    }

    pub(super) fn broadcast(&mut self, x: &Tensor, shape: &[usize], dims: &[usize]) -> Tensor {
        let result = self.tensor(shape, x.element, x.range);
        self.sized("broadcast_in_dim", &[x], &format!("{{{}}}", array("broadcast_dimensions", dims)), result)
    }

    pub(super) fn iota(&mut self, shape: &[usize], dim: usize) -> Tensor {
        let result = self.tensor(shape, I32, Range::default());
        self.sized("iota", &[], &format!("{{iota_dimension = {dim}}}"), result)
    }
}
