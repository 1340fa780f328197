//! Which assertions follow from the earlier ones, and from how their numbers were computed.
//!
//! An assertion that stays in a loop keeps that on the host. Most of those are about a slice whose
//! start has been clamped, and hold at every step:
//!
//! ```text
//! assert n >= 1
//! while ...:
//!     start = min(max(i, 0), n - 1)
//!     assert 0 <= start
//!     assert start + 1 <= n
//! ```
//!
//! Integers wrap. So a sum or a cast is looked through only where the range of its operand shows
//! that it does not.

use std::cell::Cell;
use tenon_mlir::{Block, IntPredicate, Map, Op, Predicate, Set, Type, Value};

/// The most values that are looked at for one assertion.
const FUEL: u32 = 512;

/// What the assertions so far say, by the block that they stand in. It holds for the rest of that
/// block, and in the blocks under that.
#[derive(Default)]
pub struct Asserted {
    conditions: Set<(Block, Value)>,
    ranges: Map<(Block, Value), Range>,
}

impl Asserted {
    /// Whether an assertion follows from the earlier ones. If not, it is noted.
    pub fn is_implied(&mut self, op: Op) -> bool {
        let prover = Prover {
            asserted: self,
            blocks: op.ancestors().filter_map(Op::block).collect(),
            fuel: FUEL.into(),
        };
        let (condition, block) = (op.operand(0), prover.blocks[0]);
        if prover.holds(condition) {
            return true;
        }
        prover.fuel.set(FUEL);
        for (number, range) in prover.ranges_if(condition) {
            let known = self.ranges.entry((block, number)).or_insert(range);
            *known = known.within(range);
        }
        self.conditions.insert((block, condition));
        false
    }
}

/// The least and the most that an integer is, read as signed.
#[derive(Clone, Copy)]
struct Range {
    least: i128,
    most: i128,
}

impl Range {
    fn of_type(ty: Type) -> Self {
        let half = 1 << (ty.bits().unwrap_or(64) - 1);
        Self {
            least: -half,
            most: half - 1,
        }
    }

    fn within(self, other: Self) -> Self {
        Self {
            least: self.least.max(other.least),
            most: self.most.min(other.most),
        }
    }

    fn plus(self, offset: i128) -> Self {
        Self {
            least: self.least + offset,
            most: self.most + offset,
        }
    }

    fn fits(self, ty: Type) -> bool {
        let room = Self::of_type(ty);
        room.least <= self.least && self.most <= room.most
    }
}

/// An integer that is exactly `base + offset`.
#[derive(Clone, Copy)]
struct Sum {
    base: Value,
    offset: i128,
    /// That of the whole sum.
    range: Range,
}

impl Sum {
    fn plus(self, offset: i128) -> Self {
        Self {
            base: self.base,
            offset: self.offset + offset,
            range: self.range.plus(offset),
        }
    }
}

/// Reasons at the place of one assertion.
struct Prover<'a> {
    asserted: &'a Asserted,
    /// Its block, and those around it.
    blocks: Vec<Block>,
    fuel: Cell<u32>,
}

