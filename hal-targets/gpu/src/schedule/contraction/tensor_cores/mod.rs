//! A contraction of narrow operands into wide sums, on one of the target's matrix instructions.
//!
//! Each team, which is a subgroup on real hardware, has a rectangle of the workgroup's tile.
//!
//! ```text
//! start the first slabs of both operands on their way to a ring of slots in workgroup memory
//! for each step of the depth:
//!   wait for its slabs, and for all threads
//!   start the slabs of a later step, to the slot that the last step read
//!   each team loads fragments from this step's slot, and multiplies them
//! ```
//!
//! The slot that is refilled is free, since every thread has passed this step's barrier and so has
//! finished the last step. Beyond the depth both slabs hold zeros, so every step is whole.
//!
//! `blocking` chooses the tile, and the pieces are in [`matrices`].

mod blocking;

use super::Contraction;
use super::epilogue::ThreadResults;
use super::versions::Versions;
use crate::schedule::fold::Reducing;
use crate::schedule::matrices::{self, Factor, Fragments, Left, Multiplier, Ring};
use crate::stages::{Grid, Stages};
use crate::thread::{Point, Workgroup, clamp};
use blocking::Blocking;
use tenon_codegen::emit::{Emitter, SumLoop};
use tenon_codegen::formula::{Formula, Rewrite, Term};
use tenon_index::{Index, point_at};
use tenon_ir::MatrixInstruction;
use tenon_mlir::{Type, Value};

/// Builds the contraction on the first matrix instruction that suits it, and says whether there is
/// one. One that takes its operands as they are goes before one that rounds them.
pub fn schedule(s: &mut Stages, job: &Reducing, whole: &Contraction) -> bool {
    let mut has_matching_types = false;
    for allowed in [None].into_iter().chain(s.rounding.operands.map(Some)) {
        for instruction in s.f.instructions.clone() {
            if allowed.is_some_and(|ty| ty != instruction.types[0]) {
                continue;
            }
            if matrices::operands(&mut s.f, whole, &instruction, allowed).is_none() {
                continue;
            }
            has_matching_types = true;
            match plan(s, whole, &instruction, allowed) {
                Ok((fragments, versions)) => {
                    s.explain("schedule", || {
                        format!("contraction on {}: {whole}", fragments.name())
                    });
                    versions.build(s, job, whole, |s, part, blocking| {
                        build(s, part, &fragments, blocking, allowed)
                    });
                    return true;
                }
                Err(reason) => s.explain("fallback", || {
                    format!("{} is not used: {reason}", instruction.name)
                }),
            }
        }
    }
    if !has_matching_types && !s.f.instructions.is_empty() {
        s.explain("why", || {
            "no matrix instruction takes its types and its step".into()
        });
    }
    false
}

fn plan(
    s: &mut Stages,
    contraction: &Contraction,
    instruction: &MatrixInstruction,
    allowed: Option<Type>,
) -> Result<(Fragments, Versions<Blocking>), &'static str> {
    let fragments = Fragments::read(s.gpu, instruction)?;
    let factors = factors(s, contraction, &fragments, allowed);
    let sums_in_runs = needs_accurate_sum(&s.f, contraction);
    let choose =
        |problem| Blocking::choose(s, contraction, problem, &fragments, &factors, sums_in_runs);
    let versions = Versions::choose(s, contraction, choose)
        .ok_or("no tile for it fits the registers and workgroup memory")?;
    Ok((fragments, versions))
}

/// The operands of a contraction that the instruction can compute, or of a part of one.
fn factors(
    s: &mut Stages,
    contraction: &Contraction,
    fragments: &Fragments,
    allowed: Option<Type>,
) -> [Factor; 2] {
    let terms = matrices::operands(&mut s.f, contraction, &fragments.instruction, allowed)
        .expect("a part has the factors of the whole");
    let depth = (&contraction.fold.depth, &contraction.fold.len);
    [0, 1].map(|side| {
        Factor::new(
            s,
            fragments,
            terms[side],
            &contraction.operands[side],
            depth,
        )
    })
}

/// Whether the sum is a float that is used at its full width. One that is rounded to 16 bits at
/// once loses more by that than by its additions.
fn needs_accurate_sum(f: &Formula, contraction: &Contraction) -> bool {
    let sum = contraction.fold.results[0];
    let is_rounding = |term| f.arguments(term, "arith.truncf") == Some(&[sum]);
    let unrounded = f.walk(&f.roots(&contraction.stores), |term| !is_rounding(term));
    f.ty(sum).is_float() && unrounded.contains(&sum)
}

