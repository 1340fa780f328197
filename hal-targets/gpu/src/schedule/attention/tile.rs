//! What one workgroup of attention does, as the parent module sets it out.
//!
//! The threads that share a query are a team, and agree on its maximum and its total by shuffles.
//! The weights then pass through workgroup memory, since a thread computes them for a few keys, but
//! needs those of all keys for its few features.

use super::blocks::Blocks;
use crate::schedule::contraction::epilogue::{Epilogue, ThreadResults};
use crate::schedule::contraction::{Contraction, registers};
use crate::thread::{Point, Slab, Team, Workgroup, clamp, point, wide};
use tenon_codegen::emit::Emitter;
use tenon_codegen::formula::{Attention, Combiner, Formula, Mask, Rewrite, Softmax, Store, Term};
use tenon_index::{Index, extent_of};

/// The most multiplications in the unrolled steps over the keys, which keeps them in the
/// instruction cache.
const MAX_UNROLLED_PRODUCTS: i64 = 256;

/// One workgroup's share.
pub struct Tile<'a> {
    pub attention: &'a Attention,
    /// The product in the scores, if they have one that can be tiled.
    pub product: Option<&'a Contraction>,
    pub blocks: Blocks,
    pub value_slab: Slab,
    pub w: &'a Workgroup,
    pub batch: Point,
    pub first_query: Index,
    pub first_feature: Index,
    /// It starts a block.
    pub first_key: Index,
    pub key_count: Index,
}

/// What a thread carries from one block of keys to the next, for each of its queries.
struct State {
    maxima: Vec<Term>,
    totals: Vec<Term>,
    /// For each of its features too.
    means: Vec<Term>,
}

impl State {
    fn from_terms(terms: &[Term], queries: usize) -> Self {
        Self {
            maxima: terms[..queries].into(),
            totals: terms[queries..2 * queries].into(),
            means: terms[2 * queries..].into(),
        }
    }

    fn into_terms(self) -> Vec<Term> {
        [self.maxima, self.totals, self.means].concat()
    }
}

/// One of a thread's pairs of a query and a key.
struct Pair {
    /// Gives terms at the pair.
    rewrite: Rewrite,
    has_key: Term,
}

