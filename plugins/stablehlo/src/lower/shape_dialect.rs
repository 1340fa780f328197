//! The ops of MLIR's `shape` dialect with which torch-mlir broadcasts tensors of dynamic size.
//!
//! A shape is a list of scalars. A constraint is asserted where it stands, so its witness carries
//! nothing.

use crate::lower::lowering::Lowering;
use crate::lower::rules::broadcast::merged;
use crate::lower::sizes::same;
use crate::lower::values::Lowered;
use tenon_ir::{Size, Tensors, static_sizes};
use tenon_mlir::{Attr, Error, Op, Result, Value};

pub fn lower(l: &Lowering, op: Op) -> Result<Vec<Lowered>> {
    let sizes = match op.name() {
        "shape.assuming" => return l.block(op.body(0), Vec::new()),
        "shape.assuming_all" => return Ok(vec![Lowered::token()]),
        "shape.const_witness" if op.attr("passing").and_then(Attr::as_bool) == Some(true) => {
            return Ok(vec![Lowered::token()]);
        }
        "shape.cstr_broadcastable" => return broadcast(l, op).map(|_| vec![Lowered::token()]),
        "shape.num_elements" if op.result(0).ty().is_index() => {
            return Ok(vec![Lowered::Whole(
                Size::product(l.b, &extents(l, op, op.operand(0))?)
                    .scalar(l.b)
                    .value,
            )]);
        }
        "shape.shape_of" if op.operand(0).ty().is_tensor() => l.b.sizes(l.tensor(op.operand(0))),
        "shape.const_shape" => {
            let numbers = op
                .attr("shape")
                .and_then(Attr::as_dense)
                .and_then(|numbers| numbers.ints());
            static_sizes(
                &numbers.ok_or_else(|| Error::invalid(op, "a constant shape needs its sizes"))?,
            )
        }
        "shape.broadcast" => broadcast(l, op)?,
        name => return Err(Error::unsupported(op, format!("{name} is not supported"))),
    };
    if !op.result(0).ty().is_tensor() {
        return Err(not_a_tensor(op));
    }
    let elements = sizes.iter().map(|size| size.scalar(l.b).value).collect();
    Ok(vec![Lowered::Scalars {
        shape: vec![sizes.len() as i64],
        elements,
    }])
}

/// The shape that all operands broadcast to, lined up at the end. The call fails if there is none.
fn broadcast(l: &Lowering, op: Op) -> Result<Vec<Size>> {
    let shapes = op
        .operands()
        .into_iter()
        .map(|shape| extents(l, op, shape))
        .collect::<Result<Vec<_>>>()?;
    let mut sizes = vec![Size::Static(1); shapes.iter().map(Vec::len).max().unwrap_or(0)];
    for shape in &shapes {
        for (size, &operand_size) in sizes.iter_mut().rev().zip(shape.iter().rev()) {
            *size = merged(l, *size, operand_size);
        }
    }
    for (&size, &operand_size) in shapes
        .iter()
        .flat_map(|shape| sizes.iter().rev().zip(shape.iter().rev()))
    {
        match operand_size {
            _ if operand_size == 1.into() || same(operand_size, size) => {}
            Size::Static(_) => _ = l.agree(op, operand_size, size)?,
            Size::Dynamic(_) => {
                let fits =
                    operand_size.scalar(l.b).eq(1) | operand_size.scalar(l.b).eq(size.scalar(l.b));
                l.check(
                    op,
                    fits,
                    "a size of {0} cannot be broadcast to {1}",
                    [operand_size, size],
                );
            }
        }
    }
    Ok(sizes)
}

fn extents(l: &Lowering, op: Op, shape: Value) -> Result<Vec<Size>> {
    let length = shape
        .ty()
        .is_tensor()
        .then(|| l.get(shape).static_shape())
        .flatten();
    l.numbers(op, shape, &length.ok_or_else(|| not_a_tensor(op))?)
}

fn not_a_tensor(op: Op) -> Error {
    Error::unsupported(
        op,
        format!(
            "{} is supported only on shapes that are tensors of a known length",
            op.name()
        ),
    )
}
