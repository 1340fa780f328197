//! The ops on scalars that are short for others, which backends then need not know.

use crate::legality::rounds_to_nearest;
use tenon_ir::ROUNDS_ONCE;
use tenon_mlir::{Builder, FloatKind, Op, Scalar, Value};

pub fn expand(op: Op) {
    if !matches!(op.dialect(), "arith" | "math") {
        return;
    }
    let is_number = |value: &Value| {
        value
            .ty()
            .bits()
            .is_some_and(|bits| (1..=64).contains(&bits))
    };
    if !op.operands().iter().chain(&op.results()).all(is_number) {
        return;
    }
    let b = Builder::before(op);
    let ty = op.result(0).ty();
    let operand = |at| b.scalar(op.operand(at));
    let scale = || operand(1).to(b.float(FloatKind::F8E8M0FNU));
    let results = match op.name() {
        "arith.scaling_extf" => vec![operand(0).to(ty) * scale().to(ty)],
        "arith.scaling_truncf" if rounds_to_nearest(op) => {
            vec![(operand(0) / scale().to(operand(0).ty())).to(ty)]
        }
        "arith.addui_extended" => {
            let sum = operand(0) + operand(1);
            vec![sum, sum.unsigned().lt(operand(0))]
        }
        "arith.mului_extended" => vec![
            operand(0) * operand(1),
            high_product(operand(0), operand(1)),
        ],
        // Read as unsigned, a negative factor is too large by 2^width, which adds the other factor
        // to the high half.
        "arith.mulsi_extended" => {
            let (x, y) = (operand(0), operand(1));
            let if_negative = |factor: Scalar, other: Scalar| {
                (factor.call("arith.shrsi", &[factor.like(i64::from(x.bits() - 1)).value]) & other)
                    .value
            };
            vec![
                x * y,
                high_product(x, y) - if_negative(x, y) - if_negative(y, x),
            ]
        }
        // LLVM's NVPTX target takes a conversion to `i1` for a test of zero.
        name @ ("arith.fptosi" | "arith.fptoui") if ty.is_bool() => {
            vec![operand(0).cast(name, b.int(32)).to(ty)]
        }
        "math.fma" if op.attr("fastmath") != Some(b.spelled_attr("#arith.fastmath<contract>")) => {
            return op.set_attr(ROUNDS_ONCE, b.unit_attr());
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

/// The high half of the unsigned product.
fn high_product<'b>(x: Scalar<'b>, y: Scalar<'b>) -> Scalar<'b> {
    let ty = x.ty();
    let width = i64::from(x.bits());
    let [x, y] = [x, y].map(|factor| factor.unsigned().to(x.b.int(64)).unsigned());
    if width <= 32 {
        return ((x * y) >> width).to(ty);
    }
    // Long multiplication, in digits of 32 bits.
    let [(x_low, x_high), (y_low, y_high)] =
        [x, y].map(|factor| (factor & 0xffff_ffff, factor >> 32));
    let first = x_high * y_low + ((x_low * y_low) >> 32);
    let second = x_low * y_high + (first & 0xffff_ffff);
    let top = x_high * y_high + (first >> 32) + (second >> 32);
    if width == 64 {
        top
    } else {
        top << (64 - width) | (x * y) >> width
    }
    .to(ty)
}
