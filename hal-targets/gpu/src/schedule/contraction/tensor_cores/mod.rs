//! A contraction of `f16` or `bf16` operands into `f32` sums, on tensor cores.
//!
//! ```text
//! start the first slabs of both operands on their way to a ring of slots in workgroup memory
//! for each step of the depth:
//!   wait for its slabs, and for all threads
//!   start the slabs of a later step, to the slot that the last step read
//!   each subgroup loads fragments of 16 by 16 from this step's slot, and multiplies them
//! ```
//!
//! Beyond the depth both slabs hold zeros, so every step is whole.

mod blocking;
mod staging;

use super::{Contraction, epilogue, in_parts};
use crate::schedule::fold::Reducing;
use crate::stages::{Grid, Stages};
use crate::thread::{Point, Workgroup, clamp, point};
use blocking::Blocking;
use staging::{Factor, Ring};
use tenon_codegen::emit::Emitter;
use tenon_codegen::formula::{Formula, Node, Rewrite, Term};
use tenon_index::Index;
use tenon_mlir::{Type, Value};

const SUBGROUP: i64 = 32;
/// The side of a fragment. A product takes one of the rows' operand, and half a one of the
/// columns'.
const FRAGMENT: i64 = 16;

/// Says whether the contraction is one for tensor cores, and has been built.
pub fn build(s: &mut Stages, job: &Reducing, whole: &Contraction) -> bool {
    let Some(factors) = factors(s, whole) else {
        return false;
    };
    let Some(blocking) = Blocking::choose(s, whole, &factors, keeps_f32(&s.f, whole)) else {
        return false;
    };
    in_parts(s, job, whole.clone(), blocking.parts, |s, own| {
        let factors = self::factors(s, own).expect("a part has the factors of the whole");
        let grid = Grid {
            label: "tiles",
            threads: blocking.threads(),
            counts: own.grid(blocking.sides()),
        };
        s.launch(grid, |e, w| {
            let (batch, origin) = own.tile(w, blocking.sides());
            let len = Rewrite::of(&batch).index(&mut e.f, &own.fold.len);
            let element = e.f.ty(factors[0].term);
            let tile = Tile {
                own,
                blocking,
                w,
                batch,
                origin,
                len,
                element,
            };
            let rings = [0, 1].map(|side| Ring::new(e, &tile, side, &factors[side]));
            tile.build(e, &rings);
        });
    });
    true
}

/// The narrow operands, if each step adds their exact product to one sum.
fn factors(s: &mut Stages, own: &Contraction) -> Option<[Factor; 2]> {
    let ([next], [left], [right]) = (
        &own.fold.next[..],
        &own.operands[0].terms[..],
        &own.operands[1].terms[..],
    ) else {
        return None;
    };
    let Node::Apply {
        name: "math.fma",
        args,
        ..
    } = s.f.node(*next)
    else {
        return None;
    };
    let is_product = (args[..2] == [*left, *right] || args[..2] == [*right, *left])
        && args[2] == own.fold.accumulators[0];
    let (left, right) = (unextended(&s.f, *left)?, unextended(&s.f, *right)?);
    let (cores, ty) = (s.gpu.tensor_cores, s.f.ty(left));
    let fits =
        is_product && s.f.ty(*next) == s.f.ctx.f32() && s.f.ty(right) == ty && cores.take(ty);
    (fits && s.gpu.subgroup_size == Some(SUBGROUP)).then(|| {
        [(0, left), (1, right)]
            .map(|(side, term)| Factor::new(s, term, &own.operands[side], &own.fold.depth))
    })
}

/// Whether a sum is used as an `f32`. One that is rounded to 16 bits at once loses more by that
/// than by its additions.
fn keeps_f32(f: &Formula, contraction: &Contraction) -> bool {
    let sum = contraction.fold.results[0];
    let is_rounding = |term| f.arguments(term, "arith.truncf") == Some(&[sum]);
    f.walk(&f.roots(&contraction.stores), |term| !is_rounding(term))
        .contains(&sum)
}

fn unextended(f: &Formula, term: Term) -> Option<Term> {
    if let Node::Apply {
        name: "arith.extf",
        args,
        ..
    } = f.node(term)
    {
        Some(args[0])
    } else {
        None
    }
}

/// One workgroup's results.
struct Tile<'a> {
    own: &'a Contraction,
    blocking: Blocking,
    w: &'a Workgroup,
    batch: Point,
    origin: [Index; 2],
    len: Index,
    element: Type,
}

