//! What one thread of a reduction's team does.
//!
//! Loops over a short row are unrolled. All its reductions and its stores then share the same
//! terms, so a softmax reads its row once, into registers, and not three times.

use super::layout::{Layout, MAX_UNROLLED_OPERATIONS};
use crate::schedule::fold::{Fold, Reducing};
use crate::sizes::round_down;
use crate::stages::{Grid, Stages};
use crate::thread::{Workgroup, choose, clamp_run, wide};
use tenon_codegen::emit::{Emitter, SumLoop};
use tenon_codegen::formula::{Rewrite, Store, Term};
use tenon_index::{Index, Var, extent_of, point_at};

/// The most elements of a row that a thread holds in registers.
const MAX_HELD_ELEMENTS: i64 = 40;
/// A step of a longer row has this many loads in flight, or this many elements if that is more.
const LOADS_IN_FLIGHT: i64 = 4;
const ELEMENTS_IN_FLIGHT: i64 = 8;

/// A row that a team goes along in runs.
struct Row<'a> {
    len: &'a Index,
    /// The elements of a run, which divides the length.
    width: i64,
    /// Whether the members take runs in turn, which suits memory. Otherwise each takes a stretch of
    /// its own, which keeps the elements in order.
    is_interleaved: bool,
}

/// One of a thread's runs.
struct Run {
    first: Index,
    exists: Term,
}

impl Layout {
    /// Adds the stage.
    pub fn build(&self, s: &mut Stages, label: &str, job: &Reducing) {
        self.explain(s, job);
        let rows = extent_of(&job.rows);
        let teams = self.threads / self.team.size;
        let grid = Grid {
            label,
            threads: self.threads,
            counts: vec![rows.div_ceil(teams * self.results)],
        };
        s.launch(grid, |e, w| {
            let (team, member) = self.team.place(w);
            let (first_row, has_rows) =
                clamp_run(&mut e.f, &w.place[0] * teams + team, self.results, &rows);
            // Each gives the job's terms at one of the team's rows.
            let mut copies: Vec<_> = (0..self.results)
                .map(|offset| Rewrite::of(&point_at(&job.rows, &(&first_row + offset))))
                .collect();
            for fold in &job.folds {
                let results = self.fold(e, w, fold, &mut copies);
                copies = copies
                    .into_iter()
                    .zip(results.chunks(fold.results.len()))
                    .map(|(copy, results)| copy.replacing(&fold.results, results))
                    .collect();
            }

            let stores = copies
                .iter_mut()
                .flat_map(|copy| copy.stores(&mut e.f, &job.stores))
                .collect();
            let stores = wide::only_if(&mut e.f, has_rows, stores);
            if job.inner.is_empty() {
                let is_first = e.f.equal(&member, 0);
                let stores = wide::only_if(&mut e.f, is_first, stores);
                wide::store(e, &stores);
            } else {
                self.store_row(e, w, &job.inner, &stores);
            }
        });
    }

    /// Builds this thread's share of the stores at each value of the `inner` counters.
    fn store_row(&self, e: &mut Emitter, w: &Workgroup, inner: &[Var], stores: &[Store]) {
        let row = Row {
            len: &extent_of(inner),
            width: wide::dividing(&inner[inner.len() - 1].extent(), self.width),
            is_interleaved: true,
        };
        self.along(e, w, &row, &[], &[], |e, runs, _| {
            let mut copies = Vec::new();
            for run in runs {
                for offset in 0..row.width {
                    let place = point_at(inner, &(&run.first + offset));
                    let copy = Rewrite::of(&place).stores(&mut e.f, stores);
                    copies.extend(wide::only_if(&mut e.f, run.exists, copy));
                }
            }
            wide::store(e, &copies);
            Vec::new()
        });
    }

