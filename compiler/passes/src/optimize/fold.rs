//! Computes what depends only on constants, where the result is no larger than they are.
//!
//! Elements are moved here, on their bytes. Arithmetic is that of [`super::evaluate`], so a folded
//! result has the bits that a kernel would give.

use super::evaluate::{bits_of, evaluator, from_bytes};
use super::rewrite;
use super::strided::{self, Layout};
use crate::describe::describe;
use tenon_index::{Index, Space, flatten};
use tenon_ir::{Generic, Slice};
use tenon_mlir::{AffineMap, Dense, Map, Op, Pass, Type, Value};

pub const PASS: Pass = Pass::new(
    "tenon-fold-constants",
    "Compute ops whose operands are all constants",
    |module, _| {
        rewrite(module, |b, op| {
            let results = fold(op)?;
            tracing::debug!(
                "{} is evaluated, and becomes a constant {}",
                describe(op),
                results[0].ty()
            );
            Some(
                results
                    .into_iter()
                    .map(|dense| b.constant(dense.attr()))
                    .collect(),
            )
        })
    },
);

/// Larger constants are left to kernels and to weight packing: the context would keep each step's
/// copy.
const MAX_ELEMENTS: i64 = crate::MAX_SMALL_ELEMENTS;
/// A result may outgrow its operands up to this size, which costs less to store than a kernel to
/// start.
const MAX_GROWN_ELEMENTS: i64 = 16;

fn constant(value: Value) -> Option<Dense> {
    value
        .constant()?
        .as_dense()
        .filter(|dense| dense.is_splat() || dense.len() as i64 <= MAX_ELEMENTS)
}

fn fold(op: Op) -> Option<Vec<Dense>> {
    let ty = *op.result_types().first()?;
    let shape = ty.static_shape().filter(|_| ty.is_tensor())?;
    Some(vec![match op.name() {
        "tenon.reshape" => constant(op.operand(0))?.reinterpret(ty),
        "tensor.extract_slice" => {
            let Slice {
                offsets, strides, ..
            } = Slice::read(op);
            let index = |dim: usize| {
                Some(
                    tenon_mlir::Affine::Dim(dim) * strides[dim].as_static()?
                        + offsets[dim].as_static()?,
                )
            };
            let map = AffineMap::new(
                shape.len(),
                (0..shape.len()).map(index).collect::<Option<Vec<_>>>()?,
            );
            rearrange(constant(op.operand(0))?, &map, &shape)?
        }
        "tensor.concat" if ty.element_count()? <= MAX_ELEMENTS => {
            let parts: Vec<_> = op
                .operands()
                .into_iter()
                .map(constant)
                .collect::<Option<_>>()?;
            concatenate(&parts, op.attr("dim")?.as_int()? as usize, ty)?
        }
        "linalg.generic" => return compute(op, &shape),
        _ => return None,
    }])
}

/// The constant of `shape` whose element at `i` is that of `source` at `map(i)`.
pub(super) fn rearrange(source: Dense, map: &AffineMap, shape: &[i64]) -> Option<Dense> {
    let ty = source.ty().element().static_tensor(shape);
    if source.is_splat() {
        return Some(Dense::from_bytes(ty, &source.bytes()));
    }
    let from = source_layout(&source.ty().static_shape()?, map, shape)?;
    let size = ty.element().bytes();
    let mut bytes = vec![0; ty.element_count()? as usize * size];

    strided::copy(
        shape,
        size,
        (&source.bytes(), &from),
        (&mut bytes, &Layout::row_major(shape)),
    );
    Some(Dense::from_bytes(ty, &bytes))
}

/// Where the element at `map(i)` of a tensor of `source_shape` lies, for each `i` in `shape`, if
/// that is linear and inside the tensor.
pub(crate) fn source_layout(
    source_shape: &[i64],
    map: &AffineMap,
    shape: &[i64],
) -> Option<Layout> {
    let mut space = Space::default();
    let counters: Vec<_> = shape.iter().map(|&size| space.counter(size)).collect();
    let point: Vec<_> = counters.iter().map(Index::from).collect();
    let sizes: Vec<_> = source_shape.iter().copied().map(Index::from).collect();
    let elements: i64 = source_shape.iter().product();
    let address = Some(flatten(&Space::apply(map, &point), &sizes))
        .filter(|at| at.is_below(&elements.into()))?;
    let strides = counters
        .iter()
        .map(|counter| address.stride(counter)?.as_constant())
        .collect::<Option<_>>()?;
    Some(Layout {
        start: address.constant(),
        strides,
    })
}

