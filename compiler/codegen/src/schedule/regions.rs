//! Pads, concatenations and the edges of windows, as one loop for each region.
//!
//! A condition on a counter that runs along the lanes takes a mask for every load, and keeps that
//! counter from being merged with the next. So the counter is cut where its conditions change:
//!
//! ```text
//! for h, w < 260, c < 3:  y[h, w, c] = 0 <= w - 2 < 256 ? x[h, w - 2, c] : 0
//! for h:                  6 zeros;  768 elements of x;  6 zeros
//! ```
//!
//! The longest region may be cut again along an inner counter, which leaves an interior with no
//! condition at all.

use super::loops::{self, Axis};
use super::map::{self, Plan};
use super::unroll;
use crate::cost;
use crate::emit::Emitter;
use crate::formula::{Formula, Nest, Node, Rewrite, ranges};
use std::ops::Range;
use tenon_index::{Index, Var, extent_of, is_static};

/// Each region has its own code. Of more, only the longest is set apart.
const MOST_REGIONS: usize = 4;
/// For the same reason, only so many counters are cut.
const MOST_CUTS: usize = 3;
/// The regions must cost at most this share of the time, to be worth their code.
const MOST_TIME: f64 = 0.6;
/// Each region repeats the body, so a larger one is left whole.
const LARGEST_BODY: i64 = 256;
/// Starting the loops of a region.
const REGION_OVERHEAD: f64 = 8.0;

/// How some stores are built. The counters of the loops around it are free in them.
struct Part {
    /// The operations of one run.
    time: f64,
    form: Form,
}

enum Form {
    Whole(Nest),
    /// Loops around one part for each region of the next counter.
    Cut {
        outer: Vec<Var>,
        parts: Vec<Part>,
    },
}

/// Builds a nest by regions and gives its number of tiles; or nothing, if that saves too little.
pub fn tiled(e: &mut Emitter, nest: &Nest) -> Option<Index> {
    let terms = e.f.walk(&e.f.roots(&nest.stores), |_| true);
    let has_condition = terms
        .iter()
        .any(|&term| matches!(e.f.node(term), Node::Within(..)));
    let size: i64 = terms.iter().map(|&term| cost::of_term(&e.f, term)).sum();
    let is_hoisted = |&term: &_| {
        e.f.node(term).is_loop() && e.f.loop_depth(term, &nest.counters) < nest.counters.len()
    };
    if e.target.vector_bytes == 0
        || !has_condition
        || size > LARGEST_BODY
        || terms.iter().any(is_hoisted)
    {
        return None;
    }
    let time = Part::whole(e, nest.clone()).time;
    if time < e.target.tile_work as f64 {
        return None;
    }
    let (cut, said) = Part::cheapest_cut(e, nest, MOST_CUTS)?;
    if cut.time > MOST_TIME * time {
        return None;
    }
    e.explain("schedule", || {
        format!("a map over {}, with {said}", ranges(&nest.counters))
    });
    Some(cut.tiled(e, &[]))
}

impl Part {
    fn whole(e: &mut Emitter, nest: Nest) -> Self {
        let nest = e.f.merge_nest(nest);
        let plan = Plan::choose(e, &nest);
        let (plan, nest, _) = unroll::choose(e, plan, nest);
        Self {
            time: REGION_OVERHEAD + plan.point_cost * cost::points(&nest.counters) as f64,
            form: Form::Whole(nest),
        }
    }

    /// The cheaper of starting at the outermost and at the innermost counter that has regions, and
    /// its description.
    fn cheapest_cut(e: &mut Emitter, nest: &Nest, most_cuts: usize) -> Option<(Self, String)> {
        let counters = nest.counters.iter().enumerate();
        let mut cuts: Vec<_> = counters
            .filter_map(|(at, counter)| Some((at, regions_of(&e.f, nest, counter)?)))
            .collect();
        let innermost = cuts.pop().filter(|_| most_cuts > 0)?;
        let outermost = (most_cuts > 1).then(|| cuts.into_iter().next()).flatten();
        [innermost]
            .into_iter()
            .chain(outermost)
            .map(|(position, regions)| Self::cut(e, nest, position, &regions, most_cuts))
            .min_by(|(a, _), (b, _)| a.time.total_cmp(&b.time))
    }

    fn cut(
        e: &mut Emitter,
        nest: &Nest,
        position: usize,
        regions: &[Range<i64>],
        most_cuts: usize,
    ) -> (Self, String) {
        let (outer, inner) = nest.counters.split_at(position);
        let mut said = format!("{} in the regions {regions:?}", inner[0]);
        let mut parts = Vec::new();
        for region in regions {
            let (point, mut counters) = e.f.space.point(&[(region.end - region.start).into()]);
            let stores = Rewrite::of(&[(inner[0].clone(), &point[0] + region.start)])
                .stores(&mut e.f, &nest.stores);
            counters.extend_from_slice(&inner[1..]);
            let nest = Nest { counters, stores };
            let again =
                (region == longest(regions)).then(|| Self::cheapest_cut(e, &nest, most_cuts - 1));
            let whole = Self::whole(e, nest);
            parts.push(match again.flatten() {
                Some((cut, more)) if cut.time <= MOST_TIME * whole.time => {
                    said = format!("{said}, and in the longest {more}");
                    cut
                }
                _ => whole,
            });
        }
        let time = parts.iter().map(|part| part.time).sum::<f64>() * cost::points(outer) as f64;
        let outer = outer.to_vec();
        (
            Self {
                time,
                form: Form::Cut { outer, parts },
            },
            said,
        )
    }

