//! Slices and pads, which move elements and compute nothing.

use crate::size::{read_mixed, static_entries};
use crate::{Size, Tensors, dims_of, dynamic_sizes};
use tenon_mlir::{Builder, NewOp, Op, Value};

/// The box that a `tensor.extract_slice` reads or a `tensor.insert_slice` writes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Slice {
    pub offsets: Vec<Size>,
    pub sizes: Vec<Size>,
    pub strides: Vec<Size>,
}

impl Slice {
    /// A box with no gaps.
    pub fn new(offsets: Vec<Size>, sizes: Vec<Size>) -> Self {
        Self {
            strides: vec![Size::Static(1); sizes.len()],
            offsets,
            sizes,
        }
    }

    /// The box of either op.
    pub fn read(op: Op) -> Self {
        let groups = op.operand_groups();
        let [.., offsets, sizes, strides] = &groups[..] else {
            panic!("{} is not a slice", op.name())
        };
        Self {
            offsets: read_mixed(op, "static_offsets", offsets),
            sizes: read_mixed(op, "static_sizes", sizes),
            strides: read_mixed(op, "static_strides", strides),
        }
    }

    /// This box of `source`.
    pub fn extract(&self, b: &Builder, source: Value) -> Value {
        let op = self.describe(b, b.op("tensor.extract_slice").group(&[source]));
        op.value(source.ty().element().tensor(&dims_of(&self.sizes)))
    }

    /// `destination` with `update` in this box.
    pub fn insert(&self, b: &Builder, update: Value, destination: Value) -> Value {
        let update = b.reshape(update, &self.sizes);
        self.describe(
            b,
            b.op("tensor.insert_slice")
                .group(&[update])
                .group(&[destination]),
        )
        .value(destination.ty())
    }

    fn describe<'b>(&self, b: &Builder, op: NewOp<'b>) -> NewOp<'b> {
        [
            ("static_offsets", &self.offsets),
            ("static_sizes", &self.sizes),
            ("static_strides", &self.strides),
        ]
        .into_iter()
        .fold(op, |op, (name, sizes)| {
            op.group(&dynamic_sizes(sizes))
                .attr(name, b.i64s_attr(&static_entries(sizes)))
        })
    }
}

/// A `tensor.pad`. No amount is negative.
#[derive(Clone, Debug)]
pub struct Pad {
    pub source: Value,
    /// The scalar in the padding.
    pub fill: Value,
    pub low: Vec<Size>,
    pub high: Vec<Size>,
}

impl Pad {
    /// `fill` is defined inside the op if the padding is not the same everywhere.
    pub fn read(op: Op) -> Self {
        let groups = op.operand_groups();
        Self {
            source: op.operand(0),
            fill: op.body(0).yielded()[0],
            low: read_mixed(op, "static_low", &groups[1]),
            high: read_mixed(op, "static_high", &groups[2]),
        }
    }

    /// The padded tensor; or the source, if every amount is zero.
    pub fn build(&self, b: &Builder) -> Value {
        if self
            .low
            .iter()
            .chain(&self.high)
            .all(|&amount| amount == Size::Static(0))
        {
            return self.source;
        }
        let ty = self.source.ty();
        let padded = |(dim, size): (usize, Option<i64>)| {
            Some(size? + self.low[dim].as_static()? + self.high[dim].as_static()?)
        };
        let shape: Vec<_> = ty.shape().into_iter().enumerate().map(padded).collect();
        let region = b.region(&vec![b.index(); ty.rank()], |_| {
            b.effect("tensor.yield", &[self.fill]);
        });
        b.op("tensor.pad")
            .group(&[self.source])
            .group(&dynamic_sizes(&self.low))
            .group(&dynamic_sizes(&self.high))
            .attr("static_low", b.i64s_attr(&static_entries(&self.low)))
            .attr("static_high", b.i64s_attr(&static_entries(&self.high)))
            .region(region)
            .value(ty.element().tensor(&shape))
    }
}
