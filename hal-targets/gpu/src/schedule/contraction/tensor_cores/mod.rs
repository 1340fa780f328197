//! A contraction of narrow operands into wide sums, on one of the target's matrix instructions.
//!
//! The *lanes* of an instruction, which are a subgroup on real hardware, form a *team*. Each team
//! has a rectangle of the workgroup's tile, and covers it with instructions side by side.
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
//! Nothing here knows a vendor's shapes or layouts: `fragments` reads them from the instruction's
//! row. `blocking` chooses the tile, `staging` moves the operands, and `multiply` builds one
//! instruction.

mod blocking;
mod fragments;
mod multiply;
mod staging;

use super::epilogue::ThreadResults;
use super::estimate::Choice;
use super::{Contraction, in_parts};
use crate::schedule::fold::Reducing;
use crate::stages::{Grid, Stages};
use crate::thread::{Point, Workgroup, clamp, point};
use blocking::Blocking;
use fragments::{Fragments, SUMS, Strides};
use multiply::Multiplier;
use staging::{Factor, Ring};
use tenon_codegen::emit::Emitter;
use tenon_codegen::formula::{Formula, Rewrite, Term};
use tenon_index::Index;
use tenon_ir::MatrixInstruction;
use tenon_mlir::Value;

/// Builds the contraction on the first matrix instruction that suits it, and says whether there is
/// one.
pub fn schedule(s: &mut Stages, job: &Reducing, whole: &Contraction) -> bool {
    let mut has_matching_types = false;
    for instruction in s.f.instructions.clone() {
        let Some(factors) = factors(s, whole, &instruction) else {
            continue;
        };
        has_matching_types = true;
        let name = &instruction.name;
        match plan(s, whole, &instruction, &factors) {
            Ok((fragments, choice)) => {
                let expanded = instruction.op.as_ref().map_or(" (expanded)", |_| "");
                s.explain("schedule", || {
                    format!("contraction on {name}{expanded}: {whole}")
                });
                choice.explain(s);
                let blocking = choice.best.plan;
                in_parts(s, job, whole, blocking.parts, |s, part| {
                    build(s, part, &fragments, blocking)
                });
                return true;
            }
            Err(reason) => s.explain("fallback", || format!("{name} is not used: {reason}")),
        }
    }
    if !has_matching_types && !s.f.instructions.is_empty() {
        s.explain("why", || {
            let names: Vec<_> = s.f.instructions.iter().map(|row| &row.name[..]).collect();
            format!(
                "no matrix instruction ({}) takes its types and its step",
                names.join(", ")
            )
        });
    }
    false
}

fn plan(
    s: &Stages,
    contraction: &Contraction,
    instruction: &MatrixInstruction,
    factors: &[Factor; 2],
) -> Result<(Fragments, Choice<Blocking>), &'static str> {
    let is_for_subgroup = instruction.lanes == 1 || s.gpu.subgroup_size == Some(instruction.lanes);
    if instruction.op.is_some() && !is_for_subgroup {
        return Err("its lanes are not known to be a subgroup");
    }
    let fragments = Fragments::read(instruction)?;
    let sums_in_runs = needs_accurate_sum(&s.f, contraction);
    let choice = Blocking::choose(s, contraction, &fragments, factors, sums_in_runs)
        .ok_or("no tile for it fits the registers and workgroup memory")?;
    Ok((fragments, choice))
}

