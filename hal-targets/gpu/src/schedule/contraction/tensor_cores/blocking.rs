//! The tiles of a contraction on matrix instructions.
//!
//! A candidate is an arrangement of teams, a tile for each team, a depth of slabs, a length of the
//! ring, and a number of parts of the depth. Those that fit the device's threads, registers and
//! workgroup memory are [estimated](crate::schedule::contraction::estimate), and the cheapest wins.
//!
//! Tensor cores are so fast that feeding them is usually the limit. So the estimate of a step takes
//! the slowest of four units: the tensor cores, workgroup memory, the device's cache, and the plain
//! arithmetic that computes addresses.

use crate::schedule::contraction::Contraction;
use crate::schedule::contraction::choice::{Choice, Plan};
use crate::schedule::contraction::estimate::{
    BARRIER_CYCLES, CACHED_BYTES_PER_CYCLE, Estimate, LATENCY_CYCLES, Problem, RESULTS_PER_CYCLE,
    SHARED_BYTES_PER_CYCLE, overlapped, resident, write_parts,
};
use crate::schedule::matrices::{Factor, Fragments, MAX_REGISTERS, SUMS, exchange_bytes};
use crate::sizes::{USUAL_SUBGROUP, div_ceil};
use crate::stages::Stages;
use std::fmt;
use tenon_codegen::emit::SumLoop;
use tenon_index::Index;

/// The subgroups along the rows and the columns, 4 or 8 in all: a multiprocessor has four sets of
/// tensor cores.
const ARRANGEMENTS: [[i64; 2]; 5] = [[2, 2], [1, 4], [4, 1], [2, 4], [4, 2]];
/// A subgroup's rows or columns. At 64 by 64, the sums take half of its registers.
const SUBGROUP_SIDES: [i64; 3] = [16, 32, 64];
/// The bytes along the depth of a slab. The deepest is a cache line.
const SLAB_BYTES: [i64; 3] = [32, 64, 128];
/// The longest ring for asynchronous copies: three steps ahead hide their latency.
const MAX_ASYNC_SLOTS: i64 = 4;
/// Values that pass through registers arrive within one step, so they have no use for more slots.
const MIN_SLOTS: i64 = 2;
/// A shallower part would spend more on writing its partial sums than on computing them.
const MIN_PART_DEPTH: i64 = 256;
/// Enough for a single tile to fill a large device.
const MAX_PARTS: i64 = 128;
/// The registers for counters, sizes and the addresses of fragments.
const OTHER_REGISTERS: i64 = 20;
/// An instruction adds a whole fragment's products to a sum at once. It may truncate, which is as
/// bad as rounding twice.
const ROUNDINGS_PER_INSTRUCTION: i64 = 2;

/// What a multiprocessor does in a cycle: products of bytes on tensor cores, which take wider
/// elements more slowly in proportion; and other operations of one thread.
const BYTE_PRODUCTS_PER_CYCLE: f64 = 2048.0;
const OPERATIONS_PER_CYCLE: f64 = 64.0;
/// The operations for one access, and for each element that passes through a register.
const ACCESS_OPERATIONS: f64 = 6.0;
const REGISTER_OPERATIONS: f64 = 2.0;
/// The cycles until the last copy of a slab has arrived, while all multiprocessors copy.
const ARRIVAL_CYCLES: f64 = 2.5 * LATENCY_CYCLES;

/// How a contraction is shared out. Each pair is rows and columns.
#[derive(Clone, Copy, Debug)]
pub struct Blocking {
    /// The threads of a team.
    lanes: i64,
    /// A workgroup's teams.
    pub teams: [i64; 2],
    /// A team's results.
    pub team_tile: [i64; 2],
    pub slab_depth: i64,
    /// The slabs of each operand that workgroup memory holds.
    pub slots: i64,
    /// Into how many parts the whole depth is split.
    pub parts: i64,
    /// Whether a long depth is added up in runs, which takes a second register for each sum.
    pub sums_in_runs: bool,
}

