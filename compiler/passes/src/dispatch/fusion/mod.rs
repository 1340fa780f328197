//! Fusion: deciding which ops share a kernel.
//!
//! A tensor between two kernels goes through memory. A tensor inside a kernel does not exist: each
//! of its elements is computed where it is needed, and again if it is needed again. So fusion
//! trades memory traffic against repeated work, and must know how much work would be repeated.
//!
//! # The algorithm
//!
//! Ops are taken last to first. Each kernel has a *root*, whose loops it runs, and follows its
//! indices back through the ops that it has taken in (`follow.rs`). So when an op's turn comes, all
//! its users have been placed, and its [accesses](Access) are known: at which indices, and inside
//! which loops, each kernel would compute it. The op joins those kernels if the rule for its
//! [role](Role) allows. Otherwise it becomes a root, and its result is stored.
//!
//! | the op | may join | rule in |
//! |---|---|---|
//! | A view, or a light op | Every kernel that uses it | `recompute.rs` |
//! | Elementwise, a pad or a concatenation, used by one kernel | If little work is repeated | `recompute.rs` |
//! | Elementwise, needed by several loops over one row | As a row that is kept | `reductions.rs` |
//! | Elementwise, needed elsewhere too | Its first user, as one more output | `side_outputs.rs` |
//! | A reduction, used by one kernel | If each result is computed once | `reductions.rs` |
//! | A sort, a scan, a scatter, an update or a loop | Never: it is a root | |
//!
//! A rule that refuses gives a [`Stop`], which `--explain` prints.
//!
//! # An example
//!
//! ```text
//! e[m,k] = exp(x[m,k])
//! p[m,n] = Σk e[m,k] * w[k,n]
//! b[m,n] = bias[n]
//! y[m,n] = p[m,n] + b[m,n]
//! ```
//!
//! `y` is returned, so it is a root, with the loops `m, n`. `b` is a view, and joins. `p` is needed
//! once for each `m, n`, so it joins too, and opens the loop `k`. That needs `e[m,k]` inside the
//! loops `m, n, k`, so each exponential would be computed once for each `n`. `e` is refused, and
//! becomes the root of a second kernel.
//!
//! # Why it is right
//!
//! Ops on tensors have no effects, so an element has the same value wherever and however often it
//! is computed. The thresholds therefore decide only speed and the size of the code. Three things
//! need care:
//!
//! - A kernel runs where its root stood. All that its members read was made before them, and so
//!   before the root.
//! - A side output thus appears later than its op did. It is allowed only if all its other users
//!   come after the root.
//! - A kernel that updates a tensor in place must not see its own writes. So a destination is
//!   always stored, and if the kernel reads it as well, it is passed twice, for which bufferization
//!   makes a copy. The one exception comes after fusion, in `overwrite.rs`.

mod access;
mod follow;
mod group;
mod recompute;
mod reductions;
mod scores;
mod side_outputs;
mod stop;

pub use group::Group;
pub use stop::Stop;

use super::host_scalars::HostScalars;
use super::old_reads::Deadlines;
use super::role::{self, Profile, Role};
use crate::outer_ops;
use access::{Access, Guard, point_in};
use std::collections::BTreeMap;
use tenon_index::{Space, flatten};
use tenon_ir::{FusionPolicy, Target};
use tenon_mlir::{Map, Op, Value};

/// The most ops in a kernel. The time to compile one grows faster than its size.
const MAX_OPS: usize = 384;
/// A constant that repeats one value is kept in the module if it has at most this many elements.
/// A larger one would swell the file, so a kernel fills it.
const MAX_STORED_SPLAT: i64 = 256;

/// What fusion has decided for one function.
pub struct Plan {
    /// The kernels, in the order of their roots.
    pub groups: Vec<Group>,
    /// For each op whose results a kernel writes to memory: why.
    pub stops: Map<Op, Stop>,
}

/// What a rule says: `Ok` if the op may join, or has joined, and otherwise why not.
type Verdict = Result<(), Stop>;

