//! Reductions by teams of threads: sums, softmaxes, norms, windows, and products with a vector.
//!
//! Where memory runs along the depth, a team's members are neighbours and share one result. Where
//! it runs along the results, neighbours take different results and a team is a column of the
//! workgroup. Loops over a short row are unrolled, and then all its reductions and its stores share
//! the same terms: the row is read once, into registers.

use super::fold::{Fold, Reducing};
use super::{access, nest, through_scratch};
use crate::sizes::{MOST_STEPS, device_threads, div_ceil, round_down, round_up, threads_for};
use crate::stages::{Grid, Stages};
use crate::thread::{Point, Team, Workgroup, choose, clamp_run, point, wide};
use tenon_codegen::cost;
use tenon_codegen::emit::{Emitter, SumLoop};
use tenon_codegen::formula::{Nest, Rewrite, Term};
use tenon_index::{Index, extent_of};

/// The most operations in a thread's unrolled code.
const UNROLLED: i64 = 768;
/// The most elements of a row that a thread holds.
const HELD: i64 = 40;
/// Runs of 16 bytes that make up a cache line.
const LINE: i64 = 8;
/// With fewer elements for each thread, another launch costs more than it saves.
const WORTH_SPLITTING: i64 = 64;

/// How a job is shared out.
struct Layout {
    team: Team,
    threads: i64,
    /// The neighbouring results that a team takes.
    results: i64,
    /// The most neighbours along the depth that a thread takes together.
    width: i64,
    /// The operations for one element.
    size: i64,
}

/// Says whether it has built the job. It refuses one whose reductions had better be stages of their
/// own.
pub fn reduce(s: &mut Stages, mut job: Reducing) -> bool {
    let layout = Layout::choose(s, &mut job);
    let (is_alone, depth) = (job.folds.len() == 1 && job.inner.is_empty(), depth(&job));
    let is_free = job.folds.iter().all(|fold| fold.monoid.is_some());
    let (each, busy) = (
        depth / layout.team.size,
        extent_of(&job.rows).estimate() / layout.results * layout.team.size,
    );
    let parts = match each {
        ..WORTH_SPLITTING => 1,
        _ => (device_threads(s) / busy.max(1))
            .min(each / (4 * layout.width.max(2)))
            .max(div_ceil(each, MOST_STEPS)),
    };
    if is_alone && is_free && (parts >= 4 || each > MOST_STEPS) {
        let (mut first, second) = job.split(s, &parts.into());
        Layout::choose(s, &mut first).build(s, "parts", &first);
        nest(s, second);
        return true;
    }
    let is_long_chain =
        |fold: &Fold| fold.monoid.is_none() && fold.len.bounds().1 > MOST_STEPS.into();
    if job.folds.iter().any(is_long_chain) {
        if is_alone {
            in_turns(s, &job);
        }
        return is_alone;
    }
    let inner = extent_of(&job.inner).estimate();
    if !job.inner.is_empty()
        && (!is_free || parts >= 4 || each > MOST_STEPS || inner > 8 * depth.max(32))
    {
        return false;
    }
    if !is_alone && is_free && (parts >= 4 || each > MOST_STEPS) {
        return false;
    }
    layout.build(s, "rows", &job);
    true
}

/// A long reduction whose steps must stay in order. Each launch takes some of them, and leaves its
/// accumulators in scratch memory for the next.
fn in_turns(s: &mut Stages, job: &Reducing) {
    let (fold, rows) = (&job.folds[0], job.rows.clone());
    let (keep, kept) = through_scratch(s, &rows, &fold.results);
    let start = Rewrite::default()
        .replacing(&fold.results, &fold.inits)
        .stores(&mut s.f, &keep);
    nest(
        s,
        Nest {
            counters: rows.clone(),
            stores: start,
        },
    );
    s.repeat(fold.len.div_ceil(MOST_STEPS), |s, turn| {
        let (first, depth) = (turn * MOST_STEPS, s.f.space.counter(MOST_STEPS));
        let len = s.f.min(&fold.len - &first, MOST_STEPS.into());
        let next = Rewrite::of(&[(fold.depth.clone(), first + &depth)]).terms(&mut s.f, &fold.next);
        let folds = vec![Fold {
            depth,
            len,
            inits: kept.clone(),
            next,
            ..fold.clone()
        }];
        let mut part = Reducing {
            rows: rows.clone(),
            inner: Vec::new(),
            folds,
            stores: keep,
        };
        Layout::choose(s, &mut part).build(s, "turn", &part);
    });
    let finish = Rewrite::default()
        .replacing(&fold.results, &kept)
        .stores(&mut s.f, &job.stores);
    nest(
        s,
        Nest {
            counters: rows,
            stores: finish,
        },
    );
}

