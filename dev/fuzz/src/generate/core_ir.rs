//! Programs in the core IR: the table of rules, and the values that all of them use.
//!
//! These reach MLIR's canonicalizations and folders in forms that no frontend writes. Values are
//! tensors or bare scalars. `arith` works on scalars, between tensor ops or in the body of a
//! `linalg.generic`, and `scf` on both.

mod arith;
mod linalg;
mod scf;
mod slices;

use super::{Dialect, Generator};
use crate::element::Element::{self, BF16, Bool, F32, F64};
use crate::element::{I8, I16, I32, I64};
use crate::reference::{Array, Value};
use crate::tensor::Tensor;

pub(super) static DIALECT: Dialect = Dialect {
    rules: &[
        (arith::step, 10),
        (linalg::map, 6),
        (linalg::fill, 1),
        (linalg::reduce, 2),
        (linalg::matmul, 1),
        (slices::extract, 3),
        (slices::insert, 2),
        (slices::copy_window, 2),
        (scf::branch, 3),
        (scf::count, 3),
        (scf::repeat, 4),
    ],
    long_rules: &[(linalg::reduce, 2), (linalg::matmul, 1)],
    elements: &[
        (I32, 4),
        (I64, 2),
        (I16, 1),
        (I8, 1),
        (Bool, 1),
        (F32, 5),
        (F64, 1),
        (BF16, 1),
    ],
    // The reference runs a body op by op for each element.
    limits: &[20, 100, 600],
    ranks: &[0, 1, 1, 2, 2, 3],
    max_loose_ends: 12,
    has_any_size: false,
    constant: ["arith.constant", "value"],
};

impl Generator {
    /// A name for a scalar that nothing defines yet.
    fn scalar(&mut self, element: Element) -> Tensor {
        Tensor {
            is_scalar: true,
            ..self.tensor(&[], element)
        }
    }

    fn scalar_constant(&mut self, element: Element, value: Value) -> Tensor {
        let (result, literal) = (self.scalar(element), element.literal(value));
        let text = match element {
            Bool => format!("{result} = arith.constant {literal}"),
            _ => format!("{result} = arith.constant {literal} : {element}"),
        };
        self.define(result, &[], text, move |_, _| {
            Array::filled(&[], element, value)
        })
    }

    fn integer(&mut self, element: Element, number: i128) -> Tensor {
        self.scalar_constant(element, Value::Integer(number))
    }

    /// A scalar that is known only at run time.
    fn scalar_argument(&mut self, data: Array) -> Tensor {
        let argument = self.scalar(data.element);
        self.arguments.push((argument.clone(), data));
        self.pool.push(argument.clone());
        argument
    }

    /// A scalar of this type: an earlier one, a constant or an argument.
    fn scalar_operand(&mut self, element: Element) -> Tensor {
        let data = self.data(&[], element);
        match (
            self.below(8),
            self.earlier_where(|value| value.is_scalar && value.element == element),
        ) {
            (0..4, Some(value)) => value,
            (4, _) => self.scalar_constant(element, data.first()),
            // Ops with these are simplified.
            (5, _) => {
                let number = self.pick(&[0.0, -0.0, 1.0, -1.0]);
                self.scalar_constant(element, element.nearest(number))
            }
            _ => self.scalar_argument(data),
        }
    }

    /// A tensor of this type: an earlier one or an input.
    fn tensor_operand(&mut self, shape: &[usize], element: Element) -> Tensor {
        let earlier = self.earlier_where(|value| {
            !value.is_scalar && value.shape == shape && value.element == element
        });
        earlier
            .filter(|_| !self.one_in(3))
            .unwrap_or_else(|| self.input(shape, element))
    }

    fn operand_like(&mut self, model: &Tensor) -> Tensor {
        if model.is_scalar {
            self.scalar_operand(model.element)
        } else {
            self.tensor_operand(&model.shape, model.element)
        }
    }
}