struct Planner<'a> {
    space: Space,
    policy: FusionPolicy,
    profiles: Map<Op, Profile>,
    on_host: &'a HostScalars,
    deadlines: &'a Deadlines,
    /// Without it, only views that read nothing join a kernel.
    is_enabled: bool,
    /// Last to first, so a group of a higher number runs earlier.
    groups: Vec<Group>,
    /// Where each op that is not yet placed is needed, by the number of the group.
    accesses: Map<Op, BTreeMap<usize, Vec<Access>>>,
    last_guard: Guard,
    /// The ops whose results are needed in memory, whatever the kernels do.
    stored: Map<Op, Stored>,
    stops: Map<Op, Stop>,
}

#[derive(Clone, Copy)]
struct Stored {
    /// The first op that needs them there. It stands in the same block.
    first_user: Op,
    reason: Stop,
}

/// Cuts a function into kernels. It changes no IR.
pub fn plan(function: Op, on_host: &HostScalars, deadlines: &Deadlines, is_enabled: bool) -> Plan {
    let mut planner = Planner {
        space: Space::default(),
        policy: Target::around(function).fusion_policy(),
        profiles: role::profiles(function),
        on_host,
        deadlines,
        is_enabled,
        groups: Vec::new(),
        accesses: Map::default(),
        last_guard: access::UNGUARDED,
        stored: Map::default(),
        stops: Map::default(),
    };
    for op in outer_ops(function).into_iter().rev() {
        planner.place(op);
    }
    planner.groups.reverse();
    Plan {
        groups: planner.groups,
        stops: planner.stops,
    }
}

