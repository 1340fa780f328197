//! Evaluating polynomials, with or without a fused multiply-add.

use crate::float::Float;
use tenon_mlir::{IntoScalar, Scalar};

/// The coefficients for `f32` and for `f64`, lowest power first.
pub struct Polynomial {
    pub single: &'static [f64],
    pub double: &'static [f64],
}

impl Polynomial {
    pub fn coefficients(&self, x: Scalar<'_>) -> &'static [f64] {
        x.by_width(self.single, self.double)
    }
}

/// What the target can do. The math functions are its methods.
#[derive(Clone, Copy)]
pub struct Math {
    pub fused: bool,
    pub has_libm: bool,
    /// As in the target's description.
    pub scaled_bytes: usize,
}

impl Math {
    /// `x * factor + addend`, for a formula that holds whether or not the product is rounded. The
    /// fused op says so with the flag `contract`, for the targets on which an exact one is costly.
    pub fn mad<'b>(
        self,
        x: Scalar<'b>,
        factor: impl IntoScalar,
        addend: impl IntoScalar,
    ) -> Scalar<'b> {
        if !self.fused {
            return x * factor + addend;
        }
        let op =
            x.b.op("math.fma")
                .operands(&[x.value, factor.beside(x), addend.beside(x)]);
        x.b.scalar(
            op.attr("fastmath", x.b.spelled_attr("#arith.fastmath<contract>"))
                .value(x.ty()),
        )
    }

    pub fn at<'b>(self, polynomial: &Polynomial, x: Scalar<'b>) -> Scalar<'b> {
        self.horner(polynomial.coefficients(x), x)
    }

    pub fn horner<'b>(self, coefficients: &[f64], x: Scalar<'b>) -> Scalar<'b> {
        let (&highest, rest) = coefficients
            .split_last()
            .expect("a polynomial has a coefficient");
        rest.iter()
            .rev()
            .fold(x.like(highest), |sum, &coefficient| {
                self.mad(sum, x, coefficient)
            })
    }

    /// `x + x³ P(x²)`
    pub fn odd<'b>(self, polynomial: &Polynomial, x: Scalar<'b>) -> Scalar<'b> {
        let square = x * x;
        self.mad(self.at(polynomial, square) * square, x, x)
    }
}
