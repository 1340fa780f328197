//! Sorts of many short lines, as in a median filter: by insertion, with a line in each lane.
//!
//! An element is compared with all those before it, wherever it comes to rest. So no lane branches,
//! and no comparison waits for another.

use super::loops::{self, Axis};
use super::map;
use crate::cost;
use crate::emit::Emitter;
use crate::formula::{Rewrite, Sort, Store, Term};
use tenon_index::{Index, Var};
use tenon_mlir::IntPredicate;

/// A step of merging takes as long as so many steps of insertion, for one buffer each.
const MERGE_STEP: i64 = 8;
/// The operations of a step of insertion, for each buffer.
const INSERTION_STEP: i64 = 4;
/// What a dynamic number of lines is taken to be.
const FEW_LINES: i64 = 2;

pub struct ShortSort {
    /// The counter of lines that runs along the lanes.
    along: Var,
    width: i64,
    /// The parts of an element, and then its key.
    parts: Vec<Term>,
}

impl ShortSort {
    /// There is no plan if merging each line would be faster. `key` is an unsigned integer by which
    /// the elements ascend.
    pub fn choose(e: &Emitter, sort: &Sort, key: Term) -> Option<Self> {
        let len = sort.position.extent().as_constant()?;
        let values = sort.stores.iter().map(|store| store.value);
        let parts: Vec<_> = values.chain([key]).collect();
        let widest = parts.iter().map(|&part| e.f.ty(part).bytes()).max()?;
        let width = e.target.lanes(widest);
        let merging = MERGE_STEP * i64::from(len.checked_ilog2()?);
        // A dynamic number of lines may be small.
        let filled = |line: &Var| match line.extent().as_constant() {
            Some(lines) => lines.min(width),
            None => line.extent().least_typical().max(FEW_LINES).min(width),
        };
        let along = sort.lines.iter().max_by_key(|line| filled(line))?;
        let lines = filled(along);
        (len / 2 * parts.len() as i64 <= lines * merging && lines > 1).then(|| Self {
            along: along.clone(),
            width,
            parts,
        })
    }

    /// Builds the sort, and gives its number of tiles.
    pub fn build(&self, e: &mut Emitter, sort: &Sort) -> Index {
        let (len, lines) = (sort.position.extent(), self.along.extent());
        e.explain("schedule", || {
            format!(
                "a sort of lines of {len}, by insertion, {} at a time",
                self.width
            )
        });
        let buffers: Vec<_> = (self.parts.iter())
            .map(|&part| e.f.scratch(e.f.ty(part), &len * self.width))
            .collect();
        let mut counters = sort.lines.clone();
        counters.retain(|line| *line != self.along);
        counters.push(e.f.space.counter(lines.div_ceil(self.width)));
        let mut axes: Vec<_> = counters.iter().map(Axis::scalar).collect();
        let steps = len.estimate() * (len.estimate() / 2 + self.width);
        let each = steps * INSERTION_STEP * buffers.len() as i64;
        let tiles = loops::share_out(e, &mut axes, cost::points(&counters).saturating_mul(each));

        loops::walk(e, &axes, &mut |e, points| {
            let mut point = points[0].clone();
            let first = point.pop().expect("the groups are an axis").1 * self.width;
            // The lanes beyond the last line sort whatever the scratch holds, which nothing reads.
            let count = match lines.is_multiple_of(self.width) {
                true => self.width.into(),
                false => e.f.min(&lines - &first, self.width.into()),
            };
            let line = e.f.space.counter(count);
            point.push((self.along.clone(), first + &line));
            let (mut group, place) = (Rewrite::of(&point), &sort.position * self.width + &line);
            let counters = vec![sort.position.clone(), line];

            let unsorted = group.terms(&mut e.f, &self.parts);
            map::store_over(e, counters.clone(), Store::each(&buffers, &place, unsorted));
            e.repeat_between([&1.into(), &len, &len], |e, at| {
                self.insert(e, &buffers, &at, &len)
            });
            let sorted = e.reload(&buffers, place);
            let stores = group.stores(&mut e.f, &sort.stores).into_iter().zip(sorted);
            let stores = stores.map(|(store, value)| Store { value, ..store });
            map::store_over(e, counters, stores.collect());
        });
        tiles
    }

    /// Moves the element `at` to its place among the sorted ones before it, behind its equals.
    fn insert(&self, e: &mut Emitter, buffers: &[usize], at: &Index, len: &Index) {
        let lane = e.f.lane(self.width);
        let place = |at: &Index| at * self.width + &lane;
        let (new, key) = (e.reload(buffers, place(at)), buffers.len() - 1);
        // What is carried belongs in the next place, unless the element before that must move up.
        let first = e.loop_carrying([&0.into(), at, len], &new, |e, step, carried| {
            let next = at - step;
            let old = e.reload(buffers, place(&(&next - 1)));
            let moves = e.f.compare(IntPredicate::Ult, new[key], old[key]);
            let choose = |e: &mut Emitter, then: &[Term], otherwise: &[Term]| -> Vec<_> {
                let pairs = then.iter().zip(otherwise);
                pairs.map(|(&a, &b)| e.f.select(moves, a, b)).collect()
            };
            let settled = choose(e, &old, carried);
            e.store_all(&Store::each(buffers, &place(&next), settled));
            choose(e, &new, &old)
        });
        e.store_all(&Store::each(buffers, &lane, first));
    }
}
