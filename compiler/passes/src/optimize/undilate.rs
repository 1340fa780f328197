//! Computes a transposed convolution without the zeros between its input's elements.
//!
//! Along a dimension with stride `s`, the outputs of one *phase* meet real elements only with every
//! `s`th tap:
//!
//! ```text
//! y[s q - p] = Σ x[q + t] w[p + s t]      for each phase p below s
//! ```
//!
//! Phases with equally many taps share a convolution, so there are one or two kinds in each
//! dimension.

use super::zero_products::{is_finite, is_sum_of_products, is_zero};
use super::{rearranged_weight, rewrite};
use crate::describe::describe;
use tenon_ir::{Generic, Loop, Pad, Size, Slice, Tensors, static_sizes};
use tenon_mlir::{Affine, AffineMap, Builder, Dim, Op, Pass, Value};

pub const PASS: Pass = Pass::new(
    "tenon-undilate-convolutions",
    "Leave out the zeros of transposed convolutions",
    |module, _| {
        rewrite(module, |b, op| {
            let convolution = Transposed::read(op)?;
            tracing::debug!(
                "{} is a transposed convolution, and skips its zeros",
                describe(op)
            );
            Some(vec![convolution.build(b, op)])
        })
    },
);

struct Transposed {
    generic: Generic,
    /// Those of the weights are static.
    extents: Vec<Dim>,
    /// The input before it was spread out, with where each of its dimensions starts there.
    image: Value,
    starts: Vec<i64>,
    /// In the order of the result's dimensions.
    axes: Vec<Axis>,
}

/// A dimension along which the input is dilated.
struct Axis {
    dim: usize,
    stride: i64,
    /// The loops over the outputs and over the taps.
    output: usize,
    tap: usize,
    taps: i64,
    /// Where the input starts among the zeros.
    start: i64,
}

impl Axis {
    /// The least `q`, which is that of output 0.
    fn first(&self) -> i64 {
        -self.start.div_euclid(self.stride)
    }

    /// Where output 0 lies among the phases of that `q`.
    fn offset(&self) -> i64 {
        self.stride - 1 - self.start - self.stride * self.first()
    }

    /// How many values of `q` it takes to cover so many outputs.
    fn count(&self, b: &Builder, outputs: Size) -> Size {
        match outputs.plus(b, self.offset() + self.stride - 1) {
            Size::Static(span) => (span / self.stride).into(),
            span => (span.scalar(b) / self.stride).into(),
        }
    }
}

/// Neighbouring phases, from the last down, with the number of taps that each has.
#[derive(Clone, Copy)]
struct Phases {
    last: i64,
    count: i64,
    taps: i64,
}

impl Transposed {
    fn read(op: Op) -> Option<Self> {
        let generic = Generic::read(op)
            .filter(|generic| generic.inputs.len() == 2 && generic.outputs.len() == 1)?;
        let spread = op.operand(0).produced_by("tensor.insert_slice")?;
        if !is_sum_of_products(op) || !is_zero(spread.operand(1)) || !is_zero(generic.outputs[0].0)
        {
            return None;
        }

        let slice = Slice::read(spread);
        let image = spread.operand(0);
        let known = |sizes: &[Size]| {
            sizes
                .iter()
                .map(|size| size.as_static())
                .collect::<Option<Vec<_>>>()
        };
        let starts = known(&slice.offsets)?;
        let strides = known(&slice.strides)?;
        let extents = Some(generic.extents()).filter(|all| !all.contains(&Some(0)))?;
        let window = &generic.inputs[0].1;
        let taps = generic.inputs[1].1.selected()?;
        let results = generic.outputs[0].1.selected()?;
        generic.inputs[1].0.ty().static_shape()?;
        let axis = |dim: usize| {
            let Affine::Add(left, right) = &window.results[dim] else {
                return None;
            };
            let mut loops = [left.as_dim()?, right.as_dim()?];
            loops.sort_by_key(|&at| generic.loops[at] == Loop::Reduction);
            let ([output, tap], stride) = (loops, strides[dim]);
            let is_alone = |at| window.results.iter().filter(|index| index.uses(at)).count() == 1;
            let is_tap = generic.loops[tap] == Loop::Reduction
                && taps.iter().filter(|&&at| at == tap).count() == 1;

            (stride > 1
                && is_tap
                && results.contains(&output)
                && !taps.contains(&output)
                && loops.into_iter().all(is_alone))
            .then_some(Axis {
                dim,
                stride,
                output,
                tap,
                taps: extents[tap]?,
                start: starts[dim],
            })
        };
        let mut axes: Vec<_> = (0..strides.len())
            .filter(|&dim| strides[dim] != 1)
            .map(axis)
            .collect::<Option<_>>()?;
        axes.sort_by_key(|axis| results.iter().position(|&at| at == axis.output));
        (!axes.is_empty()).then_some(Self {
            generic,
            extents,
            image,
            starts,
            axes,
        })
    }