fn concatenate(parts: &[Dense], dim: usize, ty: Type) -> Option<Dense> {
    let size = ty.element().bytes();
    let mut bytes = vec![0; ty.element_count()? as usize * size];
    let mut to = Layout::row_major(&ty.static_shape()?);
    for part in parts {
        let shape = part.ty().static_shape()?;
        strided::copy(
            &shape,
            size,
            (&part.expanded_bytes(), &Layout::row_major(&shape)),
            (&mut bytes, &to),
        );
        to.start += shape[dim] * to.strides[dim];
    }
    Some(Dense::from_bytes(ty, &bytes))
}

/// An elementwise generic. Each value of its body is a column of bits: one for each element, or one
/// for all.
fn compute(op: Op, shape: &[i64]) -> Option<Vec<Dense>> {
    let generic = Generic::read(op)?;
    let body = op.body(0);
    let inputs: Vec<_> = generic
        .inputs
        .iter()
        .map(|(input, _)| constant(*input))
        .collect::<Option<_>>()?;
    let largest = inputs
        .iter()
        .filter(|input| !input.is_splat())
        .map(|input| input.len() as i64)
        .max();
    let reads_outputs = body.args()[inputs.len()..].iter().any(|arg| arg.is_used());
    if !generic.outputs.iter().all(|(_, map)| map.is_identity())
        || reads_outputs
        || largest
            .is_some_and(|largest| shape.iter().product::<i64>() > largest.max(MAX_GROWN_ELEMENTS))
        || !body.inner_ops().into_iter().all(is_on_wide_numbers)
    {
        return None;
    }

    // An input that is yielded as it is needs no column, so it may be complex.
    let mut moved = Map::default();
    let mut columns = Map::<Value, Vec<u64>>::default();
    for ((input, (_, map)), arg) in inputs.into_iter().zip(&generic.inputs).zip(body.args()) {
        let dense = rearrange(input, map, shape)?;
        moved.insert(arg, dense);
        if !arg.ty().is_complex() {
            columns.insert(
                arg,
                dense
                    .bytes()
                    .chunks(arg.ty().bytes())
                    .map(from_bytes)
                    .collect(),
            );
        }
    }
    for scalar in op
        .captures()
        .into_iter()
        .chain(body.inner_ops().into_iter().flat_map(Op::results))
    {
        let column = match scalar.constant() {
            Some(value) => vec![bits_of(value)?],
            None => evaluate_column(scalar.producer().filter(|_| op.encloses(scalar))?, &columns)?,
        };
        columns.insert(scalar, column);
    }

    let result = |scalar: Value| {
        let size = scalar.ty().bytes();
        let bytes: Vec<_> = columns
            .get(&scalar)?
            .iter()
            .flat_map(|bits| bits.to_le_bytes().into_iter().take(size))
            .collect();
        Some(Dense::from_bytes(scalar.ty().static_tensor(shape), &bytes))
    };
    body.yielded()
        .into_iter()
        .map(|scalar| moved.get(&scalar).copied().or_else(|| result(scalar)))
        .collect()
}

fn evaluate_column(op: Op, columns: &Map<Value, Vec<u64>>) -> Option<Vec<u64>> {
    let evaluate = evaluator(op)?;
    let operands: Vec<_> = op
        .operands()
        .iter()
        .map(|operand| columns.get(operand))
        .collect::<Option<_>>()?;
    let is_empty = operands.iter().any(|column| column.is_empty());
    let len = if is_empty {
        0
    } else {
        operands.iter().map(|column| column.len()).max()?
    };
    let mut row = vec![0; operands.len()];
    let element = |at: usize| {
        row.iter_mut()
            .zip(&operands)
            .for_each(|(bits, column)| *bits = column[at % column.len()]);
        evaluate(&row)
    };
    (0..len).map(element).collect()
}

/// A narrow float is left to kernels, which may keep it wider, and whose weights are smaller as
/// they are.
pub(crate) fn is_on_wide_numbers(op: Op) -> bool {
    let is_wide = |value: Value| {
        !value.ty().is_complex() && (!value.ty().is_float() || value.ty().bytes() >= 4)
    };
    op.operands().into_iter().chain(op.results()).all(is_wide)
}
