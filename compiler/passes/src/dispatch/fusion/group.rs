//! What fusion has put in one kernel so far.

use crate::dispatch::role::Role;
use tenon_index::{Index, Var};
use tenon_mlir::{Map, Op, Set, Value};

/// The most tensors that a kernel's ops read. A GPU takes only 4 KiB of parameters.
const MOST_INPUTS: usize = 448;

/// The ops of one kernel.
pub struct Group {
    pub root: Op,
    pub members: Set<Op>,
    /// The root's results, and then those of members that are needed elsewhere too.
    pub outputs: Vec<Value>,
    pub updates: usize,
    /// The members that are computed a row at a time, each with the number of dimensions that pick
    /// a row.
    pub kept: Map<Op, usize>,
    /// The tensors that its members read and no member makes.
    pub(super) inputs: Set<Value>,
    pub(super) counters: Vec<Var>,
    /// The position of the root's element, if other outputs may be written beside it.
    pub(super) position: Option<Index>,
    /// The kind of reduction that it has, if any.
    pub(super) reduction: Option<Role>,
    /// Whether its attention's scores have their product.
    pub(super) has_product: bool,
}

impl Group {
    pub(super) fn has_room(&self, most_ops: usize) -> bool {
        self.members.len() < most_ops && self.inputs.len() < MOST_INPUTS
    }

    /// The tensors that it updates in place.
    pub fn destinations(&self) -> Vec<Value> {
        self.root
            .operands()
            .into_iter()
            .skip(self.root.is("tensor.insert_slice").into())
            .take(self.updates)
            .collect()
    }
}
