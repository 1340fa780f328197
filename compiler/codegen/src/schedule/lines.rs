//! Kernels with an order of their own: scatters, scans and sorts. What is independent in them is shared out as tiles.

use super::loops::{self, Axis};
use super::{cost, map};
use crate::emit::Emitter;
use crate::formula::{Access, Nest, Rewrite, Scan, Scatter, Sort, Store, Term};
use tenon_index::{Index, Var};
use tenon_mlir::Scalar;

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

pub fn scan(e: &mut Emitter, Scan { lines, step, accumulators, stores }: Scan) -> Index {
    // Lines that lie side by side are the lanes of a vector.
    let width = cost::lanes(e, &e.f.roots(&stores));
    let axis = |e: &mut Emitter, line: &Var| {
        let is_side_by_side = stores.iter().all(|store| e.f.stride(&store.to.address, line).is_some_and(|s| s.is(1)));
        Axis::new(line, if is_side_by_side && Some(line) == lines.last() { width } else { 1 }, 1)
    };
    let mut axes: Vec<_> = lines.iter().map(|line| axis(e, line)).collect();
    let work = cost::work(&e.f, &stores, &[&lines[..], std::slice::from_ref(&step)].concat());
    let tiles = loops::share_out(e, &mut axes, work);
    loops::walk(e, &axes, &mut |e, points| {
        let stores = Rewrite::of(&points[0]).stores(&mut e.f, &stores);
        let width = e.f.lane_in(&e.f.index_needs(&stores[0].to.address)).map_or(1, |lane| lane.extent().constant());
        let mut start = Vec::new();
        for &accumulator in &accumulators {
            let unused = e.f.anything(e.f.ty(accumulator));
            let value = e.wide(unused, width);
            start.push(e.known(value));
        }
        e.carry([&0.into(), &step.extent(), &step.extent()], &start, |e, at, carried| {
            let stores = Rewrite::of(&[(step.clone(), at)]).replacing(&accumulators, carried).stores(&mut e.f, &stores);
            e.store_all(&stores);
            stores.iter().map(|store| store.value).collect()
        });
    });
    tiles
}

/// A merge sort of each line, between the two halves of scratch buffers.
pub fn sort(e: &mut Emitter, sort: Sort) -> Index {
    let len = sort.position.extent();
    let buffers: Vec<_> = sort.first.iter().map(|&part| e.f.scratch(e.f.ty(part), &len * 2)).collect();
    let passes = len.estimate().max(2).ilog2() as i64;
    let work =
        cost::points(&sort.lines).saturating_mul(len.estimate() * passes * (cost::size(&e.f, &[sort.before]) + 16));
    let mut axes: Vec<_> = sort.lines.iter().map(Axis::scalar).collect();
    let tiles = loops::share_out(e, &mut axes, work);
    loops::walk(e, &axes, &mut |e, points| {
        let counters = vec![sort.position.clone()];
        let line = Rewrite::of(&points[0]).stores(&mut e.f, &sort.stores);
        let unsorted = |(store, &buffer): (&Store, &usize)| Store {
            to: Access::new(buffer, sort.position.index()),
            value: store.value,
        };
        map::nest(e, Nest { counters: counters.clone(), stores: line.iter().zip(&buffers).map(unsorted).collect() });

        let half = merge_passes(e, &sort, &buffers);
        let sorted = elements(e, &buffers, half + &sort.position);
        map::nest(
            e,
            Nest {
                counters,
                stores: line.into_iter().zip(sorted).map(|(store, value)| Store { value, ..store }).collect(),
            },
        );
    });
    tiles
}

/// Merges runs of one element, then of two, and so on. It gives the start of the half that holds the result.
fn merge_passes(e: &mut Emitter, sort: &Sort, buffers: &[usize]) -> Index {
    let b = e.b;
    let len = b.scalar(e.index(&sort.position.extent()));
    let ends = b.while_loop(
        &[b.idx(1).value, b.idx(0).value],
        |state| b.scalar(state[0]).lt(len).value,
        |state| {
            let (run, from) = (b.scalar(state[0]), b.scalar(state[1]));
            b.for_loop([b.idx(0).value, len.value, (run * 2).value], &[], |start, _| {
                let start = b.scalar(start);
                let (middle, end) = ((start + run).min(len) + from, (start + run * 2).min(len) + from);
                let limits = [start + len - from, end - from + len - from, b.idx(1)].map(|limit| limit.value);
                b.for_loop(limits, &[(start + from).value, middle.value], |to, heads| {
                    let heads = [b.scalar(heads[0]), b.scalar(heads[1])];
                    e.inside(|e| merge_step(e, sort, buffers, b.scalar(to), heads, [middle, end]))
                });
                Vec::new()
            });
            vec![(run * 2).value, (len - from).value]
        },
    );
    place(e, b.scalar(ends[1]))
}

/// Moves the first of two runs' heads to `to`, without a branch, and gives the next heads. The left wins a tie.
fn merge_step(
    e: &mut Emitter,
    sort: &Sort,
    buffers: &[usize],
    to: Scalar,
    heads: [Scalar; 2],
    ends: [Scalar; 2],
) -> Vec<tenon_mlir::Value> {
    let [left, right] = heads.map(|head| {
        let at = place(e, head.min(ends[1] - 1));
        elements(e, buffers, at)
    });
    let slots = [&sort.first[..], &sort.second].concat();
    let before = Rewrite::default().replacing(&slots, &[&right[..], &left].concat()).term(&mut e.f, sort.before);
    let from_right = heads[1].lt(ends[1]) & (heads[0].ge(ends[0]) | e.value(before));

    let (chosen, to) = (e.known(from_right.value), place(e, to));
    let mut stores = Vec::new();
    for ((&buffer, left), right) in buffers.iter().zip(left).zip(right) {
        stores.push(Store { to: Access::new(buffer, to.clone()), value: e.f.select(chosen, right, left) });
    }
    e.store_all(&stores);
    let step = from_right.to(e.b.index());
    vec![(heads[0] + 1 - step).value, (heads[1] + step).value]
}

/// A scalar as an index.
pub fn place(e: &mut Emitter, value: Scalar) -> Index {
    let var = e.f.space.size();
    e.bind(&var, value.value);
    var.index()
}

/// What each buffer holds at `at` now.
pub fn elements(e: &mut Emitter, buffers: &[usize], at: Index) -> Vec<Term> {
    let after = Some(e.fence());
    buffers.iter().map(|&buffer| e.f.load(Access { after, ..Access::new(buffer, at.clone()) })).collect()
}
