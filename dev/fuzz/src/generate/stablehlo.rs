//! Programs in StableHLO: the table of rules, and the values and ops that all of them use.

mod attention;
mod control;
mod elementwise;
mod indexing;
mod layout;
mod long;
mod product;
mod random;
mod reduction;
mod wide;

use super::{Dialect, Generator, references};
use crate::element::Element::{self, BF16, Bool, F16, F32, F64, Unsigned};
use crate::element::{I8, I16, I32, I64};
use crate::program::{HIDDEN, generic_op, list};
use crate::reference::{Array, Latitude, select};
use crate::tensor::Tensor;

pub(super) static DIALECT: Dialect = Dialect {
    rules: &[
        (elementwise::unary, 3),
        (elementwise::function, 2),
        (elementwise::binary, 10),
        (elementwise::select, 3),
        (elementwise::convert, 2),
        (wide::widened, 3),
        (layout::transpose, 4),
        (layout::reshape, 4),
        (layout::broadcast, 2),
        (layout::slice, 3),
        (layout::corner, 4),
        (layout::pad, 3),
        (layout::concatenate, 3),
        (layout::reverse, 1),
        (indexing::dynamic_slice, 2),
        (indexing::update_slice, 3),
        (indexing::gather, 2),
        (indexing::scatter, 3),
        (indexing::sort, 1),
        (indexing::top_k, 1),
        (reduction::reduce, 4),
        (reduction::reduce_and_combine, 3),
        (reduction::arg_max, 1),
        (reduction::window, 2),
        (reduction::running, 1),
        (attention::softmax, 2),
        (attention::distance_to_largest, 1),
        (attention::attention, 2),
        (product::dot, 6),
        (product::convolution, 4),
        (product::transposed_convolution, 2),
        (product::quantized, 1),
        (control::repeat, 3),
        (control::rounds, 1),
        (control::stencil, 1),
        (control::recurrence, 1),
        (control::branch, 1),
        (random::draw_twice, 1),
    ],
    long_rules: &[
        (elementwise::binary, 2),
        (layout::transpose, 1),
        (reduction::reduce, 4),
        (reduction::arg_max, 1),
        (reduction::running, 4),
        (attention::softmax, 1),
        (long::variance, 2),
        (long::wide_sum, 3),
        (long::gram, 4),
        (long::window, 2),
        (long::correlation, 1),
        (long::histogram, 2),
        (long::attention, 2),
    ],
    elements: &[
        (F32, 18),
        (BF16, 2),
        (F16, 1),
        (F64, 1),
        (Bool, 1),
        (I8, 1),
        (I16, 2),
        (I32, 3),
        (I64, 3),
        (Unsigned(8), 1),
        (Unsigned(16), 1),
        (Unsigned(32), 1),
        (Unsigned(64), 1),
    ],
    limits: &[500, 8_000, 8_000, 150_000],
    ranks: &[0, 1, 2, 2, 2, 3, 3, 4, 4],
    max_loose_ends: 4,
    has_any_size: true,
    constant: ["stablehlo.constant", "value"],
};

const RETURN: &str = "stablehlo.return";

impl Generator {
    /// An op of StableHLO whose result has this shape, and the element type of the first operand.
    fn hlo(
        &mut self,
        name: &str,
        operands: &[&Tensor],
        rest: &str,
        shape: &[usize],
        meaning: impl Fn(&[Array], Latitude) -> Array + 'static,
    ) -> Tensor {
        let result = self.tensor(shape, operands[0].element);
        self.op(
            &format!("stablehlo.{name}"),
            operands,
            rest,
            result,
            meaning,
        )
    }

    /// An op that needs to be told the sizes of its result. Where one is hidden, it is the op's
    /// dynamic twin.
    fn sized(
        &mut self,
        name: &str,
        operands: &[&Tensor],
        rest: &str,
        result: Tensor,
        meaning: impl Fn(&[Array], Latitude) -> Array + 'static,
    ) -> Tensor {
        if !result.is_dynamic() {
            return self.op(
                &format!("stablehlo.{name}"),
                operands,
                rest,
                result,
                meaning,
            );
        }
        let sizes: Vec<_> = result.shape.iter().map(|&size| self.size(size)).collect();
        let (mut lines, shape) = self.size_vector(&sizes);
        let operands_and_shape = [operands, &[&shape]].concat();
        lines.push(generic_op(
            &format!("stablehlo.dynamic_{name}"),
            &operands_and_shape,
            rest,
            &[&result],
        ));
        self.define(result, operands, lines.join("\n"), meaning)
    }

