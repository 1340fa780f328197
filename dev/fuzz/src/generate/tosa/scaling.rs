//! Rules for the fixed-point ops of quantized networks.

use super::Operand::{self, Data};
use super::required_to_fit;
use crate::element::{Element, I8, I16, I32};
use crate::generate::Generator;
use crate::reference::{Array, Value};
use crate::tensor::Tensor;

/// A factor of `multiplier / 2^shift`.
#[derive(Clone, Copy)]
pub struct Scale {
    multiplier: i128,
    shift: i128,
}

impl Scale {
    /// The specification's approximation of `1 / count`, whose multiplier has 31 bits.
    pub fn reciprocal(count: usize) -> Self {
        let bits = i128::from(count.next_power_of_two().ilog2());
        Self {
            multiplier: (((1 << 30) + 1) << bits) / count as i128,
            shift: 30 + bits,
        }
    }

    /// The product, rounded to nearest with ties upwards.
    pub fn of(self, number: i128) -> i128 {
        (number * self.multiplier + (1 << (self.shift - 1))) >> self.shift
    }

    /// The product as if it were first rounded to a multiple of 2^31, away from zero at a tie.
    fn rounded_twice(self, number: i128) -> i128 {
        let nudge = if self.shift <= 31 {
            0
        } else if number >= 0 {
            1 << 30
        } else {
            -(1 << 30)
        };
        (number * self.multiplier + (1 << (self.shift - 1)) + nudge) >> self.shift
    }

    /// With a multiplier of 32 bits, the specification requires that the number has no more bits
    /// than the shift.
    fn takes(self, number: i128) -> bool {
        Element::Signed(self.shift as u32).range().contains(&number)
    }
}

pub fn rescale(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let element = matches!(x.element, Element::Signed(_)).then(|| g.pick(&[I8, I8, I16, I32]))?;
    let (is_wide, is_per_channel) = (!g.one_in(4), x.rank() > 0 && g.one_in(3));
    let rounds_twice = is_wide && g.one_in(3);
    let (channels, multiplier) = (
        if is_per_channel {
            x.shape[x.rank() - 1]
        } else {
            1
        },
        if is_wide { I32 } else { I16 },
    );
    let top_bit = i128::from(multiplier.bits() - 1);
    let multipliers = g.data_between(&[channels], multiplier, 1 << (top_bit - 1), 1 << top_bit);
    let least_shift = top_bit + g.pick(&[-6, -1, 0, 3, 20]);
    let shifts = g.data_between(&[channels], I8, least_shift, least_shift + 4);
    let (input_zero, output_zero) = (g.zero_point(x.element), g.zero_point(element));
    let operands = [
        Data(x),
        Operand::Constant(multipliers.clone()),
        Operand::Constant(shifts.clone()),
        Operand::number(x.element, input_zero),
        Operand::number(element, output_zero),
    ];
    let attributes = [
        format!(
            "scale32 = {is_wide}, per_channel = {is_per_channel}, input_unsigned = false, output_unsigned = false"
        ),
        format!(
            "rounding_mode = {}",
            if rounds_twice {
                "DOUBLE_ROUND"
            } else {
                "SINGLE_ROUND"
            }
        ),
    ];
    let result = g.tensor(&x.shape, element);
    Some(g.tosa(
        "rescale",
        &operands,
        &attributes,
        result,
        move |operands, _| {
            let rescaled = |index: &[usize]| {
                let channel = index.last().map_or(0, |last| last % channels);
                let scale = Scale {
                    multiplier: multipliers.values[channel].integer()?,
                    shift: shifts.values[channel].integer()?,
                };
                let number = operands[0].at(|dim| index[dim]).integer()? - input_zero;
                let scaled = if rounds_twice {
                    scale.rounded_twice(number)
                } else {
                    scale.of(number)
                };
                let scaled = required_to_fit(
                    Some(scaled).filter(|_| !is_wide || scale.takes(number)),
                    I32,
                )
                .integer()?;
                Some(element.saturate(required_to_fit(Some(scaled + output_zero), I32).integer()?))
            };
            Array::tabulate(&operands[0].shape, element, |index| rescaled(index).into())
        },
    ))
}

/// An `i8` indexes 256 entries. The high 9 bits of an `i16` index 513, and its low 7 interpolate
/// between two.
pub fn table(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let (entries, element) = match x.element {
        I8 => (g.data_between(&[256], I8, -128, 128), I8),
        // Neighbours must differ by what fits in 16 bits.
        I16 => (g.data_between(&[513], I16, -16_384, 16_384), I32),
        _ => return None,
    };
    let (entries, result) = (g.input_of(entries), g.tensor(&x.shape, element));
    Some(g.tosa(
        "table",
        &[Data(x), Data(&entries)],
        &[],
        result,
        move |operands, _| {
            let entry = |at: i128| operands[1].values[at as usize].integer();
            let look_up = |number: i128| match element {
                I8 => entry(number + 128),
                _ => {
                    let (at, fraction) = ((number + 32_768) >> 7, number & 127);
                    Some(entry(at)? * (128 - fraction) + entry(at + 1)? * fraction)
                }
            };
            operands[0].map(element, |value| {
                Value::from(value.integer().and_then(look_up))
            })
        },
    ))
}
