//! Reductions along one axis. Floats of under 32 bits are accumulated in `f32`, and rounded once.

use crate::lowering::Lowering;
use crate::scalar::{Extreme, widened, working_type};
use tenon_plugin::ir::{Generic, Loop, Size, Tensors};
use tenon_plugin::mlir::{AffineMap, Builder, Result, Scalar, Type, Value};

/// A reduction that starts from the number `identity`.
pub fn fold<'l>(
    l: &Lowering<'l>,
    identity: i64,
    combine: fn(Scalar<'l>, Scalar<'l>) -> Scalar<'l>,
) -> Result<Value> {
    reduce(
        l,
        l.b.int_of(working_type(l.op.operand(0).ty().element()), identity),
        combine,
    )
}

pub fn extreme(l: &Lowering, extreme: Extreme) -> Result<Value> {
    let identity = extreme.identity(l.b, working_type(l.op.operand(0).ty().element()));
    reduce(l, identity, |accumulator, x| {
        extreme.accumulate(accumulator, x)
    })
}

/// The result keeps the axis, with size 1.
fn reduce<'l>(
    l: &Lowering<'l>,
    identity: Scalar,
    combine: impl FnOnce(Scalar<'l>, Scalar<'l>) -> Scalar<'l>,
) -> Result<Value> {
    let (b, input, axis) = (l.b, l.op.operand(0), l.axis()?);
    let reduced = along_axis(b, input, axis, &[identity]).build(b, |x, accumulators| {
        vec![combine(b.scalar(accumulators[0]), widened(b.scalar(x[0]))).value]
    });
    let mut sizes = b.sizes(input);
    sizes[axis] = Size::Static(1);
    Ok(b.reshape(converted(b, reduced[0], input.ty().element()), &sizes))
}

/// The position of the first greatest element. The body is no single commutative op, so the core
/// runs it in order.
pub fn argmax(l: &Lowering) -> Result<Value> {
    let (b, input, axis, ty) = (l.b, l.op.operand(0), l.axis()?, l.result_element());
    if !ty.is_integer() {
        return Err(l.invalid(format!("its result must hold integers, and not {ty}")));
    }
    let maximum = Extreme::maximum(l);
    let initial = [
        maximum.identity(b, working_type(input.ty().element())),
        b.int_of(ty, 0),
    ];
    let results = along_axis(b, input, axis, &initial).build(b, |x, accumulators| {
        let (x, best, position) = (
            widened(b.scalar(x[0])),
            b.scalar(accumulators[0]),
            accumulators[1],
        );
        let is_better = maximum.exceeds(x, best);
        vec![
            is_better.select(x, best).value,
            is_better.select(b.loop_index(axis).to(ty), position).value,
        ]
    });
    Ok(results[1])
}

/// The loops of a reduction with one result for each `initial` value.
fn along_axis(b: &Builder, input: Value, axis: usize, initial: &[Scalar]) -> Generic {
    let rank = input.ty().rank();
    let kept: Vec<_> = (0..rank).filter(|&dim| dim != axis).collect();
    let sizes: Vec<_> = kept.iter().map(|&dim| b.size(input, dim)).collect();
    let output = |value: &Scalar| {
        (
            b.splat(value.value, &sizes),
            AffineMap::select(rank, kept.clone()),
        )
    };
    Generic {
        loops: (0..rank)
            .map(|dim| {
                if dim == axis {
                    Loop::Reduction
                } else {
                    Loop::Parallel
                }
            })
            .collect(),
        inputs: vec![(input, AffineMap::identity(rank))],
        outputs: initial.iter().map(output).collect(),
    }
}

/// A reduction whose first loops are the dimensions of its result, and whose other loops are
/// reduced.
pub fn over_last_loops(
    b: &Builder,
    inputs: Vec<(Value, AffineMap)>,
    initial: Scalar,
    sizes: &[Size],
) -> Generic {
    let (count, kept) = (inputs[0].1.dims, sizes.len());
    Generic {
        loops: (0..count)
            .map(|at| {
                if at < kept {
                    Loop::Parallel
                } else {
                    Loop::Reduction
                }
            })
            .collect(),
        inputs,
        outputs: vec![(
            b.splat(initial.value, sizes),
            AffineMap::select(count, 0..kept),
        )],
    }
}

/// A tensor with its elements extended or rounded to another type.
pub fn converted(b: &Builder, tensor: Value, element: Type) -> Value {
    if tensor.ty().element() == element {
        return tensor;
    }
    b.map(&[tensor], element, |x| b.scalar(x[0]).to(element).value)
}
