//! Attention in blocks, with no scores in memory.
//!
//! ```text
//! tile: a batch and a few panels of queries, which are packed
//!   for each block of keys:   pack the keys and the values
//!     for each panel:         products, scores and their maximum, weights and their total, weighted means
//!   run the epilogue on the means
//! ```
//!
//! Queries run along the lanes. So a maximum or a total never crosses lanes, and keys and values
//! are broadcast.

mod groups;
mod mask;
mod product;

use super::loops::{self, Axis, FEWEST_TILES, Point, even_share, tile_numbers};
use super::{cost, map};
use crate::emit::Emitter;
use crate::formula::{
    Attention, LONGEST_RUN, Mask, Nest, Reduction, Rewrite, Softmax, Store, Term,
};
use groups::Groups;
use product::Product;
use tenon_index::{Index, Var, extent_of, unflatten};

/// The panels of a tile: enough to make packing the keys and values a twentieth of the work.
const MOST_PANELS: i64 = 8;
/// The keys of a block, unless that takes all of them: its weights, values and sums then share the
/// near cache.
const BLOCK_KEYS: i64 = 72;

/// Builds the nest, and gives its number of tiles.
pub fn tiled(e: &mut Emitter, nest: &Nest, attention: &Attention) -> Index {
    let Attention {
        key, query, batch, ..
    } = attention;
    let ty = e.f.ty(attention.score);
    let (width, strip) = (e.target.lanes(ty.bytes()), e.target.tile_rows.max(1));
    let vectors = e
        .target
        .panel_vectors
        .min(query.extent().div_ceil(width).estimate())
        .max(1);
    let panels = query.extent().div_ceil(vectors * width);
    let block_panels = even_share(
        panels.estimate(),
        (panels.estimate().saturating_mul(cost::points(batch)) / FEWEST_TILES)
            .clamp(1, MOST_PANELS),
    );
    let block_keys = match key.extent().as_constant() {
        Some(count) if count <= LONGEST_RUN => count,
        _ => BLOCK_KEYS / strip * strip,
    };

    let mut counts: Vec<_> = batch.iter().map(Var::extent).collect();
    counts.push(panels.div_ceil(block_panels));
    let mut numbers = tile_numbers(e, &counts);
    let first_panel = numbers.pop().unwrap_or_default() * block_panels;

    // Queries beyond the last, in a whole panel, read zeros.
    let (panel, padded) = (
        vectors * width,
        e.f.space.counter(&panels * (vectors * width)),
    );
    let is_whole = query.extent().is_multiple_of(panel);
    let inside = if is_whole {
        Term::TRUE
    } else {
        e.f.within(padded.index(), query.extent())
    };
    let mut pad = |term| {
        let term = Rewrite::of(&[(query.clone(), padded.index())]).term(&mut e.f, term);
        e.f.guarded(&[term], &padded, inside)[0]
    };
    let (score, mask) = (
        pad(attention.score),
        attention.mask.map(|mask| Mask {
            hidden: pad(mask.hidden),
            ..mask
        }),
    );

    let features = extent_of(&attention.features).constant();
    let blocks = key.extent().div_ceil(block_keys);
    let mut scratch = |len: i64| e.f.scratch(ty, len.into());
    let queries = block_panels * panel;
    let tile = Tile {
        state: State::new(queries, features, &mut scratch),
        groups: Groups::new(&blocks, queries, features, &mut scratch),
        old_shares: scratch(queries),
        weights: scratch(block_keys * panel),
        values: scratch(block_keys * features),
        seen: e.f.scratch(e.f.ctx.index(), block_panels.into()),
        product: e.f.loops(&[score]).pop().map(|whole| {
            Product::read(e, whole, key, &padded, [queries, block_keys + strip, panel])
        }),
        panels: match panels.is_multiple_of(block_panels) {
            true => block_panels.into(),
            false => e.f.min(panels - &first_panel, block_panels.into()),
        },
        batch: batch.iter().cloned().zip(numbers).collect(),
        first_query: first_panel * panel,
        attention,
        padded,
        score,
        mask,
        width,
        vectors,
        strip,
        block_keys,
        features,
    };
    tile.build(e, &nest.stores);
    tenon_index::product(&counts)
}

