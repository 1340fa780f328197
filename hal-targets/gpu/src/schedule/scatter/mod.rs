//! Scatters, with no atomics: the updates are sorted by where they go, and those for one place are
//! combined by a segmented scan. For `x.at[[2, 0, 2]].add([a, b, c])`:
//!
//! ```text
//! places, sorted   0   2   2
//! updates          b   a   c
//! scan             b   a   a + c
//! last for place   yes no  yes        only these are stored
//! ```
//!
//! The sort is stable, so the updates for one place stay in the program's order, and the result is
//! the same on every run. Where updates overwrite, the scan is left out, and the last one wins.
//!
//! An *item* is a row of the indices, with a place in its window on the dimensions where windows
//! can overlap. Two items write either the same elements or none in common. The window's other
//! counters are *apart*: threads that differ in them never meet.
//!
//! A scatter into few places needs no sort: see `by_places`.

mod by_places;

use super::fold::Monoid;
use super::scan::Scanning;
use super::sort::Sorting;
use super::{map, through_scratch};
use crate::sizes::{MAX_STEPS, threads_for};
use crate::stages::{Grid, Stages};
use crate::thread::{choose, clamp, wide};
use tenon_codegen::formula::{
    Access, Combiner, Formula, Nest, Reduction, Rewrite, Scatter, Store, Term,
};
use tenon_index::{Index, Var, extent_of, point_at};
use tenon_mlir::{IntPredicate, Type};

/// Up to this many items, one launch that takes them in order is faster than several.
const FEW_ITEMS: i64 = 32;

pub fn schedule(s: &mut Stages, scatter: Scatter) {
    let apart = scatter.apart;
    let stores = scatter.window.stores;
    let mut items = Vec::from_iter(scatter.row);
    let window = scatter.window.counters.into_iter();
    items.extend(window.filter(|counter| !apart.contains(counter)));
    let count = extent_of(&items);
    if (&count * extent_of(&apart)).is(0) || stores[0].to.guard == Term::FALSE {
        return;
    }

    let values: Vec<_> = stores.iter().map(|store| store.value).collect();
    let update = as_reduction(&mut s.f, &stores, &values);
    let update_terms = s.f.walk(&update.next, |_| true);
    let overwrites = !update_terms
        .iter()
        .any(|term| update.accumulators.contains(term));
    let combinations = s.f.combinations(&update);
    let is_few = count.as_constant().is_some_and(|count| count <= FEW_ITEMS);
    if s.is_plain || is_few || !(overwrites || combinations.is_some()) {
        s.explain("schedule", || {
            format!("scatter of {count} items, one after another")
        });
        if !s.is_plain && !is_few {
            s.explain("fallback", || {
                "its body neither overwrites nor is one commutative op".into()
            });
        }
        return in_order(s, &items, &apart, &stores, scatter.fence);
    }

    if let Some(combinations) = &combinations
        && by_places::schedule(s, &items, &apart, &stores, combinations)
    {
        return;
    }

    s.explain("schedule", || {
        format!("scatter of {count} items, sorted by their places")
    });
    let mut sorted = sort_by_place(s, &items, &apart, &stores[0].to);
    let mut places = Vec::new();
    for store in &stores {
        let to = sorted.item.access(&mut s.f, &unordered(&store.to));
        let guard = s.f.and(to.guard, sorted.is_last);
        places.push(Access { guard, ..to });
    }
    let Some(combinations) = combinations else {
        let nest = Nest {
            counters: [vec![sorted.rank], apart].concat(),
            stores: store_each(places, sorted.item.terms(&mut s.f, &values)),
        };
        return map::schedule(s, &nest);
    };

    let Monoid { combiner, .. } =
        Monoid::read(&mut s.f, &update).expect("its combinations are known");
    let olds: Vec<_> = places.iter().map(|to| s.f.load(to.clone())).collect();
    let news = combiner.apply(&mut s.f, &olds, &combiner.left);
    let contributions: Vec<_> = combinations
        .iter()
        .map(|combination| combination.contribution)
        .collect();
    let mut elements = sorted.item.terms(&mut s.f, &contributions);
    elements.push(sorted.key);
    let scanning = Scanning {
        is_across: !apart.is_empty(),
        lines: apart,
        step: sorted.rank,
        elements,
        combiner: segmented(&mut s.f, combiner, sorted.key),
        stores: store_each(places, news),
        start: None,
    };
    scanning.schedule(s);
}

/// One update as a step of a reduction, whose accumulators are the elements that it replaces.
fn as_reduction(f: &mut Formula, stores: &[Store], values: &[Term]) -> Reduction {
    let olds: Vec<_> = stores
        .iter()
        .map(|store| f.load(store.to.clone()))
        .collect();
    let slots: Vec<_> = olds.iter().map(|&old| f.slot(f.ty(old))).collect();
    Reduction {
        counters: Vec::new(),
        next: Rewrite::default().replacing(&olds, &slots).terms(f, values),
        inits: slots.clone(),
        accumulators: slots,
    }
}

/// The same place, for a stage that writes it only once.
fn unordered(to: &Access) -> Access {
    Access {
        after: None,
        ..to.clone()
    }
}

