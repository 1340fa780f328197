//! The ops of `arith` and `math`, one lane at a time.

use super::hide::Disguise;
use super::{Emitter, Id, held_bits, lane_count, unsupported, width};
use spirv::{Decoration, GlslStd450Op as Glsl, Op as Code};
use tenon_plugin::mlir::{Dense, FloatPredicate, IntPredicate, Op, Predicate, Result, Value};

/// In the order of [`IntPredicate`].
const INTEGER_COMPARISONS: [Code; 10] = [
    Code::IEqual,
    Code::INotEqual,
    Code::SLessThan,
    Code::SLessThanEqual,
    Code::SGreaterThan,
    Code::SGreaterThanEqual,
    Code::ULessThan,
    Code::ULessThanEqual,
    Code::UGreaterThan,
    Code::UGreaterThanEqual,
];

impl Emitter {
    pub(super) fn constant(&mut self, op: Op) -> Result<Vec<Id>> {
        let (result, value) = (
            op.result(0),
            op.attr("value").ok_or_else(|| unsupported(op))?,
        );
        let (ty, bits) = (self.held_type(result)?, width(result.ty()));
        let patterns: Vec<u64> = match value.as_int().or(value.as_bool().map(i64::from)) {
            Some(integer) => vec![integer as u64],
            // Through its bytes, which keep the bits of a NaN.
            None => {
                let dense = value
                    .as_dense()
                    .unwrap_or_else(|| Dense::splat(result.ty().vector(1), value));
                let bytes = dense.expanded_bytes();
                let read = |bytes: &[u8]| {
                    bytes
                        .iter()
                        .rev()
                        .fold(0, |bits, &byte| bits << 8 | u64::from(byte))
                };
                bytes
                    .chunks(bytes.len() / lane_count(result))
                    .map(read)
                    .collect()
            }
        };
        let constant = |pattern: u64| match bits {
            1 => self.truth(pattern & 1 == 1),
            _ if result.ty().element().is_float() => {
                let float = self.w.number(ty, bits, pattern);
                self.hidden(float, bits, Disguise::NotConstant)
            }
            _ => self.w.number(ty, held_bits(bits), pattern & mask(bits)),
        };
        Ok(patterns.into_iter().map(constant).collect())
    }

    pub(super) fn truth(&mut self, value: bool) -> Id {
        let ty = self.w.bool();
        self.w.constant(
            if value {
                Code::ConstantTrue
            } else {
                Code::ConstantFalse
            },
            ty,
            &[],
        )
    }

    pub(super) fn arithmetic(&mut self, op: Op, operands: &[Id]) -> Result<Id> {
        let ty = self.held_type(op.result(0))?;
        let (from, to) = (width(op.operand(0).ty()), width(op.result(0).ty()));
        let (_, name) = op.name().split_once('.').unwrap_or_default();
        Ok(match name {
            "addf" => self.rounded(Code::FAdd, ty, operands),
            "subf" => {
                let subtrahend = self.hidden(operands[1], to, Disguise::NotTheMinuend);
                self.rounded(Code::FSub, ty, &[operands[0], subtrahend])
            }
            "mulf" => self.rounded(Code::FMul, ty, operands),
            "divf" => self.rounded(Code::FDiv, ty, operands),
            "fma" => {
                let result = self.w.glsl(Glsl::Fma, ty, operands);
                self.w.decorate(result, Decoration::NoContraction, &[]);
                result
            }
            "sqrt" => self.w.glsl(Glsl::Sqrt, ty, operands),
            "floor" => self.w.glsl(Glsl::Floor, ty, operands),
            "ceil" => self.w.glsl(Glsl::Ceil, ty, operands),
            "trunc" => self.w.glsl(Glsl::Trunc, ty, operands),
            "roundeven" => self.w.glsl(Glsl::RoundEven, ty, operands),
            "cmpf" if let Some(predicate) = FloatPredicate::of(op) => {
                self.compare_floats(predicate, operands)
            }
            "cmpi" if let Some(predicate) = IntPredicate::of(op) => {
                let operands =
                    [0, 1].map(|at| self.extended(operands[at], from, predicate.is_signed()));
                self.w
                    .op(INTEGER_COMPARISONS[predicate as usize], ty, &operands)
            }
            "select" => self.w.op(Code::Select, ty, operands),
            "bitcast" if op.operand(0).ty() == op.result(0).ty() => operands[0],
            "bitcast" if op.result(0).ty().element().is_float() => {
                let float = self.w.op(Code::Bitcast, ty, operands);
                self.hidden(float, to, Disguise::NotConstant)
            }
            "bitcast" if to == 64 && op.operand(0).ty().element().is_float() => {
                self.opaque_bits(operands[0])
            }
            "bitcast" => self.w.op(Code::Bitcast, ty, operands),
            "extf" | "truncf" => self.rounded(Code::FConvert, ty, operands),
            "sitofp" | "uitofp" => {
                let integer = self.extended(operands[0], from, name == "sitofp");
                let code = if name == "sitofp" {
                    Code::ConvertSToF
                } else {
                    Code::ConvertUToF
                };
                let float = self.rounded(code, ty, &[integer]);
                self.hidden(float, to, Disguise::NotConstant)
            }
            "fptosi" | "fptoui" => {
                let held = self.w.int(held_bits(to));
                let code = if name == "fptosi" {
                    Code::ConvertFToS
                } else {
                    Code::ConvertFToU
                };
                let integer = self.rounded(code, held, operands);
                self.wrapped(integer, to)
            }
            "extsi" if to == 64 && from <= 32 => self.with_sign_word(operands[0], from),
            "extsi" | "index_cast" => self.resized(operands[0], from, to, true),
            "trunci" if from > 32 && to <= 32 => {
                let low = self.resized(operands[0], from, 32, false);
                let low = self.opaque(low, 32);
                self.wrapped(low, to)
            }
            "extui" | "index_castui" | "trunci" => self.resized(operands[0], from, to, false),
            "andi" if to == 1 => self.w.op(Code::LogicalAnd, ty, operands),
            "ori" if to == 1 => self.w.op(Code::LogicalOr, ty, operands),
            "xori" if to == 1 => self.w.op(Code::LogicalNotEqual, ty, operands),
            _ => {
                let result = self.integer(name, to, operands);
                let mut result = result.ok_or_else(|| unsupported(op))?;
                if must_hide(op, to) {
                    result = self.opaque(result, held_bits(to));
                }
                self.wrapped(result, to)
            }
        })
    }

