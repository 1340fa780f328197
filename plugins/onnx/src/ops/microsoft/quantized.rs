//! Ops on quantized tensors, and weights that are quantized in blocks.

use super::fused::plus;
use crate::ops::packing::fields;
use crate::ops::prelude::*;
use crate::ops::quantized::{Quantization, by_block, by_row, dynamic, product, store};
use crate::ops::{activation, layout, pool};

/// The real numbers of the input at `position`, whose scale and zero point follow it.
fn real<'g>(n: &Node<'g>, position: usize) -> Result<Tensor<'g>> {
    Ok(Quantization::of(n, position + 1)?.dequantize(n.input(position)?))
}

/// An op whose result is quantized as its input is, by inputs 3 and 4.
pub fn unary<'g>(
    n: &Node<'g>,
    function: impl FnOnce(Tensor<'g>) -> Result<Tensor<'g>>,
) -> Result<Tensor<'g>> {
    Ok(Quantization::of(n, 3)?.quantize(function(real(n, 0)?)?, n.input(0)?.element()))
}

pub fn binary<'g>(n: &Node<'g>, name: &str) -> Result<Tensor<'g>> {
    Ok(Quantization::of(n, 6)?.quantize(real(n, 0)?.zip(name, real(n, 3)?), n.input(0)?.element()))
}

pub fn choose<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    let chosen = n.input(0)?.select(real(n, 1)?, real(n, 4)?);
    Ok(Quantization::of(n, 7)?.quantize(chosen, n.input(1)?.element()))
}

pub fn concat<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    let parts: Vec<_> = (2..n.inputs.len())
        .step_by(3)
        .map(|at| real(n, at))
        .collect::<Result<_>>()?;
    Ok(Quantization::of(n, 0)?.quantize(layout::join(n, &parts)?, n.input(1)?.element()))
}

pub fn leaky_relu<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    unary(n, |x| Ok(activation::leaky(x, n.real_or("alpha", 0.01))))
}

pub fn softmax<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    unary(n, |x| {
        let axis = n.axis(-1, x.rank())?;
        let end = if n.int("opset").is_some_and(|opset| opset < 13) {
            x.rank()
        } else {
            axis + 1
        };
        Ok(activation::softmax_of(x, &(axis..end).collect::<Vec<_>>()))
    })
}

/// A pool of an image whose channels come first, or last if the node says so.
fn pooled<'g>(
    n: &Node<'g>,
    pool: impl FnOnce(Tensor<'g>) -> Result<Tensor<'g>>,
) -> Result<Tensor<'g>> {
    let rank = n.ranked(0, 3..)?.rank();
    let channels = if n.flag("channels_last") { rank - 1 } else { 1 };
    unary(n, |x| {
        Ok(pool(x.move_axis(channels, 1))?.move_axis(1, channels))
    })
}

pub fn average_pool<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    pooled(n, |x| pool::average(n, x))
}

pub fn global_average_pool<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    pooled(n, |x| Ok(pool::global_average(x)))
}

pub fn gemm<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    let factor = |position, flag| {
        let matrix = n.ranked(position, 2..=2)?;
        Ok(if n.flag(flag) {
            matrix.move_axis(0, 1)
        } else {
            matrix
        })
    };
    let sums = product(
        [factor(0, "transA")?, factor(3, "transB")?],
        [n.optional(2), n.optional(5)],
    )?;
    let (sums, scale) = (
        plus(sums, n.optional(6)).to(F32),
        n.scalar(1)? * n.real_or("alpha", 1.0) * n.input(4)?,
    );
    Ok(match (n.optional_scalar(7), n.optional_scalar(8)) {
        (Some(own), Some(zero_point)) => {
            store(sums * (scale / own), Some(zero_point), zero_point.element())
        }
        _ => sums * scale,
    })
}

