//! An operand's way to the tensor cores: from memory to a slot in workgroup memory, and from there
//! to fragments.
//!
//! A slab keeps the orientation that its source has, since a fragment can be transposed as it is
//! loaded.

use super::Tile;
use crate::schedule::contraction::Operand;
use crate::stages::Stages;
use crate::thread::{Slab, clamp_run};
use tenon_codegen::emit::Emitter;
use tenon_codegen::formula::{Access, Formula, Node, Rewrite, Term};
use tenon_index::{Index, Var};
use tenon_mlir::Value;

/// The elements of one asynchronous copy, and of one line of a fragment's quarter: 16 bytes.
pub const RUN: i64 = 8;

/// One side's operand, before it is extended to `f32`.
pub struct Factor {
    pub term: Term,
    /// Where it lies, if it can be copied as it is. It is zero where the guard is false.
    pub source: Option<Access>,
}

impl Factor {
    pub fn new(s: &mut Stages, term: Term, operand: &Operand, depth: &Var) -> Self {
        let along = if operand.runs_along_depth {
            Some(depth)
        } else {
            operand.counters.last()
        };
        let along = along.filter(|_| s.gpu.tensor_cores.async_copies && operand.width == RUN);
        let source = padded_load(&mut s.f, term)
            .filter(|source| along.is_some_and(|own| has_runs(&mut s.f, source, own)));
        Self { term, source }
    }
}

/// The access of a term that is an element of a tensor, perhaps padded with zeros.
fn padded_load(f: &mut Formula, term: Term) -> Option<Access> {
    match f.node(term).clone() {
        Node::Load(access) => access.after.is_none().then_some(access),
        Node::Apply {
            name: "arith.select",
            args,
            ..
        } => {
            let Node::Constant(padding) = f.node(args[2]) else {
                return None;
            };
            padding
                .as_float()
                .filter(|padding| padding.to_bits() == 0)?;
            let access = padded_load(f, args[1])?;
            Some(Access {
                guard: f.and(args[0], access.guard),
                ..access
            })
        }
        _ => None,
    }
}

/// Whether each run of `counter` is contiguous and aligned, and has one guard.
fn has_runs(f: &mut Formula, access: &Access, counter: &Var) -> bool {
    let run = f.space.counter(counter.extent().div_mod(RUN).0);
    let mut at = |offset| Rewrite::of(&[(counter.clone(), &run * RUN + offset)]).access(f, access);
    let first = at(0);
    first.address.is_multiple_of(RUN)
        && (1..RUN).all(|offset| {
            at(offset)
                == Access {
                    address: &first.address + offset,
                    ..first.clone()
                }
        })
}

/// The elements of a slot. Each line has one run more than it needs, so that 8 lines start in
/// different banks.
pub fn slot_len(sizes: [i64; 2], operand: &Operand) -> i64 {
    let along = usize::from(operand.runs_along_depth);
    sizes[1 - along] * (sizes[along] + RUN)
}

/// The slots of one operand. A place in a slot is a row or a column, and then a depth.
pub struct Ring<'a> {
    side: usize,
    factor: &'a Factor,
    slab: Slab,
    slot_len: i64,
    array: usize,
}

impl<'a> Ring<'a> {
    pub fn new(e: &mut Emitter, tile: &Tile, side: usize, factor: &'a Factor) -> Self {
        let operand = &tile.own.operands[side];
        let mut slab = operand.slab(
            tile.blocking.sides()[side],
            tile.blocking.depth,
            tile.w.threads,
        );
        if factor.source.is_some() {
            slab.width = RUN;
        }
        let slot_len = slot_len(slab.sizes, operand);
        Self {
            side,
            factor,
            slab,
            slot_len,
            array: tile
                .w
                .shared(e, tile.element, tile.blocking.slots * slot_len),
        }
    }

    pub fn is_async(&self) -> bool {
        self.factor.source.is_some()
    }

    fn address(&self, slot: &Index, place: [Index; 2]) -> Index {
        let along = self.slab.along;
        slot * self.slot_len + &place[1 - along] * (self.slab.sizes[along] + RUN) + &place[along]
    }

