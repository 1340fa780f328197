//! Structured control flow, in which the values that a construct hands on are phis.

use super::{Emitter, Id, held_bits, width};
use spirv::{Decoration, LoopControl, Op as Code, SelectionControl};
use tenon_module::gpu::vulkan;
use tenon_plugin::mlir::{Op, Result};

impl Emitter {
    pub(super) fn begin_block(&mut self, label: Id) {
        self.w.code.put(Code::Label, &[label]);
        self.label = label;
    }

    pub(super) fn branch(&mut self, op: Op) -> Result<Vec<Id>> {
        let (condition, types, blocks) = (
            self.values[&op.operand(0)][0],
            self.lane_types(&op.results())?,
            op.blocks(),
        );
        self.selection(condition, &types, |e, side| {
            blocks
                .get(side)
                .map_or(Ok(Vec::new()), |&block| e.block(block))
        })
    }

    pub(super) fn counted_loop(&mut self, op: Op) -> Result<Vec<Id>> {
        let (operands, body, bits) = (
            self.lanes(&op.operands()),
            op.body(0),
            width(op.operand(0).ty()),
        );
        let (signed, types) = (
            op.attr("unsignedCmp").is_none(),
            self.lane_types(&body.args())?,
        );
        let goes_on = |e: &mut Self, state: &[Id]| {
            let (ends, ty) = (
                [state[0], operands[1]].map(|value| e.extended(value, bits, signed)),
                e.w.bool(),
            );
            Ok((
                e.w.op(
                    if signed {
                        Code::SLessThan
                    } else {
                        Code::ULessThan
                    },
                    ty,
                    &ends,
                ),
                state.to_vec(),
            ))
        };
        let step = |e: &mut Self, state: &[Id]| {
            e.define(&body.args(), state);
            let (carried, ty) = (e.block(body)?, e.w.int(held_bits(bits)));
            let next = e.w.op(Code::IAdd, ty, &[state[0], operands[2]]);
            Ok([vec![e.wrapped(next, bits)], carried].concat())
        };
        Ok(self
            .repetition(
                &types,
                &[&operands[..1], &operands[3..]].concat(),
                goes_on,
                step,
            )?
            .split_off(1))
    }

    pub(super) fn while_loop(&mut self, op: Op) -> Result<Vec<Id>> {
        let (start, types) = (self.lanes(&op.operands()), self.lane_types(&op.operands())?);
        let region = |e: &mut Self, at, state: &[Id]| {
            e.define(&op.body(at).args(), state);
            e.block(op.body(at))
        };
        let goes_on = |e: &mut Self, state: &[Id]| {
            region(e, 0, state).map(|passed| (passed[0], passed[1..].to_vec()))
        };
        self.repetition(&types, &start, goes_on, |e, state| region(e, 1, state))
    }

    /// Finds out whether the device has cut this thread's loops short, where the driver asks for
    /// that.
    ///
    /// Lavapipe counts the trips of all loops of a thread together. From 65,535 on it leaves every
    /// loop after one trip, so one more loop at the end shows it.
    pub(super) fn probe_loops(&mut self, first_word: Id, fault: Id) -> Result<()> {
        let (bool, word, long) = (self.w.bool(), self.w.int(32), self.w.int(64));
        let [zero, one, half] = [0, 1, 32].map(|value| self.w.u32(value));
        let code = self.fault_code();
        let probe = |e: &mut Self| {
            let trips = e.w.op(Code::ShiftRightLogical, long, &[first_word, half]);
            let trips = e.w.op(Code::UConvert, word, &[trips]);
            let goes_on = |e: &mut Self, state: &[Id]| {
                Ok((
                    e.w.op(Code::ULessThan, bool, &[state[0], trips]),
                    state.to_vec(),
                ))
            };
            let step =
                |e: &mut Self, state: &[Id]| Ok(vec![e.w.op(Code::IAdd, word, &[state[0], one])]);
            let (made, due) = (
                e.repetition(&[word], &[zero], goes_on, step)?[0],
                e.w.u32(vulkan::PROBE_TRIPS),
            );
            let cut_short = e.w.op(Code::INotEqual, bool, &[made, due]);
            e.only_if(cut_short, |e| {
                e.store_word(fault, code);
                Ok(())
            })
        };
        let asked = self.w.op(Code::INotEqual, bool, &[code, zero]);
        self.only_if(asked, probe)
    }

