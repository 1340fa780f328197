//! A block of keys for many queries, which run along the lanes. The formulas are at the head of
//! [the parent module](super).

use super::scores::Scores;
use super::{Keys, Tile};
use crate::emit::Emitter;
use crate::formula::{Rewrite, Softmax, Store, Term};
use crate::schedule::loops::{self, Axis, Point};
use crate::schedule::map;
use tenon_index::{Index, Var};

impl Tile<'_> {
    pub(super) fn take_for_many(&self, e: &mut Emitter, mut packed: Keys, skips: Term) {
        if let Some(mask) = self.attention.mask {
            packed.count = self.count_seen_by_panels(e, mask, skips, &packed);
        }
        self.pack_keys(e, &packed);
        let values = self.pack_values(e, &packed);
        e.repeat(&self.panels, |e, panel| {
            let mut keys = packed.clone();
            if self.attention.mask.is_some() {
                keys.count = self.seen_by(e, &panel);
            }
            let is_seen = e.f.within(0.into(), keys.count.clone());
            e.when(is_seen, |e| {
                self.pack_biases(e, &panel, &keys);
                let products = self.products(e, &panel, &keys);
                self.weigh(e, &panel, &keys, products);
                self.sum_values(e, &panel, &keys, values);
            });
        });
    }

    /// The counters at a lane of a panel, which may be beyond the last query.
    fn at_lane(&self, panel: &Index, query: Index) -> Point {
        let query = &self.first_query + panel * self.panel() + query;
        [&self.batch[..], &[(self.scores.padded.clone(), query)]].concat()
    }

    /// Counts the keys of whole strips, and gives the key for each: the last one stands in for
    /// those beyond it.
    fn whole_strips(&self, e: &mut Emitter, keys: &Keys) -> (Var, Point) {
        let strip = self.plan.strip;
        let in_block = e.f.space.counter(keys.count.div_ceil(strip) * strip);
        let (position, all) = (&keys.first + &in_block, self.attention.key.extent());
        let key = if all.is_multiple_of(strip) {
            position
        } else {
            e.f.min(position, all - 1)
        };
        (in_block, vec![(self.attention.key.clone(), key)])
    }

    fn pack_keys(&self, e: &mut Emitter, keys: &Keys) {
        let packed = &self.scores.keys;
        if packed.terms.is_empty() {
            return;
        }
        let (step, depth) = self.scores.depth();
        let (key, point) = self.whole_strips(e, keys);
        let point = [self.batch.clone(), point].concat();
        let values = Rewrite::of(&point).terms(&mut e.f, &packed.terms);
        let stores = Store::each(&packed.buffers, &(&key * depth + step), values);
        map::store_over(e, [&[key], &self.scores.depth[..]].concat(), stores);
    }

    /// Gives their scratch buffer: `[key][feature]`.
    fn pack_values(&self, e: &mut Emitter, keys: &Keys) -> usize {
        let len = self.plan.block_keys * self.features;
        let buffer = e.f.scratch(e.f.ty(self.attention.value), len.into());
        let (key, feature) = (
            e.f.space.counter(&keys.count),
            e.f.space.counter(self.features),
        );
        let mut point = [self.batch.clone(), self.at_feature(&feature)].concat();
        point.push((self.attention.key.clone(), &keys.first + &key));
        let value = Rewrite::of(&point).term(&mut e.f, self.attention.value);
        let stores = Store::each(&[buffer], &(&key * self.features + &feature), vec![value]);
        map::store_over(e, vec![key, feature], stores);
        buffer
    }

    fn pack_biases(&self, e: &mut Emitter, panel: &Index, keys: &Keys) {
        let key = e.f.space.counter(&keys.count);
        let point = vec![(self.attention.key.clone(), &keys.first + &key)];
        let row = key.index();
        self.pack_panel(e, &self.scores.biases, panel, &[key], point, row);
    }

    /// Gives their scratch buffer, `[key][query]`, if the scores have a product.
    fn products(&self, e: &mut Emitter, panel: &Index, keys: &Keys) -> Option<usize> {
        let product = self.scores.product.as_ref()?;
        let len = self.plan.weights();
        // Scores take the places of their products if they fit, which spares the near cache.
        let buffer = match e.f.ty(product.result) {
            ty if ty == e.f.ty(self.scores.score) => self.weights,
            ty => e.f.scratch(ty, len.into()),
        };

        let (step, depth) = self.scores.depth();
        let (key, point) = self.whole_strips(e, keys);
        let query = e.f.space.counter(self.panel());
        let mut rewrite = Rewrite::of(&[self.at_lane(panel, query.index()), point].concat());
        for (packed, place) in [
            (
                &self.scores.queries,
                (panel * &depth + &step) * self.panel() + &query,
            ),
            (&self.scores.keys, &key * depth + step),
        ] {
            rewrite = rewrite.replacing(&packed.slots, &e.reload(&packed.buffers, place));
        }
        let value = rewrite.term(&mut e.f, product.result);
        let stores = Store::each(&[buffer], &(&key * self.panel() + &query), vec![value]);
        self.register_tiles(e, Axis::new(&key, 1, self.plan.strip), &query, &stores);
        Some(buffer)
    }

    /// Turns products into weights that are divided by the total so far, and brings the maxima and
    /// totals up to date.
    fn weigh(&self, e: &mut Emitter, panel: &Index, keys: &Keys, products: Option<usize>) {
        let Scores {
            biases, product, ..
        } = &self.scores;
        let width = self.plan.width;
        let lane = e.f.lane(width);
        let queries: Vec<_> = (0..self.panel() / width)
            .map(|vector| &lane + vector * width)
            .collect();
        let places: Vec<_> = queries
            .iter()
            .map(|query| panel * self.panel() + query)
            .collect();
        let limits = [&0.into(), &keys.count, &keys.count];

        // The scores, and the new maxima.
        let before = places.iter().map(|at| self.state.softmax(e, at).maximum);
        let maxima: Vec<_> = before.collect();
        let maxima = e.loop_carrying(limits, &maxima, |e, key, maxima| {
            let step = |(query, &maximum): (&Index, &Term)| {
                let (mut point, place) = (
                    self.at_lane(panel, query.clone()),
                    &key * self.panel() + query,
                );
                point.push((self.attention.key.clone(), &keys.first + &key));
                let packed = e.reload(&biases.buffers, place.clone());
                let mut rewrite = Rewrite::of(&point).replacing(&biases.slots, &packed);
                if let Some((product, buffer)) = product.as_ref().zip(products) {
                    rewrite =
                        rewrite.replacing(&[product.result], &e.reload(&[buffer], place.clone()));
                }
                let score = rewrite.term(&mut e.f, self.scores.score);
                e.store_all(&Store::each(&[self.weights], &place, vec![score]));
                Softmax::higher(&mut e.f, maximum, score)
            };
            queries.iter().zip(maxima).map(step).collect()
        });

        // Their weights, and the total of those.
        let zero = e.value_with_lanes(self.attention.inits[1], width);
        let zeros = vec![e.term_for(zero); queries.len()];
        let totals = e.loop_carrying(limits, &zeros, |e, key, totals| {
            self.prefetch_for_many(e, panel, &keys.first + &key);
            let step = |((query, &maximum), &total): ((&Index, &Term), &Term)| {
                let weight = self.exponentiate(e, &key * self.panel() + query, maximum);
                e.f.call("arith.addf", vec![total, weight])
            };
            queries.iter().zip(&maxima).zip(totals).map(step).collect()
        });

        // The new totals, by which each weight is then divided.
        let blocks = maxima.into_iter().zip(totals);
        let normalizers: Vec<_> = (places.iter().zip(blocks))
            .map(|(place, (maximum, total))| {
                self.update_softmax(e, place, Softmax { maximum, total })
            })
            .collect();
        e.repeat(&keys.count, |e, key| {
            for (query, &normalizer) in queries.iter().zip(&normalizers) {
                self.normalize(e, &key * self.panel() + query, normalizer);
            }
        });
    }

    /// Brings the means up to date.
    fn sum_values(&self, e: &mut Emitter, panel: &Index, keys: &Keys, values: usize) {
        let [key, feature, query] = [
            keys.count.clone(),
            self.features.into(),
            self.panel().into(),
        ]
        .map(|extent| e.f.space.counter(extent));
        let operands = [
            (self.weights, &key * self.panel() + &query),
            (values, &key * self.features + &feature),
        ]
        .map(|(buffer, at)| e.reload(&[buffer], at)[0]);
        let stores = self.update_mean(e, [panel, &feature.index(), &query.index()], &key, operands);
        self.register_tiles(e, Axis::strips(&feature, self.plan.strip), &query, &stores);
    }

    /// Stores that hold one reduction, for a few rows and a panel of queries at a time.
    fn register_tiles(&self, e: &mut Emitter, rows: Axis, query: &Var, stores: &[Store]) {
        let width = self.plan.width;
        store_copies(
            e,
            &[rows, Axis::new(query, width, self.panel() / width)],
            stores,
        );
    }
}

/// Builds the copies of `stores` in each step of `axes` together, so that they share their loads.
pub(super) fn store_copies(e: &mut Emitter, axes: &[Axis], stores: &[Store]) {
    loops::walk(e, axes, &mut |e, points| {
        let copies: Vec<_> = points
            .iter()
            .flat_map(|point| Rewrite::of(point).stores(&mut e.f, stores))
            .collect();
        e.store_all(&copies);
    });
}
