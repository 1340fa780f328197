//! The product of queries and keys: packing both, and its register tiles.

use super::{Keys, Tile};
use crate::emit::Emitter;
use crate::formula::{Nest, Node, Reduction, Rewrite, Store, Term};
use crate::schedule::loops::{Axis, Point};
use crate::schedule::map;
use std::rc::Rc;
use tenon_index::{Index, Var, extent_of, flatten, product};

/// The reduction in the scores, and its operands with the buffers that they are packed in.
pub(super) struct Product {
    pub(super) result: Term,
    /// `[key][query]`.
    pub(super) results: usize,
    reduction: Rc<Reduction>,
    /// `[panel][depth][query]`.
    queries: (Vec<Term>, Vec<usize>),
    /// `[key][depth]`.
    keys: (Vec<Term>, Vec<usize>),
}

impl Product {
    pub(super) fn read(
        e: &mut Emitter,
        whole: Term,
        key: &Var,
        query: &Var,
        [queries, keys, panel]: [i64; 3],
    ) -> Self {
        let Node::Reduce(reduction) = e.f.node(whole).clone() else {
            unreachable!("a product is a reduction")
        };
        let mut side = |own: &Var, other: &Var, count: i64| {
            let terms = e.f.operands(&reduction, |term| {
                e.f.uses(term, own) && !e.f.uses(term, other)
            });
            let buffers = terms.iter().map(|&term| {
                e.f.scratch(e.f.ty(term), extent_of(&reduction.counters) * count)
            });
            let buffers = buffers.collect();
            (terms, buffers)
        };
        let (queries, packed_keys) = (side(query, key, queries), side(key, query, keys));
        let ty = e.f.ty(reduction.inits[0]);
        let (result, results) = (
            e.f.intern(Node::Part(whole, 0), ty),
            e.f.scratch(ty, (keys * panel).into()),
        );
        Self {
            result,
            results,
            reduction,
            queries,
            keys: packed_keys,
        }
    }

    /// The position along the depth, and its size.
    fn depth(&self) -> (Index, Index) {
        let (point, sizes): (Vec<_>, Vec<_>) = self
            .reduction
            .counters
            .iter()
            .map(|own| (own.index(), own.extent()))
            .unzip();
        (flatten(&point, &sizes), product(&sizes))
    }
}

impl Tile<'_> {
    pub(super) fn pack_queries(&self, e: &mut Emitter) {
        let Some(
            product @ Product {
                queries: (terms, buffers),
                ..
            },
        ) = &self.product
        else {
            return;
        };
        let ((step, depth), query) = (product.depth(), e.f.space.counter(self.panel()));
        e.repeat(&self.panels, |e, panel| {
            let values = Rewrite::of(&self.at(&panel, query.index())).terms(&mut e.f, terms);
            let stores = Store::each(
                buffers,
                &((panel * depth + step) * self.panel() + &query),
                values,
            );
            map::nest(
                e,
                Nest {
                    counters: [&product.reduction.counters[..], &[query]].concat(),
                    stores,
                },
            );
        });
    }

    /// Counts the keys of whole strips, and gives the key for each: the last one stands in for
    /// those beyond it.
    fn whole_strips(&self, e: &mut Emitter, keys: &Keys) -> (Var, Point) {
        let (own, all) = (
            e.f.space
                .counter(keys.count.div_ceil(self.strip) * self.strip),
            self.attention.key.extent(),
        );
        let at = &keys.first + &own;
        let key = if all.is_multiple_of(self.strip) {
            at
        } else {
            e.f.min(at, all - 1)
        };
        (own, vec![(self.attention.key.clone(), key)])
    }

    pub(super) fn pack_keys(&self, e: &mut Emitter, keys: &Keys) {
        if let Some(
            product @ Product {
                keys: (terms, buffers),
                ..
            },
        ) = &self.product
        {
            let ((step, depth), (key, point)) = (product.depth(), self.whole_strips(e, keys));
            let values = Rewrite::of(&[self.batch.clone(), point].concat()).terms(&mut e.f, terms);
            let stores = Store::each(buffers, &(&key * depth + step), values);
            map::nest(
                e,
                Nest {
                    counters: [&[key], &product.reduction.counters[..]].concat(),
                    stores,
                },
            );
        }
    }

    pub(super) fn products(&self, e: &mut Emitter, panel: &Index, keys: &Keys) {
        let Some(product) = &self.product else { return };
        let ((step, depth), (key, point)) = (product.depth(), self.whole_strips(e, keys));
        let query = e.f.space.counter(self.panel());
        let mut packed = e.reload(
            &product.queries.1,
            (panel * &depth + &step) * self.panel() + &query,
        );
        packed.extend(e.reload(&product.keys.1, &key * depth + step));
        let value = Rewrite::of(&[self.at(panel, query.index()), point].concat())
            .replacing(&[&product.queries.0[..], &product.keys.0].concat(), &packed)
            .term(&mut e.f, product.result);
        let stores = Store::each(
            &[product.results],
            &(&key * self.panel() + &query),
            vec![value],
        );
        self.register_tiles(e, Axis::new(&key, 1, self.strip), &query, &stores);
    }
}
