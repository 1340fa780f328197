//! Choosing loops, vectors and tiles for a kernel's terms, on a processor.
//!
//! A *tile* is the part of a kernel that one thread takes at a time. No choice depends on the
//! number of threads, and no accumulation is split between tiles, so results are the same bits
//! however the tiles are run.
//!
//! Each kind of work has a file or a folder. They share [`loops`], which cuts a counter into
//! vectors and tiles, and [`map`], which builds any nest of stores and so serves the others for
//! their copies and their epilogues.

mod along_lanes;
mod attention;
mod choices;
mod contraction;
mod extremes;
mod few_rows;
mod loops;
mod map;
mod narrow;
mod ranks;
mod reduce;
mod regions;
mod rows;
mod scan;
mod scatter;
mod serial;
mod short_sides;
mod short_sorts;
mod sort;
mod stages;
mod top_k;
mod trees;
mod unroll;
mod vectorize;
mod window;

pub use serial::serial;

use crate::cost;
use crate::emit::{Emitter, InnerLoops};
use crate::formula::{Attention, Nest, Work, has_lanes};
use few_rows::FewRows;
use narrow::Narrow;
use reduce::OnlyReduction;
use tenon_index::{Index, Var};
use window::Window;

/// A window of up to this many elements, such as 7 by 7, gains nothing from a contraction's blocks.
const SMALL_WINDOW: i64 = 49;

/// The loops of reductions and fills that one thread takes alone.
pub const INNER_LOOPS: InnerLoops = InnerLoops {
    reductions: reduce::reductions,
    fill: map::nest,
};

/// Builds the body of a kernel, and gives its number of tiles.
pub fn kernel(e: &mut Emitter, work: Work) -> Index {
    if !e.f.opaque_ops().all(has_lanes) {
        fall_back_to_scalars(
            e,
            "it holds an op that has no form for vectors, such as a loop with a condition",
        );
    }
    let tiles = match work {
        Work::Map(nest) => {
            for nest in e.f.stages.iter().map(|stage| &stage.nest).chain([&nest]) {
                e.explain("formula", || e.f.show(nest).join("\n"));
            }
            let is_needed = unless_empty(e, &nest);
            let tiles = if !e.f.stages.is_empty() {
                stages::tiled(e, nest, with_stores)
            } else if e.f.has_attention() {
                with_attention(e, nest)
            } else {
                with_variants(e, nest)
            };
            tiles * is_needed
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

/// A factor for the number of tiles, which is zero where the nest must not be run, and else one.
///
/// A load is hoisted out of the loops that it does not depend on. If one of those has no steps, the
/// program never reads that element, so it need not exist.
fn unless_empty(e: &Emitter, nest: &Nest) -> Index {
    let mut doubtful = e.f.loads_of(nest);
    doubtful.retain(|(_, load)| !load.address.is_below(&e.f.buffers[load.buffer].len));
    let mut factor = Index::from(1);
    for counter in &nest.counters {
        let extent = counter.extent();
        let may_be_empty = loops::is_dynamic_size(e, &extent);
        if may_be_empty && doubtful.iter().any(|&(load, _)| !e.f.uses(load, counter)) {
            factor = factor * (Index::from(1) - extent.one_if_zero());
        }
    }
    factor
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

fn with_variants(e: &mut Emitter, nest: Nest) -> Index {
    let merged = e.f.merge_nest(nest.clone());
    match FewRows::choose(e, &merged) {
        Some(variant) => variant.build(e, merged, with_stores),
        None => with_stores(e, nest),
    }
}

/// A nest is planned as a map first. The other schedules for nests start from what that plan puts
/// along the lanes, and from what it costs.
fn with_stores(e: &mut Emitter, nest: Nest) -> Index {
    if nest.counters.iter().any(|counter| counter.extent().is(0)) {
        return 0.into();
    }
    let nest = extremes::of_halves(e, nest);
    let nest = e.f.merge_nest(nest);
    let nest = trees::written_out(e, &nest).unwrap_or(nest);
    let nest = extremes::of_singles(e, nest);
    if let Some(product) = Narrow::read(e, &nest) {
        return product.build(e, &nest);
    }
    // A nest with a loop has better schedules to try first.
    let with_loops = (!e.f.loops(&e.f.roots(&nest.stores)).is_empty()).then(|| nest.clone());
    if with_loops.is_none()
        && let Some(tiles) = regions::tiled(e, &nest)
    {
        return tiles;
    }
    let plan = map::Plan::choose(e, &nest);
    let (mut plan, mut nest) = unroll::cheapest(e, plan, nest);
    if let Some(squared) = short_sides::in_squares(e, &plan, &nest) {
        (plan, nest) = squared;
    } else if let Some(blocked) = plan.in_blocks(e, &nest) {
        (plan, nest) = (map::Plan::choose(e, &blocked), blocked);
    }
    if let Some(only) = OnlyReduction::of(&e.f, &nest) {
        let column = plan.vector.as_ref();
        if let Some(window) =
            column.and_then(|column| Window::choose(e, &nest, &only, column, plan.width))
        {
            return window.build(e, &nest);
        }
        if !column.is_some_and(|column| is_small_window(e, &only, column))
            && let Some(tiles) = contraction::tiled(e, &nest, &only, column, plan.width)
        {
            return tiles;
        }
    }
    if let Some(groups) = rows::Groups::choose(e, &nest, &plan) {
        return groups.build(e, &nest, &plan);
    }
    let by_regions = with_loops.and_then(|nest| regions::tiled(e, &nest));
    by_regions.unwrap_or_else(|| plan.tiled(e, &nest))
}

/// Whether a reduction is short and only loads whole vectors, as in pooling.
fn is_small_window(e: &Emitter, only: &OnlyReduction, column: &Var) -> bool {
    let terms = e.f.outside_loops(&only.reduction.next).into_iter();
    let mut addresses = terms.filter_map(|term| e.f.address(term));
    cost::points(&only.reduction.counters) <= SMALL_WINDOW
        && addresses.all(|address| contraction::runs_along(&e.f, &address, column))
}

fn fall_back_to_scalars(e: &mut Emitter, why: &str) {
    if e.target.vector_bytes > 0 {
        e.explain("fallback", || format!("scalars, since {why}"));
        e.target.vector_bytes = 0;
    }
}