/// Where the elements of an item start.
fn first_element(f: &mut Formula, apart: &[Var], to: &Access) -> Access {
    let start: Vec<_> = apart.iter().map(|it| (it.clone(), 0.into())).collect();
    Rewrite::of(&start).access(f, &unordered(to))
}

fn store_each(places: Vec<Access>, values: Vec<Term>) -> Vec<Store> {
    let pairs = places.into_iter().zip(values);
    pairs.map(|(to, value)| Store { to, value }).collect()
}

/// A thread for each place where windows cannot meet, which takes all items one after another: in
/// several launches, if they are many.
fn in_order(s: &mut Stages, items: &[Var], apart: &[Var], stores: &[Store], fence: Term) {
    let places = extent_of(apart);
    let count = extent_of(items);
    let threads = threads_for(s, &places);
    let turns = count.div_ceil(MAX_STEPS);
    s.repeat(turns.clone(), |s, turn| {
        let grid = Grid {
            label: "items",
            threads,
            counts: vec![places.div_ceil(threads)],
        };
        s.launch(grid, |e, w| {
            let (place, inside) = clamp(&mut e.f, &w.place[0] * threads + &w.thread, &places);
            let first = turn * MAX_STEPS;
            let end = if turns.is(1) {
                count.clone()
            } else {
                e.f.min(&first + MAX_STEPS, count.clone())
            };
            e.when(inside, |e| {
                e.repeat_between([&first, &end, &count], |e, item| {
                    let counters = [point_at(apart, &place), point_at(items, &item)].concat();
                    let after_earlier_items = e.fence();
                    let stores = Rewrite::of(&counters)
                        .replacing(&[fence], &[after_earlier_items])
                        .stores(&mut e.f, stores);
                    wide::store(e, &stores);
                });
            });
        });
    });
}

/// The items in the order of their places, and in the program's order within a place.
struct Sorted {
    rank: Var,
    /// Stands for the place of the item at `rank`.
    key: Term,
    /// Whether that is the last item for its place.
    is_last: Term,
    /// Gives terms of that item.
    item: Rewrite,
}

fn sort_by_place(s: &mut Stages, items: &[Var], apart: &[Var], to: &Access) -> Sorted {
    let count = extent_of(items);
    let ctx = s.f.ctx;
    let type_for = |size: &Index| {
        let fits_32_bits = size.bounds().1 <= i32::MAX.into();
        ctx.int(if fits_32_bits { 32 } else { 64 })
    };
    let position = s.f.space.counter(&count);
    let rank = s.f.space.counter(&count);

    // An item's key is the address of its first element, or -1 if it is out of bounds.
    let corner = first_element(&mut s.f, apart, to);
    let corner = Rewrite::of(&point_at(items, &position.index())).access(&mut s.f, &corner);
    let key_type = type_for(&s.f.buffers[to.buffer].len);
    let address = cast(&mut s.f, corner.address, key_type);
    let out_of_bounds = s.f.constant(key_type.int_attr(-1));
    let key = s.f.select(corner.guard, address, out_of_bounds);
    let number = cast(&mut s.f, position.index(), type_for(&count));

    let (stores, loads) = through_scratch(s, std::slice::from_ref(&rank), &[key, number]);
    let first = s.f.slot(key_type);
    let second = s.f.slot(key_type);
    let sorting = Sorting {
        lines: Vec::new(),
        position,
        keys: vec![key],
        first: vec![first],
        second: vec![second],
        before: s.f.compare(IntPredicate::Slt, first, second),
        rank: rank.clone(),
        stores,
    };
    sorting.schedule(s);

    let (key, number) = (loads[0], loads[1]);
    let (next_rank, has_next) = clamp(&mut s.f, &rank + 1, &count);
    let next_key = Rewrite::of(&[(rank.clone(), next_rank)]).term(&mut s.f, key);
    let is_same = s.f.compare(IntPredicate::Eq, key, next_key);
    let continues = s.f.and(has_next, is_same);
    let number =
        s.f.apply("arith.index_cast", [].into(), vec![number], ctx.index());
    let number = s.f.index(number);
    // It is below the count anyway. Saying so keeps its quotients simple.
    let number = s.f.min(number, count - 1);
    Sorted {
        rank,
        key,
        is_last: s.f.not(continues),
        item: Rewrite::of(&point_at(items, &number)),
    }
}

/// A combiner that has a key as its last part, and starts anew where that changes.
fn segmented(f: &mut Formula, mut combiner: Combiner, key: Term) -> Combiner {
    let left_key = f.slot(f.ty(key));
    let right_key = f.slot(f.ty(key));
    let is_same = f.compare(IntPredicate::Eq, left_key, right_key);
    combiner.combined = choose(f, is_same, &combiner.combined, &combiner.right);
    combiner.combined.push(right_key);
    combiner.left.push(left_key);
    combiner.right.push(right_key);
    combiner.commutes = false;
    combiner
}

fn cast(f: &mut Formula, index: Index, ty: Type) -> Term {
    let index = f.integer(index);
    f.apply("arith.index_cast", [].into(), vec![index], ty)
}
