//! A loop over small tensors that runs as one kernel, on scalars.

use tenon_mlir::{Op, Value};

const MARK: &str = "tenon.serial";

/// An `scf.while` that carries only tensors of static size, and whose condition passes them on
/// unchanged.
///
/// Its first `updates` tensors are large. The body reads them only as they came, and yields them
/// after a chain of `tensor.insert_slice`, which may start with a `tenon.scatter` of one window.
/// Every other tensor in it is small.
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

    /// The updates that make `last` of `first`, in order; none if it is made in another way.
    pub fn chain(first: Value, last: Value) -> Option<Vec<Op>> {
        let (mut chain, mut tensor) = (Vec::new(), last);
        while tensor != first {
            let op = tensor
                .producer()
                .filter(|op| op.result_count() == 1 && tensor.only_use().is_some())?;
            tensor = match op.name() {
                "tensor.insert_slice" => op.operand(1),
                "tenon.scatter"
                    if op.operand(0) == first && op.operand(1).ty().shape()[0] == Some(1) =>
                {
                    first
                }
                _ => return None,
            };
            chain.push(op);
        }
        chain.reverse();
        Some(chain)
    }
}
