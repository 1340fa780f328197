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
//! The halves take turns, so one barrier a step is enough, and the loads are in flight while the
//! sums are computed.

use super::tiling::{PADDING, Tiling};
use super::{Contraction, epilogue};
use crate::stages::{Grid, Stages};
use crate::thread::{Point, Slab, Workgroup, clamp, point, wide};
use tenon_codegen::cost;
use tenon_codegen::emit::{Emitter, SumLoop};
use tenon_codegen::formula::{Rewrite, Term};
use tenon_index::Index;

/// The most operations in the unrolled steps.
const UNROLLED: i64 = 512;

struct Tile<'a> {
    own: &'a Contraction,
    tiling: &'a Tiling,
    w: &'a Workgroup,
    batch: Point,
    origin: [Index; 2],
    len: Index,
    /// The arrays of each operand's terms.
    arrays: [Vec<usize>; 2],
}

pub fn build(s: &mut Stages, own: &Contraction, tiling: &Tiling) {
    let grid = Grid {
        label: "tiles",
        threads: tiling.threads(),
        counts: own.grid(tiling.sides),
    };
    s.launch(grid, |e, w| {
        let (batch, origin) = own.tile(w, tiling.sides);
        let sums = sums(e, w, own, tiling, batch.clone(), origin.clone());
        let columns: Vec<_> = tiling
            .offsets(&w.thread, 1)
            .into_iter()
            .map(|offset| &origin[1] + offset)
            .collect();
        let row = |at: &Index| &origin[0] + tiling.offset(&w.thread, 0, at);
        epilogue::build(
            e,
            &own.epilogue(),
            &batch,
            (tiling.each[0], &row),
            &columns,
            &sums,
        );
    });
}

/// This thread's sums in the tile at `origin`, row by row. A barrier must come before the same code
/// runs again.
pub fn sums(
    e: &mut Emitter,
    w: &Workgroup,
    own: &Contraction,
    tiling: &Tiling,
    batch: Point,
    origin: [Index; 2],
) -> Vec<Term> {
    let len = Rewrite::of(&batch).index(&mut e.f, &own.fold.len);
    let arrays = [0, 1].map(|side| {
        let len = 2 * tiling.depth * (tiling.sides[side] + PADDING);
        own.operands[side]
            .terms
            .iter()
            .map(|&term| w.shared(e, e.f.ty(term), len))
            .collect()
    });
    Tile {
        own,
        tiling,
        w,
        batch,
        origin,
        len,
        arrays,
    }
    .sums(e)
}

