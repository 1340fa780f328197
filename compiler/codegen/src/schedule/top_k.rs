//! Top-k for a k that is small beside the line: one pass, with the best so far in a heap.
//!
//! The worst of them is at the root, and few elements beat it. So a block of them is first compared
//! with it all at once, in vectors, and most blocks cost no more than that. An element that enters
//! takes `log k` steps, and so does each entry when the heap is sorted at the end.

use super::loops::{self, Axis};
use super::map;
use crate::cost;
use crate::emit::Emitter;
use crate::formula::{Rewrite, Store, Term, TopK};
use std::cell::RefCell;
use tenon_index::{Index, Var};
use tenon_mlir::Scalar;

/// The vectors of a block. With more, too many blocks would hold an element that enters the heap.
const BLOCK_VECTORS: i64 = 2;

/// The operations that an element is taken to cost, in the estimate of the work.
const ELEMENT_COST: i64 = 4;

/// Builds the top-k, and gives its number of tiles.
pub fn top_k(e: &mut Emitter, top: TopK) -> Index {
    let (b, len, k) = (e.b, top.position.extent(), top.rank.extent());
    let key_type = b.int(e.f.ty(top.element).bits().unwrap_or(64));
    let heap = Heap {
        buffers: [key_type, b.index()].map(|ty| e.f.scratch(ty, k.clone())),
        unsigned: top.unsigned && !e.f.ty(top.element).is_float(),
    };
    let mut axes: Vec<_> = top.lines.iter().map(Axis::scalar).collect();
    let tiles = loops::share_out_rows(
        e,
        &mut axes,
        cost::points(&top.lines).saturating_mul(ELEMENT_COST * len.estimate()),
        &len,
    );
    let block = BLOCK_VECTORS * cost::lanes(&e.f, &e.target, &[top.element]);
    e.explain("schedule", || {
        format!("the top {k} of lines of {len}, in a heap")
    });
    let blocks = if e.target.vector_bytes > 0 {
        (&len - &k).div_mod(block).0
    } else {
        0.into()
    };

    loops::walk(e, &axes, &mut |e, points| {
        let element = Rewrite::of(&points[0]).term(&mut e.f, top.element);
        let line = Line {
            element,
            position: &top.position,
            heap: &heap,
            k: &k,
        };
        line.take_first(e);
        e.repeat(&blocks, |e, at| {
            line.take_block(e, &(at * block + &k), block)
        });
        line.take_each(e, [&(&blocks * block + &k), &len]);
        heap.sort(e, &k);

        let position = e.reload(&heap.buffers[1..], top.rank.index())[0];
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

/// One line, with its heap of `k` entries.
struct Line<'a> {
    element: Term,
    position: &'a Var,
    heap: &'a Heap,
    k: &'a Index,
}

impl Line<'_> {
    /// Makes a heap of the first `k` elements. Each sinks among the later ones, which are in order.
    fn take_first(&self, e: &mut Emitter) {
        e.repeat(self.k, |e, step| {
            let at = self.k - 1 - step;
            let entry = self.entry(e, &at);
            self.heap.sink(e, entry, &at, self.k);
        });
    }

    /// Takes the `len` elements from `first` on, unless none of them beats the root.
    fn take_block(&self, e: &mut Emitter, first: &Index, len: i64) {
        let (root, lane) = (
            e.reload(&self.heap.buffers[..1], 0.into())[0],
            e.f.lane(len),
        );
        let beats = self
            .key(e, first + lane, len)
            .gt(e.value_with_lanes(root, len));
        let is_needed = e.term_for(e.any_lane(beats.value));
        e.when(is_needed, |e| self.take_each(e, [first, &(first + len)]));
    }

    fn take_each(&self, e: &mut Emitter, [first, end]: [&Index; 2]) {
        e.repeat_between([first, end, &self.position.extent()], |e, at| {
            let (entry, root) = (self.entry(e, &at), self.heap.get(e, e.b.idx(0)));
            let enters = e.term_for(entry.key.gt(root.key.value).value);
            e.when(enters, |e| self.heap.sink(e, entry, &0.into(), self.k));
        });
    }

    fn entry<'b>(&self, e: &mut Emitter<'b>, at: &Index) -> Entry<'b> {
        Entry {
            key: self.key(e, at.clone(), 1),
            position: e.b.scalar(e.index(at)),
        }
    }

    fn key<'b>(&self, e: &mut Emitter<'b>, at: Index, width: i64) -> Scalar<'b> {
        let element = Rewrite::of(&[(self.position.clone(), at)]).term(&mut e.f, self.element);
        tenon_ir::TopK::key(
            e.b.scalar(e.value_with_lanes(element, width)),
            self.heap.unsigned,
        )
    }
}

