//! An estimate of the cycles that a tiling takes.
//!
//! A large tile reuses each load more, but makes fewer workgroups, and wastes more beyond the
//! edges. Cutting the depth into parts makes more workgroups, but costs a second launch. So every
//! tiling that fits the device gets an [`Estimate`] in three parts, and the lowest wins:
//!
//! - *busy*: the arithmetic and the copies of all the tiles that one multiprocessor gets;
//! - *waiting*: the latency of memory, once for each step of the depth, which the workgroups that
//!   share a multiprocessor wait out together;
//! - *joining*: the launch that adds up the parts of a split depth.
//!
//! The figures follow from what vendors publish. Those for a launch, for the cache and for staging
//! were also tried at other values on an H100.

use super::Contraction;
use crate::schedule::fold::GRANULE;
use crate::sizes::{div_ceil, planned_size, round_up};
use crate::stages::Stages;
use std::fmt;
use tenon_index::extent_of;

/// The cycles that a load from the device's memory takes.
pub const LATENCY_CYCLES: f64 = 600.0;
/// The registers of a multiprocessor, which bound how many workgroups it holds at once.
const PROCESSOR_REGISTERS: i64 = 65536;
/// The cycles that another launch costs: a few microseconds.
const LAUNCH_CYCLES: f64 = 4000.0;
/// The partial sums that a multiprocessor writes and reads again in a cycle.
const PARTIAL_SUMS_PER_CYCLE: f64 = 2.0;
/// Of two things that go on at once, this share of the shorter is not hidden by the longer.
const UNHIDDEN_SHARE: f64 = 0.25;
/// A multiprocessor has about this many times the workgroup memory that one kernel may take.
const PROCESSOR_SHARED_RATIO: i64 = 2;
/// The most workgroups that it holds at once.
const MAX_RESIDENT_WORKGROUPS: i64 = 16;
/// The bytes that it moves in a cycle: to or from workgroup memory, and from the device's cache.
pub const SHARED_BYTES_PER_CYCLE: f64 = 128.0;
pub const CACHED_BYTES_PER_CYCLE: f64 = 40.0;
/// The results that it stores in a cycle.
pub const RESULTS_PER_CYCLE: f64 = 20.0;
/// The cycles at the start of a step, from the barrier to the first operands.
pub const BARRIER_CYCLES: f64 = 80.0;

/// The sizes that a contraction is planned for, with a guess for each that is dynamic.
#[derive(Clone, Copy)]
pub struct Problem {
    pub batch: i64,
    pub rows: i64,
    pub columns: i64,
    pub depth: i64,
    /// Whether the depth may be cut into parts.
    can_split: bool,
    processors: i64,
}

impl Problem {
    pub fn new(s: &Stages, contraction: &Contraction) -> Self {
        let [rows, columns] = contraction.sizes().each_ref().map(planned_size);
        Self {
            batch: extent_of(&contraction.product.batch).estimate(),
            rows,
            columns,
            depth: planned_size(&contraction.fold.len),
            can_split: contraction.fold.monoid.is_some(),
            processors: s.gpu.processors,
        }
    }

    /// What the table of tilings calls all products of about these sizes, on this `arithmetic`.
    pub fn class(&self, arithmetic: impl fmt::Display) -> String {
        let [batch, rows, columns, depth] =
            [self.batch, self.rows, self.columns, self.depth].map(round_up);
        format!("{arithmetic} {batch}x{rows}x{columns}x{depth}")
    }

    /// The numbers of parts to try: powers of two and three times such, up to `max_parts`, which
    /// leave each part a depth of `min_depth` or more.
    pub fn splits(&self, min_depth: i64, max_parts: i64) -> impl Iterator<Item = i64> + use<> {
        let most = if self.can_split {
            (self.depth / min_depth).clamp(1, max_parts)
        } else {
            1
        };
        let counts = (0..=most.ilog2()).flat_map(|log| [1 << log, 3 << log]);
        counts.filter(move |&parts| parts <= most)
    }

    /// The depth that one workgroup takes.
    pub fn part_depth(&self, parts: i64) -> i64 {
        (div_ceil(self.depth, parts * GRANULE) * GRANULE).min(self.depth)
    }

    /// The tiles that the busiest multiprocessor gets.
    pub fn tiles_per_processor(&self, tile: [i64; 2], parts: i64) -> f64 {
        let down = div_ceil(self.rows, tile[0]);
        let across = div_ceil(self.columns, tile[1]);
        let parts = div_ceil(self.depth, self.part_depth(parts));
        (float_product([self.batch, parts, down, across]) / self.processors as f64).ceil()
    }

    /// The cycles for adding up so many parts of each sum.
    pub fn joining_cycles(&self, parts: i64) -> f64 {
        if parts == 1 {
            return 0.0;
        }
        let partial_sums = float_product([self.batch, self.rows, self.columns, parts]);
        LAUNCH_CYCLES + partial_sums / PARTIAL_SUMS_PER_CYCLE / self.processors as f64
    }
}

/// In floats, since the product of guessed sizes may overflow.
fn float_product(counts: [i64; 4]) -> f64 {
    counts.map(|count| count as f64).iter().product()
}

/// The cycles of several things that go on at once.
pub fn overlapped(cycles: &[f64]) -> f64 {
    let longest = cycles.iter().copied().fold(0.0, f64::max);
    longest + UNHIDDEN_SHARE * (cycles.iter().sum::<f64>() - longest)
}

/// How many workgroups a multiprocessor holds at once, if each takes so many `registers` and
/// `shared_bytes`.
pub fn resident(s: &Stages, registers: i64, shared_bytes: i64) -> f64 {
    let by_memory = PROCESSOR_SHARED_RATIO * s.gpu.shared_bytes / shared_bytes;
    let fitting = by_memory.min(PROCESSOR_REGISTERS / registers);
    fitting.clamp(1, MAX_RESIDENT_WORKGROUPS) as f64
}

/// The cycles of the busiest multiprocessor.
#[derive(Clone, Copy)]
pub struct Estimate {
    pub busy: f64,
    pub waiting: f64,
    pub joining: f64,
}

impl Estimate {
    pub fn cycles(&self) -> f64 {
        overlapped(&[self.busy, self.waiting]) + self.joining
    }
}

impl fmt::Display for Estimate {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self {
            busy,
            waiting,
            joining,
        } = self;
        let cycles = self.cycles();
        write!(
            out,
            "{cycles:.0} cycles (busy {busy:.0}, waiting {waiting:.0}, joining {joining:.0})"
        )
    }
}

/// The end of a plan's text, which says whether the depth is split.
pub fn write_parts(out: &mut fmt::Formatter, parts: i64) -> fmt::Result {
    match parts {
        1 => Ok(()),
        _ => write!(out, ", the depth in {parts} parts"),
    }
}
