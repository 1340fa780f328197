//! Whether an op without loops of its own may be computed wherever a kernel needs it.
//!
//! The measure is how many times each element would be computed. In `y[i] = e[i-1] + e[i] + e[i+1]`
//! that is three times. That is allowed if `e` is a sum, and not if it is an exponential. Costs are
//! in the units of [`tenon_ir::scalar_cost`], where an addition is 1.

use super::access::{Access, iterations};
use super::{MAX_OPS, Planner, Stop, Verdict, require};
use crate::MAX_INDEX_SIZE;
use crate::dispatch::STORED;
use crate::dispatch::role::{self, Profile, Role};
use crate::parameters::PARAMETER;
use tenon_index::{is_static, product};
use tenon_mlir::{Op, Value};

/// The most indices at which a kernel computes one op: those of a 3 by 3 stencil. Without a limit,
/// a chain of stencils would grow exponentially.
const MAX_POINTS: usize = 9;
/// The most sets of conditions under which a kernel computes one op. Each pad beside a plain use
/// doubles them.
const MAX_GUARDS: usize = 32;
/// A full kernel still takes in ops that have no loops, up to this size, since each one that it
/// refused would be a kernel that does next to nothing.
const MAX_OPS_WITH_VIEWS: usize = 2 * MAX_OPS;

/// A chain of ops up to this cost is cheaper to compute as often as a stencil does than to store.
const MAX_COST_REPEATED_A_FEW_TIMES: i64 = 6;
/// A chain up to this cost is about as cheap as a load, so it may be repeated any number of times.
const MAX_COST_REPEATED_FREELY: i64 = 2;
/// Beside the products that give a score, a mask that all heads share costs little.
const MAX_COST_REPEATED_IN_SCORES: i64 = 12;

/// A gather that takes at most this part of an op computes it, whatever it costs. That is less work
/// even if the gather cannot use vectors.
const MAX_SPARSE_FRACTION: f64 = 1.0 / 8.0;

/// With more columns, a product takes so long that a kernel for scaling its rows no longer counts.
const MAX_GATED_COLUMNS: f64 = 512.0;

/// A concatenation whose elements are needed more often is stored, since each use reads every part.
const MAX_CONCATENATED_TIMES: f64 = 64.0;

/// A pad or a concatenation with rows of so many elements is copied in whole vectors.
const MIN_SKEWED_ROW: i64 = 16;

impl Planner<'_> {
    /// The rule for one kernel, which has these accesses to `op`.
    pub(super) fn check_recompute(
        &mut self,
        op: Op,
        profile: Profile,
        accesses: &[Access],
    ) -> Verdict {
        require(op.attr(STORED).is_none(), Stop::Stored)?;
        if profile.role == Role::View && !reads_elements(op) {
            return Ok(());
        }
        require(self.is_enabled, Stop::Disabled)?;
        require(
            self.groups[accesses[0].group].has_room(MAX_OPS_WITH_VIEWS),
            Stop::KernelFull,
        )?;
        require(!profile.ends_view_chain, Stop::LongViewChain)?;
        check_code_size(accesses)?;
        require(!is_butterfly(op, accesses), Stop::ManyGuards)?;

        // The inner loop of a contraction has no time for divisions. After a reshape they may yet
        // cancel, and those of a slice of panels only pick the panel.
        let in_contraction = accesses.iter().any(|access| access.in_contraction);
        let slices_weight =
            op.is("tensor.extract_slice") && op.operand(0).produced_by(PARAMETER).is_some();
        // Nor does a window mind its channel's group, which changes outside its loops.
        let pads_window = op.is("tensor.pad")
            && !self.policy.fuses_padding
            && accesses.iter().all(Access::uses_every_loop);
        if in_contraction && !op.is("tenon.reshape") && !slices_weight && !pads_window {
            let divides = accesses.iter().any(Access::divides_in_product);
            require(!divides, Stop::DivisionInContraction)?;
        }

        let times = self.times_computed(op, accesses);
        match profile.role {
            Role::Guarded if in_contraction => {
                // The test is cheap if the target stages its operands, or if no loop reads an
                // element again, as in a depthwise convolution.
                let is_tested_once =
                    self.policy.fuses_padding || accesses.iter().all(Access::uses_every_loop);
                require(
                    op.is("tensor.pad") && is_tested_once,
                    Stop::ConditionInContraction,
                )
            }
            Role::Guarded if times > MAX_SPARSE_FRACTION && !self.policy.fuses_padding => {
                let is_repeated = op.is("tensor.concat")
                    && times > MAX_CONCATENATED_TIMES
                    && self.is_counted_exactly(op, accesses)
                    && accesses.iter().all(|access| !access.in_attention);
                require(!is_repeated, Stop::Repeated { times })?;
                let is_skewed = |access: &Access| access.is_skewed(MIN_SKEWED_ROW);
                require(!accesses.iter().any(is_skewed), Stop::Skewed)
            }
            Role::View | Role::Guarded => Ok(()),
            _ if times <= MAX_SPARSE_FRACTION && self.is_counted_exactly(op, accesses) => Ok(()),
            _ if in_contraction && self.is_gate_of_product(op, accesses, times) => Ok(()),
            _ => check_arithmetic(op, profile.chain_cost, accesses, times),
        }
    }

    /// Whether `op` scales a tensor whose statistics are taken, as squeeze-and-excitation does, for a
    /// product with few columns. That tensor is stored in any case, so `op` would be a kernel of its
    /// own. The product scales each strip as it packs it.
    fn is_gate_of_product(&self, op: Op, accesses: &[Access], times: f64) -> bool {
        let ([access], [first, second]) = (accesses, &op.inputs()[..op.inputs().len().min(2)])
        else {
            return false;
        };
        let role_of = |tensor: Value| tensor.producer().map(|op| self.profiles[&op].role);
        let is_gate = |[tensor, scales]: [Value; 2]| {
            (tensor.uses()).any(|usage| {
                self.profiles
                    .get(&usage.op)
                    .is_some_and(|it| it.role == Role::Reduction)
            }) && (role_of(scales) == Some(Role::View)
                || role::elements(scales) < role::elements(tensor))
        };
        let has_no_window = access.point.iter().all(|index| index.occurrences() <= 1);
        only_op(op) == Some("arith.mulf")
            && times <= MAX_GATED_COLUMNS
            && has_no_window
            && !access.is_irregular
            && (is_gate([*first, *second]) || is_gate([*second, *first]))
    }

    /// Whether [`Self::times_computed`] rests on no guess: of a dynamic size, or of the steps of a
    /// loop.
    fn is_counted_exactly(&self, op: Op, accesses: &[Access]) -> bool {
        !self.groups[accesses[0].group].root.is("scf.while")
            && op.result(0).ty().static_shape().is_some()
            && accesses.iter().all(|access| is_static(&access.loops))
    }

    /// How many times each element of `op` would be computed, on average.
    pub(super) fn times_computed(&mut self, op: Op, accesses: &[Access]) -> f64 {
        let evaluations = |access: &Access| iterations(access.loops_around(&access.point));
        let computed: f64 = accesses.iter().map(evaluations).sum();
        let elements = product(&self.space.sizes(op.result(0))).estimate();
        let times = computed / elements.max(1) as f64;
        match accesses {
            [only] if only.is_in_parts() => times.min(1.0),
            _ => times,
        }
    }
}

