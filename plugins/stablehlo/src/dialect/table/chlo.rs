//! The ops of `chlo`. Their tensors may be unranked.

use super::AttrKind::*;
use super::{Kinds as K, OpDef, SEGMENTS, Slot, Syntax, Types, many, maybe, needs, one};
use crate::dialect::verify::chlo::*;
use crate::dialect::verify::{Check, elementwise, shape};
use tenon_mlir::Op;

pub(super) fn ops() -> Vec<OpDef> {
    let inexact = [
        "acos",
        "acosh",
        "asin",
        "asinh",
        "atan",
        "atanh",
        "bessel_i1e",
        "conj",
        "cosh",
        "sinh",
        "tan",
    ];
    let arithmetic = [
        "add",
        "atan2",
        "divide",
        "maximum",
        "minimum",
        "multiply",
        "next_after",
        "polygamma",
        "power",
        "remainder",
        "shift_left",
        "shift_right_arithmetic",
        "shift_right_logical",
        "subtract",
    ];
    let mut ops = inexact
        .map(|name| pointwise(name, &["operand"], K::INEXACT))
        .to_vec();
    ops.extend(
        ["digamma", "erf", "erf_inv", "erfc", "lgamma"]
            .map(|name| pointwise(name, &["operand"], K::FLOAT)),
    );
    ops.extend(["is_inf", "is_neg_inf", "is_pos_inf"].map(|name| {
        op(
            name,
            &[any("operand", K::FLOAT)],
            &[any("result", K::BOOL)],
            elementwise::same_shape,
        )
        .plain(Types::Arrow)
    }));
    ops.extend(arithmetic.map(|name| broadcasting(name, K::TENSOR, K::TENSOR)));
    ops.extend(
        ["and", "or", "xor"].map(|name| broadcasting(name, K::INT | K::BOOL, K::INT | K::BOOL)),
    );
    let (tensor, result) = (|name| any(name, K::TENSOR), [any("result", K::TENSOR)]);
    ops.extend([
        pointwise("_asin_acos_kernel", &["operand"], K::COMPLEX),
        pointwise("square", &["operand"], K::NUMBER),
        pointwise("next_after", &["x", "y"], K::FLOAT),
        pointwise("polygamma", &["n", "x"], K::FLOAT),
        pointwise("zeta", &["x", "q"], K::FLOAT),
        pointwise("mulhi", &["lhs", "rhs"], K::INT),
        broadcasting("zeta", K::FLOAT, K::FLOAT),
        broadcasting("complex", K::FLOAT, K::COMPLEX),
        broadcasting("compare", K::TENSOR, K::BOOL)
            .attrs(&[needs("comparison_direction", Enum("comparison_direction"))])
            .attrs(&[maybe("compare_type", Enum("comparison_type"))]),
        op(
            "broadcast_select",
            &[any("pred", K::BOOL), tensor("on_true"), tensor("on_false")],
            &result,
            broadcast_select,
        )
        .functional(),
        op(
            "constant",
            &[],
            &[one("result", K::TENSOR).static_shape()],
            shape::constant,
        )
        .attrs(&[needs("value", Other)])
        .syntax(Syntax::Constant),
        op(
            "constant_like",
            &[tensor("operand")],
            &result,
            constant_like,
        )
        .attrs(&[needs("value", Other)]),
        op(
            "top_k",
            &[tensor("operand")],
            &[tensor("values"), any("indices", K::SIGNED)],
            top_k,
        )
        .attrs(&[
            needs("k", I64).keyed("k"),
            maybe("is_stable", Bool).keyed("is_stable"),
        ])
        .syntax(Syntax::TopK),
        op(
            "ragged_dot",
            &[
                one("lhs", K::TENSOR),
                one("rhs", K::TENSOR),
                one("group_sizes", K::INT),
            ],
            &result,
            ragged_dot,
        )
        .attrs(&[
            needs("ragged_dot_dimension_numbers", Struct("ragged_dot")),
            maybe("precision_config", Precisions),
        ]),
        op(
            "scan",
            &[many("inputs_and_inits", K::TENSOR)],
            &[many("outputs_and_carries", K::TENSOR)],
            scan,
        )
        .attrs(&[needs("dimension", I64), maybe("scan_dim_size", I64)])
        .attrs(&[maybe("is_reverse", Bool), maybe("is_associative", Bool)])
        .attrs(&SEGMENTS.map(|name| needs(name, Other)))
        .regions(1)
        .syntax(Syntax::Scan),
    ]);
    ops
}

fn op(name: &str, operands: &[Slot], results: &[Slot], check: fn(Op) -> Check) -> OpDef {
    OpDef::new("chlo", name, operands, results, check)
}

fn any(name: &'static str, kinds: K) -> Slot {
    one(name, kinds | K::UNRANKED)
}

fn pointwise(name: &str, operands: &[&'static str], kinds: K) -> OpDef {
    let operands: Vec<_> = operands.iter().map(|name| any(name, kinds)).collect();
    op(
        name,
        &operands,
        &[any("result", kinds)],
        elementwise::same_type,
    )
    .plain(Types::Arrow)
}

fn broadcasting(name: &str, kinds: K, result: K) -> OpDef {
    op(
        &format!("broadcast_{name}"),
        &[any("lhs", kinds), any("rhs", kinds)],
        &[any("result", result)],
        broadcast_binary,
    )
    .attrs(&[maybe("broadcast_dimensions", Ints)])
    .functional()
}