/// The depth to plan for. Where it alone is dynamic, it may well be long.
fn depth(job: &Reducing) -> i64 {
    let least = if extent_of(&job.rows).as_constant().is_some() {
        1 << 18
    } else {
        256
    };
    let len = |fold: &Fold| match fold.depth.extent().as_constant() {
        Some(len) => len,
        None if fold.joins_parts => fold.len.estimate(),
        None => fold.len.estimate().max(least),
    };
    job.folds.iter().map(len).max().unwrap_or(1)
}

impl Layout {
    /// It may reorder the job's rows.
    fn choose(s: &mut Stages, job: &mut Reducing) -> Self {
        let roots: Vec<_> = job
            .folds
            .iter()
            .flat_map(|fold| fold.next.clone())
            .chain(s.f.roots(&job.stores))
            .collect();
        let (size, rows, depth) = (
            cost::size(&s.f, &roots).max(1),
            extent_of(&job.rows),
            depth(job),
        );
        let load =
            access::largest(&s.f, &job.folds[0].next, &job.folds[0].depth).filter(|_| !s.is_plain);
        let width = load
            .as_ref()
            .map_or(1, |load| wide::most(s.f.buffers[load.buffer].element));
        let width = width.min(round_down(UNROLLED / 2 / size));
        let most = if job.folds.iter().all(|fold| fold.monoid.is_some()) {
            s.threads()
        } else {
            1
        };

        let across = load.filter(|load| {
            job.inner.is_empty() && !access::runs_along(&mut s.f, load, &job.folds[0].depth)
        });
        let column = across.and_then(|load| {
            job.rows
                .iter()
                .rposition(|row| access::runs_along(&mut s.f, &load, row))
        });
        if let Some(column) = column {
            job.rows[column..].rotate_left(1);
            let has_plenty = depth > 32 || rows.estimate() >= device_threads(s);
            let results = wide::dividing(
                &job.rows[job.rows.len() - 1].extent(),
                if has_plenty { width } else { 1 },
            );
            let teams = rows.estimate() / results;
            let wanted = if depth <= 32 {
                1
            } else {
                round_up(device_threads(s) / teams.max(1)).min(round_down(depth / 4))
            };
            let members = wanted
                .min(most / round_up(teams).min(LINE * 4 / results.min(4)))
                .max(1);
            let threads = threads_for(s, &(rows.div_ceil(results) * members)).max(members);
            return Self {
                team: Team {
                    size: members,
                    stride: threads / members,
                },
                threads,
                results,
                width: 1,
                size,
            };
        }

        let runs = div_ceil(
            depth.max(extent_of(&job.inner).estimate()),
            wide::dividing(&job.folds[0].len, width),
        );
        // With plenty of rows, a thread takes more of one, and fewer levels of the tree are needed.
        let each =
            (rows.estimate().saturating_mul(runs) / device_threads(s)).clamp(1, 16 / width.min(4));
        let members = round_up(div_ceil(runs, each))
            .max(round_down(runs).min(LINE))
            .min(most);
        let members = if runs <= 2 { 1 } else { members };
        let threads = threads_for(s, &(&rows * members)).max(members);
        Self {
            team: Team {
                size: members,
                stride: 1,
            },
            threads,
            results: 1,
            width,
            size,
        }
    }

