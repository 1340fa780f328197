//! Skipping the keys that a mask hides.
//!
//! A panel takes the keys of a block up to the last that one of its queries sees. With a causal
//! mask that is half of them.
//!
//! A hidden key has a weight of exactly zero only beside a key that is not hidden. In a *fully
//! masked row* the hidden keys share the weight. That shows in the row's maximum afterwards, and
//! the tile then starts again and skips nothing.

use super::{Keys, Tile};
use crate::emit::Emitter;
use crate::formula::{Mask, Node, Reduction, Rewrite, Store, Term};
use tenon_index::Index;

impl Tile<'_> {
    pub(super) fn as_count(&self, e: &mut Emitter, term: Term) -> Index {
        let count = e.f.index(term);
        e.as_counter(&count, &(self.block_keys + 1).into())
    }

    /// Notes how many keys of a block each panel takes, and gives the most.
    pub(super) fn count_seen(&self, e: &mut Emitter, mask: Mask, skips: Term, keys: Keys) -> Index {
        let (index, small) = (e.f.ctx.index(), e.f.ctx.int(32));
        let (key, query) = (
            e.f.space.counter(&keys.count),
            e.f.space.counter(self.panel()),
        );
        let none = e.f.integer(0.into());
        let most = e.loop_carrying(
            [&0.into(), &self.panels, &self.panels],
            &[none],
            |e, panel, most| {
                let mut point = self.at(&panel, query.index());
                point.push((self.attention.key.clone(), &keys.first + &key));
                let hidden = Rewrite::of(&point).term(&mut e.f, mask.hidden);
                let [zero, up_to] =
                    [0.into(), &key + 1].map(|count| e.f.intern(Node::Integer(count), small));
                let (so_far, needed) = (e.f.slot(small), e.f.select(hidden, zero, up_to));
                let counters = [&key, &query]
                    .into_iter()
                    .filter(|&counter| *counter == key || e.f.uses(hidden, counter));
                let counters = counters.cloned().collect();
                let next = vec![e.f.call("arith.maxsi", vec![so_far, needed])];
                let seen = e.f.reduce(Reduction {
                    counters,
                    accumulators: vec![so_far],
                    inits: vec![zero],
                    next,
                })[0];
                let (seen, all) = (
                    e.f.apply("arith.index_cast", [].into(), vec![seen], index),
                    e.f.integer(keys.count),
                );
                let seen = e.f.select(skips, seen, all);
                e.store_all(&Store::each(&[self.seen], &panel, vec![seen]));
                vec![e.f.call("arith.maxsi", vec![most[0], seen])]
            },
        );
        self.as_count(e, most[0])
    }

    /// Whether skipping was wrong for one of the tile's queries.
    pub(super) fn has_fully_masked_row(&self, e: &mut Emitter, mask: Mask) -> Term {
        let left = self.attention.query.extent() - &self.first_query;
        let count = e.f.min(left, &self.panels * self.panel());
        let query = e.f.space.counter(count);
        let maximum = e.reload(&[self.results().maxima], query.index())[0];
        let (so_far, holds) = (e.f.slot(e.f.ctx.bool()), mask.holds(&mut e.f, maximum));
        let next = vec![e.f.and(so_far, holds)];
        let all = Reduction {
            counters: vec![query],
            accumulators: vec![so_far],
            inits: vec![Term::TRUE],
            next,
        };
        let all = e.f.reduce(all)[0];
        e.f.not(all)
    }
}
