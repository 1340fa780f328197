//! How large the 64-bit integers of a program are likely to get, for a user who has asked for them
//! to be narrowed.
//!
//! It takes arguments, dynamic sizes and numbers of trips to be moderate. `ranges` is the analysis
//! that takes nothing on trust.

use super::calls::{Functions, returned};
use super::is_constant;
use super::wide::{is_64_bit, operation};
use tenon_mlir::{Attr, Block, Dense, Map, Op, Set, Type, Value};

/// Stands for an argument or a dynamic size. The product of two such fits in 32 bits, and one with
/// a hash's multiplier does not.
const UNKNOWN: f64 = 32768.0;

/// The values that may be beyond what 32 bits hold.
pub(super) fn too_large(module: Op, functions: &Functions) -> Vec<Value> {
    let mut magnitudes = Magnitudes {
        functions,
        of: Map::default(),
        active: Vec::new(),
        walked: Set::default(),
    };
    for function in module.find_all("func.func") {
        if let Some(entry) = function.blocks().first() {
            magnitudes.function(function, &vec![UNKNOWN; entry.args().len()]);
        }
    }
    magnitudes
        .of
        .into_iter()
        .filter(|&(value, size)| size > largest(value.ty(), 32))
        .map(|(value, _)| value)
        .collect()
}

/// The largest integer of these elements' signedness in `bits` bits.
fn largest(ty: Type, bits: u32) -> f64 {
    let is_signed = !ty.element().is_unsigned() && !ty.element().is_bool();
    f64::from(bits - u32::from(is_signed)).exp2() - 1.0
}

struct Magnitudes<'a> {
    functions: &'a Functions,
    of: Map<Value, f64>,
    /// The functions that are being walked, so that recursion ends.
    active: Vec<Op>,
    walked: Set<Op>,
}

