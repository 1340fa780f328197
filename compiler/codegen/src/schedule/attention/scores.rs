//! The product of queries and keys: packing both, and its register tiles.

use super::{Keys, Tile};
use crate::emit::Emitter;
use crate::formula::{Node, Reduction, Rewrite, Store, Term};
use crate::schedule::loops::{Axis, Point};
use crate::schedule::map;
use std::rc::Rc;
use tenon_index::{Index, Var, extent_of, flatten};

/// The reduction in the scores, and its operands.
pub(super) struct Scores {
    pub result: Term,
    /// The scratch buffer of the results: `[key][query]`.
    pub results: usize,
    reduction: Rc<Reduction>,
    /// `[panel][depth][query]`.
    queries: Packed,
    /// `[key][depth]`.
    keys: Packed,
}

/// Terms, and the scratch buffer that each is packed in.
struct Packed {
    terms: Vec<Term>,
    buffers: Vec<usize>,
}

/// What the scratch buffers must hold: the queries of a tile, the keys of a block, and the queries
/// of a panel.
pub(super) struct Capacity {
    pub queries: i64,
    pub keys: i64,
    pub panel: i64,
}

impl Scores {
    pub(super) fn new(
        e: &mut Emitter,
        whole: Term,
        key: &Var,
        query: &Var,
        capacity: Capacity,
    ) -> Self {
        let Node::Reduce(reduction) = e.f.node(whole).clone() else {
            unreachable!("a product is a reduction")
        };
        let mut side = |along: &Var, other: &Var, count: i64| {
            let terms = e.f.operands(&reduction, |term| {
                e.f.uses(term, along) && !e.f.uses(term, other)
            });
            let len = extent_of(&reduction.counters) * count;
            let buffers = terms
                .iter()
                .map(|&term| e.f.scratch(e.f.ty(term), len.clone()))
                .collect();
            Packed { terms, buffers }
        };
        let queries = side(query, key, capacity.queries);
        let keys = side(key, query, capacity.keys);
        let ty = e.f.ty(reduction.inits[0]);
        Self {
            result: e.f.intern(Node::Part(whole, 0), ty),
            results: e.f.scratch(ty, (capacity.keys * capacity.panel).into()),
            reduction,
            queries,
            keys,
        }
    }

    /// The position along the depth, and its size.
    fn depth(&self) -> (Index, Index) {
        let counters = &self.reduction.counters;
        let point: Vec<_> = counters.iter().map(Var::index).collect();
        let sizes: Vec<_> = counters.iter().map(Var::extent).collect();
        (flatten(&point, &sizes), extent_of(counters))
    }
}

impl Tile<'_> {
    pub(super) fn pack_queries(&self, e: &mut Emitter) {
        let Some(product) = &self.product else { return };
        let (step, depth) = product.depth();
        let query = e.f.space.counter(self.panel());
        e.repeat(&self.panels, |e, panel| {
            let values = Rewrite::of(&self.at(&panel, query.index()))
                .terms(&mut e.f, &product.queries.terms);
            let place = (panel * depth + step) * self.panel() + &query;
            let stores = Store::each(&product.queries.buffers, &place, values);
            map::store_over(
                e,
                [&product.reduction.counters[..], &[query]].concat(),
                stores,
            );
        });
    }

    /// Counts the keys of whole strips, and gives the key for each: the last one stands in for
    /// those beyond it.
    fn whole_strips(&self, e: &mut Emitter, keys: &Keys) -> (Var, Point) {
        let in_block =
            e.f.space
                .counter(keys.count.div_ceil(self.strip) * self.strip);
        let (position, all) = (&keys.first + &in_block, self.attention.key.extent());
        let key = if all.is_multiple_of(self.strip) {
            position
        } else {
            e.f.min(position, all - 1)
        };
        (in_block, vec![(self.attention.key.clone(), key)])
    }

    pub(super) fn pack_keys(&self, e: &mut Emitter, keys: &Keys) {
        let Some(product) = &self.product else { return };
        let (step, depth) = product.depth();
        let (key, point) = self.whole_strips(e, keys);
        let values =
            Rewrite::of(&[self.batch.clone(), point].concat()).terms(&mut e.f, &product.keys.terms);
        let stores = Store::each(&product.keys.buffers, &(&key * depth + step), values);
        map::store_over(
            e,
            [&[key], &product.reduction.counters[..]].concat(),
            stores,
        );
    }

    pub(super) fn products(&self, e: &mut Emitter, panel: &Index, keys: &Keys) {
        let Some(product) = &self.product else { return };
        let (step, depth) = product.depth();
        let (key, point) = self.whole_strips(e, keys);
        let query = e.f.space.counter(self.panel());
        let place = (panel * &depth + &step) * self.panel() + &query;
        let mut packed = e.reload(&product.queries.buffers, place);
        packed.extend(e.reload(&product.keys.buffers, &key * depth + step));
        let value = Rewrite::of(&[self.at(panel, query.index()), point].concat())
            .replacing(
                &[&product.queries.terms[..], &product.keys.terms].concat(),
                &packed,
            )
            .term(&mut e.f, product.result);
        let stores = Store::each(
            &[product.results],
            &(&key * self.panel() + &query),
            vec![value],
        );
        self.register_tiles(e, Axis::new(&key, 1, self.strip), &query, &stores);
    }
}
