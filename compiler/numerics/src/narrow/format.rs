//! The narrow formats, and conversion between their bits and `f32`, to nearest with ties to even.

use crate::float::{Float, INFINITY, NAN, power_of_two};
use tenon_mlir::{FloatKind, Scalar, Type, TypeKind};

#[derive(Clone, Copy)]
pub enum Format {
    /// `bf16`, the upper half of an `f32`.
    Brain,
    /// `f16`, on a target that converts it.
    NativeHalf,
    /// `f8E8M0FNU`, the exponent of an `f32`: no sign, no zero, and all ones for NaN.
    Exponent,
    Fields(Fields),
}

/// A sign, an exponent and a fraction, with subnormals.
#[derive(Clone, Copy)]
pub struct Fields {
    bits: i64,
    fraction: i64,
    bias: i64,
    specials: Specials,
}

#[derive(Clone, Copy, PartialEq)]
enum Specials {
    /// The highest exponent holds infinity and the NaNs.
    Ieee,
    /// All ones is NaN, and overflow gives it.
    NanOnTop,
    /// The bits of -0 are NaN, and overflow gives it.
    NanForMinusZero,
    /// Overflow gives the largest number, and a NaN gives -0.
    Neither,
}

impl Format {
    pub fn of(ty: Type, native_f16: bool) -> Option<Self> {
        use {FloatKind::*, Specials::*};
        let TypeKind::Float(kind) = ty.kind() else {
            return None;
        };
        let (fraction, bias, specials) = match kind {
            F32 | F64 => return None,
            BF16 => return Some(Self::Brain),
            F8E8M0FNU => return Some(Self::Exponent),
            F16 if native_f16 => return Some(Self::NativeHalf),
            F16 => (10, 15, Ieee),
            F8E3M4 => (4, 3, Ieee),
            F8E4M3 => (3, 7, Ieee),
            F8E5M2 => (2, 15, Ieee),
            F8E4M3FN => (3, 7, NanOnTop),
            F8E4M3FNUZ => (3, 8, NanForMinusZero),
            F8E4M3B11FNUZ => (3, 11, NanForMinusZero),
            F8E5M2FNUZ => (2, 16, NanForMinusZero),
            F6E2M3FN => (3, 1, Neither),
            F6E3M2FN => (2, 3, Neither),
            F4E2M1FN => (1, 1, Neither),
        };
        Some(Self::Fields(Fields {
            bits: kind.bits().into(),
            fraction,
            bias,
            specials,
        }))
    }

    pub fn decode(self, bits: Scalar<'_>) -> Scalar<'_> {
        let b = bits.b;
        let word = || bits.unsigned().to(b.int(32));
        match self {
            Self::Brain => (word() << 16).bits_to_float(),
            Self::NativeHalf => bits.bitcast(b.float(FloatKind::F16)).to(b.f32()),
            Self::Exponent => (word() << 23)
                .max(1 << 22)
                .bits_to_float()
                .except(bits.eq(0xff), NAN),
            Self::Fields(fields) => fields.decode(word().signed()),
        }
    }

    /// The bits, and their value as an `f32` where that comes cheaper than from decoding them.
    pub fn encode(self, x: Scalar<'_>) -> (Scalar<'_>, Option<Scalar<'_>>) {
        let b = x.b;
        match self {
            Self::Brain => {
                // Rounding must not carry a NaN into the sign, nor leave it with no bit of its
                // fraction.
                let word = x.to_bits().unsigned();
                let rounded = x.is_nan().select(word | (1 << 22), with_carry(word, 16));
                (
                    (rounded >> 16).to(b.int(16)),
                    Some((rounded & (-1 << 16)).bits_to_float()),
                )
            }
            Self::NativeHalf => (x.to(b.float(FloatKind::F16)).bitcast(b.int(16)), None),
            Self::Exponent => {
                // Ties go up. The lowest code is the subnormal 2⁻¹²⁷.
                let word = x.to_bits();
                let code = ((word + (1 << 22)) >> 23).except(word.lt(3 << 21), 0);
                (
                    (x.gt(0.0) & x.lt(INFINITY)).select(code, 0xff).to(b.int(8)),
                    None,
                )
            }
            Self::Fields(fields) => (fields.encode(x).to(b.int(fields.bits as u32)), None),
        }
    }
}

impl Fields {
    fn sign_bit(self) -> i64 {
        1 << (self.bits - 1)
    }

    /// The code of an exponent of all ones with no fraction.
    fn top_exponent(self) -> i64 {
        self.sign_bit() - (1 << self.fraction)
    }

    fn smallest_subnormal(self) -> f64 {
        power_of_two(1 - self.bias - self.fraction)
    }

    /// What an `f32`'s exponent field has more than this format's, in its place.
    fn rebias(self) -> i64 {
        (127 - self.bias) << 23
    }

    fn decode(self, word: Scalar<'_>) -> Scalar<'_> {
        let code = word & (self.sign_bit() - 1);
        let aligned = code << (23 - self.fraction);
        let subnormal = code.to(word.b.f32()) * self.smallest_subnormal();
        let a = code
            .lt(1 << self.fraction)
            .select(subnormal, (aligned + self.rebias()).bits_to_float());
        let a = match self.specials {
            Specials::Ieee => a.except(
                code.ge(self.top_exponent()),
                (aligned | (0xff << 23)).bits_to_float(),
            ),
            Specials::NanOnTop => a.except(code.eq(self.sign_bit() - 1), NAN),
            Specials::NanForMinusZero => a.except(word.eq(self.sign_bit()), NAN),
            Specials::Neither => a,
        };
        a.times_sign_of((word << (32 - self.bits)).bits_to_float())
    }

    fn encode(self, x: Scalar<'_>) -> Scalar<'_> {
        let (a, shift, highest) = (x.abs(), 23 - self.fraction, self.sign_bit() - 1);
        let normal = with_carry(a.to_bits().unsigned() - self.rebias(), shift) >> shift;
        // The last bit of this number is worth the smallest subnormal, so adding it does the
        // rounding.
        let rounder = x.like(self.smallest_subnormal() * power_of_two(23));
        let code = a
            .lt(power_of_two(1 - self.bias))
            .select((a + rounder).to_bits() - rounder.to_bits(), normal);
        let sign = (x.to_bits().unsigned() >> (32 - self.bits)) & self.sign_bit();
        match self.specials {
            Specials::Ieee => {
                code.min(self.top_exponent())
                    .except(x.is_nan(), self.top_exponent() | (1 << (self.fraction - 1)))
                    | sign
            }
            Specials::NanOnTop => code.min(highest) | sign,
            Specials::NanForMinusZero => (code | sign)
                .except(code.eq(0), 0)
                .except(code.gt(highest), self.sign_bit()),
            Specials::Neither => (code.min(highest) | sign).except(x.is_nan(), self.sign_bit()),
        }
    }
}

/// `word`, with a carry into bit `shift` where dropping the bits below it should round up.
fn with_carry(word: Scalar<'_>, shift: i64) -> Scalar<'_> {
    word + ((1 << (shift - 1)) - 1) + ((word >> shift) & 1)
}
