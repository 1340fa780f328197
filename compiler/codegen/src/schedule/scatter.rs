//! Scatters: windows in order, shared out so that no two tiles touch one element.
//!
//! Two windows may land on the same place, so the rows of updates cannot simply be divided. There
//! are two other ways to cut `table[ids[r], c] += x[r, c]`:
//!
//! - **By places.** A tile owns a range of the table, and takes the `r` that land there. Maps cut
//!   the table in the same way, so it stays in the caches of the cores that filled it or will read
//!   it. Between cores that share no cache, that is three times as fast as the other way.
//! - **By columns.** A tile takes all `r` for a range of `c`. This serves where windows may overlap,
//!   or where each is spread over the table.
//!
//! Either way each place gets its updates in their order.

use super::{loops, map};
use crate::cost;
use crate::emit::{CACHE_LINE, Emitter};
use crate::formula::{Access, Nest, Node, Rewrite, Scatter, Store, Term};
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
/// A tile lists its own rows among so many at a time. The list then stays in the nearest cache.
const LISTED_ROWS: i64 = 2048;

/// Builds the scatter, and gives its number of tiles.
pub fn scatter(e: &mut Emitter, scatter: Scatter) -> Index {
    let window = &scatter.window;
    let rows = scatter.row.as_ref().map_or(1.into(), Var::extent);
    let work = cost::work(&e.f, &window.stores, &window.counters).saturating_mul(rows.estimate())
        / TYPICAL_LANES;
    e.explain("schedule", || {
        format!(
            "a scatter of {rows} windows of {}, in order",
            extent_of(&window.counters)
        )
    });
    let by_work = work.checked_div(e.target.tile_work).unwrap_or(1);
    let most_tiles = by_work.min(MOST_TILES);
    let width = cost::points(&window.counters);
    if let Some(row) = &scatter.row {
        // Narrower windows too are worth two tiles, if each waits for a cache line of its own.
        let to = &window.stores[0].to;
        let misses = is_large(e, to) && width >= CACHE_LINE / element_bytes(e, to);
        let tiles = (width / NARROWEST_WINDOW).max(if misses { 2 } else { 1 });
        let tiles = 1 << tiles.min(most_tiles).max(1).ilog2();
        if tiles > 1 && has_ranges(e, &scatter, tiles) {
            return by_places(e, &scatter, row, tiles);
        }
    }
    by_columns(e, &scatter, &rows, most_tiles.min(width / NARROWEST_WINDOW))
}

/// Whether windows either coincide or do not meet, and fit in one of `count` ranges of the
/// destination.
fn has_ranges(e: &mut Emitter, scatter: &Scatter, count: i64) -> bool {
    let window = &scatter.window;
    let first = address_at(e, window, |_| 0.into());
    let last = address_at(e, window, |counter| counter.extent() - 1);
    let len = &e.f.buffers[window.stores[0].to.buffer].len;
    scatter.apart.len() == window.counters.len()
        && (last - first).estimate() < len.estimate() / count
}

/// Where a window's first store goes, with each counter at `value`.
fn address_at(e: &mut Emitter, window: &Nest, value: fn(&Var) -> Index) -> Index {
    let point: Vec<_> = (window.counters.iter())
        .map(|counter| (counter.clone(), value(counter)))
        .collect();
    Rewrite::of(&point).index(&mut e.f, &window.stores[0].to.address)
}

/// Each of `tiles` takes the windows that start in its range of the destination.
///
/// It lists them first, since a branch for each would be unpredictable, and the list says what to
/// ask for ahead.
fn by_places(e: &mut Emitter, scatter: &Scatter, row: &Var, tiles: i64) -> Index {
    e.explain("schedule", || {
        "each tile takes the windows that land in its range of the destination".into()
    });
    let (window, rows) = (&scatter.window, row.extent());
    let range = e.f.buffers[window.stores[0].to.buffer].len.div_ceil(tiles);
    let offset = address_at(e, window, |_| 0.into()) - &e.tile * &range;
    let is_own = e.f.within(offset, range);
    let list = [e.f.scratch(e.b.index(), LISTED_ROWS.into())];
    let [zero, one] = [0, 1].map(|number| e.f.integer(number.into()));

    e.repeat(&rows.div_ceil(LISTED_ROWS), |e, block| {
        let first = block * LISTED_ROWS;
        let end = e.f.min(&first + LISTED_ROWS, rows.clone());
        let count = e.loop_carrying([&first, &end, &rows], &[zero], |e, at, count| {
            let slot = e.f.index(count[0]);
            let listed = vec![e.f.integer(at.clone())];
            e.store_all(&Store::each(&list, &slot, listed));
            let is_own = Rewrite::of(&[(row.clone(), at)]).term(&mut e.f, is_own);
            let step = e.f.select(is_own, one, zero);
            vec![e.f.call("arith.addi", vec![count[0], step])]
        })[0];
        let count = e.b.scalar(e.value(count));
        let count = e.as_index(count);
        let row_at = |e: &mut Emitter, slot: Index| {
            let listed = e.reload(&list, slot)[0];
            let listed = e.f.index(listed);
            e.as_counter(&listed, &rows)
        };
        windows(e, scatter, &count, row_at);
    });
    tiles.into()
}

