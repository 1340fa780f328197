//! A product as dot products: the depth runs along the lanes, for a few results at once.
//!
//! In `y[m, n] = Σ x[m, k] * w[n, k]` both operands lie along the depth. Putting `n` along the
//! lanes takes a transposed copy of `w`, which a few rows do not pay for. Here nothing is copied:
//!
//! ```text
//! for each step of `n`:                  3 rows of w, shared out as tiles
//!     for each strip of `m`:             4 rows of x, which stays in the cache
//!         12 vectors of partial sums over k, each added up at the end
//! ```
//!
//! The rows of the large operand that are read together lie far apart, so that each continues
//! where its last one ended, and makes one long stream for the processor to prefetch. A row beyond
//! the last is the last again, which stores the same bits twice.
//!
//! The epilogue takes each result as a scalar. Where that would outweigh a short depth, the sums of
//! a *run* of neighbouring rows wait in scratch memory, and it takes those along the lanes.

use super::blocking::buffer_len;
use crate::cost;
use crate::emit::Emitter;
use crate::formula::{Nest, Node, Reduction, Rewrite, Store, Term, ranges};
use crate::schedule::loops::{self, Axis, Point, even_share};
use crate::schedule::reduce::{self, OnlyReduction};
use crate::schedule::{map, vectorize};
use tenon_index::{Index, Var};

/// The most rows of either operand in a register tile. More streams do not come faster from memory.
const LONGEST_SIDE: i64 = 4;
/// The epilogue is built for each result, in scalars. Those copies have at most so many operations.
const MOST_EPILOGUE_OPERATIONS: i64 = 512;

/// An epilogue of so many operations, such as one math function, is worth a run.
const LEAST_EPILOGUE_OF_RUN: i64 = 12;
/// Beyond so many vectors of depth, long streams gain more than a run does.
const DEEPEST_RUN: i64 = 32;

/// A counter of which a register tile takes several values.
pub struct Side {
    pub counter: Var,
    pub copies: i64,
}

impl Side {
    /// A `row` of one of its register tiles, or the last row if there is no such.
    fn clamped(&self, e: &mut Emitter, row: Index) -> Index {
        let extent = self.counter.extent();
        match extent.is_multiple_of(self.copies) || row.is_below(&extent) {
            true => row,
            false => e.f.min(row, extent - 1),
        }
    }
}

pub struct Dots {
    /// Along the rows of the largest operand.
    pub streams: Side,
    /// Along which that operand stays the same, if there is such a counter.
    pub strip: Option<Side>,
    /// The counter of the depth that runs along the lanes.
    pub depth: Var,
    pub width: i64,
    /// The rows of `streams` in a run, if the sums wait for the epilogue.
    pub run: Option<i64>,
}

impl Dots {
    /// There is no plan unless the steps may be taken in any order, and fill vectors.
    pub fn choose(e: &mut Emitter, nest: &Nest, reduction: &Reduction, width: i64) -> Option<Self> {
        e.f.combinations(reduction)?;
        let along =
            vectorize::reduction_counter(&mut e.f, &reduction.next, &reduction.counters, width)?;
        let f = &e.f;
        let mut loads = f.outside_loops(&reduction.next);
        loads.retain(|&term| f.address(term).is_some() && f.uses_any(term, &nest.counters));
        let largest = *loads.iter().max_by_key(|&&load| buffer_len(f, load))?;
        // Along a batch no load is shared, however long that is.
        let shares = |counter: &Var| loads.iter().any(|&load| !f.uses(load, counter));
        let longest = |is_used: bool| {
            let counters = nest
                .counters
                .iter()
                .filter(|counter| f.uses(largest, counter) == is_used);
            counters.max_by_key(|counter| (shares(counter), counter.extent().estimate()))
        };

        let epilogue = cost::size(f, &f.roots(&nest.stores)).max(1);
        let registers = e.target.tile_rows * e.target.panel_vectors / reduction.next.len() as i64;
        let has_runs = epilogue >= LEAST_EPILOGUE_OF_RUN
            && cost::points(&reduction.counters) <= DEEPEST_RUN * width
            && longest(true)?.extent().estimate() >= width / 2;
        let results = match has_runs {
            true => registers,
            false => registers.min(MOST_EPILOGUE_OPERATIONS / epilogue),
        };
        let side = |counter: &Var, most: i64| Side {
            counter: counter.clone(),
            copies: even_share(counter.extent().estimate(), most.min(LONGEST_SIDE)),
        };
        let strip = longest(false).map(|counter| side(counter, results));
        let strip_rows = strip.as_ref().map_or(1, |strip| strip.copies);
        let streams = side(longest(true)?, results / strip_rows);
        Some(Self {
            run: has_runs.then_some(streams.copies * width),
            streams,
            strip,
            depth: reduction.counters[along.position].clone(),
            width,
        })
    }

    pub fn sides(&self) -> impl Iterator<Item = &Side> {
        std::iter::once(&self.streams).chain(&self.strip)
    }