impl Blocking {
    pub fn choose(
        s: &Stages,
        contraction: &Contraction,
        problem: Problem,
        fragments: &Fragments,
        factors: &[Factor; 2],
        sums_in_runs: bool,
    ) -> Option<Choice<Self>> {
        let model = Model {
            s,
            contraction,
            fragments,
            problem,
            factors,
        };
        let max_slots = if factors.iter().all(Factor::is_async) {
            MAX_ASYNC_SLOTS
        } else {
            MIN_SLOTS
        };

        let mut plans = Vec::new();
        for (teams, team_tile) in team_layouts(fragments.lanes()) {
            for slab_depth in SLAB_BYTES.map(|bytes| bytes / factors[0].bytes) {
                for slots in MIN_SLOTS..=max_slots {
                    let splits = model.problem.splits(MIN_PART_DEPTH, MAX_PARTS);
                    plans.extend(splits.map(|parts| Self {
                        lanes: fragments.lanes(),
                        teams,
                        team_tile,
                        slab_depth,
                        slots,
                        parts,
                        sums_in_runs,
                    }));
                }
            }
        }
        plans.retain(|plan| model.fits(plan));
        let class = model.problem.class(&fragments.instruction.name);
        Choice::among(s, class, plans, |plan| model.estimate(plan))
    }

    /// A workgroup's rows and columns.
    pub fn tile(&self) -> [i64; 2] {
        [0, 1].map(|side| self.teams[side] * self.team_tile[side])
    }

    /// The lines and the depth of one operand's slab.
    pub fn slab(&self, side: usize) -> [i64; 2] {
        [self.tile()[side], self.slab_depth]
    }

    fn team_count(&self) -> i64 {
        self.teams[0] * self.teams[1]
    }

    pub fn threads(&self) -> i64 {
        self.team_count() * self.lanes
    }

    /// The loop over the slabs of a `depth`.
    pub fn sum_loop(&self, fragments: &Fragments, depth: &Index) -> SumLoop {
        let roundings = match fragments.instruction.op {
            Some(_) => self.slab_depth / fragments.depth() * ROUNDINGS_PER_INSTRUCTION,
            None => self.slab_depth,
        };
        SumLoop {
            steps: depth.div_ceil(self.slab_depth),
            terms_per_step: roundings,
        }
    }
}

/// The teams of a workgroup, and the tile of each. Where an instruction has fewer lanes than a
/// usual subgroup, several teams divide that subgroup's tile.
fn team_layouts(lanes: i64) -> Vec<([i64; 2], [i64; 2])> {
    let teams_per_subgroup = (USUAL_SUBGROUP / lanes).max(1);
    let across = 1 << (teams_per_subgroup.ilog2() / 2);
    let down = teams_per_subgroup / across;
    let mut layouts = Vec::new();
    for subgroups in ARRANGEMENTS {
        let teams = [subgroups[0] * down, subgroups[1] * across];
        for rows in SUBGROUP_SIDES {
            layouts.extend(SUBGROUP_SIDES.map(|columns| (teams, [rows / down, columns / across])));
        }
    }
    layouts
}

impl Plan for Blocking {
    fn outline(&self) -> ([i64; 2], i64) {
        (self.tile(), self.parts)
    }
}

impl fmt::Display for Blocking {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let [rows, columns] = self.tile();
        let [team_rows, team_columns] = self.team_tile;
        write!(
            out,
            "{rows}x{columns} a workgroup, {team_rows}x{team_columns} in each of {} teams of {} \
             threads, a ring of {} slabs of depth {}",
            self.team_count(),
            self.lanes,
            self.slots,
            self.slab_depth
        )?;
        write_parts(out, self.parts)
    }
}

/// What the resources and the time of a blocking depend on.
struct Model<'a> {
    s: &'a Stages,
    contraction: &'a Contraction,
    fragments: &'a Fragments,
    problem: Problem,
    factors: &'a [Factor; 2],
}