    /// The specialisation constant that numbers the kernel on lavapipe, and is zero on any other
    /// device.
    pub(super) fn fault_code(&mut self) -> Id {
        *self.fault_code.get_or_insert_with(|| {
            let word = self.w.int(32);
            let code = self.w.constant(Code::SpecConstant, word, &[0]);
            self.w
                .decorate(code, Decoration::SpecId, &[vulkan::FAULT_CODE]);
            code
        })
    }

    fn only_if(
        &mut self,
        condition: Id,
        mut then: impl FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        self.selection(condition, &[], |e, side| {
            if side == 0 { then(e) } else { Ok(()) }.map(|()| Vec::new())
        })
        .map(drop)
    }

    /// `write` gets 0 for the side on which `condition` holds and 1 for the other, and gives values
    /// of `types`.
    fn selection(
        &mut self,
        condition: Id,
        types: &[Id],
        mut write: impl FnMut(&mut Self, usize) -> Result<Vec<Id>>,
    ) -> Result<Vec<Id>> {
        let [then, otherwise, merge] = [(); 3].map(|()| self.w.id());
        self.w.code.put(
            Code::SelectionMerge,
            &[merge, SelectionControl::NONE.bits()],
        );
        self.w
            .code
            .put(Code::BranchConditional, &[condition, then, otherwise]);
        let mut sides = Vec::new();
        for (side, label) in [then, otherwise].into_iter().enumerate() {
            self.begin_block(label);
            sides.push((write(self, side)?, self.label));
            self.w.code.put(Code::Branch, &[merge]);
        }
        self.begin_block(merge);
        let phi = |(at, &ty): (usize, &Id)| {
            self.w.op(
                Code::Phi,
                ty,
                &[sides[0].0[at], sides[0].1, sides[1].0[at], sides[1].1],
            )
        };
        Ok(types.iter().enumerate().map(phi).collect())
    }

    /// A loop over a state of `types`. `goes_on` gives a condition, and the values that `step` gets
    /// if it holds and that are the results if not. `step` gives the next state.
    fn repetition(
        &mut self,
        types: &[Id],
        start: &[Id],
        goes_on: impl FnOnce(&mut Self, &[Id]) -> Result<(Id, Vec<Id>)>,
        step: impl FnOnce(&mut Self, &[Id]) -> Result<Vec<Id>>,
    ) -> Result<Vec<Id>> {
        self.has_loops = true;
        let (entry, [header, test, body, latch, merge]) =
            (self.label, [(); 5].map(|()| self.w.id()));
        self.w.code.put(Code::Branch, &[header]);
        self.begin_block(header);
        // Each phi's second value is filled in once the body has been written.
        let phi = |(&ty, &start): (&Id, &Id)| {
            (
                self.w.op(Code::Phi, ty, &[start, entry, 0, latch]),
                self.w.code.0.len() - 2,
            )
        };
        let (state, gaps): (Vec<_>, Vec<_>) = types.iter().zip(start).map(phi).unzip();
        self.w
            .code
            .put(Code::LoopMerge, &[merge, latch, LoopControl::NONE.bits()]);
        self.w.code.put(Code::Branch, &[test]);

        self.begin_block(test);
        let (condition, passed) = goes_on(self, &state)?;
        self.w
            .code
            .put(Code::BranchConditional, &[condition, body, merge]);
        self.begin_block(body);
        for ((gap, next), &ty) in gaps.into_iter().zip(step(self, &passed)?).zip(types) {
            // NVIDIA's driver crashes on a boolean from before the loop that only such a phi uses.
            self.w.code.0[gap] = self.w.op(Code::CopyObject, ty, &[next]);
        }
        self.w.code.put(Code::Branch, &[latch]);
        self.begin_block(latch);
        self.w.code.put(Code::Branch, &[header]);
        self.begin_block(merge);
        Ok(passed)
    }
}
