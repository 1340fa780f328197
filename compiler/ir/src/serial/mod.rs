//! A loop that runs as one kernel, on scalars: what the pass that marks it and the code generator
//! that reads it must agree on.

mod batch;
mod memory;

pub use batch::Batch;

use tenon_mlir::{Map, Op, Value};

const MARK: &str = "tenon.serial";

/// An `scf.while` that carries only tensors, and whose condition passes them on unchanged. It may
/// hold branches and other such loops, which have no mark and may carry scalars too.
///
/// Its first `updates` tensors stay in memory, where they are [updated in place](Self::buffers).
/// Every other tensor in it is a view of one from outside, or is small and lives in registers. If
/// it has a [`Batch`], that is said of the part that one member of the batch has.
#[derive(Clone, Copy, Debug)]
pub struct SerialLoop {
    pub updates: usize,
}

impl SerialLoop {
    /// The most elements of a small tensor.
    pub const SMALL: i64 = 64;

    /// The mark of `op`, if it is such a loop.
    pub fn read(op: Op) -> Option<Self> {
        let updates = op.is("scf.while").then(|| op.attr(MARK)?.as_int())??;
        Some(Self {
            updates: usize::try_from(updates)
                .ok()
                .filter(|&count| count <= op.result_count())?,
        })
    }

    /// Marks an `scf.while` as such a loop.
    pub fn mark(self, op: Op) {
        op.set_attr(MARK, op.ctx().i64_attr(self.updates as i64));
    }

    /// For each value that is a version of the state at one of the positions `in_memory`: that
    /// position. There is none unless all versions of each can share one buffer.
    pub fn buffers(op: Op, in_memory: &[usize]) -> Option<Map<Value, usize>> {
        memory::buffers(op, in_memory)
    }

    /// The tensor that `op` gives back with a part changed, if it is an update.
    pub fn destination(op: Op) -> Option<Value> {
        match op.name() {
            "tensor.insert_slice" => Some(op.operand(1)),
            "tenon.scatter" if op.result_count() == 1 => Some(op.operand(0)),
            _ => None,
        }
    }
}
