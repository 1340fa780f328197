//! `tenon-expand-remainder`: the exact remainder of two floats, for a target that has no `fmod` to
//! call.

use crate::float::Float;
use tenon_mlir::{Builder, Pass, Scalar};

pub const PASS: Pass = Pass::new(
    "tenon-expand-remainder",
    "Turn the remainder of scalar floats into long division",
    |root, _| {
        for op in root.find_all("arith.remf") {
            let b = Builder::before(op);
            if [b.f32(), b.f64()].contains(&op.result(0).ty()) {
                op.replace(&[
                    remainder(&b, b.scalar(op.operand(0)), b.scalar(op.operand(1))).value,
                ]);
            }
        }
        Ok(())
    },
);

/// With `|x| = m * 2^e` and `|y| = n * 2^f`, it is `(m * 2^(e - f) mod n) * 2^f`, with the sign of
/// `x`.
fn remainder<'b>(b: &'b Builder, x: Scalar<'b>, y: Scalar<'b>) -> Scalar<'b> {
    let fraction = x.fraction_bits();
    let parts = |value: Scalar<'b>| {
        let bits = value.abs().to_bits() & ((1u64 << (x.bits() - 1)) - 1) as i64;
        // Subnormals have the same unit as the smallest normal numbers.
        let exponent = (bits >> fraction).max(1);
        ((bits - ((exponent - 1) << fraction)).unsigned(), exponent)
    };
    let ((m, e), (n, f)) = (parts(x), parts(y));
    let n = n.max(1);
    // Each step shifts in as many bits as the integer has to spare.
    let spare = i64::from(x.bits()) - fraction - 1;
    let divided = b.while_loop(
        &[(m % n).value, (e - f).value],
        |carried| b.scalar(carried[1]).gt(0).value,
        |carried| {
            let (rest, left) = (b.scalar(carried[0]).unsigned(), b.scalar(carried[1]));
            vec![((rest << left.min(spare)) % n).value, (left - spare).value]
        },
    );
    // The unit of `y`, as two factors, since it may be subnormal itself.
    let unit = (f << fraction).bits_to_float();
    let rest = b.scalar(divided[0]).to(x.ty()) * crate::float::power_of_two(-fraction) * unit;
    rest.copysign(x)
        .except(x.abs().lt(y.abs()), x)
        .except(!(x.is_finite() & y.abs().gt(0.0)), f64::NAN)
}
