//! `vulkan-expand-ops`: the ops that SPIR-V lacks, or leaves undefined for some operands, as
//! formulas.

use crate::long_division;
use tenon_plugin::mlir::{Builder, Op, Pass, Scalar};

pub const PASS: Pass = Pass::new(
    "vulkan-expand-ops",
    "Replace the ops that Vulkan lacks by formulas",
    |root, _| {
        root.nested().into_iter().for_each(expand);
        Ok(())
    },
);

fn expand(op: Op) {
    let b = Builder::before(op);
    let operands: Vec<_> = op
        .operands()
        .into_iter()
        .map(|value| b.scalar(value))
        .collect();
    let results = match (op.name(), &operands[..]) {
        // On bits, since a float instruction may flush a subnormal or change a NaN.
        ("arith.negf", &[x]) => vec![(bits(x) ^ sign_bit(x)).bitcast(x.ty())],
        ("math.absf", &[x]) => vec![(bits(x) & !sign_bit(x)).bitcast(x.ty())],
        ("math.copysign", &[x, y]) => {
            vec![(bits(x) & !sign_bit(x) | bits(y) & sign_bit(y)).bitcast(x.ty())]
        }
        ("arith.maximumf", &[x, y]) => vec![extreme(x, y, true)],
        ("arith.minimumf", &[x, y]) => vec![extreme(x, y, false)],
        ("arith.maxnumf", &[x, y]) => vec![(x.gt(y) | y.is_nan()).select(x, y)],
        ("arith.minnumf", &[x, y]) => vec![(x.lt(y) | y.is_nan()).select(x, y)],
        ("arith.divsi" | "arith.divui" | "arith.remsi" | "arith.remui", &[x, y])
            if x.bits() > 32 =>
        {
            vec![long_division::expand(op, x, y)]
        }
        // Vulkan's own is undefined for negative operands.
        ("arith.remsi", &[x, y]) => vec![x - x / y * y],
        // Lavapipe rounds the ties of an `f64` towards zero.
        ("math.roundeven", &[x]) if x.bits() == 64 => vec![round_to_even(x)],
        // Mesa turns a choice between -1 and either zero into a negated conversion, whose zero is
        // -0, and likewise for 1.
        ("arith.select", &[condition, x, y])
            if is_unit_and_other_zero(x, y) || is_unit_and_other_zero(y, x) =>
        {
            let mask = condition.cast("arith.extsi", bits(x).ty());
            vec![(bits(y) ^ (mask & (bits(x) ^ bits(y)))).bitcast(x.ty())]
        }
        // Lavapipe drops the sign of a double that rounds to zero.
        (name @ ("math.trunc" | "math.roundeven" | "math.floor" | "math.ceil"), &[x])
            if x.bits() == 64 =>
        {
            vec![(bits(x.call(name, &[])) | bits(x) & sign_bit(x)).bitcast(x.ty())]
        }
        ("math.ctpop" | "math.ctlz" | "math.cttz", &[x]) if x.bits() != 32 => {
            vec![count_bits(op.name(), x)]
        }
        _ => return,
    };
    op.replace(
        &results
            .iter()
            .map(|result| result.value)
            .collect::<Vec<_>>(),
    );
}

pub fn bits(x: Scalar<'_>) -> Scalar<'_> {
    x.bitcast(x.b.int(x.bits()))
}

pub fn sign_bit(x: Scalar<'_>) -> i64 {
    -1 << (x.bits() - 1)
}

/// The larger or the smaller. A NaN spreads, and -0 is below +0.
fn extreme<'b>(x: Scalar<'b>, y: Scalar<'b>, larger: bool) -> Scalar<'b> {
    let constant = |value: Scalar| {
        value
            .value
            .constant()
            .and_then(|attr| attr.as_float())
            .filter(|c| !c.is_nan())
    };
    let (x, y) = if constant(x).is_some() {
        (y, x)
    } else {
        (x, y)
    };
    if let Some(limit) = constant(y) {
        let wins_ties = limit.is_sign_positive() == larger;
        let wins = match (larger, wins_ties) {
            (true, true) => y.ge(x),
            (true, false) => y.gt(x),
            (false, true) => y.le(x),
            (false, false) => y.lt(x),
        };
        return wins.select(y, x);
    }
    let (wins, tie) = if larger {
        (x.gt(y), bits(x) & bits(y))
    } else {
        (x.lt(y), bits(x) | bits(y))
    };
    x.eq(y)
        .select(tie.bitcast(x.ty()), (wins | x.is_nan()).select(x, y))
}

fn is_constant(x: Scalar<'_>, value: f64) -> bool {
    x.value
        .constant()
        .and_then(|attr| attr.as_float())
        .is_some_and(|held| held.to_bits() == value.to_bits())
}

/// Whether they are the constants 1 and -0, or -1 and +0.
fn is_unit_and_other_zero(unit: Scalar<'_>, zero: Scalar<'_>) -> bool {
    (is_constant(unit, 1.0) && is_constant(zero, -0.0))
        || (is_constant(unit, -1.0) && is_constant(zero, 0.0))
}

fn round_to_even(x: Scalar<'_>) -> Scalar<'_> {
    let magnitude = (bits(x) & !sign_bit(x)).bitcast(x.ty());
    let below = magnitude.floor();
    let (fraction, is_odd) = (magnitude - below, ((below * 0.5).floor() * 2.0).lt(below));
    let rounded = (fraction.gt(0.5) | (fraction.eq(0.5) & is_odd)).select(below + 1.0, below);
    (bits(rounded) | bits(x) & sign_bit(x)).bitcast(x.ty())
}

/// Vulkan counts the bits of 32-bit integers only.
fn count_bits<'b>(name: &str, x: Scalar<'b>) -> Scalar<'b> {
    let (x, word, width) = (x.unsigned(), x.b.int(32), i64::from(x.bits()));
    let low = x.to(word).call(name, &[]);
    let high = (width > 32).then(|| (x >> 32).to(word).call(name, &[]));
    let count = match (name, high) {
        ("math.ctpop", None) => low,
        ("math.ctpop", Some(high)) => low + high,
        ("math.ctlz", None) => low - (32 - width),
        ("math.ctlz", Some(high)) => high.eq(32).select(low + 32, high) - (64 - width),
        (_, None) => low.min(width),
        (_, Some(high)) => low.eq(32).select(high + 32, low).min(width),
    };
    count.to(x.ty())
}
