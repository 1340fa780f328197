//! Ops that compute each element from the elements at the same place.

use super::broadcast;
use crate::lower::lowering::Lowering;
use crate::lower::scalar::Formula;
use crate::lower::values::stored;
use tenon_ir::Tensors;
use tenon_mlir::{AffineMap, Op, Result, Value};

pub fn formula(l: &Lowering, op: Op) -> Result<Vec<Value>> {
    let formula = Formula::of(op)?.expect("the rule is for ops with a formula");
    let mut operands = l.tensors(&op.operands());
    if op.name().starts_with("chlo.broadcast_") {
        operands = broadcast::implicit(l, op, &operands)?;
    }
    let element = stored(op.result(0).ty().element());
    if matches!(formula, Formula::Convert | Formula::Bitcast)
        && operands[0].ty().element() == element
    {
        return Ok(operands);
    } else if let Formula::Constant(_) = formula {
        return Ok(vec![
            l.b.splat(formula.apply(l.b, op, &[]), &l.b.sizes(operands[0])),
        ]);
    }
    apply(l, op, &operands, |elements| {
        formula.apply(l.b, op, elements)
    })
}

pub fn map(l: &Lowering, op: Op) -> Result<Vec<Value>> {
    apply(l, op, &l.tensors(&op.operands()), |elements| {
        l.body(op.body(0), elements)[0]
    })
}

/// Operands of rank 0, such as the bounds of a `clamp`, stand for every place.
fn apply(
    l: &Lowering,
    op: Op,
    operands: &[Value],
    body: impl FnOnce(&[Value]) -> Value,
) -> Result<Vec<Value>> {
    let shaped: Vec<_> = operands
        .iter()
        .copied()
        .filter(|operand| operand.ty().rank() > 0)
        .collect();
    let sizes = if shaped.is_empty() {
        Vec::new()
    } else {
        l.common_sizes(op, &shaped)?
    };
    let inputs = operands.iter().map(|&operand| {
        (
            operand,
            AffineMap::select(sizes.len(), 0..operand.ty().rank()),
        )
    });
    Ok(l.b.compute(
        inputs.collect(),
        &sizes,
        &[stored(op.result(0).ty().element())],
        |elements| vec![body(elements)],
    ))
}
