//! Logarithms: x = 2ⁿ (1 + f) with 1 + f between √½ and √2, and log(1 + f) = 2 atanh(s) with s = f
//! / (2 + f).

use super::exponential::log_two;
use crate::coefficients::{LOG, LONG_LOG};
use crate::float::{Float, INFINITY, NAN, power_of_two};
use crate::pair::Pair;
use crate::polynomial::Math;
use std::f64::consts::{FRAC_1_SQRT_2, LOG2_E, LOG10_E};
use tenon_mlir::Scalar;

impl Math {
    pub fn log(self, x: Scalar<'_>) -> Scalar<'_> {
        let (n, f) = split(x);
        with_special_values(self.log_of_parts(n, f), x)
    }

    /// Takes n from the rounded 1 + x, but f = x 2⁻ⁿ + (2⁻ⁿ - 1) from x itself.
    pub fn log1p(self, x: Scalar<'_>) -> Scalar<'_> {
        let sum = x + 1.0;
        let field = exponent_field(sum);
        let scaled = |value: Scalar<'_>| (value.to_bits() - field).bits_to_float().value;
        // 2⁻ⁿ may be too small to build from its bits, but four times that is not.
        let f = self.mad(x.like(scaled(x.like(4.0))), 0.25, -1.0) + scaled(x);
        with_special_values(self.log_of_parts(exponent(field, x), f), sum).except(sum.eq(1.0), x)
    }

    pub fn log2(self, x: Scalar<'_>) -> Scalar<'_> {
        with_special_values(
            (self.long_log(x) * Pair::constant(x, [LOG2_E, 2.0355273740931033e-17])).rounded(),
            x,
        )
    }

    pub fn log10(self, x: Scalar<'_>) -> Scalar<'_> {
        with_special_values(
            (self.long_log(x) * Pair::constant(x, [LOG10_E, 1.098319650216765e-17])).rounded(),
            x,
        )
    }

    /// The logarithm of a positive finite number, with a dozen more bits. It needs the fused
    /// multiply-add.
    pub fn long_log(self, x: Scalar<'_>) -> Pair<'_> {
        let (n, f) = split(x);
        let high = f / (f + 2.0);
        // The remainder of that division, times 1 / (2 + f) = (1 - s) / 2.
        let s = Pair {
            high,
            low: (-high).fma(f, high.fma(-2.0, f)) * high.fma(-0.5, 0.5),
        };
        let square = s * s;
        let two_thirds = Pair::constant(x, [2.0 / 3.0, 3.700743415417188e-17]);
        let series = Pair::ordered_sum(
            two_thirds.high,
            self.at(&LONG_LOG, square.high).fma(square.high, 0.0),
        );
        let series = Pair {
            low: series.low + two_thirds.low,
            ..series
        };
        let small = Pair {
            high: s.high + s.high,
            low: s.low + s.low,
        }
        .plus_smaller(square * s * series);
        let [head, rest] = log_two(x);
        let rest = Pair::constant(x, [rest, x.by_width(0.0, 1.1612227229362532e-26)]).times(n);
        let whole = Pair::ordered_sum(n * head, rest.high);
        Pair {
            low: whole.low + rest.low,
            ..whole
        }
        .plus_smaller(small)
    }

    /// n log 2 + log(1 + f). As 2s = f - sf, the exact f leads and all that is rounded is much
    /// smaller.
    fn log_of_parts<'b>(self, n: Scalar<'b>, f: Scalar<'b>) -> Scalar<'b> {
        let s = f / (f + 2.0);
        let square = s * s;
        let [head, rest] = log_two(f);
        let correction = self.mad(self.mad(self.at(&LOG, square), square, -f), s, n * rest);
        self.mad(n, head, f + correction)
    }
}

/// n and f for a positive finite number.
fn split(x: Scalar<'_>) -> (Scalar<'_>, Scalar<'_>) {
    let subnormal = x.lt(x.smallest_normal());
    let normal = subnormal.select(x * power_of_two(x.fraction_bits()), x);
    let field = exponent_field(normal);
    let n = exponent(field, x) - subnormal.select(x.like(x.fraction_bits()), 0.0);
    (n, (normal.to_bits() - field).bits_to_float() - 1.0)
}

/// n for a normal number, as an integer in the place of the exponent.
fn exponent_field(x: Scalar<'_>) -> Scalar<'_> {
    (x.to_bits() - x.like(FRAC_1_SQRT_2).to_bits()) & (-1 << x.fraction_bits())
}

/// n as a float. It goes through 32 bits, since few vector units convert wider integers.
fn exponent<'b>(field: Scalar<'b>, like: Scalar<'b>) -> Scalar<'b> {
    let top = like.by_width(
        field,
        (field.unsigned() >> i64::from(like.bits() - 32)).to(like.b.int(32)),
    );
    (top.signed() >> like.by_width(23, 20)).to(like.ty().element())
}

/// `log` where x is positive and finite, and else what any logarithm gives.
fn with_special_values<'b>(log: Scalar<'b>, x: Scalar<'b>) -> Scalar<'b> {
    x.lt(INFINITY)
        .select(log, x)
        .except(x.eq(0.0), -INFINITY)
        .except(x.lt(0.0), NAN)
}
