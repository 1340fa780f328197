//! A block of keys for a few queries, as when a language model makes one token. The formulas are at
//! the head of [the parent module](super).
//!
//! The time goes into reading the keys and the values. So each is read once for all the tile's
//! queries, where it lies and in the order of memory:
//!
//! | step | along the lanes |
//! |---|---|
//! | Products | The depth, and the lanes are added up for a vector of keys at once; or the keys, if they lie that way |
//! | Scores and weights | The keys |
//! | Weighted means | The features; or the keys, if the values lie that way |

use super::many::store_copies;
use super::scores::Product;
use super::{Keys, Tile};
use crate::cost;
use crate::emit::Emitter;
use crate::formula::{Combination, Formula, Reduction, Rewrite, Softmax, Store, Term};
use crate::schedule::loops::{Axis, even_share};
use crate::schedule::map;
use tenon_index::{Index, Var};

/// With fewer lanes along the depth, gathering the keys costs no more.
const NARROWEST_DEPTH: i64 = 4;

/// Products with the depth along the lanes.
struct Dots<'a> {
    product: &'a Product,
    combination: Combination,
    /// Which of the product's counters runs along the lanes, and how many those are.
    position: usize,
    width: i64,
    /// A scratch buffer for a vector of keys: `[query][key][lane]`.
    partial_sums: usize,
}

