//! Products of matrices, and the determinant.

use super::prelude::*;
use crate::build::Origin;

pub fn matmul<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    let (left, right) = (n.ranked(0, 1..)?, n.ranked(1, 1..)?);
    let weights = left.origin(Origin::SoftmaxWithoutNan);
    let Some(weights) = weights.filter(|_| left.rank() >= 2 && right.rank() >= 2) else {
        return Ok(left.matmul(right));
    };
    // PyTorch's exporter clears the NaNs of a softmax whose keys are all masked, which would keep
    // attention from being one kernel. So they are cleared after the product. A softmax is NaN in
    // whole rows. Against a finite column, the product is NaN in just those rows. Against any other
    // column, such a row gives NaN even when it is cleared.
    let (product, keys) = (weights.matmul(right), right.rank() - 2);
    let is_finite = right.is_finite().reduce_keeping(Combiner::Min, &[keys]);
    Ok((product.is_nan() & is_finite).select(product.like(0), product))
}

pub fn gemm<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    let (left, right) = (n.ranked(0, 1..)?, n.ranked(1, 2..=2)?);
    ensure!(
        left.element() == right.element(),
        "the factors differ in type"
    );
    let (alpha, beta) = (n.real_or("alpha", 1.0), n.real_or("beta", 1.0));
    let depth = left
        .rank()
        .saturating_sub(1 + usize::from(n.flag("transA")));
    let contracted = [depth, usize::from(n.flag("transB"))];
    let product = left.dot(right, &[], &[contracted], left.element().widened());
    // The factors are floats, even for matrices of integers.
    let has_fraction = alpha.fract() != 0.0 || beta.fract() != 0.0;
    let element = if left.element().is_integer() && has_fraction {
        F64
    } else {
        product.element()
    };
    let scaled = |x: Tensor<'g>, factor| {
        if factor == 1.0 {
            x.to(element)
        } else {
            x.to(element) * factor
        }
    };
    let sum = match n.optional(2).filter(|_| beta != 0.0) {
        Some(addend) => {
            scaled(product, alpha) + scaled(addend, beta).broadcast_to(&product.shape())
        }
        None => scaled(product, alpha),
    };
    Ok(sum.to(left.element()))
}

pub fn grouped<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    let (rows, weights, groups) = (
        n.ranked(0, 2..=2)?,
        n.ranked(1, 3..=3)?,
        n.ranked(2, 2..=2)?,
    );
    groups.require_within(n.b.dim(0), weights.size(0));
    let depth = if n.flag("transB") { 3 } else { 2 };
    let product = rows.dot(
        weights.take(0, groups),
        &[[0, 0]],
        &[[1, depth]],
        rows.element().widened(),
    );
    let bias = n
        .optional_ranked(3, 2..=2)?
        .map(|bias| bias.take(0, groups).widened());
    Ok(bias
        .map_or(product, |bias| product + bias)
        .to(rows.element()))
}

/// The product of the diagonal of an LU factorisation, with a sign for each exchange of rows.
pub fn determinant<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    let x = n.ranked(0, 2..)?;
    let (last, wide) = (x.rank() - 1, x.widened());
    let size = x
        .size(last)
        .agree_or(x.size(last - 1), "a matrix of {1} by {0} is not square");
    let target = match wide.element() {
        F32 => "lapack_sgetrf_ffi",
        F64 => "lapack_dgetrf_ffi",
        other => invalid!("its elements cannot be {}", other.name()),
    };
    let shape = x.shape();
    let types = [
        (wide.element(), &shape[..]),
        (I32, &shape[..last]),
        (I32, &shape[..last - 1]),
    ];
    let call = types
        .iter()
        .fold(n.b.custom_call(target).operands(&[wide]), |op, ty| {
            op.sizes(ty.1)
        });
    let results = (call.attribute(
        "indices_of_shape_operands",
        "dense<[1, 2, 3]> : tensor<3xi64>",
    ))
    .results(&types);
    let steps = n.b.iota(size);
    let diagonal = results[0]
        .merge(last - 1..last + 1)
        .take(last - 1, steps * (size + 1));
    let is_exchanged = results[1].to(I64).ne(steps + 1);
    let signed = is_exchanged.select(-diagonal, diagonal);
    Ok(signed
        .reduce(Combiner::Multiply, &[last - 1])
        .to(x.element()))
}
