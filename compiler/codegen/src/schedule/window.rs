//! Small windows that slide over an image with its channels along the lanes: depthwise
//! convolutions, those with small groups, and pooling.
//!
//! Neighbouring windows overlap. So a *strip* of neighbouring results stays in registers, and each
//! vector of the image is loaded once for all windows that have it. With a window of 5 and a strip
//! of 8, a row takes 12 loads of the image and 5 of the filter for its 40 multiply-adds.
//!
//! ```text
//! for each block of channels, row of results and strip:       shared out as tiles
//!     for each vector of channels:
//!         for each row of the window:
//!             if that row is in the image:  its steps, in the order of the image
//!             else:                         the same steps, on the padding
//! ```
//!
//! Padding takes no copy and no mask. The first and the last strip of a row have code of their own,
//! in which every position is a constant, so the conditions on the columns are decided there, and
//! hold throughout the strips between. The steps on the padding are not left out, since zero times
//! an infinite weight is NaN. Each result takes its steps in the order of the reduction.
//!
//! In a convolution with small groups, a vector of the image has one channel of each of its groups,
//! repeated for the group's features. Each of those channels counts as another row of the window.

use super::contraction::runs_along;
use super::loops::{self, Axis, Point};
use super::map;
use super::reduce::{self, OnlyReduction};
use crate::cost;
use crate::emit::{Emitter, SumLoop};
use crate::formula::{LONGEST_RUN, Nest, Node, Reduction, Rewrite, Store, Term, ranges};
use tenon_index::{Index, Var, extent_of, point_at};
use tenon_ir::Target;

/// A row of a window is written out, so it has at most so many elements.
const LONGEST_ROW: i64 = 16;
/// The most operations in the code for one row of the window, for a whole strip.
const LARGEST_ROW_CODE: i64 = 768;
/// A shorter strip shares too few loads.
const SHORTEST_STRIP: i64 = 3;
/// An epilogue of up to this many operations runs on the registers, in a copy for each.
const SMALL_EPILOGUE: i64 = 8;
/// More channels are taken in blocks, so that the rows under a window stay in the cache.
const MOST_CHANNELS: i64 = 256;
/// A narrower block would cut the runs of memory too short for the prefetcher.
const FEWEST_CHANNELS: i64 = 64;
/// Up to this length, a row of the window has few loads for the strips to share.
const SHORT_ROW: i64 = 3;

pub struct Window<'a> {
    /// With the taps of a row as its innermost counter.
    only: OnlyReduction,
    channel: &'a Var,
    width: i64,
    /// The counter of the nest along which the window slides.
    position: &'a Var,
    /// The most results in a strip.
    strip: i64,
    /// How far the image's address moves with `position`, and with the window's innermost counter.
    strides: [i64; 2],
}

