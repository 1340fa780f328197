//! Top-k for a small k: one pass over each line, with the best so far in a sorted list.
//!
//! Few elements beat the last of the list. So a block of them is first compared with it all at
//! once, in vectors, and most blocks cost no more than that.

use super::loops::{self, Axis};
use super::map;
use crate::cost;
use crate::emit::Emitter;
use crate::formula::{Rewrite, Store, Term, TopK};
use tenon_index::{Index, Var};
use tenon_mlir::{Scalar, Value};

/// The vectors of a block. With more, too many blocks would hold an element that enters the list.
const BLOCK_VECTORS: i64 = 2;

/// The operations that an element is taken to cost, in the estimate of the work.
const ELEMENT_COST: i64 = 4;

/// Builds the top-k, and gives its number of tiles.
pub fn top_k(e: &mut Emitter, top: TopK) -> Index {
    let (b, len, k) = (e.b, top.position.extent(), top.rank.extent());
    let key_type = b.int(e.f.ty(top.element).bits().unwrap_or(64));
    // The keys and the positions. A last, spare entry takes what falls off the list.
    let list = [key_type, b.index()].map(|ty| e.f.scratch(ty, &k + 1));
    let mut axes: Vec<_> = top.lines.iter().map(Axis::scalar).collect();
    let tiles = loops::share_out(
        e,
        &mut axes,
        cost::points(&top.lines).saturating_mul(ELEMENT_COST * len.estimate()),
    );
    let block = BLOCK_VECTORS * cost::lanes(&e.f, &e.target, &[top.element]);
    e.explain("schedule", || {
        format!("the top {k} of lines of {len}, in a sorted list")
    });
    let blocks = if e.target.vector_bytes > 0 {
        len.div_mod(block).0
    } else {
        0.into()
    };

    loops::walk(e, &axes, &mut |e, points| {
        let element = Rewrite::of(&points[0]).term(&mut e.f, top.element);
        let line = Line {
            element,
            position: &top.position,
            unsigned: top.unsigned,
            list,
            k: b.scalar(e.index(&k)),
        };
        let last = e.term_for(b.int_of(key_type, 0).value);
        let last = e.loop_carrying([&0.into(), &blocks, &blocks], &[last], |e, at, last| {
            vec![line.take_block(e, &(at * block), block, last[0])]
        });
        line.take_each(e, [&(&blocks * block), &len], last[0]);

        let position = e.reload(&list[1..], top.rank.index())[0];
        let point = [
            &points[0][..],
            &[(top.position.clone(), e.f.index(position))],
        ]
        .concat();
        let stores = Rewrite::of(&point).stores(&mut e.f, &top.stores);
        map::store_over(e, vec![top.rank.clone()], stores);
    });
    tiles
}

/// One line, with its list. Its methods take the key of the list's last entry, and give the next
/// one.
struct Line<'a> {
    element: Term,
    position: &'a Var,
    unsigned: bool,
    list: [usize; 2],
    k: Scalar<'a>,
}

impl Line<'_> {
    /// Takes the `len` elements from `first` on, unless the list is full and none of them beats its
    /// last.
    fn take_block(&self, e: &mut Emitter, first: &Index, len: i64, last: Term) -> Term {
        let (b, lane) = (e.b, e.f.lane(len));
        let beats = self
            .key(e, first + lane, len)
            .gt(e.value_with_lanes(last, len));
        let any = b
            .op("vector.reduction")
            .operands(&[beats.value])
            .attr("kind", b.spelled_attr("#vector.kind<or>"));
        let is_needed = b.scalar(any.value(b.bool())) | b.scalar(e.index(first)).lt(self.k.value);
        let unchanged = e.value(last);
        let take = || {
            e.inside(|e| {
                let last = self.take_each(e, [first, &(first + len)], last);
                vec![e.value(last)]
            })
        };
        let last = b.if_else(is_needed.value, take, || vec![unchanged]);
        e.term_for(last[0])
    }

    fn take_each(&self, e: &mut Emitter, [first, end]: [&Index; 2], last: Term) -> Term {
        let b = e.b;
        e.loop_carrying(
            [first, end, &self.position.extent()],
            &[last],
            |e, at, last| {
                let (key, at, last) = (
                    self.key(e, at.clone(), 1),
                    b.scalar(e.index(&at)),
                    e.value(last[0]),
                );
                let enters = at.lt(self.k.value) | key.gt(last);
                let enter = || e.inside(|e| vec![insert(e, &self.list, key, at, self.k)]);
                let last = b.if_else(enters.value, enter, || vec![last]);
                vec![e.term_for(last[0])]
            },
        )[0]
    }

    fn key<'b>(&self, e: &mut Emitter<'b>, at: Index, width: i64) -> Scalar<'b> {
        let element = Rewrite::of(&[(self.position.clone(), at)]).term(&mut e.f, self.element);
        tenon_ir::TopK::key(
            e.b.scalar(e.value_with_lanes(element, width)),
            self.unsigned,
        )
    }
}

/// Puts an entry behind those that are at least as large, and gives the key of the list's last.
fn insert(e: &mut Emitter, list: &[usize], key: Scalar, at: Scalar, k: Scalar) -> Value {
    let b = e.b;
    let before = |e: &mut Emitter, slot: Scalar| {
        let previous = e.as_index(slot.max(1) - 1);
        e.reload(list, previous)
    };
    let put = |e: &mut Emitter, slot: Scalar, entry: Vec<Term>| {
        let to = e.as_index(slot);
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
    let entry = vec![e.term_for(key.value), e.term_for(at.value)];
    put(e, b.scalar(slot), entry);
    let last = before(e, (at + 1).min(k))[0];
    e.value(last)
}
