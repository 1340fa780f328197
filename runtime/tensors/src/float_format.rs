//! The bits of every floating-point type, to and from `f64`.

use tenon_module::ElementType::{self, *};

#[derive(Clone, Copy)]
pub(crate) enum FloatFormat {
    Double,
    Single,
    /// `f8E8M0FNU`: a power of two or NaN, with no sign.
    Power,
    Narrow(Narrow),
}

#[derive(Clone, Copy)]
pub(crate) struct Narrow {
    exponent_bits: u32,
    mantissa_bits: u32,
    bias: i32,
    specials: Specials,
}

#[derive(Clone, Copy, PartialEq)]
enum Specials {
    /// The largest exponent holds infinity and the NaNs.
    Ieee,
    /// The largest magnitude is NaN.
    NanAtTop,
    /// What would be -0 is NaN.
    NanAtMinusZero,
    None,
}

impl FloatFormat {
    /// That of a float, or of the parts of a complex number.
    pub(crate) fn of(element: ElementType) -> Self {
        let (exponent_bits, mantissa_bits, bias, specials) = match element {
            F32 | ComplexF32 => return Self::Single,
            F8E8M0FNU => return Self::Power,
            F16 => (5, 10, 15, Specials::Ieee),
            BF16 => (8, 7, 127, Specials::Ieee),
            F8E3M4 => (3, 4, 3, Specials::Ieee),
            F8E4M3 => (4, 3, 7, Specials::Ieee),
            F8E5M2 => (5, 2, 15, Specials::Ieee),
            F8E4M3FN => (4, 3, 7, Specials::NanAtTop),
            F8E4M3FNUZ => (4, 3, 8, Specials::NanAtMinusZero),
            F8E4M3B11FNUZ => (4, 3, 11, Specials::NanAtMinusZero),
            F8E5M2FNUZ => (5, 2, 16, Specials::NanAtMinusZero),
            F6E2M3FN => (2, 3, 1, Specials::None),
            F6E3M2FN => (3, 2, 3, Specials::None),
            F4E2M1FN => (2, 1, 1, Specials::None),
            _ => return Self::Double,
        };
        Self::Narrow(Narrow {
            exponent_bits,
            mantissa_bits,
            bias,
            specials,
        })
    }

    pub(crate) fn decode(self, bits: u64) -> f64 {
        match self {
            Self::Double => f64::from_bits(bits),
            Self::Single => f32::from_bits(bits as u32).into(),
            Self::Power if bits == 0xff => f64::NAN,
            Self::Power => power_of_two(bits as i32 - 127),
            Self::Narrow(format) => format.decode(bits),
        }
    }

    /// Rounds to the nearest value, and ties to even. `None` if the value is beyond the range, or
    /// is a special one that the type lacks.
    pub(crate) fn encode(self, value: f64) -> Option<u64> {
        match self {
            Self::Double => Some(value.to_bits()),
            Self::Single => ((value as f32).is_finite() == value.is_finite())
                .then(|| (value as f32).to_bits().into()),
            Self::Power if value.is_nan() => Some(0xff),
            Self::Power => ((value.to_bits() + (1 << 51)) >> 52)
                .checked_sub(1023 - 127)
                .filter(|&bits| bits < 0xff),
            Self::Narrow(format) => format.encode(value),
        }
    }
}

impl Narrow {
    fn sign_bit(self) -> u64 {
        1 << (self.exponent_bits + self.mantissa_bits)
    }

    /// The bits of the largest finite value.
    fn largest(self) -> u64 {
        match self.specials {
            Specials::Ieee => self.sign_bit() - 1 - (1 << self.mantissa_bits),
            Specials::NanAtTop => self.sign_bit() - 2,
            Specials::NanAtMinusZero | Specials::None => self.sign_bit() - 1,
        }
    }

