//! Keeps indices in range. The host asserts those that it can know, and a body reads zero outside a
//! tensor.

use super::{arithmetic, check_each_op, magnitude, require};
use crate::is_control_flow;
use tenon_index::{Index, Space};
use tenon_ir::{Generic, Pad, Size, Slice, Tensors, TopK};
use tenon_mlir::{Affine, Builder, Op, Pass, Scalar, Value};

pub const PASS: Pass = Pass::new(
    "tenon-guard-accesses",
    "Keep every index in range",
    |module, _| check_each_op(module, guard),
);

/// How many ops of an index are looked into. A deeper one is taken to be one that may wrap.
const MAX_INDEX_DEPTH: u32 = 8;

fn guard(b: &Builder, space: &mut Space, op: Op) {
    match op.name() {
        _ if let Some(generic) = Generic::read(op) => check_maps(b, space, &generic),
        "tensor.extract_slice" => check_slice(b, space, &Slice::read(op), op.operand(0)),
        "tensor.insert_slice" => check_slice(b, space, &Slice::read(op), op.operand(1)),
        "tensor.extract" => {
            for (position, size) in doubtful_indices(b, op) {
                let index = op.operand(position);
                let is_inside = b.scalar(index).unsigned().lt(size.scalar(b));
                let message = "an index of {0} is outside a dimension of size {1}";
                require(is_inside, message, &[index.into(), size]);
            }
        }
        "tensor.pad" => {
            let Pad { low, high, .. } = Pad::read(op);
            for amount in low
                .into_iter()
                .chain(high)
                .filter(|&amount| amount.as_static() < Some(0))
            {
                require(
                    amount.scalar(b).ge(0),
                    "a padding of {0} is negative",
                    &[amount],
                );
            }
        }
        "tenon.top_k" if op.operand(0).ty().shape().last() == Some(&None) => {
            let TopK { operand, k, .. } = TopK::read(op);
            let len = b.size(operand, operand.ty().rank() - 1);
            require(
                len.scalar(b).ge(k),
                "k is {0}, but there are only {1} elements",
                &[k.into(), len],
            );
        }
        _ => {}
    }
    let body_ops = if is_control_flow(op) {
        Vec::new()
    } else {
        op.nested()
    };
    for inner in body_ops {
        if inner.is("tensor.extract") && !op.encloses(inner.operand(0)) {
            guard_read(inner, doubtful_indices(b, inner));
        } else {
            arithmetic::define(inner);
        }
    }
    arithmetic::define(op);
}

/// An index that is one loop alone is left to the pass that matches sizes.
fn check_maps(b: &Builder, space: &mut Space, generic: &Generic) {
    let loops = generic.sizes(b);
    let extents: Vec<_> = loops.iter().map(|&size| space.offset(size)).collect();
    let counters: Vec<_> = extents
        .into_iter()
        .map(|extent| space.counter(extent).index())
        .collect();
    for (index, size) in generic
        .operands()
        .flat_map(|(tensor, map)| map.results.iter().zip(b.sizes(*tensor)))
    {
        if index.as_dim().is_none()
            && !Index::from_affine(index, &counters, &[]).is_below(&space.offset(size))
        {
            let [low, high] = interval(b, index, &loops);
            let used = (0..loops.len()).filter(|&at| index.uses(at));
            let fits = used.fold(low.ge(0) & high.lt(size.scalar(b)), |fits, at| {
                fits | loops[at].scalar(b).eq(0)
            });
            let message = "indices from {0} to {1} do not fit a dimension of size {2}";
            require(fits, message, &[low.into(), high.into(), size]);
        }
    }
}

