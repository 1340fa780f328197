//! Which 64-bit integers are proved to fit in 32 bits, for every argument, size and number of
//! trips.
//!
//! Each integer tensor gets an interval that holds all its elements. An argument may be anything
//! that its type holds, and so may the result of an op with no rule here, or of one whose exact
//! result would leave its type and wrap. What is left comes from constants, counters, comparisons
//! and narrower types: the positions of an arg-max, a causal mask's rows and columns, a loop's
//! counter, a count of booleans.

use super::calls::{Functions, is_public, returned};
use super::is_constant;
use super::wide::{is_64_bit, operation};
use crate::dialect::ComparisonDirection;
use crate::prepare::signature::defined_by;
use tenon_mlir::{Attr, Block, Dense, Map, Op, Type, Value};

/// A function is walked again when a call widens its arguments. After so many walks, they may be
/// anything.
const MOST_WALKS: usize = 4;

/// The values that are not proved to fit.
pub(super) fn unproved(module: Op, functions: &Functions) -> Vec<Value> {
    let mut ranges = Ranges {
        functions,
        known: Map::default(),
        walks: Map::default(),
        active: Vec::new(),
    };
    for function in module
        .find_all("func.func")
        .into_iter()
        .filter(|&function| is_public(function))
    {
        if let Some(entry) = function.blocks().first() {
            ranges.function(function, &anything(&entry.args()));
        }
    }
    let values = module
        .nested()
        .into_iter()
        .flat_map(defined_by)
        .filter(|&value| is_64_bit(value));
    values
        .filter(|&value| !Range::of_bits(value.ty(), 32).contains(ranges.get(value)))
        .collect()
}

/// The integers from `low` to `high`, both included.
#[derive(Clone, Copy, PartialEq)]
struct Range {
    low: i128,
    high: i128,
}

impl Range {
    fn of_number(number: i128) -> Self {
        Self {
            low: number,
            high: number,
        }
    }

    /// All that the elements of `ty` hold. Those that are not integers may convert to any integer.
    fn of_type(ty: Type) -> Self {
        Self::of_bits(
            ty,
            ty.element()
                .bits()
                .filter(|_| ty.element().is_integer())
                .unwrap_or(65),
        )
    }

    /// All that `bits` bits hold, with the signedness of the elements of `ty`.
    fn of_bits(ty: Type, bits: u32) -> Self {
        if ty.element().is_unsigned() || ty.element().is_bool() {
            Self {
                low: 0,
                high: (1 << bits) - 1,
            }
        } else {
            Self {
                low: -(1 << (bits - 1)),
                high: (1 << (bits - 1)) - 1,
            }
        }
    }

    fn contains(self, other: Self) -> bool {
        self.low <= other.low && other.high <= self.high
    }

    fn union(self, other: Self) -> Self {
        Self {
            low: self.low.min(other.low),
            high: self.high.max(other.high),
        }
    }

    /// The range of an operation that is monotonic in each operand, which is therefore extreme at a
    /// corner.
    fn corners(self, other: Self, operation: fn(i128, i128) -> i128) -> Self {
        let corners = [self.low, self.high]
            .into_iter()
            .flat_map(|x| [other.low, other.high].map(|y| operation(x, y)));
        corners
            .map(Self::of_number)
            .reduce(Self::union)
            .expect("there are four corners")
    }

    /// The smallest range around zero that holds it.
    fn symmetric(self) -> Self {
        let magnitude = self.low.abs().max(self.high.abs());
        Self {
            low: -magnitude,
            high: magnitude,
        }
    }
}

/// Whether the elements of `ty` are integers, and not booleans, of which nothing is noted.
fn is_number(ty: Type) -> bool {
    ty.element().is_integer() && !ty.element().is_bool()
}

fn anything(values: &[Value]) -> Vec<Range> {
    values
        .iter()
        .map(|value| Range::of_type(value.ty()))
        .collect()
}

struct Ranges<'a> {
    functions: &'a Functions,
    /// For a value in a function, the union over all calls so far.
    known: Map<Value, Range>,
    walks: Map<Op, usize>,
    /// The functions that are being walked, so that recursion ends. The lowering refuses it.
    active: Vec<Op>,
}

