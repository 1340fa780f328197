//! The layout of `f32` and `f64`, so that one formula serves both.

use tenon_mlir::{IntoScalar, Scalar, Value};

pub const INFINITY: f64 = f64::INFINITY;
pub const NAN: f64 = f64::NAN;

/// What formulas need of an `f32` or an `f64`, beyond arithmetic.
pub trait Float<'b>: Copy {
    fn scalar(self) -> Scalar<'b>;

    /// `single` for `f32`, and `double` for `f64`.
    fn by_width<T>(self, single: T, double: T) -> T {
        if self.scalar().bits() == 64 {
            double
        } else {
            single
        }
    }

    /// The number of bits below the exponent.
    fn fraction_bits(self) -> i64 {
        self.by_width(23, 52)
    }

    /// The exponent's bias, which is also the largest exponent.
    fn bias(self) -> i64 {
        self.by_width(127, 1023)
    }

    fn smallest_normal(self) -> f64 {
        power_of_two(1 - self.bias())
    }

    /// Adding this rounds a small number to an integer, which the low bits of the sum then hold.
    fn rounder(self) -> f64 {
        1.5 * power_of_two(self.fraction_bits())
    }

    fn to_bits(self) -> Scalar<'b> {
        let x = self.scalar();
        x.bitcast(x.b.int(x.bits()))
    }

    /// The float with the bits of this integer.
    fn bits_to_float(self) -> Scalar<'b> {
        let x = self.scalar();
        x.bitcast(x.by_width(x.b.f32(), x.b.f64()))
    }

    /// Whether the sign bit is set, as it is in -0.
    fn has_sign(self) -> Scalar<'b> {
        self.to_bits().lt(0)
    }

    /// This number, negated where `other` has its sign bit set. It is cheaper than `copysign`.
    fn times_sign_of(self, other: Scalar<'b>) -> Scalar<'b> {
        (self.to_bits() ^ (other.to_bits() & (-1 << (other.bits() - 1)))).bits_to_float()
    }

    fn is_infinite(self) -> Scalar<'b> {
        self.scalar().abs().eq(INFINITY)
    }

    fn is_finite(self) -> Scalar<'b> {
        self.scalar().abs().lt(INFINITY)
    }

    /// A minimum that keeps a NaN in `self`, in a form that is one instruction on every processor.
    fn at_most(self, limit: impl IntoScalar) -> Scalar<'b> {
        let (x, limit) = (self.scalar(), self.scalar().like(limit));
        limit.lt(x).select(limit, x)
    }

    /// The maximum that matches [`Self::at_most`].
    fn at_least(self, limit: impl IntoScalar) -> Scalar<'b> {
        let (x, limit) = (self.scalar(), self.scalar().like(limit));
        limit.gt(x).select(limit, x)
    }

    /// This value, but `value` where `condition` holds.
    fn except(self, condition: Scalar<'b>, value: impl IntoScalar) -> Scalar<'b> {
        condition.select(self.scalar().like(value), self.scalar())
    }
}

impl<'b> Float<'b> for Scalar<'b> {
    fn scalar(self) -> Self {
        self
    }
}

/// 2 to a power within the normal range of `f64`.
pub fn power_of_two(exponent: i64) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

/// The attribute of a constant scalar, or of the one that a vector repeats.
pub fn repeated_constant(value: Value) -> Option<tenon_mlir::Attr> {
    if let Some(broadcast) = value.produced_by("vector.broadcast") {
        return repeated_constant(broadcast.operand(0));
    }
    let constant = value.constant()?;
    constant
        .as_dense()
        .map_or(Some(constant), |dense| dense.splat_value())
}