/// Each tile takes a part of every window, along the first counter where they cannot meet.
fn by_columns(e: &mut Emitter, scatter: &Scatter, rows: &Index, most_tiles: i64) -> Index {
    let (mut part, mut tiles) = (scatter.clone(), 1);
    if let Some(cut) = scatter.apart.first()
        && let Some(extent) = cut.extent().as_constant()
    {
        tiles = (1..=most_tiles)
            .rev()
            .find(|count| extent % count == 0)
            .unwrap_or(1);
        let column = e.f.space.counter(extent / tiles);
        let first = e.as_counter(&e.tile.clone(), &tiles.into()) * (extent / tiles);
        let Nest { counters, stores } = &mut part.window;
        *stores = Rewrite::of(&[(cut.clone(), first + &column)]).stores(&mut e.f, stores);
        counters
            .iter_mut()
            .filter(|counter| *counter == cut)
            .for_each(|counter| *counter = column.clone());
    }
    windows(e, &part, rows, |_, step| step);
    tiles.into()
}

/// Combines `count` windows in order. `row_at` gives the row for each step.
fn windows(
    e: &mut Emitter,
    scatter: &Scatter,
    count: &Index,
    row_at: impl Fn(&mut Emitter, Index) -> Index,
) {
    let Nest { counters, stores } = &scatter.window;
    e.repeat(count, |e, step| {
        if let (Some(row), [column]) = (&scatter.row, &counters[..]) {
            prefetch(e, stores, [row, column], |e, distance| {
                // The row exists, so its indices can be read.
                let later = e.f.min(&step + distance, count - 1);
                row_at(e, later)
            });
        }
        let point = Vec::from_iter(scatter.row.clone().map(|row| (row, row_at(e, step))));
        let now = e.fence();
        let stores = Rewrite::of(&point)
            .replacing(&[scatter.fence], &[now])
            .stores(&mut e.f, stores);
        // A window that is inside or outside as a whole is checked once.
        let guard = stores[0].to.guard;
        let once = if e.f.uses_any(guard, counters) {
            Term::TRUE
        } else {
            guard
        };
        e.when(once, |e| {
            let inside = e.fence();
            let stores = Rewrite::default()
                .replacing(&[once, now], &[Term::TRUE, inside])
                .stores(&mut e.f, &stores);
            map::store_over(e, counters.clone(), stores);
        });
    });
}

fn element_bytes(e: &Emitter, access: &Access) -> i64 {
    e.f.buffers[access.buffer].element.bytes() as i64
}

/// Whether a core's own cache is too small for the buffer.
fn is_large(e: &Emitter, access: &Access) -> bool {
    e.f.buffers[access.buffer].len.estimate() > e.target.far_cache_bytes / element_bytes(e, access)
}

/// Asks for the window of a later row, and for its updates. The processor cannot foresee where an
/// index leads, and a short window ends before it has learnt from it.
fn prefetch(
    e: &mut Emitter,
    stores: &[Store],
    [row, column]: [&Var; 2],
    row_ahead: impl FnOnce(&mut Emitter, i64) -> Index,
) {
    let Some(len) = column
        .extent()
        .as_constant()
        .filter(|_| e.target.vector_bytes > 0)
    else {
        return;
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
        .map(|run| len * element_bytes(e, run) / CACHE_LINE)
        .sum();
    if !(1..=LINES_AHEAD).contains(&lines) {
        return;
    }
    let ahead = row_ahead(e, LINES_AHEAD / lines);
    for run in runs {
        for offset in (0..len).step_by((CACHE_LINE / element_bytes(e, &run)) as usize) {
            let point = [
                (row.clone(), ahead.clone()),
                (column.clone(), offset.into()),
            ];
            let address = Rewrite::of(&point).index(&mut e.f, &run.address);
            e.prefetch(run.buffer, &address);
        }
    }
}
