//! Element types: their ranges, and how their values are spelled in MLIR and stored in files.

use crate::reference::Value;
use half::{bf16, f16};
use std::fmt;
use std::ops::RangeInclusive;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Element {
    Bool,
    /// Of this many bits. TOSA and the core IR spell signless integers so too.
    Signed(u32),
    Unsigned(u32),
    BF16,
    F16,
    F32,
    F64,
}

pub const I8: Element = Element::Signed(8);
pub const I16: Element = Element::Signed(16);
pub const I32: Element = Element::Signed(32);
pub const I64: Element = Element::Signed(64);

/// The figures of a binary floating-point type.
#[derive(Clone, Copy)]
pub struct Format {
    /// The bits of the significand, with the implicit one.
    pub precision: i32,
    pub max_exponent: i32,
}

impl Format {
    /// The largest relative error of one rounding to nearest.
    pub fn unit_roundoff(self) -> f64 {
        power_of_two(-self.precision)
    }

    pub fn largest(self) -> f64 {
        power_of_two(self.max_exponent) * (2.0 - 2.0 * self.unit_roundoff())
    }

    pub fn smallest_normal(self) -> f64 {
        power_of_two(1 - self.max_exponent)
    }

    pub fn smallest_subnormal(self) -> f64 {
        self.smallest_normal() * 2.0 * self.unit_roundoff()
    }

    /// The greatest value of this format that is not above `number`.
    pub fn round_down(self, number: f64) -> f64 {
        if self.precision == f64::MANTISSA_DIGITS as i32 || !number.is_finite() {
            return number;
        }
        let exponent = (number.abs().to_bits() >> 52) as i32 - 1023;
        let spacing = power_of_two(exponent.max(1 - self.max_exponent) + 1 - self.precision);
        let rounded = (number / spacing).floor() * spacing;
        if rounded < -self.largest() {
            f64::NEG_INFINITY
        } else {
            rounded.min(self.largest())
        }
    }

    pub fn round_up(self, number: f64) -> f64 {
        -self.round_down(-number)
    }
}

/// For an exponent of a normal `f64`.
fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

impl Element {
    /// The inverse of `to_string`.
    pub fn named(name: &str) -> Option<Self> {
        let integers = [8, 16, 32, 64]
            .into_iter()
            .flat_map(|bits| [Self::Signed(bits), Self::Unsigned(bits)]);
        let mut all = integers.chain([Self::Bool, Self::BF16, Self::F16, Self::F32, Self::F64]);
        all.find(|element| element.to_string() == name)
    }

    pub fn format(self) -> Option<Format> {
        let (precision, max_exponent) = match self {
            Self::BF16 => (8, 127),
            Self::F16 => (11, 15),
            Self::F32 => (24, 127),
            Self::F64 => (53, 1023),
            _ => return None,
        };
        Some(Format {
            precision,
            max_exponent,
        })
    }

    pub fn is_float(self) -> bool {
        self.format().is_some()
    }

    pub fn bits(self) -> u32 {
        match self {
            Self::Bool => 1,
            Self::Signed(bits) | Self::Unsigned(bits) => bits,
            Self::BF16 | Self::F16 => 16,
            Self::F32 => 32,
            Self::F64 => 64,
        }
    }

    pub fn bytes(self) -> usize {
        self.bits().div_ceil(8) as usize
    }

    /// The values of an integer or boolean type.
    pub fn range(self) -> RangeInclusive<i128> {
        match self {
            Self::Signed(bits) => -(1 << (bits - 1))..=(1 << (bits - 1)) - 1,
            _ => 0..=(1 << self.bits()) - 1,
        }
    }

    /// The value of this integer type that has the low bits of `number`.
    pub fn wrap(self, number: i128) -> i128 {
        let spare_bits = 128 - self.bits();
        match self {
            Self::Signed(_) => number << spare_bits >> spare_bits,
            _ => number & ((1 << self.bits()) - 1),
        }
    }

    pub fn saturate(self, number: i128) -> i128 {
        number.clamp(*self.range().start(), *self.range().end())
    }

    /// The value of this type that is nearest to `number`.
    pub fn nearest(self, number: f64) -> Value {
        match self.is_float() {
            true => self.decode(self.float_bits(number)),
            false => Value::Integer(self.saturate(number as i128)),
        }
    }

    /// The bits of one of the values that `value` stands for.
    pub fn encode(self, value: Value) -> u64 {
        match value {
            Value::Integer(number) => number as u64,
            Value::AnyInteger => 0,
            Value::Real(real) => self.float_bits(real.sample()),
        }
    }

    fn float_bits(self, number: f64) -> u64 {
        match self {
            Self::BF16 => bf16::from_f64(number).to_bits().into(),
            Self::F16 => f16::from_f64(number).to_bits().into(),
            Self::F32 => (number as f32).to_bits().into(),
            _ => number.to_bits(),
        }
    }

    pub fn decode(self, bits: u64) -> Value {
        match self {
            // A byte that is neither 0 nor 1 must not pass for a boolean.
            Self::Bool => Value::Integer((bits as u8).into()),
            Self::Signed(_) | Self::Unsigned(_) => Value::Integer(self.wrap(bits.into())),
            Self::BF16 => Value::float(bf16::from_bits(bits as u16).into()),
            Self::F16 => Value::float(f16::from_bits(bits as u16).into()),
            Self::F32 => Value::float(f32::from_bits(bits as u32).into()),
            Self::F64 => Value::float(f64::from_bits(bits)),
        }
    }

    /// An exact value, as MLIR writes it.
    pub fn literal(self, value: Value) -> String {
        match value {
            Value::Real(real) if !real.sample().is_finite() => {
                format!("0x{:X}", self.encode(value))
            }
            Value::Real(real) => {
                // MLIR needs a point before an exponent.
                let text = format!("{:?}", real.sample());
                if text.contains('.') {
                    text
                } else {
                    text.replace('e', ".0e")
                }
            }
            _ if self == Self::Bool => (self.encode(value) != 0).to_string(),
            _ => value.to_string(),
        }
    }
}

impl fmt::Display for Element {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool => write!(f, "i1"),
            Self::Signed(bits) => write!(f, "i{bits}"),
            Self::Unsigned(bits) => write!(f, "ui{bits}"),
            float => f.write_str(&format!("{float:?}").to_lowercase()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_down_and_up_gives_the_two_neighbours() {
        let (format, mut rng) = (Element::F32.format().unwrap(), fastrand::Rng::with_seed(1));
        for _ in 0..10_000 {
            let below = f32::from_bits(rng.u32(..));
            let above = below.next_up();
            if below.is_finite() && above.is_finite() {
                let between = f64::from(below).midpoint(above.into());
                assert_eq!(
                    [format.round_down(between), format.round_up(between)],
                    [below, above].map(f64::from)
                );
                assert_eq!(format.round_up(below.into()), f64::from(below));
            }
        }
        assert_eq!(
            [format.round_down(1e39), format.round_up(1e39)],
            [f32::MAX.into(), f64::INFINITY]
        );
    }
}
