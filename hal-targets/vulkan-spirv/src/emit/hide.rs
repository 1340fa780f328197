//! Hiding from a device's compiler what it would simplify wrongly.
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
//!
//! Some integers are [hidden](Emitter::opaque) on every device, since NVIDIA's driver 580 gets these
//! wrong once it knows them:
//!
//! | what it knows | what goes wrong | so this is hidden |
//! |---|---|---|
//! | The sign bit of an `f64` is changed | A NaN keeps its sign | The bits of an `f64` |
//! | A condition is the lowest of 64 bits | It may always hold | A mask of 64 bits, and a truncation from 64 |
//! | A number is negated | `max(max(a, -b), c)` loses the sign, and -32768 does not wrap | A difference, a magnitude, and a product by -1 |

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

    /// The same integer, held in 32 or 64 `bits`, of which no compiler knows that one is zero.
    pub(super) fn opaque(&mut self, integer: Id, bits: u32) -> Id {
        let (ty, zero) = (self.w.int(bits), self.unknown_zero(1, bits));
        // Two of `xor` would cancel.
        self.w.op(Code::BitwiseOr, ty, &[integer, zero])
    }

    /// The bits of an `f64`, of which no compiler knows any. They take the other zero, since
    /// `(x ^ z) & mask | z` is `x & mask | z`.
    pub(super) fn opaque_bits(&mut self, double: Id) -> Id {
        let (long, zero) = (self.w.int(64), self.unknown_zero(2, 64));
        let pattern = self.w.op(Code::Bitcast, long, &[double]);
        self.w.op(Code::BitwiseXor, long, &[pattern, zero])
    }

    /// The workgroup's number along an `axis` that no dispatch uses.
    fn unknown_zero(&mut self, axis: u32, bits: u32) -> Id {
        let (word, ty) = (self.w.int(32), self.w.int(bits));
        let mut zero = self.built_in_along(BuiltIn::WorkgroupId, axis);
        if bits == 64 {
            let pair = self.w.vector(word, 2);
            let zeros = self.w.op(Code::CompositeConstruct, pair, &[zero, zero]);
            zero = self.w.op(Code::Bitcast, ty, &[zeros]);
        }
        zero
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
