//! Constants, and the ops that put the same elements in other places.

use crate::lowering::Lowering;
use tenon_plugin::ir::{MOST_ELEMENTS, Pad, Size, Slice, Tensors, static_sizes};
use tenon_plugin::mlir::{Affine, AffineMap, Builder, Dense, Result, Value};

/// In a shape operand, a size that follows from the others.
const INFERRED: i64 = -1;

pub fn constant(l: &Lowering) -> Result<Value> {
    let values = l.attr("values");
    let ty = l.result_element().tensor(&values.ty().shape());
    let value = match values.as_dense() {
        Some(dense) if dense.ty().element().bits() == ty.element().bits() => {
            dense.reinterpret(ty).attr()
        }
        Some(dense)
            if let Some(repeated) = dense.splat_value().and_then(|value| value.as_int()) =>
        {
            Dense::from_ints(ty, &[repeated]).attr()
        }
        Some(dense) if let Some(numbers) = dense.ints() => Dense::from_ints(ty, &numbers).attr(),
        // Only `tenon opt` leaves resources in a program.
        None if values.ty() == ty && values.to_string().starts_with("dense_resource") => values,
        _ => return Err(l.unsupported("unless its values are 'dense'")),
    };
    Ok(l.b.constant(value))
}

pub fn identity(l: &Lowering) -> Result<Value> {
    Ok(l.op.operand(0))
}

pub fn concat(l: &Lowering) -> Result<Value> {
    let (b, parts) = (l.b, l.op.operands());
    let first = *parts
        .first()
        .ok_or_else(|| l.invalid("it needs an operand"))?;
    l.require_same_element(&parts)?;
    let (axis, mut sizes) = (l.axis()?, b.sizes(first));
    for position in 1..parts.len() {
        let part = l.operand_of_rank(position, sizes.len())?;
        for dim in (0..sizes.len()).filter(|&dim| dim != axis) {
            sizes[dim] = l.agree(sizes[dim], b.size(part, dim))?;
        }
    }
    let static_length = parts
        .iter()
        .filter_map(|part| part.ty().shape()[axis])
        .fold(0, i64::saturating_add);
    l.check_limit(&[static_length.into()])?;
    Ok(b.concat(&parts, axis))
}

/// A shape operand with `count` numbers for each dimension of the first operand.
fn per_dimension(
    l: &Lowering,
    position: usize,
    name: &str,
    least: i64,
    count: usize,
) -> Result<Vec<i64>> {
    let (numbers, ty) = (
        l.shape_operand(position, name, least..=MOST_ELEMENTS)?,
        l.op.operand(0).ty(),
    );
    if numbers.len() != count * ty.rank() {
        return Err(l.invalid(format!(
            "'{name}' has {} numbers, which do not fit a {ty}",
            numbers.len()
        )));
    }
    Ok(numbers)
}

pub fn pad(l: &Lowering) -> Result<Value> {
    let (source, padding) = (l.op.operand(0), per_dimension(l, 1, "padding", 0, 2)?);
    l.require_same_element(&[source, l.op.operand(2)])?;
    let [low, high] = [0, 1].map(|side| padding.chunks(2).map(|pair| pair[side].into()).collect());
    Ok(Pad {
        source,
        fill: l.only_element(l.op.operand(2))?.value,
        low,
        high,
    }
    .build(l.b))
}

pub fn reshape(l: &Lowering) -> Result<Value> {
    let (b, input) = (l.b, l.op.operand(0));
    let shape = l.shape_operand(1, "shape", INFERRED..=MOST_ELEMENTS)?;
    let known = |(dim, &size): (usize, &i64)| {
        if size == INFERRED {
            l.stated_size(dim)
        } else {
            Some(size)
        }
    };
    let known_sizes: Vec<_> = shape.iter().enumerate().map(known).collect();
    let static_part = static_sizes(&known_sizes.iter().flatten().copied().collect::<Vec<_>>());
    l.check_limit(&static_part)?;
    let static_count: i64 = known_sizes.iter().flatten().product();
    if shape.len() - static_part.len() > 1 || static_count == 0 {
        return Err(l.invalid("'shape' must be positive, but for one -1"));
    }

    let (factor, dynamic_factors) = factorize(&b.sizes(input));
    let dynamic_count = Size::product(b, &dynamic_factors);
    let count = dynamic_count.times(b, factor);
    let has_inferred = static_part.len() < shape.len();
    let inferred = if has_inferred && factor % static_count == 0 {
        // With the constants cancelled, a dynamic batch that is flattened and restored is the size
        // that it was.
        dynamic_count.times(b, factor / static_count)
    } else {
        let inferred = if has_inferred {
            l.quotient(count, static_count)
        } else {
            1.into()
        };
        l.agree(count, inferred.times(b, static_count))?;
        inferred
    };
    Ok(b.reshape(
        input,
        &known_sizes
            .iter()
            .map(|size| size.map_or(inferred, Size::Static))
            .collect::<Vec<_>>(),
    ))
}