impl Tile<'_> {
    fn sums(&self, e: &mut Emitter) -> Vec<Term> {
        let mut sums = self.for_each_result(e, &self.own.fold.inits).concat();
        let (steps, (whole, rest)) = (
            self.len.div_ceil(self.tiling.depth),
            self.len.div_mod(self.tiling.depth),
        );

        // The first fetch is a loop of no steps where the depth is zero, and nothing may be read.
        let none: Vec<_> = self
            .loads(e, &0.into())
            .into_iter()
            .map(|load| e.f.undefined(e.f.ty(load)))
            .collect();
        let any = if self.len.bounds().0 > 0 {
            1.into()
        } else {
            e.f.min(steps.clone(), 1.into())
        };
        let first = e.loop_carrying([&0.into(), &any, &steps], &none, |e, step, _| {
            self.fetch(e, &step)
        });

        let next = self.step(e);
        let results = sums.len() / self.own.fold.is_sum.len();
        let is_sum = [
            vec![false; first.len()],
            self.own.fold.is_sum.repeat(results),
        ]
        .concat();
        let whole_steps = SumLoop {
            steps: whole.clone(),
            terms_per_step: self.tiling.depth,
        };
        let mut carried =
            whole_steps.build(e, &[first, sums].concat(), &is_sum, |e, step, carried| {
                let (fetched, sums) = carried.split_at(none.len());
                self.put(e, &step, fetched);
                let following = clamp(&mut e.f, &step + 1, &steps).0;
                let fetched = if steps.is(1) {
                    fetched.to_vec()
                } else {
                    self.fetch(e, &following)
                };
                // An assembler moves no load across a barrier, so these stay ahead of the
                // arithmetic.
                let fence = self.w.barrier(e);
                [
                    fetched,
                    self.accumulate(e, &next, (&step, fence), &self.tiling.depth.into(), sums),
                ]
                .concat()
            });
        sums = carried.split_off(none.len());
        if !rest.is(0) {
            self.put(e, &whole, &carried);
            let fence = self.w.barrier(e);
            sums = self.accumulate(e, &next, (&whole, fence), &rest, &sums);
        }
        sums
    }

    fn offset(&self, side: usize, at: &Index) -> Index {
        self.tiling.offset(&self.w.thread, side, at)
    }

    /// `terms` at each of this thread's results, row by row.
    fn for_each_result(&self, e: &mut Emitter, terms: &[Term]) -> Vec<Vec<Term>> {
        let sizes = self.own.sizes();
        let [rows, columns] = [0, 1].map(|side| {
            let counters = &self.own.operands[side].counters;
            let is_used = terms.iter().any(|&term| e.f.uses_any(term, counters));
            let at = |at: i64| match is_used {
                true => point(
                    counters,
                    &clamp(
                        &mut e.f,
                        &self.origin[side] + self.offset(side, &at.into()),
                        &sizes[side],
                    )
                    .0,
                ),
                false => Vec::new(),
            };
            (0..self.tiling.each[side]).map(at).collect::<Vec<_>>()
        });
        let points = rows.iter().flat_map(|row| {
            columns
                .iter()
                .map(|column| [&self.batch[..], row, column].concat())
        });
        points
            .map(|point| Rewrite::of(&point).terms(&mut e.f, terms))
            .collect()
    }

    /// One step of the reduction, in terms of slots for what is staged.
    fn step(&self, e: &mut Emitter) -> Step {
        let [left, right] = self
            .own
            .operands
            .each_ref()
            .map(|operand| &operand.terms[..]);
        let terms = [left, right].concat();
        let slots: Vec<_> = terms.iter().map(|&term| e.f.slot(e.f.ty(term))).collect();
        let next = Rewrite::default()
            .replacing(&terms, &slots)
            .terms(&mut e.f, &self.own.fold.next);
        Step {
            size: cost::size(&e.f, &next).max(1),
            next: self.for_each_result(e, &next),
            slots,
        }
    }

    fn slab(&self, side: usize) -> Slab {
        self.own.operands[side].slab(self.tiling.sides[side], self.tiling.depth, self.w.threads)
    }

    fn address(&self, side: usize, step: &Index, [offset, depth]: [Index; 2]) -> Index {
        (step.div_mod(2).1 * self.tiling.depth + depth) * (self.tiling.sides[side] + PADDING)
            + offset
    }

    /// The counters at each element that this thread stages of an operand.
    fn points(&self, e: &mut Emitter, side: usize, step: &Index) -> Vec<Point> {
        let origin = [self.origin[side].clone(), step * self.tiling.depth];
        let depth = (&self.batch, &self.own.fold.depth, &self.len);
        self.own.operands[side].points(&mut e.f, self.w, self.slab(side), origin, depth)
    }

    /// What this thread loads for a step. Nothing is computed from it until it is put, since that
    /// would wait for it.
    fn loads(&self, e: &mut Emitter, step: &Index) -> Vec<Term> {
        let mut all = Vec::new();
        for (side, operand) in self.own.operands.iter().enumerate() {
            let (loads, points) = (operand.loads(&e.f), self.points(e, side, step));
            all.extend(
                points
                    .iter()
                    .flat_map(|point| Rewrite::of(point).terms(&mut e.f, &loads)),
            );
        }
        all
    }

    fn fetch(&self, e: &mut Emitter, step: &Index) -> Vec<Term> {
        let loads = self.loads(e, step);
        wide::build(e, &loads);
        loads
    }

    fn put(&self, e: &mut Emitter, step: &Index, mut fetched: &[Term]) {
        for (side, operand) in self.own.operands.iter().enumerate() {
            let (loads, mut values) = (operand.loads(&e.f), Vec::new());
            for point in self.points(e, side, step) {
                let own = fetched
                    .split_off(..loads.len())
                    .expect("each element was fetched");
                values.extend(
                    Rewrite::of(&point)
                        .replacing(&loads, own)
                        .terms(&mut e.f, &operand.terms),
                );
            }
            self.slab(side)
                .put(e, self.w, &values, &self.arrays[side], &|place| {
                    self.address(side, step, place)
                });
        }
    }

    /// Takes the first `count` depths of a step.
    fn accumulate(
        &self,
        e: &mut Emitter,
        next: &Step,
        (step, fence): (&Index, Term),
        count: &Index,
        sums: &[Term],
    ) -> Vec<Term> {
        let (fold, each) = (&self.own.fold, self.tiling.each);
        let most = if count.is(self.tiling.depth) {
            UNROLLED / (each[0] * each[1] * next.size)
        } else {
            1
        };
        let together = wide::dividing(count, most);
        let turns = count.div_mod(together).0;
        e.loop_carrying([&0.into(), &turns, &turns], sums, |e, turn, sums| {
            (0..together).fold(sums.to_vec(), |sums, at| {
                let depth = &turn * together + at;
                let [rows, columns] = [0, 1].map(|side| {
                    let address = |at: i64| {
                        self.address(side, step, [self.offset(side, &at.into()), depth.clone()])
                    };
                    (0..each[side])
                        .map(|at| e.f.loads_after(&self.arrays[side], &address(at), fence))
                        .collect::<Vec<_>>()
                });
                wide::build(e, &[rows.concat(), columns.concat()].concat());
                let at = Rewrite::of(&[(fold.depth.clone(), step * self.tiling.depth + depth)]);
                let staged = rows.iter().flat_map(|row| {
                    columns
                        .iter()
                        .map(move |column| [&row[..], column].concat())
                });
                let mut stepped = Vec::new();
                for ((staged, own), sums) in
                    staged.zip(&next.next).zip(sums.chunks(fold.inits.len()))
                {
                    let mut rewrite = at
                        .clone()
                        .replacing(&next.slots, &staged)
                        .replacing(&fold.accumulators, sums);
                    stepped.extend(rewrite.terms(&mut e.f, own));
                }
                stepped.iter().for_each(|&sum| _ = e.value(sum));
                stepped
            })
        })
    }
}

struct Step {
    /// For the terms of the rows' operand, and then of the columns'.
    slots: Vec<Term>,
    /// The next accumulators of each of the thread's results.
    next: Vec<Vec<Term>>,
    /// The operations for one of those.
    size: i64,
}
