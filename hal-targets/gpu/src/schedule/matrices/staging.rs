//! Moving slabs of a factor to slots in workgroup memory.
//!
//! A schedule calls [`Ring::copy`], [`Ring::fetch`] and [`Ring::put`] for every slab. The first
//! acts on a factor that can be copied asynchronously, and the other two on any other.

use super::Factor;
use super::loading::{Staged, run_attrs};
use crate::thread::{Point, Slab, Workgroup, wide};
use tenon_codegen::emit::Emitter;
use tenon_codegen::formula::{Formula, Rewrite, Term};
use tenon_index::{Index, extent_of, point_at};

/// The slots of one factor.
pub struct Ring<'a> {
    w: &'a Workgroup,
    factor: &'a Factor,
    batch: &'a Point,
    /// The factor's lines and its depth. A slab repeats the last line, and has zeros beyond the
    /// depth.
    extents: [Index; 2],
    slab: Slab,
    array: usize,
}

impl<'a> Ring<'a> {
    /// Allocates `slots` slabs of these `sizes`, for a factor that is `depth` deep in this `batch`.
    pub fn new(
        e: &mut Emitter,
        w: &'a Workgroup,
        factor: &'a Factor,
        (batch, depth): (&'a Point, Index),
        sizes: [i64; 2],
        slots: i64,
    ) -> Self {
        Self {
            w,
            factor,
            batch,
            extents: [extent_of(&factor.operand.counters), depth],
            slab: factor.slab(sizes, w.threads),
            array: w.shared(e, e.f.ty(factor.term), slots * factor.slot_len(sizes)),
        }
    }

    pub fn is_async(&self) -> bool {
        self.factor.is_async()
    }

    /// The slab in a slot.
    pub fn staged(&self, slot: &Index) -> Staged {
        Staged {
            array: self.array,
            start: slot * self.factor.slot_len(self.slab.sizes),
            pitch: self.factor.pitch(self.slab.sizes),
            runs_along_depth: self.factor.is_staged_along_depth(),
        }
    }

    fn counters_at(&self, [line, depth]: [Index; 2]) -> Point {
        let mut counters = self.batch.clone();
        counters.extend(point_at(&self.factor.operand.counters, &line));
        counters.push((self.factor.depth.clone(), depth));
        counters
    }

    /// Where the run at `start` of the slab at `origin` is, kept within the factor; and whether its
    /// depth was within.
    fn clamped(
        &self,
        f: &mut Formula,
        origin: &[Index; 2],
        start: &[Index; 2],
    ) -> ([Index; 2], Term) {
        let [(line, _), (depth, has_depth)] = self.slab.clamp(f, [origin, &self.extents], start);
        ([line, depth], has_depth)
    }

    /// Starts to copy this thread's share of the slab at `origin`, if the factor can be copied.
    pub fn copy(&self, e: &mut Emitter, origin: &[Index; 2], slot: &Index) {
        let Some(source) = &self.factor.source else {
            return;
        };
        let (b, attrs) = (e.b, run_attrs(e, self.array));
        for (start, has_run) in self.slab.runs(&mut e.f, self.w) {
            let (place, has_depth) = self.clamped(&mut e.f, origin, &start);
            let from = Rewrite::of(&self.counters_at(place)).access(&mut e.f, source);
            let is_read = e.f.and(has_depth, from.guard);
            let operands = [
                e.bindings[from.buffer],
                wide::safe_address(e, &from),
                e.bindings[self.array],
                e.index(&self.staged(slot).address(start)),
                e.value(is_read),
            ];
            e.when(has_run, |_| {
                b.op("tensor_core.copy")
                    .operands(&operands)
                    .attrs(&attrs)
                    .build();
            });
        }
    }

    /// Computes that share in registers, if it cannot be copied.
    pub fn fetch(&self, e: &mut Emitter, origin: &[Index; 2]) -> Vec<Term> {
        if self.is_async() {
            return Vec::new();
        }
        let (term, bounds) = (self.factor.term, [origin, &self.extents]);
        let counters_at = |place| self.counters_at(place);
        let values = self.slab.fetch(e, self.w, &[term], bounds, &counters_at);
        let zero = match e.f.ty(term) {
            ty if ty.is_float() => e.f.constant(ty.float_attr(0.0)),
            ty => e.f.constant(ty.int_attr(0)),
        };
        let runs = self.slab.runs(&mut e.f, self.w);
        let mut masked = Vec::new();
        for ((start, _), run) in runs.iter().zip(values.chunks(self.slab.run_len() as usize)) {
            let has_depth = self.clamped(&mut e.f, origin, start).1;
            masked.extend(run.iter().map(|&value| e.f.select(has_depth, value, zero)));
        }
        masked
    }

    /// Stores what was fetched.
    pub fn put(&self, e: &mut Emitter, values: &[Term], slot: &Index) {
        if !self.is_async() {
            let staged = self.staged(slot);
            let address = |place| staged.address(place);
            self.slab.put(e, self.w, values, &[self.array], &address);
        }
    }
}

/// Makes a group of the copies that this thread has started since the last.
pub fn commit_copies(e: &mut Emitter) {
    e.b.effect("tensor_core.commit", &[]);
}

/// Waits for all but this thread's `pending` latest groups.
pub fn wait_for_copies(e: &mut Emitter, pending: i64) {
    e.b.op("tensor_core.wait")
        .attr("pending", e.b.i64_attr(pending))
        .build();
}
