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

use super::{rewrite, transposed};
use crate::describe::describe;
use groups::Groups;
use tenon_ir::{Generic, Loop, Pad, Size, Target, Tensors, dynamic_sizes};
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
            "linalg.generic" if has_vectors && target.stages_operands > 0 => layouts.generic(b, op),
            "linalg.generic" if has_vectors => {
 layouts.generic_in_parts(b, op).or_else(|| layouts.generic(b, op))
}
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

        let result_map = &generic.outputs[0].1;
        if generic.outputs.iter().any(|(_, map)| map != result_map) {
            return None;
        }
        let result_loops = result_map.selected()?;
        let extents = generic.extents();
        let mut order: Vec<_> = (0..result_loops.len()).collect();
        let features = feature_loop(&generic);
        // A GPU stages a group's operands by itself.
        let groups = features
            .filter(|_| self.target.stages_operands == 0)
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
        let in_parts = self.in_parts(op.operand(0));
        let tensor = in_parts.map_or(op.operand(0), |(tensor, _)| tensor);
        self.reordered(tensor)?;
        let sizes = b.sizes(op.result(0));
        let reshaped = self.reshape_in_order(b, tensor, &sizes).or_else(|| {
            let is_processor = self.target.stages_operands == 0;
            is_processor.then(|| self.flatten(b, tensor, &sizes))?
        });
        Some(vec![reshaped?])
    }

    /// A reshape that splits dimensions, or joins those that still lie together, as around a
    /// grouped convolution. Dynamic sizes must stay as they are.
    fn reshape_in_order(&mut self, b: &Builder, tensor: Value, sizes: &[Size]) -> Option<Value> {
        let (source, to_source) = self.reordered(tensor)?;
        let (old_shape, new_shape) = (b.sizes(tensor), sizes.to_vec());
        let counts = [&old_shape, &new_shape].map(|shape| Stride::of(shape));
        // With as many elements, a single dynamic size is the same on both sides.
        let keeps_dynamic_sizes =
            counts[0].dynamic <= 1 || dynamic_sizes(&old_shape) == dynamic_sizes(&new_shape);
        if counts[0] != counts[1] || counts[0].factor == 0 || !keeps_dynamic_sizes {
            return None;
        }

        // The runs of dimensions that are neighbours in both orders, as they lie in `source`.
        let mut runs: Vec<Span> = Vec::new();
        for dim in to_source
            .selected()?
            .into_iter()
            .filter(|&dim| old_shape[dim] != 1.into())
        {
            let span = Span::of(&old_shape, dim);
            match runs.last_mut() {
                Some(run) if run.stride == span.end => run.stride = span.stride,
                _ => runs.push(span),
            }
        }
        // Each new dimension must lie within one run, unless it has the size 1.
        let mut run_of_dim = vec![None; new_shape.len()];
        for dim in (0..new_shape.len()).filter(|&dim| new_shape[dim] != 1.into()) {
            let span = Span::of(&new_shape, dim);
            run_of_dim[dim] = Some(runs.iter().position(|run| run.contains(span))?);
        }

        let mut order: Vec<_> = (0..new_shape.len()).collect();
        order.sort_by_key(|&dim| run_of_dim[dim]);
        let sizes: Vec<_> = order.iter().map(|&dim| new_shape[dim]).collect();
        let reshaped = b.reshape(source, &sizes);
        Some(self.restore_if_reordered(b, reshaped, &order))
    }
}

/// The range of strides that neighbouring dimensions have in the program's order. It names them in
/// a way that a reshape does not change.
#[derive(Clone, Copy)]
struct Span {
    /// That of the innermost.
    stride: Stride,
    /// That of the next dimension outside.
    end: Stride,
}

impl Span {
    fn of(shape: &[Size], dim: usize) -> Self {
        Self {
            stride: Stride::of(&shape[dim + 1..]),
            end: Stride::of(&shape[dim..]),
        }
    }

    /// Whether `part` is one of the dimensions into which it can be split.
    fn contains(self, part: Self) -> bool {
        self.stride.divides(part.stride) && part.end.divides(self.end)
    }
}

/// A constant times the last few of a tensor's dynamic sizes.
#[derive(Clone, Copy, PartialEq)]
struct Stride {
    factor: i64,
    dynamic: usize,
}

impl Stride {
    fn of(sizes: &[Size]) -> Self {
        Self {
            factor: sizes.iter().filter_map(|size| size.as_static()).product(),
            dynamic: dynamic_sizes(sizes).len(),
        }
    }

    fn divides(self, other: Self) -> bool {
        other.factor % self.factor == 0 && self.dynamic <= other.dynamic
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
/// not. Once it is innermost, it is the column of the convolution's [`tenon_ir::Product`].
fn feature_loop(generic: &Generic) -> Option<usize> {
    let [(_, image), (_, filter)] = &generic.inputs[..] else {
        return None;
    };
    let is_convolution = generic.reduces() && image.selected().is_none();
    if !is_convolution {
        return None;
    }
    let extents = generic.extents();
    generic.loops_of(Loop::Parallel).into_iter().rfind(|&at| {
        filter.uses(at)
            && !image.uses(at)
            && extents[at].is_none_or(|extent| extent >= MIN_FEATURES)
    })
}
