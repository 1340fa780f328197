//! From the `example` dialect, and from a custom call, to core IR.

use crate::dialect::is_float_tensor;
use tenon_plugin::ir::Tensors;
use tenon_plugin::mlir::{Builder, Error, Op, Pass, PassOption, PassOptions, Result, Scalar};

pub const PASS: Pass = Pass::new(
    "example-lower",
    "Lowers the example dialect to core IR",
    lower,
)
.with_options(&[PassOption {
    name: "report",
    help: "Warn at each op",
    default: "false",
}]);

fn lower(module: Op, options: &PassOptions) -> Result<()> {
    for op in module
        .nested()
        .into_iter()
        .filter(|op| op.dialect() == "example")
    {
        if options.flag("report") {
            tenon_plugin::warn(op, &format!("the example plugin lowers '{}'", op.name()));
        }
        match op.attr("factor").and_then(|factor| factor.as_float()) {
            Some(factor) if op.is("example.scale") => replace_elementwise(op, |x| x * factor),
            _ => replace_elementwise(op, |x| x.max(0.0)),
        }
    }
    Ok(())
}

/// The custom call `example.square`. Nothing has verified its operands.
pub fn square(call: Op) -> Result<()> {
    match call.operands()[..] {
        [x] if is_float_tensor(x.ty()) && call.result_types() == [x.ty()] => {
            replace_elementwise(call, |x| x * x)
        }
        _ => {
            return Err(Error::invalid(
                call,
                "'example.square' takes one tensor of floats, and gives the same type",
            ));
        }
    }
    Ok(())
}

fn replace_elementwise(op: Op, formula: impl FnOnce(Scalar) -> Scalar) {
    let (b, input) = (Builder::before(op), op.operand(0));
    op.replace(&[b.map(&[input], input.ty().element(), |x| {
        formula(b.scalar(x[0])).value
    })]);
}
