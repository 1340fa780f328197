//! Which threads form a reduction's team. Neighbouring threads must read neighbouring addresses, so
//! that follows from the way in which memory runs:
//!
//! ```text
//! along the depth, as in x.sum(axis=1)      along the results, as in x.sum(axis=0)
//!   row 0:  t0 t1 t2 t3 t0 t1 t2 t3           depth 0:  t0 t1 t2 t3
//!   row 1:  t4 t5 t6 t7 t4 t5 t6 t7           depth 1:  t4 t5 t6 t7
//!   the teams are t0..t3 and t4..t7           the teams are t0 and t4, t1 and t5, ...
//! ```

use crate::schedule::access;
use crate::schedule::fold::{Fold, Reducing};
use crate::sizes::{
    DYNAMIC_SIZE, LONG_DYNAMIC_SIZE, device_threads, div_ceil, round_down, round_up, threads_for,
};
use crate::stages::Stages;
use crate::thread::{Team, wide};
use std::fmt;
use tenon_codegen::cost;
use tenon_codegen::formula::Access;
use tenon_index::extent_of;

/// The most operations in a thread's unrolled code, which keeps it in the instruction cache.
pub const MAX_UNROLLED_OPERATIONS: i64 = 768;
/// One thread takes a depth of up to this faster than a team could combine its results.
pub const SHORT_DEPTH: i64 = 32;
/// A member that takes fewer steps spends more on the tree than on them.
const MIN_STEPS_PER_MEMBER: i64 = 4;
/// The elements of `f32` that make up a cache line, and a run of 16 bytes.
const LINE_ELEMENTS: i64 = 32;
const RUN_ELEMENTS: i64 = 4;
/// The elements of a row beyond which it does not pay to give a thread more, in place of adding
/// members.
const MAX_ELEMENTS_PER_MEMBER: i64 = 16;
/// One thread loads a row of so few runs faster than a team could combine them.
const MAX_RUNS_ALONE: i64 = 2;

/// How a job is shared out.
pub struct Layout {
    pub team: Team,
    pub threads: i64,
    /// The neighbouring results that a team takes.
    pub results: i64,
    /// The most neighbours along the depth that a thread takes together.
    pub width: i64,
    /// The operations for one element.
    pub operations: i64,
    /// Whether memory runs along the results, and not along the depth.
    is_across: bool,
}

/// The depth to plan for. Where it alone is dynamic, it may well be long.
pub fn planned_depth(job: &Reducing) -> i64 {
    let guess = match extent_of(&job.rows).as_constant() {
        Some(_) => LONG_DYNAMIC_SIZE,
        None => DYNAMIC_SIZE,
    };
    let depth = |fold: &Fold| match fold.depth.extent().as_constant() {
        Some(len) => len,
        None if fold.joins_parts => fold.len.estimate(),
        None => fold.len.estimate().max(guess),
    };
    job.folds.iter().map(depth).max().unwrap_or(1)
}

impl Layout {
    /// It may reorder the job's rows.
    pub fn choose(s: &mut Stages, job: &mut Reducing) -> Self {
        let mut roots: Vec<_> = job
            .folds
            .iter()
            .flat_map(|fold| fold.next.clone())
            .collect();
        roots.extend(s.f.roots(&job.stores));
        let operations = cost::size(&s.f, &roots).max(1);
        let fold = &job.folds[0];
        let load = access::largest(&s.f, &fold.next, &fold.depth).filter(|_| !s.is_plain);
        let load_width = load
            .as_ref()
            .map_or(1, |load| wide::max_width(s.f.buffers[load.buffer].element));
        // There must be room to unroll two runs.
        let width = load_width.min(round_down(MAX_UNROLLED_OPERATIONS / 2 / operations));

        match load.and_then(|load| contiguous_row(s, job, &load)) {
            Some(row) => {
                job.rows[row..].rotate_left(1);
                Self::along_results(s, job, width, operations)
            }
            None => Self::along_depth(s, job, width, operations),
        }
    }

