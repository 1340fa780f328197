//! Computes a convolution that mostly meets its padding, as one with a wide dilation does, tap by tap.
//!
//! Each tap is a product over only the outputs for which it lies in the image:
//!
//! ```text
//! before    y[p] = Σ pad(x)[p + 12 t] w[t]        p < 20, t < 3, and 12 zeros at each end
//! after     y = pad(x[0..8] w[0], 12, 0) + x w[1] + pad(x[12..20] w[2], 0, 12) + left_out
//! ```
//!
//! `left_out` is the sum of the products with zeros: NaN where a weight among them is not finite, and
//! else 0. It depends only on the weights.

use super::zero_products::{is_finite, is_sum_of_products, is_zero};
use super::{distinct_loops, place_in, rearranged_weight, rewrite};
use crate::describe::describe;
use std::ops::Range;
use tenon_ir::{Generic, Loop, Pad, Size, Slice, Target, Tensors, static_sizes};
use tenon_mlir::{Affine, AffineMap, Builder, Op, Pass, Scalar, Value};

pub const PASS: Pass = Pass::new(
    "tenon-skip-padded-taps",
    "Leave out the products with padding, where they are many",
    |module, _| {
        // On a GPU the launches would take longer than the products.
        if Target::around(module).stages_operands > 0 {
            return Ok(());
        }
        rewrite(module, |b, op| {
            let convolution = Padded::read(op).filter(Padded::is_worthwhile)?;
            tracing::debug!("{} is computed tap by tap", describe(op));
            Some(vec![convolution.build(b, op)])
        })
    },
);

/// At most this share of the products may be left.
const MAX_SHARE: f64 = 0.7;
/// Each tap is a kernel, and their results are added with no compensation.
const MAX_TAPS: i64 = 27;
/// With fewer channels, adding up the taps' results takes as long as their products.
const MIN_CHANNELS: i64 = 64;
/// The products of one tap for one image, which pay for its kernel.
const MIN_PRODUCTS: i64 = 1 << 20;

struct Padded {
    generic: Generic,
    /// Before it was padded.
    image: Value,
    /// The loop of each dimension of the filter, and of the result.
    filter_loops: Vec<usize>,
    result_loops: Vec<usize>,
    axes: Vec<Axis>,
}

/// A padded dimension of the image, which is read at `stride * output + dilation * tap - low`.
struct Axis {
    dim: usize,
    size: i64,
    low: i64,
    output: Counter,
    tap: Counter,
}

/// A loop, and its factor in an index.
struct Counter {
    at: usize,
    extent: i64,
    factor: i64,
}

impl Axis {
    fn position(&self, output: i64, tap: i64) -> i64 {
        self.output.factor * output + self.tap.factor * tap - self.low
    }

    /// The outputs for which a tap lies in the image.
    fn outputs(&self, tap: i64) -> Range<i64> {
        let first_from = |position: i64| {
            let distance = position - self.position(0, tap);
            (distance + self.output.factor - 1)
                .div_euclid(self.output.factor)
                .clamp(0, self.output.extent)
        };
        first_from(0)..first_from(self.size)
    }
}

