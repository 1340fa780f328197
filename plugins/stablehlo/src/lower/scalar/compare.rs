//! Comparisons, and the extremes that follow from them. Complex numbers are ordered by their real
//! part first.

use super::widened;
use crate::dialect::{Comparison, ComparisonDirection as Direction, ComparisonType};
use tenon_mlir::Scalar;

pub fn compare<'b>(comparison: Comparison, x: Scalar<'b>, y: Scalar<'b>) -> Scalar<'b> {
    let key = |x| {
        if comparison.ty == ComparisonType::TotalOrder {
            total_order_key(x)
        } else {
            x
        }
    };
    if !x.is_complex() {
        return holds(comparison.direction, key(x), key(y));
    }
    let (real, imag) = ([x, y].map(|z| key(z.real())), [x, y].map(|z| key(z.imag())));
    let [by_real, by_imag] = [real, imag].map(|[x, y]| holds(comparison.direction, x, y));
    match comparison.direction {
        Direction::Eq => by_real & by_imag,
        Direction::Ne => by_real | by_imag,
        _ => real[0].eq(real[1]).select(by_imag, by_real),
    }
}

fn holds<'b>(direction: Direction, x: Scalar<'b>, y: Scalar<'b>) -> Scalar<'b> {
    match direction {
        Direction::Eq => x.eq(y),
        Direction::Ne => x.ne(y),
        Direction::Ge => x.ge(y),
        Direction::Gt => x.gt(y),
        Direction::Le => x.le(y),
        Direction::Lt => x.lt(y),
    }
}

/// A signed integer that orders as -NaN < -inf < ... < -0 < +0 < ... < inf < NaN: the bits of a
/// negative number, but for its sign, are inverted.
pub fn total_order_key(x: Scalar<'_>) -> Scalar<'_> {
    let x = if x.bits() < 16 { widened(x) } else { x };
    let bits = x.bitcast(x.b.int(x.bits()));
    bits ^ ((bits >> i64::from(x.bits() - 1)).unsigned() >> 1)
}

pub fn maximum<'b>(x: Scalar<'b>, y: Scalar<'b>) -> Scalar<'b> {
    if x.is_complex() {
        complex_extreme(Direction::Ge, x, y)
    } else {
        x.max(y)
    }
}

pub fn minimum<'b>(x: Scalar<'b>, y: Scalar<'b>) -> Scalar<'b> {
    if x.is_complex() {
        complex_extreme(Direction::Le, x, y)
    } else {
        x.min(y)
    }
}

fn complex_extreme<'b>(direction: Direction, x: Scalar<'b>, y: Scalar<'b>) -> Scalar<'b> {
    compare(
        Comparison {
            direction,
            ty: ComparisonType::Float,
        },
        x,
        y,
    )
    .select(x, y)
}
