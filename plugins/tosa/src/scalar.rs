//! Arithmetic on single elements that several ops share.

use crate::lowering::Lowering;
use tenon_plugin::mlir::{Builder, Scalar, Type};

/// The type that numbers of `ty` are computed in: `f32` holds every narrower float exactly, and has
/// the infinities and the NaN that some of them lack.
pub fn working_type(ty: Type) -> Type {
    if ty.is_float() && ty.bits() < Some(32) {
        ty.ctx().f32()
    } else {
        ty
    }
}

/// A number in its [`working_type`].
pub fn widened(x: Scalar<'_>) -> Scalar<'_> {
    x.to(working_type(x.ty()))
}

/// An integer as a wider one. A constant stays a constant, so that [`subtract_zero_point`] can see
/// a zero.
pub fn extended(x: Scalar<'_>, ty: Type) -> Scalar<'_> {
    match x.value.constant_int() {
        Some(bits) if x.is_unsigned() && x.bits() < 64 => x.b.int_of(ty, bits & !(-1 << x.bits())),
        Some(number) => x.b.int_of(ty, number),
        None => x.to(ty).signed(),
    }
}

/// `x - zero_point` in the type `ty`.
pub fn subtract_zero_point<'b>(x: Scalar<'b>, zero_point: Scalar<'b>, ty: Type) -> Scalar<'b> {
    let x = x.to(ty).signed();
    if is_zero(zero_point) {
        x
    } else {
        x - extended(zero_point, ty)
    }
}

/// Whether a zero point is known to be zero, as the specification requires that of floats to be.
pub fn is_zero(zero_point: Scalar) -> bool {
    zero_point.is_float() || zero_point.value.constant_int() == Some(0)
}

/// The least and the greatest integer of a type. The greatest unsigned one of 64 bits is given as
/// its bits.
pub fn integer_range(ty: Type, unsigned: bool) -> [i64; 2] {
    let spare_bits = 64 - ty.bits().expect("it is an integer");
    if unsigned || ty.is_bool() {
        [0, (u64::MAX >> spare_bits) as i64]
    } else {
        [i64::MIN >> spare_bits, i64::MAX >> spare_bits]
    }
}

/// `x + zero_point`, saturated to the integer type `ty`. The sum itself could overflow, so `x` is
/// clamped first.
pub fn add_zero_point<'b>(x: Scalar<'b>, zero_point: Scalar<'b>, ty: Type) -> Scalar<'b> {
    let [least, greatest] = integer_range(ty, zero_point.is_unsigned());
    let zero_point = extended(zero_point, x.ty());
    let clamped = if Some(x.bits()) > ty.bits() {
        x.max(least - zero_point).min(greatest - zero_point)
    } else {
        x
    };
    (clamped + zero_point).to(ty)
}

/// What `tosa.cast` makes of `x`.
pub fn convert(x: Scalar<'_>, ty: Type, unsigned: bool) -> Scalar<'_> {
    if x.ty() == ty {
        x
    } else if ty.is_bool() {
        widened(x).ne(0)
    } else if x.is_float() && !ty.is_float() {
        saturate(widened(x).round_even(), ty, unsigned)
    } else {
        x.to(ty)
    }
}

/// A whole float as the nearest integer of `ty`. The specification leaves NaN open, and here it
/// counts as too low.
fn saturate(x: Scalar<'_>, ty: Type, unsigned: bool) -> Scalar<'_> {
    let bits = ty.bits().expect("it is an integer");
    let [least, greatest] = integer_range(ty, unsigned);
    let conversion = if unsigned {
        "arith.fptoui"
    } else {
        "arith.fptosi"
    };
    let x = x.gt(least as f64).select(x, least as f64);
    if bits <= f32::MANTISSA_DIGITS {
        return x
            .lt(greatest as f64)
            .select(x, greatest as f64)
            .cast(conversion, ty);
    }
    // A float cannot hold `greatest` itself, but the power of two above it is exact.
    let fits = x.lt(f64::from(bits - u32::from(!unsigned)).exp2());
    fits.select(fits.select(x, 0.0).cast(conversion, ty), greatest)
}

/// Half of `2^shift`, or zero where nothing is shifted out.
fn half_unit(shift: Scalar<'_>) -> Scalar<'_> {
    ((1 << shift).unsigned() >> 1).signed()
}

/// `x / 2^shift`, rounded to nearest with ties upwards. It adds the last bit that is shifted out,
/// which cannot overflow.
pub fn shift_right_rounding<'b>(x: Scalar<'b>, shift: Scalar<'b>) -> Scalar<'b> {
    (x >> shift) + (x & half_unit(shift)).ne(0).to(x.ty())
}

/// `value * multiplier / 2^shift` as an `i64`, rounded to nearest with ties upwards: the
/// specification's `apply_scale_32` and `apply_scale_16`. With `double_round`, a shift of over 31
/// rounds as if in two steps.
pub fn apply_scale<'b>(
    value: Scalar<'b>,
    multiplier: Scalar<'b>,
    shift: Scalar<'b>,
    double_round: bool,
) -> Scalar<'b> {
    let wide = value.b.int(64);
    let shift = extended(shift, wide);
    let mut rounding = half_unit(shift);
    if double_round {
        let nudge = shift.gt(31).select(shift.like(1 << 30), 0);
        rounding = value.lt(0).select(rounding - nudge, rounding + nudge);
    }
    (value.to(wide) * extended(multiplier, wide) + rounding) >> shift
}

/// A maximum or a minimum, with an op's `nan_mode`.
#[derive(Clone, Copy)]
pub struct Extreme {
    is_maximum: bool,
    ignores_nan: bool,
}

impl Extreme {
    pub fn maximum(l: &Lowering) -> Self {
        Self {
            is_maximum: true,
            ignores_nan: l.is_case("nan_mode", "IGNORE"),
        }
    }

    pub fn minimum(l: &Lowering) -> Self {
        Self {
            is_maximum: false,
            ..Self::maximum(l)
        }
    }

    /// The number that any other beats. `ty` is an integer, or a float with infinities and a NaN.
    pub fn identity(self, b: &Builder, ty: Type) -> Scalar<'_> {
        match (ty.is_float(), self.is_maximum) {
            (true, _) if self.ignores_nan => b.float_of(ty, f64::NAN),
            (true, true) => b.float_of(ty, f64::NEG_INFINITY),
            (true, false) => b.float_of(ty, f64::INFINITY),
            (false, is_maximum) => b.int_of(ty, integer_range(ty, false)[usize::from(!is_maximum)]),
        }
    }

    /// The extreme of two numbers.
    pub fn of<'b>(self, x: Scalar<'b>, y: Scalar<'b>) -> Scalar<'b> {
        let extreme = if self.is_maximum { x.max(y) } else { x.min(y) };
        if self.ignores_nan && x.is_float() {
            x.is_nan().select(y, y.is_nan().select(x, extreme))
        } else {
            extreme
        }
    }

    /// The same as one op on the accumulator, so that the core may reorder the reduction.
    pub fn accumulate<'b>(self, accumulator: Scalar<'b>, x: Scalar<'b>) -> Scalar<'b> {
        if !(self.ignores_nan && x.is_float()) {
            return self.of(accumulator, x);
        }
        // Some processors ignore only a quiet NaN.
        let quiet = x.is_nan().select(x.like(f64::NAN), x);
        accumulator.call(
            if self.is_maximum {
                "arith.maxnumf"
            } else {
                "arith.minnumf"
            },
            &[quiet.value],
        )
    }

    /// Whether `x` is strictly greater than `best`. A NaN is above all numbers, or below them if it
    /// is ignored.
    pub fn exceeds<'b>(self, x: Scalar<'b>, best: Scalar<'b>) -> Scalar<'b> {
        match (x.is_float(), self.ignores_nan) {
            (false, _) => x.gt(best),
            (true, false) => x.gt(best) | (x.is_nan() & !best.is_nan()),
            (true, true) => x.gt(best) | (best.is_nan() & !x.is_nan()),
        }
    }
}
