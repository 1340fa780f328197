//! Scatters, with no atomics: the updates are sorted by where they go, and those for one place are
//! combined by a scan.
//!
//! An *item* is a row of the indices, with a place in its window on the dimensions where windows
//! can overlap. Two items write either the same elements or none in common.

use super::fold::Monoid;
use super::scan::Scanning;
use super::sort::Sorting;
use super::{map, through_scratch};
use crate::sizes::{MOST_STEPS, threads_for};
use crate::stages::{Grid, Stages};
use crate::thread::{choose, clamp, point, wide};
use tenon_codegen::formula::{
    Access, Combiner, Formula, Nest, Reduction, Rewrite, Scatter, Store, Term,
};
use tenon_index::{Index, Var, extent_of};
use tenon_mlir::IntPredicate;

/// Up to this many items, one launch that takes them in order is faster than several.
const FEW_ITEMS: i64 = 32;

pub fn scatter(
    s: &mut Stages,
    Scatter {
        row,
        window,
        apart,
        fence,
    }: Scatter,
) {
    let items: Vec<_> = row
        .into_iter()
        .chain(
            window
                .counters
                .into_iter()
                .filter(|own| !apart.contains(own)),
        )
        .collect();
    let (count, stores) = (extent_of(&items), window.stores);
    if (&count * extent_of(&apart)).is(0) || stores[0].to.guard == Term::FALSE {
        return;
    }

    let olds: Vec<_> = stores
        .iter()
        .map(|store| s.f.load(store.to.clone()))
        .collect();
    let slots: Vec<_> = olds.iter().map(|&old| s.f.slot(s.f.ty(old))).collect();
    let values: Vec<_> = stores.iter().map(|store| store.value).collect();
    let next = Rewrite::default()
        .replacing(&olds, &slots)
        .terms(&mut s.f, &values);
    let overwrites =
        !s.f.walk(&next, |_| true)
            .iter()
            .any(|term| slots.contains(term));
    let reduction = Reduction {
        counters: Vec::new(),
        inits: slots.clone(),
        accumulators: slots,
        next,
    };
    let combinations = s.f.combinations(&reduction);
    if s.is_plain
        || count.as_constant().is_some_and(|count| count <= FEW_ITEMS)
        || !(overwrites || combinations.is_some())
    {
        return in_order(s, &items, &apart, &stores, fence);
    }

    let Sorted {
        rank,
        key,
        is_last,
        mut item,
    } = sort_by_place(s, &items, &apart, &stores[0].to);
    let mut places = Vec::new();
    for store in &stores {
        let to = item.access(
            &mut s.f,
            &Access {
                after: None,
                ..store.to.clone()
            },
        );
        places.push(Access {
            guard: s.f.and(to.guard, is_last),
            ..to
        });
    }
    let Some(combinations) = combinations else {
        let stores = places
            .into_iter()
            .zip(item.terms(&mut s.f, &values))
            .map(|(to, value)| Store { to, value });
        return map::map(
            s,
            Nest {
                counters: [vec![rank], apart].concat(),
                stores: stores.collect(),
            },
        );
    };

    let own = Monoid::read(&mut s.f, &reduction)
        .expect("its combinations are known")
        .combiner;
    let olds: Vec<_> = places.iter().map(|to| s.f.load(to.clone())).collect();
    let news = own.apply(&mut s.f, &olds, &own.left);
    let stores = places
        .into_iter()
        .zip(news)
        .map(|(to, value)| Store { to, value })
        .collect();
    let contributions: Vec<_> = combinations.iter().map(|own| own.contribution).collect();
    let elements = [item.terms(&mut s.f, &contributions), vec![key]].concat();
    let (combiner, is_across) = (by_key(&mut s.f, own, key), !apart.is_empty());
    Scanning {
        lines: apart,
        step: rank,
        elements,
        combiner,
        stores,
        start: None,
    }
    .schedule(s, is_across);
}

