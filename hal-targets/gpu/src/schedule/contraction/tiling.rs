//! The tiles of a contraction on plain arithmetic.
//!
//! A workgroup has a tile of results, and each of its threads a smaller one. Where the threads'
//! tiles cover the workgroup's several times over, each such cover is a *slice*, which takes a share
//! of every slab's depth:
//!
//! ```text
//! a tile of 16x32, with 4x4 in each thread:  32 threads cover it
//! 256 threads are 8 slices:                  each takes 16 of a slab's depth of 128
//! ```
//!
//! So a product with few results still has many threads with many loads in flight, and needs no
//! second launch to add up parts. `search` chooses among the tilings.

use super::Contraction;
use super::choice::Plan;
use super::estimate::write_parts;
use crate::sizes::div_ceil;
use crate::thread::Team;
use std::fmt;
use tenon_codegen::formula::{Formula, Term};
use tenon_index::Index;

/// A thread's rows, columns and steps of depth come in runs of this many, each one load from
/// workgroup memory.
pub const RUN: i64 = 4;
/// Added between the rows of an array in workgroup memory. It spreads a column over the banks, and
/// keeps runs aligned.
const PADDING: i64 = 4;
/// A thread with more results has no registers to spare for runs of depth, and uses each staged
/// element so often that turning the slab costs little.
const MAX_RESULTS_ALONG_DEPTH: i64 = 32;

/// How a contraction is shared out. Each pair is rows and columns.
#[derive(Clone, Copy, Debug)]
pub struct Tiling {
    /// A workgroup's results.
    pub tile: [i64; 2],
    /// A thread's results.
    pub thread_tile: [i64; 2],
    /// The depth of what is staged at once.
    pub slab_depth: i64,
    /// Among how many slices that depth is shared.
    pub slices: i64,
    /// Into how many parts the whole depth is split.
    pub parts: i64,
}

impl Tiling {
    /// One slice, and the whole depth.
    pub fn new(tile: [i64; 2], thread_tile: [i64; 2], slab_depth: i64) -> Self {
        Self {
            tile,
            thread_tile,
            slab_depth,
            slices: 1,
            parts: 1,
        }
    }

    /// The threads along the rows or along the columns.
    pub fn threads_along(&self, side: usize) -> i64 {
        self.tile[side] / self.thread_tile[side]
    }

    pub fn slice_threads(&self) -> i64 {
        self.threads_along(0) * self.threads_along(1)
    }

    pub fn threads(&self) -> i64 {
        self.slices * self.slice_threads()
    }

    pub fn thread_results(&self) -> i64 {
        self.thread_tile[0] * self.thread_tile[1]
    }

    /// The threads that have the same rows. Those of two rows take turns, since NVIDIA's workgroup
    /// memory serves a wide load in half the time if pairs of near threads ask for the same address.
    pub fn row_team(&self) -> Team {
        let is_paired = self.thread_tile[0] > 1 && self.threads_along(0) > 1;
        Team {
            size: self.threads_along(1),
            stride: if is_paired { 2 } else { 1 },
        }
    }

    /// A thread's slice.
    pub fn slice(&self, thread: &Index) -> Index {
        thread.div_mod(self.slice_threads()).0
    }

    fn run_len(&self, side: usize) -> i64 {
        RUN.min(self.thread_tile[side])
    }

    /// The place in the tile of a thread's row or column `number`. Threads take runs in turn, so
    /// neighbours read neighbouring words: with 16 threads across, the first has the columns 0 to 3
    /// and 64 to 67.
    pub fn offset(&self, thread: &Index, side: usize, number: &Index) -> Index {
        let in_slice = thread.div_mod(self.slice_threads()).1;
        let thread_place: [Index; 2] = self.row_team().place_of(&in_slice).into();
        let (run, within_run) = number.div_mod(self.run_len(side));
        (run * self.threads_along(side) + &thread_place[side]) * self.run_len(side) + within_run
    }

    /// The places of all of a thread's rows or columns.
    pub fn offsets(&self, thread: &Index, side: usize) -> Vec<Index> {
        (0..self.thread_tile[side])
            .map(|number| self.offset(thread, side, &number.into()))
            .collect()
    }

    /// How far apart two rows of an array are, if each holds the tile's rows or columns.
    pub fn pitch(&self, side: usize) -> i64 {
        self.tile[side] + PADDING
    }

    /// Whether an operand's slab runs along the depth in workgroup memory. It keeps the way of its
    /// source, if a thread has whole runs of depth to load from it.
    pub fn is_staged_along_depth(&self, contraction: &Contraction, side: usize) -> bool {
        contraction.operands[side].runs_along_depth
            && self.slab_depth >= RUN * self.slices
            && self.thread_results() <= MAX_RESULTS_ALONG_DEPTH
    }

    /// Where an element of a slab is, by its row or column and its depth.
    pub fn address(&self, contraction: &Contraction, side: usize, place: [Index; 2]) -> Index {
        let [line, depth] = place;
        if self.is_staged_along_depth(contraction, side) {
            // The lines of neighbouring threads start in neighbouring banks.
            line.div_mod(self.run_len(side)).0 * PADDING + line * self.slab_depth + depth
        } else {
            depth * self.pitch(side) + line
        }
    }

    /// The elements that a slab takes.
    pub fn slab_len(&self, contraction: &Contraction, side: usize) -> i64 {
        if self.is_staged_along_depth(contraction, side) {
            self.tile[side] / self.run_len(side) * PADDING + self.tile[side] * self.slab_depth
        } else {
            self.slab_depth * self.pitch(side)
        }
    }

    /// The elements of an array in which the slices meet, if there are several.
    pub fn meeting_len(&self) -> i64 {
        match self.slices {
            1 => 0,
            slices => slices * self.tile[0] * self.pitch(1),
        }
    }

    /// The workgroup memory for two slabs of each operand, and for the sums of the slices.
    pub fn shared_bytes(&self, f: &Formula, contraction: &Contraction) -> i64 {
        let bytes = |terms: &[Term], len: i64| -> i64 {
            let array = |&term| div_ceil(len * f.ty(term).bytes() as i64, 16) * 16;
            terms.iter().map(array).sum()
        };
        let slabs = |side: usize| {
            let len = 2 * self.slab_len(contraction, side);
            bytes(&contraction.operands[side].terms, len)
        };
        slabs(0) + slabs(1) + bytes(&contraction.fold.inits, self.meeting_len())
    }
}

impl Plan for Tiling {
    fn outline(&self) -> ([i64; 2], i64) {
        (self.tile, self.parts)
    }
}

impl fmt::Display for Tiling {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let [rows, columns] = self.tile;
        let [thread_rows, thread_columns] = self.thread_tile;
        write!(
            out,
            "{rows}x{columns} a workgroup, {thread_rows}x{thread_columns} in each of {} threads, \
             slabs of depth {}",
            self.threads(),
            self.slab_depth
        )?;
        if self.slices > 1 {
            write!(out, " in {} slices", self.slices)?;
        }
        write_parts(out, self.parts)
    }
}