struct Tile<'a> {
    attention: &'a Attention,
    /// Counts the queries of whole panels, and `score` and `mask` are in terms of it.
    padded: Var,
    score: Term,
    mask: Option<Mask>,
    product: Option<Product>,
    batch: Point,
    first_query: Index,
    panels: Index,
    /// The register tile has `strip` keys or features, by `vectors` of `width` queries.
    width: i64,
    vectors: i64,
    strip: i64,
    block_keys: i64,
    features: i64,
    /// The rest are scratch buffers.
    state: State,
    groups: Option<Groups>,
    /// `[panel][query]`: the share of the weight that is left to the earlier blocks.
    old_shares: usize,
    /// `[key][query]`: scores, and then their weights.
    weights: usize,
    /// `[key][feature]`.
    values: usize,
    /// `[panel]`: how many keys of the block it takes.
    seen: usize,
}

/// The scratch buffers that hold attention over the keys so far.
#[derive(Clone, Copy)]
struct State {
    /// `[panel][query]`.
    maxima: usize,
    totals: usize,
    /// `[panel][feature][query]`.
    means: usize,
}

impl State {
    fn new(queries: i64, features: i64, scratch: &mut impl FnMut(i64) -> usize) -> Self {
        Self {
            maxima: scratch(queries),
            totals: scratch(queries),
            means: scratch(queries * features),
        }
    }

    /// What it holds now for a query.
    fn softmax(self, e: &mut Emitter, query: &Index) -> Softmax {
        let held = e.reload(&[self.maxima, self.totals], query.clone());
        Softmax {
            maximum: held[0],
            total: held[1],
        }
    }
}

/// Some neighbouring keys.
#[derive(Clone)]
struct Keys {
    first: Index,
    count: Index,
}

