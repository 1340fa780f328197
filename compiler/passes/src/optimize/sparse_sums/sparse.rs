//! A tensor that is zero outside a few windows.

use super::is_zero;
use tenon_ir::{FEW_COLLISIONS, Pad, Scatter, Size, Slice, Tensors};
use tenon_mlir::{Affine, Builder, Op, Value};

/// A smaller tensor is added in about the time that another kernel takes to start.
const MIN_ELEMENTS: i64 = 4096;
/// The windows are at most this fraction of the tensor, since they are gone through several times.
const MIN_SPARSENESS: i64 = 8;

pub struct Sparse {
    /// A scatter or an update of zeros, or a pad with them. All its sizes are static.
    op: Op,
    /// What the last two bring, and where.
    window: Option<(Value, Slice)>,
}

impl Sparse {
    pub fn read(tensor: Value) -> Option<Self> {
        let op = tensor.producer().filter(|op| op.result_count() == 1)?;
        let (zeros, brought, window) = match op.name() {
            "tenon.scatter" => (op.operand(0), op.operand(2), None),
            "tensor.insert_slice" => (op.operand(1), op.operand(0), Some(Slice::read(op))),
            "tensor.pad" => {
                let Pad {
                    source, fill, low, ..
                } = Pad::read(op);
                let sizes = tenon_ir::static_sizes(&source.ty().static_shape()?);
                (fill, source, Some(Slice::new(low, sizes)))
            }
            _ => return None,
        };
        let (element, elements) = (tensor.ty().element(), tensor.ty().element_count()?);
        let is_sparse = elements >= MIN_ELEMENTS
            && (1..=elements / MIN_SPARSENESS).contains(&brought.ty().element_count()?);
        // The narrowest floats may have no zero, or no negative one.
        let is_plain_number = element.is_integer() || (element.is_float() && element.bytes() >= 2);
        let fits = match &window {
            Some(slice) => slice
                .strides
                .iter()
                .all(|&stride| stride == Size::Static(1)),
            None => {
                let sizes = brought.ty().shape();
                // Several rows of narrow floats are summed in a wider copy of the whole tensor.
                let is_narrow = element.is_float() && element.bytes() < 4;
                sizes[1..]
                    .iter()
                    .zip(tensor.ty().shape())
                    .all(|(size, whole)| *size <= whole)
                    && op.operand(1).ty().static_shape().is_some()
                    && (sizes[0] == Some(1) || !is_narrow)
            }
        };
        (is_sparse && is_plain_number && fits && is_zero(zeros)).then(|| Self {
            op,
            window: window.map(|slice| (brought, slice)),
        })
    }

    pub fn is_pad(&self) -> bool {
        self.op.is("tensor.pad")
    }

    /// Whether constants show that no place is in the windows of both.
    pub fn is_apart_from(&self, other: &Self) -> bool {
        let (Some((_, first)), Some((_, second))) = (&self.window, &other.window) else {
            return false;
        };
        let range = |slice: &Slice, dim: usize| {
            let start = slice.offsets[dim].as_static()?;
            Some(start..start + slice.sizes[dim].as_static()?)
        };
        let mut ranges =
            (0..first.sizes.len()).filter_map(|dim| range(first, dim).zip(range(second, dim)));
        ranges.any(|(x, y)| x.end <= y.start || y.end <= x.start)
    }

    /// `base`, with `combine(its element, this one's)` at each place in a window.
    pub fn combine_into(
        &self,
        b: &Builder,
        base: Value,
        combine: impl Fn(Value, Value) -> Value,
    ) -> Value {
        if let Some((part, slice)) = &self.window {
            let scatter = one_window(b, base, *part, slice);
            return scatter.build(b, |old, new| vec![combine(old[0], new[0])])[0];
        }

        let scatter = Scatter::read(self.op);
        let with = |destination, updates| Scatter {
            destinations: vec![destination],
            updates: vec![updates],
            ..scatter.clone()
        };
        let as_written = |old, new| b.inline(self.op.body(0), &[old, new])[0];
        let (rows, element) = (scatter.updates[0], base.ty().element());
        let zero = b.int_of(element, 0).value;
        if rows.ty().shape()[0] == Some(1) {
            let combine =
                |old: &[Value], new: &[Value]| vec![combine(old[0], as_written(zero, new[0]))];
            return with(base, rows).build(b, combine)[0];
        }

        let overwrite = |whole, rows| with(whole, rows).build(b, |_, new| new.to_vec())[0];
        let zeroed = overwrite(
            b.empty(element, &b.sizes(base)),
            b.splat(zero, &b.sizes(rows)),
        );
        let own = with(zeroed, rows).build(b, |old, new| vec![as_written(old[0], new[0])])[0];
        if let Some(promise) = self.op.attr(FEW_COLLISIONS) {
            own.producer()
                .expect("a scatter's result")
                .set_attr(FEW_COLLISIONS, promise);
        }
        let combined = at_windows(b, &scatter, |place| {
            combine(b.extract(base, place).value, b.extract(own, place).value)
        });
        overwrite(base, combined)
    }
}

/// The scatter that brings `part` to a box of `whole`. Unlike `tensor.insert_slice`, it can read
/// what it overwrites.
fn one_window(b: &Builder, whole: Value, part: Value, slice: &Slice) -> Scatter {
    let mut dims = Vec::from_iter(0..slice.sizes.len());
    dims.retain(|&dim| slice.sizes[dim] != b.size(whole, dim));
    let start = |&dim: &usize| slice.offsets[dim].scalar(b).to(b.int(64)).value;
    let starts: Vec<_> = dims.iter().map(start).collect();
    Scatter {
        destinations: vec![whole],
        indices: b.gather_scalars(b.int(64), &starts, &[1, dims.len() as i64]),
        updates: vec![b.reshape(part, &[&[1.into()], &slice.sizes[..]].concat())],
        dims,
    }
}

/// A tensor like a scatter's updates, with what `element` makes of the place where each goes. A
/// place outside the destination is moved inside. The scatter skips that element anyway.
fn at_windows(b: &Builder, scatter: &Scatter, element: impl Fn(&[Value]) -> Value) -> Value {
    let (whole, rows) = (scatter.destinations[0], scatter.updates[0]);
    let columns = scatter.columns(rows.ty().rank(), Affine::Dim(0));
    b.compute(columns, &b.sizes(rows), &[rows.ty().element()], |starts| {
        let mut place: Vec<_> = (0..whole.ty().rank())
            .map(|dim| b.loop_index(1 + dim).value)
            .collect();
        for (&dim, &start) in scatter.dims.iter().zip(starts) {
            let last = b.size(whole, dim).scalar(b) - 1;
            place[dim] = (b.scalar(start).to(b.index()) + place[dim])
                .max(0)
                .min(last)
                .value;
        }
        vec![element(&place)]
    })[0]
}