impl Padded {
    fn read(op: Op) -> Option<Self> {
        let generic = Generic::read(op)?;
        let ([(padded, window), (filter, filter_map)], [(init, result_map)]) =
            (&generic.inputs[..], &generic.outputs[..])
        else {
            return None;
        };
        let (pad, ty) = (
            Pad::read(padded.produced_by("tensor.pad")?),
            init.ty().element(),
        );
        // Narrower sums would be rounded once for each tap.
        let is_plain = ty.is_float()
            && ty.bytes() >= 4
            && filter.ty().element() == ty
            && filter.ty().static_shape().is_some()
            && pad.fill.constant()?.as_float()?.to_bits() == 0
            && is_zero(*init)
            && is_sum_of_products(op);
        let (filter_loops, result_loops) =
            (distinct_loops(filter_map)?, distinct_loops(result_map)?);
        let extents = Some(generic.extents()).filter(|all| is_plain && !all.contains(&Some(0)))?;

        let count = |loops: &[usize], at| loops.iter().filter(|&&it| it == at).count();
        let counter = |term: &Affine| {
            let (at, factor) = match term {
                Affine::Mul(counter, factor) => match **factor {
                    Affine::Constant(factor @ 1..) => (counter.as_dim()?, factor),
                    _ => return None,
                },
                counter => (counter.as_dim()?, 1),
            };
            let is_alone = window.results.iter().filter(|it| it.uses(at)).count() == 1;
            let extent = extents[at].filter(|_| is_alone)?;
            Some(Counter { at, extent, factor })
        };
        let axis = |dim: usize| {
            let Affine::Add(left, right) = &window.results[dim] else {
                return None;
            };
            let mut counters = [counter(left)?, counter(right)?];
            counters.sort_by_key(|counter| generic.loops[counter.at] == Loop::Reduction);
            let [output, tap] = counters;
            let uses = [output.at, tap.at]
                .map(|at| [&result_loops, &filter_loops].map(|it| count(it, at)));
            (uses == [[1, 0], [0, 1]] && generic.loops[tap.at] == Loop::Reduction).then_some(Axis {
                dim,
                size: pad.source.ty().shape()[dim]?,
                low: pad.low[dim].as_static()?,
                output,
                tap,
            })
        };
        let is_padded = |&dim: &usize| [pad.low[dim], pad.high[dim]] != [Size::Static(0); 2];
        let axes = (0..pad.low.len())
            .filter(is_padded)
            .map(axis)
            .collect::<Option<_>>()?;
        Some(Self {
            generic,
            image: pad.source,
            filter_loops,
            result_loops,
            axes,
        })
    }

    fn is_worthwhile(&self) -> bool {
        let extents = self.generic.extents();
        let points = |loops: Vec<usize>| {
            let extents = loops.into_iter().map(|at| extents[at].unwrap_or(1));
            extents.fold(1, i64::saturating_mul)
        };
        let taps = points(self.axes.iter().map(|axis| axis.tap.at).collect());
        let channels = points(self.generic.loops_of(Loop::Reduction)) / taps;
        let products = points((0..extents.len()).collect()) / taps;
        let share = |axis: &Axis| {
            let outputs = (0..axis.tap.extent).map(|tap| axis.outputs(tap));
            let inside: i64 = outputs.map(|range| range.end - range.start).sum();
            inside as f64 / (axis.tap.extent * axis.output.extent) as f64
        };
        taps <= MAX_TAPS
            && channels >= MIN_CHANNELS
            && products >= MIN_PRODUCTS
            && self.axes.iter().map(share).product::<f64>() <= MAX_SHARE
    }

    fn build(&self, b: &Builder, op: Op) -> Value {
        // Each way to choose a tap along every axis that some output meets in the image.
        let mut choices = vec![Vec::new()];
        for axis in &self.axes {
            let taps = (0..axis.tap.extent).filter(|&tap| !axis.outputs(tap).is_empty());
            let with = |tap| {
                choices
                    .iter()
                    .map(move |earlier| [&earlier[..], &[tap]].concat())
            };
            choices = taps.flat_map(with).collect();
        }
        let element = op.result(0).ty().element();
        let add = |terms: &[Value]| (b.scalar(terms[0]) + b.scalar(terms[1])).value;
        let parts = choices.iter().map(|taps| self.one_tap(b, op, taps));
        let parts: Vec<_> = parts.chain([self.left_out(b, op)]).collect();
        let sum = parts
            .into_iter()
            .reduce(|sum, part| b.map(&[sum, part], element, add));
        sum.expect("there is a part")
    }

