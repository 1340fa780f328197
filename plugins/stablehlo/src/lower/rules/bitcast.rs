//! `bitcast_convert` between widths: one wide element is a row of narrow ones, the lowest bits
//! first.

use super::slice::cut;
use crate::lower::lowering::Lowering;
use crate::lower::scalar::{from_bits, to_bits};
use crate::lower::values::stored;
use tenon_ir::{Size, Slice, Tensors};
use tenon_mlir::{Affine, AffineMap, Builder, Op, Result, Type, Value};

pub fn change_width(l: &Lowering, op: Op) -> Result<Vec<Value>> {
    let (b, [operand], to) = (l.b, l.operands(op), stored(op.result(0).ty().element()));
    let (mut sizes, from) = (b.sizes(operand), operand.ty().element());
    let [from_width, to_width] = [from, to].map(|ty| i64::from(ty.bits().unwrap_or(64)));
    // No integer is as wide as a `complex<f64>`, which goes by way of its two parts.
    if from_width > to_width {
        let wide = if from_width > 64 {
            parts(b, operand)
        } else {
            operand
        };
        sizes.push((from_width / to_width).into());
        return Ok(vec![b.reshape(split(b, wide, to), &sizes)]);
    }
    let row = sizes.pop().unwrap_or(1.into());
    l.agree(op, row, (to_width / from_width).into())?;
    if to_width <= 64 {
        return Ok(vec![join(b, operand, to)]);
    }
    let halves = b.reshape(
        operand,
        &[&sizes[..], &[2.into(), (64 / from_width).into()]].concat(),
    );
    let halves = join(b, halves, to.real());
    let [real, imag] = [0, 1].map(|half| {
        let mut slice = Slice::new(vec![0.into(); sizes.len()], sizes.clone());
        slice = Slice::new(
            [slice.offsets, vec![half.into()]].concat(),
            [slice.sizes, vec![1.into()]].concat(),
        );
        b.reshape(cut(l, halves, slice), &sizes)
    });
    Ok(vec![b.map(&[real, imag], to, |part| {
        b.scalar(part[0]).with_imag(part[1]).value
    })])
}

/// Adds a last dimension for the real and the imaginary part.
fn parts(b: &Builder, tensor: Value) -> Value {
    extend(b, tensor, 2, tensor.ty().element().real(), |z, at| {
        b.scalar(at)
            .eq(0)
            .select(b.scalar(z).real(), b.scalar(z).imag())
            .value
    })
}

/// Adds a last dimension for the narrow elements.
fn split(b: &Builder, tensor: Value, narrow: Type) -> Value {
    let [wide, width] = [tensor.ty().element(), narrow].map(|ty| ty.bits().unwrap_or(64));
    extend(b, tensor, (wide / width).into(), narrow, |x, at| {
        let bits = to_bits(b.scalar(x));
        from_bits(
            (bits >> (b.scalar(at) * i64::from(width)).to(bits.ty())).to(b.int(width)),
            narrow,
        )
        .value
    })
}

/// `element` gets an element of `tensor` and the index along the added dimension.
fn extend(
    b: &Builder,
    tensor: Value,
    count: i64,
    ty: Type,
    element: impl FnOnce(Value, Value) -> Value,
) -> Value {
    let (rank, sizes) = (
        tensor.ty().rank(),
        [b.sizes(tensor), vec![Size::Static(count)]].concat(),
    );
    let inputs = vec![(tensor, AffineMap::select(rank + 1, 0..rank))];
    b.compute(inputs, &sizes, &[ty], |x| {
        vec![element(x[0], b.loop_index(rank).value)]
    })[0]
}

/// Takes the last dimension away.
fn join(b: &Builder, tensor: Value, wide: Type) -> Value {
    let [width, narrow] = [wide, tensor.ty().element()].map(|ty| ty.bits().unwrap_or(64));
    let rank = tensor.ty().rank() - 1;
    let piece = |at: u32| {
        (
            tensor,
            AffineMap::new(
                rank,
                (0..rank).map(Affine::Dim).chain([i64::from(at).into()]),
            ),
        )
    };
    b.compute(
        (0..width / narrow).map(piece).collect(),
        &b.sizes(tensor)[..rank],
        &[wide],
        |pieces| {
            let placed = |(at, &piece): (usize, &Value)| {
                to_bits(b.scalar(piece)).to(b.int(width)) << (at as i64 * i64::from(narrow))
            };
            let bits = pieces
                .iter()
                .enumerate()
                .map(placed)
                .reduce(|bits, piece| bits | piece);
            vec![from_bits(bits.expect("a wide element has pieces"), wide).value]
        },
    )[0]
}
