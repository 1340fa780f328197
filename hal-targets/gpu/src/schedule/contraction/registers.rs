//! A contraction on plain arithmetic, with a tile of results in each thread's registers.
//!
//! ```text
//! fetch the first slabs of both operands
//! for each step of the depth:
//!   put the slabs in one half of the workgroup memory
//!   fetch the next slabs, and wait for all threads
//!   accumulate from that half
//! ```
//!
//! This is double buffering. One barrier a step is enough: a thread that writes a half has passed
//! the previous step's barrier, which no thread reaches while it still reads that half. And the
//! next loads are in flight while the sums are computed.
//!
//! The last step takes only as much depth as is left, so the reduction may be any, not just a sum.

use super::epilogue::ThreadResults;
use super::tiling::{RUN, Tiling};
use super::{Contraction, slices};
use crate::stages::{Grid, Stages};
use crate::thread::{Point, Slab, Workgroup, choose, clamp, wide};
use tenon_codegen::cost;
use tenon_codegen::emit::{Emitter, SumLoop};
use tenon_codegen::formula::{Rewrite, Term};
use tenon_index::{Index, point_at};

/// The most operations in the unrolled steps, which keeps them in the instruction cache.
const MAX_UNROLLED_OPERATIONS: i64 = 1024;

/// Adds the stage of a contraction.
pub fn build(s: &mut Stages, contraction: &Contraction, tiling: &Tiling) {
    let grid = Grid {
        label: "tiles",
        threads: tiling.threads(),
        counts: contraction.grid(tiling.tile),
    };
    s.launch(grid, |e, w| {
        let (batch, origin) = contraction.locate(w, tiling.tile);
        let sums = Tile::new(e, w, contraction, tiling, &batch, origin.clone()).sums(e);
        if tiling.slices > 1 {
            return slices::finish(e, w, (contraction, tiling), (&batch, &origin), &sums);
        }
        let offsets = tiling.offsets(&w.thread, 1);
        let columns: Vec<_> = offsets.iter().map(|offset| &origin[1] + offset).collect();
        let results = ThreadResults {
            batch: &batch,
            row_count: tiling.thread_tile[0],
            row: &|number| &origin[0] + tiling.offset(&w.thread, 0, number),
            columns: &columns,
        };
        contraction.epilogue().build(e, &results, &sums);
    });
}

/// One workgroup's results.
pub struct Tile<'a> {
    contraction: &'a Contraction,
    tiling: &'a Tiling,
    w: &'a Workgroup,
    batch: &'a Point,
    /// The first row and the first column.
    origin: [Index; 2],
    /// The depth that this workgroup takes.
    depth: Index,
    /// For each operand, an array of two slabs for each of its terms.
    arrays: [Vec<usize>; 2],
}

/// One unit of the reduction's depth, in terms of slots for what is staged.
struct Update {
    /// For the terms of the left operand, and then of the right one.
    slots: Vec<Term>,
    /// The next accumulators of each of the thread's results.
    next: Vec<Vec<Term>>,
    /// The operations for one of those.
    operations: i64,
}

/// A step's slabs, once they are in workgroup memory.
struct Staged<'a> {
    step: &'a Index,
    /// The barrier that their loads come after.
    fence: Term,
    /// The share of their depth that this thread's slice takes.
    first: Index,
    len: Index,
}

impl<'a> Tile<'a> {
    /// Allocates the workgroup memory for the tile at `origin`.
    pub fn new(
        e: &mut Emitter,
        w: &'a Workgroup,
        contraction: &'a Contraction,
        tiling: &'a Tiling,
        batch: &'a Point,
        origin: [Index; 2],
    ) -> Self {
        let depth = Rewrite::of(batch).index(&mut e.f, &contraction.fold.len);
        let arrays = [0, 1].map(|side| {
            let len = 2 * tiling.slab_len(contraction, side);
            let terms = contraction.operands[side].terms.iter();
            terms.map(|&term| w.shared(e, e.f.ty(term), len)).collect()
        });
        Self {
            contraction,
            tiling,
            w,
            batch,
            origin,
            depth,
            arrays,
        }
    }