    fn size(&self, size: usize) -> Size {
        if Some(size) == self.hidden {
            Size::HiddenPlus(0)
        } else {
            Size::Fixed(size)
        }
    }

    /// The lines that make a vector of `i32`s, and its name.
    fn size_vector(&mut self, sizes: &[Size]) -> (Vec<String>, Tensor) {
        let vector = |g: &mut Self, length| Tensor {
            hidden: None,
            ..g.tensor(&[length], I32)
        };
        let parts: Vec<_> = sizes.iter().map(|_| vector(self, 1)).collect();
        let mut lines = Vec::new();
        for (part, size) in parts.iter().zip(sizes) {
            let hidden = format!("stablehlo.reshape {HIDDEN} : (tensor<i32>) -> tensor<1xi32>");
            match size {
                Size::Fixed(size) => lines.push(format!(
                    "{part} = stablehlo.constant dense<{size}> : tensor<1xi32>"
                )),
                Size::HiddenPlus(0) => lines.push(format!("{part} = {hidden}")),
                Size::HiddenPlus(offset) => lines.extend([
                    format!("{part}_size = {hidden}"),
                    format!("{part}_offset = stablehlo.constant dense<{offset}> : tensor<1xi32>"),
                    format!("{part} = stablehlo.add {part}_size, {part}_offset : tensor<1xi32>"),
                ]),
            }
        }
        let whole = vector(self, parts.len());
        lines.push(generic_op(
            "stablehlo.concatenate",
            &references(&parts),
            "{dimension = 0}",
            &[&whole],
        ));
        (lines, whole)
    }

    fn splat(&mut self, shape: &[usize], element: Element, number: f64) -> Tensor {
        self.splat_of(shape, Array::filled(&[], element, element.nearest(number)))
    }

    fn splat_of(&mut self, shape: &[usize], scalar: Array) -> Tensor {
        if self.hidden.is_some_and(|size| shape.contains(&size)) {
            let scalar = self.constant(&[], scalar);
            return self.broadcast(&scalar, shape, &[]);
        }
        self.constant(shape, scalar)
    }

    /// A second operand: an earlier value where one fits, a broadcast, an iota, a splat or an
    /// input.
    fn operand(&mut self, shape: &[usize], element: Element) -> Tensor {
        let count = shape.iter().product::<usize>();
        match (
            self.below(10),
            self.earlier_where(|value| value.element == element && value.count() == count),
        ) {
            (0..5, Some(value)) => self.reshape_if_needed(&value, shape),
            (5 | 6, _) => {
                let kept: Vec<_> = (0..shape.len()).filter(|_| self.rng.bool()).collect();
                let small = self.input(&select(shape, &kept), element);
                self.broadcast(&small, shape, &kept)
            }
            (7, _) if !shape.is_empty() => {
                let (dim, counter) = (
                    self.below(shape.len()),
                    if element == I64 { I64 } else { I32 },
                );
                let iota = self.iota(shape, dim, counter);
                self.convert(&iota, element)
            }
            (8, _) => {
                let scalar = self.data(&[], element);
                self.splat_of(shape, scalar)
            }
            _ => self.input(shape, element),
        }
    }

    /// The text of a region on scalars of these types, such as a reduction's body.
    fn scalar_region(
        &mut self,
        elements: &[Element],
        build: impl FnOnce(&mut Self, &[Tensor]) -> Vec<Tensor>,
    ) -> String {
        let arguments: Vec<_> = elements
            .iter()
            .map(|&element| self.tensor(&[], element))
            .collect();
        self.region(&arguments, RETURN, |g| build(g, &arguments))
            .to_string()
    }
}

/// A size as a program computes it.
#[derive(Clone, Copy)]
enum Size {
    Fixed(usize),
    HiddenPlus(isize),
}

/// `{a, b}`
fn attributes(items: impl IntoIterator<Item = String>) -> String {
    format!("{{{}}}", list(items))
}