    /// Where a step's slab starts, and the operand's sizes.
    fn bounds(&self, tile: &Tile, step: &Index) -> [[Index; 2]; 2] {
        let origin = [tile.origin[self.side].clone(), step * tile.blocking.depth];
        [
            origin,
            [tile.own.sizes()[self.side].clone(), tile.len.clone()],
        ]
    }

    /// Where the run at `start` of a step's slab is, kept within the operand; and whether its depth
    /// was within.
    fn clamped(
        &self,
        f: &mut Formula,
        tile: &Tile,
        step: &Index,
        start: &[Index; 2],
    ) -> ([Index; 2], Term) {
        let [origin, extents] = self.bounds(tile, step);
        let [(side, _), (depth, is_within)] = [0, 1].map(|dim| {
            let width = if dim == self.slab.along {
                self.slab.width
            } else {
                1
            };
            clamp_run(
                f,
                (&origin[dim] + &start[dim]).div_mod(width).0,
                width,
                &extents[dim],
            )
        });
        ([side, depth], is_within)
    }

    /// Starts to copy this thread's share of a step's slab, if the operand can be copied.
    pub fn copy(&self, e: &mut Emitter, tile: &Tile, step: &Index, slot: &Index) {
        let Some(source) = &self.factor.source else {
            return;
        };
        for (start, is_own) in self.slab.runs(&mut e.f, tile.w) {
            let (place, is_within) = self.clamped(&mut e.f, tile, step, &start);
            let from = Rewrite::of(&tile.point(self.side, place)).access(&mut e.f, source);
            let (b, is_read, mut address) =
                (e.b, e.f.and(is_within, from.guard), e.index(&from.address));
            if from.guard != Term::TRUE {
                address = b
                    .scalar(e.value(from.guard))
                    .select(b.scalar(address), 0)
                    .value;
            }
            let to = e.index(&self.address(slot, start));
            let operands = [
                e.bindings[from.buffer],
                address,
                e.bindings[self.array],
                to,
                e.value(is_read),
            ];
            e.when(is_own, |_| _ = b.effect("tensor_core.copy", &operands));
        }
    }

    /// Computes that share in registers, if it cannot.
    pub fn fetch(&self, e: &mut Emitter, tile: &Tile, step: &Index) -> Vec<Term> {
        if self.is_async() {
            return Vec::new();
        }
        let [origin, extents] = self.bounds(tile, step);
        let values = self
            .slab
            .fetch(e, tile.w, &[self.factor.term], [&origin, &extents], &|at| {
                tile.point(self.side, at)
            });
        let (zero, mut masked) = (e.f.constant(tile.element.float_attr(0.0)), Vec::new());
        for ((start, _), values) in self
            .slab
            .runs(&mut e.f, tile.w)
            .iter()
            .zip(values.chunks(self.slab.width as usize))
        {
            let is_within = self.clamped(&mut e.f, tile, step, start).1;
            masked.extend(
                values
                    .iter()
                    .map(|&value| e.f.select(is_within, value, zero)),
            );
        }
        masked
    }

    /// Stores what was fetched.
    pub fn put(&self, e: &mut Emitter, tile: &Tile, values: &[Term], slot: &Index) {
        if !self.is_async() {
            self.slab.put(e, tile.w, values, &[self.array], &|place| {
                self.address(slot, place)
            });
        }
    }

    /// Loads the fragment at `corner`. Its quarters come in the order in which products take them:
    /// further rows before further depths, but further depths before further columns.
    pub fn fragment(
        &self,
        e: &mut Emitter,
        tile: &Tile,
        slot: &Index,
        corner: [Index; 2],
    ) -> Vec<Value> {
        let (quarter, line) = tile.lane().div_mod(RUN);
        let (slow, fast) = quarter.div_mod(2);
        let (further, deeper) = if self.side == 0 {
            (fast, slow)
        } else {
            (slow, fast)
        };
        let mut place = [&corner[0] + further * RUN, &corner[1] + deeper * RUN];
        place[1 - self.slab.along] = &place[1 - self.slab.along] + line;
        let (b, operands) = (
            e.b,
            [e.bindings[self.array], e.index(&self.address(slot, place))],
        );
        let op = b
            .op("tensor_core.load")
            .operands(&operands)
            .attr("transposed", b.bool_attr(self.slab.along == 0));
        op.results(&[b.int(32); 4]).build().results()
    }
}
