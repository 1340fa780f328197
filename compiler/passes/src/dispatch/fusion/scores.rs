//! What attention takes in before its softmax: the product that gives the scores, and any scale,
//! bias or mask. With those inside, the matrix of scores is never stored.

use super::access::{Access, depends_on, is_linear};
use super::{Planner, Stop, Verdict, require};
use crate::dispatch::role::Role;
use tenon_index::Index;
use tenon_ir::{Generic, Loop};
use tenon_mlir::Op;

/// Queries and keys are packed whole, so a deeper product stays a kernel of its own.
const MAX_SCORE_DEPTH: i64 = 1024;

impl Access {
    /// Makes it the access to the scores at `index`, which are computed once for all features.
    pub fn enter_scores(&mut self, index: &[Index]) {
        self.loops.retain(|counter| depends_on(index, counter));
        self.in_contraction = false;
        self.in_scores = true;
    }
}

impl Planner<'_> {
    /// Attention takes in one product of static depth, which it computes once for each score.
    pub(super) fn join_score_product(&mut self, op: Op, role: Role, access: &Access) -> Verdict {
        let is_product = role == Role::Contraction && op.result_count() == 1;
        require(
            is_product && !self.groups[access.group].has_score_product,
            Stop::NotScoreProduct,
        )?;

        let generic = Generic::read(op).expect("a contraction is a generic");
        let extents = generic.extents();
        let mut depth_loops = generic.loops_of(Loop::Reduction).into_iter();
        let depth = depth_loops.try_fold(1i64, |depth, at| depth.checked_mul(extents[at]?));
        require(
            depth.is_some_and(|depth| depth <= MAX_SCORE_DEPTH),
            Stop::DeepScoreProduct,
        )?;

        let accesses = std::slice::from_ref(access);
        require(!access.in_contraction, Stop::OperandOfContraction)?;
        require(!access.is_irregular, Stop::ReducedIrregularly)?;
        let runs_once = is_linear(&access.point) && self.times_computed(op, accesses) <= 1.0;
        require(runs_once, Stop::ReducedRepeatedly)?;

        self.groups[access.group].has_score_product = true;
        self.join(op, accesses);
        Ok(())
    }
}
