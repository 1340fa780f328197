//! Which 64-bit integers must stay so.
//!
//! Values that an op relates must keep one type, so they form classes. A class stays wide if the
//! width of any member shows: in an op that sees the upper bits, or in a magnitude that 32 bits do
//! not hold.

use super::calls::{Functions, is_public, returned};
use super::{Narrowing, depends_on_format, magnitude, ranges};
use crate::prepare::signature::defined_by;
use tenon_mlir::{Map, Op, Set, TypeKind, Value};

pub(super) fn values(module: Op, functions: &Functions, narrowing: Narrowing) -> Set<Value> {
    let mut related = Map::<Value, Vec<Value>>::default();
    let is_proved = narrowing == Narrowing::Proved;
    let mut pending = if is_proved {
        ranges::unproved(module, functions)
    } else {
        magnitude::too_large(module, functions)
    };
    for op in module.nested() {
        // With a range for each value, the two sides of a conversion are judged apart.
        let groups = if is_proved && op.is("stablehlo.convert") {
            Vec::new()
        } else {
            groups(op, functions)
        };
        // A public function keeps its signature, so its other callers get what that declares.
        if is_proved && functions.callee(op).is_some_and(is_public) {
            pending.extend(op.results().into_iter().filter(|&value| is_64_bit(value)));
        }
        for group in groups {
            let group: Vec<_> = group
                .into_iter()
                .filter(|&value| is_64_bit(value))
                .collect();
            for pair in group.windows(2) {
                related.entry(pair[0]).or_default().push(pair[1]);
                related.entry(pair[1]).or_default().push(pair[0]);
            }
        }
        if shows_width(op, functions) {
            pending.extend(
                op.operands()
                    .into_iter()
                    .chain(defined_by(op))
                    .filter(|&value| is_64_bit(value)),
            );
        }
    }
    let mut wide = Set::default();
    while let Some(value) = pending.pop() {
        if wide.insert(value) {
            pending.extend(related.get(&value).into_iter().flatten());
        }
    }
    wide
}

pub(super) fn is_64_bit(value: Value) -> bool {
    matches!(value.ty().element().kind(), TypeKind::Integer(64, _))
}

/// The sets of values around an op that must be of one width.
fn groups(op: Op, functions: &Functions) -> Vec<Vec<Value>> {
    let yields = || op.blocks().into_iter().map(|block| block.yielded());
    match op.name() {
        "func.return" | "stablehlo.return" => Vec::new(),
        "func.func" => by_position(returned(op)),
        "stablehlo.optimization_barrier" => by_position([op.operands(), op.results()]),
        "stablehlo.if" | "stablehlo.case" => by_position(yields().chain([op.results()])),
        "stablehlo.while" => by_position([
            op.operands(),
            op.body(0).args(),
            op.body(1).args(),
            op.body(1).yielded(),
            op.results(),
        ]),
        "func.call" | "stablehlo.composite" => {
            let Some(function) = functions.callee(op) else {
                return Vec::new();
            };
            let arguments = by_position([op.operands(), function.body(0).args()]);
            [
                arguments,
                by_position(returned(function).into_iter().chain([op.results()])),
            ]
            .concat()
        }
        _ => vec![
            op.operands()
                .into_iter()
                .chain(defined_by(op))
                .chain(yields().flatten())
                .collect(),
        ],
    }
}

fn by_position(lists: impl IntoIterator<Item = Vec<Value>>) -> Vec<Vec<Value>> {
    let lists: Vec<_> = lists.into_iter().collect();
    let count = lists.iter().map(Vec::len).min().unwrap_or(0);
    (0..count)
        .map(|position| lists.iter().map(|list| list[position]).collect())
        .collect()
}

/// Whether an op can give another result in 32 bits although all its operands fit in them.
fn shows_width(op: Op, functions: &Functions) -> bool {
    let is_unsigned = || {
        op.results()
            .into_iter()
            .any(|result| result.ty().element().is_unsigned())
    };
    match operation(op) {
        "shift_left"
        | "shift_right_logical"
        | "count_leading_zeros"
        | "popcnt"
        | "mulhi"
        | "power"
        | "rng" => true,
        // These wrap around, or copy the top bit.
        "not" | "negate" | "subtract" | "shift_right_arithmetic" => is_unsigned(),
        // So does a division by zero, which gives all ones.
        "divide" => is_unsigned(),
        "convert" => {
            let from = op.operand(0).ty().element();
            let is_signed = from.is_integer() && !from.is_unsigned() && !from.is_bool();
            is_64_bit(op.result(0)) && (!from.is_integer() || is_signed && is_unsigned())
        }
        _ => depends_on_format(op, functions),
    }
}

/// An op's name without its dialect, and the same for one of `chlo` as for the op that it
/// broadcasts.
pub(super) fn operation(op: Op) -> &'static str {
    let name = op.name();
    ["chlo.broadcast_", "chlo.", "stablehlo."]
        .into_iter()
        .find_map(|prefix| name.strip_prefix(prefix))
        .unwrap_or(name)
}
