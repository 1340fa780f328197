//! The syntax of ops without regions that do not have the plain form.

use super::{VERIFIED, keyed, spaced_operands, types};
use crate::dialect::table::{OpDef, Types};
use crate::dialect::{ComparisonDirection, ComparisonType, OpAttrs};
use tenon_mlir::{Attr, Op};
use tenon_plugin::{ParseResult, Parser, Printer};

/// `dense<1> : tensor<i32>`, or `() <{value = ...}> : () -> type` where the two types differ.
pub(super) fn parse_constant(p: &mut Parser) -> ParseResult {
    if p.eat("(") {
        p.expect(")")?;
        p.properties()?;
        p.attr_dict()?;
        return p.signature(&[]);
    }
    p.attr_dict()?;
    let value = p.attribute()?;
    p.add_results(&[value.ty()]);
    p.add_attribute("value", value)
}

pub(super) fn print_constant(op: Op, p: &mut Printer) {
    p.attr_dict(op, &["value"])
        .text(" ")
        .attribute(op.attr("value").expect(VERIFIED));
}

/// `LT, %a, %b, FLOAT`
pub(super) fn parse_compare(p: &mut Parser) -> ParseResult {
    let direction = keyed::case("stablehlo", ComparisonDirection::MNEMONIC, p)?;
    p.add_attribute(ComparisonDirection::ATTR, direction)?;
    p.expect(",")?;
    let operands = p.operands()?;
    if !p.at("{") && !p.at(":") {
        let ty = keyed::case("stablehlo", ComparisonType::MNEMONIC, p)?;
        p.add_attribute(ComparisonType::ATTR, ty)?;
    }
    p.attr_dict()?;
    p.signature(&operands)
}

pub(super) fn print_compare(op: Op, p: &mut Printer) {
    p.text(" ")
        .text(ComparisonDirection::of(op).expect(VERIFIED).keyword())
        .text(", ")
        .values(&op.operands());
    if let Some(ty) = op.attr(ComparisonType::ATTR) {
        p.text(", ").text(keyed::short(ty));
    }
    p.attr_dict(op, &[ComparisonDirection::ATTR, ComparisonType::ATTR])
        .signature(op);
}

const RANGES: [&str; 3] = ["start_indices", "limit_indices", "strides"];

/// `%x [0:4, 1:7:2]`
pub(super) fn parse_slice(p: &mut Parser) -> ParseResult {
    let operand = p.operand()?;
    let ranges = p.list("[", "]", |p| {
        let start = p.integer()?;
        p.expect(":")?;
        Ok([
            start,
            p.integer()?,
            if p.eat(":") { p.integer()? } else { 1 },
        ])
    })?;
    for (part, name) in RANGES.into_iter().enumerate() {
        p.add_attribute(
            name,
            p.ctx()
                .i64s_attr(&ranges.iter().map(|range| range[part]).collect::<Vec<_>>()),
        )?;
    }
    p.attr_dict()?;
    p.signature(&[operand])
}

pub(super) fn print_slice(op: Op, p: &mut Printer) {
    let [starts, limits, strides] = RANGES.map(|name| op.ints(name).expect(VERIFIED));
    p.text(" ")
        .value(op.operand(0))
        .text(" [")
        .separated(0..starts.len(), |p, dim| match strides[dim] {
            1 => p.text(format_args!("{}:{}", starts[dim], limits[dim])),
            stride => p.text(format_args!("{}:{}:{stride}", starts[dim], limits[dim])),
        });
    p.text("]").attr_dict(op, &RANGES).signature(op);
}

/// `%x, format = e5m10`
pub(super) fn parse_reduce_precision(p: &mut Parser) -> ParseResult {
    let operand = p.operand()?;
    p.expect(", format =")?;
    let (at, format) = (p.position(), p.keyword()?);
    let widths = format
        .strip_prefix('e')
        .and_then(|rest| rest.split_once('m'));
    let widths = widths.and_then(|(exponent, mantissa)| {
        Some([exponent.parse::<i32>().ok()?, mantissa.parse().ok()?])
    });
    let widths = widths.ok_or_else(|| {
        p.error_at(
            at,
            format!("expected a format such as e5m10, found {format}"),
        )
    })?;
    for (name, width) in ["exponent_bits", "mantissa_bits"].into_iter().zip(widths) {
        p.add_attribute(name, p.ctx().int(32).int_attr(width.into()))?;
    }
    p.attr_dict()?;
    types::parse(Types::Same, &[operand], p)
}

pub(super) fn print_reduce_precision(op: Op, p: &mut Printer) {
    let names = ["exponent_bits", "mantissa_bits"];
    let [exponent, mantissa] = names.map(|name| op.int(name).expect(VERIFIED));
    p.text(" ")
        .value(op.operand(0))
        .text(format_args!(", format = e{exponent}m{mantissa}"))
        .attr_dict(op, &names);
    types::print(Types::Same, op, p);
}

/// `@target(%a, %b)`
pub(super) fn parse_custom_call(p: &mut Parser) -> ParseResult {
    let target = p.symbol()?;
    p.add_attribute("call_target_name", p.ctx().string_attr(target))?;
    let operands = p.list("(", ")", Parser::operand)?;
    p.attr_dict()?;
    p.signature(&operands)
}

