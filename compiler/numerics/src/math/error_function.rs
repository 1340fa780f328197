//! The error function and its complement.

use super::exponential::{log_two, lowest_argument};
use crate::coefficients::{ERF, ERFC};
use crate::float::Float;
use crate::polynomial::Math;
use std::f64::consts::LOG2_E;
use tenon_mlir::Scalar;

impl Math {
    /// erf(a) = -expm1(-u), where u = -log(erfc(a)) is smooth. One form serves the whole range.
    pub fn erf(self, x: Scalar<'_>) -> Scalar<'_> {
        let a = x.abs().at_most(x.by_width(4.0, 6.0));
        let minus_u = -self.mad(self.at(&ERF, a), a, a);
        let exponent = self.normal_exponent(minus_u, LOG2_E);
        let power = exponent.power();
        self.mad(
            -power,
            self.small_expm1(self.reduce(minus_u, exponent.n)),
            1.0 - power,
        )
        .times_sign_of(x)
    }

    /// erfc(a) = exp(-a²) g / (1 + 2a), where g stays near one. It needs the fused multiply-add, to
    /// reduce a² unrounded.
    pub fn erfc(self, x: Scalar<'_>) -> Scalar<'_> {
        let a = x.abs().at_most((-lowest_argument(x)).sqrt());
        let u = a / (a + 3.0);
        let g_m1 = self.at(&ERFC, u - 0.5) * u;
        let exponent = self.wide_exponent(a * a, -LOG2_E);
        let [head, rest] = log_two(x);
        let e_m1 = self.small_expm1(exponent.n.fma(-rest, (-a).fma(a, exponent.n * -head)));
        let tail = self.scale(
            (e_m1.fma(g_m1, e_m1) + g_m1 + 1.0) / a.fma(2.0, 1.0),
            exponent,
        );
        tail.except(x.lt(0.0), 2.0 - tail)
    }
}
