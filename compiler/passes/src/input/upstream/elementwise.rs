//! `arith` and `math` on whole tensors.

use super::with_type;
use tenon_ir::Tensors;
use tenon_mlir::{AffineMap, Builder, Op, Value};

/// A generic around the same op on scalars. An operand that is a scalar, as a select's condition
/// may be, is captured.
pub fn lower(b: &Builder, op: Op) -> Option<Vec<Value>> {
    let operands = op.operands();
    let types = op.result_types();
    let tensors: Vec<_> = operands
        .iter()
        .copied()
        .filter(|operand| operand.ty().is_tensor())
        .collect();
    let sizes = b.sizes(*tensors.first()?);
    let inputs = tensors
        .iter()
        .map(|&tensor| (tensor, AffineMap::identity(sizes.len())))
        .collect();
    let elements: Vec<_> = types.iter().map(|ty| ty.element()).collect();
    let results = b.compute(inputs, &sizes, &elements, |args| {
        let scalar = |operand: &Value| {
            tensors
                .iter()
                .position(|tensor| tensor == operand)
                .map_or(*operand, |at| args[at])
        };
        let scalars: Vec<_> = operands.iter().map(scalar).collect();
        b.op(op.name())
            .operands(&scalars)
            .attrs(&op.attrs())
            .results(&elements)
            .build()
            .results()
    });
    Some(
        results
            .into_iter()
            .zip(types)
            .map(|(result, ty)| with_type(b, result, ty))
            .collect(),
    )
}
