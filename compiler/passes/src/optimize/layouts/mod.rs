//! Chooses the order of dimensions across a whole network.
//!
//! A convolution is fastest with its output features innermost. Where a program has them elsewhere,
//! the convolution is given that order and a transpose back. Each op after it then takes the
//! transpose in and puts one after itself, until it reaches the next convolution, and is gone.
//!
//! ```text
//! before    a = conv(x)              NCHW
//!           b = relu(a)
//!           y = conv(b)
//! after     a = conv(x)              NHWC
//!           b = relu(a)              NHWC
//!           y = transpose(conv(b))   back to NCHW
//! ```
//!
//! Each step replaces an op by one that gives the same tensor, so the walk may stop anywhere. An op
//! that has no rule here reads the transpose.

mod between_products;
mod filters;
mod flattened;
mod groups;
mod known_sizes;
mod reshapes;
mod strides;

use super::{place_in, rewrite, transposed};
use crate::describe::describe;
use filters::{feature_loop, filter_along_channels};
use groups::Groups;
use known_sizes::KnownSizes;
use tenon_ir::{Generic, Pad, Slice, Target, Tensors};
use tenon_mlir::{AffineMap, Builder, Op, Pass, Set, Value};

pub const PASS: Pass = Pass::new(
    "tenon-choose-layouts",
    "Make the features of convolutions their innermost dimension",
    |module, _| {
        let target = Target::around(module);
        let has_vectors = target.vector_bytes > 0;
        let mut layouts = Layouts {
            target,
            sizes: KnownSizes::default(),
            restoring: match has_vectors {
                true => between_products::transposes(module),
                false => Set::default(),
            },
        };
        rewrite(module, |b, op| match op.name() {
            "linalg.generic" if has_vectors => layouts
                .generic_in_parts(b, op)
                .or_else(|| layouts.generic(b, op)),
            "tensor.extract_slice" => layouts.slice(b, op),
            "tenon.assert" if is_unconditional(op) => {
                layouts.sizes.assume(op);
                None
            }
            "func.return" => {
                layouts.sizes = KnownSizes::default();
                None
            }
            "tensor.pad" => layouts.pad(b, op),
            "tenon.reshape" => layouts.reshape(b, op),
            "tensor.concat" => layouts.concat(b, op),
            _ => None,
        })
    },
);

struct Layouts {
    target: Target,
    sizes: KnownSizes,
    /// The transposes that this pass has made, and those [between products](between_products). The
    /// program's others are left alone.
    restoring: Set<Value>,
}

impl Layouts {
    /// A GPU gathers and stages what it reads in any order, and so has only the basic rules.
    fn is_for_processor(&self) -> bool {
        self.target.stages_operands == 0
    }

    /// The tensor that `tensor` restores, and for each of its dimensions which of `tensor`'s that
    /// is.
    fn reordered(&self, tensor: Value) -> Option<(Value, AffineMap)> {
        transposed(tensor).filter(|_| self.restoring.contains(&tensor))
    }

    /// `tensor`, whose dimensions are in `order`, back in the program's order.
    fn restore(&mut self, b: &Builder, tensor: Value, order: &[usize]) -> Value {
        let restored = b.transpose(tensor, &inverse(order));
        self.restoring.insert(restored);
        restored
    }

    fn restore_if_reordered(&mut self, b: &Builder, tensor: Value, order: &[usize]) -> Value {
        if order.is_sorted() {
            tensor
        } else {
            self.restore(b, tensor, order)
        }
    }

    fn generic(&mut self, b: &Builder, op: Op) -> Option<Vec<Value>> {
        let mut generic = Generic::read(op)?;
        // The map of the first input that has another order, which the results then follow.
        let mut leading_map = None;
        for (input, map) in &mut generic.inputs {
            if let Some((source, to_source)) = self.reordered(*input) {
                *input = source;
                *map = to_source.after(map);
                leading_map.get_or_insert(map.clone());
            }
        }

        if leading_map.is_none() {
            leading_map = self.redirect_gather(op, &generic);
        }

        let result_map = &generic.outputs[0].1;
        if generic.outputs.iter().any(|(_, map)| map != result_map) {
            return None;
        }
        let result_loops = result_map.selected()?;
        let features = feature_loop(&generic);
        if features.is_none()
            && leading_map.is_some()
            && self.is_for_processor()
            && let Some(filter) = filter_along_channels(b, &generic)
        {
            generic.inputs[1] = filter;
        }
        let groups = features
            .filter(|_| self.is_for_processor())
            .and_then(|features| Groups::read(&generic, features));
        let mut order: Vec<_> = (0..result_loops.len()).collect();
        if let Some(features) = features {
            let group = groups.map(|groups| groups.group);
            order.sort_by_key(|&dim| {
                let at = result_loops[dim];
                (at == features, Some(at) == group)
            });
        } else if let Some(map) = &leading_map
            && !only_copies(op)
        {
            follow(&mut order, &generic, &result_loops, map);
        }
        let lanes = self.target.lanes(op.result(0).ty().element().bytes());
        let joined = groups.filter(|groups| groups.share_vectors(op, &generic, lanes));
        if !order.is_sorted() {
            tracing::debug!(
                "{} stores its dimensions in the order {order:?}",
                describe(op)
            );
        } else if leading_map.is_none() && joined.is_none() {
            return None;
        }

        for (output, map) in &mut generic.outputs {
            *map = AffineMap::select(map.dims, order.iter().map(|&dim| result_loops[dim]));
            *output = if output.produced_by("tensor.empty").is_some() {
                let sizes: Vec<_> = order.iter().map(|&dim| b.size(*output, dim)).collect();
                b.empty(output.ty().element(), &sizes)
            } else {
                b.transpose(*output, &order)
            };
        }
        let results = match joined {
            Some(groups) => vec![groups.join(b, op, generic)],
            None => generic.build_around(b, op.regions()[0].take()).results(),
        };
        Some(
            results
                .into_iter()
                .map(|result| self.restore_if_reordered(b, result, &order))
                .collect(),
        )
    }