/// The least and the greatest that `index` may be, in loops of these sizes.
fn interval<'b>(b: &'b Builder, index: &Affine, loops: &[Size]) -> [Scalar<'b>; 2] {
    let of = |part| interval(b, part, loops);
    // floor(x / d) = ~(~x / d) for a negative x.
    let floor = |x: Scalar<'b>, by: Scalar<'b>| ((x ^ (x >> 63)) / by.max(1)) ^ (x >> 63);
    match index {
        Affine::Constant(value) => [b.idx(*value); 2],
        Affine::Dim(at) => [b.idx(0), loops[*at].scalar(b) - 1],
        Affine::Symbol(_) => unreachable!("the maps of a generic have no symbols"),
        Affine::Add(x, y) => {
            let (x, y) = (of(x), of(y));
            [x[0] + y[0], x[1] + y[1]]
        }
        // One of the factors is a constant.
        Affine::Mul(x, y) => {
            let (x, y) = (of(x), of(y));
            let (first, last) = (x[0] * y[0], x[1] * y[1]);
            [first.min(last), first.max(last)]
        }
        Affine::FloorDiv(x, by) => of(x).map(|x| floor(x, of(by)[0])),
        Affine::CeilDiv(x, by) => of(x).map(|x| -floor(-x, of(by)[0])),
        Affine::Mod(x, by) => {
            let ([low, high], last) = (of(x), of(by)[0] - 1);
            [b.idx(0), low.ge(0).select(high.min(last), last)]
        }
    }
}

fn check_slice(b: &Builder, space: &mut Space, slice: &Slice, whole: Value) {
    for (dim, whole) in b.sizes(whole).into_iter().enumerate() {
        let numbers = [
            slice.sizes[dim],
            slice.offsets[dim],
            slice.strides[dim],
            whole,
        ];
        let [size, offset, stride, whole] = numbers.map(|number| space.offset(number));
        if !(&space.counter(size) * stride + offset).is_below(&whole) {
            let [size, offset, stride, whole] = numbers.map(|number| number.scalar(b));
            let is_inside = |at: Scalar| b.scalar(at.value).unsigned().lt(whole);
            let cannot_wrap = size.eq(1) | magnitude(stride).le(whole / (size - 1).max(1));
            let fits = size.eq(0)
                | (cannot_wrap & is_inside(offset) & is_inside(offset + (size - 1) * stride));
            require(
                fits,
                "a slice of {0} elements from {1} in steps of {2} leaves a dimension of size {3}",
                &numbers,
            );
        }
    }
}

/// The operands of a `tensor.extract` that may be out of range, each with its dimension's size.
fn doubtful_indices(b: &Builder, read: Op) -> Vec<(usize, Size)> {
    let is_inside = |&(at, size): &(usize, Size)| {
        read.operand(at)
            .constant_int()
            .zip(size.as_static())
            .is_some_and(|(at, size)| (0..size).contains(&at))
    };
    (1..)
        .zip(b.sizes(read.operand(0)))
        .filter(|operand| !is_inside(operand))
        .collect()
}

/// Code generation drops the conditions that the ranges of counters decide.
fn guard_read(read: Op, doubtful: Vec<(usize, Size)>) {
    let b = Builder::before(read);
    let mut operands = read.operands();
    let mut conditions = Vec::new();
    for (at, size) in doubtful {
        let index = b.scalar(operands[at]);
        let is_inside = index.ge(0) & index.lt(size.scalar(&b));
        // An address is worked out as if nothing wrapped, which would not give the index that was
        // checked.
        if weight_of_data(index.value, MAX_INDEX_DEPTH) > 1 {
            operands[at] = is_inside.select(index, 0).value;
        }
        conditions.push(is_inside);
    }
    if let Some(is_inside) = conditions.into_iter().reduce(|all, next| all & next) {
        let zero = b.int_of(read.result(0).ty(), 0).value;
        read.replace(&b.if_else(
            is_inside.value,
            || vec![b.extract(operands[0], &operands[1..]).value],
            || vec![zero],
        ));
    }
}

/// How many times anything but constants and counters enters an index. A multiple counts as several
/// times.
fn weight_of_data(index: Value, depth: u32) -> u32 {
    let of_operands = |op: Op| {
        op.operands()
            .into_iter()
            .map(|operand| weight_of_data(operand, depth - 1))
            .sum::<u32>()
    };
    match index.producer().map(|op| (op, op.name())) {
        _ if depth == 0 => 2,
        Some((_, "arith.constant" | "linalg.index")) => 0,
        Some((op, "arith.addi" | "arith.subi")) => of_operands(op),
        Some((op, "arith.muli")) => 2 * of_operands(op),
        _ => 1,
    }
}
