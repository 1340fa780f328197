//! The box of a tensor that its slices need.

use crate::{TYPICAL_SIZE, optimize::rearranged_weight};
use std::{fmt, ops::Range};
use tenon_index::{Index, Space};
use tenon_ir::{Size, Slice, Tensors, dims_of};
use tenon_mlir::{Affine, AffineMap, Builder, Dim, Op, Value};

/// Neighbouring elements along one dimension. There is at least one.
#[derive(Clone, Copy, PartialEq)]
pub struct Span {
    pub start: Size,
    pub len: i64,
}

/// A span for each dimension, or none for the whole of it.
#[derive(Clone)]
pub struct Part(pub Vec<Option<Span>>);

impl Span {
    /// If its start is static.
    pub fn range(self) -> Option<Range<i64>> {
        let start = self.start.as_static()?;
        Some(start..start.checked_add(self.len)?)
    }
}

impl From<Range<i64>> for Span {
    fn from(range: Range<i64>) -> Self {
        Self {
            start: range.start.into(),
            len: range.end - range.start,
        }
    }
}

impl Part {
    /// What `op` reads, if it is a slice.
    pub fn taken_by(op: Op) -> Option<Self> {
        let slice = op.is("tensor.extract_slice").then(|| Slice::read(op))?;
        let shape = op.operand(0).ty().shape();
        let span = |dim: usize| {
            let (start, len) = (slice.offsets[dim], slice.sizes[dim].as_static()?);
            let is_part = len > 0 && shape[dim].is_none_or(|size| len < size);
            (is_part && slice.strides[dim] == Size::Static(1)).then_some(Span { start, len })
        };
        (op.result(0).ty().rank() == shape.len())
            .then(|| Self((0..shape.len()).map(span).collect()))
    }

    /// A part that holds both. Where it takes an assertion to show that a span is in range, the
    /// spans must be equal, since only one of their assertions comes first.
    pub fn joined(&self, other: &Self, shape: &[Dim]) -> Self {
        let span = |dim: usize| {
            let (one, other) = (self.0[dim]?, other.0[dim]?);
            if one == other {
                return Some(one);
            }
            let (one, other) = shape[dim].and(one.range().zip(other.range()))?;
            Some((one.start.min(other.start)..one.end.max(other.end)).into())
        };
        Self((0..shape.len()).map(span).collect())
    }

    /// Whether its spans are in range by their types alone.
    pub fn is_static_in(&self, shape: &[Dim]) -> bool {
        let mut spans = self.0.iter().zip(shape);
        spans.all(|(span, size)| span.is_none_or(|span| is_static(span, *size)))
    }

    /// Widens the spans that are not in range by their types alone.
    pub fn keep_static_in(&mut self, shape: &[Dim]) {
        for (span, &size) in self.0.iter_mut().zip(shape) {
            *span = span.filter(|&span| is_static(span, size));
        }
    }

    /// An op shrinks if at most half of it is needed. Trimming an edge is left to fusion: it would
    /// turn round sizes into odd ones.
    pub fn is_worthwhile(&self, shape: &[Dim]) -> bool {
        let share = |(span, size): (&Option<Span>, &Dim)| {
            let size = size.unwrap_or(TYPICAL_SIZE);
            span.map_or(1.0, |span| span.len as f64 / size as f64)
        };
        self.0.iter().zip(shape).map(share).product::<f64>() <= 0.5
    }

    /// Whether the type of `tensor` allows it. A slice that must fail the call may only be built where
    /// types do not show that.
    pub fn may_fit(&self, tensor: Value) -> bool {
        let fits = |(span, size): (&Option<Span>, Dim)| {
            span.zip(size)
                .is_none_or(|(span, size)| span.start.as_static().unwrap_or(0) <= size - span.len)
        };
        self.0.iter().zip(tensor.ty().shape()).all(fits)
    }

    /// Its sizes, as a part of `tensor`.
    pub fn sizes(&self, b: &Builder, tensor: Value) -> Vec<Size> {
        let size = |(dim, span): (usize, &Option<Span>)| {
            span.map_or_else(|| b.size(tensor, dim), |span| span.len.into())
        };
        self.0.iter().enumerate().map(size).collect()
    }

    /// This part of `tensor`.
    pub fn cut(&self, b: &Builder, tensor: Value) -> Value {
        let start = |span: &Option<Span>| span.map_or(Size::Static(0), |span| span.start);
        let slice = Slice::new(self.0.iter().map(start).collect(), self.sizes(b, tensor));
        extract(b, &slice, tensor)
    }

    /// What `slice` took of the whole, from `shrunk`, which is this part of that.
    pub fn slice_again(&self, b: &Builder, mut slice: Slice, shrunk: Value) -> Value {
        for (offset, span) in slice.offsets.iter_mut().zip(&self.0) {
            *offset = span.map_or(*offset, |span| offset.minus(b, span.start));
        }
        extract(b, &slice, shrunk)
    }
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let len = |span: &Option<Span>| span.map_or("all".into(), |span| span.len.to_string());
        write!(f, "[{}]", Vec::from_iter(self.0.iter().map(len)).join(", "))
    }
}

fn is_static(span: Span, size: Dim) -> bool {
    size.and(span.start.as_static()).is_some()
}

/// A slice of `tensor`, without an op for that where none is needed.
pub fn extract(b: &Builder, slice: &Slice, tensor: Value) -> Value {
    let is_dense = slice.strides.iter().all(|&it| it == Size::Static(1));
    let (starts, shape) = (dims_of(&slice.offsets), dims_of(&slice.sizes));
    if is_dense && shape == tensor.ty().shape() && starts.iter().all(|&start| start == Some(0)) {
        let mut space = Space::default();
        let sizes = space.sizes(tensor);
        let is_whole = |(&taken, size): (&Size, &Index)| space.offset(taken) == *size;
        if slice.sizes.iter().zip(&sizes).all(is_whole) {
            return tensor;
        }
    }
    if tensor.produced_by("tensor.empty").is_some() {
        return b.empty(tensor.ty().element(), &slice.sizes);
    }
    // Weights stay constants, to be packed.
    let as_weight = || {
        let index = |(dim, start): (usize, &Dim)| Some(Affine::Dim(dim) + (*start)?);
        let indices: Vec<_> = starts
            .iter()
            .enumerate()
            .map(index)
            .collect::<Option<_>>()?;
        let shape: Vec<_> = shape.iter().copied().collect::<Option<_>>()?;
        rearranged_weight(b, tensor, &AffineMap::new(shape.len(), indices), &shape)
    };
    (is_dense.then(as_weight).flatten()).unwrap_or_else(|| slice.extract(b, tensor))
}