    fn build(&self, s: &mut Stages, label: &str, job: &Reducing) {
        let (rows, teams) = (extent_of(&job.rows), self.threads / self.team.size);
        let grid = Grid {
            label,
            threads: self.threads,
            counts: vec![rows.div_ceil(teams * self.results)],
        };
        s.launch(grid, |e, w| {
            let (team, member) = self.team.place(w);
            let (first, inside) =
                clamp_run(&mut e.f, &w.place[0] * teams + team, self.results, &rows);
            let mut copies: Vec<_> = (0..self.results)
                .map(|at| Rewrite::of(&point(&job.rows, &(&first + at))))
                .collect();
            for fold in &job.folds {
                let results = self.fold(e, w, fold, &mut copies);
                let known = copies.into_iter().zip(results.chunks(fold.results.len()));
                copies = known
                    .map(|(copy, own)| copy.replacing(&fold.results, own))
                    .collect();
            }

            let stores: Vec<_> = copies
                .iter_mut()
                .flat_map(|copy| copy.stores(&mut e.f, &job.stores))
                .collect();
            let stores = wide::only_if(&mut e.f, inside, stores);
            let Some(last) = job.inner.last() else {
                let is_first = e.f.equal(&member, 0);
                let stores = wide::only_if(&mut e.f, is_first, stores);
                return wide::store(e, &stores);
            };
            let width = wide::dividing(&last.extent(), self.width);
            self.along(
                e,
                w,
                (&extent_of(&job.inner), width, true),
                (&[], &[]),
                |e, runs, _| {
                    let mut copies = Vec::new();
                    for (first, inside) in runs {
                        for offset in 0..width {
                            let own = Rewrite::of(&point(&job.inner, &(first + offset)))
                                .stores(&mut e.f, &stores);
                            copies.extend(wide::only_if(&mut e.f, *inside, own));
                        }
                    }
                    wide::store(e, &copies);
                    Vec::new()
                },
            );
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
        let mut each = |terms: &[Term]| -> Vec<_> {
            copies
                .iter_mut()
                .flat_map(|own| own.terms(&mut e.f, terms))
                .collect()
        };
        let (inits, next) = (each(&fold.inits), each(&fold.next));
        let start = monoid.map_or_else(|| inits.clone(), |monoid| each(&monoid.neutral));
        let (len, parts) = (copies[0].index(&mut e.f, &fold.len), fold.inits.len());
        let (width, commutes) = (
            wide::dividing(&len, self.width),
            monoid.is_none_or(|own| own.combiner.commutes),
        );

        wide::build(e, &start);
        let is_sum = fold.is_sum.repeat(copies.len());
        let partial = self.along(
            e,
            w,
            (&len, width, commutes),
            (&start, &is_sum),
            |e, runs, carried| {
                let mut carried = carried.to_vec();
                for (first, inside) in runs {
                    let mut stepped = carried.clone();
                    for offset in 0..width {
                        let at: Point = vec![(fold.depth.clone(), first + offset)];
                        let step = |(next, own)| {
                            Rewrite::of(&at)
                                .replacing(&fold.accumulators, own)
                                .terms(&mut e.f, next)
                        };
                        stepped = next
                            .chunks(parts)
                            .zip(stepped.chunks(parts))
                            .flat_map(step)
                            .collect();
                    }
                    carried = choose(&mut e.f, *inside, &stepped, &carried);
                }
                wide::build(e, &carried);
                carried
            },
        );
        let Some(monoid) = monoid else { return partial };
        let totals = self.team.reduce(e, w, &monoid.combiner, partial);
        if inits == start {
            totals
        } else {
            monoid.combiner.apply(&mut e.f, &inits, &totals)
        }
    }

    /// Takes this thread through its runs of `width` below `len`, a few at a time, and carries
    /// values along. The members of a team either take turns, or each a stretch of its own. `body`
    /// gets the start of each run, and whether there is such a run.
    fn along(
        &self,
        e: &mut Emitter,
        w: &Workgroup,
        (len, width, in_turns): (&Index, i64, bool),
        (carried, is_sum): (&[Term], &[bool]),
        body: impl FnOnce(&mut Emitter, &[(Index, Term)], &[Term]) -> Vec<Term>,
    ) -> Vec<Term> {
        let (member, runs) = (self.team.place(w).1, len.div_ceil(width * self.team.size));
        let room = (UNROLLED / self.size).min(HELD) / (width * self.results);
        let few = round_down(room.min(4.max(8 / width)));
        let together = match runs.as_constant() {
            Some(runs) if runs <= room => runs.max(1),
            _ => (few / 2 + 1..=few)
                .rev()
                .find(|&own| runs.is_multiple_of(own))
                .unwrap_or(few),
        };
        let steps = runs.div_ceil(together);
        SumLoop {
            steps: steps.clone(),
            terms_per_step: together * width,
        }
        .build(e, carried, is_sum, |e, step, carried| {
            let run = |at: i64| match &step * together + at {
                own if in_turns => own * self.team.size + &member,
                own => &member * &steps * together + own,
            };
            let runs: Vec<_> = (0..together)
                .map(|at| clamp_run(&mut e.f, run(at), width, len))
                .collect();
            body(e, &runs, carried)
        })
    }
}
