//! Ops that put the same elements in other places, and `iota`.

use super::stated_sizes;
use crate::dialect::OpAttrs;
use crate::lower::lowering::Lowering;
use crate::lower::scalar::convert;
use crate::lower::values::stored;
use tenon_ir::{MOST_ELEMENTS, Size, Tensors};
use tenon_mlir::{Affine, AffineMap, Builder, Op, Result, Type, Value};

pub fn reshape(l: &Lowering, op: Op) -> Result<Vec<Value>> {
    let [operand] = l.operands(op);
    let sizes = if op.operand_count() > 1 {
        l.result_sizes(op, op.operand(1), 0)?
    } else {
        stated_sizes(op, 0)?
    };
    l.agree(
        op,
        Size::product(l.b, &l.b.sizes(operand)),
        Size::product(l.b, &sizes),
    )?;
    Ok(vec![l.b.reshape(operand, &sizes)])
}

pub fn transpose(l: &Lowering, op: Op) -> Result<Vec<Value>> {
    Ok(vec![l.b.transpose(
        l.tensor(op.operand(0)),
        &op.dims("permutation")?,
    )])
}

pub fn reverse(l: &Lowering, op: Op) -> Result<Vec<Value>> {
    Ok(vec![reversed(
        l.b,
        l.tensor(op.operand(0)),
        &op.dims("dimensions")?,
    )])
}

pub fn reversed(b: &Builder, tensor: Value, dims: &[usize]) -> Value {
    let sizes = b.sizes(tensor);
    let index = |dim: usize| match sizes[dim].as_static() {
        _ if !dims.contains(&dim) => Some(Affine::Dim(dim)),
        Some(..=1) => Some(Affine::Dim(dim)),
        size => Some(Affine::Constant(size? - 1) - Affine::Dim(dim)),
    };
    if let Some(indices) = (0..sizes.len()).map(index).collect::<Option<Vec<_>>>() {
        return b.rearrange(tensor, AffineMap::new(sizes.len(), indices), &sizes);
    }
    b.generate(tensor.ty().element(), &sizes, |index| {
        let mut index = index.to_vec();
        dims.iter()
            .for_each(|&dim| index[dim] = (sizes[dim].minus(b, 1).scalar(b) - index[dim]).value);
        b.extract(tensor, &index).value
    })
}

pub fn concatenate(l: &Lowering, op: Op) -> Result<Vec<Value>> {
    let (mut parts, dim) = (l.tensors(&op.operands()), op.dim("dimension")?);
    let mut sizes = l.b.sizes(parts[0]);
    for &part in &parts[1..] {
        for other in (0..sizes.len()).filter(|&other| other != dim) {
            sizes[other] = l.agree(op, sizes[other], l.b.size(part, other))?;
        }
    }
    let known = parts
        .iter()
        .filter_map(|part| part.ty().shape()[dim])
        .fold(0, i64::saturating_add);
    l.at_most(
        op,
        known.into(),
        MOST_ELEMENTS.into(),
        "a size of {0} is over the limit of {1}",
    )?;
    let last = parts[parts.len() - 1];
    parts.retain(|part| part.ty().shape()[dim] != Some(0));
    Ok(vec![if parts.is_empty() {
        last
    } else {
        l.b.concat(&parts, dim)
    }])
}

pub fn iota(l: &Lowering, op: Op) -> Result<Vec<Value>> {
    let sizes = if op.operand_count() > 0 {
        l.result_sizes(op, op.operand(0), 0)?
    } else {
        stated_sizes(op, 0)?
    };
    Ok(vec![counting(
        l.b,
        op.result(0).ty().element(),
        &sizes,
        op.dim("iota_dimension")?,
    )])
}

/// The tensor whose elements are their index along `dim`.
pub fn counting(b: &Builder, element: Type, sizes: &[Size], dim: usize) -> Value {
    let fits_32_bits = sizes[dim]
        .as_static()
        .is_some_and(|size| size <= i32::MAX.into());
    let through = if element.is_integer() {
        stored(element)
    } else {
        b.int(if fits_32_bits { 32 } else { 64 })
    };
    b.generate(stored(element), sizes, |index| {
        convert(b.scalar(index[dim]).to(through), element).value
    })
}
