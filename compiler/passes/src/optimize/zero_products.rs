//! What must hold before products with zeros are left out of a convolution.

use super::splat_value;
use tenon_ir::Combiner;
use tenon_mlir::{Op, Value};

/// Whether a generic's body only adds the product of its two inputs, which it may widen first.
pub(super) fn is_sum_of_products(op: Op) -> bool {
    let body = op.body(0);
    let Some(sum) = Combiner::read_all(body).and_then(|mut combiners| combiners.pop()) else {
        return false;
    };
    let Some(product) = sum.contribution.producer() else {
        return false;
    };
    let is_expected =
        |inner: Op| inner == sum.op || inner == product || inner.name().starts_with("arith.ext");
    let unwidened = |factor: Value| factor.producer().map_or(factor, |widen| widen.operand(0));
    matches!(
        [sum.op.name(), product.name()],
        ["arith.addf", "arith.mulf"] | ["arith.addi", "arith.muli"]
    ) && body.inner_ops().into_iter().all(is_expected)
        && product
            .operands()
            .into_iter()
            .map(unwidened)
            .eq(body.args().into_iter().take(2))
}

/// Whether a tensor is filled with 0, and not with -0.
pub(super) fn is_zero(tensor: Value) -> bool {
    splat_value(tensor).is_some_and(|value| {
        value.as_float().map(f64::to_bits) == Some(0) || value.as_int() == Some(0)
    })
}

/// Whether a tensor is known to hold only finite numbers.
pub(super) fn is_finite(tensor: Value) -> bool {
    let dense = tensor
        .constant()
        .and_then(|value| value.as_dense())
        .filter(|_| tensor.ty().element() == tensor.ty().ctx().f32());
    dense.is_some_and(|dense| {
        dense
            .bytes()
            .as_chunks()
            .0
            .iter()
            .all(|&bytes| f32::from_le_bytes(bytes).is_finite())
    })
}
