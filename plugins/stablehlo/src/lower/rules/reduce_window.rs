//! Reductions over a sliding window.

use super::pad::{Padding, padded};
use super::reduce::{Reducer, accumulate};
use super::window::Sliding;
use crate::dialect::Window;
use crate::lower::lowering::Lowering;
use crate::lower::sizes::same;
use tenon_ir::{Scan, Size, Tensors};
use tenon_mlir::{AffineMap, Block, Error, Op, Result, Value};

pub fn reduce_window(l: &Lowering, op: Op) -> Result<Vec<Value>> {
    lower(
        l,
        op,
        op.body(0),
        &Sliding::all(&Window::of(op)?, |_| 1.into()),
    )
}

/// The custom call whose last operands are the window's sizes, strides, two dilations and padding.
pub fn dynamic_reduce_window(l: &Lowering, op: Op, body: Block) -> Result<Vec<Value>> {
    let (first, rank) = (2 * op.result_count(), op.operand(0).ty().rank() as i64);
    let list = |at: usize| l.numbers(op, op.operand(first + at), &[rank]);
    let (sizes, strides, base_dilations, dilations) = (list(0)?, list(1)?, list(2)?, list(3)?);
    let padding = l.numbers(op, op.operand(first + 4), &[rank, 2])?;
    let along = |dim: usize| {
        for amount in [
            sizes[dim],
            strides[dim],
            base_dilations[dim],
            dilations[dim],
        ] {
            l.at_most(
                op,
                1.into(),
                amount,
                "a window's size, stride or dilation of {1} is not positive",
            )?;
        }
        let (Size::Static(stride), Size::Static(dilation)) = (strides[dim], dilations[dim]) else {
            return Err(Error::unsupported(
                op,
                "the strides and the dilations of a window must be constants",
            ));
        };
        let padding = Padding {
            low: padding[2 * dim],
            high: padding[2 * dim + 1],
            dilation: base_dilations[dim],
        };
        Ok(Sliding {
            size: sizes[dim],
            stride,
            dilation,
            padding,
        })
    };
    lower(
        l,
        op,
        body,
        &(0..rank as usize).map(along).collect::<Result<Vec<_>>>()?,
    )
}

fn lower(l: &Lowering, op: Op, body: Block, window: &[Sliding]) -> Result<Vec<Value>> {
    let (b, reducer) = (l.b, Reducer::new(l, op, body));
    let inputs = l.tensors(&reducer.inputs);
    let sizes = l.common_sizes(op, &inputs)?;
    if let Some((dim, reverse)) = cumulative(l, window, &sizes)
        && (reducer.starts_at_identity() || reducer.is_log_sum_exp())
    {
        let operands = vec![l.tensor_of(reducer.inputs[0], reducer.accumulator(0))];
        return Ok(reducer.finish(
            Scan {
                operands,
                dim,
                reverse,
            }
            .build(b, |sums, next| reducer.combine(sums, next)),
        ));
    }

    let paddings: Vec<_> = window.iter().map(|sliding| sliding.padding).collect();
    window
        .iter()
        .zip(&sizes)
        .try_for_each(|(sliding, &size)| sliding.check(l, op, size))?;
    let (map, extent) = window_loops(l, window);
    let pad = |(&input, &init)| {
        (
            padded(l, input, l.scalar(init).value, &paddings),
            map.clone(),
        )
    };
    let inputs = inputs
        .iter()
        .zip(&reducer.inits)
        .map(pad)
        .chain(extent)
        .collect();
    let positions: Vec<_> = window
        .iter()
        .zip(sizes)
        .map(|(sliding, size)| sliding.positions(l, size))
        .collect();
    let combine =
        |elements: &[Value], sums: &[Value]| reducer.combine(sums, &reducer.promote(elements));
    Ok(reducer.finish(accumulate(b, inputs, reducer.initial(&positions), combine)))
}

/// The map into the padded input, from the positions and then a loop for each of the window's sizes
/// that is not 1. With it comes the input that gives those loops their sizes, if there are any.
pub fn window_loops(l: &Lowering, window: &[Sliding]) -> (AffineMap, Option<(Value, AffineMap)>) {
    let rank = window.len();
    let wide: Vec<_> = (0..rank)
        .filter(|&dim| window[dim].size != 1.into())
        .collect();
    let count = rank + wide.len();
    let index = |dim: usize| {
        window[dim].index(
            dim,
            wide.iter()
                .position(|&wide_dim| wide_dim == dim)
                .map(|at| rank + at),
        )
    };
    let sizes: Vec<_> = wide.iter().map(|&dim| window[dim].size).collect();
    let extent = (count > rank).then(|| {
        (
            l.b.empty(l.b.bool(), &sizes),
            AffineMap::select(count, rank..count),
        )
    });
    (AffineMap::new(count, (0..rank).map(index)), extent)
}

/// The dimension along which each window reaches from the start to its own position, or with `true`
/// to the end.
fn cumulative(l: &Lowering, window: &[Sliding], sizes: &[Size]) -> Option<(usize, bool)> {
    if window.iter().any(|sliding| {
        sliding.stride != 1 || sliding.dilation != 1 || sliding.padding.dilation != 1.into()
    }) {
        return None;
    }
    let mut moving = (0..window.len())
        .filter(|&dim| window[dim].size != 1.into() || window[dim].padding != Padding::NONE);
    let dim = moving.next().filter(|_| moving.next().is_none())?;
    let Sliding {
        size,
        padding: Padding { low, high, .. },
        ..
    } = window[dim];
    let reaches = |padded: Size, bare: Size| bare == 0.into() && same(padded, size.minus(l.b, 1));
    (same(size, sizes[dim]) && (reaches(low, high) || reaches(high, low)))
        .then_some((dim, low == 0.into()))
}
