//! `linalg.softmax`: exp(x - max) / sum of those, along one dimension.

use tenon_ir::{Generic, Loop, Tensors};
use tenon_mlir::{AffineMap, Builder, Op, Scalar, Value};

pub fn lower(b: &Builder, op: Op) -> Option<Value> {
    let input = op.operand(0);
    let dim = op.attr("dimension")?.as_int()? as usize;
    let element = Some(input.ty().element())
        .filter(|element| element.is_float() && input.ty().is_tensor())?;
    let sizes = b.sizes(input);
    let whole = AffineMap::identity(sizes.len());
    let row = AffineMap::select(sizes.len(), (0..sizes.len()).filter(|&at| at != dim));
    // A narrow sum would stop growing after some hundred terms.
    let wide = if element == b.f64() { element } else { b.f32() };
    let convert = |tensor: Value, to| {
        if tensor.ty().element() == to {
            tensor
        } else {
            b.map(&[tensor], to, |x| b.scalar(x[0]).to(to).value)
        }
    };

    let reduce =
        |tensor: Value, start: f64, combine: for<'b> fn(Scalar<'b>, Scalar<'b>) -> Scalar<'b>| {
            let row_sizes = [&sizes[..dim], &sizes[dim + 1..]].concat();
            let generic = Generic {
                loops: (0..sizes.len())
                    .map(|at| {
                        if at == dim {
                            Loop::Reduction
                        } else {
                            Loop::Parallel
                        }
                    })
                    .collect(),
                inputs: vec![(tensor, whole.clone())],
                outputs: vec![(
                    b.splat(b.float_of(wide, start).value, &row_sizes),
                    row.clone(),
                )],
            };
            generic.build(b, |x, so_far| {
                vec![combine(b.scalar(so_far[0]), b.scalar(x[0])).value]
            })[0]
        };
    let along_rows =
        |tensor: Value,
         per_row: Value,
         formula: for<'b> fn(Scalar<'b>, Scalar<'b>) -> Scalar<'b>| {
            let inputs = vec![(tensor, whole.clone()), (per_row, row.clone())];
            b.compute(inputs, &sizes, &[wide], |x| {
                vec![formula(b.scalar(x[0]), b.scalar(x[1])).value]
            })[0]
        };

    let scores = convert(input, wide);
    let largest = reduce(scores, f64::NEG_INFINITY, |so_far, x| so_far.max(x));
    let weights = along_rows(scores, largest, |x, largest| (x - largest).exp());
    let total = reduce(weights, 0.0, |so_far, x| so_far + x);
    Some(convert(
        along_rows(weights, total, |x, total| x / total),
        element,
    ))
}