    /// This thread's sums, row by row. A barrier must come before the same code runs again.
    pub fn sums(&self, e: &mut Emitter) -> Vec<Term> {
        let fold = &self.contraction.fold;
        let slab_depth = self.tiling.slab_depth;
        let inits = self.inits(e);
        let steps = self.depth.div_ceil(slab_depth);
        let (whole_steps, remaining_depth) = self.depth.div_mod(slab_depth);
        let first_slabs = self.fetch_first(e, &steps);
        let update = self.update(e);

        // The loop carries what has been fetched, and then the sums.
        let fetched_len = first_slabs.len();
        let mut is_sum = vec![false; fetched_len];
        is_sum.extend(fold.is_sum.repeat(inits.len() / fold.is_sum.len()));
        let sum_loop = SumLoop {
            steps: whole_steps.clone(),
            terms_per_step: slab_depth / self.tiling.slices,
        };
        let start = [first_slabs, inits].concat();
        let end = sum_loop.build(e, &start, &is_sum, |e, step, carried| {
            let (fetched, sums) = carried.split_at(fetched_len);
            self.put(e, &step, fetched);
            let next_step = clamp(&mut e.f, &step + 1, &steps).0;
            let fetched = if steps.is(1) {
                fetched.to_vec()
            } else {
                self.fetch(e, &next_step)
            };
            // An assembler moves no load across a barrier, so these stay ahead of the arithmetic.
            let staged = self.staged(e, &step, &slab_depth.into());
            [fetched, self.accumulate(e, &update, &staged, sums)].concat()
        });

        let (fetched, sums) = end.split_at(fetched_len);
        if remaining_depth.is(0) {
            return sums.to_vec();
        }
        self.put(e, &whole_steps, fetched);
        let staged = self.staged(e, &whole_steps, &remaining_depth);
        self.accumulate(e, &update, &staged, sums)
    }

    /// What this thread's sums start as. Only the first slice has the initial values.
    fn inits(&self, e: &mut Emitter) -> Vec<Term> {
        let fold = &self.contraction.fold;
        let inits = match &fold.monoid {
            Some(monoid) if self.tiling.slices > 1 => {
                let is_first = e.f.equal(&self.tiling.slice(&self.w.thread), 0);
                choose(&mut e.f, is_first, &fold.inits, &monoid.neutral)
            }
            _ => fold.inits.clone(),
        };
        self.for_each_result(e, &inits).concat()
    }