impl Tile<'_> {
    fn build(&self, e: &mut Emitter, rings: &[Ring; 2]) {
        let (steps, ahead) = (
            self.len.div_ceil(self.blocking.depth),
            self.blocking.slots - 1,
        );
        let is_async = rings.iter().any(Ring::is_async);
        // Stages a step's slabs. Its slot is free after `free`, and `work` hides the time that they
        // take. Loads to registers come before that barrier, which keeps an assembler from delaying
        // them.
        let stage = |e: &mut Emitter,
                     step: Index,
                     free: &dyn Fn(&mut Emitter),
                     work: &mut dyn FnMut(&mut Emitter)| {
            let (slot, (step, exists)) = (self.slot(e, &step), clamp(&mut e.f, step, &steps));
            let fetched = rings.each_ref().map(|ring| ring.fetch(e, self, &step));
            free(e);
            if is_async {
                e.when(exists, |e| {
                    rings
                        .iter()
                        .for_each(|ring| ring.copy(e, self, &step, &slot))
                });
                e.b.effect("tensor_core.commit", &[]);
            }
            work(e);
            rings
                .iter()
                .zip(fetched)
                .for_each(|(ring, values)| ring.put(e, self, &values, &slot));
        };
        let arrive = |e: &mut Emitter| {
            if is_async {
                e.b.op("tensor_core.wait")
                    .attr("pending", e.b.i64_attr(ahead - 1))
                    .build();
            }
            self.w.barrier(e);
        };

        // Where the depth is zero, nothing may be read.
        let first = if self.len.bounds().0 > 0 {
            ahead.into()
        } else {
            e.f.min(&steps * ahead, ahead.into())
        };
        e.repeat_between([&0.into(), &first, &ahead.into()], |e, step| {
            stage(e, step, &|_| {}, &mut |_| {})
        });

        let inits = self.inits(e);
        let is_sum = vec![self.blocking.sums_in_runs; inits.len()];
        let sums =
            self.blocking
                .steps_as_loop(&self.len)
                .build(e, &inits, &is_sum, |e, step, sums| {
                    let mut sums: Vec<_> = sums.iter().map(|&sum| e.value(sum)).collect();
                    let slot = self.slot(e, &step);
                    let mut work = |e: &mut Emitter| self.accumulate(e, rings, &slot, &mut sums);
                    if steps.is(1) {
                        arrive(e);
                        work(e);
                    } else {
                        stage(e, step + ahead, &arrive, &mut work);
                    }
                    sums.into_iter().map(|sum| e.term_for(sum)).collect()
                });
        epilogue::build(
            e,
            &self.own.epilogue(),
            &self.batch,
            (self.rows(), &|at| self.row(at)),
            &self.columns(),
            &sums,
        );
    }

    /// The counters at a row or a column, and a depth.
    fn point(&self, side: usize, [at, depth]: [Index; 2]) -> Point {
        let own = point(&self.own.operands[side].counters, &at);
        [
            self.batch.clone(),
            own,
            vec![(self.own.fold.depth.clone(), depth)],
        ]
        .concat()
    }

    /// The slot of a step.
    fn slot(&self, e: &mut Emitter, step: &Index) -> Index {
        e.as_counter(
            &step.div_mod(self.blocking.slots).1,
            &self.blocking.slots.into(),
        )
    }

    /// Adds the products of one slot to this thread's sums, which go row by row.
    fn accumulate(&self, e: &mut Emitter, rings: &[Ring; 2], slot: &Index, sums: &mut [Value]) {
        let (b, each) = (e.b, self.blocking.each);
        let across = self.columns().len();
        let mut load = |depth: i64| {
            [0, 1].map(|side| {
                let load = |offset| {
                    rings[side].fragment(e, self, slot, [self.corner(side) + offset, depth.into()])
                };
                (0..each[side])
                    .step_by(FRAGMENT as usize)
                    .map(load)
                    .collect::<Vec<_>>()
            })
        };
        // The next fragments are on their way while these are multiplied.
        let (mut depths, mut next) = (
            (FRAGMENT..self.blocking.depth).step_by(FRAGMENT as usize),
            Some(load(0)),
        );
        while let Some([rows, columns]) = next {
            next = depths.next().map(&mut load);
            for (row, left) in rows.iter().enumerate() {
                for (column, right) in columns.iter().flat_map(|both| both.chunks(2)).enumerate() {
                    let places = [0, 1, across, across + 1]
                        .map(|offset| 2 * (row * across + column) + offset);
                    let op = b.op("tensor_core.multiply").operands(left).operands(right);
                    let op = op
                        .operands(&places.map(|at| sums[at]))
                        .attr("element", self.element.attr());
                    let results = op.results(&[b.f32(); 4]).build().results();
                    places
                        .into_iter()
                        .zip(results)
                        .for_each(|(at, sum)| sums[at] = sum);
                }
            }
        }
    }

    /// This thread's number in its subgroup.
    fn lane(&self) -> Index {
        self.w.thread.div_mod(SUBGROUP).1
    }

    /// The first row or column in the tile of this thread's subgroup.
    fn corner(&self, side: usize) -> Index {
        let place: [Index; 2] = self
            .w
            .thread
            .div_mod(SUBGROUP)
            .0
            .div_mod(self.blocking.subgroups[1])
            .into();
        &place[side] * self.blocking.each[side]
    }

    /// Of every 8 by 8 results, a thread has two neighbours in one row.
    fn rows(&self) -> i64 {
        self.blocking.each[0] / 8
    }

    fn row(&self, at: &Index) -> Index {
        &self.origin[0] + self.corner(0) + at * 8 + self.lane().div_mod(4).0
    }

    fn columns(&self) -> Vec<Index> {
        let first = &self.origin[1] + self.corner(1) + self.lane().div_mod(4).1 * 2;
        (0..self.blocking.each[1] / 4)
            .map(|at| &first + at / 2 * 8 + at % 2)
            .collect()
    }

    /// What each of this thread's sums starts as.
    fn inits(&self, e: &mut Emitter) -> Vec<Term> {
        let (sizes, init) = (self.own.sizes(), self.own.fold.inits[0]);
        let places = [
            (0..self.rows()).map(|at| self.row(&at.into())).collect(),
            self.columns(),
        ];
        let [rows, columns] = [0, 1].map(|side| {
            let counters = &self.own.operands[side].counters;
            let at = |at: &Index| point(counters, &clamp(&mut e.f, at.clone(), &sizes[side]).0);
            places[side].iter().map(at).collect::<Vec<_>>()
        });
        let points = rows.iter().flat_map(|row| {
            columns
                .iter()
                .map(|column| [&self.batch[..], row, column].concat())
        });
        points
            .map(|point| Rewrite::of(&point).term(&mut e.f, init))
            .collect()
    }
}
