//! The elementwise ops that are more than one of StableHLO's.

use super::prelude::*;
use crate::build::Origin;

fn is_unsigned(x: Tensor) -> bool {
    x.element().is_integer() && !x.element().is_signed()
}

pub fn abs<'g>(_: &Node<'g>, x: Tensor<'g>) -> Tensor<'g> {
    if is_unsigned(x) { x } else { x.abs() }
}

pub fn sign<'g>(_: &Node<'g>, x: Tensor<'g>) -> Tensor<'g> {
    if is_unsigned(x) {
        x.min(1)
    } else {
        x.map("sign")
    }
}

/// Combines all inputs, from the first.
pub fn chain<'g>(n: &Node<'g>, name: &str) -> Result<Tensor<'g>> {
    let all = n.all()?;
    Ok(all[1..]
        .iter()
        .fold(all[0], |sum, &next| sum.zip(name, next)))
}

pub fn mean<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    let all = n.all()?;
    let sum = |first| {
        all[1..]
            .iter()
            .fold(first, |sum, next| sum + next.widened())
    };
    Ok(all[0].widely(|first| sum(first) / all.len() as i64))
}

pub fn clip<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    let x = n.input(0)?;
    let bound = |name, at| {
        n.real(name)
            .map(|bound| x.like(bound))
            .or_else(|| n.optional_scalar(at))
    };
    let raised = bound("min", 1).map_or(x, |least| x.max(least));
    Ok(bound("max", 2).map_or(raised, |greatest| raised.min(greatest)))
}

pub fn modulo<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    let [x, y] = n.take()?;
    if n.flag("fmod") || is_unsigned(x) {
        return Ok(x.zip("remainder", y));
    } else if !x.element().is_float() {
        return Ok(x.modulo(y));
    }
    // A zero has the divisor's sign too.
    let rest = x.modulo(y);
    Ok(rest.eq(0).select(y.lt(0).select(y.like(-0.0), 0.0), rest))
}

/// The result has the type of the base.
pub fn power<'g>(base: Tensor<'g>, exponent: Tensor<'g>) -> Tensor<'g> {
    let common = match (base.element(), exponent.element()) {
        (own, other) if own == other => own,
        (own, other) if own.is_integer() && other.is_integer() => I64,
        (own, other) if own.is_integer() || other == F64 => F64,
        (own, _) => own.widened(),
    };
    (base.to(common).zip("power", exponent.to(common))).to(base.element())
}

pub fn shift<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    let [x, amount] = n.take()?;
    ensure!(
        n.attribute("direction").is_some(),
        "it needs the attribute 'direction'"
    );
    Ok(match n.choice("direction", &["LEFT", "RIGHT"])? {
        "LEFT" => x << amount,
        _ if x.element().is_signed() => x.zip("shift_right_arithmetic", amount),
        _ => x >> amount,
    })
}

pub fn is_infinite<'g>(n: &Node<'g>, x: Tensor<'g>) -> Tensor<'g> {
    let is = |name, infinity: f64| {
        x.to(x.element().widened()).eq(infinity) & i64::from(n.flag_or_true(name))
    };
    is("detect_negative", -f64::INFINITY) | is("detect_positive", f64::INFINITY)
}

pub fn choose<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    let [condition, then, otherwise] = n.take()?;
    let chosen = condition.select(then, otherwise);
    let guards_softmax = otherwise.origin(Origin::Softmax).is_some()
        && condition
            .origin(Origin::IsNan)
            .is_some_and(|x| x.is(otherwise))
        && then.is_all(0.0)
        && chosen.shape() == otherwise.shape();
    Ok(match guards_softmax {
        true => chosen.with_origin(Origin::SoftmaxWithoutNan, otherwise),
        false => chosen,
    })
}
