//! The elementary functions of a complex number z = x + iy, with each part accurate on its own.

use super::arithmetic::Complex;
use crate::float::{Float, INFINITY};
use crate::pair::Pair;
use std::f64::consts::LN_2;
use tenon_mlir::Scalar;

impl<'b> Complex<'b> {
    /// exp(x) (cos y + i sin y)
    pub fn exp(self) -> Self {
        let Self { re: x, im: y } = self;
        // exp(x) may overflow where its product does not, so a large one is applied in two halves.
        let large = overflows(x);
        let first = large.select(x * 0.5, x).exp();
        let second = large.select(first, 1.0);
        Self::new(
            y.cos() * first * second,
            (y.sin() * first * second).except(y.eq(0.0), y),
        )
    }

    /// Near zero the real part is expm1(x) cos y - 2 sin²(y/2).
    pub fn expm1(self) -> Self {
        let (Self { re: x, im: y }, exp) = (self, self.exp());
        let half = (y * 0.5).sin();
        Self::new(
            x.abs()
                .lt(1.0)
                .select(x.expm1() * y.cos() - 2.0 * half * half, exp.re - 1.0),
            exp.im,
        )
    }

    pub fn log(self) -> Self {
        let (large, small) = self.ordered();
        Self::new(
            self.log_abs(plus_squares(large.like(-1.0), large, small)),
            self.angle(),
        )
    }

    /// |1 + z|² - 1 = 2x + x² + y² needs no rounded 1 + x.
    pub fn log1p(self) -> Self {
        let sum = Self::new(self.re + 1.0, self.im);
        Self::new(
            sum.log_abs(plus_squares(self.re + self.re, self.re, self.im)),
            sum.angle(),
        )
    }

    /// log|z|: near the unit circle from `excess`, which is |z|² - 1, and else from the ratio of
    /// the parts.
    fn log_abs(self, excess: Scalar<'b>) -> Scalar<'b> {
        let (large, small) = self.ordered();
        let near = large.gt(0.5) & large.lt(2.0);
        let ratio = (small / large).except(self.is_zero(), 0.0);
        let log = near.select(large.like(1.0), large).log()
            + near.select(excess, ratio * ratio).log1p() * 0.5;
        log.except(self.is_infinite(), INFINITY)
    }

    /// sin x cosh y + i cos x sinh y
    pub fn sin(self) -> Self {
        hyperbolic_products(self.re.sin(), self.re.cos(), self.im)
    }

    /// cos x cosh y - i sin x sinh y
    pub fn cos(self) -> Self {
        hyperbolic_products(self.re.cos(), -self.re.sin(), self.im)
    }

    pub fn tan(self) -> Self {
        self.times_i().tanh().over_i()
    }

    /// (sinh x cosh x + i sin y cos y) / (sinh² x + cos² y), whose divisor never cancels.
    pub fn tanh(self) -> Self {
        let Self { re: x, im: y } = self;
        let (sinh, cos) = (x.sinh(), y.cos());
        let (product, divisor) = (y.sin() * cos, sinh * sinh + cos * cos);
        let tanh = Self::new(sinh * x.cosh() / divisor, product / divisor);
        let decay = (-x.abs()).exp() * 2.0;
        let limit = Self::new(
            x.like(1.0).copysign(x),
            y.is_finite().select(product * decay * decay, 0.0),
        );
        let tanh = tanh.except(x.abs().gt(20.0) & (y.is_finite() | x.is_infinite()), limit);
        Self::new(tanh.re.except(x.eq(0.0), x), tanh.im.except(y.eq(0.0), y))
    }

    /// exp(w log z). For a real w the magnitude is a real power, whose error does not grow with the
    /// exponent.
    pub fn pow(self, w: Self) -> Self {
        let (log, real) = (self.log(), w.im.eq(0.0));
        let magnitude = real.select(self.abs().pow(w.re), (w.re * log.re - w.im * log.im).exp());
        let angle = w.re * log.im + real.select(w.im, w.im * log.re);
        let power = Self::new(
            magnitude * angle.cos(),
            (magnitude * angle.sin()).except(angle.eq(0.0), angle),
        );
        let power = power.except(self.is_zero() & w.re.gt(0.0), self.like(0.0, 0.0));
        power.except(
            w.is_zero() | self.eq(self.like(1.0, 0.0)),
            self.like(1.0, 0.0),
        )
    }

    /// The root with a third of the angle.
    pub fn cbrt(self) -> Self {
        let (z, scale) = self.tamed();
        let (size, angle) = (z.abs().cbrt() / scale.cbrt(), self.angle() / 3.0);
        Self::new(
            size * angle.cos(),
            (size * angle.sin()).except(angle.eq(0.0), angle),
        )
    }

    /// -i log((x + iy) / √(x² + y²)), with this number for y.
    pub fn atan2(self, x: Self) -> Self {
        ((x + self.times_i()) / (x * x + self * self).sqrt())
            .log()
            .over_i()
    }
}

/// Whether exp(x) is about to overflow.
fn overflows(x: Scalar<'_>) -> Scalar<'_> {
    x.gt(x.bias() as f64 * LN_2)
}

/// first + a² + b², accurate although it cancels.
fn plus_squares<'b>(first: Scalar<'b>, a: Scalar<'b>, b: Scalar<'b>) -> Scalar<'b> {
    let (a, b) = (Pair::product(a, a), Pair::product(b, b));
    (Pair::sum(first, a.high) + b.high + a.low + b.low).rounded()
}

/// a cosh y + i b sinh y. The parts overflow no sooner than they must, and a zero factor gives
/// zero.
fn hyperbolic_products<'b>(a: Scalar<'b>, b: Scalar<'b>, y: Scalar<'b>) -> Complex<'b> {
    let (large, root) = (overflows(y.abs()), (y.abs() * 0.5).exp());
    let product = |factor: Scalar<'b>, function| {
        large.select(factor * (root * 0.5) * root, factor * function)
    };
    let (even, odd) = (
        product(a, y.cosh()),
        product(b.times_sign_of(y), y.abs().sinh()),
    );
    Complex::new(
        even.except(a.eq(0.0), a),
        odd.except(b.eq(0.0), b.times_sign_of(y))
            .except(y.eq(0.0) & b.is_nan(), y),
    )
}
