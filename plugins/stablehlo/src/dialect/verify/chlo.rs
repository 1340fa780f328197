//! Constraints of the `chlo` ops that have no twin in `stablehlo`.

use super::Check;
use super::agreement::*;
use super::product::{precisions, product_shape};
use super::region::{returns, takes};
use crate::dialect::{DotDims, OpAttrs, RaggedDotDims};
use tenon_mlir::{Attr, Dim, Op, Type};

pub(crate) fn broadcast_binary(op: Op) -> Check {
    let ([lhs, rhs], result) = (operands(op), op.result(0).ty());
    common_element("the operands", &[lhs, rhs])?;
    match op.name() {
        "chlo.broadcast_compare" => {}
        "chlo.broadcast_complex" => has_element("the result", result, lhs.element().complex())?,
        _ => has_element("the result", result, lhs.element())?,
    }
    if !lhs.is_tensor() || !rhs.is_tensor() {
        return Ok(());
    }
    let (low, high) = if lhs.rank() < rhs.rank() {
        (lhs, rhs)
    } else {
        (rhs, lhs)
    };
    let mut placed = low.shape();
    if low.rank() < high.rank() && op.attr("broadcast_dimensions").is_some() {
        per_dimension(op, "broadcast_dimensions", low)?;
        let dims = op.dims("broadcast_dimensions")?;
        distinct_dims("the broadcast dimensions", &dims, high.rank())?;
        placed = vec![Some(1); high.rank()];
        dims.into_iter()
            .zip(low.shape())
            .for_each(|(dim, size)| placed[dim] = size);
    }
    has_shape(
        "the result",
        result,
        &broadcast_shape(&[placed, high.shape()])?,
    )
}

pub(crate) fn broadcast_select(op: Op) -> Check {
    let (types, result): ([Type; 3], _) = (operands(op), op.result(0).ty());
    common_element("the choices and the result", &[types[1], types[2], result])?;
    if !types.iter().all(|ty| ty.is_tensor()) {
        return Ok(());
    }
    has_shape(
        "the result",
        result,
        &broadcast_shape(&types.map(Type::shape))?,
    )
}

/// NumPy's rule: shapes are aligned at their ends, and a size of 1 stretches.
fn broadcast_shape(shapes: &[Vec<Dim>]) -> Check<Vec<Dim>> {
    let mut result = vec![Some(1); shapes.iter().map(Vec::len).max().unwrap_or(0)];
    for shape in shapes {
        let before = result.clone();
        for (merged, &size) in result
            .iter_mut()
            .rev()
            .zip(shape.iter().rev())
            .filter(|(_, size)| **size != Some(1))
        {
            let fits = *merged == Some(1) || sizes_agree(*merged, size);
            ensure!(
                fits,
                "the shapes {} and {} do not broadcast",
                Shown(&before),
                Shown(shape)
            );
            *merged = merged.filter(|&merged| merged != 1).or(size);
        }
    }
    Ok(result)
}

pub(crate) fn constant_like(op: Op) -> Check {
    let result = op.result(0).ty();
    common_shape("the operand and the result", &[op.operand(0).ty(), result])?;
    has_element(
        "the result",
        result,
        op.attr("value").map_or(result, Attr::ty),
    )
}

pub(crate) fn top_k(op: Op) -> Check {
    let (operand, k) = (op.operand(0).ty(), op.dim("k")? as i64);
    let mut shape = operand.shape();
    if operand.is_tensor() {
        let length = shape
            .pop()
            .ok_or_else(|| format!("the operand must have a dimension, but is {operand}"))?;
        let length = length.or_else(|| *bounds(operand)?.last()?);
        ensure!(
            length.is_none_or(|length| k <= length),
            "'k' is {k}, but the last dimension of {operand} is shorter"
        );
        shape.push(Some(k));
        return gives_each(op, &shape, &[operand.element(), op.ctx().int(32)]);
    }
    has_element("the values", op.result(0).ty(), operand.element())?;
    has_element("the indices", op.result(1).ty(), op.ctx().int(32))
}

