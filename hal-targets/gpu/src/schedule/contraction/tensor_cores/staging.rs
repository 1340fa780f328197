//! An operand's way to the matrix instructions: from memory to a slot in workgroup memory, and from
//! there to fragments.
//!
//! An operand that lies in aligned runs of 16 bytes is copied asynchronously, where the target can.
//! Any other is computed in registers and stored. Either way a slab keeps the orientation that its
//! source has, since a fragment can be transposed as it is loaded.
//!
//! Fragments are loaded four words at a time by `tensor_core.load`, if the target has that op and
//! it gives the layout that the instruction wants. Otherwise each lane loads its elements one by
//! one, from the places that the instruction's row names.

use super::Tile;
use super::fragments::Strides;
use super::multiply::pack;
use crate::schedule::contraction::Operand;
use crate::stages::Stages;
use crate::tensor_core::{LOAD_SIDE, LOAD_WORDS};
use crate::thread::{Slab, wide};
use tenon_codegen::emit::Emitter;
use tenon_codegen::formula::{Access, Formula, Node, Rewrite, Term};
use tenon_index::{Index, Var};
use tenon_mlir::Value;

/// The elements of one asynchronous copy: 16 bytes.
pub const RUN: i64 = 8;

/// One side's operand, in the instruction's type.
pub struct Factor {
    pub term: Term,
    /// Where it lies, if it can be copied as it is. It is zero where the guard is false.
    pub source: Option<Access>,
}

impl Factor {
    pub fn new(s: &mut Stages, term: Term, operand: &Operand, depth: &Var) -> Self {
        let contiguous = match operand.counters.last() {
            Some(innermost) if !operand.runs_along_depth => innermost,
            _ => depth,
        };
        let can_copy = s.gpu.tensor_cores.async_copies
            && s.f.ty(term).bits() == Some(16)
            && operand.width == RUN;
        let source = padded_load(&mut s.f, term)
            .filter(|source| can_copy && has_runs(&mut s.f, source, contiguous));
        tracing::debug!(is_async = source.is_some(), "staging a factor");
        Self { term, source }
    }
}

/// The access of a term that is an element of a tensor, perhaps padded with zeros.
fn padded_load(f: &mut Formula, term: Term) -> Option<Access> {
    if let Node::Load(access) = f.node(term) {
        return access.after.is_none().then(|| access.clone());
    }
    let &[is_inside, element, padding] = f.arguments(term, "arith.select")? else {
        return None;
    };
    let Node::Constant(padding) = f.node(padding) else {
        return None;
    };
    if padding.as_float()?.to_bits() != 0 {
        return None;
    }
    let access = padded_load(f, element)?;
    Some(Access {
        guard: f.and(is_inside, access.guard),
        ..access
    })
}

/// Whether each run of `counter` is contiguous and aligned, and has one guard.
fn has_runs(f: &mut Formula, access: &Access, counter: &Var) -> bool {
    let run = f.space.counter(counter.extent().div_mod(RUN).0);
    let mut at = |offset| Rewrite::of(&[(counter.clone(), &run * RUN + offset)]).access(f, access);
    let first = at(0);
    let neighbour = |offset| Access {
        address: &first.address + offset,
        ..first.clone()
    };
    first.address.is_multiple_of(RUN) && (1..RUN).all(|offset| at(offset) == neighbour(offset))
}

/// The elements of a slot. Each line has one run more than it needs, so that 8 lines start in
/// different banks.
pub fn slot_len(sizes: [i64; 2], operand: &Operand) -> i64 {
    let along = usize::from(operand.runs_along_depth);
    sizes[1 - along] * (sizes[along] + RUN)
}

/// The slots of one operand. A place in a slot is a row or a column, and then a depth.
pub struct Ring<'a> {
    tile: &'a Tile<'a>,
    side: usize,
    factor: &'a Factor,
    slab: Slab,
    slot_len: i64,
    array: usize,
}

