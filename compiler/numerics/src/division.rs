//! `tenon-guard-division`: integer division that never traps.
//!
//! The core IR leaves the result open where the divisor is zero or the quotient overflows. Those
//! divisions divide by one instead. A frontend whose language wants another result selects it
//! afterwards.

use crate::float::{Float, repeated_constant};
use tenon_mlir::{Builder, Op, Pass, Scalar};

pub const PASS: Pass = Pass::new(
    "tenon-guard-division",
    "Keep integer division from trapping",
    |root, _| {
        root.nested().into_iter().for_each(guard);
        Ok(())
    },
);

type Formula = for<'b> fn(Scalar<'b>, Scalar<'b>) -> Scalar<'b>;

fn guard(op: Op) {
    let formula: Formula = match op.name() {
        "arith.divsi" | "arith.divui" => |x, y| x / y,
        "arith.remsi" | "arith.remui" => |x, y| x % y,
        "arith.floordivsi" => |x, y| x / y - one_where((x % y).ne(0) & (x ^ y).lt(0), x),
        "arith.ceildivsi" => |x, y| x / y + one_where((x % y).ne(0) & (x ^ y).ge(0), x),
        "arith.ceildivui" => |x, y| x / y + one_where((x % y).ne(0), x),
        _ => return,
    };
    let b = Builder::before(op);
    let [x, y] = [0, 1].map(|at| {
        b.scalar(op.operand(at))
            .unsigned_if(op.name().ends_with("ui"))
    });
    op.replace(&[formula(x, safe_divisor(x, y)).value]);
}

fn safe_divisor<'b>(x: Scalar<'b>, y: Scalar<'b>) -> Scalar<'b> {
    let constant = repeated_constant(y.value).and_then(|attr| attr.as_int());
    if y.ty().element().is_index()
        || constant.is_some_and(|y| y != 0 && (y != -1 || x.is_unsigned()))
    {
        y
    } else if x.is_unsigned() {
        y.max(1)
    } else {
        y.except(y.eq(0) | (y.eq(-1) & x.eq(-1 << (x.bits() - 1))), 1)
    }
}

fn one_where<'b>(condition: Scalar<'b>, like: Scalar<'b>) -> Scalar<'b> {
    condition.select(like.like(1), 0)
}
