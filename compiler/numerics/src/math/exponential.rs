//! Exponentials: x = n log 2 + r, so that exp(x) = 2ⁿ exp(r) with a small r.

use crate::coefficients::EXP;
use crate::float::Float;
use crate::polynomial::Math;
use std::f64::consts::{LN_2, LOG2_E};
use tenon_ir::Target;
use tenon_mlir::Scalar;

/// log 2 as a head so short that its product with any exponent is exact, and the rest.
pub fn log_two(like: Scalar<'_>) -> [f64; 2] {
    like.by_width(
        [45426.0 / 65536.0, 1.4286068203094173e-6],
        [2977044471.0 / 4294967296.0, 1.9082149292705877e-10],
    )
}

/// The exponent n of a power of two, with an offset, in the low bits of a float.
#[derive(Clone, Copy)]
pub struct Exponent<'b> {
    pub n: Scalar<'b>,
    bits: Scalar<'b>,
}

impl<'b> Exponent<'b> {
    /// 2ⁿ, for an exponent from [`Math::normal_exponent`].
    pub fn power(self) -> Scalar<'b> {
        (self.bits << self.n.fraction_bits()).bits_to_float()
    }

    /// The exponent of half the power.
    pub fn halved(self) -> Self {
        Self {
            n: self.n - 1.0,
            bits: self.bits - 1,
        }
    }
}

/// Where exp is far into zero, and a wide exponent is at its lowest.
pub fn lowest_argument(like: Scalar<'_>) -> f64 {
    -2.0 * like.bias() as f64 * LN_2
}

/// Where exp, and half of it, have overflowed.
pub fn highest_argument(like: Scalar<'_>) -> f64 {
    (like.bias() + 3) as f64 * LN_2
}

impl Math {
    pub fn exp(self, x: Scalar<'_>) -> Scalar<'_> {
        let x = x.at_least(lowest_argument(x)).at_most(highest_argument(x));
        let exponent = self.wide_exponent(x, LOG2_E);
        self.scale(self.small_exp(self.reduce(x, exponent.n)), exponent)
    }

    pub fn exp2(self, x: Scalar<'_>) -> Scalar<'_> {
        let x = x.at_least(-2 * x.bias()).at_most(x.bias() + 1);
        let exponent = self.wide_exponent(x, 1.0);
        self.scale(self.small_exp((x - exponent.n) * LN_2), exponent)
    }

    /// exp(x) - 1 = 2 (h expm1(r) + h - 1/2), where h = 2ⁿ / 2 stays finite for as long as the
    /// result does.
    pub fn expm1(self, x: Scalar<'_>) -> Scalar<'_> {
        let clamped = x.at_least(-64.0).at_most((x.bias() as f64 + 1.25) * LN_2);
        let exponent = self.normal_exponent(clamped, LOG2_E);
        let h = exponent.halved().power();
        let half = self.mad(
            self.small_expm1(self.reduce(clamped, exponent.n)),
            h,
            h - 0.5,
        );
        // Halving would lose the last bit of a tiny number, and the sum the sign of a zero.
        (half + half).except(x.abs().lt(1e-20), x)
    }

    /// The integer nearest to `x * factor`, which is within the exponents of normal numbers.
    pub fn normal_exponent(self, x: Scalar<'_>, factor: f64) -> Exponent<'_> {
        self.exponent(x, factor, x.bias())
    }

    /// The integer nearest to `x * factor`, which is within twice the exponents of normal numbers.
    pub fn wide_exponent(self, x: Scalar<'_>, factor: f64) -> Exponent<'_> {
        self.exponent(x, factor, 2 * x.bias())
    }

    fn exponent(self, x: Scalar<'_>, factor: f64, offset: i64) -> Exponent<'_> {
        let rounder = x.rounder() + offset as f64;
        let sum = self.mad(x, factor, rounder);
        Exponent {
            n: sum - rounder,
            bits: sum.to_bits(),
        }
    }

    /// `value` 2ⁿ, for an exponent from [`Self::wide_exponent`]. Unless the target has an instruction
    /// for it, two factors of about 2^(n/2) reach infinity and the subnormals with one rounding. At
    /// the lowest n both are zero, and so no step is subnormal and slow.
    pub fn scale<'b>(self, value: Scalar<'b>, Exponent { n, bits }: Exponent<'b>) -> Scalar<'b> {
        let (b, ty) = (value.b, value.ty());
        let bytes = ty.lanes().unwrap_or(1) * ty.element().bytes();
        if bytes.is_multiple_of(self.scaled_bytes) {
            let power = b.op("math.exp2").operands(&[n.value]);
            return value * power.attr(Target::WHOLE_POWER, b.unit_attr()).value(ty);
        }
        let shift = value.fraction_bits();
        let first = bits.unsigned() >> 1 << shift;
        value * first.bits_to_float() * ((bits << shift) - first).bits_to_float()
    }

    /// x - n log 2
    pub fn reduce<'b>(self, x: Scalar<'b>, n: Scalar<'b>) -> Scalar<'b> {
        let [head, rest] = log_two(x);
        self.mad(n, -rest, self.mad(n, -head, x))
    }

    /// exp(r), for |r| ≤ log(2) / 2.
    pub fn small_exp(self, r: Scalar<'_>) -> Scalar<'_> {
        self.mad(self.mad(self.at(&EXP, r), r, 1.0), r, 1.0)
    }

    /// exp(r) - 1, for |r| ≤ log(2) / 2.
    pub fn small_expm1(self, r: Scalar<'_>) -> Scalar<'_> {
        self.mad(self.at(&EXP, r), r * r, r)
    }
}