/// A thread for each place where windows cannot meet, which takes all items one after another: in
/// several launches, if they are many.
fn in_order(s: &mut Stages, items: &[Var], apart: &[Var], stores: &[Store], fence: Term) {
    let (places, count) = (extent_of(apart), extent_of(items));
    let (threads, turns) = (threads_for(s, &places), count.div_ceil(MOST_STEPS));
    s.repeat(turns.clone(), |s, turn| {
        s.launch(
            Grid {
                label: "items",
                threads,
                counts: vec![places.div_ceil(threads)],
            },
            |e, w| {
                let (place, inside) = clamp(&mut e.f, &w.place[0] * threads + &w.thread, &places);
                let first = turn * MOST_STEPS;
                let end = if turns.is(1) {
                    count.clone()
                } else {
                    e.f.min(&first + MOST_STEPS, count.clone())
                };
                e.when(inside, |e| {
                    e.repeat_between([&first, &end, &count], |e, item| {
                        let (at, now) = (
                            [point(apart, &place), point(items, &item)].concat(),
                            e.fence(),
                        );
                        let stores = Rewrite::of(&at)
                            .replacing(&[fence], &[now])
                            .stores(&mut e.f, stores);
                        wide::store(e, &stores);
                    });
                });
            },
        );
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
    let (count, ctx) = (extent_of(items), s.f.ctx);
    let integer = |size: &Index| {
        ctx.int(if size.bounds().1 <= i32::MAX.into() {
            32
        } else {
            64
        })
    };
    let (position, rank) = (s.f.space.counter(&count), s.f.space.counter(&count));
    let corner = apart
        .iter()
        .map(|counter| (counter.clone(), Index::default()));
    let at: Vec<_> = point(items, &position.index())
        .into_iter()
        .chain(corner)
        .collect();
    let corner = Rewrite::of(&at).access(
        &mut s.f,
        &Access {
            after: None,
            ..to.clone()
        },
    );

    let key_type = integer(&s.f.buffers[to.buffer].len);
    let (place, outside) = (
        cast(&mut s.f, corner.address, key_type),
        s.f.constant(key_type.int_attr(-1)),
    );
    let values = [
        s.f.select(corner.guard, place, outside),
        cast(&mut s.f, position.index(), integer(&count)),
    ];
    let (stores, loads) = through_scratch(s, std::slice::from_ref(&rank), &values);
    let [first, second] = [(); 2].map(|()| s.f.slot(key_type));
    let before = s.f.compare(IntPredicate::Slt, first, second);
    let (keys, first, second) = (vec![values[0]], vec![first], vec![second]);
    Sorting {
        lines: Vec::new(),
        position,
        keys,
        first,
        second,
        before,
        rank: rank.clone(),
        stores,
    }
    .schedule(s);

    let (following, has_following) = clamp(&mut s.f, &rank + 1, &count);
    let following = Rewrite::of(&[(rank.clone(), following)]).term(&mut s.f, loads[0]);
    let is_same = s.f.compare(IntPredicate::Eq, loads[0], following);
    let goes_on = s.f.and(has_following, is_same);
    let origin =
        s.f.apply("arith.index_cast", [].into(), vec![loads[1]], ctx.index());
    let origin = s.f.index(origin);
    // Each origin is an item's number. Saying so keeps its quotients simple.
    let origin = s.f.min(origin, count - 1);
    Sorted {
        rank,
        key: loads[0],
        is_last: s.f.not(goes_on),
        item: Rewrite::of(&point(items, &origin)),
    }
}

/// A combiner that has a key as its last part, and starts anew where that changes.
fn by_key(f: &mut Formula, mut own: Combiner, key: Term) -> Combiner {
    let [left, right] = [(); 2].map(|()| f.slot(f.ty(key)));
    let is_same = f.compare(IntPredicate::Eq, left, right);
    let combined = [choose(f, is_same, &own.combined, &own.right), vec![right]].concat();
    own.left.push(left);
    own.right.push(right);
    Combiner {
        combined,
        commutes: false,
        ..own
    }
}

fn cast(f: &mut Formula, index: Index, ty: tenon_mlir::Type) -> Term {
    let index = f.integer(index);
    f.apply("arith.index_cast", [].into(), vec![index], ty)
}
