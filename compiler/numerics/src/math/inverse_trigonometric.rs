//! Arcsine, arccosine and the angle of a point.

use crate::coefficients::{ASIN, ATAN};
use crate::float::Float;
use crate::pair::Pair;
use crate::polynomial::Math;
use std::f64::consts::FRAC_PI_2;
use tenon_mlir::Scalar;

impl Math {
    /// Beyond a half, asin(a) = π/2 - 2 asin(√((1 - a) / 2)).
    pub fn asin(self, x: Scalar<'_>) -> Scalar<'_> {
        let (outer, angle) = self.small_asin(x.abs());
        outer
            .select(self.right_angles_plus(x.like(1.0), angle * -2.0), angle)
            .times_sign_of(x)
    }

    /// π/2 - asin(x) in the middle, and twice the small arcsine from either end beyond it.
    pub fn acos(self, x: Scalar<'_>) -> Scalar<'_> {
        let (outer, angle) = self.small_asin(x.abs());
        let count = outer.select(x.lt(0.0).select(x.like(2.0), 0.0), 1.0);
        self.right_angles_plus(count, outer.select(angle + angle, -angle).times_sign_of(x))
    }

    /// The arctangent of the smaller magnitude over the larger, from the nearest axis.
    pub fn atan2<'b>(self, y: Scalar<'b>, x: Scalar<'b>) -> Scalar<'b> {
        let (across, up) = (x.abs(), y.abs());
        let steep = up.gt(across);
        let ratio = steep.select(across, up) / steep.select(up, across);
        // 0 / 0 stands for an axis, and ∞ / ∞ for a diagonal.
        let ratio = ratio.except(up.eq(across), up.eq(0.0).select(up, 1.0));
        let angle = self.odd(&ATAN, ratio);
        let count = steep.select(x.like(1.0), x.has_sign().select(x.like(2.0), 0.0));
        self.right_angles_plus(count, steep.select(-angle, angle).times_sign_of(x))
            .copysign(y)
    }

    /// Whether a > 1/2, and asin(√((1 - a) / 2)) if so, or else asin(a).
    fn small_asin(self, a: Scalar<'_>) -> (Scalar<'_>, Scalar<'_>) {
        let outer = a.gt(0.5);
        let square = outer.select(self.mad(a, -0.5, 0.5), a * a);
        let root = outer.select(square.sqrt(), a);
        (outer, self.mad(self.at(&ASIN, square) * square, root, root))
    }

    /// count π/2 + angle, for a count of 0, 1 or 2.
    fn right_angles_plus<'b>(self, count: Scalar<'b>, angle: Scalar<'b>) -> Scalar<'b> {
        let right = Pair::constant(angle, [FRAC_PI_2, 6.123233995736766e-17]);
        self.mad(count, right.high, self.mad(count, right.low, angle))
    }
}