    fn decode(self, bits: u64) -> f64 {
        let magnitude = bits & (self.sign_bit() - 1);
        let value = match self.specials {
            Specials::Ieee if magnitude == self.largest() + 1 => f64::INFINITY,
            Specials::NanAtMinusZero if bits == self.sign_bit() => f64::NAN,
            _ if magnitude > self.largest() => f64::NAN,
            _ => {
                // Subnormal numbers have the step of the first exponent, and no leading one.
                let binade = (magnitude >> self.mantissa_bits).max(1);
                let steps = magnitude - ((binade - 1) << self.mantissa_bits);
                steps as f64 * power_of_two(binade as i32 - self.bias - self.mantissa_bits as i32)
            }
        };
        if bits & self.sign_bit() == 0 {
            value
        } else {
            -value
        }
    }

    fn encode(self, value: f64) -> Option<u64> {
        let sign = if value.is_sign_negative() {
            self.sign_bit()
        } else {
            0
        };
        match self.specials {
            _ if value.is_finite() => {}
            Specials::Ieee if value.is_infinite() => return Some(sign | (self.largest() + 1)),
            _ if value.is_infinite() => return None,
            Specials::Ieee => {
                return Some(sign | (self.largest() + 1) | 1 << (self.mantissa_bits - 1));
            }
            Specials::NanAtTop => return Some(sign | (self.largest() + 1)),
            Specials::NanAtMinusZero => return Some(self.sign_bit()),
            Specials::None => return None,
        }
        let binade = ((value.abs().to_bits() >> 52) as i32 - 1023 + self.bias).max(1);
        let steps = (value.abs() / power_of_two(binade - self.bias - self.mantissa_bits as i32))
            .round_ties_even();
        let magnitude = ((binade as u64 - 1) << self.mantissa_bits) + steps as u64;
        let unsigned = magnitude == 0 && self.specials == Specials::NanAtMinusZero;
        (magnitude <= self.largest()).then_some(if unsigned { 0 } else { sign | magnitude })
    }
}

fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each type with its smallest positive and its largest finite value.
    const LIMITS: [(ElementType, f64, f64); 13] = [
        (F16, 5.960464477539063e-8, 65504.0),
        (BF16, 9.183549615799121e-41, 3.3895313892515355e38),
        (F8E3M4, 0.015625, 15.5),
        (F8E4M3, 0.001953125, 240.0),
        (F8E4M3FN, 0.001953125, 448.0),
        (F8E4M3FNUZ, 0.0009765625, 240.0),
        (F8E4M3B11FNUZ, 0.0001220703125, 30.0),
        (F8E5M2, 1.52587890625e-5, 57344.0),
        (F8E5M2FNUZ, 7.62939453125e-6, 57344.0),
        (F8E8M0FNU, 5.877471754111438e-39, 1.7014118346046923e38),
        (F6E2M3FN, 0.125, 7.5),
        (F6E3M2FN, 0.0625, 28.0),
        (F4E2M1FN, 0.5, 6.0),
    ];

    #[test]
    fn every_value_survives_and_the_limits_are_the_published_ones() {
        for (element, smallest, largest) in LIMITS {
            let format = FloatFormat::of(element);
            let mut positive = Vec::new();
            for bits in 0..1 << element.bits() {
                let value = format.decode(bits);
                let again = format.encode(value).unwrap();
                assert!(
                    again == bits || (value.is_nan() && format.decode(again).is_nan()),
                    "{element} {bits:#x}"
                );
                positive.extend((value > 0.0 && value.is_finite()).then_some(value));
            }
            assert!(positive.is_sorted());
            assert_eq!(
                (positive[0], positive[positive.len() - 1]),
                (smallest, largest),
                "{element}"
            );
            assert_eq!(format.encode(largest * 2.0), None, "{element}");
        }
    }

    #[test]
    fn ties_go_to_even() {
        let round = |value| {
            FloatFormat::of(F4E2M1FN)
                .encode(value)
                .map(|bits| FloatFormat::of(F4E2M1FN).decode(bits))
        };
        assert_eq!(
            [0.25, 0.75, 1.75, 2.5, 5.0, 6.9].map(round),
            [0.0, 1.0, 2.0, 2.0, 4.0, 6.0].map(Some)
        );
        assert_eq!([7.0, f64::INFINITY, f64::NAN].map(round), [None; 3]);
    }
}
