//! Rules for ops that only move elements.

use super::Operand::{self, Data};
use crate::element::I32;
use crate::generate::Generator;
use crate::program::list;
use crate::reference::{Array, Value, for_each_index, select};
use crate::tensor::Tensor;

pub fn reshape(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let rank = 1 + g.below(4);
    Some(g.with_rank(x, rank))
}

pub fn transpose(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let order = (x.rank() > 0).then(|| g.permutation(x.rank()))?;
    Some(g.tosa_transpose(x, order))
}

pub fn slice(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let (mut starts, mut shape) = (vec![0; x.rank()], x.shape.clone());
    for dim in (x.rank() > 0).then(|| g.dimensions(x))? {
        starts[dim] = g.below(x.shape[dim]);
        shape[dim] = 1 + g.below(x.shape[dim] - starts[dim]);
    }
    let (operands, result) = (
        [Data(x), Operand::sizes(&starts), Operand::sizes(&shape)],
        g.tensor(&shape, x.element),
    );
    Some(g.tosa("slice", &operands, &[], result, move |operands, _| {
        operands[0].slice(&starts, &shape)
    }))
}

pub fn pad(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let (mut padding, mut shape) = (vec![[0; 2]; x.rank()], x.shape.clone());
    for dim in (x.rank() > 0).then(|| g.dimensions(x))? {
        padding[dim] = [(); 2].map(|()| g.pick(&[0, 1, 1, 2, 9]));
        shape[dim] += padding[dim].iter().sum::<isize>() as usize;
    }
    let (filler, result) = (g.tosa_operand(&[1], x.element), g.tensor(&shape, x.element));
    let low: Vec<_> = padding.iter().map(|&[low, _]| low).collect();
    Some(g.tosa(
        "pad",
        &[Data(x), Operand::Shape(padding.concat()), Data(&filler)],
        &[],
        result,
        move |operands, _| {
            operands[0].padded(&shape, &low, &vec![0; low.len()], operands[1].first())
        },
    ))
}

pub fn concatenate(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let (dim, mut pieces, mut shape) = (g.dimension(x)?, vec![x.clone()], x.shape.clone());
    for _ in 0..g.below(3) {
        shape[dim] = if g.rng.bool() {
            x.shape[dim]
        } else {
            g.size_beside(x.count())
        };
        let (piece, at) = (g.tosa_operand(&shape, x.element), g.below(pieces.len() + 1));
        pieces.insert(at, piece);
    }
    shape[dim] = pieces.iter().map(|piece| piece.shape[dim]).sum();
    let (operands, result): (Vec<_>, _) = (
        pieces.iter().map(Data).collect(),
        g.tensor(&shape, x.element),
    );
    Some(g.tosa(
        "concat",
        &operands,
        &[axis(dim)],
        result,
        move |pieces, _| Array::concatenated(pieces, dim),
    ))
}

pub fn reverse(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let (dim, result) = (g.dimension(x)?, g.like(x));
    Some(g.tosa(
        "reverse",
        &[Data(x)],
        &[axis(dim)],
        result,
        move |operands, _| operands[0].reversed(&[dim]),
    ))
}

pub fn tile(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let multiples: Vec<_> = x.shape.iter().map(|_| g.pick(&[1, 1, 2, 3])).collect();
    let shape: Vec<_> = x
        .shape
        .iter()
        .zip(&multiples)
        .map(|(size, multiple)| size * multiple)
        .collect();
    let result = (x.rank() > 0).then(|| g.tensor(&shape, x.element))?;
    Some(g.tosa(
        "tile",
        &[Data(x), Operand::sizes(&multiples)],
        &[],
        result,
        move |operands, _| {
            operands[0].rearranged(&shape, |index, dim| index[dim] % operands[0].shape[dim])
        },
    ))
}

/// Rows of each batch of `[batch, rows, channels]`.
pub fn gather(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let (x, element) = (g.with_rank(x, 3), x.element);
    let shape = [
        x.shape[0],
        g.size_beside(x.shape[0] * x.shape[2]),
        x.shape[2],
    ];
    let indices = g.data_between(&shape[..2], I32, 0, x.shape[1] as i128);
    let (indices, result) = (g.input_of(indices), g.tensor(&shape, element));
    Some(g.tosa(
        "gather",
        &[Data(&x), Data(&indices)],
        &[],
        result,
        move |operands, _| {
            Array::tabulate(&shape, element, |index| {
                operands[0].values[place(&operands[0], &operands[1], index)]
            })
        },
    ))
}

/// The specification lets no row be written twice.
pub fn scatter(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let x = g.with_rank(x, 3);
    let (shape, mut rng) = (
        [x.shape[0], 1 + g.below(x.shape[1]), x.shape[2]],
        g.rng.fork(),
    );
    let rows = (0..shape[0])
        .flat_map(|_| rng.choose_multiple(0..x.shape[1] as i128, shape[1]))
        .map(Value::Integer);
    let indices = g.input_of(Array::new(&shape[..2], I32, rows.collect()));
    let (updates, result) = (g.tosa_operand(&shape, x.element), g.like(&x));
    Some(g.tosa(
        "scatter",
        &[Data(&x), Data(&indices), Data(&updates)],
        &[],
        result,
        move |operands, _| {
            let mut values = operands[0].values.to_vec();
            for_each_index(&shape, |index| {
                values[place(&operands[0], &operands[1], index)] = operands[2].at(|dim| index[dim])
            });
            Array::new(&operands[0].shape, operands[0].element, values)
        },
    ))
}

/// The offset in `table` that belongs to an index of the rows that are gathered or scattered.
fn place(table: &Array, indices: &Array, index: &[usize]) -> usize {
    let row = indices
        .at(|dim| index[dim])
        .integer()
        .expect("the indices are an input");
    table.offset(|dim| if dim == 1 { row as usize } else { index[dim] })
}

pub fn axis(dim: usize) -> String {
    format!("axis = {dim} : i32")
}

impl Generator {
    pub(super) fn tosa_transpose(&mut self, x: &Tensor, order: Vec<usize>) -> Tensor {
        let (attribute, result) = (
            format!("perms = array<i32: {}>", list(&order)),
            self.tensor(&select(&x.shape, &order), x.element),
        );
        self.tosa(
            "transpose",
            &[Data(x)],
            &[attribute],
            result,
            move |operands, _| operands[0].transposed(&order),
        )
    }

    pub(super) fn tosa_reshape(&mut self, x: &Tensor, shape: &[usize]) -> Tensor {
        let (result, shape) = (self.tensor(shape, x.element), shape.to_vec());
        self.tosa(
            "reshape",
            &[Data(x), Operand::sizes(&shape)],
            &[],
            result,
            move |operands, _| operands[0].reshaped(&shape),
        )
    }

    /// `x` with dimensions merged or split until it has this rank, which is not zero.
    pub(super) fn with_rank(&mut self, x: &Tensor, rank: usize) -> Tensor {
        let mut shape = x.shape.clone();
        while shape.len() > rank {
            let at = self.below(shape.len() - 1);
            shape[at] *= shape.remove(at + 1);
        }
        while shape.len() < rank {
            let at = self.below(shape.len());
            let size = shape.get(at).copied().unwrap_or(1);
            let divisor = self.pick(
                &(1..=size)
                    .filter(|&divisor| size.is_multiple_of(divisor))
                    .collect::<Vec<_>>(),
            );
            if let Some(size) = shape.get_mut(at) {
                *size /= divisor;
            }
            shape.insert(at, divisor);
        }
        if shape == x.shape {
            x.clone()
        } else {
            self.tosa_reshape(x, &shape)
        }
    }
}
