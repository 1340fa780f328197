//! Rules for ops on scalars. An identity on floats holds for NaN, the infinities and both zeros.

use crate::optimize::evaluate::{bits_of, evaluator, with_bits};
use tenon_ir::Combiner;
use tenon_mlir::{Builder, IntPredicate, Op, Predicate, Value};

pub fn simplify(b: &Builder, op: Op) -> Option<Value> {
    if op.result_count() != 1 {
        return None;
    }
    if let Some(constant) = computed(b, op) {
        return Some(constant);
    }
    match op.name() {
        "complex.re" => Some(op.operand(0).produced_by("complex.create")?.operand(0)),
        "complex.im" => Some(op.operand(0).produced_by("complex.create")?.operand(1)),
        "arith.negf" if op.result(0).ty().bits() >= Some(16) => {
            Some(op.operand(0).produced_by("arith.negf")?.operand(0))
        }
        "arith.select" => choice(b, op),
        "arith.cmpi" => comparison(b, op),
        _ if op.operand_count() == 1 => conversion(b, op),
        _ if op.operand_count() == 2 && op.dialect() == "arith" => arithmetic(b, op),
        _ => None,
    }
}

fn computed(b: &Builder, op: Op) -> Option<Value> {
    let constants: Vec<_> = op
        .operands()
        .into_iter()
        .map(Value::constant)
        .collect::<Option<_>>()?;
    let operands: Vec<_> = constants.into_iter().map(bits_of).collect::<Option<_>>()?;
    Some(b.constant(with_bits(op.result(0).ty(), evaluator(op)?(&operands)?)?))
}

fn choice(b: &Builder, op: Op) -> Option<Value> {
    let [condition, then, otherwise] = [0, 1, 2].map(|at| op.operand(at));
    if let Some(truth) = condition.constant_int() {
        return Some(if truth == 1 { then } else { otherwise });
    }
    if then == otherwise {
        return Some(then);
    }
    if let Some(opposite) = negated(condition) {
        return Some(b.scalar(opposite).select(b.scalar(otherwise), then).value);
    }
    match (
        then.ty().is_bool(),
        then.constant_int(),
        otherwise.constant_int(),
    ) {
        (true, Some(1), Some(0)) => Some(condition),
        (true, Some(0), Some(1)) => Some((!b.scalar(condition)).value),
        _ => None,
    }
}

/// The condition of which `truth` is the opposite.
fn negated(truth: Value) -> Option<Value> {
    truth
        .produced_by("arith.xori")
        .filter(|op| op.operand(1).constant_int() == Some(1))
        .map(|op| op.operand(0))
}

fn comparison(b: &Builder, op: Op) -> Option<Value> {
    use IntPredicate::*;
    let predicate = IntPredicate::of(op)?;
    let left = op.operand(0);
    let right = op.operand(1);
    if left == right {
        return Some(
            b.int_of(b.bool(), predicate.holds(std::cmp::Ordering::Equal).into())
                .value,
        );
    }
    if left.ty().is_bool()
        && matches!(
            (predicate, right.constant_int()),
            (Ne, Some(0)) | (Eq, Some(1))
        )
    {
        return Some(left);
    }
    left.constant()?;
    let mirrored = partner(
        predicate,
        &[
            (Eq, Eq),
            (Ne, Ne),
            (Slt, Sgt),
            (Sle, Sge),
            (Ult, Ugt),
            (Ule, Uge),
        ],
    )?;
    Some(compare(b, mirrored, [right, left]))
}

/// The comparison of integers that holds where `truth` does not.
fn opposite_comparison(b: &Builder, truth: Value) -> Option<Value> {
    use IntPredicate::*;
    let op = truth.producer()?;
    let opposite = partner(
        IntPredicate::of(op)?,
        &[(Eq, Ne), (Slt, Sge), (Sle, Sgt), (Ult, Uge), (Ule, Ugt)],
    )?;
    Some(compare(b, opposite, [op.operand(0), op.operand(1)]))
}

/// The other one of the pair that holds `predicate`.
fn partner(
    predicate: IntPredicate,
    pairs: &[(IntPredicate, IntPredicate)],
) -> Option<IntPredicate> {
    let mut both_ways = pairs
        .iter()
        .flat_map(|&(first, second)| [(first, second), (second, first)]);
    both_ways
        .find(|pair| pair.0 == predicate)
        .map(|pair| pair.1)
}

fn compare(b: &Builder, predicate: IntPredicate, operands: [Value; 2]) -> Value {
    b.op("arith.cmpi")
        .operands(&operands)
        .attrs(&[predicate.attr(b.ctx())])
        .value(b.bool())
}