    /// An op on floats that the device may neither fuse nor reorder.
    fn rounded(&mut self, code: Code, ty: Id, operands: &[Id]) -> Id {
        let result = self.w.op(code, ty, operands);
        self.w.decorate(result, Decoration::NoContraction, &[]);
        result
    }

    fn compare_floats(&mut self, predicate: FloatPredicate, operands: &[Id]) -> Id {
        use FloatPredicate as P;
        let ty = self.w.bool();
        let code = match predicate {
            P::Oeq => Code::FOrdEqual,
            P::Ogt => Code::FOrdGreaterThan,
            P::Oge => Code::FOrdGreaterThanEqual,
            P::Olt => Code::FOrdLessThan,
            P::Ole => Code::FOrdLessThanEqual,
            P::One => Code::FOrdNotEqual,
            P::Ueq => Code::FUnordEqual,
            P::Ugt => Code::FUnordGreaterThan,
            P::Uge => Code::FUnordGreaterThanEqual,
            P::Ult => Code::FUnordLessThan,
            P::Ule => Code::FUnordLessThanEqual,
            P::Une => Code::FUnordNotEqual,
            P::Ord | P::Uno => {
                let each = [0, 1].map(|at| self.w.op(Code::IsNan, ty, &[operands[at]]));
                let unordered = self.w.op(Code::LogicalOr, ty, &each);
                return if predicate == P::Uno {
                    unordered
                } else {
                    self.w.op(Code::LogicalNot, ty, &[unordered])
                };
            }
            P::False | P::True => return self.truth(predicate == P::True),
        };
        self.w.op(code, ty, operands)
    }

