//! Programs in TOSA: the table of rules, and the values and ops that all of them use.
//!
//! The meanings follow the TOSA 1.0 specification. Where it `REQUIRE`s something of data, such as
//! that a sum of integers does not overflow, the elements that break the rule may be anything. Half
//! of all inputs are constants, so that ops are also folded.

mod control;
mod elementwise;
mod image;
mod layout;
mod reduction;
mod scaling;

use super::{Dialect, Generator};
use crate::element::Element::{self, BF16, Bool, F16, F32};
use crate::element::{I8, I16, I32};
use crate::program::{list, types};
use crate::reference::{Array, Latitude, Value};
use crate::tensor::Tensor;

pub(super) static DIALECT: Dialect = Dialect {
    rules: &[
        (elementwise::unary, 4),
        (elementwise::negate, 1),
        (elementwise::binary, 7),
        (elementwise::multiply, 3),
        (elementwise::clamp, 2),
        (elementwise::select, 3),
        (elementwise::cast, 4),
        (elementwise::join_constant, 4),
        (scaling::rescale, 3),
        (scaling::table, 2),
        (layout::reshape, 2),
        (layout::transpose, 2),
        (layout::slice, 2),
        (layout::pad, 2),
        (layout::concatenate, 2),
        (layout::reverse, 1),
        (layout::tile, 1),
        (layout::gather, 1),
        (layout::scatter, 1),
        (reduction::reduce, 5),
        (reduction::arg_max, 1),
        (reduction::matmul, 3),
        (image::convolution, 3),
        (image::transposed_convolution, 1),
        (image::pool, 3),
        (image::resize, 3),
        (control::repeat, 1),
        (control::branch, 1),
    ],
    long_rules: &[
        (elementwise::cast, 1),
        (reduction::reduce, 4),
        (reduction::arg_max, 1),
        (reduction::matmul, 3),
    ],
    elements: &[
        (F32, 5),
        (F16, 1),
        (BF16, 1),
        (I8, 3),
        (I16, 1),
        (I32, 2),
        (Bool, 1),
    ],
    limits: &[60, 500, 8_000],
    ranks: &[0, 1, 2, 3, 3, 4, 4, 4],
    max_loose_ends: 8,
    has_any_size: false,
    constant: ["tosa.const", "values"],
};

/// An operand of an op.
enum Operand<'a> {
    /// One that the op's meaning is given.
    Data(&'a Tensor),
    /// One that the specification wants to be a constant, such as a zero point.
    Constant(Array),
    Shape(Vec<isize>),
}

impl Operand<'_> {
    /// A constant of one element.
    fn number(element: Element, number: i128) -> Self {
        Self::Constant(Array::filled(&[1], element, element.nearest(number as f64)))
    }

    fn sizes(sizes: &[usize]) -> Self {
        Self::Shape(sizes.iter().map(|&size| size as isize).collect())
    }
}

impl Generator {
    /// An op of TOSA, with the constants that it needs.
    fn tosa(
        &mut self,
        name: &str,
        operands: &[Operand],
        attributes: &[String],
        result: Tensor,
        meaning: impl Fn(&[Array], Latitude) -> Array + 'static,
    ) -> Tensor {
        let (mut lines, mut names, mut operand_types, mut data) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for (index, operand) in operands.iter().enumerate() {
            let (name, ty) = match operand {
                Operand::Data(tensor) => {
                    data.push(*tensor);
                    (tensor.to_string(), tensor.ty())
                }
                Operand::Constant(array) => {
                    let constant = self.tensor(&array.shape, array.element);
                    lines.push(self.constant_text(&constant, array));
                    (constant.to_string(), constant.ty())
                }
                Operand::Shape(sizes) => {
                    let (name, ty) = (
                        format!("{result}_shape{index}"),
                        format!("!tosa.shape<{}>", sizes.len()),
                    );
                    let literal = if sizes.is_empty() {
                        String::new()
                    } else {
                        format!("{sizes:?}")
                    };
                    let values = format!("dense<{literal}> : tensor<{}xindex>", sizes.len());
                    lines.push(format!(
                        "{name} = tosa.const_shape {{values = {values}}} : () -> {ty}"
                    ));
                    (name, ty)
                }
            };
            names.push(name);
            operand_types.push(ty);
        }
        let attributes = if attributes.is_empty() {
            String::new()
        } else {
            format!(" {{{}}}", list(attributes))
        };
        let signature = format!("({}) -> {}", list(operand_types), types([&result]));
        lines.push(format!(
            "{result} = tosa.{name} {}{attributes} : {signature}",
            list(names)
        ));
        self.define(result, &data, lines.join("\n"), meaning)
    }

    /// A second operand: an earlier value where one fits, a splat or an input.
    fn tosa_operand(&mut self, shape: &[usize], element: Element) -> Tensor {
        match (
            self.below(8),
            self.earlier_where(|value| value.element == element && value.shape == shape),
        ) {
            (0..3, Some(value)) => value,
            (3, _) => {
                let scalar = self.data(&[], element);
                self.constant(shape, scalar)
            }
            // Ops with these are simplified.
            (4, _) => {
                let number = self.pick(&[0.0, 1.0]);
                self.constant(shape, Array::filled(&[], element, element.nearest(number)))
            }
            _ => self.input(shape, element),
        }
    }

    /// A second operand that is broadcast along some dimensions of `x`, or along none.
    fn broadcast_operand(&mut self, x: &Tensor) -> Tensor {
        let is_whole = self.rng.bool();
        let shape: Vec<_> = x
            .shape
            .iter()
            .map(|&size| if is_whole || self.rng.bool() { size } else { 1 })
            .collect();
        self.tosa_operand(&shape, x.element)
    }

    /// Only `i8` may have a zero point other than zero.
    fn zero_point(&mut self, element: Element) -> i128 {
        if element == I8 {
            self.pick(&[0, 0, -128, 127, 3, -5])
        } else {
            0
        }
    }

    /// Whether an op on this type passes over NaNs, and the attribute that says so.
    fn nan_mode(&mut self, element: Element) -> (bool, String) {
        let ignores_nan = element.is_float() && self.one_in(3);
        (
            ignores_nan,
            format!(
                "nan_mode = {}",
                if ignores_nan { "IGNORE" } else { "PROPAGATE" }
            ),
        )
    }
}

/// An exact result, or anything if its type cannot hold it.
fn required_to_fit(number: Option<i128>, element: Element) -> Value {
    number
        .filter(|number| element.range().contains(number))
        .into()
}

/// Integers less their zero point, in the `i32` in which they are multiplied. Floats stay as they
/// are.
fn centred(array: &Array, zero_point: i128) -> Array {
    match array.element.is_float() {
        true => array.clone(),
        false => array.map(I32, |value| {
            value.integer().map(|number| number - zero_point).into()
        }),
    }
}