/// Adds the stage.
fn build(
    s: &mut Stages,
    contraction: &Contraction,
    fragments: &Fragments,
    blocking: Blocking,
    allowed: Option<Type>,
) {
    let factors = factors(s, contraction, fragments, allowed);
    let grid = Grid {
        label: "tiles",
        threads: blocking.threads(),
        counts: contraction.grid(blocking.tile()),
    };
    s.launch(grid, |e, w| {
        let (batch, origin) = contraction.locate(w, blocking.tile());
        let depth = Rewrite::of(&batch).index(&mut e.f, &contraction.fold.len);
        let rings = [0, 1].map(|side| {
            let (place, slab) = ((&batch, depth.clone()), blocking.slab(side));
            Ring::new(e, w, &factors[side], place, slab, blocking.slots)
        });
        let tile = Tile {
            contraction,
            fragments,
            blocking,
            w,
            batch: &batch,
            origin,
            depth,
            rings,
            multiplier: Multiplier::new(e, w, fragments, blocking.team_tile),
        };
        let sums = tile.sums(e);
        let first_row = &tile.origin[0] + tile.team_corner(0);
        let results = ThreadResults {
            batch: &batch,
            row_count: tile.places(0).len() as i64,
            row: &|number| &first_row + tile.multiplier.row(number),
            columns: &tile.places(1),
        };
        contraction.epilogue().build(e, &results, &sums);
    });
}

/// One workgroup's results.
struct Tile<'a> {
    contraction: &'a Contraction,
    fragments: &'a Fragments,
    blocking: Blocking,
    w: &'a Workgroup,
    batch: &'a Point,
    /// The first row and the first column.
    origin: [Index; 2],
    /// The depth that this workgroup takes.
    depth: Index,
    rings: [Ring<'a>; 2],
    multiplier: Multiplier<'a>,
}

/// A step's slabs on their way to workgroup memory.
struct InFlight {
    slot: Index,
    /// Where each starts in its operand. A step beyond the last repeats that.
    origins: [[Index; 2]; 2],
    exists: Term,
    /// This thread's share of each operand that passes through registers.
    fetched: [Vec<Term>; 2],
}

