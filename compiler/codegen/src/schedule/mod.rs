//! Choosing loops, vectors and tiles for a kernel's terms, on a processor.
//!
//! A *tile* is the part of a kernel that one thread takes at a time. No choice depends on the
//! number of threads, and no accumulation is split between tiles, so results are the same bits
//! however the tiles are run.
//!
//! Each kind of work has a file or a folder. They share [`loops`], which cuts a counter into
//! vectors and tiles, and [`map`], which builds any nest of stores and so serves the others for
//! their copies and their epilogues.

mod attention;
mod contraction;
mod loops;
mod map;
mod reduce;
mod scan;
mod scatter;
mod serial;
mod sort;
mod top_k;
mod vectorize;

pub use serial::serial;

use crate::emit::{Emitter, InnerLoops};
use crate::formula::{Attention, Nest, Work};
use tenon_index::Index;

/// The loops of reductions and fills that one thread takes alone.
pub const INNER_LOOPS: InnerLoops = InnerLoops {
    reductions: reduce::reductions,
    fill: map::nest,
};

/// Builds the body of a kernel, and gives its number of tiles.
pub fn kernel(e: &mut Emitter, work: Work) -> Index {
    if e.f.has_opaque_terms() {
        fall_back_to_scalars(
            e,
            "it holds an op with a region, such as a loop, which has no form for vectors",
        );
    }
    let tiles = match work {
        Work::Map(nest) => {
            e.explain("formula", || e.f.show(&nest).join("\n"));
            if e.f.has_attention() {
                with_attention(e, nest)
            } else {
                with_stores(e, nest)
            }
        }
        Work::Scatter(scatter) => scatter::scatter(e, scatter),
        Work::Scan(scan) => scan::scan(e, scan),
        Work::Serial(work) => serial(e, work),
        Work::Sort(sort) => sort::sort(e, sort),
        Work::TopK(top) => top_k::top_k(e, top),
    };
    e.explain("threads", || match tiles.as_constant() {
        Some(0 | 1) => "one thread takes all of it".into(),
        _ => format!("{tiles} tiles to share out"),
    });
    tiles
}

fn with_attention(e: &mut Emitter, nest: Nest) -> Index {
    if e.target.vector_bytes > 0 {
        match Attention::read(&mut e.f, &nest) {
            Ok(attention) => return attention::tiled(e, &nest, &attention),
            // By its definition, attention computes each score three times. In scalars they have
            // the same bits each time, as they must where the maximum is subtracted.
            Err(why) => fall_back_to_scalars(
                e,
                &format!("attention is computed by its definition: {why}"),
            ),
        }
    }
    with_stores(e, nest)
}

/// A nest is planned as a map first. If that puts the results of a reduction along the lanes, it is
/// a contraction.
fn with_stores(e: &mut Emitter, nest: Nest) -> Index {
    if nest.counters.iter().any(|counter| counter.extent().is(0)) {
        return 0.into();
    }
    let mut nest = e.f.merge_nest(nest);
    let mut plan = map::Plan::choose(e, &nest);
    if let Some(blocked) = plan.in_blocks(e, &nest) {
        (plan, nest) = (map::Plan::choose(e, &blocked), blocked);
    }
    if let Some(column) = &plan.vector
        && let Some(tiles) = contraction::tiled(e, &nest, column, plan.width)
    {
        return tiles;
    }
    plan.tiled(e, &nest)
}

fn fall_back_to_scalars(e: &mut Emitter, why: &str) {
    if e.target.vector_bytes > 0 {
        e.explain("fallback", || format!("scalars, since {why}"));
        e.target.vector_bytes = 0;
    }
}
