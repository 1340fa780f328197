//! Loops and branches, which carry only scalars once tensors are in buffers.
//!
//! Each tensor that they carried gets one buffer, its *slot*. Whoever jumps
//! [sends](Translator::send) its tensors to their slots, and the block that is entered
//! [receives](Translator::receive) them there. Sending is a copy, unless the tensor is in its slot
//! already. Two things see to that:
//!
//! - A loop takes the buffer of its initial value as the slot, if it may overwrite that. So does a
//!   branch with a tensor that an arm updates.
//! - The kernel that makes the next value writes straight into the slot, if the old value has ended
//!   by then. So does an inner loop or branch.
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

use super::buffers::{Placed, can_hold};
use super::{Translator, carried_types};
use crate::describe::describe;
use crate::loops;
use crate::stream::lifetime::origin;
use crate::stream::moves::{self, Step};
use tenon_ir::{Size, dynamic_sizes};
use tenon_mlir::{Block, Op, Region, Result, Set, Value, types_of};

/// The buffer of a carried tensor, or none for a scalar.
type Slot = Option<Value>;

impl Translator<'_> {
    pub(super) fn branch(&mut self, op: Op) -> Result<()> {
        // The tensors from outside whose buffers become slots.
        let mut entering = Vec::new();
        let mut taken = Set::default();
        let mut slots = Vec::new();
        for result in op.results() {
            let tensor = self.taken_over(result, op).filter(|&it| taken.insert(it));
            entering.extend(tensor);
            slots.push(match tensor {
                Some(tensor) => Some(self.tensors[&tensor].buffer),
                None => self.new_slot(result, op),
            });
        }
        let mut regions = Vec::new();
        for region in op.regions() {
            regions.push(match region.entry() {
                Some(block) => self.translate_region(block, &entering, &[], &slots)?,
                None => Region::detached(),
            });
        }
        self.rebuild(op, &self.scalars.get_all(&op.operands()), regions, &slots);
        Ok(())
    }

    /// The tensor from outside the branch `op` whose buffer is to be the slot of `result`.
    fn taken_over(&self, result: Value, op: Op) -> Option<Value> {
        if !result.ty().is_tensor() {
            return None;
        }
        let tensor = self.lifetimes.predecessor(result)?;
        // If one arm only passes it on, its buffer may just move the copy to the other arm.
        let updates = |arm: Block| {
            let yielded = arm
                .terminator()
                .map(|end| origin(end.operand(result.position())));
            yielded.is_some_and(|it| it.block() == arm && self.lifetimes.predecessor(it).is_some())
        };
        let is_worthwhile =
            self.donated_states.contains(&tensor) || op.blocks().into_iter().any(updates);
        (is_worthwhile && can_hold(self.tensors[&tensor].buffer, result.ty())).then_some(tensor)
    }

    pub(super) fn counted_loop(&mut self, op: Op) -> Result<()> {
        let results = op.results().into_iter().map(Some).collect();
        let slots = self.loop_slots(op, results);
        let operands = self.send(&op.operands(), &after_scalars(&slots, op.operand_count()));
        let body = self.translate_region(op.body(0), &[], &slots, &slots)?;
        self.rebuild(op, &operands, vec![body], &slots);
        Ok(())
    }

    /// The condition is entered with the loop's state, and passes values on: to the body, or as the
    /// results. The body gives the next state.
    pub(super) fn while_loop(&mut self, op: Op) -> Result<()> {
        let forwarded = loops::forwarded(op);
        let mut results = vec![None; op.operand_count()];
        for (result, &position) in op.results().into_iter().zip(&forwarded) {
            if let Some(position) = position {
                results[position] = Some(result);
            }
        }
        let state_slots = self.loop_slots(op, results);
        let operands = self.send(&op.operands(), &state_slots);
        // What the condition passes on as it came stays in its slot.
        let passed = op.body(0).yielded().split_off(1);
        let mut passed_slots = Vec::new();
        for (value, state_position) in passed.into_iter().zip(forwarded) {
            passed_slots.push(match state_position {
                Some(position) => state_slots[position],
                None => value.ty().is_tensor().then(|| self.allocate(value.ty())),
            });
        }
        let condition = self.translate_region(op.body(0), &[], &state_slots, &passed_slots)?;
        let body = self.translate_region(op.body(1), &[], &passed_slots, &state_slots)?;
        self.rebuild(op, &operands, vec![condition, body], &passed_slots);
        Ok(())
    }

    fn new_slot(&self, result: Value, op: Op) -> Slot {
        result.ty().is_tensor().then(|| self.buffer_for(result, op))
    }

    /// The slots of a loop whose last operands are its initial state: their own buffers, where it
    /// may overwrite those and the state cannot outgrow them. `results` has, for each, the result
    /// that stays in its slot.
    fn loop_slots(&self, op: Op, results: Vec<Option<Value>>) -> Vec<Slot> {
        let slot = |(position, result): (usize, Option<Value>)| {
            let initial = self.tensors.get(&op.operand(position))?;
            let is_taken =
                self.may_overwrite(op, position).is_ok() && can_hold(initial.buffer, initial.ty);
            Some(match result {
                _ if is_taken => initial.buffer,
                Some(result) => self.buffer_for(result, op),
                None => self.allocate(initial.ty),
            })
        };
        let first = op.operand_count() - results.len();
        (first..).zip(results).map(slot).collect()
    }

    /// Translates a block whose last arguments come from `incoming` and whose terminator's last
    /// operands go to `outgoing`. The tensors `entering` are in some of those from the start.
    fn translate_region(
        &mut self,
        block: Block,
        entering: &[Value],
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
            for tensor in entering {
                self.occupants.insert(self.tensors[tensor].buffer, *tensor);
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
        // Backwards, so that a tensor which is yielded twice prefers the first of its slots.
        for (tensor, &slot) in block.yielded().into_iter().zip(slots).rev() {
            let (Some(slot), Some(first)) = (slot, self.lifetimes.first_writer(tensor, block))
            else {
                continue;
            };
            // A branch that only passes on what was written first may get a buffer of its own.
            let branch = Some(origin(tensor)).filter(|it| it.produced_by("scf.if").is_some());
            for writer in branch.into_iter().chain([first]) {
                if can_hold(slot, writer.ty()) {
                    self.preferred_slots.insert(writer, slot);
                }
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