impl<'a> Window<'a> {
    /// The plan for a nest with `channel` along `width` lanes, if it is such a window.
    pub fn choose(
        e: &mut Emitter,
        nest: &'a Nest,
        only: &OnlyReduction,
        channel: &'a Var,
        width: i64,
    ) -> Option<Self> {
        let loads = only.loads(&e.f);
        let in_groups: Vec<_> = (loads.iter().copied())
            .filter(|&load| reads_groups(e, load, channel, width))
            .collect();
        let mut reduction = Reduction::clone(&only.reduction);
        if !in_groups.is_empty() {
            // Each channel of a group counts as another row of the window, so the last two counters
            // change places. That takes steps whose order does not matter.
            e.f.combinations(&reduction)?;
            let innermost = reduction
                .counters
                .len()
                .checked_sub(1)
                .filter(|&at| at > 0)?;
            reduction.counters.swap(innermost - 1, innermost);
        }
        let is_sum = e.f.sums(&reduction.accumulators, &reduction.next) == [true];
        let f = &e.f;
        let points = extent_of(&reduction.counters).as_constant()?;
        let tap = reduction.counters.last()?;
        let taps = tap
            .extent()
            .as_constant()
            .filter(|&taps| taps <= LONGEST_ROW)?;
        // One running sum takes the whole window, unless that has the channels of a group.
        if points > LONGEST_RUN && (!is_sum || in_groups.is_empty()) {
            return None;
        }
        if !loads.iter().all(|&load| f.uses(load, channel)) {
            return None;
        }

        let by_size = LARGEST_ROW_CODE / (taps * cost::size(f, &reduction.next)).max(1);
        // A group's filter is so large that it pays to use it for more results.
        let sums = sums_in_strip(&e.target, taps, taps > SHORT_ROW || !in_groups.is_empty());
        let strip = (sums / reduction.next.len() as i64).min(by_size);
        let slides = |position: &'a Var, load: Term| {
            let address = f
                .address(load)
                .filter(|address| f.is_contiguous(address, channel) || in_groups.contains(&load))?;
            let strides = [position, tap].map(|counter| {
                f.stride(&address, counter)
                    .map_or(0, |stride| stride.estimate().abs())
            });
            // A later window starts at an element of this one.
            let overlaps =
                (1..strip).any(|later| (1..taps).any(|at| later * strides[0] == at * strides[1]));
            let is_long = position.extent().estimate() >= SHORTEST_STRIP;
            (position != channel && strides[0] > 0 && overlaps && is_long)
                .then_some((position, strides))
        };
        let mut positions = nest.counters.iter().rev();
        let (position, strides) =
            positions.find_map(|position| loads.iter().find_map(|&load| slides(position, load)))?;
        (strip >= SHORTEST_STRIP).then_some(Self {
            only: OnlyReduction {
                whole: only.whole,
                reduction: reduction.into(),
            },
            channel,
            width,
            position,
            strip,
            strides,
        })
    }

    /// Builds the nest, and gives its number of tiles.
    pub fn build(&self, e: &mut Emitter, nest: &Nest) -> Index {
        e.explain("schedule", || {
            format!(
                "a sliding window over {}; {} along the lanes, and strips of up to {} of {} in registers",
                ranges(&nest.counters), self.channel, self.strip, self.position
            )
        });
        let channels = self.block_of_channels();
        let block = e.f.space.counter(match channels.as_constant() {
            Some(channels) => self.channel.extent().constant() / channels,
            None => 1,
        });
        let in_block = e.f.space.counter(channels);
        let others = nest
            .counters
            .iter()
            .filter(|&counter| counter != self.channel && counter != self.position);
        let mut axes: Vec<_> = others.map(Axis::scalar).collect();
        // While the rows under a window fit the cache, tiles share out rows, as those of the kernels
        // before and after do.
        let row_bytes =
            cost::points([self.position, self.channel]) * e.target.vector_bytes / self.width;
        let rows = cost::points(self.only.reduction.counters.iter().rev().skip(1));
        let fits_cache = row_bytes.saturating_mul(rows) <= e.target.far_cache_bytes / 2;
        let block_axis = axes.len().saturating_sub((!fits_cache).into());
        axes.insert(block_axis, Axis::scalar(&block));
        axes.push(self.strips(e));
        let work = cost::work(&e.f, &nest.stores, &nest.counters) / self.width;
        let tiles = loops::share_out(e, &mut axes, work);

        // The sums of a strip wait in scratch memory, unless the epilogue takes them from the
        // registers.
        let results = self.only.results(&mut e.f);
        let is_direct = cost::size(&e.f, &e.f.roots(&nest.stores)) <= SMALL_EPILOGUE
            && nest
                .stores
                .iter()
                .all(|store| runs_along(&e.f, &store.to.address, self.channel));
        let waiting = results.iter().filter(|_| !is_direct);
        let sums: Vec<_> = waiting
            .map(|&result| e.f.scratch(e.f.ty(result), in_block.extent() * self.strip))
            .collect();

        loops::walk(e, &axes, &mut |e, points| {
            let first_channel = &points[0][block_axis].1 * in_block.extent();
            let with_channel = |point: &Point, at: &Index| {
                [&point[..], &[(self.channel.clone(), &first_channel + at)]].concat()
            };
            loops::walk(
                e,
                &[Axis::new(&in_block, self.width, 1)],
                &mut |e, vector| {
                    let at = &vector[0][0].1;
                    let points: Vec<_> =
                        points.iter().map(|point| with_channel(point, at)).collect();
                    let width =
                        e.f.lane_in(&e.f.index_needs(at))
                            .map_or(1, |lane| lane.extent().constant());
                    let all = self.accumulate(e, &points, width);
                    for (copy, (point, values)) in
                        points.iter().zip(all.chunks(results.len())).enumerate()
                    {
                        let stores = match is_direct {
                            true => Rewrite::of(point)
                                .replacing(&results, values)
                                .stores(&mut e.f, &nest.stores),
                            false => Store::each(
                                &sums,
                                &(in_block.extent() * copy as i64 + at),
                                values.to_vec(),
                            ),
                        };
                        e.store_all(&stores);
                    }
                },
            );
            if !is_direct {
                let copy = e.f.space.counter(points.len() as i64);
                let mut point = points[0].clone();
                let (_, position) = point.last_mut().expect("the strips are the last axis");
                *position = &*position + &copy;
                let values = e.reload(&sums, in_block.extent() * &copy + &in_block);
                let stores = Rewrite::of(&with_channel(&point, &in_block.index()))
                    .replacing(&results, &values)
                    .stores(&mut e.f, &nest.stores);
                map::store_over(e, vec![copy, in_block.clone()], stores);
            }
        });
        tiles
    }

    /// The channels of a block: all, or whole vectors that divide them.
    fn block_of_channels(&self) -> Index {
        let all = self.channel.extent();
        let mut sizes = (FEWEST_CHANNELS..=MOST_CHANNELS).rev();
        let fitting = sizes.find(|&size| size % self.width == 0 && all.is_multiple_of(size));
        match (all.as_constant(), fitting) {
            (Some(count), Some(size)) if count > MOST_CHANNELS => size.into(),
            _ => all,
        }
    }

    fn strips(&self, e: &Emitter) -> Axis {
        let is_padded = self.conditions(e).any(|term| e.f.uses(term, self.position));
        match self.position.extent().as_constant() {
            Some(_) if is_padded => Axis::strips_with_ends(self.position, self.strip),
            Some(_) => Axis::strips(self.position, self.strip),
            None => Axis::new(self.position, 1, self.strip),
        }
    }

    /// The tests of bounds in a step.
    fn conditions(&self, e: &Emitter) -> impl Iterator<Item = Term> {
        let terms = e.f.outside_loops(&self.only.reduction.next).into_iter();
        terms.filter(|&term| matches!(e.f.node(term), Node::Within(..)))
    }

    /// The results at the points of a strip, one point after another.
    fn accumulate(&self, e: &mut Emitter, points: &[Point], width: i64) -> Vec<Term> {
        let reduction = &self.only.reduction;
        let mut inits = Vec::new();
        for point in points {
            for init in Rewrite::of(point).terms(&mut e.f, &reduction.inits) {
                let value = e.value_with_lanes(init, width);
                inits.push(e.term_for(value));
            }
        }

        let next = reduce::fused_steps(e, reduction);
        let (tap, row_counters) = reduction.counters.split_last().expect("it has a counter");
        let within_row = [tap, self.position, self.channel].map(Var::clone);
        let is_inside = self
            .conditions(e)
            .find(|&term| e.f.uses_any(term, row_counters) && !e.f.uses_any(term, &within_row));
        let rows = SumLoop {
            steps: extent_of(row_counters),
            terms_per_step: tap.extent().constant(),
        };
        let is_sum = e.f.sums(&reduction.accumulators, &reduction.next);
        rows.build(
            e,
            &inits,
            &is_sum.repeat(points.len()),
            |e, row, carried| {
                let Some(is_inside) = is_inside else {
                    return self.take_row(e, points, &row, &next, carried);
                };
                let point = [points[0].clone(), self.row_point(&row)].concat();
                let condition = Rewrite::of(&point).term(&mut e.f, is_inside);
                let (b, condition) = (e.b, e.value(condition));
                let shared = std::cell::RefCell::new(&mut *e);
                let branch = |truth: Term| {
                    shared.borrow_mut().inside(|e| {
                        // A new counter keeps the loads of this row, which lose their guard, in the
                        // branch.
                        let row = e.as_counter(&row, &rows.steps);
                        let next = Rewrite::default()
                            .replacing(&[is_inside], &[truth])
                            .terms(&mut e.f, &next);
                        let stepped = self.take_row(e, points, &row, &next, carried);
                        stepped
                            .into_iter()
                            .map(|term| e.value_with_lanes(term, width))
                            .collect()
                    })
                };
                let values = b.if_else(condition, || branch(Term::TRUE), || branch(Term::FALSE));
                values.into_iter().map(|value| e.term_for(value)).collect()
            },
        )
    }

    /// The window's counters other than its innermost, at one of its rows.
    fn row_point(&self, row: &Index) -> Point {
        let counters = &self.only.reduction.counters;
        point_at(&counters[..counters.len() - 1], row)
    }

    /// The accumulators of a strip after one row of the window.
    fn take_row(
        &self,
        e: &mut Emitter,
        points: &[Point],
        row: &Index,
        next: &[Term],
        carried: &[Term],
    ) -> Vec<Term> {
        let reduction = &self.only.reduction;
        let tap = &reduction.counters[reduction.counters.len() - 1];
        // A slot that is made here keeps the steps here.
        let mut carried = carried.to_vec();
        for term in &mut carried {
            let value = e.value(*term);
            *term = e.term_for(value);
        }
        // In the order of the image, each of its vectors is done with before the next is loaded.
        let mut steps: Vec<_> = (0..points.len())
            .flat_map(|copy| (0..tap.extent().constant()).map(move |at| (copy, at)))
            .collect();
        steps.sort_by_key(|&(copy, at)| copy as i64 * self.strides[0] + at * self.strides[1]);
        for (copy, at) in steps {
            let point = [
                points[copy].clone(),
                self.row_point(row),
                vec![(tap.clone(), at.into())],
            ]
            .concat();
            let accumulators = &mut carried[copy * next.len()..][..next.len()];
            let stepped = Rewrite::of(&point)
                .replacing(&reduction.accumulators, accumulators)
                .terms(&mut e.f, next);
            for (accumulator, term) in accumulators.iter_mut().zip(stepped) {
                e.value(term);
                *accumulator = term;
            }
        }
        carried
    }
}

/// Whether neighbouring values of `channel` load one element, as those of a group do.
fn reads_groups(e: &mut Emitter, load: Term, channel: &Var, width: i64) -> bool {
    let address = e.f.address(load);
    address.is_some_and(|address| {
        e.f.stride(&address, channel).is_none()
            && cost::access(&mut e.f, &address, channel, width) < cost::gather(width)
    })
}

/// Enough to keep the target busy. In a long strip, they and a row of `taps` take as many
/// registers as a product's tile does with its loads.
fn sums_in_strip(target: &Target, taps: i64, is_long: bool) -> i64 {
    let registers = (target.tile_rows + 1) * target.panel_vectors + 1;
    match is_long {
        true => target.accumulators.max(registers - taps),
        false => target.accumulators,
    }
}