impl Tile<'_> {
    pub(super) fn take_for_few(&self, e: &mut Emitter, mut keys: Keys, skips: Term) {
        if let Some(mask) = self.attention.mask {
            keys.count = self.count_seen_by_all(e, mask, skips, &keys);
        }
        let is_seen = e.f.within(0.into(), keys.count.clone());
        e.when(is_seen, |e| {
            let dots = self.dots(e);
            let vectors = keys.count.div_ceil(self.plan.width);
            e.repeat(&vectors, |e, vector| {
                self.score_vector(e, dots.as_ref(), &keys, &(vector * self.plan.width))
            });
            e.repeat(&self.panels, |e, query| self.weigh_row(e, &query, &vectors));
            self.sum_rows(e, &keys);
        });
    }

    /// The numbers of the tile's queries.
    fn rows(&self) -> impl Iterator<Item = Index> + use<> {
        (0..self.plan.tile_panels).map(Index::from)
    }

    /// There are none unless the keys lie along a counter of the depth.
    fn dots(&self, e: &mut Emitter) -> Option<Dots<'_>> {
        let product = self.scores.product.as_ref()?;
        let combination = e.f.combinations(&product.reduction)?.pop()?;
        let mut counters = product.reduction.counters.iter().enumerate();
        let (position, width) = counters.find_map(|(position, counter)| {
            let width = self
                .plan
                .width
                .min(1 << counter.extent().constant().max(1).trailing_zeros());
            let is_wide = width >= NARROWEST_DEPTH.min(self.plan.width);
            (is_wide && lies_along(&mut e.f, combination.contribution, counter, width))
                .then_some((position, width))
        })?;
        let len = self.plan.tile_panels * self.plan.width * width;
        Some(Dots {
            partial_sums: e.f.scratch(e.f.ty(product.result), len.into()),
            product,
            combination,
            position,
            width,
        })
    }

    /// A rewrite of [`super::Scores::score`] for one of the tile's queries and any key, which reads
    /// that query where it is packed.
    fn for_row(&self, e: &mut Emitter, query: &Index, key: Index, fence: Term) -> Rewrite {
        let ((step, depth), packed) = (self.scores.depth(), &self.scores.queries);
        let loads =
            e.f.loads_after(&packed.buffers, &(query * depth + step), fence);
        let mut point = self.at(query, 0.into());
        point.push((self.scores.padded.clone(), key));
        Rewrite::of(&point).replacing(&packed.slots, &loads)
    }

    /// Stores the scores of a vector of keys, from the one at `start` in the block. Keys beyond the
    /// block's last get -∞.
    fn score_vector(&self, e: &mut Emitter, dots: Option<&Dots>, keys: &Keys, start: &Index) {
        let (width, fence) = (self.plan.width, e.fence());
        if let Some(dots) = dots {
            let count = match keys.count.is_multiple_of(width) {
                true => width.into(),
                false => e.f.min(&keys.count - start, width.into()),
            };
            e.repeat(&count, |e, at| {
                let key = &keys.first + start + &at;
                self.store_partial_sums(e, dots, &key, &at, fence);
                self.prefetch_for_few(e, dots.combination.contribution, key);
            });
        }

        let key = start + e.f.lane(width);
        let is_inside = e.f.within(key.clone(), keys.count.clone());
        let lowest = e.f.ty(self.scores.score).float_attr(f64::NEG_INFINITY);
        let lowest = e.f.constant(lowest);
        let store = |e: &mut Emitter, query: &Index| {
            let mut rewrite = self.for_row(e, query, &keys.first + &key, fence);
            if let Some(dots) = dots {
                let init = rewrite.term(&mut e.f, dots.product.reduction.inits[0]);
                let sum = self.add_up_lanes(e, dots, query);
                let product = e.f.call(dots.combination.name, vec![init, sum]);
                rewrite = rewrite.replacing(&[dots.product.result], &[product]);
            }
            let score = rewrite.term(&mut e.f, self.scores.score);
            let score = e.f.select(is_inside, score, lowest);
            let place = query * self.plan.block_keys + &key;
            Store::each(&[self.weights], &place, vec![score])
        };
        if dots.is_some() {
            e.repeat(&self.panels, |e, query| {
                let stores = store(e, &query);
                e.store_all(&stores);
            });
        } else {
            // The products are still to be computed, and share their loads of the keys.
            let stores: Vec<_> = self.rows().flat_map(|query| store(e, &query)).collect();
            e.store_all(&stores);
        }
    }

    /// The products of all queries with one key, each as a vector of partial sums.
    fn store_partial_sums(
        &self,
        e: &mut Emitter,
        dots: &Dots,
        key: &Index,
        at: &Index,
        fence: Term,
    ) {
        let whole = &dots.product.reduction;
        let mut counters = whole.counters.clone();
        let depth = counters[dots.position].clone();
        counters[dots.position] = e.f.space.counter(depth.extent().constant() / dots.width);
        let lane = e.f.lane(dots.width);
        let along_lanes = [(depth, &counters[dots.position] * dots.width + &lane)];

        let mut stores = Vec::new();
        for query in self.rows() {
            let next = self
                .for_row(e, &query, key.clone(), fence)
                .terms(&mut e.f, &whole.next);
            let partial = Reduction {
                counters: counters.clone(),
                accumulators: whole.accumulators.clone(),
                inits: vec![e.f.constant(dots.combination.identity)],
                next: Rewrite::of(&along_lanes).terms(&mut e.f, &next),
            };
            let place = (query * self.plan.width + at) * dots.width + &lane;
            stores.extend(Store::each(
                &[dots.partial_sums],
                &place,
                e.f.reduce(partial),
            ));
        }
        e.store_all(&stores);
    }

    /// A query's products with a vector of keys. Each round adds neighbouring partial sums, which
    /// makes one vector of two.
    fn add_up_lanes(&self, e: &mut Emitter, dots: &Dots, query: &Index) -> Term {
        let width = self.plan.width;
        let first = query * (width * dots.width) + e.f.lane(width);
        let mut vectors: Vec<_> = (0..dots.width)
            .map(|vector| e.reload(&[dots.partial_sums], &first + vector * width)[0])
            .collect();
        while vectors.len() > 1 {
            let add_pair = |pair: &[Term]| {
                let (low, high) = (e.value(pair[0]), e.value(pair[1]));
                let halves = [0, 1].map(|odd| {
                    let picked = e.shuffle(low, high, (0..width).map(|lane| 2 * lane + odd));
                    e.term_for(picked)
                });
                e.f.call(dots.combination.name, halves.into())
            };
            vectors = vectors.chunks(2).map(add_pair).collect();
        }
        vectors[0]
    }

    /// Turns a query's scores into weights that are divided by the total so far, and brings its
    /// maximum and total up to date.
    fn weigh_row(&self, e: &mut Emitter, query: &Index, vectors: &Index) {
        let width = self.plan.width;
        let first = query * self.plan.block_keys + e.f.lane(width);
        let over_keys = |e: &mut Emitter,
                         start: Term,
                         term: &dyn Fn(&mut Emitter, Index) -> Term,
                         combine: Combine| {
            let start = e.value_with_lanes(start, width);
            let start = [e.term_for(start)];
            let lanes = e.loop_carrying(
                [&0.into(), vectors, vectors],
                &start,
                |e, vector, so_far| {
                    let term = term(e, &first + vector * width);
                    vec![combine(&mut e.f, so_far[0], term)]
                },
            );
            across_lanes(e, lanes[0], combine)
        };
        let before = self.state.softmax(e, query).maximum;
        let maximum = over_keys(
            e,
            before,
            &|e, place| e.reload(&[self.weights], place)[0],
            Softmax::higher,
        );
        let total = over_keys(
            e,
            self.attention.inits[1],
            &|e, place| self.exponentiate(e, place, maximum),
            |f, x, y| f.call("arith.addf", vec![x, y]),
        );
        let normalizer = self.update_softmax(e, query, Softmax { maximum, total });
        e.repeat(vectors, |e, vector| {
            self.normalize(e, &first + vector * width, normalizer)
        });
    }

    /// Brings the means of all queries up to date.
    fn sum_rows(&self, e: &mut Emitter, keys: &Keys) {
        let (key, feature) = (
            e.f.space.counter(&keys.count),
            e.f.space.counter(self.features),
        );
        let mut point = [self.batch.clone(), self.at_feature(&feature)].concat();
        point.push((self.attention.key.clone(), &keys.first + &key));
        let value = Rewrite::of(&point).term(&mut e.f, self.attention.value);
        let mut stores = Vec::new();
        for query in self.rows() {
            let weight = e.reload(&[self.weights], &query * self.plan.block_keys + &key)[0];
            stores.extend(self.update_mean(
                e,
                [&query, &feature.index(), &0.into()],
                &key,
                [weight, value],
            ));
        }
        let width = self.plan.width;
        if lies_along(&mut e.f, value, &feature, width) {
            let registers = e.target.tile_rows * e.target.panel_vectors / self.plan.tile_panels;
            let vectors = even_share(self.features / width, registers);
            store_copies(e, &[Axis::new(&feature, width, vectors)], &stores);
        } else {
            map::store_over(e, vec![feature], stores);
        }
    }
}

type Combine = fn(&mut Formula, Term, Term) -> Term;

/// All lanes of a vector combined, as a tree.
fn across_lanes(e: &mut Emitter, mut lanes: Term, combine: Combine) -> Term {
    while let half @ 1.. = e.f.width(lanes) / 2 {
        let vector = e.value(lanes);
        let [low, high] = [0, half].map(|start| {
            let part = match half {
                1 => e.extract(vector, start),
                _ => e.shuffle(vector, vector, start..start + half),
            };
            e.term_for(part)
        });
        lanes = combine(&mut e.f, low, high);
    }
    lanes
}

/// Whether no load under `term` is gathered, if `counter` runs along the lanes.
fn lies_along(f: &mut Formula, term: Term, counter: &Var, width: i64) -> bool {
    f.outside_loops(&[term]).into_iter().all(|term| {
        let address = f.address(term);
        address
            .is_none_or(|address| cost::access(f, &address, counter, width) < cost::gather(width))
    })
}