impl Tile<'_> {
    fn build(&self, e: &mut Emitter, stores: &[Store]) {
        self.pack_queries(e);
        match self.mask {
            None => self.sweep(e, Term::FALSE),
            Some(mask) => {
                e.loop_carrying(
                    [&0.into(), &2.into(), &2.into()],
                    &[Term::TRUE],
                    |e, sweep, is_needed| {
                        let skips = e.f.equal(&sweep, 0);
                        e.when(is_needed[0], |e| self.sweep(e, skips));
                        vec![self.some_query_is_blind(e, mask)]
                    },
                );
            }
        }
        e.repeat(&self.panels, |e, panel| self.epilogue(e, &panel, stores));
    }

    fn panel(&self) -> i64 {
        self.vectors * self.width
    }

    /// The counters at a query of one of the tile's panels.
    fn at(&self, panel: &Index, query: Index) -> Point {
        let query = &self.first_query + panel * self.panel() + query;
        let mut point = self.batch.clone();
        point.extend([
            (self.padded.clone(), query.clone()),
            (self.attention.query.clone(), query),
        ]);
        point
    }

    /// The features' counters at a position among all of them.
    fn at_feature(&self, feature: &Var) -> Point {
        let sizes: Vec<_> = self.attention.features.iter().map(Var::extent).collect();
        self.attention
            .features
            .iter()
            .cloned()
            .zip(unflatten(&feature.index(), &sizes))
            .collect()
    }

    /// The state that has taken in all keys, after a sweep.
    fn results(&self) -> State {
        self.groups
            .as_ref()
            .map_or(self.state, |groups| groups.merged)
    }

    /// Gives a state the values that it has before the first key.
    fn reset(&self, e: &mut Emitter, state: State) {
        let buffers = [
            (state.maxima, 1),
            (state.totals, 1),
            (state.means, self.features),
        ];
        for ((buffer, each), value) in buffers.into_iter().zip(self.attention.inits) {
            let at = e.f.space.counter(&self.panels * (each * self.panel()));
            map::nest(
                e,
                Nest {
                    stores: Store::each(&[buffer], &at.index(), vec![value]),
                    counters: vec![at],
                },
            );
        }
    }

    /// Goes through all keys.
    fn sweep(&self, e: &mut Emitter, skips: Term) {
        let blocks = self.attention.key.extent().div_ceil(self.block_keys);
        match &self.groups {
            Some(groups) => self.in_groups(e, groups, &blocks, |e, range| {
                self.sweep_blocks(e, range, skips)
            }),
            None => self.sweep_blocks(e, [&0.into(), &blocks], skips),
        }
    }

    /// Leaves in [`Self::state`] the attention over some blocks of keys alone.
    fn sweep_blocks(&self, e: &mut Emitter, [first, end]: [&Index; 2], skips: Term) {
        self.reset(e, self.state);
        let keys = self.attention.key.extent();
        e.repeat_between([first, end, &keys.div_ceil(self.block_keys)], |e, block| {
            let first = block * self.block_keys;
            let mut count = match keys.is_multiple_of(self.block_keys) {
                true => self.block_keys.into(),
                false => e.f.min(&keys - &first, self.block_keys.into()),
            };
            if let Some(mask) = self.mask {
                count = self.count_seen(
                    e,
                    mask,
                    skips,
                    Keys {
                        first: first.clone(),
                        count,
                    },
                );
            }
            let packed = Keys { first, count };
            self.pack_keys(e, &packed);
            self.pack_values(e, &packed);
            e.repeat(&self.panels, |e, panel| {
                let mut keys = packed.clone();
                if self.mask.is_some() {
                    let seen = e.reload(&[self.seen], panel.clone())[0];
                    keys.count = self.as_count(e, seen);
                }
                let is_seen = e.f.within(0.into(), keys.count.clone());
                e.when(is_seen, |e| {
                    self.products(e, &panel, &keys);
                    self.weigh(e, &panel, &keys);
                    self.sum_values(e, &panel, &keys);
                });
            });
        });
    }

    fn pack_values(&self, e: &mut Emitter, keys: &Keys) {
        let (key, feature) = (
            e.f.space.counter(&keys.count),
            e.f.space.counter(self.features),
        );
        let mut point = [self.batch.clone(), self.at_feature(&feature)].concat();
        point.push((self.attention.key.clone(), &keys.first + &key));
        let value = Rewrite::of(&point).term(&mut e.f, self.attention.value);
        let stores = Store::each(
            &[self.values],
            &(&key * self.features + &feature),
            vec![value],
        );
        map::nest(
            e,
            Nest {
                counters: vec![key, feature],
                stores,
            },
        );
    }

    /// Stores that hold one reduction, for a few rows and a panel of queries at a time.
    fn register_tiles(&self, e: &mut Emitter, rows: Axis, query: &Var, stores: &[Store]) {
        loops::walk(
            e,
            &[rows, Axis::new(query, self.width, self.vectors)],
            &mut |e, points| {
                let copies: Vec<_> = points
                    .iter()
                    .flat_map(|point| Rewrite::of(point).stores(&mut e.f, stores))
                    .collect();
                e.store_all(&copies);
            },
        );
    }

    /// Turns products into weights that are divided by the total so far, and brings the maxima and
    /// totals up to date.
    fn weigh(&self, e: &mut Emitter, panel: &Index, keys: &Keys) {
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
    fn sum_values(&self, e: &mut Emitter, panel: &Index, keys: &Keys) {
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

    fn epilogue(&self, e: &mut Emitter, panel: &Index, stores: &[Store]) {
        let queries = self.attention.query.extent();
        let count = match queries.is_multiple_of(self.panel()) {
            true => self.panel().into(),
            false => e.f.min(
                queries - &self.first_query - panel * self.panel(),
                self.panel().into(),
            ),
        };
        let (query, feature) = (e.f.space.counter(count), e.f.space.counter(self.features));
        let State {
            maxima,
            totals,
            means,
        } = self.results();
        let mut results = e.reload(&[maxima, totals], panel * self.panel() + &query);
        results.extend(e.reload(
            &[means],
            (panel * self.features + &feature) * self.panel() + &query,
        ));
        let point = [self.at(panel, query.index()), self.at_feature(&feature)].concat();
        let stores = Rewrite::of(&point)
            .replacing(&self.attention.results, &results)
            .stores(&mut e.f, stores);
        map::nest(
            e,
            Nest {
                counters: vec![query, feature],
                stores,
            },
        );
    }
}
