//! Choosing loops, vectors and tiles for a kernel's terms.
//!
//! No choice depends on the number of threads, and no accumulation is split between tiles, so
//! results are the same bits however the tiles are run.

mod attention;
mod contraction;
pub mod cost;
mod loops;
mod map;
mod reduce;
mod scan;
mod scatter;
mod serial;
mod sort;
mod top_k;

pub use map::nest;
pub use reduce::reductions;
pub use serial::serial;

use crate::emit::Emitter;
use crate::formula::{Attention, Work};
use tenon_index::Index;

/// Builds the body of a kernel, and gives its number of tiles.
pub fn kernel(e: &mut Emitter, work: Work) -> Index {
    match work {
        Work::Map(nest)
            if e.target.vector_bytes > 0
                && let Some(found) = Attention::read(&mut e.f, &nest) =>
        {
            attention::tiled(e, &nest, &found)
        }
        Work::Map(nest) => {
            // By its definition, attention computes each score three times. In scalars they have
            // the same bits each time, as they must where the maximum is subtracted.
            if e.f.has_attention() {
                e.target.vector_bytes = 0;
            }
            map::tiled(e, nest)
        }
        Work::Scatter(scatter) => scatter::scatter(e, scatter),
        Work::Scan(scan) => scan::scan(e, scan),
        Work::Serial(work) => {
            serial(e, work);
            1.into()
        }
        Work::Sort(sort) => sort::sort(e, sort),
        Work::TopK(top) => top_k::top_k(e, top),
    }
}