    /// Builds the nest, and gives its number of tiles.
    pub fn build(&self, e: &mut Emitter, nest: &Nest, only: &OnlyReduction) -> Index {
        e.explain("schedule", || {
            let sides: Vec<_> = self
                .sides()
                .map(|side| format!("{} of {}", side.copies, side.counter))
                .collect();
            format!(
                "dot products over {}, for {} at a time",
                ranges(&nest.counters),
                sides.join(" by ")
            )
        });
        let is_side = |counter: &Var| self.sides().any(|side| side.counter == *counter);
        let mut counters = nest.counters.clone();
        counters.retain(|counter| !is_side(counter));
        let batch = counters.len();
        let steps = [self.run.unwrap_or(self.streams.copies)].into_iter();
        let steps = steps.chain(self.strip.iter().map(|strip| strip.copies));
        for (side, step) in self.sides().zip(steps) {
            counters.push(e.f.space.counter(side.counter.extent().div_ceil(step)));
        }
        let mut waiting = Vec::new();
        if let Some(run) = self.run {
            e.explain("schedule", || {
                format!("the epilogue takes runs of {run} along the lanes")
            });
            let len = run * self.strip.as_ref().map_or(1, |strip| strip.copies);
            for &init in &only.reduction.inits {
                waiting.push(e.f.scratch(e.f.ty(init), len.into()));
            }
        }

        let mut axes: Vec<_> = counters.iter().map(Axis::scalar).collect();
        let work = cost::work(&e.f, &nest.stores, &nest.counters) / self.width;
        let tiles = loops::share_out(e, &mut axes, work);
        loops::walk(e, &axes, &mut |e, points| {
            let (batch, steps) = points[0].split_at(batch);
            if let Some(run) = self.run {
                return self.build_run(e, nest, only, [batch, steps], (run, &waiting));
            }
            let points = self.register_tile(e, batch, steps);
            let results = together(e, &only.reduction, &points);
            let parts = only.results(&mut e.f);
            for (point, results) in points.iter().zip(results.chunks(parts.len())) {
                let stores = Rewrite::of(point)
                    .replacing(&parts, results)
                    .stores(&mut e.f, &nest.stores);
                e.store_all(&stores);
            }
        });
        tiles
    }

    /// The sums of one run and one strip go to the `waiting` buffers, and then through the epilogue.
    fn build_run(
        &self,
        e: &mut Emitter,
        nest: &Nest,
        only: &OnlyReduction,
        [batch, steps]: [&[(Var, Index)]; 2],
        (run, waiting): (i64, &[usize]),
    ) {
        let Side { counter, copies } = &self.streams;
        let first = &steps[0].1 * run;
        let rows = match counter.extent().is_multiple_of(run) {
            true => run.into(),
            false => e.f.min(counter.extent() - &first, run.into()),
        };
        let strip_rows = self.strip.as_ref().map_or(1, |strip| strip.copies);
        let at = |e: &mut Emitter, row: Index, in_strip: &Index| -> Point {
            let mut point = [batch, &[(counter.clone(), row)]].concat();
            if let Some(strip) = &self.strip {
                let row = strip.clamped(e, &steps[1].1 * strip.copies + in_strip);
                point.push((strip.counter.clone(), row));
            }
            point
        };

        e.repeat(&rows.div_ceil(*copies), |e, step| {
            let (mut points, mut places) = (Vec::new(), Vec::new());
            for in_strip in 0..strip_rows {
                for copy in 0..*copies {
                    let in_run = &step * *copies + copy;
                    let row = self.streams.clamped(e, &first + &in_run);
                    points.push(at(e, row, &in_strip.into()));
                    places.push(in_run + in_strip * run);
                }
            }
            let results = together(e, &only.reduction, &points);
            for (place, sums) in places.iter().zip(results.chunks(waiting.len())) {
                e.store_all(&Store::each(waiting, place, sums.to_vec()));
            }
        });

        let (in_strip, in_run) = (e.f.space.counter(strip_rows), e.f.space.counter(rows));
        let sums = e.reload(waiting, &in_strip * run + &in_run);
        let point = at(e, first + &in_run, &in_strip.index());
        let stores = Rewrite::of(&point)
            .replacing(&only.results(&mut e.f), &sums)
            .stores(&mut e.f, &nest.stores);
        map::store_over(e, vec![in_strip, in_run], stores);
    }

    /// The points of the register tile at one step of each side.
    fn register_tile(
        &self,
        e: &mut Emitter,
        batch: &[(Var, Index)],
        steps: &[(Var, Index)],
    ) -> Vec<Point> {
        let mut sides: Vec<_> = self.sides().zip(steps).collect();
        // The loads of the side that varies fastest stay in registers, so that is the shorter one.
        sides.sort_by_key(|(side, _)| -side.copies);
        let mut points = vec![batch.to_vec()];
        for (side @ Side { counter, copies }, (steps, step)) in sides {
            let mut rows = Vec::new();
            for copy in 0..*copies {
                let row = match *counter == self.streams.counter {
                    true => steps.extent() * copy + step,
                    false => step * *copies + copy,
                };
                rows.push(side.clamped(e, row));
            }
            let with_rows = |point: &Point| -> Vec<Point> {
                rows.iter()
                    .map(|row| [&point[..], &[(counter.clone(), row.clone())]].concat())
                    .collect()
            };
            points = points.iter().flat_map(with_rows).collect();
        }
        points
    }
}

/// The results of a reduction at each of `points`, from one loop that has all their accumulators.
fn together(e: &mut Emitter, reduction: &Reduction, points: &[Point]) -> Vec<Term> {
    let mut all = Reduction {
        counters: reduction.counters.clone(),
        accumulators: Vec::new(),
        inits: Vec::new(),
        next: Vec::new(),
    };
    for point in points {
        let slots: Vec<_> = reduction
            .accumulators
            .iter()
            .map(|&slot| e.f.slot(e.f.ty(slot)))
            .collect();
        let mut rewrite = Rewrite::of(point).replacing(&reduction.accumulators, &slots);
        all.inits.extend(rewrite.terms(&mut e.f, &reduction.inits));
        all.next.extend(rewrite.terms(&mut e.f, &reduction.next));
        all.accumulators.extend(slots);
    }
    let whole = e.f.intern(Node::Reduce(all.into()), e.f.ctx.index());
    let values = reduce::reductions(e, &[whole]).concat();
    values.into_iter().map(|value| e.term_for(value)).collect()
}