impl<'a> Ring<'a> {
    pub fn new(e: &mut Emitter, tile: &'a Tile, side: usize, factor: &'a Factor) -> Self {
        let Tile { blocking, w, .. } = tile;
        let operand = &tile.contraction.operands[side];
        let mut slab = operand.slab(blocking.tile()[side], blocking.slab_depth, w.threads);
        if factor.source.is_some() {
            slab.width = RUN;
        }
        let slot_len = slot_len(slab.sizes, operand);
        Self {
            tile,
            side,
            factor,
            slab,
            slot_len,
            array: w.shared(e, tile.fragments.element(side), blocking.slots * slot_len),
        }
    }

    pub fn is_async(&self) -> bool {
        self.factor.source.is_some()
    }

    fn address(&self, slot: &Index, place: [Index; 2]) -> Index {
        let along = self.slab.along;
        let pitch = self.slab.sizes[along] + RUN;
        slot * self.slot_len + &place[1 - along] * pitch + &place[along]
    }

    /// Where a step's slab starts in the operand.
    fn origin(&self, step: &Index) -> [Index; 2] {
        let first_line = self.tile.origin[self.side].clone();
        [first_line, step * self.tile.blocking.slab_depth]
    }

    /// The operand's sizes.
    fn extents(&self) -> [Index; 2] {
        let lines = self.tile.contraction.sizes()[self.side].clone();
        [lines, self.tile.depth.clone()]
    }

    fn counters_at(&self, place: [Index; 2]) -> crate::thread::Point {
        let contraction = self.tile.contraction;
        contraction.operands[self.side].point(&self.tile.batch, &contraction.fold, place)
    }

    /// Where the run at `start` of a step's slab is, kept within the operand; and whether its depth
    /// was within.
    fn clamped(&self, f: &mut Formula, step: &Index, start: &[Index; 2]) -> ([Index; 2], Term) {
        let bounds = [&self.origin(step), &self.extents()];
        let [(line, _), (depth, has_depth)] = self.slab.clamp(f, bounds, start);
        ([line, depth], has_depth)
    }

    /// Starts to copy this thread's share of a step's slab, if the operand can be copied.
    pub fn copy(&self, e: &mut Emitter, step: &Index, slot: &Index) {
        let Some(source) = &self.factor.source else {
            return;
        };
        let b = e.b;
        for (start, has_run) in self.slab.runs(&mut e.f, self.tile.w) {
            let (place, has_depth) = self.clamped(&mut e.f, step, &start);
            let from = Rewrite::of(&self.counters_at(place)).access(&mut e.f, source);
            let is_read = e.f.and(has_depth, from.guard);
            let operands = [
                e.bindings[from.buffer],
                wide::safe_address(e, &from),
                e.bindings[self.array],
                e.index(&self.address(slot, start)),
                e.value(is_read),
            ];
            e.when(has_run, |_| _ = b.effect("tensor_core.copy", &operands));
        }
    }

    /// Computes that share in registers, if it cannot be copied. It is zero beyond the depth.
    pub fn fetch(&self, e: &mut Emitter, step: &Index) -> Vec<Term> {
        if self.is_async() {
            return Vec::new();
        }
        let w = self.tile.w;
        let bounds = [&self.origin(step), &self.extents()];
        let counters_at = |place| self.counters_at(place);
        let values = self
            .slab
            .fetch(e, w, &[self.factor.term], bounds, &counters_at);
        let zero = match e.f.ty(self.factor.term) {
            ty if ty.is_float() => e.f.constant(ty.float_attr(0.0)),
            ty => e.f.constant(ty.int_attr(0)),
        };
        let runs = self.slab.runs(&mut e.f, w);
        let mut masked = Vec::new();
        for ((start, _), run) in runs.iter().zip(values.chunks(self.slab.width as usize)) {
            let has_depth = self.clamped(&mut e.f, step, start).1;
            masked.extend(run.iter().map(|&value| e.f.select(has_depth, value, zero)));
        }
        masked
    }

