//! Attributes that are written `keyword = value`, with the value in a short form.

use super::VERIFIED;
use crate::dialect::attrs::ints_of;
use crate::dialect::table::{AttrKind, OpDef};
use crate::dialect::verify::attribute::canonical;
use crate::dialect::{OpAttrs, Precision};
use tenon_mlir::{Attr, Op};
use tenon_plugin::{ParseResult, Parser, Position, Printer};

pub(super) fn names(def: &OpDef) -> Vec<&'static str> {
    def.attrs
        .iter()
        .filter(|attr| attr.keyword.is_some())
        .map(|attr| attr.name)
        .collect()
}

pub(super) fn parse(def: &OpDef, p: &mut Parser) -> ParseResult {
    for attr in &def.attrs {
        let Some(keyword) = attr.keyword else {
            continue;
        };
        if p.eat(keyword) {
            p.expect("=")?;
            let value = value(def.dialect(), attr.kind, p)?;
            p.add_attribute(attr.name, value)?;
            p.eat(",");
        } else if attr.required {
            return Err(p.error(format!("expected '{keyword} ='")));
        }
    }
    Ok(())
}

fn value(dialect: &str, kind: AttrKind, p: &mut Parser) -> ParseResult<Attr> {
    let (ctx, at) = (p.ctx(), p.position());
    match kind {
        AttrKind::I64 => {
            let value = p.integer()?;
            if p.at(": i64") {
                p.expect(": i64")?;
            }
            Ok(ctx.i64_attr(value))
        }
        AttrKind::Ints => Ok(ctx.i64s_attr(&p.integers()?)),
        AttrKind::Text => p.string(),
        AttrKind::Enum(mnemonic) => case(dialect, mnemonic, p),
        AttrKind::Precisions => {
            Ok(ctx.array_attr(&p.list("[", "]", |p| case(dialect, Precision::MNEMONIC, p))?))
        }
        AttrKind::Struct(mnemonic) => {
            let text = format!("{mnemonic}{}", angled(p)?);
            checked(dialect, &text, at, p)
        }
        _ => p.attribute(),
    }
}

/// A case of an enumeration, such as `LT`.
pub(super) fn case(dialect: &str, mnemonic: &str, p: &mut Parser) -> ParseResult<Attr> {
    let at = p.position();
    let text = format!("{mnemonic} {}", p.keyword()?);
    checked(dialect, &text, at, p)
}

pub(super) fn checked(dialect: &str, text: &str, at: Position, p: &Parser) -> ParseResult<Attr> {
    let text = canonical(dialect, text).map_err(|violation| p.error_at(at, violation.0))?;
    Ok(p.ctx().opaque_attr(dialect, &text))
}

/// Reads `<...>` as text.
pub(super) fn angled(p: &mut Parser) -> ParseResult<String> {
    p.expect("<")?;
    let (mut text, mut depth) = (String::from("<"), 1);
    while depth > 0 {
        let marks = ["<", ">", "[", "]", "{", "}", "(", ")", ",", "=", ":", "?"];
        let token = if let Some(mark) = marks.into_iter().find(|mark| p.eat(mark)) {
            mark.to_owned()
        } else if let Some(word) = p.optional_keyword() {
            word
        } else if let Some(string) = p.optional_string() {
            string.to_string()
        } else if let Some(name) = p.optional_symbol() {
            p.ctx().symbol_attr(name).to_string()
        } else {
            p.optional_integer()?
                .ok_or_else(|| p.error("expected '>'"))?
                .to_string()
        };
        depth += i32::from(token == "<") - i32::from(token == ">");
        text += match token.as_str() {
            "," => ", ",
            "=" => " = ",
            other => other,
        };
    }
    Ok(text)
}

pub(super) fn print(def: &OpDef, op: Op, p: &mut Printer) {
    let mut separator = if op.operand_count() > 0 && op.result_count() > 0 {
        ", "
    } else {
        " "
    };
    for attr in &def.attrs {
        let (Some(keyword), Some(value)) = (attr.keyword, op.attr(attr.name)) else {
            continue;
        };
        p.text(format_args!("{separator}{keyword} = "));
        separator = ", ";
        match attr.kind {
            AttrKind::I64 => p.text(op.int(attr.name).expect(VERIFIED)),
            AttrKind::Ints => p.integers(&ints_of(value).expect(VERIFIED)),
            AttrKind::Enum(_) | AttrKind::Struct(_) => p.text(short(value)),
            AttrKind::Precisions => p
                .text("[")
                .separated(value.as_array().expect(VERIFIED), |p, item| {
                    p.text(short(item))
                })
                .text("]"),
            _ => p.attribute(value),
        };
    }
}

/// A dialect's attribute without its mnemonic: `LT`, or `<...>`.
pub(super) fn short(attr: Attr) -> &'static str {
    let text = attr.as_opaque().map_or("", |(_, text)| text);
    text.find([' ', '<'])
        .map_or(text, |at| text[at..].trim_start())
}
