//! Functions that the `math` and `complex` dialects lack, as formulas for frontends.
//!
//! They emit core IR. Each takes floats of any width, and computes those of under 32 bits in `f32`.

mod gamma;

use crate::coefficients::{BESSEL_I1E, ERF_INV, ERF_INV_TAIL};
use crate::complex::{Complex, parts};
use crate::float::{Float, INFINITY};
use crate::polynomial::Math;
use tenon_mlir::Scalar;

/// A frontend does not know the target, so it leaves fusing to the backend.
const PLAIN: Math = Math {
    fused: false,
    has_libm: true,
    scaled_bytes: 0,
};

/// Functions of a real or a complex number: the name, and the formula for a complex one.
macro_rules! real_or_complex {
    ($($name:ident: $complex:expr;)*) => {$(
        #[doc = concat!("`", stringify!($name), "` of a real or a complex number.")]
        pub fn $name(x: Scalar<'_>) -> Scalar<'_> {
            if x.is_complex() { on_parts(x, $complex) } else { x.$name() }
        }
    )*};
}

real_or_complex! {
    asin: Complex::asin;
    acos: Complex::acos;
    atan: Complex::atan;
    asinh: Complex::asinh;
    acosh: Complex::acosh;
    atanh: Complex::atanh;
    cbrt: Complex::cbrt;
    sinh: |z| z.times_i().sin().over_i();
    cosh: |z| z.times_i().cos();
}

/// For a complex z, the w with asin z = atan2(Re z, Re w) ± i Im w, where the sign is that of Im z.
pub fn asin_kernel(z: Scalar<'_>) -> Scalar<'_> {
    on_parts(z, Complex::asin_kernel)
}

/// The square of any number. A complex one's real part is (x - y)(x + y), which does not cancel.
pub fn square(x: Scalar<'_>) -> Scalar<'_> {
    if !x.is_complex() {
        return x * x;
    }
    on_parts(x, |Complex { re: x, im: y }| {
        Complex::new(
            ((x - y) * (x + y)).except(x.abs().eq(y.abs()) & x.is_finite(), 0.0),
            x * y * 2.0,
        )
    })
}

/// The inverse of the error function.
pub fn erf_inv(x: Scalar<'_>) -> Scalar<'_> {
    widely([x], |[x]| {
        let w = -((1.0 - x) * (1.0 + x)).log();
        let root = w.sqrt();
        let tail = root * PLAIN.at(&ERF_INV_TAIL, root - x.by_width(3.0, 4.0));
        x * w
            .lt(5.0)
            .select(PLAIN.at(&ERF_INV, w - 2.0), tail)
            .except(x.abs().eq(1.0), INFINITY)
    })
}

/// exp(-|x|) I₁(x), where I₁ is the modified Bessel function of the first kind and order one.
pub fn bessel_i1e(x: Scalar<'_>) -> Scalar<'_> {
    widely([x], |[x]| {
        let a = x.abs();
        let series = PLAIN.at(&BESSEL_I1E, (a - 9.0) / (a + 9.0));
        (a / (a + 2.0) * (series / (a + 2.0).sqrt()))
            .except(a.eq(INFINITY), 0.0)
            .copysign(x)
    })
}

/// log|Γ(x)|
pub fn lgamma(x: Scalar<'_>) -> Scalar<'_> {
    widely([x], |[x]| gamma::lgamma(x))
}

/// Γ'(x) / Γ(x), and NaN at its poles.
pub fn digamma(x: Scalar<'_>) -> Scalar<'_> {
    widely([x], |[x]| gamma::digamma(x))
}

/// The nth derivative of digamma. It takes no vectors.
pub fn polygamma<'b>(n: Scalar<'b>, x: Scalar<'b>) -> Scalar<'b> {
    widely([n, x], |[n, x]| gamma::polygamma(n, x))
}

/// Hurwitz's zeta function, the sum of (q + k)⁻ˢ over k ≥ 0. It takes no vectors.
pub fn zeta<'b>(s: Scalar<'b>, q: Scalar<'b>) -> Scalar<'b> {
    widely([s, q], |[s, q]| gamma::zeta(s, q))
}

/// The neighbour of `x` on the side of `toward`, in its own format.
pub fn next_after<'b>(x: Scalar<'b>, toward: Scalar<'b>) -> Scalar<'b> {
    let (from, to, bits, ty) = (widen(x), widen(toward), x.to_bits(), x.ty().element());
    let inward = (from.gt(0.0) & to.lt(from)) | (from.lt(0.0) & to.gt(from));
    let least = to.lt(0.0).select(bits.like(-1 << (x.bits() - 1) | 1), 1);
    let next = (bits + inward.select(bits.like(-1), 1)).except(from.eq(0.0), least);
    // Some formats keep their NaN where -0 would be.
    let next = next
        .except(inward & next.bitcast(ty).is_nan(), 0)
        .bitcast(ty);
    next.except(from.eq(to) | to.is_nan(), toward)
        .except(from.is_nan(), x)
}

fn widen(x: Scalar<'_>) -> Scalar<'_> {
    if x.bits() < 32 { x.to(x.b.f32()) } else { x }
}

fn widely<'b, const N: usize>(
    operands: [Scalar<'b>; N],
    formula: impl Fn([Scalar<'b>; N]) -> Scalar<'b>,
) -> Scalar<'b> {
    formula(operands.map(widen)).to(operands[0].ty().element())
}

fn on_parts<'b>(z: Scalar<'b>, formula: impl Fn(Complex<'b>) -> Complex<'b>) -> Scalar<'b> {
    formula(parts(z.b, z.value).map(widen))
        .map(|part| part.to(z.ty().real()))
        .joined()
}
