//! The hyperbolic functions and their inverses, in forms that do not cancel near zero.

use super::exponential::{highest_argument, log_two};
use crate::coefficients::EXP;
use crate::float::{Float, NAN};
use crate::polynomial::Math;
use std::f64::consts::{LN_2, LOG2_E};
use tenon_mlir::Scalar;

/// Beyond this 1 + x is x, and up to it x² is finite, in either width.
const LARGE: f64 = 1e18;

impl Math {
    /// tanh(a) = e / (e + 1), where e = expm1(2a) / 2. The reduced argument is h = r / 2, which
    /// spares the doubling.
    pub fn tanh(self, x: Scalar<'_>) -> Scalar<'_> {
        let a = x.abs().at_most(x.by_width(9.1, 19.1));
        let exponent = self.normal_exponent(a, 2.0 * LOG2_E);
        // The error of a rounded log 2 grows with n, but more slowly than tanh flattens.
        let h = if self.fused {
            exponent.n.fma(-LN_2 / 2.0, a)
        } else {
            log_two(a)
                .iter()
                .fold(a, |h, part| h - exponent.n * (part / 2.0))
        };
        let doubled: Vec<_> = (1..)
            .zip(EXP.coefficients(x))
            .map(|(k, c)| c * f64::from(1 << k))
            .collect();
        let (small, power) = (
            self.mad(self.horner(&doubled, h), h * h, h),
            exponent.power(),
        );
        let e = self.mad(small, power, self.mad(power, 0.5, -0.5));
        (e / (e + 1.0)).times_sign_of(x)
    }

    /// With h = 2ⁿ / 2, k = 2⁻ⁿ / 2: sinh(a) = (h - k) cosh(r) + (h + k) sinh(r).
    pub fn sinh(self, x: Scalar<'_>) -> Scalar<'_> {
        self.hyperbolic(x, -1.0).times_sign_of(x)
    }

    /// cosh(a) = (h + k) cosh(r) + (h - k) sinh(r).
    pub fn cosh(self, x: Scalar<'_>) -> Scalar<'_> {
        self.hyperbolic(x, 1.0)
    }

    /// (exp|x| + sign exp(-|x|)) / 2, as 2ⁿ / 2 times a number near one, so that it overflows no
    /// sooner than it must.
    fn hyperbolic(self, x: Scalar<'_>, sign: f64) -> Scalar<'_> {
        let a = x.abs().at_most(highest_argument(x));
        let exponent = self.wide_exponent(a, LOG2_E);
        let r = self.reduce(a, exponent.n);
        let square = r * r;
        let every_other = |first| {
            EXP.coefficients(x)
                .iter()
                .copied()
                .skip(first)
                .step_by(2)
                .collect::<Vec<_>>()
        };
        let cosh_m1 = self.horner(&every_other(0), square) * square;
        let sinh = self.mad(self.horner(&every_other(1), square) * square, r, r);
        let ratio = self.normal_exponent(exponent.n.at_most(32.0), -2.0).power() * sign;
        let (even, odd) = (1.0 + ratio, 1.0 - ratio);
        self.scale(
            even + self.mad(cosh_m1, even, sinh * odd),
            exponent.halved(),
        )
    }

    /// asinh(a) = log1p(a + a² / (1 + √(1 + a²)))
    pub fn asinh(self, x: Scalar<'_>) -> Scalar<'_> {
        let a = x.abs();
        let excess = self.mad(a / (1.0 + self.mad(a, a, 1.0).sqrt()), a, a);
        self.log1p_or_log_twice(excess, a).times_sign_of(x)
    }

    /// acosh(1 + t) = log1p(t + √(2t + t²))
    pub fn acosh(self, x: Scalar<'_>) -> Scalar<'_> {
        let t = x - 1.0;
        self.log1p_or_log_twice(t + self.mad(t, t, t + t).sqrt(), x)
            .except(x.lt(1.0), NAN)
    }

    /// atanh(a) = log1p(2a + 2a² / (1 - a)) / 2
    pub fn atanh(self, x: Scalar<'_>) -> Scalar<'_> {
        let a = x.abs();
        let twice = a + a;
        (self.log1p(self.mad(a / (1.0 - a), twice, twice)) * 0.5)
            .times_sign_of(x)
            .except(a.gt(1.0), NAN)
    }

    /// log1p(excess), or log(2a) where a is so large that the excess may have overflowed.
    fn log1p_or_log_twice<'b>(self, excess: Scalar<'b>, a: Scalar<'b>) -> Scalar<'b> {
        let large = a.gt(LARGE);
        self.log1p(large.select(a, excess)) + large.select(a.like(LN_2), 0.0)
    }
}
