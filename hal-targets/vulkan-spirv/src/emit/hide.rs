//! Hiding from lavapipe what it would simplify wrongly.
//!
//! Whatever it is told about signed zeros and NaN, lavapipe takes `x * 0` to be 0, `x + 0` to be
//! `x`, and `x - x` to be 0. It does so after it has unrolled loops and folded constants, so the
//! zero need not be in the kernel's text: a converted loop counter will do. So no float may look
//! constant to it. Every float that is not loaded or computed from other floats, which leaves
//! constants and conversions from integers, has its bits xored with a zero that is only known at
//! run time. The second operand of a subtraction is xored with another such zero, so that it never
//! looks like the first.
//!
//! The zeros are the workgroup's y and z, since every dispatch runs along x alone. On any other
//! device a specialisation constant makes them plain zeros, and the device's compiler removes all
//! of this.

use super::{Emitter, Id};
use spirv::{BuiltIn, Op as Code};

/// Which of the two zeros hides a float.
#[derive(Clone, Copy)]
pub enum Disguise {
    NotConstant,
    NotTheMinuend,
}

impl Emitter {
    /// Computes the two zeros, at the start of a function.
    pub(super) fn load_run_time_zeros(&mut self) {
        let (bool, word, zero) = (self.w.bool(), self.w.int(32), self.w.u32(0));
        let code = self.fault_code();
        let is_lavapipe = self.w.op(Code::INotEqual, bool, &[code, zero]);
        self.run_time_zeros = [1, 2].map(|axis| {
            let position = self.built_in_along(BuiltIn::WorkgroupId, axis);
            self.w
                .op(Code::Select, word, &[is_lavapipe, position, zero])
        });
    }

    /// The same float, of 32 or 64 `bits`.
    pub(super) fn hidden(&mut self, float: Id, bits: u32, disguise: Disguise) -> Id {
        let (integer, ty) = (self.w.int(bits), self.w.float(bits));
        let mut zero = self.run_time_zeros[disguise as usize];
        if bits == 64 {
            zero = self.w.op(Code::UConvert, integer, &[zero]);
        }
        let pattern = self.w.op(Code::Bitcast, integer, &[float]);
        let pattern = self.w.op(Code::BitwiseXor, integer, &[pattern, zero]);
        self.w.op(Code::Bitcast, ty, &[pattern])
    }
}
