//! Constraints of batch normalisation, factorisations, Fourier transforms and random numbers.

use super::Check;
use super::agreement::*;
use super::dynamic::shapes_result;
use super::elementwise::same_type;
use crate::dialect::{FftType, OpAttrs, OpDef, RngAlgorithm, RngDistribution};
use tenon_mlir::{Dim, Op, Type};

/// Every tensor is either shaped like the operand or, where the table gives it rank 1, has an entry
/// for each feature.
pub(crate) fn batch_norm(op: Op) -> Check {
    let (types, operand) = (
        [types_of(&op.operands()), op.result_types()].concat(),
        op.operand(0).ty(),
    );
    common_element("the operands and the results", &types)?;
    let features = operand.shape()[dimension_of(op, "feature_index", operand)?];
    let slots = OpDef::find(op.name())
        .into_iter()
        .flat_map(|def| def.operands.iter().chain(&def.results));
    let mut vectors = Vec::new();
    for (slot, ty) in slots.zip(types) {
        let shape = if slot.rank.is_some() {
            vec![features]
        } else {
            operand.shape()
        };
        has_shape(&format!("'{}'", slot.name), ty, &shape)?;
        vectors.extend(slot.rank.map(|_| ty));
    }
    common_shape("the vectors of features", &vectors).map(drop)
}

/// The batch shape and the order of a tensor of square matrices.
fn square_matrices(ty: Type) -> Check<(Vec<Dim>, Dim)> {
    match ty.shape()[..] {
        [ref batch @ .., rows, columns] if sizes_agree(rows, columns) => {
            Ok((batch.to_vec(), rows.or(columns)))
        }
        _ => {
            Err(format!("the last two dimensions of {ty} must be those of a square matrix").into())
        }
    }
}

pub(crate) fn cholesky(op: Op) -> Check {
    square_matrices(op.operand(0).ty())?;
    same_type(op)
}

pub(crate) fn triangular_solve(op: Op) -> Check {
    let [a, b] = operands(op);
    common_element("the operands", &[a, b])?;
    let (mut shape, order) = square_matrices(a)?;
    shape.extend(if op.flag("left_side") {
        [order, None]
    } else {
        [None, order]
    });
    has_shape("'b'", b, &shape)?;
    gives(op, &b.shape(), b.element())
}

pub(crate) fn fft(op: Op) -> Check {
    let (operand, kind, lengths) = (op.operand(0).ty(), FftType::of(op)?, op.ints("fft_length")?);
    let fits = (1..=3).contains(&lengths.len()) && lengths.iter().all(|&length| length >= 0);
    ensure!(
        fits,
        "'fft_length' must be 1 to 3 lengths, but is {lengths:?}"
    );
    ensure!(
        lengths.len() <= operand.rank(),
        "'fft_length' is {lengths:?}, but {operand} has rank {}",
        operand.rank()
    );
    let (element, ctx) = (operand.element(), op.ctx());
    if kind == FftType::Rfft {
        ensure!(
            element == ctx.f32() || element == ctx.f64(),
            "an RFFT takes f32 or f64, but the operand is {operand}"
        );
    } else {
        ensure!(
            element.is_complex(),
            "an {} takes complex numbers, but the operand is {operand}",
            kind.keyword()
        );
    }
    let real = [
        &operand.shape()[..operand.rank() - lengths.len()],
        &known(&lengths),
    ]
    .concat();
    let mut halved = real.clone();
    halved[real.len() - 1] = lengths
        .last()
        .map(|&length| if length == 0 { 0 } else { length / 2 + 1 });
    match kind {
        FftType::Fft | FftType::Ifft => gives(op, &operand.shape(), element),
        FftType::Rfft => {
            has_shape("the operand", operand, &real).and(gives(op, &halved, element.complex()))
        }
        FftType::Irfft => {
            has_shape("the operand", operand, &halved).and(gives(op, &real, element.real()))
        }
    }
}

pub(crate) fn rng(op: Op) -> Check {
    let [a, b] = operands(op);
    common_element("the limits and the result", &[a, b, op.result(0).ty()])?;
    let fits = RngDistribution::of(op)? == RngDistribution::Uniform || a.element().is_float();
    ensure!(
        fits,
        "a NORMAL distribution gives floats, but the elements are {}",
        a.element()
    );
    shapes_result(op, 2).map(drop)
}

pub(crate) fn rng_bit_generator(op: Op) -> Check {
    let (old, new) = (op.operand(0).ty(), op.result(0).ty());
    ensure!(
        types_agree(old, new),
        "the initial state is {old}, but the output state is {new}"
    );
    let algorithm = RngAlgorithm::of(op)?;
    let Some(count) = old.element_count() else {
        return Ok(());
    };
    let fits = match (
        algorithm,
        count.saturating_mul(old.element().bits().unwrap_or(0).into()),
    ) {
        (RngAlgorithm::Default, _) => true,
        (RngAlgorithm::ThreeFry, bits) => bits == 128,
        (RngAlgorithm::Philox, bits) => bits == 128 || bits == 192,
    };
    ensure!(
        fits,
        "the state of THREE_FRY is 2 ui64 and that of PHILOX 2 or 3, but {} has {old}",
        algorithm.keyword()
    );
    Ok(())
}