/// The operands as the instruction takes them, if it can compute the contraction.
fn factors(
    s: &mut Stages,
    contraction: &Contraction,
    instruction: &MatrixInstruction,
) -> Option<[Factor; 2]> {
    let Contraction { product, fold, .. } = contraction;
    let step = (&fold.accumulators[..], &fold.next[..]);
    let terms = s.f.factors(product, step, instruction)?;
    Some([0, 1].map(|side| {
        let mut term = terms[side];
        if let ty = instruction.types[side]
            && !ty.is_float()
        {
            let narrow = s.f.ctx.int(ty.bits().unwrap_or(8));
            term = s.f.apply("arith.trunci", [].into(), vec![term], narrow);
        }
        Factor::new(s, term, &contraction.operands[side], &fold.depth)
    }))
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
fn build(s: &mut Stages, contraction: &Contraction, fragments: &Fragments, blocking: Blocking) {
    let factors = factors(s, contraction, &fragments.instruction)
        .expect("a part has the factors of the whole");
    let grid = Grid {
        label: "tiles",
        threads: blocking.threads(),
        counts: contraction.grid(blocking.tile()),
    };
    s.launch(grid, |e, w| {
        let (batch, origin) = contraction.locate(w, blocking.tile());
        let tile = Tile {
            contraction,
            fragments,
            blocking,
            w,
            depth: Rewrite::of(&batch).index(&mut e.f, &contraction.fold.len),
            batch,
            origin,
        };
        let rings = [0, 1].map(|side| Ring::new(e, &tile, side, &factors[side]));
        let sums = tile.sums(e, &rings);
        let results = ThreadResults {
            batch: &tile.batch,
            row_count: tile.lines(0).len() as i64,
            row: &|number| tile.row(number),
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
    batch: Point,
    /// The first row and the first column.
    origin: [Index; 2],
    /// The depth that this workgroup takes.
    depth: Index,
}

/// A step's slabs on their way to workgroup memory.
struct InFlight {
    slot: Index,
    /// The step, or the last one if it is beyond that.
    step: Index,
    exists: Term,
    /// This thread's share of each operand that passes through registers.
    fetched: [Vec<Term>; 2],
}

impl Tile<'_> {
    /// This thread's sums, row by row.
    fn sums(&self, e: &mut Emitter, rings: &[Ring; 2]) -> Vec<Term> {
        let multiplier = Multiplier::new(e, self.w, self.fragments);
        let steps = self.depth.div_ceil(self.blocking.slab_depth);
        let steps_ahead = self.blocking.slots - 1;

        // Where the depth is zero, nothing may be read.
        let first_steps = if self.depth.bounds().0 > 0 {
            steps_ahead.into()
        } else {
            e.f.min(&steps * steps_ahead, steps_ahead.into())
        };
        e.repeat_between([&0.into(), &first_steps, &steps_ahead.into()], |e, step| {
            let slabs = self.fetch(e, rings, step, &steps);
            self.start_copies(e, rings, &slabs);
            self.put(e, rings, &slabs);
        });

        let inits = self.inits(e);
        let is_sum = vec![self.blocking.sums_in_runs; inits.len()];
        let sum_loop = self.blocking.sum_loop(self.fragments, &self.depth);
        sum_loop.build(e, &inits, &is_sum, |e, step, sums| {
            let mut sums: Vec<_> = sums.iter().map(|&sum| e.value(sum)).collect();
            let slot = self.slot(e, &step);
            // Loads to registers come before the barrier, which keeps an assembler from delaying
            // them. The products then hide the time that they take.
            let later = (!steps.is(1)).then(|| self.fetch(e, rings, step + steps_ahead, &steps));
            self.wait_for_slabs(e, rings);
            if let Some(later) = &later {
                self.start_copies(e, rings, later);
            }
            self.accumulate(e, rings, &multiplier, &slot, &mut sums);
            if let Some(later) = &later {
                self.put(e, rings, later);
            }
            sums.into_iter().map(|sum| e.term_for(sum)).collect()
        })
    }

    /// The slot of a step.
    fn slot(&self, e: &mut Emitter, step: &Index) -> Index {
        let slots = self.blocking.slots;
        e.as_counter(&step.div_mod(slots).1, &slots.into())
    }

    /// Starts the loads of the operands that pass through registers.
    fn fetch(&self, e: &mut Emitter, rings: &[Ring; 2], step: Index, steps: &Index) -> InFlight {
        let slot = self.slot(e, &step);
        let (step, exists) = clamp(&mut e.f, step, steps);
        InFlight {
            fetched: rings.each_ref().map(|ring| ring.fetch(e, &step)),
            slot,
            step,
            exists,
        }
    }

    /// Starts the copies of the other operands. The slot must be free. Each step commits a group,
    /// even an empty one, so that a wait can count steps.
    fn start_copies(&self, e: &mut Emitter, rings: &[Ring; 2], slabs: &InFlight) {
        if rings.iter().any(Ring::is_async) {
            e.when(slabs.exists, |e| {
                for ring in rings {
                    ring.copy(e, &slabs.step, &slabs.slot);
                }
            });
            e.b.effect("tensor_core.commit", &[]);
        }
    }

    /// Stores what was fetched. The slot must be free.
    fn put(&self, e: &mut Emitter, rings: &[Ring; 2], slabs: &InFlight) {
        for (ring, values) in rings.iter().zip(&slabs.fetched) {
            ring.put(e, values, &slabs.slot);
        }
    }

    /// Waits until the oldest slabs on their way have arrived, from all threads.
    fn wait_for_slabs(&self, e: &mut Emitter, rings: &[Ring; 2]) {
        if rings.iter().any(Ring::is_async) {
            let later_steps = e.b.i64_attr(self.blocking.slots - 2);
            e.b.op("tensor_core.wait")
                .attr("pending", later_steps)
                .build();
        }
        self.w.barrier(e);
    }

    /// Adds the products of one slot to this thread's sums.
    fn accumulate(
        &self,
        e: &mut Emitter,
        rings: &[Ring; 2],
        multiplier: &Multiplier,
        slot: &Index,
        sums: &mut [Value],
    ) {
        let columns = self.lines(1).len();
        let load =
            |e: &mut Emitter, depth| rings.each_ref().map(|ring| ring.fragments(e, slot, depth));
        let mut depths = (0..self.blocking.slab_depth).step_by(self.fragments.depth() as usize);
        let mut loaded = depths.next().map(|depth| load(e, depth));
        while let Some([lefts, rights]) = loaded {
            // The next fragments are on their way while these are multiplied.
            loaded = depths.next().map(|depth| load(e, depth));
            for (down, left) in lefts.iter().enumerate() {
                for (across, right) in rights.iter().enumerate() {
                    let numbers = self.fragments.sum_numbers([down, across], columns);
                    let old: Vec<_> = numbers.iter().map(|&number| sums[number]).collect();
                    let new = multiplier.multiply(e, [left, right], &old);
                    for (number, sum) in numbers.into_iter().zip(new) {
                        sums[number] = sum;
                    }
                }
            }
        }
    }

    /// This thread's number in its team.
    fn lane(&self) -> Index {
        self.w.thread.div_mod(self.fragments.lanes()).1
    }

    /// The first row or column in the tile of this thread's team.
    fn team_corner(&self, side: usize) -> Index {
        let team = self.w.thread.div_mod(self.fragments.lanes()).0;
        let place: [Index; 2] = team.div_mod(self.blocking.teams[1]).into();
        &place[side] * self.blocking.team_tile[side]
    }

    /// The row or the column of this thread's first sum, among all results.
    fn thread_corner(&self, side: usize) -> Index {
        let in_team = &self.fragments.place(SUMS, &self.lane(), 0)[side];
        &self.origin[side] + self.team_corner(side) + in_team
    }

    /// This thread's rows or columns, from its first sum.
    fn lines(&self, side: usize) -> Vec<i64> {
        self.fragments.lines(side, self.blocking.team_tile[side])
    }

    /// The same among all results.
    fn places(&self, side: usize) -> Vec<Index> {
        let corner = self.thread_corner(side);
        let lines = self.lines(side).into_iter();
        lines.map(|line| &corner + line).collect()
    }

    /// One of this thread's rows, among all results.
    fn row(&self, number: &Index) -> Index {
        let rows = Strides::fit(&self.lines(0)).expect("the rows of one instruction have strides");
        self.thread_corner(0) + rows.at(number)
    }

    /// What each of this thread's sums starts as.
    fn inits(&self, e: &mut Emitter) -> Vec<Term> {
        let sizes = self.contraction.sizes();
        let [rows, columns]: [Vec<Point>; 2] = [0, 1].map(|side| {
            let counters = &self.contraction.operands[side].counters;
            let counters_at = |line| point(counters, &clamp(&mut e.f, line, &sizes[side]).0);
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
