//! Scans: one pass along each line.
//!
//! A line that adds floats is taken in short runs, each of which is scanned alone and combined with
//! the total of the runs before it. That bounds the error, and lets the processor work on several
//! runs at once.

use super::loops::{self, Axis};
use super::ranks;
use crate::cost;
use crate::emit::{BRANCHES, Emitter, Prefix, PrefixLoop};
use crate::formula::{Combiner, LONGEST_RUN, Rewrite, Scan, Store, Term};
use tenon_index::{Index, Var, is_static, point_at};

/// A combiner of so many operations takes longer than to gather and scatter its lanes.
const HEAVY_COMBINER: i64 = 24;
/// A line of up to so many operations is written out. Its loop would take as long as its steps.
const MAX_WRITTEN_OUT: i64 = 128;

/// Builds the scan, and gives its number of tiles.
pub fn scan(e: &mut Emitter, mut scan: Scan) -> Index {
    if e.target.vector_bytes > 0 {
        ranks::replace_floats(&mut e.f, &mut scan);
    }
    let gathers_lines = merge_lines_if_heavy(e, &mut scan);
    let Scan {
        lines,
        step,
        combiner,
        elements,
        stores,
    } = scan;

    // What one step computes, for estimates.
    let combined = combiner.apply(&mut e.f, &combiner.left, &elements);
    let one_step = Rewrite::default()
        .replacing(&combiner.left, &combined)
        .stores(&mut e.f, &stores);

    // Lines that lie side by side are the lanes of a vector.
    let width = cost::lanes(&e.f, &e.target, &e.f.roots(&one_step));
    let vector = lines
        .last()
        .filter(|line| gathers_lines || lies_side_by_side(e, &stores, line));
    let axis = |line| Axis::new(line, if Some(line) == vector { width } else { 1 }, 1);
    let mut axes: Vec<_> = lines.iter().map(axis).collect();
    e.explain("schedule", || {
        format!("a scan of lines of {}", step.extent())
    });
    if vector.is_some() {
        e.explain("schedule", || {
            format!("{width} lines at a time, along the lanes")
        });
    } else if width > 1 {
        e.explain("fallback", || {
            "scalars, since no lines lie side by side".into()
        });
    }

    let work = cost::work(
        &e.f,
        &one_step,
        &[&lines[..], std::slice::from_ref(&step)].concat(),
    );
    let most_steps = MAX_WRITTEN_OUT / cost::size(&e.f, &e.f.roots(&one_step)).max(1);
    let is_written_out =
        width > 1 && (step.extent().as_constant()).is_some_and(|steps| steps <= most_steps);
    let tiles = loops::share_out_rows(e, &mut axes, work, &step.extent());
    loops::walk(e, &axes, &mut |e, points| {
        let mut at_line = Rewrite::of(&points[0]);
        let (elements, stores) = (
            at_line.terms(&mut e.f, &elements),
            at_line.stores(&mut e.f, &stores),
        );
        Line {
            step: &step,
            combiner: &combiner,
            elements,
            stores,
            is_written_out,
        }
        .build(e);
    });
    tiles
}

/// Whether the results of neighbouring values of `line` are neighbours in memory.
fn lies_side_by_side(e: &Emitter, stores: &[Store], line: &Var) -> bool {
    stores
        .iter()
        .all(|store| e.f.is_contiguous(&store.to.address, line))
}

/// Where a step is much work and few lines lie side by side, it makes one counter of all lines, to
/// run along the lanes however they lie. It says whether it did.
fn merge_lines_if_heavy(e: &mut Emitter, scan: &mut Scan) -> bool {
    let combined = (scan.combiner).apply(&mut e.f, &scan.combiner.left, &scan.elements);
    let width = cost::lanes(&e.f, &e.target, &combined);
    let side_by_side = (scan.lines.last()).filter(|line| lies_side_by_side(e, &scan.stores, line));
    let (filled, all) = (cost::points(side_by_side), cost::points(&scan.lines));
    let own_work = cost::size(&e.f, &combined) - cost::size(&e.f, &scan.elements);
    if own_work < HEAVY_COMBINER || 2 * filled > width.min(all) || !is_static(&scan.lines) {
        return false;
    }
    let line = e.f.space.counter(all);
    let lines = std::mem::replace(&mut scan.lines, vec![line.clone()]);
    let mut rewrite = Rewrite::of(&point_at(&lines, &line.index()));
    scan.elements = rewrite.terms(&mut e.f, &scan.elements);
    scan.stores = rewrite.stores(&mut e.f, &scan.stores);
    true
}

/// One line, or one for each lane.
struct Line<'a> {
    step: &'a Var,
    combiner: &'a Combiner,
    elements: Vec<Term>,
    stores: Vec<Store>,
    /// Whether it is static and so short that it needs no loop.
    is_written_out: bool,
}

impl Line<'_> {
    fn build(&self, e: &mut Emitter) {
        let lane = e.f.lane_in(&e.f.index_needs(&self.stores[0].to.address));
        let len = self.step.extent();
        let runs = len.div_ceil(BRANCHES);
        let width = lane.map_or(1, |lane| lane.extent().constant());
        let all_runs = PrefixLoop {
            pieces: &runs,
            combiner: self.combiner,
            width,
        };
        let nothing = all_runs.empty(e);

        if self.is_written_out {
            let mut passed = nothing.clone();
            for at in 0..len.constant() {
                passed = Prefix {
                    total: self.take(e, at.into(), &passed, &nothing),
                    is_empty: Term::FALSE,
                };
            }
            return;
        }
        if len.bounds().1 <= LONGEST_RUN.into() || !self.combiner.adds_floats(&e.f) {
            self.run(e, [&0.into(), &len], &nothing);
            return;
        }
        all_runs.build(e, &mut |e, run, before| {
            let first = run * BRANCHES;
            let end = match len.is_multiple_of(BRANCHES) {
                true => &first + BRANCHES,
                false => e.f.min(&first + BRANCHES, len.clone()),
            };
            self.run(e, [&first, &end], before)
        });
    }

    /// Stores the results from `first` to `end`, and gives the total of those elements.
    fn run(&self, e: &mut Emitter, [first, end]: [&Index; 2], before: &Prefix) -> Vec<Term> {
        // The first step uses nothing of what the loop starts with, but for its lanes.
        let limits = [first, end, &self.step.extent()];
        e.loop_carrying(limits, &before.total, |e, at, passed| {
            let passed = Prefix {
                is_empty: e.f.equal(&at, first.clone()),
                total: passed.to_vec(),
            };
            self.take(e, at, &passed, before)
        })
    }

    /// Stores the result `at` a step, and gives the total of its run so far.
    fn take(&self, e: &mut Emitter, at: Index, passed: &Prefix, before: &Prefix) -> Vec<Term> {
        let at_step = Rewrite::of(&[(self.step.clone(), at)]);
        let elements = at_step.clone().terms(&mut e.f, &self.elements);
        let total = passed.then(&mut e.f, self.combiner, &elements);
        let results = before.then(&mut e.f, self.combiner, &total);
        let stores = at_step
            .replacing(&self.combiner.left, &results)
            .stores(&mut e.f, &self.stores);
        e.store_all(&stores);
        total
    }
}
