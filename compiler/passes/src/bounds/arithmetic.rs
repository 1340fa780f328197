//! Gives a result to the ops on scalars that would trap or give poison. Poison passes any check of
//! an index.

use tenon_mlir::{Builder, Op};

/// A result that was defined stays as it is.
pub fn define(op: Op) {
    let [ty] = op.result_types()[..] else { return };
    let Some(bits) = ty.bits().filter(|_| !ty.is_tensor()) else {
        return;
    };
    let b = Builder::before(op);
    let operand = |at| b.scalar(op.operand(at));
    let is_constant = |test: &dyn Fn(i64) -> bool| op.operand(1).constant_int().is_some_and(test);
    match op.name().strip_prefix("arith.").unwrap_or(op.name()) {
        "ub.poison" => return op.replace(&[b.int_of(ty, 0).value]),
        "shli" | "shrsi" | "shrui"
            if !is_constant(&|amount| (0..bits.into()).contains(&amount)) =>
        {
            op.set_operand(1, operand(1).unsigned().min(i64::from(bits) - 1).value);
        }
        // Backends guard the divisions of other integers. Those of indices are mostly their own.
        name @ ("divsi" | "divui" | "remsi" | "remui" | "floordivsi" | "ceildivsi"
        | "ceildivui")
            if ty.is_index() && !is_constant(&|divisor| divisor > 0) =>
        {
            let (x, y) = (operand(0), operand(1));
            let traps = if name.ends_with("ui") {
                y.eq(0)
            } else {
                y.eq(0) | (y.eq(-1) & x.eq(i64::MIN))
            };
            op.set_operand(1, traps.select(y.like(1), y).value);
        }
        name @ ("fptosi" | "fptoui") => {
            let x = if operand(0).bits() < 32 {
                operand(0).to(b.f32())
            } else {
                operand(0)
            };
            let end = f64::from(bits - u32::from(name == "fptosi")).exp2();
            let least = if name == "fptosi" { -end } else { 0.0 };
            op.set_operand(0, x.lt(end).select(x.gt(least).select(x, least), 0.0).value);
        }
        _ => {}
    }
    for (name, none) in [
        ("overflowFlags", "#arith.overflow<none>"),
        ("fastmath", "#arith.fastmath<none>"),
    ] {
        if op.attr(name).is_some() {
            op.set_attr(name, b.spelled_attr(none));
        }
    }
}
