//! Rules for ops that move elements to places known at compile time.

use super::attributes;
use crate::element::Element;
use crate::generate::{Generator, references};
use crate::program::array_attribute;
use crate::reference::{Array, Value, others, select};
use crate::tensor::Tensor;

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
            let divisors: Vec<_> = (1..=size)
                .filter(|&divisor| size.is_multiple_of(divisor))
                .collect();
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
    let (mut starts, mut limits, mut strides) =
        (vec![0; x.rank()], x.shape.clone(), vec![1; x.rank()]);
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
        shape[dim] = (low[dim] + size + (size - 1).max(0) * interior[dim] + high[dim])
            .try_into()
            .ok()?;
    }
    let value = if g.rng.bool() {
        g.number(x.element, 0.0)
    } else {
        g.operand(&[], x.element)
    };
    let rest = attributes([
        array_attribute("edge_padding_low", &low),
        array_attribute("edge_padding_high", &high),
        array_attribute("interior_padding", &interior),
    ]);
    Some(g.hlo(
        "pad",
        &[x, &value],
        &rest,
        &shape.clone(),
        move |operands, _| operands[0].padded(&shape, &low, &interior, operands[1].first()),
    ))
}

pub fn concatenate(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let (dim, mut pieces, mut shape) = (g.dimension(x)?, vec![x.clone()], x.shape.clone());
    for _ in 0..=g.below(3) {
        shape[dim] = if g.rng.bool() {
            x.shape[dim]
        } else {
            g.size_beside(x.count())
        };
        let (piece, at) = (g.operand(&shape, x.element), g.below(pieces.len() + 1));
        pieces.insert(at, piece);
    }
    shape[dim] = pieces.iter().map(|piece| piece.shape[dim]).sum();
    let rest = format!("{{dimension = {dim}}}");
    Some(g.hlo(
        "concatenate",
        &references(&pieces),
        &rest,
        &shape,
        move |pieces, _| Array::concatenated(pieces, dim),
    ))
}

pub fn reverse(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let dims = g.dimensions(x);
    let rest = attributes([array_attribute("dimensions", &dims)]);
    Some(g.hlo("reverse", &[x], &rest, &x.shape, move |operands, _| {
        operands[0].reversed(&dims)
    }))
}

impl Generator {
    fn slice(&mut self, x: &Tensor, bounds: [&[usize]; 3]) -> Tensor {
        let [starts, limits, strides] = bounds.map(<[usize]>::to_vec);
        let shape: Vec<_> = (0..x.rank())
            .map(|dim| (limits[dim] - starts[dim]).div_ceil(strides[dim]))
            .collect();
        let rest = attributes([
            array_attribute("start_indices", &starts),
            array_attribute("limit_indices", &limits),
            array_attribute("strides", &strides),
        ]);
        self.hlo("slice", &[x], &rest, &shape.clone(), move |operands, _| {
            operands[0].rearranged(&shape, |index, dim| starts[dim] + index[dim] * strides[dim])
        })
    }

    pub(super) fn transpose(&mut self, x: &Tensor, order: &[usize]) -> Tensor {
        let (rest, order) = (
            attributes([array_attribute("permutation", order)]),
            order.to_vec(),
        );
        self.hlo(
            "transpose",
            &[x],
            &rest,
            &select(&x.shape, &order),
            move |operands, _| operands[0].transposed(&order),
        )
    }

    fn reshape(&mut self, x: &Tensor, shape: &[usize]) -> Tensor {
        let (result, shape) = (self.tensor(shape, x.element), shape.to_vec());
        self.sized("reshape", &[x], "", result, move |operands, _| {
            operands[0].reshaped(&shape)
        })
    }

    pub(super) fn reshape_if_needed(&mut self, x: &Tensor, shape: &[usize]) -> Tensor {
        if x.shape == shape {
            x.clone()
        } else {
            self.reshape(x, shape)
        }
    }

    pub(super) fn broadcast(&mut self, x: &Tensor, shape: &[usize], dims: &[usize]) -> Tensor {
        let (result, shape, dims) = (self.tensor(shape, x.element), shape.to_vec(), dims.to_vec());
        let rest = attributes([array_attribute("broadcast_dimensions", &dims)]);
        self.sized(
            "broadcast_in_dim",
            &[x],
            &rest,
            result,
            move |operands, _| operands[0].broadcast(&shape, &dims),
        )
    }

    pub(super) fn iota(&mut self, shape: &[usize], dim: usize, element: Element) -> Tensor {
        let (result, shape) = (self.tensor(shape, element), shape.to_vec());
        self.sized(
            "iota",
            &[],
            &format!("{{iota_dimension = {dim}}}"),
            result,
            move |_, _| {
                Array::tabulate(&shape, element, |index| Value::Integer(index[dim] as i128))
            },
        )
    }
}
