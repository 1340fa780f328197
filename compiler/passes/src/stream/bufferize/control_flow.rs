//! Loops and branches, which carry only scalars once tensors are in buffers.
//!
//! Each tensor that they carried gets one buffer, its *slot*. Whoever jumps
//! [sends](Translator::send) its tensors to their slots, and the block that is entered
//! [receives](Translator::receive) them there. Sending is a copy, unless the tensor is in its slot
//! already. Two things see to that:
//!
//! - A loop takes the buffer of its initial value as the slot, if it may overwrite that.
//! - The kernel that makes the next value writes straight into the slot, if the old value has ended
//!   by then.
//!
//! ```text
//! loop (s = init):         loop:
//!     t = @f(s)                launch @f(S, T)
//!     u = @g(t)                launch @g(T, S)     `s` has ended, so nothing is copied
//!     yield u
//! ```
//!
//! With `@f` alone, `s` would be read while `t` is written, and each step would copy `T` to `S`.
//! [`crate::stream::alternate`] avoids that.

use super::buffers::{Placed, has_static_size};
use super::{Translator, carried_types};
use crate::describe::describe;
use crate::loops;
use crate::stream::moves::{self, Step};
use tenon_ir::{Size, dynamic_sizes};
use tenon_mlir::{Block, Op, Region, Result, Value, types_of};

/// The buffer of a carried tensor, or none for a scalar.
type Slot = Option<Value>;

/// An `scf.for` takes its lower bound, its upper bound and its step before its state.
const FOR_BOUNDS: usize = 3;