    /// Memory runs along the job's last row.
    fn along_results(s: &Stages, job: &Reducing, width: i64, operations: i64) -> Self {
        let rows = extent_of(&job.rows);
        let depth = planned_depth(job);
        let has_plenty = depth > SHORT_DEPTH || rows.estimate() >= device_threads(s);
        let innermost = job.rows[job.rows.len() - 1].extent();
        let results = wide::dividing(&innermost, if has_plenty { width } else { 1 });
        let teams = rows.estimate() / results;

        let wanted_members = if depth <= SHORT_DEPTH {
            1
        } else {
            let to_fill_device = round_up(device_threads(s) / teams.max(1));
            to_fill_device.min(round_down(depth / MIN_STEPS_PER_MEMBER))
        };
        // A workgroup keeps enough teams side by side to read whole cache lines.
        let teams_per_line = round_up(teams).min(LINE_ELEMENTS / results.min(RUN_ELEMENTS));
        let members = wanted_members
            .min(max_members(s, job) / teams_per_line)
            .max(1);
        let threads = threads_for(s, &(rows.div_ceil(results) * members)).max(members);
        Self {
            team: Team {
                size: members,
                stride: threads / members,
            },
            threads,
            results,
            width: 1,
            operations,
            is_across: true,
        }
    }

    fn along_depth(s: &Stages, job: &Reducing, width: i64, operations: i64) -> Self {
        let rows = extent_of(&job.rows);
        let row_len = planned_depth(job).max(extent_of(&job.inner).estimate());
        let runs = div_ceil(row_len, wide::dividing(&job.folds[0].len, width));
        // With plenty of rows, a thread takes more of one, and fewer levels of the tree are needed.
        let runs_per_member = (rows.estimate().saturating_mul(runs) / device_threads(s))
            .clamp(1, MAX_ELEMENTS_PER_MEMBER / width.min(RUN_ELEMENTS));
        let members = if runs <= MAX_RUNS_ALONE {
            1
        } else {
            let for_whole_line = round_down(runs).min(LINE_ELEMENTS / RUN_ELEMENTS);
            round_up(div_ceil(runs, runs_per_member))
                .max(for_whole_line)
                .min(max_members(s, job))
        };
        Self {
            team: Team::of_neighbours(members),
            threads: threads_for(s, &(&rows * members)).max(members),
            results: 1,
            width,
            operations,
            is_across: false,
        }
    }

    pub fn explain(&self, s: &Stages, job: &Reducing) {
        s.explain("schedule", || {
            let depths: Vec<_> = job
                .folds
                .iter()
                .map(|fold| fold.depth.extent().to_string())
                .collect();
            let rows = extent_of(&job.rows);
            format!(
                "reduction of {rows} rows, over {}",
                depths.join(" and then ")
            )
        });
        s.explain("tile", || self.to_string());
        if s.is_plain {
            return;
        }
        if max_members(s, job) == 1 {
            s.explain("fallback", || {
                "its steps are not known to be associative, so one thread takes each row".into()
            });
        } else if self.is_across {
            s.explain("why", || {
                "memory runs along the results, so neighbouring threads take different ones".into()
            });
        }
    }
}

/// The row counter along which the load's memory runs, unless it runs along the depth.
fn contiguous_row(s: &mut Stages, job: &Reducing, load: &Access) -> Option<usize> {
    if !job.inner.is_empty() || access::runs_along(&mut s.f, load, &job.folds[0].depth) {
        return None;
    }
    let mut rows = job.rows.iter();
    rows.rposition(|row| access::runs_along(&mut s.f, load, row))
}

fn max_members(s: &Stages, job: &Reducing) -> i64 {
    let may_reorder = job.folds.iter().all(|fold| fold.monoid.is_some());
    if may_reorder { s.threads() } else { 1 }
}

impl fmt::Display for Layout {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(
            out,
            "{} threads a workgroup, in teams of {}",
            self.threads, self.team.size
        )?;
        if self.is_across {
            write!(out, " that take {} results each", self.results)
        } else {
            write!(out, " that load runs of up to {}", self.width)
        }
    }
}
