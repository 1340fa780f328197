//! Pads and concatenations along an inner dimension, as one loop for each region.
//!
//! A condition on a counter that runs along the lanes takes a mask for every load, and keeps that
//! counter from being merged with the next. So the counter is cut where its conditions change:
//!
//! ```text
//! for h, w < 260, c < 3:  y[h, w, c] = 0 <= w - 2 < 256 ? x[h, w - 2, c] : 0
//! for h:                  6 zeros;  768 elements of x;  6 zeros
//! ```

use super::loops::{self, Axis};
use super::map::{self, Plan};
use crate::cost;
use crate::emit::Emitter;
use crate::formula::{Formula, Nest, Node, Rewrite, ranges};
use std::ops::Range;
use tenon_index::{Index, Var};

/// Each region has its own code. Of more, only the longest is set apart.
const MOST_REGIONS: usize = 4;
/// The regions must cost at most this share of the time, to be worth their code.
const MOST_TIME: f64 = 0.6;
/// Each region repeats the body, so a larger one is left whole.
const LARGEST_BODY: i64 = 128;
/// Starting the loops of a region.
const REGION_OVERHEAD: f64 = 8.0;

/// Builds a nest by regions and gives its number of tiles; or nothing, if that saves too little
/// over `plan`.
pub fn tiled(e: &mut Emitter, nest: &Nest, plan: &Plan) -> Option<Index> {
    let roots = e.f.roots(&nest.stores);
    let time = plan.point_cost * cost::points(&nest.counters) as f64;
    let is_brief = time < e.target.tile_work as f64;
    if plan.width == 1
        || is_brief
        || !e.f.loops(&roots).is_empty()
        || cost::size(&e.f, &roots) > LARGEST_BODY
    {
        return None;
    }
    let mut counters = nest.counters.iter().enumerate().rev();
    let (position, regions) =
        counters.find_map(|(at, counter)| Some((at, regions_of(&e.f, nest, counter)?)))?;
    // Only the counters outside the regions are shared out.
    let (outer, inner) = nest.counters.split_at(position);
    if cost::points(outer) < loops::FEWEST_TILES {
        return None;
    }

    let (mut parts, mut row_time) = (Vec::new(), 0.0);
    for region in &regions {
        let (point, mut counters) = e.f.space.point(&[(region.end - region.start).into()]);
        let stores = Rewrite::of(&[(inner[0].clone(), &point[0] + region.start)])
            .stores(&mut e.f, &nest.stores);
        counters.extend_from_slice(&inner[1..]);
        let part = e.f.merge_nest(Nest { counters, stores });
        row_time += REGION_OVERHEAD
            + Plan::choose(e, &part).point_cost * cost::points(&part.counters) as f64;
        parts.push(part);
    }
    let work = row_time * cost::points(outer) as f64;
    if work > MOST_TIME * time {
        return None;
    }

    e.explain("schedule", || {
        format!(
            "a map over {}, with {} in the regions {regions:?}",
            ranges(&nest.counters),
            inner[0]
        )
    });
    let mut axes: Vec<_> = outer.iter().map(Axis::scalar).collect();
    let tiles = loops::share_out(e, &mut axes, work as i64);
    loops::walk(e, &axes, &mut |e, points| {
        for part in &parts {
            let stores = Rewrite::of(&points[0]).stores(&mut e.f, &part.stores);
            map::store_over(e, part.counters.clone(), stores);
        }
    });
    Some(tiles)
}

/// The ranges into which the conditions on a counter alone cut it, if there are any.
fn regions_of(f: &Formula, nest: &Nest, counter: &Var) -> Option<Vec<Range<i64>>> {
    let extent = counter.extent().as_constant()?;
    let mut cuts = vec![0, extent];
    for term in f.outside_loops(&f.roots(&nest.stores)) {
        if let Node::Within(index, size) = f.node(term)
            && let (Some(offset), Some(size)) =
                ((index - counter).as_constant(), size.as_constant())
        {
            cuts.extend([0, size].map(|end| end.saturating_sub(offset).clamp(0, extent)));
        }
    }
    cuts.sort_unstable();
    cuts.dedup();
    let mut regions: Vec<_> = cuts.windows(2).map(|pair| pair[0]..pair[1]).collect();
    if regions.len() > MOST_REGIONS {
        let longest = regions
            .into_iter()
            .max_by_key(|region| region.end - region.start)?;
        regions = vec![0..longest.start, longest.clone(), longest.end..extent];
        regions.retain(|region| !region.is_empty());
    }
    (regions.len() > 1).then_some(regions)
}