    /// Each axis adds a loop over its phases, which follows its outputs among the result's
    /// dimensions.
    fn result_loops(&self) -> Vec<usize> {
        let phase = |at: usize| {
            Some(self.extents.len() + self.axes.iter().position(|axis| axis.output == at)?)
        };
        let loops = self.generic.outputs[0].1.selected().unwrap_or_default();
        loops
            .into_iter()
            .flat_map(|at| std::iter::once(at).chain(phase(at)))
            .collect()
    }

    /// The size of each loop: the generic's, with `q` in place of the outputs, and the phases.
    fn loop_sizes(&self, b: &Builder) -> Vec<Size> {
        let size = |at| {
            let (tensor, dim) = self.generic.bound(at);
            self.extents[at].map_or_else(|| b.size(tensor, dim), Size::Static)
        };
        let mut sizes: Vec<_> = (0..self.extents.len()).map(size).collect();
        for axis in &self.axes {
            sizes[axis.output] = axis.count(b, sizes[axis.output]);
            sizes.push(axis.stride.into());
        }
        sizes
    }

    /// Each way to choose one kind of phases for every axis. Each needs a convolution.
    fn kinds_of_phases(&self) -> Vec<Vec<Phases>> {
        let mut kinds = vec![Vec::new()];
        for axis in &self.axes {
            let taps = axis.taps / axis.stride;
            let long_count = axis.taps % axis.stride;
            let short = Phases {
                last: axis.stride - 1,
                count: axis.stride - long_count,
                taps,
            };
            let long = Phases {
                last: long_count - 1,
                count: long_count,
                taps: taps + 1,
            };
            let mut extended = Vec::new();
            for kind in &kinds {
                for phases in [short, long].into_iter().filter(|phases| phases.count > 0) {
                    extended.push([&kind[..], &[phases]].concat());
                }
            }
            kinds = extended;
        }
        kinds
    }

    fn build(&self, b: &Builder, op: Op) -> Value {
        let extents = self.loop_sizes(b);
        let loops = self.result_loops();
        let element = op.result(0).ty().element();
        let sizes = sizes_of(&loops, &extents);
        let image = self.padded(b, op, &extents);
        let inits = self.left_out(b, op, &extents);

        let kinds = self.kinds_of_phases();
        let mut phases = b.empty(element, &sizes);
        for kind in &kinds {
            let mut starts = vec![0; extents.len()];
            let mut extents = extents.clone();
            for (phase_loop, (axis, chosen)) in
                (self.extents.len()..).zip(self.axes.iter().zip(kind))
            {
                starts[phase_loop] = axis.stride - 1 - chosen.last;
                extents[phase_loop] = chosen.count.into();
                extents[axis.tap] = chosen.taps.into();
            }
            let starts = loops.iter().map(|&at| Size::Static(starts[at])).collect();
            let slice = Slice::new(starts, sizes_of(&loops, &extents));
            let mut part = slice.extract(b, inits);
            if !extents.contains(&0.into()) {
                part = self.convolve(b, op, image, part, kind, &extents);
            }
            phases = if kinds.len() == 1 {
                part
            } else {
                slice.insert(b, part, phases)
            };
        }

        let mut slice = Slice::new(
            static_sizes(&vec![0; op.result(0).ty().rank()]),
            b.sizes(op.result(0)),
        );
        let mut joined = slice.sizes.clone();
        for axis in &self.axes {
            let dim = self.generic.outputs[0]
                .1
                .results
                .iter()
                .position(|index| index.uses(axis.output))
                .expect("it was checked");
            slice.offsets[dim] = axis.offset().into();
            joined[dim] = extents[axis.output].times(b, axis.stride);
        }
        slice.extract(b, b.reshape(phases, &joined))
    }

    /// The input with the zeros around it, but not those between its elements.
    fn padded(&self, b: &Builder, op: Op, extents: &[Size]) -> Value {
        let image_sizes = Slice::read(op.operand(0).producer().expect("it was read")).sizes;
        let mut low = self.starts.clone();
        let mut high = Vec::new();
        for (dim, spread_size) in b.sizes(op.operand(0)).into_iter().enumerate() {
            high.push(spread_size.minus(b, image_sizes[dim]).minus(b, low[dim]));
        }
        for axis in &self.axes {
            let end = extents[axis.output].plus(b, axis.first() + (axis.taps - 1) / axis.stride);
            low[axis.dim] = -axis.first();
            high[axis.dim] = match end.minus(b, image_sizes[axis.dim]) {
                Size::Static(missing) => missing.max(0).into(),
                missing => missing.scalar(b).max(0).into(),
            };
        }
        let fill = b.int_of(self.image.ty().element(), 0).value;
        Pad {
            source: self.image,
            fill,
            low: static_sizes(&low),
            high,
        }
        .build(b)
    }

