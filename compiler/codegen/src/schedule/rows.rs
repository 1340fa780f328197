//! Short rows with reductions of their own, as in a softmax over ten classes, a vector of rows at a
//! time.
//!
//! Alone, such a row spends its time waiting: for the lanes of each reduction to be combined, and
//! for scalar work on the result, such as a logarithm. So each loop of a row is run for a whole
//! *group* of rows before the next begins, and what lies between the loops has the rows along the
//! lanes:
//!
//! ```text
//! for group:
//!     for row: partial[row] = the maxima of its lanes
//!     maximum = the partials, combined into one lane for each row
//!     for row: partial[row] = the sums of exp(x[row] - maximum[row]) in its lanes
//!     shift = maximum + log(the partials, combined)
//!     for row: y[row] = x[row] - shift[row]
//! ```
//!
//! Each of those goes through scratch memory, and the stores are rewritten to load it from there.
//!
//! A dynamic length chooses when the kernel runs. Long rows come in groups of one, to stay in the
//! cache. The shortest are not cut into vectors at all, and have the rows along the lanes
//! throughout.

use super::along_lanes::AlongLanes;
use super::loops::{self, Axis};
use super::map::{self, Plan};
use crate::cost;
use crate::emit::Emitter;
use crate::formula::{Access, Formula, Nest, Node, Reduction, Rewrite, Store, Term, ranges};
use tenon_index::{Index, Var, extent_of};
use tenon_mlir::Value;

/// With more, the rows of a group would leave the nearest cache sooner, and gain nothing.
const MOST_ROWS: i64 = 16;
/// A longer row has work enough of its own to hide the waiting, and a group of them would leave the
/// nearest cache.
const LONGEST_ROW: i64 = 512;
/// Up to this length, loading the lanes one by one costs less than starting the loops of each row.
const LONGEST_GATHERED_ROW: i64 = 6;

pub struct Groups {
    /// The position of the counter of the rows. Those after it run along a row.
    position: usize,
    /// The rows of a full group, which are the lanes of a vector.
    width: i64,
    /// The length of a row, if that is dynamic.
    dynamic_len: Option<Index>,
}

impl Groups {
    /// `plan` is that of the nest as a map.
    pub fn choose(e: &mut Emitter, nest: &Nest, plan: &Plan) -> Option<Self> {
        let (counters, roots) = (&nest.counters, e.f.roots(&nest.stores));
        let depths =
            e.f.loops(&roots)
                .into_iter()
                .map(|term| e.f.loop_depth(term, counters));
        let position = depths.max()?.checked_sub(1)?;
        let (row, width) = (&counters[position], plan.width.min(MOST_ROWS));
        if width == 1 || plan.vector.as_ref() == Some(row) || row.extent().estimate() < width / 2 {
            return None;
        }
        if position + 1 == counters.len() && plan.vector.is_some() {
            return None;
        }

        let (mut dynamic_len, mut has_reduction) = (None, false);
        for term in row_loops(&e.f, &roots, row) {
            let len = extent_of(e.f.node(term).counters());
            match len.as_constant() {
                Some(len) if len <= LONGEST_ROW => {}
                None if dynamic_len.as_ref().is_none_or(|other| *other == len) => {
                    dynamic_len = Some(len)
                }
                _ => return None,
            }
            if let Node::Reduce(reduction) = e.f.node(term).clone() {
                AlongLanes::choose(e, &reduction).ok()?;
                has_reduction = true;
            }
        }
        let has_fill = |term: &Term| matches!(e.f.node(*term), Node::Fill(_));
        let is_gatherable =
            dynamic_len.is_none() || !e.f.walk(&roots, |_| true).iter().any(has_fill);
        (has_reduction && is_gatherable).then_some(Self {
            position,
            width,
            dynamic_len,
        })
    }