    /// An op whose operands are integers of `bits`. Its result has yet to be wrapped to those.
    fn integer(&mut self, name: &str, bits: u32, operands: &[Id]) -> Option<Id> {
        let (signed, ty) = (name.ends_with("si"), self.w.int(held_bits(bits)));
        let x: Vec<_> = operands
            .iter()
            .map(|&operand| self.extended(operand, bits, signed))
            .collect();
        Some(match name {
            "addi" => self.w.op(Code::IAdd, ty, &x),
            "subi" => self.w.op(Code::ISub, ty, &x),
            "muli" => self.w.op(Code::IMul, ty, &x),
            "divsi" => self.w.op(Code::SDiv, ty, &x),
            "divui" => self.w.op(Code::UDiv, ty, &x),
            "remui" => self.w.op(Code::UMod, ty, &x),
            "andi" => self.w.op(Code::BitwiseAnd, ty, &x),
            "ori" => self.w.op(Code::BitwiseOr, ty, &x),
            "xori" => self.w.op(Code::BitwiseXor, ty, &x),
            "shli" => self.w.op(Code::ShiftLeftLogical, ty, &x),
            "shrsi" => self.w.op(Code::ShiftRightArithmetic, ty, &x),
            "shrui" => self.w.op(Code::ShiftRightLogical, ty, &x),
            "minsi" => self.w.glsl(Glsl::SMin, ty, &x),
            "maxsi" => self.w.glsl(Glsl::SMax, ty, &x),
            "minui" => self.w.glsl(Glsl::UMin, ty, &x),
            "maxui" => self.w.glsl(Glsl::UMax, ty, &x),
            "absi" => self.w.glsl(Glsl::SAbs, ty, &x),
            "ctpop" if bits == 32 => self.w.op(Code::BitCount, ty, &x),
            // Both searches give -1 for zero.
            "ctlz" if bits == 32 => {
                let operands = [self.w.u32(31), self.w.glsl(Glsl::FindUMsb, ty, &x)];
                self.w.op(Code::ISub, ty, &operands)
            }
            "cttz" if bits == 32 => {
                let operands = [self.w.u32(32), self.w.glsl(Glsl::FindILsb, ty, &x)];
                self.w.glsl(Glsl::UMin, ty, &operands)
            }
            _ => return None,
        })
    }

    pub(super) fn resized(&mut self, value: Id, from: u32, to: u32, signed: bool) -> Id {
        let mut value = self.extended(value, from, signed);
        if held_bits(from) != held_bits(to) {
            let ty = self.w.int(held_bits(to));
            value = self.w.op(
                if signed {
                    Code::SConvert
                } else {
                    Code::UConvert
                },
                ty,
                &[value],
            );
        }
        self.wrapped(value, to)
    }

    /// A narrower integer in 64 bits, made of its two words. Lavapipe 22.3 takes the result of
    /// `OpSConvert` to be `>= 0`.
    fn with_sign_word(&mut self, value: Id, bits: u32) -> Id {
        let (low, word, long) = (
            self.extended(value, bits, true),
            self.w.int(32),
            self.w.int(64),
        );
        let [sign, half] = [31, 32].map(|shift| self.w.u32(shift));
        let high = self.w.op(Code::ShiftRightArithmetic, word, &[low, sign]);
        let [low, high] = [low, high].map(|half| self.w.op(Code::UConvert, long, &[half]));
        let high = self.w.op(Code::ShiftLeftLogical, long, &[high, half]);
        self.w.op(Code::BitwiseOr, long, &[high, low])
    }

    /// The same number in all 32 or 64 bits.
    pub(super) fn extended(&mut self, value: Id, bits: u32, signed: bool) -> Id {
        let ty = self.w.int(held_bits(bits));
        if bits == 1 {
            let operands = [
                value,
                self.w.u32(if signed { u32::MAX } else { 1 }),
                self.w.u32(0),
            ];
            self.w.op(Code::Select, ty, &operands)
        } else if signed && bits != held_bits(bits) {
            let spare = self.w.u32(held_bits(bits) - bits);
            let high = self.w.op(Code::ShiftLeftLogical, ty, &[value, spare]);
            self.w.op(Code::ShiftRightArithmetic, ty, &[high, spare])
        } else {
            value
        }
    }

    /// The low `bits`, as an integer of that width is held.
    pub(super) fn wrapped(&mut self, value: Id, bits: u32) -> Id {
        if bits == held_bits(bits) {
            return value;
        }
        let (ty, mask) = (
            self.w.int(held_bits(bits)),
            self.w.integer(held_bits(bits), mask(bits)),
        );
        let low = self.w.op(Code::BitwiseAnd, ty, &[value, mask]);
        if bits > 1 {
            return low;
        }
        let ty = self.w.bool();
        self.w.op(Code::IEqual, ty, &[low, mask])
    }
}

/// Whether a device's compiler may not know how an integer of `bits` was made: see [`super::hide`].
fn must_hide(op: Op, bits: u32) -> bool {
    let is_minus_one = |it: &Value| it.constant().and_then(|it| it.as_int()) == Some(-1);
    match op.name() {
        "arith.andi" => bits > 32,
        "arith.subi" | "math.absi" => bits < 64,
        "arith.muli" => bits < 64 && op.operands().iter().any(is_minus_one),
        _ => false,
    }
}

fn mask(bits: u32) -> u64 {
    u64::MAX >> (64 - bits)
}
