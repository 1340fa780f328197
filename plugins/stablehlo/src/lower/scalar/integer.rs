//! Integer arithmetic that is defined for all operands. Where the specification leaves a result
//! open, it is XLA's.

use tenon_mlir::Scalar;

/// x / 0 has all bits set, and the smallest number divided by -1 is itself.
pub fn divide<'b>(x: Scalar<'b>, y: Scalar<'b>) -> Scalar<'b> {
    y.eq(0).select(x.like(-1), x / safe_divisor(x, y))
}

/// x % 0 is x.
pub fn remainder<'b>(x: Scalar<'b>, y: Scalar<'b>) -> Scalar<'b> {
    y.eq(0).select(x, x % safe_divisor(x, y))
}

/// `y`, or 1 where the hardware would trap.
fn safe_divisor<'b>(x: Scalar<'b>, y: Scalar<'b>) -> Scalar<'b> {
    let traps = if x.is_unsigned() {
        y.eq(0)
    } else {
        y.eq(0) | (y.eq(-1) & x.eq(i64::MIN >> (64 - x.bits())))
    };
    traps.select(y.like(1), y)
}

/// By repeated squaring, wrapping around. A negative power is 1 / x^-y rounded to zero, so only
/// those of ±1 are not 0.
pub fn power<'b>(x: Scalar<'b>, y: Scalar<'b>) -> Scalar<'b> {
    let (mut result, mut square) = (x.like(1), x);
    for bit in 0..x.bits() {
        result = (y & (1i64 << bit)).eq(0).select(result, result * square);
        square = square * square;
    }
    if x.is_unsigned() {
        result
    } else {
        (y.ge(0) | x.eq(1) | x.eq(-1)).select(result, 0)
    }
}

/// The upper half of the full product.
pub fn multiply_high<'b>(x: Scalar<'b>, y: Scalar<'b>) -> Scalar<'b> {
    if x.bits() < 64 {
        let wide = x.b.int(2 * x.bits());
        return ((x.to(wide) * y.to(wide)) >> i64::from(x.bits())).to(x.ty());
    }
    // Long multiplication in digits of 32 bits, of which the high ones keep the sign.
    let low = |x: Scalar<'b>| x & 0xffff_ffff;
    let first = (x >> 32) * low(y) + ((low(x) * low(y)).unsigned() >> 32);
    let second = low(x) * (y >> 32) + low(first);
    (x >> 32) * (y >> 32) + (first >> 32) + (second >> 32)
}

pub fn shift_left<'b>(x: Scalar<'b>, amount: Scalar<'b>) -> Scalar<'b> {
    let last = i64::from(x.bits() - 1);
    amount.unsigned().le(last).select(x << (amount & last), 0)
}

pub fn shift_right_logical<'b>(x: Scalar<'b>, amount: Scalar<'b>) -> Scalar<'b> {
    let last = i64::from(x.bits() - 1);
    amount
        .unsigned()
        .le(last)
        .select(x.unsigned() >> (amount & last), 0)
}

pub fn shift_right_arithmetic<'b>(x: Scalar<'b>, amount: Scalar<'b>) -> Scalar<'b> {
    x.signed() >> amount.unsigned().min(i64::from(x.bits() - 1))
}
