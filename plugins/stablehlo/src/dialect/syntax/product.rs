//! The syntax of `dot_general` and `convolution`.

use super::{VERIFIED, keyed};
use crate::dialect::{ConvDims, DotDims, OpAttrs, OpDef};
use tenon_mlir::{Attr, Dense, Op};
use tenon_plugin::{ParseResult, Parser, Printer};

/// `%a, %b, batching_dims = [0] x [0], contracting_dims = [2] x [1], precision = [...], algorithm =
/// <...>`
pub(super) fn parse_dot_general(def: &OpDef, p: &mut Parser) -> ParseResult {
    let operands = p.operands()?;
    let mut dims = DotDims::default();
    if p.eat("batching_dims") {
        (dims.lhs_batching, dims.rhs_batching) = paired_dims(p)?;
    }
    p.expect("contracting_dims")?;
    (dims.lhs_contracting, dims.rhs_contracting) = paired_dims(p)?;
    p.add_attribute(DotDims::ATTR, dims.attr(p.ctx()))?;
    keyed::parse(def, p)?;
    p.attr_dict()?;
    p.signature(&operands)
}

/// `= [0] x [1],`
fn paired_dims(p: &mut Parser) -> ParseResult<(Vec<usize>, Vec<usize>)> {
    let mut after = |token| {
        p.expect(token)?;
        p.list("[", "]", |p| {
            let at = p.position();
            p.integer()?
                .try_into()
                .map_err(|_| p.error_at(at, "a dimension must not be negative"))
        })
    };
    let pair = (after("=")?, after("x")?);
    p.eat(",");
    Ok(pair)
}

pub(super) fn print_dot_general(def: &OpDef, op: Op, p: &mut Printer) {
    let dims = DotDims::of(op).expect(VERIFIED);
    p.text(" ").values(&op.operands());
    if !dims.lhs_batching.is_empty() {
        p.text(format_args!(
            ", batching_dims = {:?} x {:?}",
            dims.lhs_batching, dims.rhs_batching
        ));
    }
    p.text(format_args!(
        ", contracting_dims = {:?} x {:?}",
        dims.lhs_contracting, dims.rhs_contracting
    ));
    keyed::print(def, op, p);
    p.attr_dict(op, &[keyed::names(def), vec![DotDims::ATTR]].concat())
        .signature(op);
}

/// The keywords of `window = {...}`, and the attributes that they set.
const WINDOW: [(&str, &str); 5] = [
    ("stride", "window_strides"),
    ("pad", "padding"),
    ("lhs_dilate", "lhs_dilation"),
    ("rhs_dilate", "rhs_dilation"),
    ("reverse", "window_reversal"),
];

/// `(%a, %b) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {stride = [1], pad = [[0, 0]]}`
pub(super) fn parse_convolution(p: &mut Parser) -> ParseResult {
    let operands = p.list("(", ")", Parser::operand)?;
    p.expect("dim_numbers =")?;
    let (at, mut text) = (p.position(), String::new());
    for separator in ["", "x", "->"] {
        p.expect(separator)?;
        let roles = p.list("[", "]", |p| match p.optional_keyword() {
            Some(letter) => Ok(letter),
            None if p.eat("?") => Ok("?".to_owned()),
            None => p.integer().map(|dim| dim.to_string()),
        })?;
        text += &format!("{separator}[{}]", roles.join(", "));
    }
    let dims = keyed::checked("stablehlo", &format!("conv<{text}>"), at, p)?;
    p.add_attribute(ConvDims::ATTR, dims)?;
    p.expect(", window =")?;
    p.expect("{")?;
    // A comma may follow the last entry.
    while !p.eat("}") {
        let entry = WINDOW.into_iter().find(|(keyword, _)| p.eat(keyword));
        let (keyword, name) = entry
            .ok_or_else(|| p.error("expected stride, pad, lhs_dilate, rhs_dilate or reverse"))?;
        p.expect("=")?;
        let value = window_value(keyword, p)?;
        p.add_attribute(name, value)?;
        if !p.eat(",") {
            p.expect("}")?;
            break;
        }
    }
    p.attr_dict()?;
    p.signature(&operands)
}

fn window_value(keyword: &str, p: &mut Parser) -> ParseResult<Attr> {
    let ctx = p.ctx();
    Ok(match keyword {
        "pad" => {
            let pairs = p.list("[", "]", |p| {
                let (at, pair) = (p.position(), p.integers()?);
                if pair.len() == 2 {
                    Ok(pair)
                } else {
                    Err(p.error_at(at, "expected a low and a high padding"))
                }
            })?;
            Dense::from_ints(
                ctx.int(64).static_tensor(&[pairs.len() as i64, 2]),
                &pairs.concat(),
            )
            .attr()
        }
        "reverse" => ctx.bools_attr(
            &p.integers()?
                .into_iter()
                .map(|flag| flag != 0)
                .collect::<Vec<_>>(),
        ),
        _ => ctx.i64s_attr(&p.integers()?),
    })
}

pub(super) fn print_convolution(op: Op, p: &mut Printer) {
    let dims = ConvDims::of(op)
        .ok()
        .and_then(|dims| dims.lettered())
        .expect(VERIFIED);
    p.text("(")
        .values(&op.operands())
        .text(format_args!(") dim_numbers = {dims}, window = {{"));
    let given = WINDOW
        .into_iter()
        .filter_map(|(keyword, name)| Some((keyword, op.ints(name).ok()?)));
    p.separated(given, |p, (keyword, values)| match keyword {
        "pad" => p.text(format_args!(
            "pad = {:?}",
            values.chunks(2).collect::<Vec<_>>()
        )),
        "reverse" => p.text(format_args!(
            "reverse = {:?}",
            values.iter().map(|&flag| flag != 0).collect::<Vec<_>>()
        )),
        _ => p.text(format_args!("{keyword} = {values:?}")),
    });
    p.text("}")
        .attr_dict(
            op,
            &[&WINDOW.map(|(_, name)| name)[..], &[ConvDims::ATTR]].concat(),
        )
        .signature(op);
}
