//! The search for a contraction's [`Tiling`] on plain arithmetic. Every one that fits the device's
//! threads, registers and workgroup memory is [estimated](super::estimate), and the cheapest wins.

use super::Contraction;
use super::choice::Choice;
use super::estimate::{
    BARRIER_CYCLES, CACHED_BYTES_PER_CYCLE, Estimate, LATENCY_CYCLES, Problem, RESULTS_PER_CYCLE,
    SHARED_BYTES_PER_CYCLE, overlapped, resident,
};
use super::tiling::{RUN, Tiling};
use crate::schedule::matrices::MAX_REGISTERS;
use crate::sizes::{MIN_THREADS, div_ceil, round_up};
use crate::stages::Stages;
use tenon_codegen::formula::{LONGEST_RUN, Term};

/// The rows or columns that a tile may have. A larger one would not fit its threads' registers.
const TILE_SIDES: [i64; 5] = [8, 16, 32, 64, 128];
/// A thread's results, the best first: a larger tile uses each load more often.
const THREAD_TILES: [[i64; 2]; 6] = [[8, 8], [8, 4], [4, 8], [4, 4], [2, 2], [1, 2]];
/// Few results and a long depth want many.
const SLICES: [i64; 5] = [1, 2, 4, 8, 16];
/// The depths that a slice may take of a slab.
const SLICE_DEPTHS: [i64; 5] = [32, 16, 8, 4, 2];
/// The most multiplications of a thread between two barriers.
const MAX_PRODUCTS_PER_STEP: i64 = 1024;
/// The most words of accumulators in a thread, and of loads that it has in flight.
const MAX_ACCUMULATOR_WORDS: i64 = 64;
const MAX_FETCHED_WORDS: i64 = 32;
/// A shallower part would spend more on writing its partial sums than on computing them.
const MIN_PART_DEPTH: i64 = 64;
/// Enough for a single tile to fill the largest device.
const MAX_PARTS: i64 = 512;
/// The registers of a thread for the address and the guards of each load, as many as a padded
/// convolution takes; and for counters.
const ACCESS_REGISTERS: i64 = 6;
const OTHER_REGISTERS: i64 = 32;

/// The instructions of single threads that a multiprocessor does in a cycle, and the cycles from one
/// to the next within a thread.
const OPERATIONS_PER_CYCLE: f64 = 128.0;
const CYCLES_PER_OPERATION: f64 = 1.5;
/// The instructions for staging one access, for the divisions in its address if it has any, and for
/// a thread's turn of the loop.
const ACCESS_OPERATIONS: i64 = 20;
const DIVISION_OPERATIONS: i64 = 20;
const STEP_OPERATIONS: i64 = 20;
/// Workgroup memory serves a word to so many threads at once: see [`Tiling::row_team`].
const THREADS_PER_LOADED_WORD: f64 = 2.0;
const WORD_BYTES: f64 = 4.0;

/// There is none if not even the smallest tile fits.
pub fn choose(s: &Stages, contraction: &Contraction, problem: Problem) -> Option<Choice<Tiling>> {
    let model = Model {
        s,
        contraction,
        problem,
    };
    let mut plans = Vec::new();
    for tiling in shapes().filter(|tiling| model.fits(tiling)) {
        let splits = problem.splits(MIN_PART_DEPTH.max(tiling.slab_depth), MAX_PARTS);
        plans.extend(splits.map(|parts| Tiling { parts, ..tiling }));
    }
    plans.retain(|plan| model.registers(plan) <= MAX_REGISTERS);
    let class = problem.class(s.f.ty(contraction.fold.inits[0]));
    Choice::among(s, class, plans, |tiling| model.estimate(tiling))
}

/// All tilings of the whole depth.
fn shapes() -> impl Iterator<Item = Tiling> {
    let tiles = TILE_SIDES.map(|rows| TILE_SIDES.map(|columns| [rows, columns]));
    tiles.into_iter().flatten().flat_map(|tile| {
        THREAD_TILES.into_iter().flat_map(move |thread_tile| {
            SLICES.into_iter().flat_map(move |slices| {
                SLICE_DEPTHS.map(|depth| Tiling {
                    slices,
                    ..Tiling::new(tile, thread_tile, slices * depth)
                })
            })
        })
    })
}

/// What the resources and the time of a tiling depend on.
struct Model<'a> {
    s: &'a Stages,
    contraction: &'a Contraction,
    problem: Problem,
}

