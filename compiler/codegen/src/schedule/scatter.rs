//! Scatters: windows in order, with a part of every window for each tile.

use super::{cost, loops, map};
use crate::emit::Emitter;
use crate::formula::{Nest, Rewrite, Scatter, Term};
use tenon_index::{Index, Var};

/// The narrowest part of a scatter's windows that is worth a tile: each tile reads all the indices again.
const NARROWEST_WINDOW: i64 = 64;

pub fn scatter(e: &mut Emitter, Scatter { row, window, apart, fence }: Scatter) -> Index {
    let rows = row.as_ref().map_or(1.into(), Var::extent);
    let work = cost::work(&e.f, &window.stores, &window.counters).saturating_mul(rows.estimate()) / 4;

    // Each tile takes a part of every window, along the first counter where they cannot meet.
    let (mut counters, mut point, mut tiles) = (window.counters.clone(), Vec::new(), Index::from(1));
    if let Some((cut, extent)) = apart.first().and_then(|cut| Some((cut, cut.extent().as_constant()?))) {
        let by_work = work.checked_div(e.target.tile_work).unwrap_or(1);
        let most = by_work.min(cost::points(&counters) / NARROWEST_WINDOW).min(loops::MOST_TILES / 4);
        let count = (1..=most).rev().find(|count| extent % count == 0).unwrap_or(1);
        let (part, number) = (e.f.space.counter(extent / count), e.name(&e.tile.clone(), &count.into()));
        point.push((cut.clone(), number * (extent / count) + &part));
        counters.iter_mut().filter(|counter| *counter == cut).for_each(|counter| *counter = part.clone());
        tiles = count.into();
    }
    e.repeat(&rows, |e, at| {
        point.extend(row.map(|row| (row, at)));
        let now = e.fence();
        let stores = Rewrite::of(&point).replacing(&[fence], &[now]).stores(&mut e.f, &window.stores);
        // A window that is inside or outside as a whole is checked once.
        let guard = stores[0].to.guard;
        let once = if e.f.uses_any(guard, &counters) { Term::TRUE } else { guard };
        e.when(once, |e| {
            let inside = e.fence();
            let stores = Rewrite::default().replacing(&[once, now], &[Term::TRUE, inside]).stores(&mut e.f, &stores);
            map::nest(e, Nest { counters, stores });
        });
    });
    tiles
}
