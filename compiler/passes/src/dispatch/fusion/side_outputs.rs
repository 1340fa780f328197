//! The rule for an elementwise op that is needed in more than one place.
//!
//! Its first user may compute it and also store it, as a *side output*, which saves reading it
//! back. In `s = x + r; y = s * s`, where `s` is used again later, one kernel writes both `s` and
//! `y`. That kernel must reach every element of `s` exactly once, and run before all else that
//! needs it.

use super::access::Access;
use super::{Planner, Stop, Verdict, require};
use tenon_index::{Space, extent_of, flatten, product};
use tenon_ir::Generic;
use tenon_mlir::Op;

impl Planner<'_> {
    /// `accesses` are those of the first kernel that uses `op`, and `later` those of the others.
    pub(super) fn join_as_side_output(
        &mut self,
        op: Op,
        accesses: &[Access],
        later: &[&[Access]],
    ) -> Verdict {
        let [access] = accesses else {
            return Err(Stop::NotVisitedInOrder);
        };
        let generic = Generic::read(op).filter(|_| op.result_count() == 1);
        let generic = generic.ok_or(Stop::SeveralResults)?;
        let sizes = self.space.sizes(op.result(0));
        let group = &self.groups[access.group];

        let position = flatten(&Space::apply(&generic.outputs[0].1, &access.point), &sizes);
        let is_beside_root = group.position == Some(position) && access.is_plain();
        let covers_result = extent_of(&group.counters) == product(&sizes);
        require(is_beside_root && covers_result, Stop::NotVisitedInOrder)?;

        // A kernel with a reduction could not take in the one that this op finishes.
        let strands_reduction = group.reduction.is_some() && self.profiles[&op].is_epilogue();
        require(!strands_reduction, Stop::FinishesReduction)?;

        let later_roots = later
            .iter()
            .map(|accesses| self.groups[accesses[0].group].root);
        let mut other_users =
            later_roots.chain(self.stored.get(&op).map(|stored| stored.first_user));
        let is_after_kernel = |user: Op| {
            let beside_op = op.block().and_then(|block| user.ancestor_in(block));
            beside_op.is_some_and(|user| group.root.is_before(user))
        };
        require(other_users.all(is_after_kernel), Stop::NeededEarlier)?;

        self.groups[access.group].outputs.push(op.result(0));
        self.join(op, accesses);
        Ok(())
    }
}