impl Model<'_> {
    fn fits(&self, tiling: &Tiling) -> bool {
        let fold = &self.contraction.fold;
        let commutes = fold.monoid.as_ref().is_some_and(|it| it.combiner.commutes);
        let results = tiling.thread_results();
        let max_slices = if commutes { results } else { 1 };
        // Operands of very many terms still get a tiling, if only with the shallowest slabs.
        let is_shallowest = tiling.slab_depth == SLICE_DEPTHS[SLICE_DEPTHS.len() - 1];
        (MIN_THREADS..=self.s.threads()).contains(&tiling.threads())
            && tiling.slices <= max_slices
            && (tiling.slices == 1 || tiling.slab_depth >= RUN * tiling.slices)
            && tiling.slab_depth <= round_up(self.problem.depth).max(2)
            && tiling.slab_depth / tiling.slices * results <= MAX_PRODUCTS_PER_STEP
            && results * self.words(&fold.inits) <= MAX_ACCUMULATOR_WORDS
            && (is_shallowest || self.fetched_words(tiling) <= MAX_FETCHED_WORDS)
            && tiling.shared_bytes(&self.s.f, self.contraction) <= self.s.gpu.shared_bytes
    }

    /// The registers that some terms take.
    fn words(&self, terms: &[Term]) -> i64 {
        let words = |&term| div_ceil(self.s.f.ty(term).bytes() as i64, 4);
        terms.iter().map(words).sum()
    }

    /// A thread's share of both slabs.
    fn fetched_words(&self, tiling: &Tiling) -> i64 {
        let share = |side: usize| {
            let elements = div_ceil(tiling.tile[side] * tiling.slab_depth, tiling.threads());
            elements * self.words(&self.contraction.operands[side].terms)
        };
        share(0) + share(1)
    }

    fn registers(&self, tiling: &Tiling) -> i64 {
        let sums = tiling.thread_results() * self.words(&self.contraction.fold.inits);
        // A long sum has a total beside each accumulator.
        let is_long = self.problem.part_depth(tiling.parts) / tiling.slices > LONGEST_RUN;
        let totals = if is_long { sums } else { 0 };
        let operand = |side: usize| {
            // A run of depths, or one depth while the next is loaded.
            let is_along_depth = tiling.is_staged_along_depth(self.contraction, side);
            let depths = if is_along_depth { RUN } else { 2 };
            let accesses = div_ceil(self.accesses(tiling, side), tiling.threads());
            depths * tiling.thread_tile[side] + ACCESS_REGISTERS * accesses
        };
        sums + totals + operand(0) + operand(1) + self.fetched_words(tiling) + OTHER_REGISTERS
    }

    /// The loads of all threads that stage one operand's slab.
    fn accesses(&self, tiling: &Tiling, side: usize) -> i64 {
        tiling.tile[side] * tiling.slab_depth / self.contraction.operands[side].width
    }

    /// The words that a workgroup loads from its own memory in one step.
    fn loaded_words(tiling: &Tiling) -> f64 {
        let lines = tiling.thread_tile[0] + tiling.thread_tile[1];
        (tiling.slice_threads() * lines * tiling.slab_depth) as f64
    }

    /// The instructions of all its threads in one step.
    fn step_operations(&self, tiling: &Tiling) -> f64 {
        let products = tiling.tile[0] * tiling.tile[1] * tiling.slab_depth;
        let staging = |side: usize| {
            let divides = self.contraction.operands[side].divides;
            self.accesses(tiling, side)
                * (ACCESS_OPERATIONS + i64::from(divides) * DIVISION_OPERATIONS)
        };
        let others = staging(0) + staging(1) + STEP_OPERATIONS * tiling.threads();
        (products + others) as f64 + Self::loaded_words(tiling) / RUN as f64
    }

    /// The cycles that one step keeps a multiprocessor busy.
    fn step_cycles(&self, tiling: &Tiling) -> f64 {
        let staged = ((tiling.tile[0] + tiling.tile[1]) * tiling.slab_depth) as f64;
        let loaded = Self::loaded_words(tiling) / THREADS_PER_LOADED_WORD;
        overlapped(&[
            self.step_operations(tiling) / OPERATIONS_PER_CYCLE,
            WORD_BYTES * (loaded + staged) / SHARED_BYTES_PER_CYCLE,
            WORD_BYTES * staged / CACHED_BYTES_PER_CYCLE,
        ])
    }

    fn estimate(&self, tiling: &Tiling) -> Estimate {
        let problem = &self.problem;
        let tiles = problem.tiles_per_processor(tiling.tile, tiling.parts);
        let steps = div_ceil(problem.part_depth(tiling.parts), tiling.slab_depth) as f64;
        // The slices' sums are written once and read once.
        let meeting = 2.0 * WORD_BYTES * tiling.meeting_len() as f64 / SHARED_BYTES_PER_CYCLE;
        let storing = (tiling.tile[0] * tiling.tile[1]) as f64 / RESULTS_PER_CYCLE;

        let registers = tiling.threads() * self.registers(tiling);
        let shared_bytes = tiling.shared_bytes(&self.s.f, self.contraction);
        let rounds = (tiles / resident(self.s, registers, shared_bytes)).ceil();
        let thread_operations = self.step_operations(tiling) / tiling.threads() as f64;
        let step_latency =
            (BARRIER_CYCLES + CYCLES_PER_OPERATION * thread_operations).max(LATENCY_CYCLES);

        Estimate {
            busy: tiles * (steps * self.step_cycles(tiling) + meeting + storing),
            // The first loads and the epilogue's wait for memory too.
            waiting: rounds * (2.0 * LATENCY_CYCLES + steps * step_latency),
            joining: problem.joining_cycles(tiling.parts),
        }
    }
}
