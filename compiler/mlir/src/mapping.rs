//! Copying ops through a map of values.

use crate::{Block, Builder, Map, Op, Value};

/// What each value of the source stands for in a copy. A value that is not in it stands for itself.
#[derive(Clone, Default)]
pub struct Mapping(Map<Value, Value>);

impl Mapping {
    /// What `value` stands for.
    pub fn get(&self, value: Value) -> Value {
        self.0.get(&value).copied().unwrap_or(value)
    }

    /// What each of `values` stands for.
    pub fn get_all(&self, values: &[Value]) -> Vec<Value> {
        values.iter().map(|&value| self.get(value)).collect()
    }

    /// Whether `value` has been given another.
    pub fn contains(&self, value: Value) -> bool {
        self.0.contains_key(&value)
    }

    /// Makes `from` stand for `to`.
    pub fn set(&mut self, from: Value, to: Value) {
        self.0.insert(from, to);
    }

    /// Makes each of `from` stand for the value at its place in `to`.
    pub fn set_all(&mut self, from: &[Value], to: &[Value]) {
        assert_eq!(from.len(), to.len());
        self.0.extend(from.iter().copied().zip(to.iter().copied()));
    }
}

impl Builder {
    /// Copies an op and its regions, with mapped operands, and maps its results to the copy's.
    pub fn copy(&self, op: Op, mapping: &mut Mapping) -> Op {
        let copy = self.place(Op::new(mlir!(mlirOperationClone(op.raw()))));
        for user in copy.nested().into_iter().chain([copy]) {
            for (position, operand) in user.operands().into_iter().enumerate() {
                if mapping.contains(operand) {
                    user.set_operand(position, mapping.get(operand));
                }
            }
        }
        mapping.set_all(&op.results(), &copy.results());
        copy
    }

    /// Copies a block's ops with `args` for its arguments, and gives what it yields.
    pub fn inline(&self, block: Block, args: &[Value]) -> Vec<Value> {
        let mut mapping = Mapping::default();
        mapping.set_all(&block.args(), args);
        for op in block.inner_ops() {
            self.copy(op, &mut mapping);
        }
        mapping.get_all(&block.yielded())
    }
}
