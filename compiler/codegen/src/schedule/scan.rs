//! Scans: one pass along each line.

use super::cost;
use super::loops::{self, Axis};
use crate::emit::Emitter;
use crate::formula::{Rewrite, Scan};
use tenon_index::{Index, Var};

pub fn scan(
    e: &mut Emitter,
    Scan { lines, step, accumulators, others, combined, elements, mut stores }: Scan,
) -> Index {
    // The first element of a line is its first accumulator.
    let combined = Rewrite::default().replacing(&others, &elements).terms(&mut e.f, &combined);
    let is_first = e.f.equal(&step.index(), 0);
    for ((store, element), combined) in stores.iter_mut().zip(elements).zip(combined) {
        store.value = e.f.select(is_first, element, combined);
    }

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