    /// Stores what was fetched.
    pub fn put(&self, e: &mut Emitter, values: &[Term], slot: &Index) {
        if !self.is_async() {
            let address = |place| self.address(slot, place);
            self.slab
                .put(e, self.tile.w, values, &[self.array], &address);
        }
    }

    /// This lane's words for each instruction along its team's tile, from `depth` on.
    pub fn fragments(&self, e: &mut Emitter, slot: &Index, depth: i64) -> Vec<Vec<Value>> {
        let fragments = self.tile.fragments;
        let team_corner = self.tile.team_corner(self.side);
        let address =
            |[line, deeper]: [Index; 2]| self.address(slot, [&team_corner + line, deeper + depth]);
        let words = match self.square_loads() {
            Some(loads) => self.load_squares(e, &loads, &address),
            None => self.load_elements(e, &address),
        };
        let per_instruction = fragments.words(self.side);
        words.chunks(per_instruction).map(Vec::from).collect()
    }

    /// The first row or column of each instruction along a team's tile.
    fn instruction_starts(&self) -> impl Iterator<Item = i64> + use<> {
        let size = self.tile.fragments.size(self.side);
        (0..self.tile.blocking.team_tile[self.side]).step_by(size as usize)
    }

    /// For each `tensor_core.load`, the corners of its four squares; if such loads give all words.
    fn square_loads(&self) -> Option<Vec<[Strides; 2]>> {
        if !self.tile.w.gpu.tensor_cores.matrix_loads {
            return None;
        }
        let squares = self.tile.fragments.squares(self.side)?;
        let mut corners = Vec::new();
        for start in self.instruction_starts() {
            corners.extend(squares.iter().map(|[line, depth]| [start + line, *depth]));
        }
        let (loads, []) = corners.as_chunks::<LOAD_WORDS>() else {
            return None;
        };
        let strides = |corners: &[[i64; 2]; LOAD_WORDS]| {
            let along = |dim: usize| Strides::fit(&corners.map(|corner| corner[dim]));
            Some([along(0)?, along(1)?])
        };
        loads.iter().map(strides).collect()
    }

    /// Each group of 8 lanes gives the addresses of one square's lines in memory.
    fn load_squares(
        &self,
        e: &mut Emitter,
        loads: &[[Strides; 2]],
        address: &dyn Fn([Index; 2]) -> Index,
    ) -> Vec<Value> {
        let b = e.b;
        let (square, line) = self.tile.lane().div_mod(LOAD_SIDE);
        let across = 1 - self.slab.along;
        let mut words = Vec::new();
        for corners in loads {
            let mut place = corners.each_ref().map(|corner| corner.at(&square));
            place[across] = &place[across] + &line;
            let operands = [e.bindings[self.array], e.index(&address(place))];
            let load = b
                .op("tensor_core.load")
                .operands(&operands)
                .attr("transposed", b.bool_attr(self.slab.along == 0))
                .results(&[b.int(32); LOAD_WORDS]);
            words.extend(load.build().results());
        }
        words
    }

    fn load_elements(&self, e: &mut Emitter, address: &dyn Fn([Index; 2]) -> Index) -> Vec<Value> {
        let fragments = self.tile.fragments;
        let fence = e.fence();
        let mut words = Vec::new();
        for start in self.instruction_starts() {
            let load = |position| {
                let [line, depth] = fragments.place(self.side, &self.tile.lane(), position);
                e.f.loads_after(&[self.array], &address([line + start, depth]), fence)[0]
            };
            let len = fragments.instruction.fragment_len(self.side);
            let elements: Vec<_> = (0..len).map(load).collect();
            wide::build(e, &elements);
            words.extend(pack(e, fragments, self.side, &elements));
        }
        words
    }
}
