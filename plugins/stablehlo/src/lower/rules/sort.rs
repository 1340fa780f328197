//! Sorts, and top-k in the forms that exporters write it.

use super::slice::cut;
use crate::dialect::{Comparison, ComparisonDirection, OpAttrs};
use crate::lower::lowering::Lowering;
use crate::lower::scalar::total_order_key;
use crate::lower::values::{stored, typed};
use tenon_ir::{Size, Slice, Sort, Tensors, TopK};
use tenon_mlir::{AffineMap, Attr, Block, Error, Op, Result, Value};

pub fn sort(l: &Lowering, op: Op) -> Result<Vec<Value>> {
    let (operands, sizes) = l.alike(op, &l.tensors(&op.operands()))?;
    let dim = op
        .int_or("dimension", -1)?
        .rem_euclid(sizes.len().max(1) as i64) as usize;
    Ok(Sort { operands, dim }.build(l.b, |elements| l.body(op.body(0), elements)[0]))
}

pub fn top_k(l: &Lowering, op: Op) -> Result<Vec<Value>> {
    largest(l, op, op.int("k")?.into())
}

/// The results of a composite, if it is `chlo.top_k`.
pub fn composite_top_k(l: &Lowering, op: Op) -> Result<Option<Vec<Value>>> {
    let k = op
        .attr("composite_attributes")
        .and_then(|attrs| attrs.get("k"))
        .and_then(Attr::as_int);
    match k.filter(|_| op.text("name").is_ok_and(|name| name == "chlo.top_k")) {
        Some(k) if op.operand_count() == 1 && is_top_k(op) && !l.on_scalars() => {
            largest(l, op, k.into()).map(Some)
        }
        _ => Ok(None),
    }
}

/// Whether the first operand and the results have the types of a top-k.
pub fn is_top_k(op: Op) -> bool {
    let ([values, positions], Some(operand)) = (
        &op.result_types()[..],
        op.operands().first().map(|x| x.ty()),
    ) else {
        return false;
    };
    operand.rank() > 0
        && [values.rank(), positions.rank()] == [operand.rank(); 2]
        && values.element() == operand.element()
        && positions.element() == op.ctx().int(32)
}

/// The `k` largest along the last dimension of the first operand, and their positions.
pub fn largest(l: &Lowering, op: Op, k: Size) -> Result<Vec<Value>> {
    extremes(l, op, k, true)
}

/// As [`largest`], from the other end.
pub fn smallest(l: &Lowering, op: Op, k: Size) -> Result<Vec<Value>> {
    extremes(l, op, k, false)
}

fn extremes(l: &Lowering, op: Op, k: Size, descending: bool) -> Result<Vec<Value>> {
    let (b, [operand], source) = (l.b, l.operands(op), op.operand(0));
    let (sizes, dim) = (b.sizes(operand), operand.ty().rank() - 1);
    if operand.ty().element().is_complex() {
        return Err(Error::unsupported(
            op,
            "top-k of complex numbers is not supported",
        ));
    }
    check_count(l, op, k, sizes[dim])?;
    // Some floats of eight bits or fewer have no sign, or keep their NaN elsewhere, so their bits
    // are not their order.
    let is_tiny_float =
        operand.ty().element().is_float() && operand.ty().element().bits() < Some(16);
    if let (Size::Static(k @ 1..), false, true) = (k, is_tiny_float, descending) {
        let unsigned = source.ty().element().is_unsigned() || source.ty().element().is_bool();
        return Ok(TopK {
            operand,
            k,
            unsigned,
        }
        .build(b)
        .to_vec());
    }
    let operands = vec![operand, super::layout::counting(b, b.int(32), &sizes, dim)];
    let sorted = Sort { operands, dim }.build(b, |elements| {
        let [x, y] =
            if descending { [0, 1] } else { [1, 0] }.map(|at| typed(b, elements[at], source));
        if x.is_float() {
            total_order_key(x).gt(total_order_key(y)).value
        } else {
            x.gt(y).value
        }
    });
    Ok(first(l, sorted, dim, k))
}

/// Approximate top-k, done exactly: the first `k` along `dim` of the first operands, in the order
/// of `comparator`.
pub fn approximate_top_k(
    l: &Lowering,
    op: Op,
    comparator: Block,
    dim: usize,
    k: Size,
) -> Result<Vec<Value>> {
    let (b, (operands, sizes)) = (
        l.b,
        l.alike(op, &l.tensors(&op.operands()[..op.result_count()]))?,
    );
    check_count(l, op, k, sizes[dim])?;
    let is_float =
        operands[0].ty().element().is_float() && operands[0].ty().element().bits() >= Some(16);
    let (Some(direction), Size::Static(k @ 1..), true) = (
        plain_order(comparator),
        k,
        is_float && dim + 1 == sizes.len(),
    ) else {
        return Ok(first(
            l,
            Sort { operands, dim }.build(b, |elements| l.body(comparator, elements)[0]),
            dim,
            k,
        ));
    };
    let keys = match direction {
        ComparisonDirection::Gt => operands[0],
        _ => b.map(&operands[..1], operands[0].ty().element(), |x| {
            (-b.scalar(x[0])).value
        }),
    };
    let [_, positions] = TopK {
        operand: keys,
        k,
        unsigned: false,
    }
    .build(b);
    let elements: Vec<_> = operands
        .iter()
        .map(|operand| stored(operand.ty().element()))
        .collect();
    Ok(b.compute(
        vec![(positions, AffineMap::identity(sizes.len()))],
        &b.sizes(positions),
        &elements,
        |position| {
            let index = (0..dim)
                .map(|at| b.loop_index(at))
                .chain([b.scalar(position[0]).to(b.index())]);
            let index: Vec<_> = index.map(|at| at.value).collect();
            operands
                .iter()
                .map(|&operand| b.extract(operand, &index).value)
                .collect()
        },
    ))
}

/// `>` or `<`, if a comparator is just that on its first two arguments.
fn plain_order(comparator: Block) -> Option<ComparisonDirection> {
    let op = comparator
        .yielded()
        .first()?
        .produced_by("stablehlo.compare")?;
    let direction = Comparison::of(op)
        .ok()
        .filter(|_| op.operands() == comparator.args()[..2])?
        .direction;
    matches!(direction, ComparisonDirection::Gt | ComparisonDirection::Lt).then_some(direction)
}

fn check_count(l: &Lowering, op: Op, k: Size, size: Size) -> Result<()> {
    l.at_most(op, 0.into(), k, "k is {1}, which is negative")?;
    l.at_most(op, k, size, "k is {0}, but there are only {1} elements")
}

fn first(l: &Lowering, tensors: Vec<Value>, dim: usize, count: Size) -> Vec<Value> {
    let mut sizes = l.b.sizes(tensors[0]);
    sizes[dim] = count;
    let slice = Slice::new(vec![0.into(); sizes.len()], sizes);
    tensors
        .into_iter()
        .map(|tensor| cut(l, tensor, slice.clone()))
        .collect()
}
