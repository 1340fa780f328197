//! Rules for reductions along an axis, and for products of matrices.

use super::Operand::{self, Data};
use super::centred;
use super::elementwise::extreme;
use super::layout::axis;
use crate::element::{Element, I8, I32};
use crate::generate::Generator;
use crate::reference::{Array, Binary, Contraction, Fold, Value, first_largest, others, select};
use crate::tensor::Tensor;

pub fn reduce(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    use Binary::*;
    let (dim, element) = (g.dimension(x)?, x.element);
    let (name, op) = g.pick(match element {
        Element::Bool => &[("reduce_all", And), ("reduce_any", Or)],
        Element::Signed(8 | 16) => &[("reduce_max", Maximum), ("reduce_min", Minimum)],
        _ => &[
            ("reduce_sum", Add),
            ("reduce_sum", Add),
            ("reduce_max", Maximum),
            ("reduce_min", Minimum),
        ],
    });
    let (mut shape, (ignores_nan, nan_mode)) = (x.shape.clone(), g.nan_mode(element));
    shape[dim] = 1;
    let attributes = if matches!(op, Maximum | Minimum) {
        vec![axis(dim), nan_mode]
    } else {
        vec![axis(dim)]
    };
    let (x, result) = (g.maybe_masked(x, op), g.tensor(&shape, element));
    Some(g.tosa(
        name,
        &[Data(&x)],
        &attributes,
        result,
        move |operands, latitude| {
            let reduced = operands[0].reduced(&[dim], element, |line| {
                let magnitudes = line
                    .iter()
                    .filter_map(|value| value.integer())
                    .map(i128::abs);
                if op == Add && !I32.range().contains(&magnitudes.sum()) {
                    return Value::AnyInteger;
                }
                Fold::new(extreme(op, ignores_nan), element, latitude)
                    .of(line.iter().copied())
                    .with_either_zero()
            });
            reduced.reshaped(&shape)
        },
    ))
}

/// The first NaN wins, unless NaNs are passed over. If there is nothing else, the position is zero.
pub fn arg_max(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let dim = g.dimension(x).filter(|_| x.element != Element::Bool)?;
    let ((ignores_nan, nan_mode), result) = (
        g.nan_mode(x.element),
        g.tensor(&select(&x.shape, &others(x.rank(), &[dim])), I32),
    );
    let position = move |line: &[Value]| {
        let (nans, numbers): (Vec<_>, Vec<_>) =
            (0..line.len()).partition(|&at| line[at].real().must_be_nan());
        if numbers.iter().any(|&at| line[at].real().may_be_nan) {
            return None;
        }
        match nans.first() {
            Some(&first) if !ignores_nan || numbers.is_empty() => Some(first),
            _ => first_largest(&select(line, &numbers)).map(|at| numbers[at]),
        }
    };
    Some(g.tosa(
        "argmax",
        &[Data(x)],
        &[axis(dim), nan_mode],
        result,
        move |operands, _| {
            operands[0].reduced(&[dim], I32, |line| {
                position(line).map(|at| at as i128).into()
            })
        },
    ))
}

pub fn matmul(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let element = g.accumulator(x.element)?;
    let left = match g.long_dimension(x) {
        Some(dim) => {
            let moved = g.tosa_transpose(x, [others(x.rank(), &[dim]), vec![dim]].concat());
            g.tosa_reshape(&moved, &[1, x.count() / x.shape[dim], x.shape[dim]])
        }
        None => g.with_rank(x, 3),
    };
    let [batch, rows, depth] = [0, 1, 2].map(|dim| left.shape[dim]);
    let columns = g.size_beside(batch * rows.max(depth));
    let right = g.tosa_operand(&[batch, depth, columns], x.element);
    let zeros = [(); 2].map(|()| g.zero_point(x.element));
    let operands = [
        Data(&left),
        Data(&right),
        Operand::number(x.element, zeros[0]),
        Operand::number(x.element, zeros[1]),
    ];
    let contraction = Contraction {
        batch: [vec![0], vec![0]],
        ..Contraction::along(2, 1, element)
    };
    let result = g.tensor(&[batch, rows, columns], element);
    Some(g.tosa(
        "matmul",
        &operands,
        &[],
        result,
        move |operands, latitude| {
            let [left, right] = [0, 1].map(|side| centred(&operands[side], zeros[side]));
            match may_overflow([&left, &right], depth) {
                true => Array::filled(&[batch, rows, columns], element, Value::AnyInteger),
                false => contraction.evaluate([&left, &right], None, latitude),
            }
        },
    ))
}

/// Whether a sum of `depth` products of these integers may leave `i32`, which the specification
/// forbids.
fn may_overflow(factors: [&Array; 2], depth: usize) -> bool {
    let largest = factors.map(|array| {
        array
            .values
            .iter()
            .filter_map(|value| value.integer())
            .map(i128::abs)
            .max()
    });
    !I32.range()
        .contains(&(largest[0].unwrap_or(0) * largest[1].unwrap_or(0) * depth as i128))
}

impl Generator {
    /// The type in which products of this type are summed, if it has any.
    pub(super) fn accumulator(&mut self, element: Element) -> Option<Element> {
        match element {
            I8 => Some(I32),
            Element::F16 => Some(self.pick(&[Element::F16, Element::F32])),
            _ => element.is_float().then_some(Element::F32),
        }
    }
}
