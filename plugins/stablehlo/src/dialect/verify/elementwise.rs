//! Constraints of elementwise ops.

use super::Check;
use super::agreement::*;
use crate::dialect::{ComparisonType, OpAttrs};
use tenon_mlir::{Op, Type};

const ALL: &str = "the operands and the result";

fn all_types(op: Op) -> Vec<Type> {
    [types_of(&op.operands()), op.result_types()].concat()
}

pub(crate) fn same_shape(op: Op) -> Check {
    common_shape(ALL, &all_types(op)).map(drop)
}

pub(crate) fn same_type(op: Op) -> Check {
    same_shape(op)?;
    common_element(ALL, &all_types(op))
}

/// An op that gives the type of a complex operand's parts.
pub(crate) fn real_valued(op: Op) -> Check {
    same_shape(op)?;
    has_element(
        "the result",
        op.result(0).ty(),
        op.operand(0).ty().element().real(),
    )
}

pub(crate) fn add(op: Op) -> Check {
    let quantized: Vec<_> = all_types(op)
        .into_iter()
        .filter_map(|ty| ty.element().as_quantized())
        .collect();
    let [lhs, rhs, result] = &quantized[..] else {
        return same_type(op);
    };
    for operand in [lhs, rhs] {
        ensure!(
            operand.storage == result.storage,
            "an operand is stored as {}, but the result as {}",
            operand.storage,
            result.storage
        );
        let (a, b) = (operand.expressed, result.expressed);
        ensure!(a == b, "an operand expresses {a}, but the result {b}");
    }
    let axes = [lhs.axis, rhs.axis];
    let fits = axes.contains(&result.axis)
        && axes
            .iter()
            .all(|axis| axis.is_none() || *axis == result.axis);
    ensure!(
        fits,
        "the result must be quantized along the same axis as the operands, but the types are {}",
        listed(&all_types(op))
    );
    same_shape(op)
}

pub(crate) fn complex(op: Op) -> Check {
    let [lhs, rhs] = operands(op);
    common_element("the operands", &[lhs, rhs])?;
    has_element("the result", op.result(0).ty(), lhs.element().complex())?;
    same_shape(op)
}

pub(crate) fn compare(op: Op) -> Check {
    let [lhs, rhs] = operands(op);
    common_element("the operands", &[lhs, rhs])?;
    if op.attr(ComparisonType::ATTR).is_some() {
        let (asked, element) = (ComparisonType::of(op)?, lhs.element());
        let fits = match asked {
            ComparisonType::NoType => true,
            _ if element.is_quantized() => true,
            ComparisonType::Signed => element.is_integer() && !element.is_unsigned(),
            ComparisonType::Unsigned => element.is_unsigned() || element.is_bool(),
            ComparisonType::Float => !element.is_integer(),
            // Integers have only one order, and it is total.
            ComparisonType::TotalOrder => !element.is_complex(),
        };
        ensure!(
            fits,
            "cannot compare elements of type {element} as {}",
            asked.keyword()
        );
    }
    same_shape(op)
}

pub(crate) fn clamp(op: Op) -> Check {
    let [min, operand, max] = operands(op);
    let shaped: Vec<_> = [min, max]
        .into_iter()
        .filter(|ty| ty.rank() > 0)
        .chain([operand, op.result(0).ty()])
        .collect();
    common_shape(
        "the operand, the result and the limits that are not scalars",
        &shaped,
    )?;
    common_element(ALL, &all_types(op))
}

pub(crate) fn select(op: Op) -> Check {
    let types = all_types(op);
    common_shape(
        "the choices, the result and a predicate that is not a scalar",
        &types[usize::from(types[0].rank() == 0)..],
    )?;
    common_element("the choices and the result", &types[1..])
}

pub(crate) fn reduce_precision(op: Op) -> Check {
    let (exponent, mantissa) = (op.int("exponent_bits")?, op.int("mantissa_bits")?);
    ensure!(
        exponent >= 1,
        "'exponent_bits' must be positive, but is {exponent}"
    );
    ensure!(
        mantissa >= 0,
        "'mantissa_bits' must not be negative, but is {mantissa}"
    );
    same_type(op)
}

pub(crate) fn bitcast_convert(op: Op) -> Check {
    let (operand, result) = (op.operand(0).ty(), op.result(0).ty());
    let mixes = operand.element().is_complex() != result.element().is_complex();
    ensure!(
        !mixes,
        "cannot cast between real and complex, as from {operand} to {result}"
    );
    let bits = |ty: Type| {
        ty.element()
            .as_quantized()
            .map_or(ty.element(), |q| q.storage)
            .bits()
            .unwrap_or(1)
    };
    let (narrow, wide) = if bits(operand) < bits(result) {
        (operand, result)
    } else {
        (result, operand)
    };
    if bits(narrow) == bits(wide) {
        return same_shape(op);
    }
    ensure!(
        bits(wide).is_multiple_of(bits(narrow)),
        "{} bits are not a multiple of {}",
        bits(wide),
        bits(narrow)
    );
    let shape = [wide.shape(), vec![Some((bits(wide) / bits(narrow)).into())]].concat();
    has_shape(
        &format!("the tensor that has the bits of {wide}"),
        narrow,
        &shape,
    )
}

/// `uniform_quantize` and `uniform_dequantize`.
pub(crate) fn quantization(op: Op) -> Check {
    let expressed = |ty: Type| {
        ty.element()
            .as_quantized()
            .map_or(ty.element(), |q| q.expressed)
    };
    let (from, to) = (expressed(op.operand(0).ty()), expressed(op.result(0).ty()));
    ensure!(
        from == to,
        "the operand expresses {from}, but the result {to}"
    );
    same_shape(op)
}
