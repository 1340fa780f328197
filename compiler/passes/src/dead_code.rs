//! Erasing what nothing uses.

use crate::outer_ops;
use tenon_mlir::Op;

/// Erases the ops of a function, outside bodies, whose results are unused and that cannot fail the
/// call.
pub fn erase_dead_ops(function: Op) {
    let has_effect = |op: Op| op.result_count() == 0 || !op.find_all("tenon.assert").is_empty();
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
