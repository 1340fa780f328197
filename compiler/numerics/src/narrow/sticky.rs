//! Conversions to `f32` that round to odd: the last bit stays set if anything was dropped.
//!
//! An inexact result then never lands on a tie of a narrower format, so rounding it again is as
//! good as rounding once.

use crate::float::Float;
use tenon_mlir::Scalar;

pub fn from_double(x: Scalar<'_>) -> Scalar<'_> {
    let nearest = x.to(x.b.f32());
    let (back, a, bits) = (nearest.to(x.b.f64()).abs(), x.abs(), nearest.to_bits());
    let truncated = bits.except(back.gt(a), bits - 1);
    truncated.except(back.ne(a), truncated | 1).bits_to_float()
}

/// `conversion` is `arith.sitofp` or `arith.uitofp`.
pub fn from_integer<'b>(n: Scalar<'b>, conversion: &str) -> Scalar<'b> {
    let spare = i64::from(n.bits()) - 24;
    if spare <= 0 {
        return n.cast(conversion, n.b.f32());
    }
    let magnitude = if n.is_unsigned() { n } else { n.abs() };
    let dropped = (1 << (spare - magnitude.leading_zeros()).signed().max(0)) - 1;
    ((n | ((n & dropped) + dropped)) & !dropped).cast(conversion, n.b.f32())
}
