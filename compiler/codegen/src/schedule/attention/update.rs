//! Taking one block of keys into a panel's state, by the formulas at the head of [the parent
//! module](super).

use super::{Keys, Tile};
use crate::emit::Emitter;
use crate::formula::{Reduction, Rewrite, Softmax, Store, Term};
use crate::schedule::loops::Axis;
use tenon_index::Index;

impl Tile<'_> {
    /// Turns products into weights that are divided by the total so far, and brings the maxima and
    /// totals up to date.
    pub(super) fn weigh(&self, e: &mut Emitter, panel: &Index, keys: &Keys) {
        let lane = e.f.lane(self.width);
        let queries: Vec<_> = (0..self.vectors)
            .map(|vector| &lane + vector * self.width)
            .collect();
        let places: Vec<_> = queries
            .iter()
            .map(|query| panel * self.panel() + query)
            .collect();
        let limits = [&0.into(), &keys.count, &keys.count];

        let before: Vec<_> = places.iter().map(|at| self.state.softmax(e, at)).collect();
        let maxima: Vec<_> = before.iter().map(|softmax| softmax.maximum).collect();
        // The scores, and the new maxima.
        let maxima = e.loop_carrying(limits, &maxima, |e, key, maxima| {
            let step = |(query, &maximum): (&Index, &Term)| {
                let (mut point, place) =
                    (self.at(panel, query.clone()), &key * self.panel() + query);
                point.push((self.attention.key.clone(), &keys.first + &key));
                let mut rewrite = Rewrite::of(&point);
                if let Some(product) = &self.product {
                    rewrite = rewrite.replacing(
                        &[product.result],
                        &e.reload(&[product.results], place.clone()),
                    );
                }
                let score = rewrite.term(&mut e.f, self.score);
                e.store_all(&Store::each(&[self.weights], &place, vec![score]));
                Softmax::higher(&mut e.f, maximum, score)
            };
            queries.iter().zip(maxima).map(step).collect()
        });

        // Their weights, and the total of those.
        let zero = e.value_with_lanes(self.attention.inits[1], self.width);
        let zeros = vec![e.term_for(zero); queries.len()];
        let block_totals = e.loop_carrying(limits, &zeros, |e, key, totals| {
            let step = |((query, &maximum), &total): ((&Index, &Term), &Term)| {
                let place = &key * self.panel() + query;
                let score = e.reload(&[self.weights], place.clone())[0];
                let weight = e.f.exp_of_difference(score, maximum);
                e.store_all(&Store::each(&[self.weights], &place, vec![weight]));
                e.f.call("arith.addf", vec![total, weight])
            };
            queries.iter().zip(&maxima).zip(totals).map(step).collect()
        });

        // The new totals, by which each weight is then divided.
        let mut normalizers = Vec::new();
        for (vector, place) in places.iter().enumerate() {
            let maximum = maxima[vector];
            let old_total = before[vector].rescaled(&mut e.f, maximum);
            let total =
                e.f.call("arith.addf", vec![old_total, block_totals[vector]]);
            let normalizer = Softmax { maximum, total }.normalizer(&mut e.f);
            let old_share = e.f.call("arith.mulf", vec![old_total, normalizer]);
            let buffers = [self.state.maxima, self.state.totals, self.old_shares];
            e.store_all(&Store::each(
                &buffers,
                place,
                vec![maximum, total, old_share],
            ));
            normalizers.push(normalizer);
        }
        e.repeat(&keys.count, |e, key| {
            for (query, &normalizer) in queries.iter().zip(&normalizers) {
                let place = &key * self.panel() + query;
                let weight = e.reload(&[self.weights], place.clone())[0];
                let share = e.f.call("arith.mulf", vec![weight, normalizer]);
                e.store_all(&Store::each(&[self.weights], &place, vec![share]));
            }
        });
    }

    /// Brings the means up to date. The block's values are added up first, so the larger old mean
    /// is rounded only once.
    pub(super) fn sum_values(&self, e: &mut Emitter, panel: &Index, keys: &Keys) {
        let [key, feature, query] = [
            keys.count.clone(),
            self.features.into(),
            self.panel().into(),
        ]
        .map(|extent| e.f.space.counter(extent));
        let place = (panel * self.features + &feature) * self.panel() + &query;
        let [mean, old_share, value, weight] = [
            (self.state.means, place.clone()),
            (self.old_shares, panel * self.panel() + &query),
            (self.values, &key * self.features + &feature),
            (self.weights, &key * self.panel() + &query),
        ]
        .map(|(buffer, at)| e.reload(&[buffer], at)[0]);
        let (so_far, term) = (
            e.f.slot(e.f.ty(mean)),
            e.f.call("arith.mulf", vec![weight, value]),
        );
        let (inits, next) = (
            vec![self.attention.inits[2]],
            vec![e.f.call("arith.addf", vec![so_far, term])],
        );
        let added = e.f.reduce(Reduction {
            counters: vec![key],
            accumulators: vec![so_far],
            inits,
            next,
        })[0];
        let mean =
            e.f.multiply_add(e.target.fused_multiply_add == 1, [mean, old_share, added]);
        let stores = Store::each(&[self.state.means], &place, vec![mean]);
        self.register_tiles(e, Axis::strips(&feature, self.strip), &query, &stores);
    }
}
