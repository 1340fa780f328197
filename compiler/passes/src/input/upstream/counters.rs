//! The counter of an `scf.for`, whose step past the end must not wrap around and start again.

use tenon_mlir::{Builder, Op};

/// Counts in 64 bits, unless the counter goes up by one and so stops at the end.
pub fn widen(op: Op) {
    let ty = op.operand(0).ty();
    let is_unsigned = op.attr("unsignedCmp").is_some();
    let is_narrow = ty.is_integer() && ty.bits().is_some_and(|bits| (1..64).contains(&bits));
    if !is_narrow || (!is_unsigned && !ty.is_bool() && op.operand(2).constant_int() == Some(1)) {
        return;
    }
    let b = Builder::before(op);
    let body = op.body(0);
    let extension = if is_unsigned {
        "arith.extui"
    } else {
        "arith.extsi"
    };
    (0..3).for_each(|at| op.set_operand(at, b.apply(extension, &[op.operand(at)], b.int(64))));
    op.remove_attr("unsignedCmp");

    let counter = body.arg(0);
    let uses: Vec<_> = counter.uses().collect();
    counter.set_type(b.int(64));
    let narrow = Builder::at_start(body, op.loc()).apply("arith.trunci", &[counter], ty);
    uses.into_iter()
        .for_each(|used| used.op.set_operand(used.position, narrow));
}
