//! Top-k for a small k: one pass over each line, with the best so far in a sorted list.
//!
//! Few elements beat the last of the list, so most cost one comparison.

use super::loops::{self, Axis};
use super::{cost, map};
use crate::emit::Emitter;
use crate::formula::{Nest, Rewrite, Store, Term, TopK};
use tenon_index::Index;
use tenon_mlir::{Scalar, Value};

pub fn top_k(e: &mut Emitter, top: TopK) -> Index {
    let (b, len, k) = (e.b, top.position.extent(), top.rank.extent());
    let key_type = b.int(e.f.ty(top.element).bits().unwrap_or(64));
    // The keys and the positions. A last, spare entry takes what falls off the list.
    let list = [key_type, b.index()].map(|ty| e.f.scratch(ty, &k + 1));
    let mut axes: Vec<_> = top.lines.iter().map(Axis::scalar).collect();
    let tiles = loops::share_out(e, &mut axes, cost::points(&top.lines).saturating_mul(4 * len.estimate()));

    loops::walk(e, &axes, &mut |e, points| {
        let (k, start) = (b.scalar(e.index(&k)), e.known(b.int_of(key_type, 0).value));
        e.carry([&0.into(), &len, &len], &[start], |e, at, last| {
            let element = Rewrite::of(&[&points[0][..], &[(top.position.clone(), at.clone())]].concat())
                .term(&mut e.f, top.element);
            let (key, at, last) = (b.scalar(e.value(element)), b.scalar(e.index(&at)), e.value(last[0]));
            let key = tenon_ir::TopK::key(key, top.unsigned);
            let enters = at.lt(k) | key.gt(last);
            let enter = || e.inside(|e| vec![insert(e, &list, key, at, k)]);
            let last = b.if_else(enters.value, enter, || vec![last]);
            vec![e.known(last[0])]
        });

        let position = e.elements(&list[1..], top.rank.index())[0];
        let point = [&points[0][..], &[(top.position.clone(), e.f.index(position))]].concat();
        let stores = Rewrite::of(&point).stores(&mut e.f, &top.stores);
        map::nest(e, Nest { counters: vec![top.rank.clone()], stores });
    });
    tiles
}

/// Puts an entry behind those that are at least as large, and gives the key of the list's last.
fn insert(e: &mut Emitter, list: &[usize], key: Scalar, at: Scalar, k: Scalar) -> Value {
    let b = e.b;
    let before = |e: &mut Emitter, slot: Scalar| {
        let previous = e.place(slot.max(1) - 1);
        e.elements(list, previous)
    };
    let put = |e: &mut Emitter, slot: Scalar, entry: Vec<Term>| {
        let to = e.place(slot);
        e.store_all(&Store::each(list, &to, entry));
    };

    let e = std::cell::RefCell::new(e);
    let moves_up = |slot: &[Value]| {
        e.borrow_mut().inside(|e| {
            let other = before(e, b.scalar(slot[0]))[0];
            (b.scalar(slot[0]).gt(0) & key.gt(e.value(other))).value
        })
    };
    let make_room = |slot: &[Value]| {
        e.borrow_mut().inside(|e| {
            let entry = before(e, b.scalar(slot[0]));
            put(e, b.scalar(slot[0]), entry);
            vec![(b.scalar(slot[0]) - 1).value]
        })
    };
    let slot = b.while_loop(&[at.min(k).value], moves_up, make_room)[0];

    let e = e.into_inner();
    let entry = vec![e.known(key.value), e.known(at.value)];
    put(e, b.scalar(slot), entry);
    let last = before(e, (at + 1).min(k))[0];
    e.value(last)
}
