//! Numbers of twice the precision, held as the sum of two floats.

use crate::float::Float;
use std::ops::{Add, Mul};
use tenon_mlir::Scalar;

/// `high + low`, where `low` is about as small as the rounding error of `high`.
#[derive(Clone, Copy)]
pub struct Pair<'b> {
    pub high: Scalar<'b>,
    pub low: Scalar<'b>,
}

impl<'b> Pair<'b> {
    /// The constant `high + low`, in the type of `like`.
    pub fn constant(like: Scalar<'b>, [high, low]: [f64; 2]) -> Self {
        let rounded = like.by_width(f64::from(high as f32), high);
        Self {
            high: like.like(rounded),
            low: like.like(high - rounded + low),
        }
    }

    /// The exact sum.
    pub fn sum(a: Scalar<'b>, b: Scalar<'b>) -> Self {
        let high = a + b;
        let from_b = high - a;
        Self {
            high,
            low: (a - (high - from_b)) + (b - from_b),
        }
    }

    /// The exact sum, where `large` is zero or no smaller than `small`.
    pub fn ordered_sum(large: Scalar<'b>, small: Scalar<'b>) -> Self {
        let high = large + small;
        Self {
            high,
            low: (large - high) + small,
        }
    }

    /// The exact product.
    pub fn product(a: Scalar<'b>, b: Scalar<'b>) -> Self {
        // A backend may fuse a plain product into the next sum, and skip the very rounding that
        // `low` measures.
        let high = a.fma(b, 0.0);
        Self {
            high,
            low: a.fma(b, -high),
        }
    }

    pub fn times(self, factor: Scalar<'b>) -> Self {
        let product = Self::product(self.high, factor);
        Self {
            low: self.low.fma(factor, product.low),
            ..product
        }
    }

    /// The sum with a pair that is no larger, unless this one is zero.
    pub fn plus_smaller(self, small: Self) -> Self {
        let sum = Self::ordered_sum(self.high, small.high);
        Self {
            low: sum.low + (self.low + small.low),
            ..sum
        }
    }

    pub fn rounded(self) -> Scalar<'b> {
        self.high + self.low
    }
}

impl<'b> Add<Scalar<'b>> for Pair<'b> {
    type Output = Self;
    fn add(self, other: Scalar<'b>) -> Self {
        let sum = Self::sum(self.high, other);
        Self {
            low: sum.low + self.low,
            ..sum
        }
    }
}

impl Mul for Pair<'_> {
    type Output = Self;
    fn mul(self, other: Self) -> Self {
        let product = self.times(other.high);
        Self {
            low: self.high.fma(other.low, product.low),
            ..product
        }
    }
}