impl Ranges<'_> {
    fn get(&self, value: Value) -> Range {
        self.known
            .get(&value)
            .copied()
            .unwrap_or_else(|| Range::of_type(value.ty()))
    }

    fn get_all(&self, values: &[Value]) -> Vec<Range> {
        values.iter().map(|&value| self.get(value)).collect()
    }

    /// Notes that each value may lie in its range. One that does not fit the type wraps, and may be
    /// anything.
    fn include(&mut self, values: &[Value], ranges: &[Range]) {
        for (&value, &range) in values
            .iter()
            .zip(ranges)
            .filter(|&(&value, _)| is_number(value.ty()))
        {
            let whole = Range::of_type(value.ty());
            let range = if whole.contains(range) { range } else { whole };
            self.known
                .entry(value)
                .and_modify(|known| *known = known.union(range))
                .or_insert(range);
        }
    }

    fn function(&mut self, function: Op, arguments: &[Range]) {
        let (parameters, walks) = (
            function.body(0).args(),
            self.walks.get(&function).copied().unwrap_or(0),
        );
        let before = self.get_all(&parameters);
        self.include(&parameters, arguments);
        if (walks > 0 && self.get_all(&parameters) == before) || self.active.contains(&function) {
            return;
        }
        if walks >= MOST_WALKS {
            self.include(&parameters, &anything(&parameters));
        }
        self.walks.insert(function, walks + 1);
        self.active.push(function);
        function
            .blocks()
            .into_iter()
            .for_each(|block| self.block(block));
        self.active.pop();
    }

    fn block(&mut self, block: Block) {
        for op in block.ops() {
            let operands = self.get_all(&op.operands());
            match (operation(op), self.functions.callee(op)) {
                ("func.call" | "composite", Some(function)) => {
                    self.function(function, &operands);
                    for values in returned(function) {
                        self.include(&op.results(), &self.get_all(&values));
                    }
                }
                ("while", _) => self.while_loop(op),
                ("if" | "case", _) => {
                    for branch in op.blocks() {
                        self.block(branch);
                        self.include(&op.results(), &self.get_all(&branch.yielded()));
                    }
                }
                ("optimization_barrier", _) => self.include(&op.results(), &operands),
                ("sort", _) => {
                    let pairs: Vec<_> = operands.iter().flat_map(|&range| [range; 2]).collect();
                    self.region(op.body(0), &pairs);
                    self.include(&op.results(), &operands);
                }
                ("reduce" | "reduce_window", _) => self.reduction(op, &operands),
                _ => {
                    // Nothing is known of what is in any other region.
                    op.blocks()
                        .into_iter()
                        .for_each(|body| self.region(body, &anything(&body.args())));
                    let is_integer = op.result_count() == 1 && is_number(op.result(0).ty());
                    let range = if is_integer {
                        result(op, &operands)
                    } else {
                        None
                    };
                    self.include(
                        &op.results(),
                        &range.map_or_else(|| anything(&op.results()), |range| vec![range]),
                    );
                }
            }
        }
    }

    fn region(&mut self, body: Block, arguments: &[Range]) {
        self.include(&body.args(), arguments);
        self.block(body);
    }

    /// What a loop leaves alone keeps its range, a counter stops at its limit, and all else may be
    /// anything.
    fn while_loop(&mut self, op: Op) {
        let carried = |position: usize| match op.operand(position) {
            init if is_unchanged(op, position) => self.get(init),
            init => self
                .counter(op, position)
                .unwrap_or_else(|| Range::of_type(init.ty())),
        };
        let state: Vec<_> = (0..op.operand_count()).map(carried).collect();
        op.blocks()
            .into_iter()
            .for_each(|body| self.region(body, &state));
        self.include(&op.results(), &state);
    }

    /// The range of what the loop carries at `position`, if it has the form
    /// `while i < limit: i += step`.
    fn counter(&self, op: Op, position: usize) -> Option<Range> {
        let (condition, body) = (op.body(0), op.body(1));
        let test = condition.yielded()[0].produced_by("stablehlo.compare")?;
        let increment = body.yielded()[position].produced_by("stablehlo.add")?;
        let is_counter = ComparisonDirection::of(test).ok()? == ComparisonDirection::Lt
            && test.operand(0) == condition.arg(position)
            && increment.operand(0) == body.arg(position);
        if !is_counter {
            return None;
        }
        let (limit, step) = (
            self.invariant(op, test.operand(1))?,
            self.invariant(op, increment.operand(1))?,
        );
        let start = self.get(op.operand(position));
        (step.low >= 0).then(|| Range {
            low: start.low,
            high: start.high.max(limit.high - 1 + step.high),
        })
    }

    /// The range of a value that is the same at every trip of a loop.
    fn invariant(&self, op: Op, value: Value) -> Option<Range> {
        match value.producer() {
            _ if !op.encloses(value) => Some(self.get(value)),
            Some(producer) => {
                is_constant(producer).then(|| of_constant(producer.attr("value")?))?
            }
            None => {
                is_unchanged(op, value.position()).then(|| self.get(op.operand(value.position())))
            }
        }
    }

    /// The operands are an input for each result, and then as many initial values.
    fn reduction(&mut self, op: Op, operands: &[Range]) {
        let (body, (inputs, inits)) = (op.body(0), operands.split_at(op.result_count()));
        let mut steps = op.nested();
        steps.retain(|step| step.result_types().into_iter().any(is_number));
        let integers = (0..inputs.len()).filter(|&at| is_number(op.result(at).ty()));
        let elements = integers
            .map(|at| inputs[at].union(inits[at]))
            .reduce(Range::union);

        let accumulator = if op.captures().into_iter().any(|value| is_number(value.ty())) {
            None
        } else if steps
            .iter()
            .all(|&step| matches!(operation(step), "select" | "maximum" | "minimum"))
        {
            // Each integer is one of the elements, as the positions of an arg-max are.
            elements
        } else if let [sum] = body.inner_ops()[..]
            && sum.is("stablehlo.add")
            && sum.operands() == body.args()
        {
            let terms = most_terms(op).map(|count| Range {
                low: 0,
                high: count + 1,
            });
            elements
                .zip(terms)
                .map(|(elements, terms)| elements.corners(terms, i128::saturating_mul))
        } else {
            None
        };
        let all = |values: &[Value]| {
            accumulator.map_or_else(|| anything(values), |range| vec![range; values.len()])
        };
        self.region(body, &all(&body.args()));
        self.include(&op.results(), &all(&op.results()));
    }
}