/// The ragged dimension of the left operand is a free one, a contracting one or a batching one.
/// Only in the first case has the right operand a dimension of groups, and only in the second has
/// the result one.
pub(crate) fn ragged_dot(op: Op) -> Check {
    let ([lhs, rhs, sizes], dims) = (operands(op), RaggedDotDims::of(op)?);
    precisions(op)?;
    let [ragged] = dims.lhs_ragged[..] else {
        return Err(format!(
            "must have one ragged dimension, but has {:?}",
            dims.lhs_ragged
        )
        .into());
    };
    distinct_dims("the ragged dimensions", &dims.lhs_ragged, lhs.rank())?;
    let rhs_used = [
        &dims.rhs_batching[..],
        &dims.rhs_contracting,
        &dims.rhs_group,
    ]
    .concat();
    distinct_dims(
        "the right operand's batching, contracting and group dimensions",
        &rhs_used,
        rhs.rank(),
    )?;
    let RaggedDotDims {
        lhs_batching,
        rhs_batching,
        lhs_contracting,
        rhs_contracting,
        rhs_group,
        ..
    } = dims;
    let dot = DotDims {
        lhs_batching,
        rhs_batching,
        lhs_contracting,
        rhs_contracting,
    };
    let mut shape = product_shape(&dot, lhs, rhs)?;

    let groups = *sizes
        .shape()
        .last()
        .ok_or_else(|| format!("the group sizes must have a dimension, but are {sizes}"))?;
    let (free, contracted) = (
        dot.lhs_free(lhs.rank()),
        dot.lhs_contracting.contains(&ragged),
    );
    if sizes.rank() > 1 {
        let order = dot.lhs_batching.iter().chain(if contracted {
            &dot.lhs_contracting
        } else {
            &free
        });
        let outer = order
            .take_while(|&&dim| dim != ragged)
            .map(|&dim| lhs.shape()[dim]);
        has_shape(
            "the group sizes",
            sizes,
            &outer.chain([groups]).collect::<Vec<_>>(),
        )?;
    }
    let expected = usize::from(free.contains(&ragged));
    ensure!(
        rhs_group.len() == expected,
        "with the ragged dimension {ragged} it must have {expected} group dimensions, but has {rhs_group:?}"
    );
    if let [group] = rhs_group[..] {
        ensure!(
            sizes_agree(rhs.shape()[group], groups),
            "dimension {group} of {rhs} must count the groups of {sizes}"
        );
        let before = dot
            .rhs_free(rhs.rank())
            .into_iter()
            .filter(|&dim| dim < group)
            .count();
        shape.remove(dot.lhs_batching.len() + free.len() + before);
    } else if contracted {
        shape.insert(0, groups);
    }
    has_shape("the result", op.result(0).ty(), &shape)
}

/// The body takes a slice of each input and the carries, and returns a slice of each output and the
/// new carries.
pub(crate) fn scan(op: Op) -> Check {
    let split = |name: &str, mut types: Vec<Type>| match op.ints(name)?[..] {
        [first, second]
            if first >= 0
                && second >= 0
                && first.checked_add(second) == Some(types.len() as i64) =>
        {
            let second = types.split_off(first as usize);
            Check::Ok((types, second))
        }
        ref sizes => Err(format!(
            "'{name}' is {sizes:?}, which does not split {} values in two",
            types.len()
        )
        .into()),
    };
    let (inputs, inits) = split("operandSegmentSizes", types_of(&op.operands()))?;
    let (outputs, carries) = split("resultSegmentSizes", op.result_types())?;
    ensure!(
        !inputs.is_empty() || !outputs.is_empty(),
        "needs an input or an output"
    );
    ensure!(
        lists_agree(&inits, &carries),
        "the carries must be {}, but are {}",
        listed(&inits),
        listed(&carries)
    );
    let mut length = op
        .attr("scan_dim_size")
        .map(|_| op.dim("scan_dim_size"))
        .transpose()?
        .map(|size| size as i64);
    let mut slices = |types: &[Type]| -> Check<Vec<Type>> {
        let mut slices = Vec::new();
        for &ty in types {
            let mut shape = ty.shape();
            let size = shape.remove(dimension_of(op, "dimension", ty)?);
            ensure!(
                sizes_agree(size, length),
                "the scan has {} steps, but {ty} has {}",
                size_text(length),
                size_text(size)
            );
            length = length.or(size);
            slices.push(ty.element().tensor(&shape));
        }
        Ok([&slices[..], &inits].concat())
    };
    takes("the body", op.body(0), &slices(&inputs)?)?;
    returns("the body", op.body(0), &slices(&outputs)?)
}