impl Prover<'_> {
    /// The op that makes `value`, while there is fuel.
    fn producer(&self, value: Value) -> Option<Op> {
        self.fuel.set(self.fuel.get().checked_sub(1)?);
        value.producer()
    }

    fn holds(&self, condition: Value) -> bool {
        let is_asserted = |&block: &Block| self.asserted.conditions.contains(&(block, condition));
        if condition.constant_int() == Some(1) || self.blocks.iter().any(is_asserted) {
            return true;
        }
        let Some(op) = self.producer(condition) else {
            return false;
        };
        match op.name() {
            "arith.andi" => op.operands().into_iter().all(|part| self.holds(part)),
            "arith.ori" => op.operands().into_iter().any(|part| self.holds(part)),
            _ => self.inequalities(op).is_some_and(|all| {
                (all.into_iter()).all(|[small, large]| self.is_at_most(small, large))
            }),
        }
    }

    /// The ranges that numbers have if `condition` holds.
    fn ranges_if(&self, condition: Value) -> Vec<(Value, Range)> {
        let Some(op) = self.producer(condition) else {
            return Vec::new();
        };
        if op.is("arith.andi") {
            let parts = op.operands().into_iter();
            return parts.flat_map(|part| self.ranges_if(part)).collect();
        }
        let narrowed = |[small, large]: [Sum; 2]| {
            let between = Range {
                least: small.range.least,
                most: large.range.most,
            };
            [small, large].map(|sum| (sum.base, between.plus(-sum.offset)))
        };
        let inequalities = self.inequalities(op).into_iter().flatten();
        let mut ranges: Vec<_> = inequalities.flat_map(narrowed).collect();
        // A size is not negative, so it is no less than its low bits are as a signed number.
        for (number, Range { least, .. }) in ranges.clone() {
            let size = (number.produced_by("arith.index_cast")).map(|cast| cast.operand(0));
            if let Some(size) = size.filter(|size| size.ty().is_index()) {
                let range = self.sum(size).range;
                ranges.extend((range.least >= 0).then_some((size, Range { least, ..range })));
            }
        }
        ranges
    }

    /// A comparison as pairs `small <= large`, which all hold if and only if it does.
    fn inequalities(&self, op: Op) -> Option<Vec<[Sum; 2]>> {
        use IntPredicate::*;
        let predicate = IntPredicate::of(op)?;
        // Constants of other widths are not read as signed numbers.
        (op.operand(0).ty().bits()).filter(|bits| (8..=64).contains(bits))?;
        let [left, right] = [0, 1].map(|at| self.sum(op.operand(at)));
        let are_natural = left.range.least >= 0 && right.range.least >= 0;
        match predicate {
            Eq => Some(vec![[left, right], [right, left]]),
            Ult | Ule | Ugt | Uge if !are_natural => None,
            Sle | Ule => Some(vec![[left, right]]),
            Slt | Ult => Some(vec![[left.plus(1), right]]),
            Sge | Uge => Some(vec![[right, left]]),
            Sgt | Ugt => Some(vec![[right.plus(1), left]]),
            Ne => None,
        }
    }

    fn is_at_most(&self, small: Sum, large: Sum) -> bool {
        if small.base == large.base {
            return small.offset <= large.offset;
        }
        let operands = |sum: Sum, name: &str| {
            let op = self.producer(sum.base).filter(|op| op.is(name))?;
            Some([0, 1].map(|at| self.sum(op.operand(at)).plus(sum.offset)))
        };
        small.range.most <= large.range.least
            || operands(small, "arith.minsi")
                .is_some_and(|both| both.iter().any(|&it| self.is_at_most(it, large)))
            || operands(small, "arith.maxsi")
                .is_some_and(|both| both.iter().all(|&it| self.is_at_most(it, large)))
            || operands(large, "arith.maxsi")
                .is_some_and(|both| both.iter().any(|&it| self.is_at_most(small, it)))
    }

    fn sum(&self, value: Value) -> Sum {
        let op = self.producer(value);
        let mut sum = op.and_then(|op| self.exact_sum(op)).unwrap_or_else(|| Sum {
            base: value,
            offset: 0,
            range: (op.and_then(|op| self.range(op))).unwrap_or(Range::of_type(value.ty())),
        });
        for &block in &self.blocks {
            if let Some(&asserted) = self.asserted.ranges.get(&(block, value)) {
                sum.range = sum.range.within(asserted);
            }
        }
        sum
    }

    /// The result of a cast, or of adding a constant, if that does not wrap.
    fn exact_sum(&self, op: Op) -> Option<Sum> {
        let offset = match op.name() {
            "arith.index_cast" | "arith.extsi" | "arith.trunci" => 0,
            "arith.addi" => op.operand(1).constant_int()?,
            _ => return None,
        };
        (op.operand(0).ty().bits()).filter(|bits| (8..=64).contains(bits))?;
        let sum = self.sum(op.operand(0)).plus(offset.into());
        sum.range.fits(op.result(0).ty()).then_some(sum)
    }

    /// The range of the result of any other op, where that says more than its type.
    fn range(&self, op: Op) -> Option<Range> {
        let either = |choose: fn(i128, i128) -> i128| {
            let [left, right] = [0, 1].map(|at| self.sum(op.operand(at)).range);
            Range {
                least: choose(left.least, right.least),
                most: choose(left.most, right.most),
            }
        };
        match op.name() {
            "arith.constant" => {
                let number = op.result(0).constant_int()?.into();
                Some(Range {
                    least: number,
                    most: number,
                })
            }
            // A tensor that an op makes has whatever size it is given, until that is asserted.
            "tensor.dim" if op.operand(0).producer().is_none_or(crate::is_control_flow) => {
                Some(Range {
                    least: 0,
                    most: i64::MAX.into(),
                })
            }
            "arith.minsi" => Some(either(i128::min)),
            "arith.maxsi" => Some(either(i128::max)),
            _ => None,
        }
    }
}