    /// Builds a whole kernel, cut into tiles, and gives their number.
    pub fn build(&self, e: &mut Emitter, nest: &Nest, plan: &Plan) -> Index {
        let (outer, rest) = nest.counters.split_at(self.position);
        let (row, along) = rest.split_first().expect("there is a counter of the rows");
        e.explain("schedule", || {
            format!(
                "a map over {}; the rows {row} in groups of {}",
                ranges(&nest.counters),
                self.width
            )
        });
        // The quotient is 1 up to the longest length, and 0 beyond it.
        let size = self.dynamic_len.as_ref().map_or(self.width.into(), |len| {
            let is_short = Index::from(2 * LONGEST_ROW + 1)
                .div_mod(len + LONGEST_ROW + 1)
                .0;
            is_short * (self.width - 1) + 1
        });
        let group = e.f.space.counter(row.extent().div_ceil(&size));
        let mut axes: Vec<_> = outer.iter().chain([&group]).map(Axis::scalar).collect();
        let work = cost::work(&e.f, &nest.stores, &nest.counters) / plan.width;
        let group_len = (self.dynamic_len.as_ref()).map_or(1.into(), |len| len * &size);
        let tiles = loops::share_out_rows(e, &mut axes, work, &group_len);
        loops::walk(e, &axes, &mut |e, points| {
            let (mut point, slot) = (points[0].clone(), e.f.space.counter(self.width));
            let first = point.pop().expect("the group is last").1 * &size;
            let count = match size.as_constant() {
                Some(size) if row.extent().is_multiple_of(size) => size.into(),
                _ => e.f.min(row.extent() - &first, size.clone()),
            };
            point.push((row.clone(), first + &slot));
            let stores = Rewrite::of(&point).stores(&mut e.f, &nest.stores);
            let group = Group {
                slot,
                count,
                stores,
            };

            let Some(len) = &self.dynamic_len else {
                return group.in_phases(e, along);
            };
            let is_tiny = e.f.within(len.clone(), (LONGEST_GATHERED_ROW + 1).into());
            let is_full = e.f.equal(&group.count, self.width);
            let gathers = e.f.and(is_tiny, is_full);
            e.when(gathers, |e| group.gathered(e, along));
            let has_phases = e.f.not(gathers);
            e.when(has_phases, |e| group.in_phases(e, along));
        });
        tiles
    }
}

/// The loops that run once for each value of `row`, each after those that it needs.
fn row_loops(f: &Formula, roots: &[Term], row: &Var) -> Vec<Term> {
    let mut terms = f.walk(roots, |_| true);
    let inner: Vec<_> = terms
        .iter()
        .flat_map(|&term| f.node(term).counters().to_vec())
        .collect();
    terms.retain(|&term| f.node(term).is_loop() && f.uses(term, row) && !f.uses_any(term, &inner));
    terms.sort_unstable();
    terms
}

/// One group of rows.
struct Group {
    /// A row's place in the group.
    slot: Var,
    /// The rows that there are. Lanes beyond them hold anything.
    count: Index,
    /// What is left to do.
    stores: Vec<Store>,
}

impl Group {
    /// Builds a full group with its rows along the lanes.
    fn gathered(&self, e: &mut Emitter, along: &[Var]) {
        // A zero that is known only here keeps the loads from being hoisted to other groups.
        let (zero, value) = (e.f.space.counter(1), e.b.idx(0).value);
        e.bind(&zero, value);
        let lanes = [(self.slot.clone(), e.f.lane(self.width()) + &zero)];
        let axes: Vec<_> = along.iter().map(Axis::scalar).collect();
        let stores = Rewrite::of(&lanes).stores(&mut e.f, &self.stores);
        loops::walk(e, &axes, &mut |e, points| {
            let stores = Rewrite::of(&points[0]).stores(&mut e.f, &stores);
            e.store_all(&stores);
        });
    }

    fn in_phases(mut self, e: &mut Emitter, along: &[Var]) {
        let mut results = Vec::new();
        while let Some(&first) = row_loops(&e.f, &e.f.roots(&self.stores), &self.slot).first() {
            if self.compute_between(e, &[first], along, &mut results) {
                continue;
            }
            match e.f.node(first).clone() {
                Node::Reduce(reduction) => results.extend(self.reduce(e, first, &reduction)),
                Node::Fill(nest) => self.fill(e, first, &nest),
                _ => unreachable!("it is a loop"),
            }
        }
        if along.is_empty() {
            let (lanes, guard) = self.lanes(e);
            let stores =
                Rewrite::of(&[(self.slot.clone(), lanes.index())]).stores(&mut e.f, &self.stores);
            let stores = e.f.guarded_stores(&stores, &lanes, guard);
            return e.store_all(&stores);
        }
        self.compute_between(e, &e.f.roots(&self.stores), along, &mut results);
        self.for_each_row(e, |e, at_row| {
            let stores = at_row.stores(&mut e.f, &self.stores);
            map::store_over(e, along.to_vec(), stores);
        });
    }

