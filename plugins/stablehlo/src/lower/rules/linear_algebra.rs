//! Fourier transforms and matrix factorisations, which are routines of the runtime: see
//! `docs/extending/external-routines.md`.

use crate::dialect::{FftType, OpAttrs, Transpose};
use crate::lower::lowering::Lowering;
use crate::lower::scalar::convert;
use tenon_ir::{External, Size, Tensors};
use tenon_mlir::{Op, Result, Type, Value};

pub fn fft(l: &Lowering, op: Op) -> Result<Vec<Value>> {
    let (kind, lengths, [operand]) = (FftType::of(op)?, op.ints("fft_length")?, l.operands(op));
    let mut sizes = l.b.sizes(operand);
    let (last, length) = (sizes.len() - 1, lengths[lengths.len() - 1]);
    let half = Size::Static(if length == 0 { 0 } else { length / 2 + 1 });
    if matches!(kind, FftType::Rfft | FftType::Irfft) {
        let [from, to] = if kind == FftType::Rfft {
            [length.into(), half]
        } else {
            [half, length.into()]
        };
        l.agree(op, sizes[last], from)?;
        sizes[last] = to;
    }
    let name = &kind.keyword().to_lowercase();
    let call = External {
        name,
        parameters: vec![lengths.len() as i64],
        arguments: vec![operand],
    };
    Ok(call.build(l.b, &[(op.result(0).ty().element(), sizes)]))
}

pub fn cholesky(l: &Lowering, op: Op) -> Result<Vec<Value>> {
    let (element, arguments) = served(l, op);
    let sizes = l.b.sizes(arguments[0]);
    let results = [
        (element, sizes.clone()),
        (l.b.int(32), sizes[..sizes.len() - 2].to_vec()),
    ];
    let call = External {
        name: "cholesky",
        parameters: vec![op.flag("lower").into()],
        arguments,
    };
    Ok(narrowed(l, op, call.build(l.b, &results)[0]))
}

pub fn triangular_solve(l: &Lowering, op: Op) -> Result<Vec<Value>> {
    let (element, arguments) = served(l, op);
    let results = [(element, l.b.sizes(arguments[1]))];
    let [left, lower, unit] =
        ["left_side", "lower", "unit_diagonal"].map(|name| op.flag(name).into());
    let call = External {
        name: "triangular_solve",
        parameters: vec![left, lower, Transpose::of(op)? as i64, unit],
        arguments,
    };
    Ok(narrowed(l, op, call.build(l.b, &results)[0]))
}

/// The operands in a type that the routines take: narrow floats go in `f32`.
fn served(l: &Lowering, op: Op) -> (Type, Vec<Value>) {
    let declared = op.result(0).ty().element();
    let element = if declared.bits() < Some(32) {
        l.b.f32()
    } else {
        declared
    };
    (
        element,
        op.operands()
            .into_iter()
            .map(|operand| l.tensor_of(operand, element))
            .collect(),
    )
}

fn narrowed(l: &Lowering, op: Op, result: Value) -> Vec<Value> {
    let declared = op.result(0).ty().element();
    vec![if result.ty().element() == declared {
        result
    } else {
        l.b.map(&[result], declared, |x| {
            convert(l.b.scalar(x[0]), declared).value
        })
    }]
}
