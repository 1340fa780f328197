//! What attention takes in before its softmax: the product that gives the scores, and any scale,
//! bias or mask.

use super::Planner;
use super::reach::{Reach, is_linear, is_regular};
use tenon_index::Index;
use tenon_ir::{Generic, Loop};
use tenon_mlir::Op;

/// Beside a score's products, the mask that all heads share costs little: so many operations may be
/// repeated.
pub const CHEAP: i64 = 2 * super::CHEAP;
/// Queries and keys are packed whole, so a deeper product stays a kernel of its own.
const DEEPEST_SCORE: i64 = 1024;

impl Reach {
    /// Makes it the reach of the scores at `index`, which are computed once for all features.
    pub fn enter_scores(&mut self, index: &[Index]) {
        self.loops
            .retain(|counter| index.iter().any(|index| index.uses(counter)));
        (self.in_contraction, self.in_scores) = (false, true);
    }
}

impl Planner<'_> {
    /// Attention takes in one product of static depth, which it computes once for each score.
    pub(super) fn join_scores(&mut self, op: Op, reach: &Reach) -> bool {
        let generic = Generic::read(op).expect("a contraction is a generic");
        let (extents, reaches) = (generic.extents(), std::slice::from_ref(reach));
        let depth = generic
            .loops_of(Loop::Reduction)
            .into_iter()
            .try_fold(1i64, |all, at| all.checked_mul(extents[at]?));
        let joins = !self.groups[reach.group].has_product
            && op.result_count() == 1
            && depth.is_some_and(|depth| depth <= DEEPEST_SCORE)
            && is_regular(reach)
            && is_linear(&reach.point)
            && self.repeats(op, reaches) <= 1.0;
        if joins {
            self.groups[reach.group].has_product = true;
            self.join(op, reaches);
        }
        joins
    }
}