    /// The results of a fold for each of the `copies`, one after another.
    fn fold(
        &self,
        e: &mut Emitter,
        w: &Workgroup,
        fold: &Fold,
        copies: &mut [Rewrite],
    ) -> Vec<Term> {
        let monoid = fold.monoid.as_ref().filter(|_| self.team.size > 1);
        let mut for_each_copy = |terms: &[Term]| -> Vec<_> {
            let at_copy = |copy: &mut Rewrite| copy.terms(&mut e.f, terms);
            copies.iter_mut().flat_map(at_copy).collect()
        };
        let inits = for_each_copy(&fold.inits);
        let next = for_each_copy(&fold.next);
        // Each member starts from the neutral element, so the initial value counts only once.
        let start = monoid.map_or_else(|| inits.clone(), |monoid| for_each_copy(&monoid.neutral));
        let len = copies[0].index(&mut e.f, &fold.len);
        let row = Row {
            len: &len,
            width: wide::dividing(&len, self.width),
            is_interleaved: monoid.is_none_or(|monoid| monoid.combiner.commutes),
        };
        let step = |e: &mut Emitter, depth: Index, accumulators: &[Term]| {
            let count = fold.inits.len();
            let mut stepped = Vec::new();
            for (next, accumulators) in next.chunks(count).zip(accumulators.chunks(count)) {
                let mut rewrite = Rewrite::of(&[(fold.depth.clone(), depth.clone())])
                    .replacing(&fold.accumulators, accumulators);
                stepped.extend(rewrite.terms(&mut e.f, next));
            }
            stepped
        };

        wide::build(e, &start);
        let is_sum = fold.is_sum.repeat(copies.len());
        let partial = self.along(e, w, &row, &start, &is_sum, |e, runs, carried| {
            let mut carried = carried.to_vec();
            for run in runs {
                let mut stepped = carried.clone();
                for offset in 0..row.width {
                    stepped = step(e, &run.first + offset, &stepped);
                }
                carried = choose(&mut e.f, run.exists, &stepped, &carried);
            }
            wide::build(e, &carried);
            carried
        });
        let Some(monoid) = monoid else { return partial };
        let totals = self.team.reduce(e, w, &monoid.combiner, partial);
        if inits == start {
            totals
        } else {
            monoid.combiner.apply(&mut e.f, &inits, &totals)
        }
    }

    /// Takes this thread through its runs of a row, a few at a time, and carries values along.
    fn along(
        &self,
        e: &mut Emitter,
        w: &Workgroup,
        row: &Row,
        carried: &[Term],
        is_sum: &[bool],
        body: impl FnOnce(&mut Emitter, &[Run], &[Term]) -> Vec<Term>,
    ) -> Vec<Term> {
        let member = self.team.place(w).1;
        let runs = row.len.div_ceil(row.width * self.team.size);
        let unrolled = self.runs_per_step(&runs, row.width);
        let steps = runs.div_ceil(unrolled);
        let sum_loop = SumLoop {
            steps: steps.clone(),
            terms_per_step: unrolled * row.width,
        };
        sum_loop.build(e, carried, is_sum, |e, step, carried| {
            let run = |offset: i64| {
                let in_thread = &step * unrolled + offset;
                let in_row = if row.is_interleaved {
                    in_thread * self.team.size + &member
                } else {
                    &member * &steps * unrolled + in_thread
                };
                let (first, exists) = clamp_run(&mut e.f, in_row, row.width, row.len);
                Run { first, exists }
            };
            let runs: Vec<_> = (0..unrolled).map(run).collect();
            body(e, &runs, carried)
        })
    }

    /// All of a thread's `runs` if they fit its registers, and otherwise a few, which divide them
    /// if they can.
    fn runs_per_step(&self, runs: &Index, width: i64) -> i64 {
        let max_elements = (MAX_UNROLLED_OPERATIONS / self.operations).min(MAX_HELD_ELEMENTS);
        let max_runs = max_elements / (width * self.results);
        if let Some(runs) = runs.as_constant().filter(|&runs| runs <= max_runs) {
            return runs.max(1);
        }
        let wanted = round_down(max_runs.min(LOADS_IN_FLIGHT.max(ELEMENTS_IN_FLIGHT / width)));
        (wanted / 2 + 1..=wanted)
            .rfind(|&count| runs.is_multiple_of(count))
            .unwrap_or(wanted)
    }
}