impl Model<'_> {
    fn fits(&self, plan: &Blocking) -> bool {
        let has_whole_instructions = plan.slab_depth % self.fragments.depth() == 0
            && (0..2).all(|side| plan.team_tile[side] % self.fragments.size(side) == 0);
        let fills_ring = plan.slots - 1 <= self.steps(plan).max(1);
        has_whole_instructions
            && fills_ring
            && plan.threads() <= self.s.gpu.workgroup_threads
            && self.shared_bytes(plan) <= self.s.gpu.shared_bytes
            && self.registers(plan) <= MAX_REGISTERS
    }

    fn steps(&self, plan: &Blocking) -> i64 {
        div_ceil(self.problem.part_depth(plan.parts), plan.slab_depth)
    }

    fn shared_bytes(&self, plan: &Blocking) -> i64 {
        let ring_bytes = |side: usize| {
            let factor = &self.factors[side];
            plan.slots * factor.slot_len(plan.slab(side)) * factor.bytes
        };
        ring_bytes(0) + ring_bytes(1) + plan.team_count() * exchange_bytes(self.fragments)
    }

    /// The registers of one thread.
    fn registers(&self, plan: &Blocking) -> i64 {
        let staging = |side: usize| self.factors[side].registers(plan.slab(side), plan.threads());
        // Those of two depths, so that one loads while the other is multiplied.
        let fragment_words = |side: usize| {
            let instructions = plan.team_tile[side] / self.fragments.size(side);
            2 * instructions * self.fragments.words(side) as i64
        };
        let part_depth = self.contraction.fold.len.div_ceil(plan.parts);
        let has_totals =
            plan.sums_in_runs && !plan.sum_loop(self.fragments, &part_depth).is_short();
        let sums = plan.team_tile[0] * plan.team_tile[1] / plan.lanes;
        let totals = if has_totals { sums } else { 0 };

        let words = sums + totals + fragment_words(0) + fragment_words(1);
        let registers_per_word = self.fragments.instruction.types[SUMS].bytes() as i64 / 4;
        words * registers_per_word + staging(0) + staging(1) + OTHER_REGISTERS
    }

    /// The cycles that one step keeps a multiprocessor busy.
    fn step_cycles(&self, plan: &Blocking) -> f64 {
        let tile = plan.tile();
        let staged = tile.map(|side| (side * plan.slab_depth) as f64);
        let team_lines = plan.team_tile[0] + plan.team_tile[1];
        let loaded = (plan.team_count() * team_lines * plan.slab_depth) as f64;
        let copying = |side: usize| {
            let factor = &self.factors[side];
            let moving = if factor.is_async() {
                0.0
            } else {
                REGISTER_OPERATIONS
            };
            staged[side] * (ACCESS_OPERATIONS / factor.access_len() as f64 + moving)
        };
        let bytes = self.factors[0].bytes as f64;
        overlapped(&[
            bytes * staged[0] * tile[1] as f64 / BYTE_PRODUCTS_PER_CYCLE,
            bytes * (loaded + staged[0] + staged[1]) / SHARED_BYTES_PER_CYCLE,
            bytes * (staged[0] + staged[1]) / CACHED_BYTES_PER_CYCLE,
            (copying(0) + copying(1)) / OPERATIONS_PER_CYCLE,
        ])
    }

    fn estimate(&self, plan: &Blocking) -> Estimate {
        let tile = plan.tile();
        let tiles = self.problem.tiles_per_processor(tile, plan.parts);
        let steps = self.steps(plan) as f64;
        let step_cycles = self.step_cycles(plan);
        let storing_cycles = (tile[0] * tile[1]) as f64 / RESULTS_PER_CYCLE;

        let registers = plan.threads() * self.registers(plan);
        let rounds = (tiles / resident(self.s, registers, self.shared_bytes(plan))).ceil();
        // A longer ring spreads the wait for a slab over more steps.
        let step_latency =
            (BARRIER_CYCLES + step_cycles).max(ARRIVAL_CYCLES / (plan.slots - 1) as f64);

        Estimate {
            busy: tiles * (steps * step_cycles + storing_cycles),
            waiting: rounds * (LATENCY_CYCLES + steps * step_latency),
            joining: self.problem.joining_cycles(plan.parts),
        }
    }
}
