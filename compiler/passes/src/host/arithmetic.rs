//! Scalars on the host. A register holds an integer extended by its sign, an `i1` as 0 or 1, and a
//! float as its bits.

use super::instructions::Assembler;
use tenon_mlir::{Affine, Dense, IntPredicate, Op, Predicate, Type};
use tenon_module::{Operand, Operation};

/// Whether the host can run an op on scalars.
pub fn can_compute(op: Op) -> bool {
    let others = [
        "constant",
        "cmpi",
        "select",
        "bitcast",
        "extsi",
        "extui",
        "trunci",
        "index_cast",
        "index_castui",
        "minui",
        "maxui",
    ];
    match op.name().strip_prefix("arith.") {
        Some(name) => others.contains(&name) || operation(name).is_some(),
        None => op.is("tensor.dim") || (op.is("tensor.extract") && constant_offset(op).is_some()),
    }
}

/// The offset in bytes of the element that a `tensor.extract` reads, if it is known and in range.
pub fn constant_offset(op: Op) -> Option<i64> {
    let ty = op.operand(0).ty();
    let mut dims = op.operands().into_iter().skip(1).zip(ty.static_shape()?);
    let position = dims.try_fold(0, |flat, (index, size)| {
        Some(flat * size + index.constant_int().filter(|at| (0..size).contains(at))?)
    })?;
    Some(position * ty.element().bytes() as i64)
}

/// The instruction for an op of `arith`, and whether it takes its operands as unsigned.
fn operation(name: &str) -> Option<(Operation, bool)> {
    use Operation::*;
    Some(match name {
        "addi" => (Add, false),
        "subi" => (Subtract, false),
        "muli" => (Multiply, false),
        "divsi" => (Divide, false),
        "remsi" => (Remainder, false),
        "divui" => (DivideUnsigned, true),
        "remui" => (RemainderUnsigned, true),
        "minsi" => (Minimum, false),
        "maxsi" => (Maximum, false),
        "andi" => (And, true),
        "ori" => (Or, true),
        "xori" => (Xor, true),
        "shli" => (ShiftLeft, false),
        "shrsi" => (ShiftRight, false),
        "shrui" => (ShiftRightUnsigned, true),
        _ => return None,
    })
}

fn spare_bits(ty: Type) -> Operand {
    Operand::Constant(64 - i64::from(ty.bits().unwrap_or(64)))
}

