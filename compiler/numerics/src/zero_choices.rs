//! `tenon-guard-zero-choices`: a choice between a number and zero keeps the sign that it gives.
//!
//! For Arm and NVIDIA, LLVM makes a minimum of `x < 0 ? x : 0`. For `x = -0` the choice gives +0, and
//! the minimum -0. So such a choice compares `x` with the smallest subnormal number instead, which
//! holds for the same `x`. One that agrees with its minimum or maximum, as `x > 0 ? x : 0` does, stays.

use crate::float::repeated_constant;
use std::cmp::Ordering::{Equal, Greater, Less};
use tenon_mlir::{Builder, FloatPredicate, Op, Pass, Predicate, Value};

pub const PASS: Pass = Pass::new(
    "tenon-guard-zero-choices",
    "Keep a choice between a number and zero from becoming a minimum or a maximum",
    |root, _| {
        for select in root.find_all("arith.select") {
            guard(select);
        }
        Ok(())
    },
);

fn zero(value: Value) -> Option<f64> {
    let constant = repeated_constant(value)?.as_float();
    constant.filter(|&it| it == 0.0)
}

/// The number before any change of its width, which LLVM looks through too.
fn unconverted(value: Value) -> Value {
    let conversion = value
        .produced_by("arith.extf")
        .or(value.produced_by("arith.truncf"));
    conversion.map_or(value, |op| unconverted(op.operand(0)))
}

fn guard(select: Op) -> Option<()> {
    let comparison = select.operand(0).produced_by("arith.cmpf")?;
    let side = (0..2).find(|&side| zero(comparison.operand(1 - side)).is_some())?;
    let x = comparison.operand(side);
    let arm = [1, 2]
        .into_iter()
        .find(|&arm| unconverted(select.operand(arm)) == unconverted(x))?;
    let other = zero(select.operand(3 - arm))?;

    let predicate = FloatPredicate::of(comparison)?;
    // Whether the condition holds where `x` is below zero, at it, and above it.
    let [below, at, above] = [Less, Equal, Greater]
        .map(|order| predicate.holds(Some(if side == 0 { order } else { order.reverse() })));
    let (is_maximum, takes_x_at_zero) = (above == (arm == 1), at == (arm == 1));
    let other_wins_ties = other.is_sign_positive() == is_maximum;
    if below == above || takes_x_at_zero != other_wins_ties {
        return None;
    }

    let b = Builder::before(select);
    let x = b.scalar(x);
    let smallest = match x.ty().element().to_string().as_str() {
        "f64" => f64::from_bits(1),
        "f32" => f32::from_bits(1).into(),
        "f16" => 2f64.powi(-24),
        "bf16" => 2f64.powi(-133),
        _ => return None,
    };
    // The side of zero on which the condition is not what it is at zero.
    let is_beyond = if above == at {
        x.le(-smallest)
    } else {
        x.ge(smallest)
    };
    let condition = match (at, predicate.holds(None)) {
        (false, false) => is_beyond,
        (false, true) => is_beyond | x.is_nan(),
        (true, true) => !is_beyond,
        (true, false) => !(is_beyond | x.is_nan()),
    };
    select.set_operand(0, condition.value);
    Some(())
}
