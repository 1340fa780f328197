//! Quotients and remainders of over 32 bits, without the device's instructions for them.
//!
//! NVIDIA's driver 580 makes each of those a call, and takes the results of two such calls for the
//! same number when it computes addresses from them. Most divide indices, which fit 32 bits, and then
//! this is faster too.

use crate::exact::{branch, call};
use tenon_plugin::mlir::{Op, Scalar};

/// It takes an estimate below the true quotient, whatever the device's errors: 2.5 ULP in the
/// reciprocal, and one in each conversion and product.
const TOO_LOW: f64 = 1.0 - 1.0 / (1 << 18) as f64;
/// Each leaves under 2^-17 of the quotient, plus one. So these leave under two.
const ESTIMATES: usize = 4;

/// The result of `op`, which divides `x` by `y`.
pub fn expand<'b>(op: Op, x: Scalar<'b>, y: Scalar<'b>) -> Scalar<'b> {
    let (is_signed, is_quotient) = (op.name().ends_with("si"), op.name().contains("div"));
    if x.bits() < 64 {
        let [long_x, long_y] = [x, y].map(|it| it.unsigned_if(!is_signed).to(x.b.int(64)).signed());
        return expand(op, long_x, long_y).to(x.ty());
    }
    let constant = y.value.constant().and_then(|attr| attr.as_int());
    if let Some(power) = constant.filter(|&y| !is_signed && y > 0 && y.count_ones() == 1) {
        return if is_quotient {
            x.unsigned() >> i64::from(power.ilog2())
        } else {
            x & (power - 1)
        };
    }
    let unsigned = |x: Scalar<'b>, y: Scalar<'b>| {
        let operands = [x.value, y.value];
        x.b.scalar(call(op, "quotient", |it| quotient(it[0], it[1]), &operands))
    };
    let quotient = if is_signed {
        let magnitude = |it: Scalar<'b>| it.lt(0).select(0 - it, it);
        let quotient = unsigned(magnitude(x), magnitude(y));
        (x ^ y).lt(0).select(0 - quotient, quotient)
    } else {
        unsigned(x, y)
    };
    if is_quotient {
        quotient
    } else {
        x - quotient * y
    }
}

/// Of unsigned numbers.
fn quotient<'b>(x: Scalar<'b>, y: Scalar<'b>) -> Scalar<'b> {
    let (x, y, long) = (x.unsigned(), y.unsigned(), x.ty());
    let in_words = || {
        let [x, y] = [x, y].map(|it| it.to(x.b.int(32)).unsigned());
        [(x / y).unsigned().to(long)]
    };
    let by_estimates = || {
        let float = |it: Scalar<'b>| it.cast("arith.uitofp", x.b.f32());
        let inverse = TOO_LOW / float(y);
        let quotient = (0..ESTIMATES).fold(x.like(0), |quotient, _| {
            quotient + (float(x - quotient * y) * inverse).cast("arith.fptoui", long)
        });
        let is_short = (x - quotient * y).unsigned().ge(y);
        [is_short.select(quotient + 1, quotient)]
    };
    branch(((x | y).unsigned() >> 32).eq(0), in_words, by_estimates)[0]
}