impl Assembler<'_> {
    /// The result of an op of `arith` that [`can_compute`] accepts.
    pub(super) fn arithmetic(&mut self, op: Op) -> Option<Operand> {
        let name = op.name().strip_prefix("arith.")?;
        let ty = op.result(0).ty();
        let arg = |this: &mut Self, at: usize, unsigned| {
            this.extended(this.operand(op.operand(at)), op.operand(at).ty(), unsigned)
        };
        let raw = match name {
            "constant" => {
                let bytes = Dense::splat(ty.tensor(&[]), op.attr("value")?).bytes();
                Operand::Constant(
                    bytes
                        .iter()
                        .rev()
                        .fold(0, |bits, &byte| bits << 8 | i64::from(byte)),
                )
            }
            "bitcast" | "trunci" => self.operand(op.operand(0)),
            "extsi" | "index_cast" => arg(self, 0, false),
            "extui" | "index_castui" => arg(self, 0, true),
            "select" => {
                let [condition, then, otherwise] = [0, 1, 2].map(|at| self.operand(op.operand(at)));
                self.select(condition, then, otherwise)
            }
            "minui" | "maxui" => {
                let (left, right) = (arg(self, 0, true), arg(self, 1, true));
                let less = self.compute(Operation::LessUnsigned, left, right);
                if name == "minui" {
                    self.select(less, left, right)
                } else {
                    self.select(less, right, left)
                }
            }
            "cmpi" => {
                use IntPredicate::*;
                let predicate = IntPredicate::of(op)?;
                let (left, right) = (
                    arg(self, 0, predicate.is_unsigned()),
                    arg(self, 1, predicate.is_unsigned()),
                );
                let less = if predicate.is_unsigned() {
                    Operation::LessUnsigned
                } else {
                    Operation::Less
                };
                let truth = match predicate {
                    Eq | Ne => self.compute(Operation::Equal, left, right),
                    Slt | Sge | Ult | Uge => self.compute(less, left, right),
                    Sgt | Sle | Ugt | Ule => self.compute(less, right, left),
                };
                return Some(if matches!(predicate, Ne | Sge | Sle | Uge | Ule) {
                    self.compute(Operation::Xor, truth, Operand::Constant(1))
                } else {
                    truth
                });
            }
            _ => {
                let (operation, unsigned) = operation(name)?;
                let (left, right) = (arg(self, 0, unsigned), arg(self, 1, unsigned));
                self.compute(operation, left, right)
            }
        };
        Some(self.wrapped(raw, ty))
    }

    /// The low bits of `raw`, as a register holds a value of type `ty`.
    pub(super) fn wrapped(&mut self, raw: Operand, ty: Type) -> Operand {
        self.extend(raw, ty, ty.is_bool())
    }

    /// A register's value of type `ty`, as a signed or an unsigned number.
    fn extended(&mut self, value: Operand, ty: Type, unsigned: bool) -> Operand {
        if unsigned == ty.is_bool() {
            value
        } else {
            self.extend(value, ty, unsigned)
        }
    }

    fn extend(&mut self, raw: Operand, ty: Type, unsigned: bool) -> Operand {
        let high = self.compute(Operation::ShiftLeft, raw, spare_bits(ty));
        self.compute(
            if unsigned {
                Operation::ShiftRightUnsigned
            } else {
                Operation::ShiftRight
            },
            high,
            spare_bits(ty),
        )
    }

    fn select(&mut self, condition: Operand, then: Operand, otherwise: Operand) -> Operand {
        let difference = self.compute(Operation::Subtract, then, otherwise);
        let chosen = self.compute(Operation::Multiply, difference, condition);
        self.compute(Operation::Add, otherwise, chosen)
    }

    /// An expression of sizes whose symbols are `scalars`.
    pub(super) fn affine(&mut self, affine: &Affine, scalars: &[Operand]) -> Option<Operand> {
        let (left, right) = match affine {
            Affine::Constant(value) => return Some(Operand::Constant(*value)),
            Affine::Symbol(at) => return scalars.get(*at).copied(),
            Affine::Dim(_) => return None,
            Affine::Add(x, y)
            | Affine::Mul(x, y)
            | Affine::FloorDiv(x, y)
            | Affine::CeilDiv(x, y)
            | Affine::Mod(x, y) => (self.affine(x, scalars)?, self.affine(y, scalars)?),
        };
        Some(match affine {
            Affine::Add(..) => self.compute(Operation::Add, left, right),
            Affine::Mul(..) => self.compute(Operation::Multiply, left, right),
            _ => self.divide(affine, left, right),
        })
    }

    fn divide(&mut self, kind: &Affine, mut dividend: Operand, divisor: Operand) -> Operand {
        // A size of zero has no tiles, whatever the quotient.
        let divisor = self.compute(Operation::Maximum, divisor, Operand::Constant(1));
        if matches!(kind, Affine::CeilDiv(..)) {
            dividend = self.compute(Operation::Add, dividend, divisor);
            dividend = self.compute(Operation::Subtract, dividend, Operand::Constant(1));
        }
        // floor(x / d) = ~(~x / d) for a negative x.
        let sign = self.compute(Operation::ShiftRight, dividend, Operand::Constant(63));
        let positive = self.compute(Operation::Xor, dividend, sign);
        let quotient = self.compute(Operation::Divide, positive, divisor);
        let quotient = self.compute(Operation::Xor, quotient, sign);
        if !matches!(kind, Affine::Mod(..)) {
            return quotient;
        }
        let whole = self.compute(Operation::Multiply, quotient, divisor);
        self.compute(Operation::Subtract, dividend, whole)
    }
}