pub(super) fn print_custom_call(op: Op, p: &mut Printer) {
    p.text(" ")
        .symbol(op.text("call_target_name").expect(VERIFIED))
        .text("(")
        .values(&op.operands())
        .text(")");
    p.attr_dict(op, &["call_target_name"]).signature(op);
}

/// `%tuple[0]`
pub(super) fn parse_get_tuple_element(p: &mut Parser) -> ParseResult {
    let operand = p.operand()?;
    p.expect("[")?;
    let index = p.typed_attribute(p.ctx().int(32))?;
    p.add_attribute("index", index)?;
    p.expect("]")?;
    p.attr_dict()?;
    p.signature(&[operand])
}

pub(super) fn print_get_tuple_element(op: Op, p: &mut Printer) {
    p.text(" ")
        .value(op.operand(0))
        .integers(&[op.int("index").expect(VERIFIED)]);
    p.attr_dict(op, &["index"]).signature(op);
}

/// `%a, %b : A, B`
pub(super) fn parse_return(p: &mut Parser) -> ParseResult {
    let operands = p.operands()?;
    p.attr_dict()?;
    let types = if p.eat(":") {
        p.separated(Parser::ty)?
    } else {
        Vec::new()
    };
    p.add_operands(&operands, &types)
}

pub(super) fn print_return(op: Op, p: &mut Printer) {
    spaced_operands(op, p);
    p.attr_dict(op, &[]);
    if op.operand_count() > 0 {
        p.text(" : ").types(&types::of_operands(op));
    }
}

/// `%a, %b : A, B`, or `()`
pub(super) fn parse_barrier(p: &mut Parser) -> ParseResult {
    p.attr_dict()?;
    if p.eat("(") {
        return p.expect(")");
    }
    let operands = p.separated(Parser::operand)?;
    p.expect(":")?;
    let types = p.separated(Parser::ty)?;
    p.add_results(&types);
    p.add_operands(&operands, &types)
}

pub(super) fn print_barrier(op: Op, p: &mut Printer) {
    p.attr_dict(op, &[]);
    match op.operand_count() {
        0 => p.text("()"),
        _ => p
            .text(" ")
            .values(&op.operands())
            .text(" : ")
            .types(&op.result_types()),
    };
}

/// `(%x, k = 3)`
pub(super) fn parse_top_k(def: &OpDef, p: &mut Parser) -> ParseResult {
    p.expect("(")?;
    let operands = p.operands()?;
    keyed::parse(def, p)?;
    p.expect(")")?;
    p.attr_dict()?;
    types::parse(Types::Arrow, &operands, p)
}

pub(super) fn print_top_k(def: &OpDef, op: Op, p: &mut Printer) {
    p.text("(").value(op.operand(0));
    keyed::print(def, op, p);
    p.text(")").attr_dict(op, &keyed::names(def));
    types::print(Types::Arrow, op, p);
}

/// `@name = <["x"=1]>`
pub(super) fn parse_mesh(p: &mut Parser) -> ParseResult {
    let name = p.symbol()?;
    p.add_attribute("sym_name", p.ctx().string_attr(name))?;
    p.expect("=")?;
    shardy_attribute("mesh", p)?;
    p.attr_dict()
}

pub(super) fn print_mesh(op: Op, p: &mut Printer) {
    p.text(" ")
        .symbol(op.symbol().expect(VERIFIED))
        .text(" = ")
        .text(op.attr("mesh").map_or("", keyed::short));
    p.attr_dict(op, &["sym_name", "mesh"]);
}

/// `%x <@mesh, [{}]> : type`, or `%x group_id=0 : type` for the op that has no result.
pub(super) fn parse_sharded(def: &OpDef, p: &mut Parser) -> ParseResult {
    let operand = p.operand()?;
    if def.results.is_empty() {
        keyed::parse(def, p)
    } else {
        shardy_attribute("sharding", p)
    }?;
    p.attr_dict()?;
    p.expect(":")?;
    let ty = p.ty()?;
    p.add_results(&vec![ty; def.results.len()]);
    p.add_operands(&[operand], &[ty])
}

pub(super) fn print_sharded(def: &OpDef, op: Op, p: &mut Printer) {
    p.text(" ").value(op.operand(0));
    match op
        .attr("sharding")
        .filter(|attr: &Attr| attr.as_opaque().is_some())
    {
        Some(sharding) => _ = p.text(" ").text(keyed::short(sharding)),
        None => keyed::print(def, op, p),
    }
    p.attr_dict(op, &["sharding", "group_id"])
        .text(" : ")
        .ty(op.operand(0).ty());
}

/// `<...>`, which becomes the attribute `name = #sdy.name<...>`.
fn shardy_attribute(name: &str, p: &mut Parser) -> ParseResult {
    let text = format!("{name}{}", keyed::angled(p)?.replace(" = ", "="));
    p.add_attribute(name, p.ctx().opaque_attr("sdy", &text))
}
