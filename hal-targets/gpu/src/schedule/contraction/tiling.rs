//! Choosing the tiles of a contraction, by an estimate of the time that each choice takes.

use super::Contraction;
use crate::sizes::{div_ceil, round_up};
use crate::stages::Stages;
use tenon_codegen::formula::{Formula, LONGEST_RUN};
use tenon_index::{Index, extent_of};

/// Multiplications and additions that a multiprocessor does in a cycle.
const LANES: f64 = 128.0;
/// With fewer threads than this it does fewer, in proportion.
const SATURATING: f64 = 256.0;
/// Cycles for a load from memory, and for a launch.
pub const LATENCY: f64 = 600.0;
pub const LAUNCH: f64 = 4000.0;
/// Results that a multiprocessor writes and reads again in a cycle.
pub const PARTIALS: f64 = 2.0;
/// The most words of accumulators in a thread: half of the registers that leave room for 512
/// threads.
const ACCUMULATORS: i64 = 64;
/// A thread's rows and columns come in runs of this many, each one load from workgroup memory.
const RUN: i64 = 4;
/// Added to the rows of an array in workgroup memory. It spreads a column over the banks, and keeps
/// runs aligned.
pub const PADDING: i64 = 4;

#[derive(Clone, Copy, Debug)]
pub struct Tiling {
    /// A workgroup's rows and columns.
    pub sides: [i64; 2],
    /// A thread's rows and columns.
    pub each: [i64; 2],
    /// The depth of what is staged at once.
    pub depth: i64,
    /// Into how many parts the whole depth is split.
    pub parts: i64,
}

impl Tiling {
    /// There is none if not even the smallest fits the workgroup memory.
    pub fn choose(s: &Stages, own: &Contraction) -> Option<Self> {
        let words: i64 = own
            .fold
            .inits
            .iter()
            .map(|&init| div_ceil(s.f.ty(init).bytes() as i64, 4))
            .sum();

        // A dynamic size is more likely to be large than small.
        let [rows, columns] = own.sizes().map(|size| {
            size.as_constant()
                .unwrap_or_else(|| size.estimate().max(256))
        });
        let depth = own
            .fold
            .len
            .as_constant()
            .unwrap_or_else(|| own.fold.len.estimate().max(256));
        let most_parts = if own.fold.monoid.is_some() {
            depth / 128
        } else {
            1
        };

        let mut choices = Vec::new();
        for sides in [8, 16, 32, 64, 128]
            .into_iter()
            .flat_map(|rows| [8, 16, 32, 64, 128].map(|columns| [rows, columns]))
        {
            let results = sides[0] * sides[1];
            let area = results / (results / 8).clamp(32, s.threads());
            let across = 1 << area.ilog2().div_ceil(2);
            let each = [area / across, across];
            let fits = |&step: &i64| {
                let staged = Self {
                    sides,
                    each,
                    depth: step,
                    parts: 1,
                }
                .shared_bytes(&s.f, own);
                staged <= s.gpu.shared_bytes && step * area <= 512 && step <= round_up(depth).max(2)
            };
            let Some(step) = [32, 16, 8, 4, 2]
                .into_iter()
                .find(fits)
                .filter(|_| area * words <= ACCUMULATORS)
            else {
                continue;
            };
            let parts = (0..10)
                .map(|log| 1 << log)
                .take_while(|&parts| parts <= most_parts.max(1));
            choices.extend(parts.map(|parts| Self {
                sides,
                each,
                depth: step,
                parts,
            }));
        }
        let work = [extent_of(&own.batch).estimate(), rows, columns, depth];
        choices
            .into_iter()
            .min_by(|x, y| x.cycles(s, work).total_cmp(&y.cycles(s, work)))
    }

    pub fn threads(&self) -> i64 {
        self.sides[0] / self.each[0] * self.sides[1] / self.each[1]
    }

    /// The workgroup memory for both halves of both operands.
    pub fn shared_bytes(&self, f: &Formula, own: &Contraction) -> i64 {
        let bytes = |side: usize| {
            own.operands[side]
                .terms
                .iter()
                .map(|&term| f.ty(term).bytes() as i64)
                .sum::<i64>()
        };
        (0..2)
            .map(|side| {
                (2 * self.depth * (self.sides[side] + PADDING) * bytes(side) + 15) / 16 * 16
            })
            .sum()
    }

    /// The place in the tile of a thread's row or column number `at`.
    pub fn offset(&self, thread: &Index, side: usize, at: &Index) -> Index {
        let threads: [Index; 2] = thread.div_mod(self.sides[1] / self.each[1]).into();
        let run = RUN.min(self.each[side]);
        let (number, within) = at.div_mod(run);
        (number * (self.sides[side] / self.each[side]) + &threads[side]) * run + within
    }

    /// The places of all of a thread's rows or columns.
    pub fn offsets(&self, thread: &Index, side: usize) -> Vec<Index> {
        (0..self.each[side])
            .map(|at| self.offset(thread, side, &at.into()))
            .collect()
    }

    fn cycles(&self, s: &Stages, [batch, rows, columns, depth]: [i64; 4]) -> f64 {
        let tiles = [
            batch,
            self.parts,
            div_ceil(rows, self.sides[0]),
            div_ceil(columns, self.sides[1]),
        ];
        let turns = (tiles.map(|count| count as f64).iter().product::<f64>()
            / s.gpu.processors as f64)
            .ceil();
        let steps = div_ceil(div_ceil(depth, self.parts), self.depth) as f64;
        let ([m, n], [own_m, own_n]) = (
            self.sides.map(|side| side as f64),
            self.each.map(|side| side as f64),
        );
        // A word from workgroup memory costs about two operations, and one that is staged there
        // sixteen.
        let operations = m * n * (1.0 + 2.0 * (own_m + own_n) / (own_m * own_n)) + 16.0 * (m + n);
        // A long sum has a total beside each accumulator.
        let sums = self.each[0]
            * self.each[1]
            * if div_ceil(depth, self.parts) > LONGEST_RUN {
                2
            } else {
                1
            };
        let resident = (65536 / (self.threads() * (sums + 64))).clamp(1, 8) as f64;
        let share = (turns.min(resident) * self.threads() as f64 / SATURATING).min(1.0);
        let busy = turns * steps * self.depth as f64 * operations / (LANES * share);
        let waiting = (turns / resident).ceil() * (steps + 1.0) * LATENCY;
        let partials = [batch, rows, columns, self.parts]
            .map(|count| count as f64)
            .iter()
            .product::<f64>();
        let joining = if self.parts > 1 {
            LAUNCH + partials / PARTIALS / s.gpu.processors as f64
        } else {
            0.0
        };
        // Neither hides the other entirely.
        busy.max(waiting) + 0.25 * busy.min(waiting) + joining
    }
}
