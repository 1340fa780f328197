//! Convolutions, as one product over the padded input.

use super::dot::Contraction;
use super::layout::reversed;
use super::pad::{Padding, padded};
use super::window::Sliding;
use crate::dialect::{ConvDims, OpAttrs, Window};
use crate::lower::lowering::Lowering;
use tenon_ir::{Size, Tensors};
use tenon_mlir::{Affine, AffineMap, Op, Result, Value};

/// The loops are the result's dimensions, its features split into groups if there are any, and then
/// the kernel's other dimensions, each in its own order.
pub fn convolution(l: &Lowering, op: Op) -> Result<Vec<Value>> {
    let (b, [input, kernel], dims, window) =
        (l.b, l.operands(op), ConvDims::of(op)?, Window::of(op)?);
    let (feature_groups, batch_groups) = (
        op.int_or("feature_group_count", 1)?,
        op.int_or("batch_group_count", 1)?,
    );
    let (groups, rank) = (feature_groups * batch_groups, input.ty().rank());
    let (input_sizes, kernel_sizes) = (b.sizes(input), b.sizes(kernel));
    let mut slidings = Sliding::all(&window, |at| kernel_sizes[dims.kernel_spatial[at]]);
    if op.is("stablehlo.dynamic_conv") {
        let amounts = l.numbers(op, op.operand(2), &[window.rank() as i64, 2])?;
        for (sliding, pair) in slidings.iter_mut().zip(amounts.chunks(2)) {
            (sliding.padding.low, sliding.padding.high) = (pair[0], pair[1]);
        }
    }
    let per_group = |size: Size, groups: i64| {
        let part = l.quotient(size, groups);
        l.agree(op, part.times(b, groups), size).map(|_| part)
    };
    l.agree(
        op,
        input_sizes[dims.input_feature],
        kernel_sizes[dims.kernel_input_feature].times(b, feature_groups),
    )?;

    let mut sizes = vec![Size::Static(0); rank];
    let mut paddings = vec![Padding::NONE; rank];
    sizes[dims.output_batch] = per_group(input_sizes[dims.input_batch], batch_groups)?;
    sizes[dims.output_feature] = kernel_sizes[dims.kernel_output_feature];
    for (at, sliding) in slidings.iter().enumerate() {
        sliding.check(l, op, input_sizes[dims.input_spatial[at]])?;
        sizes[dims.output_spatial[at]] = sliding.positions(l, input_sizes[dims.input_spatial[at]]);
        paddings[dims.input_spatial[at]] = sliding.padding;
    }
    let input = padded(l, input, b.int_of(input.ty().element(), 0).value, &paddings);
    let flipped: Vec<_> = (0..window.rank())
        .filter(|&at| window.reversal[at])
        .map(|at| dims.kernel_spatial[at])
        .collect();
    let kernel = reversed(b, kernel, &flipped);

    let kept = rank + usize::from(groups > 1);
    let of_output = |dim: usize| dim + usize::from(groups > 1 && dim >= dims.output_feature);
    let of_kernel = |dim: usize| kept + dim - usize::from(dim > dims.kernel_output_feature);
    let mut kernel_index: Vec<_> = (0..rank).map(|dim| Affine::Dim(of_kernel(dim))).collect();
    kernel_index[dims.kernel_output_feature] = Affine::Dim(of_output(dims.output_feature));
    let mut input_index = vec![Affine::Dim(of_output(dims.output_batch)); rank];
    input_index[dims.input_feature] = Affine::Dim(of_kernel(dims.kernel_input_feature));
    for (at, sliding) in slidings.iter().enumerate() {
        let inside = of_kernel(dims.kernel_spatial[at]);
        input_index[dims.input_spatial[at]] =
            sliding.index(of_output(dims.output_spatial[at]), Some(inside));
    }

    let map = |index: Vec<Affine>| AffineMap::new(kept + rank - 1, index);
    if groups == 1 {
        let inputs = vec![(input, map(input_index)), (kernel, map(kernel_index))];
        return Ok(vec![Contraction { inputs, sizes }.build(l, op)]);
    }
    let split = |mut sizes: Vec<Size>, dim: usize| {
        let part = per_group(sizes[dim], groups)?;
        sizes.splice(dim..=dim, [groups.into(), part]);
        Ok(sizes)
    };
    let grouped = |tensor: Value, mut index: Vec<Affine>, dim: usize| {
        index.insert(dim, Affine::Dim(dims.output_feature));
        Ok((b.reshape(tensor, &split(b.sizes(tensor), dim)?), map(index)))
    };
    let inputs = vec![
        grouped(
            input,
            input_index,
            if batch_groups > 1 {
                dims.input_batch
            } else {
                dims.input_feature
            },
        )?,
        grouped(kernel, kernel_index, dims.kernel_output_feature)?,
    ];
    let result = Contraction {
        inputs,
        sizes: split(sizes.clone(), dims.output_feature)?,
    }
    .build(l, op);
    Ok(vec![b.reshape(result, &sizes)])
}
