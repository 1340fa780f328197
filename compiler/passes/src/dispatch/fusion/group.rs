//! What fusion has put in one kernel so far.

use crate::dispatch::role::Role;
use tenon_index::{Index, Var};
use tenon_mlir::{Map, Op, Set, Value};

/// The most tensors that a kernel's ops read. A GPU takes only 4 KiB of parameters.
const MAX_INPUTS: usize = 448;

/// The ops of one kernel.
pub struct Group {
    /// Its last op, whose loops it runs and in whose place it is dispatched.
    pub root: Op,
    pub members: Set<Op>,
    /// The root's results, and then the side outputs.
    pub outputs: Vec<Value>,
    /// How many of the first outputs are destinations, updated in place.
    pub updates: usize,
    /// The members that are computed a row at a time, each with the number of dimensions that pick
    /// a row.
    pub kept: Map<Op, usize>,
    /// The tensors that its members read and no member makes.
    inputs: Set<Value>,
    /// The root's loops.
    pub(super) counters: Vec<Var>,
    /// The flat position of the root's element, if other outputs may be written beside it.
    pub(super) position: Option<Index>,
    /// The kind of reduction that it has, if any.
    pub(super) reduction: Option<Role>,
    /// Whether it is attention that has taken in the product which gives its scores.
    pub(super) has_score_product: bool,
}

impl Group {
    pub(super) fn new(root: Op, role: Role, counters: Vec<Var>, position: Option<Index>) -> Self {
        Self {
            root,
            members: Set::from_iter([root]),
            outputs: root.results(),
            updates: match role {
                Role::Ordered { updates } => updates,
                _ => 0,
            },
            kept: Map::default(),
            inputs: Set::default(),
            counters,
            position,
            reduction: role.reduces().then_some(role),
            has_score_product: false,
        }
    }

    pub(super) fn add(&mut self, op: Op) {
        self.members.insert(op);
        self.inputs.extend(
            op.inputs()
                .into_iter()
                .filter(|input| input.ty().is_tensor()),
        );
        for result in op.results() {
            self.inputs.remove(&result);
        }
    }

    pub(super) fn has_room(&self, max_ops: usize) -> bool {
        self.members.len() < max_ops && self.inputs.len() < MAX_INPUTS
    }

    /// The tensors that it updates in place.
    pub fn destinations(&self) -> Vec<Value> {
        // `tensor.insert_slice` takes its source first. Other ops start with their destinations.
        let first = usize::from(self.root.is("tensor.insert_slice"));
        self.root
            .operands()
            .into_iter()
            .skip(first)
            .take(self.updates)
            .collect()
    }

    pub(super) fn overwrites_result_of(&self, op: Op) -> bool {
        self.destinations()
            .iter()
            .any(|destination| destination.producer() == Some(op))
    }
}
