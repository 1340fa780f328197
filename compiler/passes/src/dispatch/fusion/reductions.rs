//! The rules for what opens a loop of its own inside a kernel: a reduction, or a row that is kept.
//!
//! Such a loop is never repeated. It must stand straight inside the kernel's outer loops, and run
//! once for each of its results. A softmax becomes one kernel in this way:
//!
//! ```text
//! for row:
//!     maximum = max over k of x[row,k]          a row reduction
//!     for k: e[k] = exp(x[row,k] - maximum)     a kept row, since two loops need it
//!     total = Σk e[k]                           a row reduction
//!     for k: y[row,k] = e[k] / total            the root
//! ```
//!
//! Any other reduction needs a schedule of its own, so a kernel has at most one, and the rest of
//! the kernel is its epilogue.

use super::access::{Access, depends_on, is_linear, iterations};
use super::{Planner, Stop, Verdict, require};
use crate::dispatch::role::{Profile, Role};
use tenon_index::{Index, extent_of, product};
use tenon_ir::Generic;
use tenon_mlir::Op;

impl Planner<'_> {
    pub(super) fn join_reduction(&mut self, op: Op, role: Role, accesses: &[Access]) -> Verdict {
        let sizes = self.space.sizes(op.result(0));
        let [access] = accesses else {
            return Err(Stop::ReducedAtSeveralIndices);
        };
        if access.in_scores {
            return self.join_score_product(op, role, access);
        }
        require(!access.in_contraction, Stop::OperandOfContraction)?;
        require(!access.is_irregular, Stop::ReducedIrregularly)?;

        let group = &self.groups[access.group];
        if role == Role::RowReduction {
            require(
                group.reduction.is_none_or(|other| other == role),
                Stop::SecondReduction,
            )?;
        } else {
            require(group.reduction.is_none(), Stop::SecondReduction)?;
            let mut counters = group.counters.iter();
            require(
                counters.all(|counter| depends_on(&access.point, counter)),
                Stop::ReducedRepeatedly,
            )?;
        }
        self.check_runs_once(op, access, &access.point, &sizes)?;

        self.groups[access.group].reduction = Some(role);
        self.join(op, accesses);
        Ok(())
    }

    /// An op without loops joins its only user: computed wherever it is needed if that is cheap,
    /// and otherwise once for each row.
    pub(super) fn join_or_keep_row(
        &mut self,
        op: Op,
        profile: Profile,
        accesses: &[Access],
    ) -> Verdict {
        let Err(refusal) = self.check_recompute(op, profile, accesses) else {
            self.join(op, accesses);
            return Ok(());
        };

        let first = &accesses[0];
        let sizes = self.space.sizes(op.result(0));
        let is_plain_map = Generic::read(op)
            .is_some_and(|generic| matches!(&generic.outputs[..], [(_, map)] if map.is_identity()));
        let works_by_rows = self.groups[first.group].reduction == Some(Role::RowReduction);
        let may_keep = is_plain_map
            && works_by_rows
            && !profile.is_epilogue()
            && accesses.iter().all(Access::is_plain);
        require(may_keep, refusal)?;

        // The leading dimensions in which all accesses agree pick the row.
        let is_common = |&dim: &usize| {
            accesses
                .iter()
                .all(|access| access.point[dim] == first.point[dim])
        };
        let row_dims = (0..sizes.len()).take_while(is_common).count();
        let row = &first.point[..row_dims];
        let (outer_sizes, row_sizes) = sizes.split_at(row_dims);
        let row_len = product(row_sizes).as_constant().ok_or(Stop::LongRow)?;
        let row_bytes = row_len * op.result(0).ty().element().bytes() as i64;
        let longest = self.policy.longest_kept_row_bytes;
        require(
            longest.is_none_or(|longest| row_bytes <= longest),
            Stop::LongRow,
        )?;
        self.check_runs_once(op, first, row, outer_sizes)
            .or(Err(refusal))?;

        let (in_row, row_loops) = self.space.point(row_sizes);
        let whole_row = Access {
            point: [row, &in_row].concat(),
            loops: [first.loops_around(row), &row_loops].concat(),
            ..first.clone()
        };
        self.groups[first.group].kept.insert(op, row_dims);
        self.join(op, &[whole_row]);
        Ok(())
    }

    /// Whether a loop of its own at `point` would run once for each of the places that `sizes` has,
    /// straight inside the kernel's loops.
    fn check_runs_once(
        &self,
        op: Op,
        access: &Access,
        point: &[Index],
        sizes: &[Index],
    ) -> Verdict {
        let group = &self.groups[access.group];
        let loops = access.loops_around(point);
        let places = product(sizes);
        let runs_once = if op.result(0).ty().static_shape().is_some() {
            iterations(loops) <= places.estimate() as f64
        } else {
            extent_of(loops) == places
        };
        let is_in_outer_loops = group.counters.starts_with(loops) && is_linear(point);
        require(is_in_outer_loops && runs_once, Stop::ReducedRepeatedly)?;

        // What is outside all loops is done by every tile, so the kernel must do with one.
        let is_one_tile = iterations(&group.counters) <= self.policy.most_unshared_elements as f64;
        require(!loops.is_empty() || is_one_tile, Stop::NotShareable)
    }
}