impl Magnitudes<'_> {
    /// Walks a function again only if an argument has grown.
    fn function(&mut self, function: Op, args: &[f64]) {
        let Some(entry) = function.blocks().first().copied() else {
            return;
        };
        let grew = self.raise_all(&entry.args(), args);
        let is_new = self.walked.insert(function);
        if (grew || is_new) && !self.active.contains(&function) {
            self.active.push(function);
            function
                .blocks()
                .into_iter()
                .for_each(|block| self.block(block, false));
            self.active.pop();
        }
    }

    /// In a block that `repeats`, a product may feed itself.
    fn block(&mut self, block: Block, repeats: bool) {
        for op in block.ops() {
            let operands = self.all(&op.operands());
            match operation(op) {
                "func.call" | "composite" => {
                    let Some(function) = self.functions.callee(op) else {
                        continue;
                    };
                    self.function(function, &operands);
                    returned(function)
                        .into_iter()
                        .for_each(|values| _ = self.raise_all(&op.results(), &self.all(&values)));
                }
                "while" => self.while_loop(op, operands),
                "optimization_barrier" => _ = self.raise_all(&op.results(), &operands),
                "if" | "case" => {
                    for block in op.blocks() {
                        self.block(block, repeats);
                        self.raise_all(&op.results(), &self.all(&block.yielded()));
                    }
                }
                _ => {
                    let mut size = self.result(op, &operands, repeats);
                    for block in op.blocks() {
                        self.raise_all(
                            &block.args(),
                            &vec![self.largest_of(&op.operands()); block.args().len()],
                        );
                        self.block(block, true);
                        size = size.max(self.largest_of(&block.yielded()));
                    }
                    self.raise_all(&op.results(), &vec![size; op.result_count()]);
                }
            }
        }
    }

    /// Walks one trip, from a state in which all that changes is equally large. What then gains as
    /// much again may double at every trip, and anything else gains no more in a later one.
    fn while_loop(&mut self, op: Op, mut state: Vec<f64>) {
        let (args, next) = (op.body(1).args(), op.body(1).yielded());
        let changing: Vec<_> = (0..args.len())
            .filter(|&at| is_64_bit(args[at]) && next[at] != args[at])
            .collect();
        let start = changing
            .iter()
            .map(|&at| state[at])
            .fold(4.0 * UNKNOWN, f64::max);
        changing.iter().for_each(|&at| state[at] = start);
        for block in op.blocks() {
            self.raise_all(&block.args(), &state);
            self.block(block, true);
        }

        // A large constant in the condition stands for the number of trips.
        let compared = op
            .body(0)
            .ops()
            .into_iter()
            .filter(|comparison| comparison.is("stablehlo.compare"))
            .flat_map(Op::operands);
        let limits = compared.filter_map(|value| {
            value
                .producer()
                .filter(|&bound| is_constant(bound))?
                .attr("value")
        });
        let trips = limits
            .map(of_constant)
            .filter(|limit| limit.is_finite())
            .fold(UNKNOWN, f64::max);
        for at in changing {
            let gain = (self.all(&next[at..=at])[0] - start).max(0.0);
            state[at] = if gain < start {
                start + gain * trips
            } else {
                f64::INFINITY
            };
        }
        self.raise_all(&op.results(), &state);
    }

    fn result(&self, op: Op, operands: &[f64], repeats: bool) -> f64 {
        if !op.results().into_iter().any(is_64_bit) {
            return 0.0;
        }
        let count = |value: Value| {
            value
                .ty()
                .shape()
                .into_iter()
                .map(|size| size.map_or(UNKNOWN, |size| size as f64))
                .product::<f64>()
        };
        let extent = |value: Value| {
            value
                .ty()
                .shape()
                .into_iter()
                .flatten()
                .max()
                .map_or(UNKNOWN, |size| size as f64)
        };
        let sums = || {
            op.nested()
                .into_iter()
                .any(|inner| inner.is("stablehlo.add") && is_64_bit(inner.result(0)))
        };
        match operation(op) {
            name if is_constant(op) || name == "constant_like" => {
                op.attr("value").map_or(0.0, of_constant)
            }
            "iota" | "dynamic_iota" => extent(op.result(0)),
            "convert" => operands[0],
            "add" | "subtract" => operands[0] + operands[1],
            "multiply" if repeats => f64::INFINITY,
            "multiply" => operands[0] * operands[1],
            "square" => operands[0] * operands[0],
            // No element of an operand is used twice for one element of the result.
            "dot" | "dot_general" | "ragged_dot" | "einsum" | "convolution" | "dynamic_conv" => {
                operands[0] * operands[1] * count(op.operand(0)).min(count(op.operand(1)))
            }
            "reduce" | "reduce_window" | "scatter" | "select_and_scatter" | "scan" if sums() => {
                operands
                    .iter()
                    .zip(op.operands())
                    .map(|(size, operand)| size * count(operand))
                    .sum()
            }
            _ => self.largest_of(&op.operands()),
        }
    }

    /// The magnitude of each value. A narrower integer may be as large as its type allows.
    fn all(&self, values: &[Value]) -> Vec<f64> {
        let by_type = |ty: Type| match ty.element().bits() {
            Some(bits @ ..64) if ty.element().is_integer() => largest(ty, bits),
            _ => 0.0,
        };
        values
            .iter()
            .map(|value| {
                self.of
                    .get(value)
                    .copied()
                    .unwrap_or_else(|| by_type(value.ty()))
            })
            .collect()
    }

    /// The largest magnitude of the 64-bit integers among `values`.
    fn largest_of(&self, values: &[Value]) -> f64 {
        values
            .iter()
            .filter_map(|value| self.of.get(value).copied())
            .fold(0.0, f64::max)
    }

    /// Gives whether any of them grew.
    fn raise_all(&mut self, values: &[Value], sizes: &[f64]) -> bool {
        let mut grew = false;
        for (&value, &size) in values
            .iter()
            .zip(sizes)
            .filter(|&(&value, _)| is_64_bit(value))
        {
            let known = self.of.entry(value).or_insert(0.0);
            grew |= size > *known;
            *known = known.max(size);
        }
        grew
    }
}

fn of_constant(value: Attr) -> f64 {
    let single = value
        .as_dense()
        .and_then(Dense::splat_value)
        .unwrap_or(value)
        .as_int();
    let ints = single
        .map(|int| vec![int])
        .or_else(|| value.as_dense()?.ints());
    let size = |int: i64| {
        if value.ty().element().is_unsigned() {
            int as u64
        } else {
            int.unsigned_abs()
        }
    };
    ints.map_or(f64::INFINITY, |ints| {
        ints.into_iter().map(size).max().unwrap_or(0) as f64
    })
}