/// Whether arithmetic of this `cost` may be done so many `times` for each element.
fn check_arithmetic(op: Op, cost: i64, accesses: &[Access], times: f64) -> Verdict {
    let in_contraction = accesses.iter().any(|access| access.in_contraction);
    if accesses.iter().any(|access| access.is_irregular) {
        // The count is only a guess here.
        require(cost <= MAX_COST_REPEATED_A_FEW_TIMES, Stop::Irregular)?;
        return require(
            !in_contraction || times <= 1.0,
            Stop::RepeatedInContraction { times },
        );
    }
    if times <= 1.0 {
        return Ok(());
    }
    if in_contraction {
        // A contraction widens what it packs, and reads less for it.
        let in_attention = accesses.iter().all(|access| access.in_attention);
        let is_worth_it = role::only_widens(op) || (in_attention && scales_or_converts(op));
        return require(is_worth_it, Stop::RepeatedInContraction { times });
    }
    let max_cost = if accesses.iter().all(|access| access.in_scores) {
        MAX_COST_REPEATED_IN_SCORES
    } else if times <= MAX_POINTS as f64 {
        MAX_COST_REPEATED_A_FEW_TIMES
    } else {
        MAX_COST_REPEATED_FREELY
    };
    require(cost <= max_cost, Stop::Repeated { times })
}

/// Attention reads a key or a value once for many queries, so it can afford one such operation. A
/// quantized cache is then never written out in floats, nor are keys that an exporter transposes
/// before it scales them.
fn scales_or_converts(op: Op) -> bool {
    matches!(
        only_op(op),
        Some("arith.mulf" | "arith.sitofp" | "arith.uitofp")
    )
}

/// The name of the op in the body of a generic that has only one.
fn only_op(op: Op) -> Option<&'static str> {
    match op.is("linalg.generic").then(|| op.body(0).inner_ops())?[..] {
        [only] => Some(only.name()),
        _ => None,
    }
}

/// Refuses accesses whose code would be out of all proportion to the op.
fn check_code_size(accesses: &[Access]) -> Verdict {
    require(accesses.len() <= MAX_POINTS, Stop::ManyIndices)?;
    let guards: usize = accesses.iter().map(|access| access.guards.len()).sum();
    require(guards <= MAX_GUARDS, Stop::ManyGuards)?;
    let mut indices = accesses.iter().flat_map(|access| &access.point);
    require(
        indices.all(|index| index.occurrences() <= MAX_INDEX_SIZE),
        Stop::LongIndex,
    )
}

/// Whether `op` is a concatenation that several parts of another each read at several places, as
/// the steps of a Hadamard transform do. Every lane computes all parts of both, so each such step in
/// a kernel would make it four times as long.
fn is_butterfly(op: Op, accesses: &[Access]) -> bool {
    op.is("tensor.concat")
        && accesses.len() > 1
        && accesses.iter().any(|access| access.guards.len() > 1)
}

fn reads_elements(op: Op) -> bool {
    let mut inputs = op.inputs().into_iter();
    inputs.any(|input| input.ty().is_tensor() && input.produced_by("tensor.empty").is_none())
}
