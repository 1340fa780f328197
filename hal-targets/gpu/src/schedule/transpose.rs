//! Elementwise work that reads along one counter and writes along another. A square goes through
//! workgroup memory, so that both are coalesced.

use super::access;
use crate::stages::{Grid, Stages};
use crate::thread::{Slab, clamp, extents, wide};
use tenon_codegen::formula::{Nest, Rewrite};
use tenon_index::{Index, Var};

/// A subgroup covers a side of the square.
const SIDE: i64 = 32;
/// One more than the side, so that a column lies in all banks.
const PITCH: i64 = SIDE + 1;
/// Along a shorter counter, most of a square would be idle, and the cache serves the strided loads
/// well enough.
const SHORTEST: i64 = 12;

/// Says whether the nest is of this kind, and has been built.
pub fn transpose(s: &mut Stages, Nest { counters, stores }: &Nest) -> bool {
    let Some((written, others)) = counters
        .split_last()
        .filter(|own| own.0.extent().estimate() >= SHORTEST)
    else {
        return false;
    };
    let mut loads = access::loads(&s.f, &s.f.roots(stores));
    loads.retain(|(term, load)| {
        s.f.uses(*term, written) && !access::runs_along(&mut s.f, load, written)
    });
    let mut candidates = others
        .iter()
        .rev()
        .filter(|own| own.extent().estimate() >= SHORTEST);
    let Some(read) = candidates.find(|own| {
        loads
            .iter()
            .any(|(_, load)| access::runs_along(&mut s.f, load, own))
    }) else {
        return false;
    };
    loads.retain(|(_, load)| access::runs_along(&mut s.f, load, read));
    loads.truncate((s.gpu.shared_bytes / (8 * SIDE * PITCH)) as usize);
    let terms: Vec<_> = loads.into_iter().map(|own| own.0).collect();

    let batch: Vec<_> = others.iter().filter(|own| *own != read).cloned().collect();
    let sizes = [read.extent(), written.extent()];
    let counts = extents(&batch)
        .into_iter()
        .chain(sizes.iter().map(|size| size.div_ceil(SIDE)))
        .collect();
    s.launch(
        Grid {
            label: "transpose",
            threads: s.threads(),
            counts,
        },
        |e, w| {
            let origin = [0, 1].map(|dim| &w.place[batch.len() + dim] * SIDE);
            let at = |place: [Index; 2]| -> Vec<(Var, Index)> {
                let batch = batch.iter().cloned().zip(w.place.iter().cloned());
                batch
                    .chain([read.clone(), written.clone()].into_iter().zip(place))
                    .collect()
            };
            let address = |[read, written]: [Index; 2]| written * PITCH + read;
            let arrays: Vec<_> = terms
                .iter()
                .map(|&term| w.shared(e, e.f.ty(term), SIDE * PITCH))
                .collect();
            let [reading, writing] = [0, 1].map(|along| Slab::new([SIDE; 2], along, 1, w.threads));
            let values = reading.fetch(e, w, &terms, [&origin, &sizes], &at);
            reading.put(e, w, &values, &arrays, &address);

            let (fence, mut copies) = (w.barrier(e), Vec::new());
            for (place, _) in writing.runs(&mut e.f, w) {
                let [first, second] =
                    [0, 1].map(|dim| clamp(&mut e.f, &origin[dim] + &place[dim], &sizes[dim]));
                let (inside, staged) = (
                    e.f.and(first.1, second.1),
                    e.f.loads_after(&arrays, &address(place), fence),
                );
                let own = Rewrite::of(&at([first.0, second.0]))
                    .replacing(&terms, &staged)
                    .stores(&mut e.f, stores);
                copies.extend(wide::only_if(&mut e.f, inside, own));
            }
            wide::store(e, &copies);
        },
    );
    true
}
