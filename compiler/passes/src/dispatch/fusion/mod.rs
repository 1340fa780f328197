//! Deciding which ops share a kernel.
//!
//! Ops are taken last to first. Each kernel has a root, whose loops it runs, and follows its
//! indices back through the ops that it has taken in. So when an op's turn comes, it is known at
//! which indices and how often each kernel would compute it. It joins the kernel if that repeats
//! little work, and otherwise becomes a root, whose result is stored.

mod follow;
mod group;
mod reach;
mod scores;

pub use group::Group;

use super::host_scalars::HostScalars;
use super::role::{self, EPILOGUE, Profile, Role};
use crate::{LONGEST_INDEX, outer_ops};
use reach::{Reach, around, count, is_linear, is_regular, point_in, uses_every_loop};
use std::collections::BTreeMap;
use tenon_index::{Index, Space, extent_of, flatten, product};
use tenon_ir::{FusionPolicy, Generic, Target};
use tenon_mlir::{Map, Op, Set, Value};

/// A chain of up to this many operations may be computed a few times over.
const CHEAP: i64 = 6;
/// The most indices at which a kernel computes one op. Without it, a chain of stencils would grow
/// exponentially.
const MOST_POINTS: usize = 9;
/// The most sets of conditions under which a kernel computes one op. Each pad beside a plain use
/// doubles them.
const MOST_GUARDS: usize = 32;
/// The most ops in a kernel.
const MOST_OPS: usize = 384;
/// A constant that repeats one value is stored if it has at most this many elements, and filled by
/// a kernel otherwise.
const STORED_SPLAT: i64 = 256;

struct Planner<'a> {
    space: Space,
    policy: FusionPolicy,
    profiles: Map<Op, Profile>,
    on_host: &'a HostScalars,
    fuse: bool,
    groups: Vec<Group>,
    /// Where each op is needed, by the number of the group.
    reaches: Map<Op, BTreeMap<usize, Vec<Reach>>>,
    /// How many sets of conditions have been numbered.
    guards: usize,
    /// The first op that needs each op's results in memory.
    stored_for: Map<Op, Op>,
}

/// The kernels of a function, in the order of their roots.
pub fn plan(function: Op, on_host: &HostScalars, fuse: bool) -> Vec<Group> {
    let (profiles, policy) = (
        role::profiles(function),
        Target::around(function).fusion_policy(),
    );
    let (space, groups, reaches, guards, stored_for) = Default::default();
    let mut planner = Planner {
        space,
        policy,
        profiles,
        on_host,
        fuse,
        groups,
        reaches,
        guards,
        stored_for,
    };
    for op in outer_ops(function).into_iter().rev() {
        planner.place(op);
    }
    planner.groups.reverse();
    planner.groups
}

