//! Hides from LLVM how the fixed parts of an inner loop's addresses were computed.
//!
//! LLVM's strength reduction tries every way to regroup the terms of each address. In a register
//! tile, whose rows start at sums of many counters and sizes, that is a third of all the time that
//! LLVM takes, and finds nothing that the code generator has not hoisted. Behind a barrier each
//! such sum is just a number.

use crate::barrier::pass_index_through;
use tenon_plugin::ir::Kernel;
use tenon_plugin::mlir::{Attr, Builder, Map, Op, Pass, Value};

pub const PASS: Pass = Pass::new(
    "llvmcpu-hide-invariants",
    "Keep the formulas of what a long inner loop does not change out of its addresses",
    |module, _| {
        let kernels = Kernel::all(module).into_iter();
        let loops = kernels.flat_map(|kernel| kernel.0.find_all("scf.for"));
        loops
            .filter(is_long_and_innermost)
            .for_each(hide_invariants);
        Ok(())
    },
);

/// The sums are computed anew before each run of the loop, where LLVM would have stepped them along.
/// Before a shorter loop that shows.
const FEWEST_STEPS: i64 = 24;

fn is_long_and_innermost(op: &Op) -> bool {
    let end = op.operand(1).constant().and_then(Attr::as_int);
    end.is_none_or(|end| end >= FEWEST_STEPS) && op.find_all("scf.for") == [*op]
}

fn hide_invariants(inner_loop: Op) {
    let is_computed_index = |value: &Value| {
        value.ty().is_index() && value.producer().is_some() && value.constant().is_none()
    };
    let b = Builder::before(inner_loop);
    let invariants = inner_loop.captures().into_iter().filter(is_computed_index);
    let hidden: Map<_, _> = invariants
        .map(|index| (index, pass_index_through(&b, index)))
        .collect();
    for op in inner_loop.nested() {
        for (position, operand) in op.operands().iter().enumerate() {
            if let Some(&number) = hidden.get(operand) {
                op.set_operand(position, number);
            }
        }
    }
}