/// Two conversions in a row are one or none, where the first loses nothing.
fn conversion(b: &Builder, op: Op) -> Option<Value> {
    let middle = op.operand(0);
    let to = op.result(0).ty();
    if op.is("arith.bitcast") && middle.ty() == to {
        return Some(middle);
    }
    let first = middle
        .producer()
        .filter(|first| first.dialect() == "arith" && first.operand_count() == 1)?;
    let source = first.operand(0);
    let again = |name| {
        if source.ty() == to {
            source
        } else {
            b.apply(name, &[source], to)
        }
    };
    let is_lossless = middle.ty().bits() >= source.ty().bits();
    match (
        first.name().strip_prefix("arith.")?,
        op.name().strip_prefix("arith.")?,
    ) {
        ("bitcast", "bitcast") | ("trunci", "trunci") => Some(again(op.name())),
        ("extsi", "extsi") | ("extui", "extui" | "extsi") => Some(again(first.name())),
        ("extsi" | "extui", "trunci") => Some(again(
            if to.bits() > source.ty().bits() {
                first
            } else {
                op
            }
            .name(),
        )),
        ("extsi", "index_cast")
        | ("extui", "index_castui")
        | ("extsi", "sitofp")
        | ("extui", "uitofp") => Some(again(op.name())),
        ("index_cast" | "index_castui", "index_cast" | "index_castui")
            if is_lossless && source.ty() == to =>
        {
            Some(source)
        }
        // A float of 16 bits may lack the range of a narrower one.
        ("extf", "truncf") if source.ty() == to && middle.ty().bits() >= Some(32) => Some(source),
        _ => None,
    }
}

fn arithmetic(b: &Builder, op: Op) -> Option<Value> {
    let name = op.name().strip_prefix("arith.")?;
    let ty = op.result(0).ty();
    // Only ops that commute have an identity. A constant goes to their right.
    let identity = Combiner::identity(op.name(), ty);
    if identity.is_some()
        && op.operand(0).constant().is_some()
        && op.operand(1).constant().is_none()
    {
        op.set_operands(&[op.operand(1), op.operand(0)]);
    }
    let (left, right) = (op.operand(0), op.operand(1));
    let Some(constant) = right.constant() else {
        return match name {
            "andi" | "ori" | "minsi" | "maxsi" | "minui" | "maxui" | "minimumf" | "maximumf"
                if left == right =>
            {
                Some(left)
            }
            "subi" | "xori" if left == right => Some(b.int_of(ty, 0).value),
            "subi" if left.constant().is_some() => difference_from_constant(b, left, right),
            "subi" => other_operand(left.produced_by("arith.addi")?, right),
            _ => None,
        };
    };
    let is = |number| !ty.is_float() && constant == ty.int_attr(number);
    let is_float = |number| ty.bits() >= Some(16) && constant == ty.float_attr(number);
    match name {
        _ if identity == Some(constant) => Some(left),
        "subi" | "shli" | "shrsi" | "shrui" if is(0) => Some(left),
        "divsi" | "divui" | "floordivsi" | "ceildivsi" | "ceildivui" if is(1) => Some(left),
        "remsi" | "remui" if is(1) => Some(b.int_of(ty, 0).value),
        "muli" | "andi" | "minui" if is(0) => Some(right),
        "ori" | "maxui" if is(-1) => Some(right),
        "subf" if is_float(0.0) => Some(left),
        "divf" if is_float(1.0) => Some(left),
        "xori"
            if is(-1)
                && let Some(opposite) = opposite_comparison(b, left) =>
        {
            Some(opposite)
        }
        // x - c is x + -c, so that the next rules need not know both.
        "subi" => Some((b.scalar(left) + -b.scalar(right)).value),
        // (c - x) + d is (c + d) - x.
        "addi"
            if let Some(inner) = left
                .produced_by("arith.subi")
                .filter(|inner| inner.operand(0).constant().is_some()) =>
        {
            Some((b.scalar(inner.operand(0)) + right - inner.operand(1)).value)
        }
        // (x + c) + d is x + (c + d), and so for the others, which wrap alike in any order.
        "addi" | "muli" | "xori" | "andi" | "ori" => {
            let inner = left
                .produced_by(op.name())
                .filter(|inner| inner.operand(1).constant().is_some())?;
            let combined = b.apply(op.name(), &[inner.operand(1), right], ty);
            Some(b.apply(op.name(), &[inner.operand(0), combined], ty))
        }
        _ => None,
    }
}

/// c - (x + d) is (c - d) - x, and c - (d - x) is x + (c - d).
fn difference_from_constant(b: &Builder, constant: Value, subtracted: Value) -> Option<Value> {
    let constant = b.scalar(constant);
    let inner = subtracted.producer()?;
    match inner.name() {
        "arith.addi" if inner.operand(1).constant().is_some() => {
            Some((constant - inner.operand(1) - inner.operand(0)).value)
        }
        "arith.subi" if inner.operand(0).constant().is_some() => {
            Some((constant - inner.operand(0) + inner.operand(1)).value)
        }
        _ => None,
    }
}

/// The operand of a binary op that stands beside `operand`.
fn other_operand(op: Op, operand: Value) -> Option<Value> {
    (0..2)
        .find(|&at| op.operand(at) == operand)
        .map(|at| op.operand(1 - at))
}
