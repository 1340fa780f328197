//! Choosing the tiles for tensor cores, by an estimate of the time that each choice takes.

use super::staging::{Factor, RUN, slot_len};
use super::{FRAGMENT, SUBGROUP};
use crate::schedule::contraction::Contraction;
use crate::schedule::contraction::tiling::{LATENCY, LAUNCH, PARTIALS};
use crate::sizes::div_ceil;
use crate::stages::Stages;
use tenon_codegen::emit::SumLoop;
use tenon_index::{Index, extent_of};

/// What a multiprocessor does in a cycle: products on tensor cores, and other operations of one
/// thread.
const PRODUCTS: f64 = 1024.0;
const OPERATIONS: f64 = 64.0;
/// The elements that it moves in a cycle: to or from workgroup memory, and from the device's cache.
const NEAR: f64 = 64.0;
const FAR: f64 = 20.0;
/// The cycles at the start of a step, from the barrier to the first fragments.
const PAUSE: f64 = 80.0;
/// The cycles until the last copy of a slab has arrived, while all multiprocessors copy.
const ARRIVAL: f64 = 2.5 * LATENCY;
/// A thread has 255 registers. The rest is room for error in the estimate.
const MOST_REGISTERS: i64 = 232;
/// An instruction adds a whole fragment's products to a sum at once. It may truncate, which is as
/// bad as rounding twice.
const TERMS_PER_FRAGMENT: i64 = 2;

#[derive(Clone, Copy, Debug)]
pub struct Blocking {
    /// The subgroups along the rows and the columns, 4 or 8 in all: a multiprocessor has four sets
    /// of tensor cores.
    pub subgroups: [i64; 2],
    /// A subgroup's rows and columns.
    pub each: [i64; 2],
    /// The depth of a slab.
    pub depth: i64,
    /// The slabs of each operand that workgroup memory holds.
    pub slots: i64,
    /// Into how many parts the whole depth is split.
    pub parts: i64,
    /// Whether a long depth is added up in runs, which takes a second register for each sum.
    pub sums_in_runs: bool,
}

/// What the estimates need of a contraction.
struct Problem<'a> {
    s: &'a Stages,
    own: &'a Contraction,
    /// For each operand, the elements of a load to registers; or `None` if it is copied
    /// asynchronously.
    widths: [Option<i64>; 2],
    batch: i64,
    sizes: [i64; 2],
    depth: i64,
}

impl Blocking {
    pub fn choose(
        s: &Stages,
        own: &Contraction,
        factors: &[Factor; 2],
        sums_in_runs: bool,
    ) -> Option<Self> {
        // A dynamic size is more likely to be large than small.
        let guess = |size: Index| {
            size.as_constant()
                .unwrap_or_else(|| size.estimate().max(256))
        };
        let widths = [0, 1].map(|side| {
            factors[side]
                .source
                .is_none()
                .then_some(own.operands[side].width)
        });
        let (sizes, depth) = (own.sizes().map(guess), guess(own.fold.len.clone()));
        let p = Problem {
            s,
            own,
            widths,
            batch: extent_of(&own.batch).estimate(),
            sizes,
            depth,
        };
        let most_parts = if own.fold.monoid.is_some() {
            (depth / 256).max(1)
        } else {
            1
        };
        // Values that pass through registers arrive within one step, so they have no use for a
        // longer ring.
        let most_slots = if widths == [None; 2] { 4 } else { 2 };

        let mut choices = Vec::new();
        for subgroups in [[2, 2], [1, 4], [4, 1], [2, 4], [4, 2]] {
            for each in [16, 32, 64]
                .into_iter()
                .flat_map(|rows| [16, 32, 64].map(|columns| [rows, columns]))
            {
                for (depth, slots) in [16, 32, 64]
                    .into_iter()
                    .flat_map(|depth| (2..=most_slots).map(move |n| (depth, n)))
                {
                    let parts = (0..8)
                        .map(|log| 1 << log)
                        .take_while(|&parts| parts <= most_parts);
                    choices.extend(parts.map(|parts| Self {
                        subgroups,
                        each,
                        depth,
                        slots,
                        parts,
                        sums_in_runs,
                    }));
                }
            }
        }
        choices.retain(|own| {
            own.threads() <= s.gpu.workgroup_threads
                && own.shared_bytes(&p) <= s.gpu.shared_bytes
                && own.registers(&p) <= MOST_REGISTERS
                && own.slots - 1 <= own.steps(&p).max(1)
        });
        choices
            .into_iter()
            .min_by(|x, y| x.cycles(&p).total_cmp(&y.cycles(&p)))
    }