impl Planner<'_> {
    fn place(&mut self, op: Op) {
        let profile = self.profiles[&op];
        if profile.role == Role::Host {
            // A kernel that repeats a scalar's `tensor.extract` has already asked for the element.
            let is_needed = !op.is("tensor.dim")
                && (!op.is("tensor.extract") || self.on_host.contains(op.result(0)));
            op.operands()
                .into_iter()
                .filter(|_| is_needed)
                .for_each(|operand| self.store(operand, op));
            return;
        }

        let mut reaches = self.reaches.remove(&op).unwrap_or_default();
        // A kernel that overwrites a tensor reads it from a copy, which is in memory.
        reaches.retain(|&group, _| {
            !self.groups[group]
                .destinations()
                .iter()
                .any(|own| own.producer() == Some(op))
        });
        let mut by_group: Vec<_> = reaches.values().map(Vec::as_slice).collect();
        let is_stored = self.stored_for.contains_key(&op);
        if profile.role == Role::View || (profile.is_light && !is_stored) {
            // Each kernel decides for itself.
            let mut all_joined = true;
            for reaches in by_group {
                if self.may_repeat(op, profile, reaches) {
                    self.join(op, reaches);
                } else {
                    all_joined = false;
                    self.store(op.result(0), self.groups[reaches[0].group].root);
                }
            }
            if !all_joined || is_stored {
                self.start(op, profile.role);
            }
            return;
        }

        // Groups are numbered last to first, so this one runs before the others.
        let Some(first) = by_group.pop() else {
            return self.start(op, profile.role);
        };
        let group = &self.groups[first[0].group];
        let is_near = self.fuse && group.root.block() == op.block() && group.has_room(MOST_OPS);
        let is_private = by_group.is_empty() && !is_stored;
        let joined = is_near
            && match profile.role {
                Role::Guarded | Role::Elementwise if is_private => {
                    self.join_or_keep(op, profile, first)
                }
                Role::Elementwise => self.join_as_output(op, first, &by_group),
                Role::RowReduction | Role::Reduction | Role::Contraction => {
                    is_private && self.join_reduction(op, profile.role, first)
                }
                _ => false,
            };
        if !joined {
            self.start(op, profile.role);
        }
    }

    /// Notes that `user` needs a tensor in memory.
    fn store(&mut self, tensor: Value, user: Op) {
        if let Some(op) = tensor.producer().filter(|_| tensor.ty().is_tensor()) {
            let Some(user) = op.block().and_then(|block| user.ancestor_in(block)) else {
                return;
            };
            let first = self.stored_for.entry(op).or_insert(user);
            *first = if user.is_before(*first) { user } else { *first };
        }
    }

    /// Makes `op` the root of a kernel, unless the host has a way to do without.
    fn start(&mut self, op: Op, role: Role) {
        if op.is("tenon.reshape") {
            return self.store(op.operand(0), op);
        }
        let is_small_constant =
            op.is("arith.constant") && op.result(0).ty().element_count() <= Some(STORED_SPLAT);
        if op.is("tensor.empty") || is_small_constant {
            return;
        }
        let updates = if let Role::Ordered { updates } = role {
            updates
        } else {
            0
        };
        let domain = if op.is("tensor.insert_slice") {
            op.operand(0)
        } else {
            op.result(0)
        };
        let sizes = self.space.sizes(domain);
        let (point, counters) = self.space.point(&sizes);
        let is_reduction = matches!(
            role,
            Role::RowReduction | Role::Reduction | Role::Contraction
        );
        let position = matches!(role, Role::View | Role::Guarded | Role::Elementwise)
            .then(|| flatten(&point, &sizes));
        let reach = Reach {
            group: self.groups.len(),
            point,
            loops: counters.clone(),
            guards: vec![0],
            in_contraction: false,
            in_scores: false,
            is_irregular: false,
        };
        let (members, kept, reduction) = (
            Set::from_iter([op]),
            Map::default(),
            is_reduction.then_some(role),
        );
        self.groups.push(Group {
            root: op,
            members,
            outputs: op.results(),
            updates,
            kept,
            inputs: Set::default(),
            counters,
            position,
            reduction,
            has_product: false,
        });

        match role {
            Role::Ordered { .. } => self.follow_ordered(op, updates, reach),
            _ => self.follow(
                op,
                &Reach {
                    point: point_in(op.result(0), &reach.point),
                    ..reach
                },
            ),
        }
    }

    fn join(&mut self, op: Op, reaches: &[Reach]) {
        let group = &mut self.groups[reaches[0].group];
        group.members.insert(op);
        group.inputs.extend(
            op.inputs()
                .into_iter()
                .filter(|input| input.ty().is_tensor()),
        );
        op.results()
            .iter()
            .for_each(|result| _ = group.inputs.remove(result));
        reaches.iter().for_each(|reach| self.follow(op, reach));
    }

    /// How many times each element of `op` would be computed, on average.
    fn repeats(&mut self, op: Op, reaches: &[Reach]) -> f64 {
        let computed: f64 = reaches
            .iter()
            .map(|reach| count(around(reach, &reach.point)))
            .sum();
        computed / product(&self.space.sizes(op.result(0))).estimate().max(1) as f64
    }

    /// Whether an op that has no loops may be computed wherever one kernel needs it.
    fn may_repeat(&mut self, op: Op, profile: Profile, reaches: &[Reach]) -> bool {
        let group = &self.groups[reaches[0].group];
        let reads = op
            .inputs()
            .iter()
            .any(|input| input.ty().is_tensor() && input.produced_by("tensor.empty").is_none());
        if profile.role == Role::View && !reads {
            return true;
        }
        if !self.fuse || !group.has_room(2 * MOST_OPS) || profile.ends_views || are_tangled(reaches)
        {
            return false;
        }
        // The inner loop of a contraction has no time for divisions. After a reshape they may yet
        // cancel.
        let in_contraction = reaches.iter().any(|reach| reach.in_contraction);
        if in_contraction
            && !op.is("tenon.reshape")
            && !reaches.iter().all(|reach| is_linear(&reach.point))
        {
            return false;
        }
        let repeats = self.repeats(op, reaches);
        match profile.role {
            Role::View => true,
            // A pad joins a contraction only if no loop reads it again, as in a depthwise
            // convolution.
            Role::Guarded if in_contraction => {
                op.is("tensor.pad")
                    && (self.policy.fuses_padding || reaches.iter().all(uses_every_loop))
            }
            Role::Guarded => true,
            _ if reaches.iter().any(|reach| reach.is_irregular) => {
                profile.chain <= CHEAP && (!in_contraction || repeats <= 1.0)
            }
            _ if repeats <= 1.0 => true,
            // A contraction widens what it packs, and reads less for it.
            _ if in_contraction && role::only_widens(op) => true,
            _ if !in_contraction && reaches.iter().all(|reach| reach.in_scores) => {
                profile.chain <= scores::CHEAP
            }
            _ => {
                !in_contraction
                    && profile.chain
                        <= if repeats <= MOST_POINTS as f64 {
                            CHEAP
                        } else {
                            CHEAP / 3
                        }
            }
        }
    }

    fn join_or_keep(&mut self, op: Op, profile: Profile, reaches: &[Reach]) -> bool {
        if self.may_repeat(op, profile, reaches) {
            self.join(op, reaches);
            return true;
        }
        // A row that several loops need is kept in scratch memory, as the exponentials of a softmax
        // are.
        let (first, sizes) = (&reaches[0], self.space.sizes(op.result(0)));
        let group = &self.groups[first.group];
        let is_plain = Generic::read(op)
            .is_some_and(|generic| matches!(&generic.outputs[..], [(_, map)] if map.is_identity()));
        if !is_plain
            || profile.chain >= EPILOGUE
            || group.reduction != Some(Role::RowReduction)
            || !reaches.iter().all(is_regular)
        {
            return false;
        }
        let dims = (0..sizes.len())
            .take_while(|&dim| reaches.iter().all(|own| own.point[dim] == first.point[dim]))
            .count();
        let bytes = product(&sizes[dims..])
            .as_constant()
            .map(|len| len * op.result(0).ty().element().bytes() as i64);
        let row = &first.point[..dims];
        if bytes.is_none_or(|bytes| {
            self.policy
                .longest_kept_row_bytes
                .is_some_and(|longest| bytes > longest)
        }) || !self.runs_once(op, first, row, &sizes[..dims])
        {
            return false;
        }
        let (rest, counters) = self.space.point(&sizes[dims..]);
        let loops = [around(first, row), &counters].concat();
        self.groups[first.group].kept.insert(op, dims);
        self.join(
            op,
            &[Reach {
                point: [row, &rest].concat(),
                loops,
                ..first.clone()
            }],
        );
        true
    }

    /// Whether a loop of its own at `point` would run once for each of the places that `sizes` has,
    /// straight inside the kernel's loops.
    fn runs_once(&self, op: Op, reach: &Reach, point: &[Index], sizes: &[Index]) -> bool {
        let (loops, group) = (around(reach, point), &self.groups[reach.group]);
        // What needs no counter is done by every tile, so there is only one.
        let is_shared = !loops.is_empty()
            || count(&group.counters) <= self.policy.most_unshared_elements as f64;
        let is_static = op.result(0).ty().static_shape().is_some();
        let wanted = product(sizes);
        let is_once = if is_static {
            count(loops) <= wanted.estimate() as f64
        } else {
            extent_of(loops) == wanted
        };
        group.counters.starts_with(loops) && is_linear(point) && is_shared && is_once
    }

    fn join_reduction(&mut self, op: Op, role: Role, reaches: &[Reach]) -> bool {
        let ([reach], sizes) = (reaches, self.space.sizes(op.result(0))) else {
            return false;
        };
        if reach.in_scores {
            return role == Role::Contraction && self.join_scores(op, reach);
        }
        let group = &self.groups[reach.group];
        let fits = match role {
            Role::RowReduction => group.reduction.is_none_or(|other| other == role),
            _ => {
                group.reduction.is_none()
                    && group
                        .counters
                        .iter()
                        .all(|own| reach.point.iter().any(|at| at.uses(own)))
            }
        };
        if !fits || !is_regular(reach) || !self.runs_once(op, reach, &reach.point, &sizes) {
            return false;
        }
        self.groups[reach.group].reduction = Some(role);
        self.join(op, reaches);
        true
    }

    /// An op that is needed elsewhere too is stored by the first kernel that uses it, if that
    /// visits it in order.
    fn join_as_output(&mut self, op: Op, reaches: &[Reach], later: &[&[Reach]]) -> bool {
        let ([reach], Some(generic), 1) = (reaches, Generic::read(op), op.result_count()) else {
            return false;
        };
        let (sizes, group) = (self.space.sizes(op.result(0)), &self.groups[reach.group]);
        let position = flatten(&Space::apply(&generic.outputs[0].1, &reach.point), &sizes);
        let users = later
            .iter()
            .map(|own| self.groups[own[0].group].root)
            .chain(self.stored_for.get(&op).copied());
        let mut users = users.map(|user| op.block().and_then(|block| user.ancestor_in(block)));
        // A kernel with rows of its own could not take in the contraction that this op finishes.
        let strands_epilogue = group.reduction.is_some() && self.profiles[&op].chain >= EPILOGUE;
        if group.position != Some(position)
            || extent_of(&group.counters) != product(&sizes)
            || !is_regular(reach)
            || strands_epilogue
            || !users.all(|user| user.is_some_and(|user| group.root.is_before(user)))
        {
            return false;
        }
        self.groups[reach.group].outputs.push(op.result(0));
        self.join(op, reaches);
        true
    }
}

/// Whether the code for these reaches would be out of all proportion to the op.
fn are_tangled(reaches: &[Reach]) -> bool {
    reaches.len() > MOST_POINTS
        || reaches
            .iter()
            .map(|reach| reach.guards.len())
            .sum::<usize>()
            > MOST_GUARDS
        || reaches
            .iter()
            .flat_map(|reach| &reach.point)
            .any(|index| index.occurrences() > LONGEST_INDEX)
}