impl Translator<'_> {
    pub(super) fn branch(&mut self, op: Op) -> Result<()> {
        let slots: Vec<_> = op
            .results()
            .into_iter()
            .map(|result| self.new_slot(result))
            .collect();
        let mut regions = Vec::new();
        for region in op.regions() {
            regions.push(match region.entry() {
                Some(block) => self.translate_region(block, &[], &slots)?,
                None => Region::detached(),
            });
        }
        self.rebuild(op, &self.scalars.get_all(&op.operands()), regions, &slots);
        Ok(())
    }

    pub(super) fn counted_loop(&mut self, op: Op) -> Result<()> {
        let slots = self.loop_slots(op, FOR_BOUNDS);
        let operands = self.send(&op.operands(), &after_scalars(&slots, op.operand_count()));
        let body = self.translate_region(op.body(0), &slots, &slots)?;
        self.rebuild(op, &operands, vec![body], &slots);
        Ok(())
    }

    /// The condition is entered with the loop's state, and passes values on: to the body, or as the
    /// results. The body gives the next state.
    pub(super) fn while_loop(&mut self, op: Op) -> Result<()> {
        let state_slots = self.loop_slots(op, 0);
        let operands = self.send(&op.operands(), &state_slots);
        // What the condition passes on as it came stays in its slot.
        let passed = op.body(0).yielded().split_off(1);
        let mut passed_slots = Vec::new();
        for (value, state_position) in passed.into_iter().zip(loops::forwarded(op)) {
            passed_slots.push(match state_position {
                Some(position) => state_slots[position],
                None => self.new_slot(value),
            });
        }
        let condition = self.translate_region(op.body(0), &state_slots, &passed_slots)?;
        let body = self.translate_region(op.body(1), &passed_slots, &state_slots)?;
        self.rebuild(op, &operands, vec![condition, body], &passed_slots);
        Ok(())
    }

    fn new_slot(&self, value: Value) -> Slot {
        value.ty().is_tensor().then(|| self.allocate(value.ty()))
    }

    /// The slots of a loop whose operands from `first` on are its initial state: their own buffers,
    /// where it may overwrite those and the state cannot outgrow them.
    fn loop_slots(&self, op: Op, first: usize) -> Vec<Slot> {
        let slot = |position| {
            let initial = self.tensors.get(&op.operand(position))?;
            let keeps_size = has_static_size(initial.buffer) && initial.ty.static_shape().is_some();
            let is_taken = keeps_size && self.may_overwrite(op, position).is_ok();
            Some(if is_taken {
                initial.buffer
            } else {
                self.allocate(initial.ty)
            })
        };
        (first..op.operand_count()).map(slot).collect()
    }

    /// Translates a block whose last arguments come from `incoming` and whose terminator's last
    /// operands go to `outgoing`.
    fn translate_region(
        &mut self,
        block: Block,
        incoming: &[Slot],
        outgoing: &[Slot],
    ) -> Result<Region> {
        let b = self.b;
        let incoming = after_scalars(incoming, block.args().len());
        let outgoing = after_scalars(outgoing, block.yielded().len());
        let mut outcome = Ok(());
        let region = b.region(&carried_types(b, &types_of(&block.args())), |carried| {
            // What the slots held has been consumed by another block, or belongs to another arm.
            for slot in outgoing.iter().flatten() {
                self.occupants.remove(slot);
            }
            self.receive(&block.args(), &incoming, carried);
            self.prefer_slots(block, &outgoing);
            outcome = self.translate_ops(block);
            if let (Ok(()), Some(terminator)) = (&outcome, block.terminator()) {
                b.effect(terminator.name(), &self.send(&block.yielded(), &outgoing));
            }
        });
        outcome.map(|()| region)
    }

    /// Asks that each tensor which `block` yields be computed in its slot from the start.
    fn prefer_slots(&mut self, block: Block, slots: &[Slot]) {
        let is_static = |tensor: Value| tensor.ty().static_shape().is_some();
        // Backwards, so that a tensor which is yielded twice prefers the first of its slots.
        for (tensor, &slot) in block.yielded().into_iter().zip(slots).rev() {
            if let Some(slot) = slot
                && let Some(first) = self.lifetimes.first_writer(tensor)
                && first.block() == block
                && is_static(tensor)
                && is_static(first)
                && has_static_size(slot)
            {
                self.preferred_slots.insert(first, slot);
            }
        }
    }

    /// Builds the op like `op` around translated regions. Its tensor results are in `slots`.
    fn rebuild(&mut self, op: Op, operands: &[Value], regions: Vec<Region>, slots: &[Slot]) {
        let b = self.b;
        b.set_loc(op.loc());
        let result_types = carried_types(b, &op.result_types());
        let mut rebuilt = b
            .op(op.name())
            .operands(operands)
            .attrs(&op.attrs())
            .results(&result_types);
        for region in regions {
            rebuilt = rebuilt.region(region);
        }
        self.receive(&op.results(), slots, &rebuilt.build().results());
    }

    /// Moves the tensors among `values` into their slots, all at once, and gives the scalars to
    /// carry: the others, and dynamic sizes.
    fn send(&mut self, values: &[Value], slots: &[Slot]) -> Vec<Value> {
        let mut carried = Vec::new();
        let mut copies = Vec::new();
        for (&value, &slot) in values.iter().zip(slots) {
            let (Some(placed), Some(slot)) = (self.tensors.get(&value), slot) else {
                carried.push(self.scalars.get(value));
                continue;
            };
            carried.extend(dynamic_sizes(&placed.sizes));
            if placed.buffer != slot {
                tracing::debug!(
                    "{} of {} is copied to the buffer that a loop or a branch carries",
                    placed.ty,
                    value.producer().map_or("an argument".into(), describe),
                );
                copies.push((placed.clone(), slot));
            }
        }

        let buffers: Vec<_> = copies
            .iter()
            .map(|(source, slot)| (source.buffer, *slot))
            .collect();
        for step in moves::in_order(&buffers) {
            match step {
                Step::Move(position) => {
                    let (source, slot) = &copies[position];
                    self.copy(source, *slot);
                }
                Step::SetAside(position) => {
                    let (source, _) = &mut copies[position];
                    let aside = self.allocate(source.ty);
                    self.copy(source, aside);
                    source.buffer = aside;
                }
            }
        }
        carried
    }

    /// The other side of [`Self::send`]: `values` are now in `slots`, or among the `carried`
    /// scalars.
    pub(super) fn receive(&mut self, values: &[Value], slots: &[Slot], mut carried: &[Value]) {
        for (&value, &slot) in values.iter().zip(slots) {
            let ty = value.ty();
            let count = carried_types(self.b, &[ty]).len();
            let scalars = carried.split_off(..count).expect("all is carried");
            match slot {
                Some(buffer) => {
                    let sizes = Size::of_type(ty, scalars);
                    self.place(value, Placed { buffer, ty, sizes });
                }
                None => self.scalars.set(value, scalars[0]),
            }
        }
    }
}

/// `slots` as the last of `len`. Those before are for scalars, such as a counter or a condition.
fn after_scalars(slots: &[Slot], len: usize) -> Vec<Slot> {
    [&vec![None; len - slots.len()], slots].concat()
}