    /// A workgroup's rows and columns.
    pub fn sides(&self) -> [i64; 2] {
        [0, 1].map(|side| self.subgroups[side] * self.each[side])
    }

    pub fn threads(&self) -> i64 {
        self.subgroups[0] * self.subgroups[1] * SUBGROUP
    }

    /// The loop over a depth of `len`.
    pub fn steps_as_loop(&self, len: &Index) -> SumLoop {
        SumLoop {
            steps: len.div_ceil(self.depth),
            terms_per_step: self.depth / FRAGMENT * TERMS_PER_FRAGMENT,
        }
    }

    fn steps(&self, p: &Problem) -> i64 {
        div_ceil(div_ceil(p.depth, self.parts), self.depth)
    }

    fn shared_bytes(&self, p: &Problem) -> i64 {
        (0..2)
            .map(|side| {
                2 * self.slots * slot_len([self.sides()[side], self.depth], &p.own.operands[side])
            })
            .sum()
    }

    fn registers(&self, p: &Problem) -> i64 {
        // Two for each address, and one for each element that is on its way.
        let staging = |side: usize| {
            let elements = div_ceil(self.sides()[side] * self.depth, self.threads());
            p.widths[side].map_or(2 * div_ceil(elements, RUN), |width| {
                elements + 2 * div_ceil(elements, width)
            })
        };
        // The fragments of two depths, so that one loads while the other is multiplied.
        let fragments = (self.each[0] + self.each[1]) / 2;
        let has_totals = self.sums_in_runs
            && !self
                .steps_as_loop(&p.own.fold.len.div_ceil(self.parts))
                .is_short();
        let sums = self.each[0] * self.each[1] / SUBGROUP * if has_totals { 2 } else { 1 };
        sums + fragments + staging(0) + staging(1) + 20
    }

    fn cycles(&self, p: &Problem) -> f64 {
        let (sides, processors, steps) = (
            self.sides(),
            p.s.gpu.processors as f64,
            self.steps(p) as f64,
        );
        let tiles = [
            p.batch,
            self.parts,
            div_ceil(p.sizes[0], sides[0]),
            div_ceil(p.sizes[1], sides[1]),
        ];
        let turns = (tiles.map(|count| count as f64).iter().product::<f64>() / processors).ceil();

        let staged = sides.map(|side| (side * self.depth) as f64);
        let loaded =
            (self.threads() / SUBGROUP * (self.each[0] + self.each[1]) * self.depth) as f64;
        // An access takes about six operations, and an element in a register two more.
        let moving = |side: usize| {
            staged[side] * p.widths[side].map_or(6.0 / RUN as f64, |width| 6.0 / width as f64 + 2.0)
        };
        let units = [
            staged[0] * sides[1] as f64 / PRODUCTS,
            (loaded + staged[0] + staged[1]) / NEAR,
            (staged[0] + staged[1]) / FAR,
            (moving(0) + moving(1)) / OPERATIONS,
        ];
        // The units work at once, but none hides the others entirely.
        let step = 0.75 * units.into_iter().fold(0.0, f64::max) + 0.25 * units.iter().sum::<f64>();
        let busy = turns * (steps * step + (sides[0] * sides[1]) as f64 / FAR);

        // A multiprocessor has 64K registers, and about twice the workgroup memory that one kernel
        // may take.
        let fitting = [
            65536 / (self.threads() * self.registers(p)),
            2 * p.s.gpu.shared_bytes / self.shared_bytes(p),
        ];
        let rounds = (turns / fitting[0].min(fitting[1]).max(1) as f64).ceil();
        let waiting =
            rounds * (LATENCY + steps * (PAUSE + step).max(ARRIVAL / (self.slots - 1) as f64));
        let partials = [p.batch, p.sizes[0], p.sizes[1], self.parts]
            .map(|count| count as f64)
            .iter()
            .product::<f64>();
        let joining = if self.parts > 1 {
            LAUNCH + partials / PARTIALS / processors
        } else {
            0.0
        };
        busy.max(waiting) + 0.25 * busy.min(waiting) + joining
    }
}
