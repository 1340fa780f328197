//! The types at the end of an op.

use crate::dialect::table::Types;
use tenon_mlir::{Op, Type, TypeKind};
use tenon_plugin::{Operand, ParseResult, Parser, Printer};

pub(super) fn of_operands(op: Op) -> Vec<Type> {
    op.operands()
        .into_iter()
        .map(|operand| operand.ty())
        .collect()
}

/// The operands' and the result's types that a short form stands for, if it is well formed.
fn expanded(form: Types, written: &[Type], operands: usize) -> Option<(Vec<Type>, Type)> {
    match (form, written) {
        (Types::Same, &[ty]) => Some((vec![ty; operands], ty)),
        (Types::Result, &[ty]) => Some((Vec::new(), ty)),
        (Types::Select, &[pred, ty]) => Some((vec![pred, ty, ty], ty)),
        (Types::Complex, &[ty])
            if ty.is_tensor() && ty.element().is_complex() && ty.encoding().is_none() =>
        {
            Some((vec![ty.with_element(ty.element().real()); 2], ty))
        }
        (Types::Tuple, &[ty]) if ty.kind() == TypeKind::Tuple => Some((ty.members(), ty)),
        _ => None,
    }
}

/// The short form of this op's types, if it has one.
fn shortened(form: Types, op: Op) -> Option<Vec<Type>> {
    let (operands, result) = (of_operands(op), *op.result_types().first()?);
    let written = if form == Types::Select {
        vec![operands[0], result]
    } else {
        vec![result]
    };
    (expanded(form, &written, operands.len()) == Some((operands, result))).then_some(written)
}

/// Other readers take a tuple's types in the short form only.
pub(super) fn applies(form: Types, op: Op) -> bool {
    form != Types::Tuple || shortened(form, op).is_some()
}

pub(super) fn parse(form: Types, operands: &[Operand], p: &mut Parser) -> ParseResult {
    p.expect(":")?;
    let at = p.position();
    let (inputs, results) = if form == Types::Functional || p.at("(") {
        p.function_type()?
    } else if form == Types::Arrow {
        let inputs = p.separated(Parser::ty)?;
        p.expect("->")?;
        (
            inputs,
            if p.at("(") {
                p.list("(", ")", Parser::ty)?
            } else {
                vec![p.ty()?]
            },
        )
    } else {
        let short = match form {
            Types::Select => "the predicate's type and the result's",
            Types::Complex => "a tensor of complex numbers",
            Types::Tuple => "a tuple type",
            _ => "one type",
        };
        let types = expanded(form, &p.separated(Parser::ty)?, operands.len());
        let (inputs, result) = types.ok_or_else(|| {
            p.error_at(at, format!("expected {short}, or '(operands) -> result'"))
        })?;
        (inputs, vec![result])
    };
    p.add_results(&results);
    p.add_operands(operands, &inputs)
}

pub(super) fn print(form: Types, op: Op, p: &mut Printer) {
    if form == Types::Arrow {
        p.text(" : ").types(&of_operands(op)).text(" -> ");
        match op.result_types()[..] {
            [only] => p.ty(only),
            ref several => p.text("(").types(several).text(")"),
        };
    } else if let Some(written) = shortened(form, op) {
        p.text(" : ").types(&written);
    } else {
        p.signature(op);
    }
}
