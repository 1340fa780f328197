//! Reductions by teams of threads: sums, softmaxes, norms, windows, and products with a vector.
//!
//! Each member of a team reduces some of a row's elements, and the team then combines its members'
//! results as a tree. That changes the order of the steps, so it needs a [monoid](super::fold). A
//! reduction without one has a team of a single thread.
//!
//! This file decides how many launches a job takes. `layout` shares out one launch, and `team`
//! builds it.
//!
//! | the job | launches |
//! |---|---|
//! | Rows enough to fill the device | One |
//! | A few long rows, such as a sum of a million numbers | One for parts of each row, and one that joins the parts |
//! | A long row whose steps must stay in order | One for each [`MAX_STEPS`] of them |

mod layout;
mod team;

use super::fold::{Fold, Reducing};
use super::{nest, through_scratch};
use crate::sizes::{MAX_STEPS, device_threads, div_ceil};
use crate::stages::Stages;
use layout::{Layout, SHORT_DEPTH, planned_depth};
use tenon_codegen::formula::{Nest, Rewrite};
use tenon_index::extent_of;

/// With fewer elements for each thread, another launch costs more than it saves.
const MIN_ELEMENTS_TO_SPLIT: i64 = 64;
/// Fewer parts gain too little to pay for that launch.
const MIN_PARTS: i64 = 4;
/// The loads that a thread keeps in each part, so that several are in flight together.
const MIN_LOADS_PER_PART: i64 = 4;
/// A team is sized for the row that it reduces, and is too small to store many times as much.
const MAX_STORES_PER_ELEMENT: i64 = 8;

/// Builds the job, or says why its reductions had better be stages of their own.
pub fn schedule(s: &mut Stages, mut job: Reducing) -> Result<(), &'static str> {
    let layout = Layout::choose(s, &mut job);
    let depth = planned_depth(&job);
    let elements_per_thread = depth / layout.team.size;
    let parts = wanted_parts(s, &job, &layout, elements_per_thread);
    let wants_split = parts >= MIN_PARTS || elements_per_thread > MAX_STEPS;

    let is_single = job.folds.len() == 1 && job.inner.is_empty();
    let may_reorder = job.folds.iter().all(|fold| fold.monoid.is_some());
    if may_reorder && wants_split {
        if !is_single {
            return Err("its rows are so few and long that each reduction is split");
        }
        s.explain("why", || {
            format!("its rows are few or long, so each is cut into up to {parts} parts")
        });
        let (mut partial, join) = job.split(s, &parts.into());
        Layout::choose(s, &mut partial).build(s, "parts", &partial);
        nest(s, join);
        return Ok(());
    }

    let is_long_chain =
        |fold: &Fold| fold.monoid.is_none() && fold.len.bounds().1 > MAX_STEPS.into();
    if job.folds.iter().any(is_long_chain) {
        if !is_single {
            return Err("its steps must stay in order, and may take several launches");
        }
        in_turns(s, &job);
        return Ok(());
    }

    if !job.inner.is_empty() {
        if !may_reorder {
            return Err("its steps must stay in order, so one thread would store a whole row");
        }
        if extent_of(&job.inner).estimate() > MAX_STORES_PER_ELEMENT * depth.max(SHORT_DEPTH) {
            return Err("far more elements use its result than go into it");
        }
    }
    layout.build(s, "rows", &job);
    Ok(())
}

/// Into how many parts each row would be cut to fill the device.
fn wanted_parts(s: &Stages, job: &Reducing, layout: &Layout, elements_per_thread: i64) -> i64 {
    if elements_per_thread < MIN_ELEMENTS_TO_SPLIT {
        return 1;
    }
    let busy_threads = extent_of(&job.rows).estimate() / layout.results * layout.team.size;
    let to_fill_device = device_threads(s) / busy_threads.max(1);
    let worthwhile = elements_per_thread / (MIN_LOADS_PER_PART * layout.width.max(2));
    let required = div_ceil(elements_per_thread, MAX_STEPS);
    to_fill_device.min(worthwhile).max(required)
}

/// A long reduction whose steps must stay in order. Each launch takes some of them, and leaves its
/// accumulators in scratch memory for the next.
fn in_turns(s: &mut Stages, job: &Reducing) {
    let fold = &job.folds[0];
    let for_each_row = |s: &mut Stages, stores| {
        let counters = job.rows.clone();
        nest(s, Nest { counters, stores });
    };
    let (saves, saved) = through_scratch(s, &job.rows, &fold.results);
    let start = Rewrite::default()
        .replacing(&fold.results, &fold.inits)
        .stores(&mut s.f, &saves);
    for_each_row(s, start);

    s.repeat(fold.len.div_ceil(MAX_STEPS), |s, turn| {
        let first = turn * MAX_STEPS;
        let depth = s.f.space.counter(MAX_STEPS);
        let len = s.f.min(&fold.len - &first, MAX_STEPS.into());
        let next = Rewrite::of(&[(fold.depth.clone(), first + &depth)]).terms(&mut s.f, &fold.next);
        let mut part = Reducing {
            rows: job.rows.clone(),
            inner: Vec::new(),
            folds: vec![Fold {
                depth,
                len,
                inits: saved.clone(),
                next,
                ..fold.clone()
            }],
            stores: saves,
        };
        Layout::choose(s, &mut part).build(s, "turn", &part);
    });

    let finish = Rewrite::default()
        .replacing(&fold.results, &saved)
        .stores(&mut s.f, &job.stores);
    for_each_row(s, finish);
}
