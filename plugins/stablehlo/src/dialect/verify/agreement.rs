//! When sizes, shapes and types agree, and the checks on lists of dimensions that many ops share.

use super::Check;
use std::fmt;
use tenon_mlir::{Dim, Op, Type, TypeKind, Value};

pub(super) use tenon_mlir::types_of;

/// A shape, shown as `[2, ?]`.
pub(super) struct Shown<'s>(pub &'s [Dim]);

impl fmt::Display for Shown<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "[{}]",
            self.0
                .iter()
                .map(|&size| size_text(size))
                .collect::<Vec<_>>()
                .join(", ")
        )
    }
}

pub(super) fn size_text(size: Dim) -> String {
    size.map_or("?".into(), |size| size.to_string())
}

/// Types, shown as `(a, b)`.
pub(super) fn listed(types: &[Type]) -> String {
    format!(
        "({})",
        types
            .iter()
            .map(Type::to_string)
            .collect::<Vec<_>>()
            .join(", ")
    )
}

/// The types of an op's first `N` operands.
pub(super) fn operands<const N: usize>(op: Op) -> [Type; N] {
    std::array::from_fn(|position| op.operand(position).ty())
}

pub(super) fn known(sizes: &[i64]) -> Vec<Dim> {
    sizes.iter().copied().map(Some).collect()
}

/// The integers of an operand that is a constant.
pub(super) fn constant_ints(value: Value) -> Option<Vec<i64>> {
    let producer = value
        .producer()
        .filter(|op| op.is("stablehlo.constant") || op.is("arith.constant"))?;
    crate::dialect::attrs::ints_of(
        producer
            .attr("value")
            .filter(|attr| attr.ty() == value.ty())?,
    )
}

/// The upper bounds that a tensor's encoding puts on its dynamic sizes.
pub(super) fn bounds(ty: Type) -> Option<Vec<Dim>> {
    let ("stablehlo", text) = ty.encoding()?.as_opaque()? else {
        return None;
    };
    super::attribute::bounds(text).ok()
}

pub(super) fn sizes_agree(a: Dim, b: Dim) -> bool {
    a.is_none() || b.is_none() || a == b
}

pub(super) fn shapes_agree(a: &[Dim], b: &[Dim]) -> bool {
    a.len() == b.len() && a.iter().zip(b).all(|(&a, &b)| sizes_agree(a, b))
}

/// Whether two tensors can have one shape at run time.
pub(super) fn tensors_agree(a: Type, b: Type) -> bool {
    let within = |sized: Type, bounded: Type| {
        bounds(bounded).is_none_or(|bounds| {
            sized
                .shape()
                .into_iter()
                .zip(bounds)
                .all(|(size, bound)| bound.is_none() || size <= bound)
        })
    };
    a == b
        || !a.is_tensor()
        || !b.is_tensor()
        || shapes_agree(&a.shape(), &b.shape()) && within(a, b) && within(b, a)
}

/// Whether two element types are the same apart from scales and zero points.
pub(super) fn elements_agree(a: Type, b: Type) -> bool {
    let baseline = |ty: Type| {
        ty.as_quantized()
            .map(|q| (q.storage, q.min, q.max, q.expressed, q.axis.is_some()))
    };
    a == b || baseline(a).is_some() && baseline(a) == baseline(b)
}

pub(super) fn types_agree(a: Type, b: Type) -> bool {
    let is_tensor = |ty: Type| ty.is_tensor() || ty.is_unranked_tensor();
    if a == b {
        true
    } else if a.kind() == TypeKind::Tuple && b.kind() == TypeKind::Tuple {
        lists_agree(&a.members(), &b.members())
    } else {
        is_tensor(a) && is_tensor(b) && tensors_agree(a, b) && a.element() == b.element()
    }
}

pub(super) fn lists_agree(a: &[Type], b: &[Type]) -> bool {
    a.len() == b.len() && a.iter().zip(b).all(|(&a, &b)| types_agree(a, b))
}

