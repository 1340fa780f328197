//! The elementwise ops of fixed-point arithmetic: those with a shift, a zero point or a table.

use super::elementwise::map;
use crate::lowering::Lowering;
use crate::scalar::{
    add_zero_point, apply_scale, integer_range, is_zero, shift_right_rounding, subtract_zero_point,
};
use tenon_plugin::ir::Tensors;
use tenon_plugin::mlir::{Affine, AffineMap, Result, Scalar, Value};

/// Integers are extended to the result's type first, so that the product of two `i8`s or `i16`s is
/// exact.
pub fn multiply(l: &Lowering) -> Result<Value> {
    let factors = [l.op.operand(0), l.op.operand(1)];
    let (shift, ty) = (l.only_element(l.op.operand(2))?, l.result_element());
    l.require_same_element(&factors)?;
    let element = factors[0].ty().element();
    if element.is_float() {
        return map(l, &factors, |x| x[0] * x[1]);
    } else if !ty.is_integer() {
        return Err(l.invalid(format!("a product of integers cannot be of the type {ty}")));
    } else if is_zero(shift) {
        return map(l, &factors, |x| x[0].to(ty) * x[1].to(ty));
    } else if element.bits() > Some(32) && shift.value.constant().is_some() {
        return Err(l.unsupported(format!("with a shift on {element}")));
    }
    let wide = l.b.int(64);
    map(l, &factors, |x| {
        shift_right_rounding(x[0].to(wide) * x[1].to(wide), shift.to(wide)).to(ty)
    })
}

/// An integer saturates.
pub fn negate(l: &Lowering) -> Result<Value> {
    let (input, element) = (l.op.operand(0), l.op.operand(0).ty().element());
    l.require_same_element(&l.op.operands())?;
    let (input_zero, output_zero) = (
        l.only_element(l.op.operand(1))?,
        l.only_element(l.op.operand(2))?,
    );
    map(l, &[input], |x| {
        if element.is_float() {
            -x[0]
        } else if is_zero(input_zero) && is_zero(output_zero) {
            -x[0].max(integer_range(element, false)[0] + 1)
        } else {
            let wide = l.b.int(if x[0].bits() < 32 { 32 } else { 64 });
            add_zero_point(
                -subtract_zero_point(x[0], input_zero, wide),
                output_zero,
                element,
            )
        }
    })
}

/// `INEXACT_ROUND` allows any result near the exact one, so it is computed as `SINGLE_ROUND` is.
pub fn rescale(l: &Lowering) -> Result<Value> {
    let (b, input, ty) = (l.b, l.op.operand(0), l.result_element());
    let double_round = l.is_case("rounding_mode", "DOUBLE_ROUND");
    if double_round && !l.flag("scale32") {
        return Err(l.invalid("DOUBLE_ROUND needs 'scale32'"));
    }
    l.require_same_element(&[input, l.op.operand(3)])?;
    l.require_same_element(&[l.op.result(0), l.op.operand(4)])?;
    if !ty.is_integer() {
        return Err(l.invalid(format!("its result must hold integers, and not {ty}")));
    }
    let input_zero = l
        .only_element(l.op.operand(3))?
        .unsigned_if(l.flag("input_unsigned"));
    let output_zero = l
        .only_element(l.op.operand(4))?
        .unsigned_if(l.flag("output_unsigned"));

    let rescaled = |x: Value, multiplier: Value, shift: Value| {
        let x = b.scalar(x).unsigned_if(input_zero.is_unsigned());
        let value = subtract_zero_point(x, input_zero, b.int(if x.bits() < 32 { 32 } else { 64 }));
        let scaled = apply_scale(value, b.scalar(multiplier), b.scalar(shift), double_round);
        // The specification requires that it fits 32 bits, of which twice as many fit a vector.
        let scaled = if ty.bits() < Some(32) {
            scaled.to(b.int(32))
        } else {
            scaled
        };
        add_zero_point(scaled, output_zero, ty).value
    };
    let (multipliers, shifts) = (l.operand_of_rank(1, 1)?, l.operand_of_rank(2, 1)?);
    if !l.flag("per_channel") {
        let (multiplier, shift) = (l.only_element(multipliers)?, l.only_element(shifts)?);
        return Ok(b.map(&[input], ty, |x| {
            rescaled(x[0], multiplier.value, shift.value)
        }));
    }
    let (mut sizes, rank) = (b.sizes(input), input.ty().rank());
    let channels = sizes
        .last_mut()
        .ok_or_else(|| l.invalid("a tensor of rank 0 has no channels"))?;
    *channels = l.agree(
        l.agree(*channels, b.size(multipliers, 0))?,
        b.size(shifts, 0),
    )?;
    let by_channel = AffineMap::new(rank, [Affine::Dim(rank - 1)]);
    let inputs = vec![
        (input, AffineMap::identity(rank)),
        (multipliers, by_channel.clone()),
        (shifts, by_channel),
    ];
    Ok(b.compute(inputs, &sizes, &[ty], |x| vec![rescaled(x[0], x[1], x[2])])[0])
}

/// `tosa.apply_scale`, MLIR's op for the core of a rescale, which may also stand on scalars in a
/// body.
pub fn scale(l: &Lowering) -> Result<Value> {
    let (operands, double_round) = (l.op.operands(), l.is_case("rounding_mode", "DOUBLE_ROUND"));
    let scaled = |x: &[Scalar]| {
        apply_scale(x[0], x[1], x[2], double_round)
            .to(l.result_element())
            .value
    };
    if operands.iter().all(|operand| operand.ty().is_tensor()) {
        map(l, &operands, |x| l.b.scalar(scaled(x)))
    } else if operands.iter().all(|operand| operand.ty().is_integer()) {
        Ok(scaled(
            &operands
                .iter()
                .map(|&operand| l.b.scalar(operand))
                .collect::<Vec<_>>(),
        ))
    } else {
        Err(l.unsupported("on a mix of tensors and scalars"))
    }
}

/// How many low bits of an `i16` say where it lies between two entries of its table.
const FRACTION_BITS: i64 = 7;

/// An `i8` picks one of 256 entries. An `i16` interpolates between two of 513, and gives
/// [`FRACTION_BITS`] more bits.
pub fn table(l: &Lowering) -> Result<Value> {
    let (b, input, table) = (l.b, l.op.operand(0), l.operand_of_rank(1, 1)?);
    l.require_same_element(&[input, table])?;
    let (word, element) = (b.int(32), input.ty().element());
    let entry = |index: Scalar| b.extract(table, &[index.to(b.index()).value]);
    match element.bits() {
        Some(8) => {
            l.agree(b.size(table, 0), 256.into())?;
            map(l, &[input], |x| entry(x[0].to(b.index()) + 128))
        }
        Some(16) => {
            l.agree(b.size(table, 0), 513.into())?;
            map(l, &[input], |x| {
                let position = x[0].to(word) + 32768;
                let (index, fraction) = (
                    position >> FRACTION_BITS,
                    position & ((1 << FRACTION_BITS) - 1),
                );
                let (base, next) = (entry(index).to(word), entry(index + 1).to(word));
                (base << FRACTION_BITS) + (next - base) * fraction
            })
        }
        _ => Err(l.unsupported(format!("on {element}"))),
    }
}