    /// Computes for all rows at once what `users` need that has one value for a row, and follows
    /// from the `results` so far. Says whether there was any.
    fn compute_between(
        &mut self,
        e: &mut Emitter,
        users: &[Term],
        along: &[Var],
        results: &mut Vec<Term>,
    ) -> bool {
        let f = &e.f;
        let mut inner = along.to_vec();
        let mut accumulators = Vec::new();
        for term in f.walk(users, |_| true) {
            inner.extend_from_slice(f.node(term).counters());
            if let Node::Reduce(reduction) = f.node(term) {
                accumulators.extend_from_slice(&reduction.accumulators);
            }
        }
        let is_wanted = |term: Term| {
            matches!(f.node(term), Node::Apply { .. })
                && f.ty(term).is_float()
                && f.uses(term, &self.slot)
                && !f.uses_any(term, &inner)
                && !f.uses_slots(term, &accumulators)
                && f.outside_loops(&[term])
                    .iter()
                    .any(|part| results.contains(part))
        };
        let mut wanted = f.walk(users, |term| !is_wanted(term));
        wanted.retain(|&term| is_wanted(term));
        if wanted.is_empty() {
            return false;
        }
        let vectors = self.for_all_rows(e, &wanted);
        results.extend(self.keep(e, &wanted, vectors));
        true
    }

    /// Builds a reduction of each row, and gives the terms that stand for its results from now on.
    fn reduce(&mut self, e: &mut Emitter, whole: Term, reduction: &Reduction) -> Vec<Term> {
        let part = |(at, &init): (usize, &Term)| e.f.intern(Node::Part(whole, at), e.f.ty(init));
        let parts: Vec<_> = reduction.inits.iter().enumerate().map(part).collect();
        let Ok(plan) = AlongLanes::choose(e, reduction) else {
            // It has been simplified since the groups were chosen.
            let buffers = self.buffers_like(e, &parts, 1);
            let stores = Store::each(&buffers, &self.slot.index(), parts.clone());
            self.for_each_row(e, |e, at_row| {
                let stores = at_row.stores(&mut e.f, &stores);
                e.store_all(&stores);
            });
            return self.load_from_now_on(e, &parts, &buffers);
        };
        let (rows, lanes) = (self.width(), plan.lanes);
        let buffers = self.buffers_like(e, &parts, lanes);
        self.for_each_row(e, |e, at_row| {
            let own = at_row.term(&mut e.f, whole);
            let Node::Reduce(own) = e.f.node(own).clone() else {
                unreachable!("it stays a reduction")
            };
            let start = at_row.index(&mut e.f, &(&self.slot * lanes));
            let partials = plan.partials(e, &own);
            let partials = partials
                .into_iter()
                .map(|value| e.term_for(value))
                .collect();
            let stores = Store::each(&buffers, &(start + e.f.lane(lanes)), partials);
            e.store_all(&stores);
        });

        let inits = self.for_all_rows(e, &reduction.inits);
        let mut vectors = Vec::new();
        for (part, (combination, init)) in plan.combinations.iter().zip(inits).enumerate() {
            let load = |at: i64| {
                let address = e.f.lane(rows) + at * rows;
                let load = e.reload(&buffers[part..=part], address)[0];
                e.value(load)
            };
            let partials = (0..lanes).map(load).collect();
            let combined = combine_neighbours(e, combination.name, partials);
            let combined = e.term_for(combined);
            vectors.push(e.f.call(combination.name, vec![init, combined]));
        }
        self.keep(e, &parts, vectors)
    }

