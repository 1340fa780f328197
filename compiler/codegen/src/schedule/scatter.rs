//! Scatters: windows in order, with a part of every window for each tile.
//!
//! Two windows may land on the same place, so the rows of updates cannot be shared out. Their
//! columns can: in `table[ids[r], c] += x[r, c]`, a tile takes all `r` for a range of `c`, and no
//! two tiles touch one element.

use super::{loops, map};
use crate::cost;
use crate::emit::{CACHE_LINE, Emitter};
use crate::formula::{Access, Node, Rewrite, Scatter, Store, Term};
use tenon_index::{Index, Var, extent_of};

/// The narrowest part of a scatter's windows that is worth a tile: each tile reads all the indices
/// again.
const NARROWEST_WINDOW: i64 = 64;
/// The cache lines that are asked for ahead of their use: about as many as a core can wait for at
/// once.
const LINES_AHEAD: i64 = 48;
/// For the same reason as [`NARROWEST_WINDOW`], a scatter has fewer tiles than other kernels.
const MOST_TILES: i64 = loops::MOST_TILES / 4;
/// The lanes that windows are taken to fill, in the estimate of the work.
const TYPICAL_LANES: i64 = 4;

/// Builds the scatter, and gives its number of tiles.
pub fn scatter(e: &mut Emitter, scatter: Scatter) -> Index {
    let Scatter {
        row,
        window,
        apart,
        fence,
    } = scatter;
    let rows = row.as_ref().map_or(1.into(), Var::extent);
    let work = cost::work(&e.f, &window.stores, &window.counters).saturating_mul(rows.estimate())
        / TYPICAL_LANES;
    e.explain("schedule", || {
        format!(
            "a scatter of {rows} windows of {}, in order",
            extent_of(&window.counters)
        )
    });

    // Each tile takes a part of every window, along the first counter where they cannot meet.
    let (mut counters, mut point, mut tiles) =
        (window.counters.clone(), Vec::new(), Index::from(1));
    if let Some((cut, extent)) = apart
        .first()
        .and_then(|cut| Some((cut, cut.extent().as_constant()?)))
    {
        let by_work = work.checked_div(e.target.tile_work).unwrap_or(1);
        let most = by_work
            .min(cost::points(&counters) / NARROWEST_WINDOW)
            .min(MOST_TILES);
        let count = (1..=most)
            .rev()
            .find(|count| extent % count == 0)
            .unwrap_or(1);
        let (part, number) = (
            e.f.space.counter(extent / count),
            e.as_counter(&e.tile.clone(), &count.into()),
        );
        point.push((cut.clone(), number * (extent / count) + &part));
        counters
            .iter_mut()
            .filter(|counter| *counter == cut)
            .for_each(|counter| *counter = part.clone());
        tiles = count.into();
    }
    e.repeat(&rows, |e, at| {
        if let (Some(row), [column]) = (&row, &counters[..]) {
            let stores = Rewrite::of(&point).stores(&mut e.f, &window.stores);
            prefetch(e, &stores, (row, &at), column);
        }
        point.extend(row.map(|row| (row, at)));
        let now = e.fence();
        let stores = Rewrite::of(&point)
            .replacing(&[fence], &[now])
            .stores(&mut e.f, &window.stores);
        // A window that is inside or outside as a whole is checked once.
        let guard = stores[0].to.guard;
        let once = if e.f.uses_any(guard, &counters) {
            Term::TRUE
        } else {
            guard
        };
        e.when(once, |e| {
            let inside = e.fence();
            let stores = Rewrite::default()
                .replacing(&[once, now], &[Term::TRUE, inside])
                .stores(&mut e.f, &stores);
            map::store_over(e, counters, stores);
        });
    });
    tiles
}

/// Asks for the window of a later row, and for its updates. The processor cannot foresee where an
/// index leads, and a short window ends before it has learnt from it.
fn prefetch(e: &mut Emitter, stores: &[Store], (row, at): (&Var, &Index), column: &Var) {
    let Some(len) = column
        .extent()
        .as_constant()
        .filter(|_| e.target.vector_bytes > 0)
    else {
        return;
    };
    let bytes = |e: &Emitter, access: &Access| e.f.buffers[access.buffer].element.bytes() as i64;
    let is_large = |e: &Emitter, access: &Access| {
        e.f.buffers[access.buffer].len.estimate() > e.target.far_cache_bytes / bytes(e, access)
    };
    let loads = e
        .f
        .outside_loops(&e.f.roots(stores))
        .into_iter()
        .filter_map(|term| match e.f.node(term) {
            Node::Load(load) if load.after.is_none() && e.f.uses(term, row) => Some(load.clone()),
            _ => None,
        });
    let mut runs: Vec<_> = stores
        .iter()
        .map(|store| store.to.clone())
        .chain(loads)
        .collect();
    runs.retain(|run| is_large(e, run) && e.f.is_contiguous(&run.address, column));
    let lines: i64 = runs
        .iter()
        .map(|run| len * bytes(e, run) / CACHE_LINE)
        .sum();
    if !(1..=LINES_AHEAD).contains(&lines) {
        return;
    }
    // The row exists, so its indices can be read.
    let ahead = e.f.min(at + LINES_AHEAD / lines, row.extent() - 1);
    for run in runs {
        for offset in (0..len).step_by((CACHE_LINE / bytes(e, &run)) as usize) {
            let point = [
                (row.clone(), ahead.clone()),
                (column.clone(), offset.into()),
            ];
            let address = Rewrite::of(&point).index(&mut e.f, &run.address);
            e.prefetch(run.buffer, &address);
        }
    }
}