fn is_unchanged(while_loop: Op, position: usize) -> bool {
    while_loop.body(1).yielded()[position] == while_loop.body(1).arg(position)
}

/// The most elements that a reduction combines into one result.
fn most_terms(op: Op) -> Option<i128> {
    /// So many terms of 64 bits still sum within an `i128`.
    const MAX_TERMS: i128 = 1 << 62;
    let sizes = match op.attr("window_dimensions") {
        Some(window) => window.as_ints()?,
        None => op.operand(0).ty().static_shape()?,
    };
    sizes.into_iter().try_fold(1i128, |count, size| {
        count
            .checked_mul(size.max(1).into())
            .filter(|&count| count < MAX_TERMS)
    })
}

/// The exact range of an op's one result, if there is a rule for it.
fn result(op: Op, operands: &[Range]) -> Option<Range> {
    let union = |ranges: &[Range]| ranges.iter().copied().reduce(Range::union);
    Some(match (operation(op), operands) {
        (name, _) if is_constant(op) || name == "constant_like" => of_constant(op.attr("value")?)?,
        ("iota", _) => Range {
            low: 0,
            high: op.result(0).ty().static_shape()?.into_iter().max()?.into(),
        },
        ("dynamic_iota", [sizes]) => Range {
            low: 0,
            high: sizes.high.max(0),
        },
        ("add", &[x, y]) => x.corners(y, i128::saturating_add),
        ("subtract", &[x, y]) => x.corners(y, i128::saturating_sub),
        ("multiply", &[x, y]) => x.corners(y, i128::saturating_mul),
        ("maximum", &[x, y]) => x.corners(y, i128::max),
        ("minimum", &[x, y]) => x.corners(y, i128::min),
        ("clamp", &[low, x, high]) => x.corners(low, i128::max).corners(high, i128::min),
        ("negate" | "abs" | "sign", &[x]) => x.symmetric(),
        ("divide", &[x, y]) if y.low > 0 => x.corners(y, i128::saturating_div),
        ("remainder", &[x, _]) => x.union(Range::of_number(0)),
        ("select", [_, choices @ ..]) | ("concatenate", choices) => union(choices)?,
        ("pad" | "dynamic_pad" | "dynamic_update_slice", &[x, y, ..]) => x.union(y),
        (name, &[x, ..]) if KEEP_ELEMENTS.contains(&name) => x,
        _ => return None,
    })
}

/// The ops whose elements are among those of their first operand.
const KEEP_ELEMENTS: [&str; 14] = [
    "broadcast",
    "broadcast_in_dim",
    "convert",
    "dynamic_broadcast_in_dim",
    "dynamic_gather",
    "dynamic_reshape",
    "dynamic_slice",
    "gather",
    "real_dynamic_slice",
    "reshape",
    "reverse",
    "slice",
    "torch_index_select",
    "transpose",
];

/// A narrow constant of many numbers, such as a weight, is not worth reading.
fn of_constant(value: Attr) -> Option<Range> {
    let element = value.ty().element();
    if !is_number(element) {
        return None;
    }
    let single = value
        .as_dense()
        .and_then(Dense::splat_value)
        .unwrap_or(value)
        .as_int();
    let numbers = single.map(|number| vec![number]).or_else(|| {
        value
            .as_dense()
            .filter(|_| element.bits() == Some(64))?
            .ints()
    });
    // Whichever way the bits were extended, this is the number in the type's own range.
    let whole = Range::of_type(element);
    let number = |bits: i64| {
        (i128::from(bits) - whole.low).rem_euclid(whole.high - whole.low + 1) + whole.low
    };
    numbers?
        .into_iter()
        .map(|bits| Range::of_number(number(bits)))
        .reduce(Range::union)
}