impl Tile<'_> {
    pub fn build(&self, e: &mut Emitter, stores: &[Store]) {
        let tiling = self.blocks.means;
        let [queries, features] = tiling.thread_tile.map(|count| count as usize);
        let State {
            maxima,
            totals,
            means,
        } = self.over_all_keys(e);
        let mut results = Vec::new();
        for (query, means) in means.chunks(features).enumerate() {
            for &mean in means {
                results.extend([maxima[query], totals[query], mean]);
            }
        }

        let offsets = tiling.offsets(&self.w.thread, 1).into_iter();
        let columns: Vec<_> = offsets.map(|offset| &self.first_feature + offset).collect();
        let thread = ThreadResults {
            batch: &self.batch,
            row_count: queries as i64,
            row: &|number| &self.first_query + tiling.offset(&self.w.thread, 0, number),
            columns: &columns,
        };
        let epilogue = Epilogue {
            rows: std::slice::from_ref(&self.attention.query),
            columns: &self.attention.features,
            results: &self.attention.results,
            stores,
        };
        epilogue.build(e, &thread, &results);
    }

    /// The loop over the blocks of keys.
    fn over_all_keys(&self, e: &mut Emitter) -> State {
        let [queries, features] = self.blocks.means.thread_tile.map(|count| count as usize);
        let [maximum, total, mean] = self.attention.inits;
        let start = State {
            maxima: vec![maximum; queries],
            totals: vec![total; queries],
            means: vec![mean; queries * features],
        };
        let blocks = self.key_count.div_ceil(self.blocks.keys());
        let first_key = |block: &Index| &self.first_key + block * self.blocks.keys();
        let mask = self.attention.mask.filter(|_| !blocks.is(1));
        let limits = [&0.into(), &blocks, &blocks];
        let end = e.loop_carrying(limits, &start.into_terms(), |e, block, state| {
            // A loop of one turn or none is a branch that carries values.
            let turns = match mask {
                Some(mask) => self.is_needed(e, mask, &first_key(&block), &state[..queries]),
                None => 1.into(),
            };
            e.loop_carrying([&0.into(), &turns, &1.into()], state, |e, _, state| {
                // Naming it here keeps the block's loads inside.
                let block = e.as_counter(&block, &blocks);
                let old = State::from_terms(state, queries);
                self.step(e, &first_key(&block), old).into_terms()
            })
        });
        State::from_terms(&end, queries)
    }

    /// This thread's pairs in the block from `first_key` on, query by query.
    fn pairs(&self, f: &mut Formula, first_key: &Index) -> Vec<Pair> {
        let Attention { query, key, .. } = self.attention;
        let mut pairs = Vec::new();
        for down in self.blocks.scores.offsets(&self.w.thread, 0) {
            let row = clamp(f, &self.first_query + down, &query.extent()).0;
            for across in self.blocks.scores.offsets(&self.w.thread, 1) {
                let (column, has_key) = clamp(f, first_key + across, &key.extent());
                let mut place = self.batch.clone();
                place.extend([(query.clone(), row.clone()), (key.clone(), column)]);
                let rewrite = Rewrite::of(&place);
                pairs.push(Pair { rewrite, has_key });
            }
        }
        pairs
    }

    /// 0 for all threads if the block from `first_key` on can be skipped, and else 1. It can if all
    /// its pairs are hidden, and no query's row may yet be fully masked.
    fn is_needed(&self, e: &mut Emitter, mask: Mask, first_key: &Index, maxima: &[Term]) -> Index {
        let mut conditions = Vec::new();
        for mut pair in self.pairs(&mut e.f, first_key) {
            conditions.push(pair.rewrite.term(&mut e.f, mask.hidden));
        }
        conditions.extend(maxima.iter().map(|&maximum| mask.holds(&mut e.f, maximum)));
        wide::build(e, &conditions);
        let thread_skips = conditions
            .into_iter()
            .fold(Term::TRUE, |all, condition| e.f.and(all, condition));
        let and = combiner(&mut e.f, thread_skips, Formula::and);
        let everyone = Team::of_neighbours(self.w.threads);
        let all_skip = everyone.reduce(e, self.w, &and, vec![thread_skips])[0];
        let needed = e.b.scalar(e.value(all_skip)).select(e.b.idx(0), 1);
        let needed = e.as_index(needed);
        e.as_counter(&needed, &2.into())
    }

    /// Takes in the block of keys from `first_key` on.
    fn step(&self, e: &mut Emitter, first_key: &Index, old: State) -> State {
        let w = self.w;
        let tiling = self.blocks.scores;
        let team = Team::of_neighbours(tiling.threads_along(1));
        let values = self.fetch_values(e, first_key);
        let scores = self.scores(e, first_key);
        let score_rows = scores.chunks(tiling.thread_tile[1] as usize);

        let higher = combiner(&mut e.f, scores[0], Softmax::higher);
        let mut maxima = old.maxima.clone();
        for (maximum, row) in maxima.iter_mut().zip(score_rows.clone()) {
            for &score in row {
                *maximum = Softmax::higher(&mut e.f, *maximum, score);
            }
        }
        let maxima = team.reduce(e, w, &higher, maxima);

        let mut weights: Vec<Vec<Term>> = Vec::new();
        for (row, &maximum) in score_rows.zip(&maxima) {
            let weight = |&score| e.f.exp_of_difference(score, maximum);
            weights.push(row.iter().map(weight).collect());
        }
        let thread_totals = weights
            .iter()
            .filter_map(|row| row.iter().copied().reduce(|x, y| add(&mut e.f, x, y)))
            .collect();
        let sum = combiner(&mut e.f, scores[0], add);
        let block_totals = team.reduce(e, w, &sum, thread_totals);

        // Each weight is divided by the new total before it meets a value, so no mean overflows.
        let pitches = [0, 1].map(|side| self.blocks.means.pitch(side));
        let ty = e.f.ty(scores[0]);
        let [share_array, value_array] =
            pitches.map(|pitch| w.shared(e, ty, self.blocks.keys() * pitch));
        let mut totals = Vec::new();
        let mut old_shares = Vec::new();
        let mut stores = Vec::new();
        for (number, query) in tiling.offsets(&w.thread, 0).into_iter().enumerate() {
            let maximum = maxima[number];
            let old_softmax = Softmax {
                maximum: old.maxima[number],
                total: old.totals[number],
            };
            let rescaled_total = old_softmax.rescaled(&mut e.f, maximum);
            let total = add(&mut e.f, rescaled_total, block_totals[number]);
            let normalizer = Softmax { maximum, total }.normalizer(&mut e.f);
            totals.push(total);
            old_shares.push(e.f.call("arith.mulf", vec![rescaled_total, normalizer]));
            for (&weight, key) in weights[number].iter().zip(tiling.offsets(&w.thread, 1)) {
                let share = e.f.call("arith.mulf", vec![weight, normalizer]);
                let address = key * pitches[0] + &query;
                stores.extend(Store::each(&[share_array], &address, vec![share]));
            }
        }
        wide::store(e, &stores);
        let value_address = |[key, feature]: [Index; 2]| key * pitches[1] + feature;
        self.value_slab
            .put(e, w, &values, &[value_array], &value_address);

        // The block's values are added up first, so the larger old mean is rounded only once.
        let mut means = self.weighted_values(e, [share_array, value_array]);
        let features = self.blocks.means.thread_tile[1] as usize;
        for (number, mean) in means.iter_mut().enumerate() {
            let operands = [old.means[number], old_shares[number / features], *mean];
            *mean = e.f.multiply_add(w.gpu.fused_multiply_add, operands);
        }
        State {
            maxima,
            totals,
            means,
        }
    }

    /// This thread's share of the block's values, with zeros beyond the last key.
    fn fetch_values(&self, e: &mut Emitter, first_key: &Index) -> Vec<Term> {
        let Attention {
            key,
            features,
            value,
            ..
        } = self.attention;
        let counters_at = |[row, feature]: [Index; 2]| {
            let mut place = self.batch.clone();
            place.push((key.clone(), row));
            place.extend(point(features, &feature));
            place
        };
        let origin = [first_key.clone(), self.first_feature.clone()];
        let extents = [key.extent(), extent_of(features)];
        let slab = self.value_slab;
        let mut values = slab.fetch(e, self.w, &[*value], [&origin, &extents], &counters_at);
        let zero = e.f.undefined(e.f.ty(*value));
        for (value, [row, _]) in values.iter_mut().zip(slab.places(&mut e.f, self.w)) {
            let has_key = e.f.within(first_key + row, key.extent());
            *value = e.f.select(has_key, *value, zero);
        }
        values
    }

    /// This thread's scores, with -∞ beyond the last key. It passes a barrier, so the last block's
    /// weights are free.
    fn scores(&self, e: &mut Emitter, first_key: &Index) -> Vec<Term> {
        let sums = if let Some(product) = self.product {
            let origin = [self.first_query.clone(), first_key.clone()];
            let tiling = &self.blocks.scores;
            registers::Tile::new(e, self.w, product, tiling, &self.batch, origin).sums(e)
        } else {
            self.w.barrier(e);
            Vec::new()
        };
        let ty = e.f.ty(self.attention.score);
        let lowest = e.f.constant(ty.float_attr(f64::NEG_INFINITY));
        let mut scores = Vec::new();
        for (number, pair) in self.pairs(&mut e.f, first_key).into_iter().enumerate() {
            let mut rewrite = pair.rewrite;
            if let Some(product) = self.product {
                rewrite = rewrite.replacing(&product.fold.results, &[sums[number]]);
            }
            let score = rewrite.term(&mut e.f, self.attention.score);
            scores.push(e.f.select(pair.has_key, score, lowest));
        }
        wide::build(e, &scores);
        scores
    }

    /// This thread's part of the product of the shares and the values in `arrays`.
    fn weighted_values(&self, e: &mut Emitter, arrays: [usize; 2]) -> Vec<Term> {
        let tiling = self.blocks.means;
        let fence = self.w.barrier(e);
        let results = tiling.thread_tile[0] * tiling.thread_tile[1];
        let unrolled = (MAX_UNROLLED_PRODUCTS / results).min(self.blocks.keys());
        let turns = Index::from(self.blocks.keys() / unrolled);
        let zeros = vec![self.attention.inits[2]; results as usize];
        e.loop_carrying([&0.into(), &turns, &turns], &zeros, |e, turn, sums| {
            let mut sums = sums.to_vec();
            for offset in 0..unrolled {
                let key = &turn * unrolled + offset;
                let [shares, values]: [Vec<Term>; 2] = [0, 1].map(|side| {
                    let row = &key * tiling.pitch(side);
                    let load = |offset| e.f.loads_after(&[arrays[side]], &(&row + offset), fence);
                    let offsets = tiling.offsets(&self.w.thread, side);
                    offsets.into_iter().flat_map(load).collect()
                });
                for (number, sum) in sums.iter_mut().enumerate() {
                    let (share, value) =
                        (shares[number / values.len()], values[number % values.len()]);
                    *sum =
                        e.f.multiply_add(self.w.gpu.fused_multiply_add, [share, value, *sum]);
                }
                wide::build(e, &sums);
            }
            sums
        })
    }
}

fn add(f: &mut Formula, x: Term, y: Term) -> Term {
    f.call("arith.addf", vec![x, y])
}

/// A commutative operation on numbers of the type of `like`.
fn combiner(
    f: &mut Formula,
    like: Term,
    combine: impl FnOnce(&mut Formula, Term, Term) -> Term,
) -> Combiner {
    let left = f.slot(f.ty(like));
    let right = f.slot(f.ty(like));
    Combiner {
        left: vec![left],
        right: vec![right],
        combined: vec![combine(f, left, right)],
        commutes: true,
    }
}
