//! The `example` dialect:
//!
//! ```mlir
//! %y = example.scale %x by 2.5 : tensor<4xf32>
//! %z = example.relu %y : (tensor<4xf32>) -> tensor<4xf32>
//! ```

use tenon_plugin::mlir::{Error, Op, Result, Type};
use tenon_plugin::{OpDef, ParseResult, Parser, Printer, Traits};

pub static OPS: [OpDef; 2] = [
    OpDef::new("scale", Traits::PURE, verify)
        .with_attributes(&["factor"])
        .with_syntax(parse_scale, print_scale),
    OpDef::new("relu", Traits::PURE, verify).with_plain_syntax(),
];

fn parse_scale(_: &OpDef, parser: &mut Parser) -> ParseResult {
    let operand = parser.operand()?;
    parser.expect("by")?;
    let factor = parser.typed_attribute(parser.ctx().f64())?;
    parser.add_attribute("factor", factor)?;
    parser.attr_dict()?;
    parser.expect(":")?;
    let ty = parser.ty()?;
    parser.add_results(&[ty]);
    parser.add_operands(&[operand], &[ty])
}

fn print_scale(_: &OpDef, op: Op, printer: &mut Printer) {
    let factor = op.attr("factor").expect("the op has been verified");
    printer
        .text(" ")
        .value(op.operand(0))
        .text(" by ")
        .attribute_without_type(factor);
    printer
        .attr_dict(op, &["factor"])
        .text(" : ")
        .ty(op.result(0).ty());
}

/// Generic syntax can spell any op, so a verifier takes nothing for granted. This one serves the
/// whole table.
fn verify(entry: &OpDef, op: Op) -> Result<()> {
    let refuse = |why: &str| Err(Error::invalid(op, format!("'{}' {why}", op.name())));
    if op.operand_count() != 1 || op.result_count() != 1 || !op.regions().is_empty() {
        return refuse("takes one operand and gives one result");
    }
    if !is_float_tensor(op.operand(0).ty()) || op.operand(0).ty() != op.result(0).ty() {
        return refuse("needs a tensor of floats, and gives the same type");
    }
    let is_f64 = |name: &str| {
        op.attr(name)
            .is_some_and(|attr| attr.as_float().is_some() && attr.ty() == op.ctx().f64())
    };
    match entry.attributes.iter().find(|name| !is_f64(name)) {
        Some(name) => refuse(&format!("needs the f64 attribute '{name}'")),
        None => Ok(()),
    }
}

pub fn is_float_tensor(ty: Type) -> bool {
    ty.is_tensor() && ty.element().is_float()
}
