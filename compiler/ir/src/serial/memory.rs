//! Whether the tensors that a loop keeps in memory can be updated in place.
//!
//! An update, a branch or an inner loop makes a new *version* of such a tensor. All versions share
//! one buffer, which holds only the newest. That is right if no op uses a version that has been
//! replaced, so this goes through the ops in the order in which they run, and checks each use.
//!
//! - Each arm of a branch starts from the same versions. After it, a buffer that an arm has changed
//!   holds the branch's result, or nothing that may be used.
//! - A loop must yield each buffer at the position where it came in. It must leave alone the
//!   buffers that it does not carry, since its next step would use their old versions again.

use super::SerialLoop;
use tenon_mlir::{Block, Map, Op, Value};

pub(super) fn buffers(op: Op, in_memory: &[usize]) -> Option<Map<Value, usize>> {
    let mut versions = Versions {
        buffers: Map::default(),
        newest: vec![None; op.operand_count()],
    };
    let carried: Vec<_> = (0..op.operand_count())
        .map(|position| in_memory.contains(&position).then_some(position))
        .collect();
    versions.steps(op, &carried)?;
    Some(versions.buffers)
}

struct Versions {
    buffers: Map<Value, usize>,
    /// What each buffer holds.
    newest: Vec<Option<Value>>,
}

/// For each of some values, its buffer if it is in memory.
type Places = Vec<Option<usize>>;

impl Versions {
    /// Gives the places of what the block yields.
    fn block(&mut self, block: Block) -> Option<Places> {
        for op in block.inner_ops() {
            match op.name() {
                "scf.if" => self.branch(op)?,
                "scf.while" => {
                    let carried = self.places(&op.operands())?;
                    self.steps(op, &carried)?
                }
                _ => {
                    self.places(&op.inputs())?;
                    let destination = Vec::from_iter(SerialLoop::destination(op));
                    let places = self.places(&destination)?;
                    self.define(&op.results(), &places)?;
                }
            }
        }
        self.places(&block.yielded())
    }

    fn branch(&mut self, op: Op) -> Option<()> {
        let [then, otherwise] = op.blocks()[..] else {
            return None;
        };
        let before = self.newest.clone();
        let yielded = self.block(then)?;
        let after_then = std::mem::replace(&mut self.newest, before);
        (self.block(otherwise)? == yielded).then_some(())?;
        for (newest, other) in self.newest.iter_mut().zip(after_then) {
            *newest = newest.filter(|_| *newest == other);
        }
        self.define(&op.results(), &yielded)
    }

    fn steps(&mut self, op: Op, carried: &[Option<usize>]) -> Option<()> {
        let before = self.newest.clone();
        self.define(&op.body(0).args(), carried)?;
        let passed = self.block(op.body(0))?.split_off(1);
        self.define(&op.body(1).args(), &passed)?;
        (self.block(op.body(1))? == carried).then_some(())?;
        let leaves_others_alone = (0..before.len())
            .all(|buffer| carried.contains(&Some(buffer)) || self.newest[buffer] == before[buffer]);
        leaves_others_alone.then_some(())?;
        self.define(&op.results(), &passed)
    }

    /// There are none if one of `values` has been replaced.
    fn places(&self, values: &[Value]) -> Option<Places> {
        let place = |value: &Value| match self.buffers.get(value) {
            Some(&buffer) => (self.newest[buffer] == Some(*value)).then_some(Some(buffer)),
            None => Some(None),
        };
        values.iter().map(place).collect()
    }

    /// Makes `values` the newest versions. Two cannot be in one buffer.
    fn define(&mut self, values: &[Value], places: &[Option<usize>]) -> Option<()> {
        for (position, (&value, &place)) in values.iter().zip(places).enumerate() {
            if let Some(buffer) = place {
                (!places[..position].contains(&place)).then_some(())?;
                self.buffers.insert(value, buffer);
                self.newest[buffer] = Some(value);
            }
        }
        Some(())
    }
}
