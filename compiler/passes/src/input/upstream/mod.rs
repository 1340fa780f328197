//! Turns those of MLIR's own ops that are no core IR, but can be said in it, into core IR.
//!
//! MLIR has passes for some of this, and they also run every folder and pattern that they meet. An
//! op that no rule here takes stays as it is, and the check that ends the phase refuses it by name.

mod arithmetic;
mod assertions;
mod counters;
mod elementwise;
mod globals;
mod relayout;
mod softmax;
mod structured;

use crate::{functions, outer_ops};
use tenon_ir::{Pad, Size, Slice, Tensors};
use tenon_mlir::{Builder, Op, Pass, PassOptions, Result, Type, Value};

pub const PASS: Pass = Pass::new(
    "tenon-lower-upstream",
    "Turn MLIR's other ops on tensors into core IR",
    run,
);

fn run(module: Op, _: &PassOptions) -> Result<()> {
    if module.is("builtin.module") {
        globals::inline(module)?;
    }
    for function in functions(module) {
        for op in outer_ops(function) {
            if let Some(results) = lower(&Builder::before(op), op) {
                op.replace(&results);
            }
        }
        for op in function.nested() {
            match op.name() {
                "scf.for" => counters::widen(op),
                "tensor.rank" if op.operand(0).ty().is_tensor() => {
                    op.replace(&[Builder::before(op)
                        .idx(op.operand(0).ty().rank() as i64)
                        .value]);
                }
                _ => arithmetic::expand(op),
            }
        }
        assertions::lower(function);
    }
    Ok(())
}

fn lower(b: &Builder, op: Op) -> Option<Vec<Value>> {
    let is_supported = |value: &Value| {
        let ty = value.ty();
        ty.element().bits().is_some() && (ty.is_tensor() || ty == ty.element())
    };
    if op.result_count() == 0 || !op.operands().iter().chain(&op.results()).all(is_supported) {
        return None;
    }
    let result = match op.name() {
        "linalg.generic" | "arith.constant" => return None,
        "linalg.softmax" => softmax::lower(b, op)?,
        "linalg.pack" => relayout::pack(b, op)?,
        "linalg.unpack" => relayout::unpack(b, op)?,
        "tensor.pad" => varying_pad(b, op)?,
        "ub.poison" if op.result(0).ty().is_tensor() => {
            let ty = op.result(0).ty();
            let sizes: Vec<_> = ty
                .shape()
                .into_iter()
                .map(|size| Size::Static(size.unwrap_or(0)))
                .collect();
            b.splat(b.int_of(ty.element(), 0).value, &sizes)
        }
        _ if op.dialect() == "linalg" => return structured::generalize(b, op),
        _ if matches!(op.dialect(), "arith" | "math") => return elementwise::lower(b, op),
        _ => return None,
    };
    Some(vec![with_type(b, result, op.result(0).ty())])
}

/// A pad whose region computes the padding is a tensor of that padding, with the source written
/// into it.
fn varying_pad(b: &Builder, op: Op) -> Option<Value> {
    let Pad {
        source,
        fill,
        low,
        high,
    } = Pad::read(op);
    if let (true, Some(constant)) = (op.encloses(fill), fill.produced_by("arith.constant")) {
        constant.move_before(op);
    }
    if !op.encloses(fill) && op.body(0).inner_ops().is_empty() {
        return None;
    }
    let sizes = b.sizes(source);
    let padded: Vec<_> = (0..sizes.len())
        .map(|dim| sizes[dim].plus(b, low[dim]).plus(b, high[dim]))
        .collect();
    if low
        .iter()
        .chain(&high)
        .any(|amount| matches!(amount, Size::Static(..0)))
    {
        return None;
    }
    let padding = b.generate(fill.ty(), &padded, |index| b.inline(op.body(0), index)[0]);
    // MLIR refuses an empty slice at the end of a dimension.
    let is_empty = sizes.contains(&Size::Static(0));
    Some(if is_empty {
        padding
    } else {
        Slice::new(low, sizes).insert(b, source, padding)
    })
}

/// The same tensor as a type that states more or fewer of its sizes.
fn with_type(b: &Builder, tensor: Value, ty: Type) -> Value {
    if tensor.ty() == ty {
        tensor
    } else {
        b.apply("tensor.cast", &[tensor], ty)
    }
}