    /// Waits until all threads have put a step's slabs, of which this `depth` is within the
    /// operands.
    fn staged<'s>(&self, e: &mut Emitter, step: &'s Index, depth: &Index) -> Staged<'s> {
        // Counting in units shows that a share is made of whole runs.
        let unit = wide::dividing(depth, RUN);
        let units = depth.div_mod(unit).0;
        let share = units.div_ceil(self.tiling.slices);
        let first = self.tiling.slice(&self.w.thread) * &share;
        let (first, len) = if &share * self.tiling.slices == units {
            (first, share)
        } else {
            let first = e.f.min(first, units.clone());
            (first.clone(), e.f.min(units - first, share))
        };
        Staged {
            step,
            fence: self.w.barrier(e),
            first: first * unit,
            len: len * unit,
        }
    }

    /// Where the depth is zero nothing may be read, so this is a loop of one turn or none.
    fn fetch_first(&self, e: &mut Emitter, steps: &Index) -> Vec<Term> {
        let loads = self.loads(e, &0.into());
        let placeholder = |load| e.f.undefined(e.f.ty(load));
        let placeholders: Vec<_> = loads.into_iter().map(placeholder).collect();
        let turns = if self.depth.bounds().0 > 0 {
            1.into()
        } else {
            e.f.min(steps.clone(), 1.into())
        };
        e.loop_carrying([&0.into(), &turns, steps], &placeholders, |e, step, _| {
            self.fetch(e, &step)
        })
    }

    fn offset(&self, side: usize, number: i64) -> Index {
        self.tiling.offset(&self.w.thread, side, &number.into())
    }

    /// `terms` at each of this thread's results, row by row.
    fn for_each_result(&self, e: &mut Emitter, terms: &[Term]) -> Vec<Vec<Term>> {
        let sizes = self.contraction.sizes();
        let [rows, columns]: [Vec<Point>; 2] = [0, 1].map(|side| {
            let counters = &self.contraction.operands[side].counters;
            let is_used = terms.iter().any(|&term| e.f.uses_any(term, counters));
            let line = |number| {
                if !is_used {
                    return Point::new();
                }
                let line = &self.origin[side] + self.offset(side, number);
                point_at(counters, &clamp(&mut e.f, line, &sizes[side]).0)
            };
            (0..self.tiling.thread_tile[side]).map(line).collect()
        });
        let mut copies = Vec::new();
        for row in &rows {
            for column in &columns {
                let place = [&self.batch[..], row, column].concat();
                copies.push(Rewrite::of(&place).terms(&mut e.f, terms));
            }
        }
        copies
    }

    fn update(&self, e: &mut Emitter) -> Update {
        let [left, right] = &self.contraction.operands;
        let staged = [&left.terms[..], &right.terms].concat();
        let slots: Vec<_> = staged.iter().map(|&term| e.f.slot(e.f.ty(term))).collect();
        let next = Rewrite::default()
            .replacing(&staged, &slots)
            .terms(&mut e.f, &self.contraction.fold.next);
        Update {
            operations: cost::size(&e.f, &next).max(1),
            next: self.for_each_result(e, &next),
            slots,
        }
    }

    fn slab(&self, side: usize) -> Slab {
        let operand = &self.contraction.operands[side];
        operand.slab(
            self.tiling.tile[side],
            self.tiling.slab_depth,
            self.w.threads,
        )
    }

    /// Where an element of a step's slab is in workgroup memory.
    fn address(&self, side: usize, step: &Index, place: [Index; 2]) -> Index {
        let half = step.div_mod(2).1 * self.tiling.slab_len(self.contraction, side);
        half + self.tiling.address(self.contraction, side, place)
    }

    /// The counters at each element that this thread stages of an operand.
    fn points(&self, e: &mut Emitter, side: usize, step: &Index) -> Vec<Point> {
        let Contraction { operands, fold, .. } = self.contraction;
        let origin = [self.origin[side].clone(), step * self.tiling.slab_depth];
        let extents = [self.contraction.sizes()[side].clone(), self.depth.clone()];
        let counters_at = |place| operands[side].point(self.batch, fold, place);
        let slab = self.slab(side);
        slab.points(&mut e.f, self.w, [&origin, &extents], &counters_at)
    }

    /// What this thread loads for a step. Nothing is computed from it until it is put, since that
    /// would wait for it.
    fn loads(&self, e: &mut Emitter, step: &Index) -> Vec<Term> {
        let mut all_loads = Vec::new();
        for (side, operand) in self.contraction.operands.iter().enumerate() {
            let loads = operand.loads(&e.f);
            for point in self.points(e, side, step) {
                all_loads.extend(Rewrite::of(&point).terms(&mut e.f, &loads));
            }
        }
        all_loads
    }

    fn fetch(&self, e: &mut Emitter, step: &Index) -> Vec<Term> {
        let loads = self.loads(e, step);
        wide::build(e, &loads);
        loads
    }

    /// Computes the operands' terms from what was fetched, and stores them in workgroup memory.
    fn put(&self, e: &mut Emitter, step: &Index, mut fetched: &[Term]) {
        for (side, operand) in self.contraction.operands.iter().enumerate() {
            let loads = operand.loads(&e.f);
            let mut values = Vec::new();
            for point in self.points(e, side, step) {
                let loaded = fetched
                    .split_off(..loads.len())
                    .expect("each element was fetched");
                let mut rewrite = Rewrite::of(&point).replacing(&loads, loaded);
                values.extend(rewrite.terms(&mut e.f, &operand.terms));
            }
            let address = |place| self.address(side, step, place);
            let slab = self.slab(side);
            slab.put(e, self.w, &values, &self.arrays[side], &address);
        }
    }

    /// Takes a step's slabs into the sums.
    fn accumulate(
        &self,
        e: &mut Emitter,
        update: &Update,
        staged: &Staged,
        sums: &[Term],
    ) -> Vec<Term> {
        let mut max_unrolled =
            MAX_UNROLLED_OPERATIONS / (update.next.len() as i64 * update.operations);
        // The last, partial step runs only once, and is not worth more code than its loads need.
        if !staged.len.is(self.tiling.slab_depth / self.tiling.slices) {
            max_unrolled = max_unrolled.min(RUN);
        }
        let unrolled = wide::dividing(&staged.len, max_unrolled);
        let turns = staged.len.div_mod(unrolled).0;
        e.loop_carrying([&0.into(), &turns, &turns], sums, |e, turn, sums| {
            let first = &staged.first + turn * unrolled;
            let depths: Vec<_> = (0..unrolled).map(|offset| &first + offset).collect();
            let mut sums = sums.to_vec();
            for run in depths.chunks(RUN as usize) {
                self.load_along_depth(e, staged, run);
                for depth in run {
                    sums = self.outer_product(e, update, staged, depth, &sums);
                }
            }
            sums
        })
    }

    /// An operand's staged terms at one `depth`, for each of this thread's rows or columns.
    fn lines(
        &self,
        e: &mut Emitter,
        staged: &Staged,
        side: usize,
        depth: &Index,
    ) -> Vec<Vec<Term>> {
        let load = |number| {
            let place = [self.offset(side, number), depth.clone()];
            let address = self.address(side, staged.step, place);
            e.f.loads_after(&self.arrays[side], &address, staged.fence)
        };
        (0..self.tiling.thread_tile[side]).map(load).collect()
    }

    /// Loads a `run` of depths at once, from the slabs in which those are neighbours.
    fn load_along_depth(&self, e: &mut Emitter, staged: &Staged, run: &[Index]) {
        for side in 0..2 {
            if self.tiling.is_staged_along_depth(self.contraction, side) {
                let lines = |depth| self.lines(e, staged, side, depth).concat();
                let loads: Vec<_> = run.iter().flat_map(lines).collect();
                wide::build(e, &loads);
            }
        }
    }

    /// Takes one `depth` of the slabs into the sums: each of this thread's rows with each of its
    /// columns.
    fn outer_product(
        &self,
        e: &mut Emitter,
        update: &Update,
        staged: &Staged,
        depth: &Index,
        sums: &[Term],
    ) -> Vec<Term> {
        let fold = &self.contraction.fold;
        let [rows, columns] = [0, 1].map(|side| self.lines(e, staged, side, depth));
        wide::build(e, &[rows.concat(), columns.concat()].concat());

        let depth = staged.step * self.tiling.slab_depth + depth;
        let at_depth = Rewrite::of(&[(fold.depth.clone(), depth)]);
        let mut next_sums = Vec::new();
        for (result, accumulators) in sums.chunks(fold.inits.len()).enumerate() {
            let (row, column) = (result / columns.len(), result % columns.len());
            let mut rewrite = at_depth
                .clone()
                .replacing(&update.slots, &[&rows[row][..], &columns[column]].concat())
                .replacing(&fold.accumulators, accumulators);
            next_sums.extend(rewrite.terms(&mut e.f, &update.next[result]));
        }
        for &sum in &next_sums {
            e.value(sum);
        }
        next_sums
    }
}
