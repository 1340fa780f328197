//! A complex number as two real ones, with its algebraic operations.
//!
//! Operands are scaled by powers of two where a step could overflow or underflow although the
//! result does not.

use crate::float::{Float, INFINITY, NAN, power_of_two};
use std::ops::{Add, Div, Mul, Neg, Sub};
use tenon_mlir::Scalar;

#[derive(Clone, Copy)]
pub struct Complex<'b> {
    pub re: Scalar<'b>,
    pub im: Scalar<'b>,
}

impl<'b> Complex<'b> {
    pub fn new(re: Scalar<'b>, im: Scalar<'b>) -> Self {
        Self { re, im }
    }

    pub fn real(re: Scalar<'b>) -> Self {
        Self::new(re, re.like(0.0))
    }

    /// A constant of this number's type.
    pub fn like(self, re: f64, im: f64) -> Self {
        Self::new(self.re.like(re), self.re.like(im))
    }

    /// One value of complex type.
    pub fn joined(self) -> Scalar<'b> {
        self.re.with_imag(self.im)
    }

    pub fn map(self, function: impl Fn(Scalar<'b>) -> Scalar<'b>) -> Self {
        Self::new(function(self.re), function(self.im))
    }

    /// This number, but `other` where `condition` holds.
    pub fn except(self, condition: Scalar<'b>, other: Self) -> Self {
        Self::new(
            condition.select(other.re, self.re),
            condition.select(other.im, self.im),
        )
    }

    pub fn eq(self, other: Self) -> Scalar<'b> {
        self.re.eq(other.re) & self.im.eq(other.im)
    }

    pub fn is_zero(self) -> Scalar<'b> {
        self.re.eq(0.0) & self.im.eq(0.0)
    }

    /// Whether either part is infinite, even beside a NaN.
    pub fn is_infinite(self) -> Scalar<'b> {
        self.re.is_infinite() | self.im.is_infinite()
    }

    pub fn conj(self) -> Self {
        Self::new(self.re, -self.im)
    }

    pub fn times_i(self) -> Self {
        Self::new(-self.im, self.re)
    }

    pub fn over_i(self) -> Self {
        Self::new(self.im, -self.re)
    }

    /// The larger magnitude of the two parts, and the smaller. A NaN is in one of them.
    pub fn ordered(self) -> (Scalar<'b>, Scalar<'b>) {
        let (x, y) = (self.re.abs(), self.im.abs());
        let swap = y.gt(x);
        (swap.select(y, x), swap.select(x, y))
    }

    pub fn angle(self) -> Scalar<'b> {
        self.im.atan2(self.re)
    }

    pub fn abs(self) -> Scalar<'b> {
        let ((large, small), limit) = (self.ordered(), power_of_two(self.re.by_width(50, 400)));
        let scale = large.like(1.0).except(large.lt(1.0 / limit), limit * limit);
        let scale = scale.except(large.gt(limit), 1.0 / (limit * limit));
        let (large, small) = (large * scale, small * scale);
        ((large * large + small * small).sqrt() / scale).except(self.is_infinite(), INFINITY)
    }

    /// z / |z|, and a zero for a zero.
    pub fn sign(self) -> Self {
        let (z, _) = self.tamed();
        let abs = z.abs();
        let nan = z.re.is_nan() | z.im.is_nan();
        z.map(|part| (part / abs).except(nan, NAN))
            .except(self.is_zero(), self)
    }

    /// The larger part of the root is t = √((|x| + |z|) / 2), which never cancels, and the other is
    /// |y| / 2t.
    pub fn sqrt(self) -> Self {
        let (z, scale) = self.tamed();
        let t = ((z.re.abs() + z.abs()) * 0.5).sqrt() / scale.sqrt();
        let other = (self.im.abs() / (t + t)).except(t.eq(0.0), 0.0);
        let root = Self::new(t, other).except(self.re.lt(0.0), Self::new(other, t));
        let root = root.except(self.im.is_infinite(), self.like(INFINITY, INFINITY));
        Self::new(root.re, root.im.copysign(self.im))
    }

    pub fn rsqrt(self) -> Self {
        self.like(1.0, 0.0) / self.sqrt()
    }

    /// This number times a power of four that keeps it from both ends of the range, and that power.
    pub fn tamed(self) -> (Self, Scalar<'b>) {
        let (x, large) = (self.re, self.ordered().0);
        let scale = x
            .like(1.0)
            .except(large.gt(power_of_two(x.bias() - 2)), 0.25);
        let tiny = large.lt(x.smallest_normal() * power_of_two(x.fraction_bits()));
        let scale = scale.except(tiny, power_of_two(2 * x.fraction_bits()));
        (self.map(|part| part * scale), scale)
    }

    /// C's results where a quotient's formula gives only NaNs: x / 0 and ∞ / x are infinite, and x
    /// / ∞ is zero.
    fn limit_of_quotient(self, divisor: Self) -> Self {
        let direction = |z: Self| {
            z.map(|part| {
                part.is_infinite()
                    .select(part.like(1.0), 0.0)
                    .copysign(part)
            })
        };
        let (top, bottom) = (self.is_infinite(), divisor.is_infinite());
        let product =
            self.except(top, direction(self)) * divisor.except(bottom, direction(divisor)).conj();
        let factor = self
            .re
            .like(NAN)
            .except(top & !bottom, INFINITY)
            .except(bottom & !top, 0.0);
        let pole = self.re.like(INFINITY).copysign(divisor.re);
        product
            .map(|part| part * factor)
            .except(divisor.is_zero(), self.map(|part| part * pole))
    }
}

impl Neg for Complex<'_> {
    type Output = Self;
    fn neg(self) -> Self {
        self.map(Neg::neg)
    }
}

impl Add for Complex<'_> {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self::new(self.re + other.re, self.im + other.im)
    }
}

impl Sub for Complex<'_> {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self::new(self.re - other.re, self.im - other.im)
    }
}

impl Mul for Complex<'_> {
    type Output = Self;
    fn mul(self, other: Self) -> Self {
        Self::new(
            self.re * other.re - self.im * other.im,
            self.re * other.im + self.im * other.re,
        )
    }
}

/// Smith's method, which divides through by the divisor's larger part and so is exact for a real or
/// imaginary divisor.
impl Div for Complex<'_> {
    type Output = Self;
    fn div(self, divisor: Self) -> Self {
        let ((top, top_scale), (bottom, bottom_scale)) = (self.tamed(), divisor.tamed());
        let turn = bottom.im.abs().gt(bottom.re.abs());
        let (top, bottom) = (
            top.except(turn, top.over_i()),
            bottom.except(turn, bottom.over_i()),
        );
        let ratio = bottom.im / bottom.re;
        let (size, scale) = (bottom.re + bottom.im * ratio, bottom_scale / top_scale);
        let quotient = Self::new(top.re + top.im * ratio, top.im - top.re * ratio)
            .map(|part| part / size * scale);
        quotient.except(
            quotient.re.is_nan() & quotient.im.is_nan(),
            self.limit_of_quotient(divisor),
        )
    }
}