impl Planner<'_> {
    /// Puts `op` in the kernels that use it, in one of its own, or in both.
    fn place(&mut self, op: Op) {
        let profile = self.profiles[&op];
        if profile.role == Role::Host {
            return self.store_operands_for_host(op);
        }

        let mut accesses = self.accesses.remove(&op).unwrap_or_default();
        // A kernel that overwrites a tensor reads it from a copy, which is in memory.
        accesses.retain(|&group, _| !self.groups[group].overwrites_result_of(op));
        let by_group: Vec<_> = accesses.values().map(Vec::as_slice).collect();

        let is_stored = self.stored.contains_key(&op);
        let verdict = if profile.role == Role::View || (profile.is_light && !is_stored) {
            self.join_each_user(op, profile, &by_group)
        } else {
            self.join_first_user(op, profile, &by_group)
        };
        if let Err(stop) = verdict {
            self.make_root(op, profile.role, stop);
        }
    }

    fn store_operands_for_host(&mut self, op: Op) {
        // A size needs no elements. A kernel that repeats a scalar's `tensor.extract` has already
        // asked for the element.
        let is_done_by_kernels = op.is("tensor.extract") && !self.on_host.contains(op.result(0));
        if op.is("tensor.dim") || is_done_by_kernels {
            return;
        }
        let reason = if op.is("func.return") {
            Stop::Returned
        } else {
            Stop::UsedByHost(op.name())
        };
        for operand in op.operands() {
            self.store(operand, op, reason);
        }
    }

    /// For an op that is nearly free, each kernel decides for itself. The op is stored as well if
    /// any of them refuses.
    fn join_each_user(&mut self, op: Op, profile: Profile, by_group: &[&[Access]]) -> Verdict {
        for accesses in by_group {
            let is_in_time = self.check_deadlines(op, &self.groups[accesses[0].group]);
            match is_in_time.and_then(|()| self.check_recompute(op, profile, accesses)) {
                Ok(()) => self.join(op, accesses),
                Err(stop) => self.store(op.result(0), self.groups[accesses[0].group].root, stop),
            }
        }
        self.stored
            .get(&op)
            .map_or(Ok(()), |stored| Err(stored.reason))
    }

    /// Any other op is computed by one kernel only, which can be no other than its first user.
    fn join_first_user(&mut self, op: Op, profile: Profile, by_group: &[&[Access]]) -> Verdict {
        let stored = self.stored.get(&op).map(|stored| stored.reason);
        let Some((&first, later)) = by_group.split_last() else {
            return Err(stored.unwrap_or(Stop::Unread));
        };
        let group = &self.groups[first[0].group];
        require(self.is_enabled, Stop::Disabled)?;
        require(group.root.block() == op.block(), Stop::OtherBlock)?;
        require(group.has_room(MAX_OPS), Stop::KernelFull)?;
        let is_computed = |other| {
            self.profiles
                .get(&other)
                .is_some_and(|it| it.role == Role::Elementwise && !it.is_light)
        };
        require(
            profile.role != Role::Elementwise || !group.is_long_chain_after(op, is_computed),
            Stop::KernelFull,
        )?;
        self.check_deadlines(op, group)?;

        let needed_elsewhere = stored.or((!later.is_empty()).then_some(Stop::SeveralUsers));
        match (profile.role, needed_elsewhere) {
            (Role::Guarded | Role::Elementwise, None) => self.join_or_keep_row(op, profile, first),
            (Role::RowReduction | Role::Reduction | Role::Contraction, None) => {
                self.join_reduction(op, profile.role, first)
            }
            (Role::Elementwise, Some(reason)) => {
                self.join_as_side_output(op, first, later)?;
                self.stops.insert(op, reason);
                Ok(())
            }
            (_, Some(reason)) => Err(reason),
            (_, None) => Err(Stop::Ordered),
        }
    }

    /// An op that reads a donated tensor must not be put off until that is overwritten.
    fn check_deadlines(&self, op: Op, group: &Group) -> Verdict {
        let runs_before = |&update: &Op| {
            let root = update
                .block()
                .and_then(|block| group.root.ancestor_in(block));
            root.is_some_and(|root| root.is_before(update))
        };
        let mut updates = self.deadlines.get(&op).into_iter().flatten();
        require(updates.all(runs_before), Stop::ReadsDonated)
    }

    /// Notes that `user` needs `tensor` in memory.
    fn store(&mut self, tensor: Value, user: Op, reason: Stop) {
        let Some(op) = tensor.producer().filter(|_| tensor.ty().is_tensor()) else {
            return;
        };
        let Some(first_user) = op.block().and_then(|block| user.ancestor_in(block)) else {
            return;
        };
        let this = Stored { first_user, reason };
        let known = self.stored.entry(op).or_insert(this);
        if first_user.is_before(known.first_user) {
            *known = this;
        }
    }

    /// Starts a kernel at `op`, unless the host has a way to do without.
    fn make_root(&mut self, op: Op, role: Role, stop: Stop) {
        if op.is("tenon.reshape") {
            // It is its operand's memory under another shape.
            return self.store(op.operand(0), op, stop);
        }
        let is_small_constant =
            op.is("arith.constant") && op.result(0).ty().element_count() <= Some(MAX_STORED_SPLAT);
        if op.is("tensor.empty") || is_small_constant {
            return;
        }

        // An update loops over what it writes, and not over all of its destination.
        let domain = if op.is("tensor.insert_slice") {
            op.operand(0)
        } else {
            op.result(0)
        };
        let sizes = self.space.sizes(domain);
        let (point, counters) = self.space.point(&sizes);
        let position = role.is_pointwise().then(|| flatten(&point, &sizes));
        let access = Access::of_root(self.groups.len(), point, counters.clone());
        self.groups.push(Group::new(op, role, counters, position));
        self.stops.insert(op, stop);

        if let Role::Ordered { updates } = role {
            self.follow_ordered(op, updates, access);
        } else {
            let point = point_in(op.result(0), &access.point);
            self.follow(op, &Access { point, ..access });
        }
    }

    /// Makes `op` a member of the kernel that has these accesses to it.
    fn join(&mut self, op: Op, accesses: &[Access]) {
        self.groups[accesses[0].group].add(op);
        for access in accesses {
            self.follow(op, access);
        }
    }
}

/// One condition of a rule, with what is said if it does not hold.
fn require(condition: bool, otherwise: Stop) -> Verdict {
    if condition { Ok(()) } else { Err(otherwise) }
}
