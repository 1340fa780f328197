//! Elementwise ops. Each is one `linalg.generic`, whose maps do the broadcasting.

use crate::lowering::Lowering;
use crate::scalar::{Extreme, convert, shift_right_rounding, widened};
use tenon_plugin::ir::Tensors;
use tenon_plugin::mlir::{Result, Scalar, Value};

/// The op's result, each element of which `formula` computes from one element of each tensor.
pub fn map<'l>(
    l: &Lowering<'l>,
    tensors: &[Value],
    formula: impl FnOnce(&[Scalar<'l>]) -> Scalar<'l>,
) -> Result<Value> {
    let (b, sizes) = (l.b, l.broadcast_sizes(tensors)?);
    let inputs = tensors
        .iter()
        .map(|&tensor| l.broadcast_input(tensor, &sizes))
        .collect();
    let results = b.compute(inputs, &sizes, &[l.result_element()], |elements| {
        vec![
            formula(
                &elements
                    .iter()
                    .map(|&element| b.scalar(element))
                    .collect::<Vec<_>>(),
            )
            .value,
        ]
    });
    let computed = results[0]
        .producer()
        .expect("it is a generic")
        .body(0)
        .yielded()[0]
        .ty();
    if computed != l.result_element() {
        return Err(l.invalid(format!(
            "its result holds {computed}, and not {}",
            l.result_element()
        )));
    }
    Ok(results[0])
}

pub fn sigmoid(x: Scalar<'_>) -> Scalar<'_> {
    (1.0 / (1.0 + (-widened(x)).exp())).to(x.ty())
}

pub fn arithmetic_right_shift(l: &Lowering) -> Result<Value> {
    map(l, &l.op.operands(), |x| {
        if l.flag("round") {
            shift_right_rounding(x[0], x[1])
        } else {
            x[0] >> x[1]
        }
    })
}

pub fn cast(l: &Lowering) -> Result<Value> {
    map(l, &l.op.operands(), |x| {
        convert(
            x[0].unsigned_if(l.flag("input_unsigned")),
            l.result_element(),
            l.flag("output_unsigned"),
        )
    })
}

/// Where NaN is ignored, it becomes the lower bound.
pub fn clamp(l: &Lowering) -> Result<Value> {
    let (b, element) = (l.b, l.op.operand(0).ty().element());
    let bound = |name: &str| match (l.attr(name).as_float(), l.attr(name).as_int()) {
        (Some(bound), _) if element.is_float() => Ok(b.float_of(element, bound)),
        (_, Some(bound)) if element.is_integer() => Ok(b.int_of(element, bound)),
        _ => Err(l.invalid(format!("'{name}' is not of the type {element}"))),
    };
    let (lower, upper) = (bound("min_val")?, bound("max_val")?);
    map(l, &l.op.operands(), |x| {
        Extreme::maximum(l).of(x[0], lower).min(upper)
    })
}

pub fn extreme(l: &Lowering, extreme: Extreme) -> Result<Value> {
    map(l, &l.op.operands(), |x| extreme.of(x[0], x[1]))
}

pub fn select(l: &Lowering) -> Result<Value> {
    l.require_same_element(&l.op.operands()[1..])?;
    map(l, &l.op.operands(), |x| x[0].select(x[1], x[2]))
}