/// The shape that all these tensors share, as far as any of them tells it.
pub(super) fn common_shape(what: &str, types: &[Type]) -> Check<Vec<Dim>> {
    let mut shape: Option<Vec<Dim>> = None;
    for (position, &ty) in types.iter().enumerate() {
        let clash = types[..position]
            .iter()
            .find(|&&earlier| !tensors_agree(earlier, ty));
        if let Some(earlier) = clash {
            return Err(
                format!("{what} must have one shape, but {earlier} and {ty} differ").into(),
            );
        }
        if ty.is_tensor() {
            let merged = |known: Vec<Dim>| {
                known
                    .into_iter()
                    .zip(ty.shape())
                    .map(|(a, b)| a.or(b))
                    .collect()
            };
            shape = Some(shape.map_or_else(|| ty.shape(), merged));
        }
    }
    Ok(shape.unwrap_or_default())
}

pub(super) fn common_element(what: &str, types: &[Type]) -> Check {
    for pair in types.windows(2) {
        let (a, b) = (pair[0].element(), pair[1].element());
        ensure!(
            elements_agree(a, b),
            "{what} must have one element type, but {a} and {b} differ"
        );
    }
    Ok(())
}

pub(super) fn has_shape(what: &str, ty: Type, shape: &[Dim]) -> Check {
    let fits = !ty.is_tensor()
        || shape.iter().all(|size| size.is_none_or(|size| size >= 0))
            && tensors_agree(ty, ty.ctx().f32().tensor(shape));
    ensure!(fits, "{what} must have shape {}, but is {ty}", Shown(shape));
    Ok(())
}

pub(super) fn has_element(what: &str, ty: Type, element: Type) -> Check {
    ensure!(
        elements_agree(ty.element(), element),
        "{what} must have elements of type {element}, but is {ty}"
    );
    Ok(())
}

/// Checks an op's only result.
pub(super) fn gives(op: Op, shape: &[Dim], element: Type) -> Check {
    has_shape("the result", op.result(0).ty(), shape)?;
    has_element("the result", op.result(0).ty(), element)
}

/// Checks that an op has a result of this shape for each element type.
pub(super) fn gives_each(op: Op, shape: &[Dim], elements: &[Type]) -> Check {
    let results = op.result_types();
    ensure!(
        results.len() == elements.len(),
        "must have {} results, but has {}",
        elements.len(),
        results.len()
    );
    for (position, (&ty, &element)) in results.iter().zip(elements).enumerate() {
        has_shape(&format!("result {position}"), ty, shape)?;
        has_element(&format!("result {position}"), ty, element)?;
    }
    common_shape("the results", &results).map(drop)
}

/// Checks that `dims` are dimensions of a tensor of this rank, each named once.
pub(super) fn distinct_dims(what: &str, dims: &[usize], rank: usize) -> Check {
    for (position, dim) in dims.iter().enumerate() {
        ensure!(
            *dim < rank,
            "{what} {dims:?} name dimension {dim}, but the rank is {rank}"
        );
        ensure!(
            !dims[..position].contains(dim),
            "{what} {dims:?} name dimension {dim} twice"
        );
    }
    Ok(())
}

/// Reads an attribute that names a dimension of `ty`.
pub(super) fn dimension_of(op: Op, name: &str, ty: Type) -> Check<usize> {
    let dim = crate::dialect::OpAttrs::dim(op, name)?;
    ensure!(
        dim < ty.rank(),
        "'{name}' is {dim}, but {ty} has rank {}",
        ty.rank()
    );
    Ok(dim)
}

/// Reads a list that has an entry for each dimension of `ty`.
pub(super) fn per_dimension(op: Op, name: &str, ty: Type) -> Check<Vec<i64>> {
    let values = crate::dialect::OpAttrs::ints(op, name)?;
    ensure!(
        values.len() == ty.rank(),
        "'{name}' is {values:?}, but {ty} has rank {}",
        ty.rank()
    );
    Ok(values)
}

/// A size that was computed without overflow.
pub(super) fn narrowed(size: i128) -> Check<i64> {
    size.try_into().map_err(|_| {
        format!("would have a dimension of size {size}, which does not fit in 64 bits").into()
    })
}