impl Tile<'_> {
    /// This thread's sums, row by row.
    fn sums(&self, e: &mut Emitter) -> Vec<Term> {
        let steps_ahead = self.blocking.slots - 1;
        // Where the depth is zero, nothing may be read.
        let first_steps = if self.depth.bounds().0 > 0 {
            steps_ahead.into()
        } else {
            e.f.min(self.steps() * steps_ahead, steps_ahead.into())
        };
        e.repeat_between([&0.into(), &first_steps, &steps_ahead.into()], |e, step| {
            let slabs = self.fetch(e, step);
            self.start_copies(e, &slabs);
            self.put(e, &slabs);
        });

        let inits = self.inits(e);
        let is_sum = vec![self.blocking.sums_in_runs; inits.len()];
        let sum_loop = self.blocking.sum_loop(self.fragments, &self.depth);
        // Cooperative matrices take many steps between two visits to the lanes' sums.
        let run_steps =
            (self.blocking.sums_in_runs && !sum_loop.is_short()).then(|| sum_loop.longest_run());
        let outer = if self.fragments.is_cooperative() {
            SumLoop {
                steps: run_steps.map_or(1.into(), |len| self.steps().div_ceil(len)),
                terms_per_step: 1,
            }
        } else {
            sum_loop
        };
        outer.build(e, &inits, &is_sum, |e, turn, sums| {
            let mut sums: Vec<_> = sums.iter().map(|&sum| e.value(sum)).collect();
            if self.fragments.is_cooperative() {
                self.run(e, run_steps.map(|len| (turn * len, len)), &mut sums);
            } else {
                self.step(e, turn, &mut sums);
            }
            sums.into_iter().map(|sum| e.term_for(sum)).collect()
        })
    }

    fn steps(&self) -> Index {
        self.depth.div_ceil(self.blocking.slab_depth)
    }

    /// Takes in all steps, or so many from a first one on, with the sums in cooperative matrices.
    fn run(&self, e: &mut Emitter, range: Option<(Index, i64)>, sums: &mut [Value]) {
        let (first, end) = match range {
            Some((first, len)) => (first.clone(), e.f.min(first + len, self.steps())),
            None => (0.into(), self.steps()),
        };
        self.multiplier.begin(e);
        e.repeat_between([&first, &end, &self.steps()], |e, step| {
            self.step(e, step, &mut [])
        });
        self.multiplier.end(e, sums);
    }

    /// Adds the products of one step's slabs to this thread's sums, and sends for later ones.
    fn step(&self, e: &mut Emitter, step: Index, sums: &mut [Value]) {
        let slot = self.slot(e, &step);
        // Loads to registers come before the barrier, which keeps an assembler from delaying them.
        // The products then hide the time that they take.
        let later = (!self.steps().is(1)).then(|| self.fetch(e, step + (self.blocking.slots - 1)));
        if self.has_copies() {
            matrices::wait_for_copies(e, self.blocking.slots - 2);
        }
        self.w.barrier(e);
        if let Some(later) = &later {
            self.start_copies(e, later);
        }
        let [left, right] = [0, 1].map(|side| {
            let slab = self.rings[side].staged(&slot);
            slab.beyond([self.team_corner(side), 0.into()])
        });
        let operands = (&Left::Staged(left), &right);
        self.multiplier
            .accumulate(e, operands, self.blocking.slab_depth, sums);
        if let Some(later) = &later {
            self.put(e, later);
        }
    }

    fn has_copies(&self) -> bool {
        self.rings.iter().any(Ring::is_async)
    }

    /// The slot of a step.
    fn slot(&self, e: &mut Emitter, step: &Index) -> Index {
        let slots = self.blocking.slots;
        e.as_counter(&step.div_mod(slots).1, &slots.into())
    }

    /// Starts the loads of the operands that pass through registers.
    fn fetch(&self, e: &mut Emitter, step: Index) -> InFlight {
        let slot = self.slot(e, &step);
        let (step, exists) = clamp(&mut e.f, step, &self.steps());
        let origins =
            [0, 1].map(|side| [self.origin[side].clone(), &step * self.blocking.slab_depth]);
        InFlight {
            fetched: [0, 1].map(|side| self.rings[side].fetch(e, &origins[side])),
            slot,
            origins,
            exists,
        }
    }

    /// Starts the copies of the other operands. The slot must be free. Each step commits a group,
    /// even an empty one, so that a wait can count steps.
    fn start_copies(&self, e: &mut Emitter, slabs: &InFlight) {
        if self.has_copies() {
            e.when(slabs.exists, |e| {
                for (ring, origin) in self.rings.iter().zip(&slabs.origins) {
                    ring.copy(e, origin, &slabs.slot);
                }
            });
            matrices::commit_copies(e);
        }
    }

    /// Stores what was fetched. The slot must be free.
    fn put(&self, e: &mut Emitter, slabs: &InFlight) {
        for (ring, values) in self.rings.iter().zip(&slabs.fetched) {
            ring.put(e, values, &slabs.slot);
        }
    }

    /// The first row or column in the tile of this thread's team.
    fn team_corner(&self, side: usize) -> Index {
        let place: [Index; 2] = self
            .multiplier
            .team()
            .div_mod(self.blocking.teams[1])
            .into();
        &place[side] * self.blocking.team_tile[side]
    }

    /// This thread's rows or columns, among all results.
    fn places(&self, side: usize) -> Vec<Index> {
        let corner = &self.origin[side] + self.team_corner(side);
        let lines = self.multiplier.lines(side).into_iter();
        lines.map(|line| &corner + line).collect()
    }

    /// What each of this thread's sums starts as.
    fn inits(&self, e: &mut Emitter) -> Vec<Term> {
        let sizes = self.contraction.sizes();
        let [rows, columns]: [Vec<Point>; 2] = [0, 1].map(|side| {
            let counters = &self.contraction.operands[side].counters;
            let counters_at = |line| point_at(counters, &clamp(&mut e.f, line, &sizes[side]).0);
            self.places(side).into_iter().map(counters_at).collect()
        });
        let mut inits = Vec::new();
        for row in &rows {
            for column in &columns {
                let place = [&self.batch[..], row, column].concat();
                inits.push(Rewrite::of(&place).term(&mut e.f, self.contraction.fold.inits[0]));
            }
        }
        inits
    }
}
