//! The rule for 64-bit integers that come from narrow ones.
//!
//! The compiler computes such a value in 32 bits where it can prove that it fits. These chains grow
//! from numbers that do fit, so their ranges lie on both sides of that limit.

use super::{elementwise, indexing, reduction};
use crate::element::{Element, I8, I16, I32, I64};
use crate::generate::Generator;
use crate::tensor::Tensor;

const NARROW: &[Element] = &[
    Element::Bool,
    I8,
    I16,
    I16,
    I32,
    Element::Unsigned(8),
    Element::Unsigned(32),
];

/// Shifts and factors that take a narrow number to about 32 bits, and the ends of 32 bits.
const CONSTANTS: &[f64] = &[
    -1.0,
    2.0,
    3.0,
    15.0,
    16.0,
    31.0,
    32.0,
    65_536.0,
    100_000.0,
    2_147_483_647.0,
    -2_147_483_648.0,
];

pub fn widened(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let element = g.pick(&[I64, I64, I64, Element::Unsigned(64)]);
    let mut value = if NARROW.contains(&x.element) {
        g.convert(x, element)
    } else {
        g.narrow_operand(&x.shape, element)
    };
    for _ in 0..=g.below(4) {
        value = if g.one_in(4) {
            let rule = g.pick(&[
                reduction::reduce,
                reduction::running,
                indexing::scatter,
                elementwise::unary,
            ]);
            rule(g, &value).unwrap_or(value)
        } else {
            let other = g.narrow_operand(&value.shape, element);
            g.combine(&value, &other)
        };
    }
    let last = g.pick(&[element, element, Element::F32, I32]);
    Some(if last == element {
        value
    } else {
        g.convert(&value, last)
    })
}

impl Generator {
    /// A 64-bit value whose numbers fit in 32 bits. Only for an argument can the compiler not know
    /// that.
    fn narrow_operand(&mut self, shape: &[usize], element: Element) -> Tensor {
        match self.below(6) {
            0 => {
                let number = self.pick(CONSTANTS);
                self.splat(shape, element, number)
            }
            1 if !shape.is_empty() => {
                let dim = self.below(shape.len());
                self.iota(shape, dim, element)
            }
            2 => {
                let data = self.data_between(shape, element, 0, i32::MAX.into());
                self.argument_of(data)
            }
            _ => {
                let narrow = self.pick(NARROW);
                let narrow = self.input(shape, narrow);
                self.convert(&narrow, element)
            }
        }
    }
}