    /// Changes an op that gathers whole rows of a tensor with another order, as resizing an image does,
    /// to read them where they lie. Its result stays the same. Gives the map of that other order.
    fn redirect_gather(&self, op: Op, generic: &Generic) -> Option<AffineMap> {
        let result_map = &generic.outputs[0].1;
        let read = *op.find_all("tensor.extract").last()?;
        let (source, to_source) = self.reordered(read.operand(0))?;
        let (order, indices) = (to_source.selected()?, read.operands().split_off(1));
        let counter = indices[*order.last()?].produced_by("linalg.index")?;
        let keeps_rows = result_map.is_identity()
            && result_map.dims == order.len()
            && counter.attr("dim")?.as_int()? == *order.last()? as i64;
        // Rows that fill vectors badly, such as the classes of a segmentation, gain nothing.
        let lanes = self.target.lanes(source.ty().element().bytes());
        let row = (*source.ty().shape().last()?)?;
        if !keeps_rows || (row % lanes != 0 && row < 2 * lanes) || !self.is_for_processor() {
            return None;
        }
        let indices = order.iter().map(|&dim| indices[dim]);
        read.set_operands(&Vec::from_iter([source].into_iter().chain(indices)));
        Some(to_source)
    }

    fn slice(&mut self, b: &Builder, op: Op) -> Option<Vec<Value>> {
        let (source, to_source) = self
            .reordered(op.operand(0))
            .filter(|_| self.is_for_processor())?;
        let (slice, order) = (Slice::read(op), to_source.selected()?);
        let [offsets, sizes, strides] = [slice.offsets, slice.sizes, slice.strides]
            .map(|amounts| order.iter().map(|&dim| amounts[dim]).collect());
        let reordered = Slice {
            offsets,
            sizes,
            strides,
        };
        let sliced = self.restore(b, reordered.extract(b, source), &order);
        (sliced.ty() == op.result(0).ty()).then(|| vec![sliced])
    }

    fn pad(&mut self, b: &Builder, op: Op) -> Option<Vec<Value>> {
        let pad = Pad::read(op);
        let (source, to_source) = self
            .reordered(pad.source)
            .filter(|_| !op.encloses(pad.fill))?;
        let order = to_source.selected()?;
        let reordered = Pad {
            source,
            fill: pad.fill,
            low: order.iter().map(|&dim| pad.low[dim]).collect(),
            high: order.iter().map(|&dim| pad.high[dim]).collect(),
        };
        let padded = self.restore(b, reordered.build(b), &order);
        (padded.ty() == op.result(0).ty()).then(|| vec![padded])
    }

    /// All parts get the order of the first that has another.
    fn concat(&mut self, b: &Builder, op: Op) -> Option<Vec<Value>> {
        let (_, to_source) = op
            .operands()
            .into_iter()
            .find_map(|part| self.reordered(part))?;
        let order = to_source.selected()?;
        let in_order = |part| match self.reordered(part) {
            Some((source, map)) if map.selected().as_ref() == Some(&order) => source,
            _ => b.transpose(part, &order),
        };
        let parts: Vec<_> = op.operands().into_iter().map(in_order).collect();
        let dim = place_in(&order, op.attr("dim")?.as_int()? as usize);
        let joined = self.restore(b, b.concat(&parts, dim), &order);
        (joined.ty() == op.result(0).ty()).then(|| vec![joined])
    }
}

/// Sorts the dimensions of a result as an input's `map` has their loops, if it has them all.
fn follow(order: &mut [usize], generic: &Generic, result_loops: &[usize], map: &AffineMap) {
    let extents = generic.extents();
    if result_loops
        .iter()
        .all(|&at| map.uses(at) || extents[at] == Some(1))
    {
        order.sort_by_key(|&dim| {
            map.results
                .iter()
                .position(|index| index.uses(result_loops[dim]))
        });
    }
}

fn is_unconditional(op: Op) -> bool {
    op.parent().is_some_and(|parent| parent.is("func.func"))
}

/// For each dimension, its place in `order`.
fn inverse(order: &[usize]) -> Vec<usize> {
    (0..order.len()).map(|dim| place_in(order, dim)).collect()
}

/// Whether a generic only moves elements: the program asked for that order.
fn only_copies(op: Op) -> bool {
    let body = op.body(0);
    body.inner_ops().is_empty()
        && body
            .yielded()
            .iter()
            .all(|value| value.producer().is_none())
}