/// The product of `sizes`, as a constant and some dynamic factors.
fn factorize(sizes: &[Size]) -> (i64, Vec<Size>) {
    let mut constant: i64 = sizes
        .iter()
        .filter_map(|size| size.as_static())
        .fold(1, i64::saturating_mul);
    let mut dynamic = Vec::new();
    for &size in sizes {
        let Size::Dynamic(value) = size else { continue };
        let multiple = value.produced_by("arith.muli").and_then(|product| {
            let merged = constant.checked_mul(product.operand(1).constant_int()?)?;
            (1..=MOST_ELEMENTS)
                .contains(&merged)
                .then(|| (merged, product.operand(0)))
        });
        let (merged, rest) = multiple.unwrap_or((constant, value));
        constant = merged;
        dynamic.push(Size::Dynamic(rest));
    }
    (constant, dynamic)
}

pub fn reverse(l: &Lowering) -> Result<Value> {
    Ok(reversed(l.b, l.op.operand(0), &[l.axis()?]))
}

/// `tensor`, backwards along `dims`.
pub fn reversed(b: &Builder, tensor: Value, dims: &[usize]) -> Value {
    let sizes = b.sizes(tensor);
    let index = |dim: usize| match dims.contains(&dim) {
        true => Some(Affine::Constant(sizes[dim].as_static()? - 1) - Affine::Dim(dim)),
        false => Some(Affine::Dim(dim)),
    };
    if let Some(indices) = (0..sizes.len()).map(index).collect::<Option<Vec<_>>>() {
        return b.rearrange(tensor, AffineMap::new(sizes.len(), indices), &sizes);
    }
    // A map cannot hold a dynamic size.
    b.generate(tensor.ty().element(), &sizes, |index| {
        let mut index = index.to_vec();
        for &dim in dims {
            index[dim] = (sizes[dim].minus(b, 1).scalar(b) - index[dim]).value;
        }
        b.extract(tensor, &index).value
    })
}

/// A size of -1 is what the result's type states, or else reaches to the end.
pub fn slice(l: &Lowering) -> Result<Value> {
    let (b, input) = (l.b, l.op.operand(0));
    let (starts, lengths) = (
        per_dimension(l, 1, "start", 0, 1)?,
        per_dimension(l, 2, "size", INFERRED, 1)?,
    );
    let mut sizes = Vec::new();
    for (dim, whole) in b.sizes(input).into_iter().enumerate() {
        let length = if lengths[dim] == INFERRED {
            l.stated_size(dim)
        } else {
            Some(lengths[dim])
        };
        let end = starts[dim] + length.unwrap_or(0);
        if end > 0 {
            l.at_most(
                end.into(),
                whole,
                "a slice up to {0} leaves a dimension of size {1}",
            )?;
        }
        sizes.push(length.map_or_else(|| whole.minus(b, starts[dim]), Size::Static));
    }
    Ok(Slice::new(static_sizes(&starts), sizes).extract(b, input))
}

/// A broadcast that puts a dimension of copies before each repeated one, and a reshape that joins
/// the two.
pub fn tile(l: &Lowering) -> Result<Value> {
    let (b, input) = (l.b, l.op.operand(0));
    let multiples = per_dimension(l, 1, "multiples", INFERRED, 1)?;
    let (mut copied_sizes, mut input_dims, mut sizes) = (Vec::new(), Vec::new(), Vec::new());
    for (dim, size) in b.sizes(input).into_iter().enumerate() {
        let multiple = match (multiples[dim], l.stated_size(dim), size) {
            (INFERRED, Some(stated), Size::Static(size @ 1..)) => stated / size,
            (INFERRED, ..) => {
                return Err(l.unsupported("with a multiple of -1 that its types do not settle"));
            }
            (multiple, ..) => multiple,
        };
        if multiple != 1 {
            copied_sizes.push(multiple.into());
        }
        input_dims.push(copied_sizes.len());
        copied_sizes.push(size);
        sizes.push(l.scaled(size, multiple)?);
    }
    let copies = b.rearrange(
        input,
        AffineMap::select(copied_sizes.len(), input_dims),
        &copied_sizes,
    );
    Ok(b.reshape(copies, &sizes))
}

pub fn transpose(l: &Lowering) -> Result<Value> {
    let (input, order) = (l.op.operand(0), l.numbers("perms", 0)?);
    let rank = input.ty().rank();
    if order.len() != rank || !(0..rank as i64).all(|dim| order.contains(&dim)) {
        return Err(l.invalid(format!(
            "'perms' is no order of the dimensions of a {}",
            input.ty()
        )));
    }
    Ok(l.b.transpose(
        input,
        &order.iter().map(|&dim| dim as usize).collect::<Vec<_>>(),
    ))
}
