//! Powers and the cube root.

use super::exponential::{highest_argument, lowest_argument};
use crate::float::{Float, INFINITY, NAN, power_of_two};
use crate::polynomial::Math;
use std::f64::consts::LOG2_E;
use tenon_mlir::Scalar;

/// Up to here a power takes at most ten products, far fewer ops than a logarithm and an exponential.
const MAX_WHOLE_EXPONENT: f64 = 64.0;

impl Math {
    /// exp(y log|x|), with the product in twice the precision, and C's rules for signs and special
    /// values.
    pub fn pow<'b>(self, x: Scalar<'b>, y: Scalar<'b>) -> Scalar<'b> {
        let a = x.abs();
        let mut log = self.long_log(a);
        log.high = a
            .lt(INFINITY)
            .select(log.high, a)
            .except(a.eq(0.0), -INFINITY);
        let product = log.times(y);
        let high = product
            .high
            .at_least(lowest_argument(x))
            .at_most(highest_argument(x));
        let low = high.eq(product.high).select(product.low, 0.0);
        let exponent = self.wide_exponent(high, LOG2_E);
        let magnitude = self.scale(
            self.small_exp(self.reduce(high, exponent.n) + low),
            exponent,
        );

        let whole = y.trunc().eq(y);
        let odd = whole & (y * 0.5).trunc().ne(y * 0.5);
        let result = magnitude.except(odd, magnitude.times_sign_of(x));
        let one = y.eq(0.0) | x.eq(1.0) | (a.eq(1.0) & y.is_infinite());
        result
            .except(!whole & x.lt(0.0) & x.gt(-INFINITY), NAN)
            .except(one, 1.0)
    }

    /// An `f32` to a whole power, by squaring in `f64`, whose errors then vanish in the one rounding.
    /// Where that overflows or underflows, so does the result. Only a processor, which is what has a
    /// C library, is sure to have a fast `f64`.
    pub fn whole_power(self, x: Scalar<'_>, y: f64) -> Option<Scalar<'_>> {
        let is_whole = y.fract() == 0.0 && (1.0..=MAX_WHOLE_EXPONENT).contains(&y.abs());
        if !(self.has_libm && x.bits() == 32 && is_whole) {
            return None;
        }
        let (base, exponent) = (x.to(x.b.f64()), y.abs() as u32);
        let power = (0..exponent.ilog2()).rev().fold(base, |power, bit| {
            let square = power * power;
            if exponent >> bit & 1 == 1 {
                square * base
            } else {
                square
            }
        });
        Some(if y < 0.0 { 1.0 / power } else { power }.to(x.ty().element()))
    }

    /// A third of the bits is within 4% of the root, and each of Newton's steps doubles the good
    /// digits.
    pub fn cbrt(self, x: Scalar<'_>) -> Scalar<'_> {
        let a = x.abs();
        let tiny = a.lt(x.smallest_normal());
        let normal = tiny.select(a * power_of_two(54), a);
        // The offset restores two thirds of the bias, less a little that centres the error.
        let offset = (2.0 * x.bias() as f64 / 3.0 - 0.0337) * power_of_two(x.fraction_bits());
        let guess = (normal.to_bits().unsigned() / 3 + offset as i64).bits_to_float();
        let root =
            (0..x.by_width(3, 4)).fold(guess, |y, _| self.mad(normal / (y * y) - y, 1.0 / 3.0, y));
        let root = tiny.select(root * power_of_two(-18), root).times_sign_of(x);
        (a.gt(0.0) & a.lt(INFINITY)).select(root, x)
    }
}

/// The power, where a few products, quotients and roots give it with all its special values.
pub fn to_constant(x: Scalar<'_>, y: f64) -> Option<Scalar<'_>> {
    // Unlike a square root, a power takes -0 to +0 and -∞ to +∞.
    let root = || (x.sqrt() + 0.0).except(x.eq(-INFINITY), INFINITY);
    Some(match y {
        0.0 => x.like(1.0),
        1.0 => x,
        2.0 => x * x,
        3.0 => x * x * x,
        4.0 => (x * x) * (x * x),
        -1.0 => 1.0 / x,
        -2.0 => 1.0 / x / x,
        0.5 => root(),
        1.5 => x.abs() * root(),
        -0.5 => 1.0 / root(),
        -1.5 => 1.0 / root() / x.abs(),
        _ => return None,
    })
}

/// A float to an integer power. The sign comes from the integer, since a large one is even as a
/// float.
pub fn to_integer<'b>(x: Scalar<'b>, n: Scalar<'b>) -> Scalar<'b> {
    let magnitude = x.abs().pow(
        match crate::float::repeated_constant(n.value).and_then(|n| n.as_int()) {
            Some(n) => x.like(n),
            None => n.to(x.ty().element()),
        },
    );
    magnitude.except((n & 1).ne(0), magnitude.times_sign_of(x))
}

/// An integer to an integer power, wrapping around. A negative power is zero, unless the base is 1
/// or -1.
pub fn of_integers<'b>(x: Scalar<'b>, n: Scalar<'b>) -> Scalar<'b> {
    let b = x.b;
    let steps = [0, i64::from(x.bits()), 1].map(|value| b.idx(value).value);
    let carried = b.for_loop(steps, &[x.like(1).value, x.value, n.value], |_, carried| {
        let [power, square, n] = [0, 1, 2].map(|at| b.scalar(carried[at]));
        vec![
            power.except((n & 1).ne(0), power * square).value,
            (square * square).value,
            (n >> 1).value,
        ]
    });
    b.scalar(carried[0]).except(n.lt(0) & x.ne(1) & x.ne(-1), 0)
}
