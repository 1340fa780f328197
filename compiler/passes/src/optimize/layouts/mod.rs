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
mod flattened;
mod groups;
mod strides;

use super::{rearranged_weight, rewrite, transposed};
use crate::describe::describe;
use groups::Groups;
use strides::{Stride, Strides};
use tenon_ir::{Generic, Loop, Pad, Size, Slice, Target, Tensors};
use tenon_mlir::{AffineMap, Builder, Op, Pass, Set, Value};

pub const PASS: Pass = Pass::new(
    "tenon-choose-layouts",
    "Make the features of convolutions their innermost dimension",
    |module, _| {
        let target = Target::around(module);
        let has_vectors = target.vector_bytes > 0;
        let mut layouts = Layouts {
            target,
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
            "tensor.pad" => layouts.pad(b, op),
            "tenon.reshape" => layouts.reshape(b, op),
            "tensor.concat" => layouts.concat(b, op),
            _ => None,
        })
    },
);

/// Fewer features would leave most of a vector empty, so another dimension is better innermost.
const MIN_FEATURES: i64 = 4;

struct Layouts {
    target: Target,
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
        let inverse: Vec<_> = (0..order.len())
            .filter_map(|dim| place_in(order, dim))
            .collect();
        let restored = b.transpose(tensor, &inverse);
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
            leading_map = self.gather_in_order(op, &generic);
        }

        let result_map = &generic.outputs[0].1;
        if generic.outputs.iter().any(|(_, map)| map != result_map) {
            return None;
        }
        let result_loops = result_map.selected()?;
        let extents = generic.extents();
        let mut order: Vec<_> = (0..result_loops.len()).collect();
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
        if let Some(features) = features {
            let group = groups.map(|groups| groups.group);
            order.sort_by_key(|&dim| {
                let at = result_loops[dim];
                (at == features, Some(at) == group)
            });
        } else if let Some(map) = &leading_map
            && result_loops
                .iter()
                .all(|&at| map.uses(at) || extents[at] == Some(1))
            && !only_copies(op)
        {
            order.sort_by_key(|&dim| {
                map.results
                    .iter()
                    .position(|index| index.uses(result_loops[dim]))
            });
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

    /// Lets an op that gathers whole rows of a tensor with another order, as resizing an image does,
    /// read them where they lie. Gives the map that its result would have in that order.
    fn gather_in_order(&self, op: Op, generic: &Generic) -> Option<AffineMap> {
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
        (keeps_rows && (row % lanes == 0 || row >= 2 * lanes) && self.is_for_processor()).then(
            || {
                let indices = order.iter().map(|&dim| indices[dim]);
                read.set_operands(&Vec::from_iter([source].into_iter().chain(indices)));
                to_source
            },
        )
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
        let dim = place_in(&order, op.attr("dim")?.as_int()? as usize)?;
        let joined = self.restore(b, b.concat(&parts, dim), &order);
        (joined.ty() == op.result(0).ty()).then(|| vec![joined])
    }

    fn reshape(&mut self, b: &Builder, op: Op) -> Option<Vec<Value>> {
        let in_parts = self.in_parts(b, op.operand(0));
        let tensor = in_parts.map_or(op.operand(0), |(tensor, _)| tensor);
        self.reordered(tensor)?;
        let sizes = b.sizes(op.result(0));
        let reshaped = self.reshape_in_order(b, tensor, &sizes);
        Some(vec![reshaped.or_else(|| self.flatten(b, tensor, &sizes))?])
    }

    /// A reshape that splits dimensions, or joins those that still lie together, as around a
    /// grouped convolution.
    fn reshape_in_order(
        &mut self,
        b: &Builder,
        tensor: Value,
        new_shape: &[Size],
    ) -> Option<Value> {
        let (source, to_source) = self.reordered(tensor)?;
        let Strides { old, new, .. } = Strides::of(&b.sizes(tensor), new_shape)?;

        // The runs of dimensions that are neighbours in both orders, as they lie in `source`: the
        // stride outside each, and that of its innermost.
        let mut runs: Vec<[&Stride; 2]> = Vec::new();
        let dims = to_source.selected()?.into_iter();
        for dim in dims.filter(|&dim| old[dim] != old[dim + 1]) {
            match runs.last_mut() {
                Some([_, innermost]) if **innermost == old[dim] => *innermost = &old[dim + 1],
                _ => runs.push([&old[dim], &old[dim + 1]]),
            }
        }
        // Each new dimension must lie within one run, unless it has the size 1.
        let mut run_of_dim = vec![None; new_shape.len()];
        for dim in (0..new_shape.len()).filter(|&dim| new[dim] != new[dim + 1]) {
            let has_it = |[outside, innermost]: &[&Stride; 2]| {
                new[dim].divides(outside) && innermost.divides(&new[dim + 1])
            };
            run_of_dim[dim] = Some(runs.iter().position(has_it)?);
        }

        let mut order: Vec<_> = (0..new_shape.len()).collect();
        order.sort_by_key(|&dim| run_of_dim[dim]);
        let sizes: Vec<_> = order.iter().map(|&dim| new_shape[dim]).collect();
        let reshaped = b.reshape(source, &sizes);
        Some(self.restore_if_reordered(b, reshaped, &order))
    }
}

fn place_in(order: &[usize], dim: usize) -> Option<usize> {
    order.iter().position(|&other| other == dim)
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

/// The loop over a convolution's output features: the one that its filter has and its image has
/// not, or the longest such, since the phases of a transposed convolution are too. Once it is innermost, it is the column of the convolution's [`tenon_ir::Product`].
fn feature_loop(generic: &Generic) -> Option<usize> {
    let [(_, image), (_, filter)] = &generic.inputs[..] else {
        return None;
    };
    let is_convolution = generic.reduces() && image.selected().is_none();
    if !is_convolution {
        return None;
    }
    let extents = generic.extents();
    let extent = |&at: &usize| extents[at].unwrap_or(i64::MAX);
    let loops = generic.loops_of(Loop::Parallel).into_iter();
    loops
        .filter(|&at| filter.uses(at) && !image.uses(at))
        .max_by_key(extent)
        .filter(|at| extent(at) >= MIN_FEATURES)
}

/// The constant filter of a convolution with few features, in the order of its image. Each result is
/// then a dot product along the channels, if those are innermost.
fn filter_along_channels(b: &Builder, generic: &Generic) -> Option<(Value, AffineMap)> {
    let [(_, image), (filter, map)] = &generic.inputs[..] else {
        return None;
    };
    let channel = image.results.last()?.as_dim()?;
    let (loops, shape) = (map.selected()?, filter.ty().static_shape()?);
    if image.selected().is_some() || generic.loops[channel] != Loop::Reduction {
        return None;
    }
    let mut order: Vec<_> = (0..loops.len()).collect();
    order.sort_by_key(|&dim| image.results.iter().position(|it| it.uses(loops[dim])));
    let to_filter = (0..order.len()).filter_map(|dim| place_in(&order, dim));
    let to_filter = AffineMap::select(order.len(), to_filter);
    let shape: Vec<_> = order.iter().map(|&dim| shape[dim]).collect();
    Some((
        rearranged_weight(b, *filter, &to_filter, &shape)?,
        AffineMap::select(map.dims, order.iter().map(|&dim| loops[dim])),
    ))
}
