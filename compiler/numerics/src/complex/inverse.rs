//! The inverse trigonometric and hyperbolic functions of z = x + iy. The sign of a zero picks the
//! side of a cut.

use super::arithmetic::Complex;
use crate::float::Float;
use std::f64::consts::{FRAC_PI_2, LN_2};
use tenon_mlir::Scalar;

/// Beyond this 1 + z is z, and up to it |z|² is finite, in either width.
const LARGE: f64 = 1e18;

impl<'b> Complex<'b> {
    pub fn asin(self) -> Self {
        let kernel = self.asin_kernel();
        Self::new(self.re.atan2(kernel.re), kernel.im.copysign(self.im))
    }

    pub fn acos(self) -> Self {
        let kernel = self.asin_kernel();
        Self::new(kernel.re.atan2(self.re), kernel.im.copysign(-self.im))
    }

    pub fn asinh(self) -> Self {
        self.times_i().asin().over_i()
    }

    pub fn acosh(self) -> Self {
        let kernel = self.asin_kernel();
        Self::new(kernel.im, kernel.re.atan2(self.re).copysign(self.im))
    }

    /// w with |asin z| = atan2(|x|, Re w) + i Im w, part by part. In the first quadrant, Kahan's
    /// products of √(z + 1) and √(z - 1) have only positive terms.
    pub fn asin_kernel(self) -> Self {
        let z = self.map(Scalar::abs);
        let (above, below) = (
            Self::new(z.re + 1.0, z.im).sqrt(),
            Self::new(z.re - 1.0, z.im).sqrt(),
        );
        let near = Self::new((above * below).im, (above * below.conj()).re.asinh());
        let far = Self::new(z.im, z.map(|part| part * 0.5).abs().log() + 2.0 * LN_2);
        near.except(z.is_large(), far)
    }

    pub fn atan(self) -> Self {
        self.times_i().atanh().over_i()
    }

    /// log1p(4x / |1 - z|²) / 4 + i atan2(2y, 1 - |z|²) / 2, in the first quadrant.
    pub fn atanh(self) -> Self {
        let z = self.map(Scalar::abs);
        let Self { re: x, im: y } = z;
        let gap = 1.0 - x;
        let re = (4.0 * x / (gap * gap + y * y)).log1p() * 0.25;
        // At the pole y² may underflow.
        let re = re.except(gap.eq(0.0) & y.lt(1e-9), (LN_2 - y.log()) * 0.5);
        let near = Self::new(re, (y + y).atan2(gap * (1.0 + x) - y * y) * 0.5);

        let half = z.map(|part| part * 0.5).abs();
        let far = Self::new(
            (x * 0.25 / half / half).except(z.is_infinite(), 0.0),
            y.like(FRAC_PI_2).except(y.is_nan(), y),
        );
        let result = near.except(z.is_large(), far);
        Self::new(result.re.copysign(self.re), result.im.copysign(self.im))
    }

    /// For parts that are not negative.
    fn is_large(self) -> Scalar<'b> {
        self.re.gt(LARGE) | self.im.gt(LARGE)
    }
}
