//! Refusing ops that the dialects accept, for the sake of other tools' files, and to which nothing
//! gives a meaning.

use crate::dialect::OpDef;
use crate::prepare::signature::Side;
use tenon_mlir::{Error, Op, Pass, Result};

pub const PASS: Pass = Pass::new(
    "tenon-stablehlo-refuse-undefined",
    "Fail on an op that verifies and has no meaning",
    |module, _| module.nested().into_iter().try_for_each(check),
);

fn check(op: Op) -> Result<()> {
    let name = op.name();
    if matches!(name, "stablehlo.reduce" | "stablehlo.reduce_window") {
        if let Some(ty) = op
            .body(0)
            .args()
            .into_iter()
            .map(|arg| arg.ty())
            .find(|ty| ty.rank() > 0)
        {
            let message =
                format!("'{name}' is defined only with a body on tensors of rank 0, not on {ty}");
            return Err(Error::unsupported(op, message));
        }
    } else if name == "chlo.bessel_i1e" && op.operand(0).ty().element().is_complex() {
        return Err(Error::unsupported(
            op,
            format!("'{name}' is defined only for real numbers"),
        ));
    } else if name == "func.func" {
        let mut declared = Side::BOTH.into_iter().flat_map(|side| side.types(op));
        if let Some(ty) = declared.find(|ty| {
            ty.as_opaque()
                .is_some_and(|(_, text)| text.starts_with("future"))
        }) {
            return Err(Error::unsupported(
                op,
                format!("a function cannot take or return {ty}; wait for it with async_done"),
            ));
        }
    } else if let Some(plain) = name.strip_prefix("chlo.broadcast_") {
        let plain = ["stablehlo", "chlo"]
            .into_iter()
            .find_map(|dialect| OpDef::find(&format!("{dialect}.{plain}")));
        let ty = op.operand(0).ty();
        if let Some(plain) = plain.filter(|plain| !plain.operands[0].accepts(ty)) {
            return Err(Error::unsupported(
                op,
                format!("'{name}' stands for '{}', which takes no {ty}", plain.name),
            ));
        }
    }
    Ok(())
}
