//! Where the slices of a workgroup add up their sums.
//!
//! Each thread writes its sums to workgroup memory. After a barrier the tile is shared out anew
//! among all threads, so that each has few results to join and to finish.

use super::Contraction;
use super::epilogue::ThreadResults;
use super::tiling::{RUN, Tiling};
use crate::thread::{Point, Workgroup, tree, wide};
use tenon_codegen::emit::Emitter;
use tenon_codegen::formula::{Store, Term};
use tenon_index::Index;

/// Joins all threads' `sums` for the tile at `origin`, and builds the epilogue.
pub fn finish(
    e: &mut Emitter,
    w: &Workgroup,
    (contraction, tiling): (&Contraction, &Tiling),
    (batch, origin): (&Point, &[Index; 2]),
    sums: &[Term],
) {
    let fold = &contraction.fold;
    let monoid = fold.monoid.as_ref().expect("only a monoid has slices");
    let array = |&init| w.shared(e, e.f.ty(init), tiling.meeting_len());
    let arrays: Vec<_> = fold.inits.iter().map(array).collect();
    let address = |slice: Index, row: &Index, column: &Index| {
        (slice * tiling.tile[0] + row) * tiling.pitch(1) + column
    };

    let mut results = sums.chunks(arrays.len());
    let mut stores = Vec::new();
    for row in tiling.offsets(&w.thread, 0) {
        for (column, result) in tiling.offsets(&w.thread, 1).iter().zip(&mut results) {
            let address = address(tiling.slice(&w.thread), &row, column);
            stores.extend(Store::each(&arrays, &address, result.to_vec()));
        }
    }
    wide::store(e, &stores);
    let fence = w.barrier(e);

    // Neighbouring threads take neighbouring runs of columns.
    let count = tiling.thread_results() / tiling.slices;
    let width = count.min(RUN);
    let threads_across = tiling.tile[1] / width;
    let (first_row, run) = w.thread.div_mod(threads_across);
    let row = |number: &Index| number * (w.threads / threads_across) + &first_row;
    let columns: Vec<_> = (0..width).map(|offset| &run * width + offset).collect();
    let mut joined = Vec::new();
    for number in 0..count / width {
        for column in &columns {
            let load = |slice: i64| {
                let address = address(slice.into(), &row(&number.into()), column);
                e.f.loads_after(&arrays, &address, fence)
            };
            let partials = (0..tiling.slices).map(load).collect();
            joined.extend(tree(&mut e.f, &monoid.combiner, partials));
        }
    }
    wide::build(e, &joined);

    let columns: Vec<_> = columns.iter().map(|column| &origin[1] + column).collect();
    let results = ThreadResults {
        batch,
        row_count: count / width,
        row: &|number| &origin[0] + row(number),
        columns: &columns,
    };
    contraction.epilogue().build(e, &results, &joined);
}