    /// The products of one tap along each axis, with zeros for the other outputs.
    fn one_tap(&self, b: &Builder, op: Op, taps: &[i64]) -> Value {
        let mut generic = self.generic.clone();
        let (filter, init) = (generic.inputs[1].0, generic.outputs[0].0);
        let origin = |tensor: Value| static_sizes(&vec![0; tensor.ty().rank()]);
        let mut image = Slice::new(origin(self.image), b.sizes(self.image));
        let mut shape = filter.ty().static_shape().expect("it was checked");
        let mut to_filter = AffineMap::identity(shape.len());
        let (mut sizes, mut low, mut high) = (b.sizes(init), origin(init), origin(init));
        for (axis, &tap) in self.axes.iter().zip(taps) {
            let Range { start, end } = axis.outputs(tap);
            let [first, last] = [start, end - 1].map(|output| axis.position(output, tap));
            (image.offsets[axis.dim], image.sizes[axis.dim]) =
                (first.into(), (last - first + 1).into());
            let dim = place_in(&self.filter_loops, axis.tap.at);
            (to_filter.results[dim], shape[dim]) = (Affine::Constant(tap), 1);
            let dim = place_in(&self.result_loops, axis.output.at);
            sizes[dim] = (end - start).into();
            (low[dim], high[dim]) = (start.into(), (axis.output.extent - end).into());
        }
        let fill = b.int_of(init.ty().element(), 0).value;
        generic.inputs[0].0 = image.extract(b, self.image);
        generic.inputs[1].0 = rearranged_weight(b, filter, &to_filter, &shape)
            .unwrap_or_else(|| b.rearrange(filter, to_filter, &static_sizes(&shape)));
        generic.outputs[0].0 = b.splat(fill, &sizes);
        let source = generic.build(b, |inputs, sums| {
            b.inline(op.body(0), &[inputs, sums].concat())
        })[0];
        Pad {
            source,
            fill,
            low,
            high,
        }
        .build(b)
    }

    /// The sum of each result's products with padding.
    fn left_out(&self, b: &Builder, op: Op) -> Value {
        let (filter, zero) = (
            self.generic.inputs[1].0,
            b.int_of(op.result(0).ty().element(), 0),
        );
        if is_finite(filter) {
            return b.splat(zero.value, &b.sizes(op.result(0)));
        }
        let mut features = self.filter_loops.clone();
        features.retain(|at| self.result_loops.contains(at));
        let taps = self.axes.iter().map(|axis| axis.tap.at);
        let by_tap: Vec<_> = features.iter().copied().chain(taps).collect();
        let outputs = self.axes.iter().map(|axis| axis.output.at);
        let by_output: Vec<_> = outputs.chain(features).collect();

        let of_taps = self.sum(b, (filter, &self.filter_loops), &by_tap, |weight, _| {
            weight * zero
        });
        let of_outputs = self.sum(b, (of_taps, &by_tap), &by_output, |products, loops| {
            self.axes.iter().fold(zero, |term, axis| {
                let [output, tap] = [&axis.output, &axis.tap]
                    .map(|counter| b.loop_index(place_in(loops, counter.at)) * counter.factor);
                let position = output + tap - axis.low;
                (position.lt(0) | position.ge(axis.size)).select(products, term)
            })
        });
        let dims = by_output.iter().map(|&at| place_in(&self.result_loops, at));
        let map = AffineMap::select(self.result_loops.len(), dims);
        b.rearrange(of_outputs, map, &b.sizes(op.result(0)))
    }

    /// A tensor with a dimension for each of the convolution's loops in `kept`. It sums a `term` of
    /// `input`'s elements over its other loops. `term` also gets the list of all loops of the sum.
    fn sum<'b>(
        &self,
        b: &'b Builder,
        (input, input_loops): (Value, &[usize]),
        kept: &[usize],
        term: impl FnOnce(Scalar<'b>, &[usize]) -> Scalar<'b>,
    ) -> Value {
        let reduced = input_loops.iter().filter(|at| !kept.contains(at));
        let loops: Vec<_> = kept.iter().chain(reduced).copied().collect();
        let map = |part: &[usize]| {
            AffineMap::select(loops.len(), part.iter().map(|&at| place_in(&loops, at)))
        };
        let mut kinds = vec![Loop::Parallel; kept.len()];
        kinds.resize(loops.len(), Loop::Reduction);
        let (all_sizes, zero) = (self.generic.sizes(b), b.int_of(input.ty().element(), 0));
        let sizes: Vec<_> = kept.iter().map(|&at| all_sizes[at]).collect();
        let generic = Generic {
            loops: kinds,
            inputs: vec![(input, map(input_loops))],
            outputs: vec![(b.splat(zero.value, &sizes), map(kept))],
        };
        generic.build(b, |input, sum| {
            vec![(b.scalar(sum[0]) + term(b.scalar(input[0]), &loops)).value]
        })[0]
    }
}
