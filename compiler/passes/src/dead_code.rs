//! Erasing what nothing uses.

use crate::outer_ops;
use tenon_mlir::Op;

/// Whether `op` itself may fail the call, or calls the host for more than its results.
pub fn is_effect(op: Op) -> bool {
    matches!(op.name(), "tenon.assert" | "tenon.effect")
}

/// Whether `op`, with all that it holds, does more than give its results.
pub fn has_effect(op: Op) -> bool {
    op.result_count() == 0 || is_effect(op) || op.nested().into_iter().any(is_effect)
}

/// Erases the ops of a function, outside bodies, whose results are unused and that have no effect.
pub fn erase_dead_ops(function: Op) {
    let mut changed = true;
    while std::mem::take(&mut changed) {
        // Backwards, ops in regions come before the op around them, and users before what they use.
        for op in outer_ops(function).into_iter().rev() {
            if !op.is_used() && !has_effect(op) {
                op.erase();
                changed = true;
            }
        }
    }
}