    /// Builds a fill for each row, in a buffer with room for all of them.
    fn fill(&mut self, e: &mut Emitter, fill: Term, nest: &Nest) {
        let old = e.f.buffers[nest.stores[0].to.buffer].clone();
        let buffer = e.f.scratch(old.element, &old.len * self.width());
        let moved = |access: &Access| Access {
            buffer,
            address: &self.slot * &old.len + &access.address,
            ..access.clone()
        };
        let stores = nest.stores.iter().map(|store| Store {
            to: moved(&store.to),
            value: store.value,
        });
        let stores: Vec<_> = stores.collect();
        self.for_each_row(e, |e, at_row| {
            let stores = at_row.stores(&mut e.f, &stores);
            map::store_over(e, nest.counters.clone(), stores);
        });

        // A load's address may hold another load, so each is looked for anew.
        let (fence, mut stores) = (e.fence(), self.stores.clone());
        loop {
            let mut terms = e.f.walk(&e.f.roots(&stores), |_| true).into_iter();
            let Some((old, access)) = terms.find_map(|term| match e.f.node(term) {
                Node::Load(access) if access.after == Some(fill) => Some((term, moved(access))),
                _ => None,
            }) else {
                break;
            };
            let new = e.f.load(Access {
                after: Some(fence),
                ..access
            });
            stores = Rewrite::default()
                .replacing(&[old], &[new])
                .stores(&mut e.f, &stores);
        }
        self.stores = stores;
    }

    /// Stores `vectors`, and puts loads of a row's lane in place of `terms`. Gives those loads.
    fn keep(&mut self, e: &mut Emitter, terms: &[Term], vectors: Vec<Term>) -> Vec<Term> {
        let buffers = self.buffers_like(e, terms, 1);
        let stores = Store::each(&buffers, &e.f.lane(self.width()), vectors);
        e.store_all(&stores);
        self.load_from_now_on(e, terms, &buffers)
    }

    /// Scratch memory for so many elements in each row, of the type of each of `terms`.
    fn buffers_like(&self, e: &mut Emitter, terms: &[Term], len: i64) -> Vec<usize> {
        let scratch = |&term: &Term| e.f.scratch(e.f.ty(term), (self.width() * len).into());
        terms.iter().map(scratch).collect()
    }

    fn load_from_now_on(
        &mut self,
        e: &mut Emitter,
        terms: &[Term],
        buffers: &[usize],
    ) -> Vec<Term> {
        let loads = e.reload(buffers, self.slot.index());
        self.stores = Rewrite::default()
            .replacing(terms, &loads)
            .stores(&mut e.f, &self.stores);
        loads
    }

    fn for_each_row(&self, e: &mut Emitter, body: impl FnOnce(&mut Emitter, &mut Rewrite)) {
        e.repeat_between([&0.into(), &self.count, &self.slot.extent()], |e, at| {
            body(e, &mut Rewrite::of(&[(self.slot.clone(), at)]));
        });
    }

    /// `terms` with the rows along the lanes.
    fn for_all_rows(&self, e: &mut Emitter, terms: &[Term]) -> Vec<Term> {
        let (lanes, guard) = self.lanes(e);
        let terms = Rewrite::of(&[(self.slot.clone(), lanes.index())]).terms(&mut e.f, terms);
        e.f.guarded(&terms, &lanes, guard)
    }

    /// The counter of the lanes, and which of them have a row.
    fn lanes(&self, e: &mut Emitter) -> (Var, Term) {
        let index = e.f.lane(self.width());
        let lanes =
            e.f.lane_in(&e.f.index_needs(&index))
                .expect("a group has several rows");
        (lanes, e.f.within(index, self.count.clone()))
    }

    fn width(&self) -> i64 {
        self.slot.extent().constant()
    }
}

/// Takes some vectors as one run, and combines neighbours in it until one vector is left. Their
/// number is a power of two.
fn combine_neighbours(e: &Emitter, name: &str, mut vectors: Vec<Value>) -> Value {
    let width = vectors[0].ty().lanes().expect("they are vectors") as i64;
    while vectors.len() > 1 {
        let combine = |pair: &[Value]| {
            let halves = [0, 1]
                .map(|start| e.shuffle(pair[0], pair[1], (0..width).map(|at| 2 * at + start)));
            e.b.apply(name, &halves, pair[0].ty())
        };
        vectors = vectors.chunks(2).map(combine).collect();
    }
    vectors[0]
}
