//! What fusion has put in one kernel so far.

use crate::dispatch::role::{Role, elements};
use tenon_index::{Index, Var};
use tenon_ir::scalar_cost;
use tenon_mlir::{Map, Op, Set, Value};

/// The most tensors that a kernel's ops read. A GPU takes only 4 KiB of parameters.
const MAX_INPUTS: usize = 448;

/// Each math function is up to a few hundred instructions to compile. Beside so many, storing a
/// tensor costs next to nothing, and the pieces of a chain that repeats itself are one kernel.
const MAX_MATH_CALLS: i64 = 8;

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
    /// The [`math_calls`] of its members.
    math_calls: i64,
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
            math_calls: math_calls(root),
            counters,
            position,
            reduction: role.reduces().then_some(role),
            has_score_product: false,
        }
    }

    pub(super) fn add(&mut self, op: Op) {
        self.members.insert(op);
        self.math_calls += math_calls(op);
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

    /// Whether it is a map with [`MAX_MATH_CALLS`], which reads no computed tensor but the result
    /// of `op`. To end it there stores that one tensor, which is no larger than its own result.
    pub(super) fn is_long_chain_after(&self, op: Op, is_computed: impl Fn(Op) -> bool) -> bool {
        let mut producers = self.inputs.iter().filter_map(|input| input.producer());
        self.math_calls >= MAX_MATH_CALLS
            && self.position.is_some()
            && self.reduction.is_none()
            && elements(op.result(0)) <= elements(self.root.result(0))
            && producers.all(|other| other == op || !is_computed(other))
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

/// The math functions that it calls, in exponentials' worth: trigonometry counts twice.
fn math_calls(op: Op) -> i64 {
    let inner = op.nested().into_iter();
    let calls = inner.filter(|inner| inner.dialect() == "math");
    calls
        .map(|call| scalar_cost(call.name()) / scalar_cost("math.exp"))
        .sum()
}