pub fn matmul_to_float<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    let [left, right, left_scale, right_scale] = n.take()?;
    let sums = product([left, right], [n.optional(4), n.optional(5)])?.to(F32);
    Ok(plus(
        sums * (by_row(left_scale).to(F32) * right_scale.to(F32)),
        n.optional(6),
    )
    .to(left_scale.element()))
}

pub fn dynamic_matmul<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    let [left, scale, zero_point] = dynamic(n.input(0)?);
    let sums = product([left, n.input(1)?], [Some(zero_point), n.optional(3)])?.to(F32);
    Ok(plus(sums * (scale * n.input(2)?), n.optional(4)))
}

/// The attribute `bits`, of codes that fill a byte evenly.
fn code_bits(n: &Node) -> Result<i64> {
    match n.int("bits").unwrap_or(4) {
        bits @ (2 | 4 | 8) => Ok(bits),
        bits => unsupported!("codes of {bits} bits are not supported"),
    }
}

/// The activations keep their precision, whatever `accuracy_level` would allow.
pub fn matmul_bits<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    let (b, x, bits) = (n.b, n.ranked(0, 1..)?, code_bits(n)?);
    if n.optional(4).is_some() || n.flag("weight_prepacked") {
        unsupported!("'g_idx' and 'weight_prepacked' are not supported");
    }
    let (depth, columns, block) = (
        b.dim(n.count("K", None)?),
        b.dim(n.count("N", None)?),
        n.count("block_size", None)?,
    );
    let blocks = depth.ceil_div(block);
    let unpack = |bytes: Tensor<'g>| fields(bytes.flatten().split(0, columns), 8 / bits, bits);
    let of_block = |given: Tensor<'g>| given.reshape(&[columns, blocks, b.dim(1)]);
    let zero_point = match n.optional(3) {
        Some(packed) if packed.element() == U8 => of_block(unpack(packed).slice(1, 0, blocks)),
        Some(plain) => of_block(plain),
        None => x.like(1i64 << (bits - 1)),
    };
    let quantization = Quantization {
        scale: of_block(n.input(2)?),
        zero_point: Some(zero_point),
    };
    let weights =
        quantization.dequantize(unpack(n.input(1)?).reshape(&[columns, blocks, b.dim(block)]));
    let weights = weights.merge(1..3).slice(1, 0, depth);
    Ok(x.widely(|x| plus(x.times_transposed(weights), n.optional(5))))
}

/// An index that is out of range gives zeros, as this op's specification says.
pub fn gather_blocks<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    let (data, indices) = (n.ranked(0, 1..)?, n.input(1)?.to(I64));
    let (rank, block) = (data.rank(), n.count("block_size", Some(128))?);
    let scales = n.ranked(2, rank..=rank)?;
    let axis = axis_in(n.int("gather_axis").unwrap_or(0), rank)?;
    let blocked = axis_in(n.int("quantize_axis").unwrap_or(1), rank)?;
    let (is_packed, bits) = (data.element() == U8, code_bits(n)?);
    let unpack = |x: Tensor<'g>| {
        if is_packed {
            fields(x, 8 / bits, bits)
        } else {
            x
        }
    };
    let codes = unpack(data);
    let spread = |given: Tensor<'g>| by_block(given, blocked, block, codes.size(blocked));
    let zero_point = match n.optional_ranked(3, rank..=rank)? {
        Some(given) => Some(spread(unpack(given).slice(
            rank - 1,
            0,
            scales.size(rank - 1),
        ))),
        None => is_packed.then(|| codes.like(1i64 << (bits - 1))),
    };
    let size = codes.size(axis);
    let pick = |x: Tensor<'g>| {
        x.broadcast_to(&codes.shape())
            .take(axis, indices.lt(0).select(indices + size, indices))
    };
    let quantization = Quantization {
        scale: pick(spread(scales)),
        zero_point: zero_point.map(pick),
    };
    let rows = quantization.dequantize(pick(codes));
    let is_inside = (indices.ge(-size) & indices.lt(size)).along(axis, rows.rank());
    Ok(is_inside.select(rows, 0).to(scales.element()))
}
