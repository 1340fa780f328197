//! Restoring the ops that exporters write as custom calls.
//!
//! XLA has a few ops that StableHLO lacks or once lacked. An export through XLA, as PyTorch/XLA's
//! is, writes each as a custom call of the op's name. They become ops again before any other pass,
//! so that type flags, quantized types and regions on single elements treat them as they do any
//! other op.

use crate::dialect::{OpAttrs, OpDef};
use tenon_mlir::{Builder, Error, Op, Pass, Result, Type};

pub const PASS: Pass = Pass::new(
    "tenon-stablehlo-restore-ops",
    "Turn custom calls such as mhlo.erf into their ops",
    |module, _| {
        module
            .find_all("stablehlo.custom_call")
            .into_iter()
            .try_for_each(restore)
    },
);

/// The functions of CHLO whose operands and result have one type, and that have no attribute.
const FUNCTIONS: [&str; 20] = [
    "acos",
    "acosh",
    "asin",
    "asinh",
    "atan",
    "atanh",
    "bessel_i1e",
    "conj",
    "cosh",
    "digamma",
    "erf",
    "erf_inv",
    "erfc",
    "lgamma",
    "mulhi",
    "next_after",
    "polygamma",
    "sinh",
    "tan",
    "zeta",
];

fn restore(call: Op) -> Result<()> {
    let target = call.text("call_target_name")?;
    let function = target
        .strip_prefix("mhlo.")
        .or_else(|| target.strip_prefix("chlo."));
    let function = function.filter(|function| FUNCTIONS.contains(function));
    let Some(def) = function.and_then(|function| OpDef::find(&format!("chlo.{function}"))) else {
        return Ok(());
    };

    let (operands, results) = (call.operands(), call.result_types());
    let fits = operands.len() == def.operands.len()
        && results.len() == 1
        && operands.iter().zip(&def.operands).all(|(operand, slot)| {
            slot.accepts(operand.ty()) && can_be_same(operand.ty(), results[0])
        });
    if !fits {
        let message = format!(
            "the custom call '{target}' needs the operands and the result of '{}'",
            def.name
        );
        return Err(Error::invalid(call, message));
    }
    call.replace(&[Builder::before(call).apply(&def.name, &operands, results[0])]);
    Ok(())
}

fn can_be_same(left: Type, right: Type) -> bool {
    let can_be_equal = |(x, y): (Option<i64>, Option<i64>)| x.zip(y).is_none_or(|(x, y)| x == y);
    (left.element(), left.rank()) == (right.element(), right.rank())
        && left
            .shape()
            .into_iter()
            .zip(right.shape())
            .all(can_be_equal)
}