    /// Builds it inside loops over `around`, cut into tiles, and gives their number.
    ///
    /// A tile takes all regions of some rows. If there are too few rows, it takes its share of each
    /// region instead.
    fn tiled(&self, e: &mut Emitter, around: &[Var]) -> Index {
        let work = (self.time * cost::points(around) as f64) as i64;
        match &self.form {
            Form::Whole(nest) => {
                let (counters, stores) = ([around, &nest.counters].concat(), nest.stores.clone());
                let nest = Nest { counters, stores };
                Plan::choose(e, &nest).in_first_tiles(e, &nest, work)
            }
            Form::Cut { outer, parts } => {
                let rows = [around, outer].concat();
                let wanted = match self.is_static() && is_static(around) {
                    true => loops::tiles_worth(e, work),
                    false => loops::FEWEST_TILES,
                };
                // A dynamic batch may be one image.
                let fewest_rows = extent_of(&rows).least_typical();
                if fewest_rows <= wanted / 2 {
                    let counts: Vec<_> = parts.iter().map(|part| part.tiled(e, &rows)).collect();
                    return largest(counts);
                }
                let mut axes: Vec<_> = rows.iter().map(Axis::scalar).collect();
                loops::share_among_first_tiles(e, &mut axes, rows.len(), work, |e, axes| {
                    loops::walk(e, axes, &mut |e, points| {
                        parts.iter().for_each(|part| part.build(e, &points[0]));
                    });
                })
            }
        }
    }

    fn is_static(&self) -> bool {
        match &self.form {
            Form::Whole(nest) => is_static(&nest.counters),
            Form::Cut { outer, parts } => is_static(outer) && parts.iter().all(Self::is_static),
        }
    }

    /// Builds it inside a tile, where the loops around it are at `point`.
    fn build(&self, e: &mut Emitter, point: &[(Var, Index)]) {
        match &self.form {
            Form::Whole(nest) => {
                let stores = Rewrite::of(point).stores(&mut e.f, &nest.stores);
                map::store_over(e, nest.counters.clone(), stores);
            }
            Form::Cut { outer, parts } => {
                let axes: Vec<_> = outer.iter().map(Axis::scalar).collect();
                loops::walk(e, &axes, &mut |e, points| {
                    let point = [point, &points[0]].concat();
                    parts.iter().for_each(|part| part.build(e, &point));
                });
            }
        }
    }
}

/// The largest of `counts`. With more tiles than that, the last threads would get only empty ones.
fn largest(counts: Vec<Index>) -> Index {
    let constant = counts.iter().filter_map(Index::as_constant).max();
    let mut distinct = Vec::from_iter(constant.map(Index::from));
    for count in counts {
        if count.as_constant().is_none() && !distinct.contains(&count) {
            distinct.push(count);
        }
    }
    // An index has no maximum.
    let larger = |one: Index, other: Index| {
        let is_first = other.div_mod(&one + 1).0.one_if_zero();
        &other + is_first * (one - &other)
    };
    distinct.into_iter().reduce(larger).unwrap_or_default()
}

fn longest(regions: &[Range<i64>]) -> &Range<i64> {
    let longest = regions
        .iter()
        .max_by_key(|region| region.end - region.start);
    longest.expect("there is a region")
}

/// The ranges into which the conditions on a counter cut it, if there are any. A condition may also
/// have the counters of a window. It then cuts where it starts and ends to hold for all of that.
fn regions_of(f: &Formula, nest: &Nest, counter: &Var) -> Option<Vec<Range<i64>>> {
    let extent = counter.extent().as_constant()?;
    let terms = f.walk(&f.roots(&nest.stores), |_| true);
    let windows: Vec<_> = terms
        .iter()
        .flat_map(|&term| f.node(term).counters())
        .collect();
    let mut cuts = vec![0, extent];
    for &term in &terms {
        if let Node::Within(index, size) = f.node(term)
            && let Some(stride @ 1..) = index
                .stride(counter)
                .and_then(|stride| stride.as_constant())
            && let (offset, Some(size)) = (index - counter * stride, size.as_constant())
            && !offset.any_var(|var| !windows.contains(&var))
        {
            let (least, most) = offset.bounds();
            let first_reaching =
                |distance: i128| (distance + i128::from(stride) - 1).div_euclid(stride.into());
            let ends = [-least, i128::from(size) - most].map(first_reaching);
            cuts.extend(ends.map(|end| end.clamp(0, extent.into()) as i64));
        }
    }
    cuts.sort_unstable();
    cuts.dedup();
    let mut regions: Vec<_> = cuts.windows(2).map(|pair| pair[0]..pair[1]).collect();
    if regions.len() > MOST_REGIONS {
        let longest = longest(&regions).clone();
        regions = vec![0..longest.start, longest.clone(), longest.end..extent];
        regions.retain(|region| !region.is_empty());
    }
    (regions.len() > 1).then_some(regions)
}
