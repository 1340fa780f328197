//! Makes signed and unsigned integers signless in core IR that was written by hand or by another
//! tool.

use crate::{functions, is_public};
use tenon_ir::declare_unsigned;
use tenon_mlir::{Op, Pass, Signedness, Type, TypeKind};

pub const PASS: Pass = Pass::new(
    "tenon-erase-signedness",
    "Make integer types signless, and keep the declared ones on public signatures",
    |module, _| {
        functions(module).into_iter().for_each(erase_signedness);
        Ok(())
    },
);

fn signless(ty: Type) -> Type {
    match ty.element().kind() {
        TypeKind::Integer(bits, Signedness::Signed | Signedness::Unsigned) => {
            ty.with_element(ty.ctx().int(bits))
        }
        _ => ty,
    }
}

fn erase_signedness(function: Op) {
    let ctx = function.ctx();
    let Some((inputs, results)) = function
        .attr("function_type")
        .and_then(|ty| ty.as_type()?.as_function())
    else {
        return;
    };
    if is_public(function) {
        declare_unsigned(function, &inputs, &results);
    }
    let [inputs, results] =
        [inputs, results].map(|types| types.into_iter().map(signless).collect::<Vec<_>>());
    function.set_attr("function_type", ctx.function(&inputs, &results).attr());

    let ops = function.nested();
    for op in ops.iter().copied().chain([function]) {
        let args = op.blocks().into_iter().flat_map(|block| block.args());
        op.results()
            .into_iter()
            .chain(args)
            .for_each(|value| value.set_type(signless(value.ty())));
    }
    for op in ops {
        let is_cast = op.is("builtin.unrealized_conversion_cast") || op.is("tensor.bitcast");
        if is_cast
            && op.result_types()
                == op
                    .operands()
                    .iter()
                    .map(|operand| operand.ty())
                    .collect::<Vec<_>>()
        {
            op.replace(&op.operands());
        }
    }
}
