//! The least and the greatest value of each index in a function, by interval arithmetic.
//!
//! A thread's number is in `0..=255`, so `thread * 4 + 3` is in `3..=1023`. An op that is not known
//! here, or whose result could wrap, may give any value. So a range is never too small.

use tenon_mlir::{Map, Op, Value};

/// Both ends belong to it.
pub type Range = (i128, i128);

const ANY: Range = (i64::MIN as i128, i64::MAX as i128);

/// Far above the 128 that Vulkan allows.
const MAX_SUBGROUP: i128 = 1 << 10;

pub struct Ranges(Map<Value, Range>);

impl Ranges {
    /// `ops` are those of a function, each before its users, and `known` are ranges of its
    /// arguments.
    pub fn find(ops: &[Op], known: impl IntoIterator<Item = (Value, Range)>) -> Self {
        let mut ranges = Self(known.into_iter().collect());
        for &op in ops {
            if op.is("scf.for") && op.attr("unsignedCmp").is_none() {
                let [start, end, step] = [0, 1, 2].map(|at| ranges.of(op.operand(at)));
                // The counter is also stepped once beyond its last value.
                ranges.0.insert(
                    op.body(0).arg(0),
                    (start.0, end.1.max(start.1) - 1 + step.1.max(1)),
                );
            } else if op.result_count() == 1 && op.result(0).ty().is_index() {
                let range = ranges
                    .of_result(op)
                    .filter(|range| ANY.0 <= range.0 && range.1 <= ANY.1);
                ranges.0.extend(range.map(|range| (op.result(0), range)));
            }
        }
        ranges
    }

    pub fn of(&self, index: Value) -> Range {
        self.0.get(&index).copied().unwrap_or(ANY)
    }

    /// Whether an `i32` holds every value of an index.
    pub fn fits(&self, index: Value) -> bool {
        let (low, high) = self.of(index);
        i32::try_from(low).and(i32::try_from(high)).is_ok()
    }

    fn of_result(&self, op: Op) -> Option<Range> {
        let name = op.name().strip_prefix("arith.").unwrap_or(op.name());
        match name {
            "constant" => {
                return op
                    .result(0)
                    .constant_int()
                    .map(|value| (value.into(), value.into()));
            }
            "gpu.subgroup_size" => return Some((1, MAX_SUBGROUP)),
            "index_cast" => {
                return op
                    .operand(0)
                    .ty()
                    .bits()
                    .map(|bits| (-1 << (bits - 1), (1 << (bits - 1)) - 1));
            }
            "index_castui" => return op.operand(0).ty().bits().map(|bits| (0, (1 << bits) - 1)),
            _ if op.operand_count() < 2 => return None,
            _ => {}
        }
        // The last two operands are in `a..=b` and `c..=d`.
        let [(a, b), (c, d)] = [2, 1].map(|back| self.of(op.operand(op.operand_count() - back)));
        let is_natural = a >= 0 && c >= 0;
        Some(match name {
            "addi" => (a + c, b + d),
            "subi" => match remainder(op) {
                Some((_, divisor)) if a >= 0 && self.of(divisor).0 > 0 => {
                    (0, b.min(self.of(divisor).1 - 1))
                }
                _ => (a - d, b - c),
            },
            "muli" => {
                let corners = [a * c, a * d, b * c, b * d];
                (corners.into_iter().min()?, corners.into_iter().max()?)
            }
            "select" => (a.min(c), b.max(d)),
            "minsi" => (a.min(c), b.min(d)),
            "minui" if c >= 0 => (0, d),
            "maxsi" => (a.max(c), b.max(d)),
            "divsi" | "divui" if a >= 0 && c > 0 => (a / d, b / c),
            "remsi" | "remui" if a >= 0 && c > 0 => (0, b.min(d - 1)),
            "shrsi" if c >= 0 && d < 64 => ((a >> c).min(a >> d), (b >> c).max(b >> d)),
            "shrui" if is_natural && d < 64 => (a >> d, b >> c),
            "shli" if is_natural && d < 64 => (a << c, b << d),
            "andi" if is_natural => (0, b.min(d)),
            "andi" if a >= 0 => (0, b),
            "andi" if c >= 0 => (0, d),
            "xori" if is_sign_of(op.operand(1), op.operand(0)) => (0, b.max(!a)),
            "andi" | "ori" | "xori" => {
                let all = (b.max(d).max(!a).max(!c).max(0) as u128 + 1).next_power_of_two() as i128;
                (if is_natural { 0 } else { -all }, all - 1)
            }
            _ => return None,
        })
    }
}

/// `x` and `d`, if an op is `x - x / d * d` on unsigned numbers.
pub fn remainder(op: Op) -> Option<(Value, Value)> {
    let product = op
        .is("arith.subi")
        .then(|| op.operand(1))?
        .produced_by("arith.muli")?;
    let both = [op.operand(0), product.operand(1)];
    (product.operand(0).produced_by("arith.divui")?.operands() == both).then_some(both.into())
}

fn is_sign_of(sign: Value, x: Value) -> bool {
    sign.produced_by("arith.shrsi")
        .is_some_and(|op| op.operand(0) == x && op.operand(1).constant_int() == Some(63))
}