    /// The products with the zeros that are left out, summed for each result: NaN if a weight among
    /// them is not finite.
    fn left_out(&self, b: &Builder, op: Op, extents: &[Size]) -> Value {
        let ((weights, map), loops) = (&self.generic.inputs[1], self.result_loops());
        let zero = b.int_of(op.result(0).ty().element(), 0);
        let sizes = |loops: &[usize]| sizes_of(loops, extents);
        if !zero.is_float() || is_finite(*weights) {
            return b.splat(zero.value, &sizes(&loops));
        }

        // The loops here are the weights' dimensions and then the phases.
        let weight_loops: Vec<_> = map
            .selected()
            .into_iter()
            .flatten()
            .chain(self.extents.len()..extents.len())
            .collect();
        let place = |at: usize| weight_loops.iter().position(|&other| other == at);
        let kept: Vec<_> = loops
            .iter()
            .copied()
            .filter(|&at| place(at).is_some())
            .collect();
        let generic = Generic {
            loops: weight_loops
                .iter()
                .map(|at| {
                    if kept.contains(at) {
                        Loop::Parallel
                    } else {
                        Loop::Reduction
                    }
                })
                .collect(),
            inputs: vec![(
                *weights,
                AffineMap::select(weight_loops.len(), 0..map.results.len()),
            )],
            outputs: vec![(
                b.splat(zero.value, &sizes(&kept)),
                AffineMap::select(weight_loops.len(), kept.iter().filter_map(|&at| place(at))),
            )],
        };
        let sums = generic.build(b, |weight, sum| {
            let index = |at| b.loop_index(place(at).expect("it is one of the loops"));
            let meets = |(at, axis): (usize, &Axis)| {
                (index(axis.tap) % axis.stride + index(at)).eq(axis.stride - 1)
            };
            let is_taken = (self.extents.len()..)
                .zip(&self.axes)
                .map(meets)
                .reduce(|all, next| all & next)
                .expect("there is an axis");
            let weight = b.scalar(weight[0]).to(zero.ty());
            vec![(b.scalar(sum[0]) + is_taken.select(zero, weight * zero)).value]
        });
        let dims = (0..loops.len()).filter(|&dim| kept.contains(&loops[dim]));
        b.rearrange(
            sums[0],
            AffineMap::select(loops.len(), dims),
            &sizes(&loops),
        )
    }

    /// The convolution for one kind of phases, whose loops have `extents`.
    fn convolve(
        &self,
        b: &Builder,
        op: Op,
        image: Value,
        inits: Value,
        kind: &[Phases],
        extents: &[Size],
    ) -> Value {
        let (weights, map) = &self.generic.inputs[1];
        let phases = self.extents.len()..extents.len();
        let loops: Vec<_> = phases
            .clone()
            .chain(map.selected().into_iter().flatten())
            .collect();
        let mut index: Vec<_> = (kind.len()..loops.len()).map(Affine::Dim).collect();
        for (at, (axis, chosen)) in self.axes.iter().zip(kind).enumerate() {
            let tap = &mut index[map
                .results
                .iter()
                .position(|index| index.uses(axis.tap))
                .expect("it was checked")];
            *tap = tap.clone() * axis.stride + Affine::Dim(at) * -1 + chosen.last;
        }
        let taken = AffineMap::new(loops.len(), index);
        let shape: Vec<_> = loops
            .iter()
            .map(|&at| extents[at].as_static().expect("the weights are static"))
            .collect();
        let weights = rearranged_weight(b, *weights, &taken, &shape)
            .unwrap_or_else(|| b.rearrange(*weights, taken, &static_sizes(&shape)));
        let generic = Generic {
            loops: self
                .generic
                .loops
                .iter()
                .copied()
                .chain(phases.map(|_| Loop::Parallel))
                .collect(),
            inputs: vec![
                (
                    image,
                    AffineMap::new(extents.len(), self.generic.inputs[0].1.results.clone()),
                ),
                (weights, AffineMap::select(extents.len(), loops)),
            ],
            outputs: vec![(inits, AffineMap::select(extents.len(), self.result_loops()))],
        };
        generic.build(b, |inputs, sums| {
            b.inline(op.body(0), &[inputs, sums].concat())
        })[0]
    }
}

fn sizes_of(loops: &[usize], extents: &[Size]) -> Vec<Size> {
    loops.iter().map(|&at| extents[at]).collect()
}