#[derive(Clone, Copy)]
struct Entry<'b> {
    key: Scalar<'b>,
    position: Scalar<'b>,
}

impl<'b> Entry<'b> {
    /// Of two equal keys, the later is the worse.
    fn is_worse_than(self, other: Self) -> Scalar<'b> {
        let is_later = self.key.eq(other.key.value) & self.position.gt(other.position.value);
        self.key.lt(other.key.value) | is_later
    }
}

/// Entries in scratch memory, none of which is worse than its parent. Those of slot `n` are at
/// `2n + 1` and `2n + 2`.
struct Heap {
    /// The keys and the positions.
    buffers: [usize; 2],
    unsigned: bool,
}

impl Heap {
    fn get<'b>(&self, e: &mut Emitter<'b>, slot: Scalar) -> Entry<'b> {
        let at = e.as_index(slot);
        let parts = e.reload(&self.buffers, at);
        let [key, position] = [0, 1].map(|part| e.b.scalar(e.value(parts[part])));
        Entry {
            key: key.unsigned_if(self.unsigned),
            position,
        }
    }

    fn set(&self, e: &mut Emitter, slot: Scalar, entry: Entry) {
        let parts = vec![
            e.term_for(entry.key.value),
            e.term_for(entry.position.value),
        ];
        let at = e.as_index(slot);
        e.store_all(&Store::each(&self.buffers, &at, parts));
    }

    /// Puts `entry` in place of what is at `slot`, and lets it sink among the first `size` slots.
    fn sink<'b>(&self, e: &mut Emitter<'b>, entry: Entry<'b>, slot: &Index, size: &Index) {
        let (b, slot) = (e.b, e.index(slot));
        let last = b.scalar(e.index(&(size - 1)));
        // A child that does not exist is read as the last entry.
        let worse_child = |e: &mut Emitter<'b>, slot: Scalar<'b>| {
            let [left, right] = [1, 2].map(|child| (slot * 2 + child).min(last));
            let child = self
                .get(e, right)
                .is_worse_than(self.get(e, left))
                .select(right, left);
            (child, self.get(e, child))
        };
        let shared = RefCell::new(&mut *e);
        let slot = b.while_loop(
            &[slot],
            |state| {
                let slot = b.scalar(state[0]);
                let (_, child) = shared.borrow_mut().inside(|e| worse_child(e, slot));
                ((slot * 2).lt(last) & child.is_worse_than(entry)).value
            },
            |state| {
                shared.borrow_mut().inside(|e| {
                    let (below, child) = worse_child(e, b.scalar(state[0]));
                    self.set(e, b.scalar(state[0]), child);
                    vec![below.value]
                })
            },
        )[0];
        self.set(e, b.scalar(slot), entry);
    }

    /// Moves the worst of those that are left to the end, until the best is first.
    fn sort(&self, e: &mut Emitter, size: &Index) {
        e.repeat(&(size - 1), |e, step| {
            let (b, left) = (e.b, size - 1 - step);
            let end = b.scalar(e.index(&left));
            let (worst, displaced) = (self.get(e, b.idx(0)), self.get(e, end));
            self.set(e, end, worst);
            self.sink(e, displaced, &0.into(), &left);
        });
    }
}
