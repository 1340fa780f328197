//! Elementwise work that reads along one counter and writes along another, as `y[i,j] = x[j,i]`
//! does. A square goes through workgroup memory: the threads fill it along the first counter and
//! empty it along the second, so both the loads and the stores are coalesced.

use super::access;
use crate::stages::{Grid, Stages};
use crate::thread::{Point, Slab, clamp, extents, wide};
use tenon_codegen::formula::{Nest, Rewrite, Term};
use tenon_index::{Index, Var};

/// A subgroup covers a side of the square.
const SIDE: i64 = 32;
/// One more than the side, so that a column lies in all banks.
const PITCH: i64 = SIDE + 1;
/// Along a shorter counter, most of a square would be idle, and the cache serves the strided loads
/// well enough.
const MIN_EXTENT: i64 = 12;
/// The workgroup memory for a square of the widest elements.
const MAX_SQUARE_BYTES: i64 = 8 * SIDE * PITCH;

/// What makes a nest a transposition.
pub struct Transposition {
    /// The counter along which the loads are contiguous.
    read: Var,
    /// The innermost counter, along which the stores are.
    written: Var,
    /// The loads that go through workgroup memory.
    loads: Vec<Term>,
}

impl Transposition {
    pub fn find(s: &mut Stages, nest: &Nest) -> Option<Self> {
        let is_long = |counter: &&Var| counter.extent().estimate() >= MIN_EXTENT;
        let (written, outer) = nest
            .counters
            .split_last()
            .filter(|(last, _)| is_long(last))?;
        let f = &mut s.f;
        let mut strided = access::loads(f, &f.roots(&nest.stores));
        strided.retain(|load| {
            f.uses(load.term, written) && !access::runs_along(f, &load.access, written)
        });
        let read = outer.iter().filter(is_long).rfind(|counter| {
            let mut loads = strided.iter();
            loads.any(|load| access::runs_along(f, &load.access, counter))
        })?;
        strided.retain(|load| access::runs_along(f, &load.access, read));
        strided.truncate((s.gpu.shared_bytes / MAX_SQUARE_BYTES) as usize);
        Some(Self {
            read: read.clone(),
            written: written.clone(),
            loads: strided.into_iter().map(|load| load.term).collect(),
        })
    }

    /// Adds the stage.
    pub fn build(&self, s: &mut Stages, nest: &Nest) {
        let square = [self.read.clone(), self.written.clone()];
        let sizes = square.each_ref().map(Var::extent);
        let mut batch = nest.counters.clone();
        batch.retain(|counter| !square.contains(counter));
        s.explain("schedule", || {
            format!("transposition of {} by {}", sizes[0], sizes[1])
        });
        s.explain("tile", || format!("{SIDE}x{SIDE} through workgroup memory"));

        let mut counts = extents(&batch);
        counts.extend(sizes.iter().map(|size| size.div_ceil(SIDE)));
        let grid = Grid {
            label: "transpose",
            threads: s.threads(),
            counts,
        };
        s.launch(grid, |e, w| {
            let origin = [0, 1].map(|dim| &w.place[batch.len() + dim] * SIDE);
            let counters_at = |place: [Index; 2]| -> Point {
                let mut counters = w.point(&batch);
                counters.extend(square.iter().cloned().zip(place));
                counters
            };
            let address = |[read, written]: [Index; 2]| written * PITCH + read;
            let array = |&load| w.shared(e, e.f.ty(load), SIDE * PITCH);
            let arrays: Vec<_> = self.loads.iter().map(array).collect();
            let [reading, writing] = [0, 1].map(|along| Slab::new([SIDE; 2], along, 1, w.threads));
            let values = reading.fetch(e, w, &self.loads, [&origin, &sizes], &counters_at);
            reading.put(e, w, &values, &arrays, &address);

            let fence = w.barrier(e);
            let mut copies = Vec::new();
            for (place, _) in writing.runs(&mut e.f, w) {
                let [(read, has_read), (written, has_written)] =
                    [0, 1].map(|dim| clamp(&mut e.f, &origin[dim] + &place[dim], &sizes[dim]));
                let inside = e.f.and(has_read, has_written);
                let staged = e.f.loads_after(&arrays, &address(place), fence);
                let copy = Rewrite::of(&counters_at([read, written]))
                    .replacing(&self.loads, &staged)
                    .stores(&mut e.f, &nest.stores);
                copies.extend(wide::only_if(&mut e.f, inside, copy));
            }
            wide::store(e, &copies);
        });
    }
}
