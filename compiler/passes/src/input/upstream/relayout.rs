//! `linalg.pack` and `linalg.unpack`, which cut dimensions into tiles and join them again.
//!
//! Between the plain tensor and the packed one stands a *split* one, in which each tiled dimension
//! is followed by that of its tile. It is a reshape of the plain tensor with its last tiles filled
//! up, and a transpose of the packed one.

use tenon_ir::{Pad, Size, Slice, Tensors, static_sizes};
use tenon_mlir::{Attr, Builder, Op, Value};

struct Tiling {
    /// For each dimension of the split tensor, that of the packed one.
    packed_dims: Vec<usize>,
    split_sizes: Vec<Size>,
    /// The sizes of the plain tensor, with its last tiles filled up.
    filled_sizes: Vec<Size>,
}

impl Tiling {
    fn read(b: &Builder, op: Op, packed: Value) -> Option<Self> {
        let tiled = op.attr("inner_dims_pos")?.as_ints()?;
        let order = op
            .attr("outer_dims_perm")
            .and_then(Attr::as_ints)
            .unwrap_or_default();
        let sizes = b.sizes(packed);
        let rank = sizes.len() - tiled.len();
        let mut packed_dims = Vec::new();
        let mut filled_sizes = Vec::new();
        for dim in 0..rank {
            let place_in = |dims: &[i64]| dims.iter().position(|&listed| listed == dim as i64);
            let outer = place_in(&order).unwrap_or(dim);
            let tile = place_in(&tiled).map(|at| rank + at);
            packed_dims.extend([outer].into_iter().chain(tile));
            filled_sizes.push(tile.map_or(sizes[outer], |tile| sizes[outer].times(b, sizes[tile])));
        }
        Some(Self {
            split_sizes: packed_dims.iter().map(|&dim| sizes[dim]).collect(),
            packed_dims,
            filled_sizes,
        })
    }
}

pub fn pack(b: &Builder, op: Op) -> Option<Value> {
    let source = op.operand(0);
    let tiling = Tiling::read(b, op, op.operand(1))?;
    // Without a padding value, tiles that the source does not fill may hold anything.
    let fill = op.operand_groups()[2]
        .first()
        .copied()
        .unwrap_or_else(|| b.int_of(source.ty().element(), 0).value);
    let high: Vec<_> = tiling
        .filled_sizes
        .iter()
        .zip(b.sizes(source))
        .map(|(filled, size)| filled.minus(b, size))
        .collect();
    if high
        .iter()
        .any(|amount| matches!(amount, Size::Static(..0)))
    {
        return None;
    }
    let filled = Pad {
        source,
        fill,
        low: static_sizes(&vec![0; high.len()]),
        high,
    }
    .build(b);
    let mut order: Vec<_> = (0..tiling.packed_dims.len()).collect();
    order.sort_by_key(|&dim| tiling.packed_dims[dim]);
    Some(b.transpose(b.reshape(filled, &tiling.split_sizes), &order))
}

pub fn unpack(b: &Builder, op: Op) -> Option<Value> {
    let packed = op.operand(0);
    let tiling = Tiling::read(b, op, op.operand(0))?;
    let filled = b.reshape(
        b.transpose(packed, &tiling.packed_dims),
        &tiling.filled_sizes,
    );
    let sizes = b.sizes(op.operand(1));
    if sizes == tiling.filled_sizes {
        return Some(filled);
    }
    if filled.ty().element_count() == Some(0) {
        return Some(op.operand(1));
    }
    Some(Slice::new(static_sizes(&vec![0; sizes.len()]), sizes).extract(b, filled))
}
