//! Attention in blocks, with no scores in memory: the online softmax of FlashAttention.
//!
//! ```text
//! tile: a batch and a few panels of queries, which are packed
//!   for each block of keys that its queries see:
//!     products, scores and their maximum, weights and their total, weighted means
//!   run the epilogue on the means
//! ```
//!
//! After each block, a query has the exact attention over the keys so far: their `maximum` score,
//! the `total` of `exp(score - maximum)`, and the weighted `mean` of their values. The next block
//! brings them up to date:
//!
//! ```text
//! maximum' = max(maximum, the block's scores)
//! old      = total * exp(maximum - maximum')        the second factor is the rescale factor
//! total'   = old + Σ exp(score - maximum')
//! mean'    = mean * old / total' + Σ exp(score - maximum') / total' * value
//! ```
//!
//! The factors of the last line add up to 1, so the mean stays within the range of the values and
//! cannot overflow. With the scores 0 and then ln 3, and the values 4 and then 8, the state goes
//! from (0, 1, 4) to (ln 3, 4/3, 7).
//!
//! A block is taken in one of two ways:
//!
//! - **Many queries** run along the lanes (`many.rs`). So a maximum or a total never crosses lanes.
//!   Keys and values are packed, and then broadcast.
//! - **A few queries** would leave those lanes empty, and would not pay for the packing (`few.rs`).
//!   A panel is then a single query, and keys and values are read where they lie.
//!
//! A kernel whose number of queries is dynamic has both.

mod few;
mod groups;
mod many;
mod mask;
mod plan;
mod prefetch;
mod scores;

use super::loops::Point;
use super::map;
use crate::emit::Emitter;
use crate::formula::{Attention, Mask, Nest, Reduction, Rewrite, Softmax, Store, Term};
use groups::Groups;
use plan::{Lanes, Plan};
use scores::Scores;
use tenon_index::{Index, Var, extent_of, point_at, unflatten};

/// So many queries are few. More fill at least half of the widest vector.
const MOST_FEW_QUERIES: i64 = 8;

/// Builds the nest, and gives its number of tiles.
pub fn tiled(e: &mut Emitter, nest: &Nest, attention: &Attention) -> Index {
    let (queries, tile) = (attention.query.extent(), e.tile.clone());
    let are_few = e.f.within(queries, (MOST_FEW_QUERIES + 1).into());
    if are_few == Term::TRUE {
        let few = Plan::for_few(e, attention, &nest.stores);
        Tile::new(e, &few, &tile).build(e);
        return few.tiles();
    }

    let many = Plan::for_many(e, attention, &nest.stores);
    e.when(are_few, |e| {
        // The kernel has the other plan's tiles, and each takes an even share of this plan's.
        let few = Plan::for_few(e, attention, &nest.stores);
        let share = |tile: &Index| (tile * few.tiles()).div_mod(many.tiles()).0;
        let limits = [&share(&tile), &share(&(&tile + 1)), &few.tiles()];
        e.repeat_between(limits, |e, tile| Tile::new(e, &few, &tile).build(e));
    });
    let are_many = match are_few {
        Term::FALSE => Term::TRUE,
        _ => e.f.not(are_few),
    };
    e.when(are_many, |e| Tile::new(e, &many, &tile).build(e));
    many.tiles()
}

struct Tile<'a> {
    plan: &'a Plan,
    attention: &'a Attention,
    batch: Point,
    first_query: Index,
    panels: Index,
    features: i64,
    scores: Scores,
    /// The rest are scratch buffers.
    state: State,
    groups: Option<Groups>,
    /// `[panel][query]`: the share of the weight that is left to the earlier blocks.
    old_shares: usize,
    /// Scores, and then their weights: `[key][query]` of one panel, or `[query][key]` for a few.
    weights: usize,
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

impl<'a> Tile<'a> {
    fn new(e: &mut Emitter, plan: &'a Plan, number: &Index) -> Self {
        let attention = &plan.attention;
        let counts = plan.tile_counts();
        let numbers = unflatten(number, &counts).into_iter().zip(&counts);
        let mut numbers: Vec<_> = numbers
            .map(|(at, count)| e.as_counter(&at, count))
            .collect();
        let first_panel = numbers.pop().unwrap_or_default() * plan.tile_panels;

        let (ty, features) = (e.f.ty(attention.score), extent_of(&attention.features));
        let (queries, features) = (plan.tile_panels * plan.panel, features.constant());
        let blocks = attention.key.extent().div_ceil(plan.block_keys);
        let mut scratch = |len: i64| e.f.scratch(ty, len.into());
        Self {
            state: State::new(queries, features, &mut scratch),
            groups: Groups::new(&blocks, queries, features, &mut scratch),
            old_shares: scratch(queries),
            weights: scratch(plan.weights()),
            seen: e.f.scratch(e.f.ctx.index(), plan.tile_panels.into()),
            scores: Scores::new(e, plan),
            panels: match plan.panels().is_multiple_of(plan.tile_panels) {
                true => plan.tile_panels.into(),
                false => {
                    e.f.min(plan.panels() - &first_panel, plan.tile_panels.into())
                }
            },
            batch: attention.batch.iter().cloned().zip(numbers).collect(),
            first_query: first_panel * plan.panel,
            plan,
            attention,
            features,
        }
    }

    fn build(&self, e: &mut Emitter) {
        self.pack_queries(e);
        match self.attention.mask {
            None => self.sweep(e, Term::FALSE),
            Some(mask) => self.sweep_skipping(e, mask),
        }
        e.repeat(&self.panels, |e, panel| self.epilogue(e, &panel));
    }

    /// The first sweep skips hidden keys. A second, which does not, runs only if a row was fully
    /// masked.
    fn sweep_skipping(&self, e: &mut Emitter, mask: Mask) {
        e.loop_carrying(
            [&0.into(), &2.into(), &2.into()],
            &[Term::TRUE],
            |e, sweep, is_needed| {
                let skips = e.f.equal(&sweep, 0);
                e.when(is_needed[0], |e| self.sweep(e, skips));
                vec![self.has_fully_masked_row(e, mask)]
            },
        );
    }

    /// The queries of a panel.
    fn panel(&self) -> i64 {
        self.plan.panel
    }

    /// How many queries one of the tile's panels really has. The last may not be full.
    fn queries_in(&self, e: &mut Emitter, panel: &Index) -> Index {
        let queries = self.attention.query.extent();
        if queries.is_multiple_of(self.panel()) {
            return self.panel().into();
        }
        let left = queries - &self.first_query - panel * self.panel();
        e.f.min(left, self.panel().into())
    }

    /// The counters at a query of one of the tile's panels.
    fn at(&self, panel: &Index, query: Index) -> Point {
        let query = &self.first_query + panel * self.panel() + query;
        let mut point = self.batch.clone();
        point.push((self.attention.query.clone(), query));
        point
    }

    /// The features' counters at a position among all of them.
    fn at_feature(&self, feature: &Var) -> Point {
        point_at(&self.attention.features, &feature.index())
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
            let stores = Store::each(&[buffer], &at.index(), vec![value]);
            map::store_over(e, vec![at], stores);
        }
    }

    /// Goes through all keys.
    fn sweep(&self, e: &mut Emitter, skips: Term) {
        let blocks = self.attention.key.extent().div_ceil(self.plan.block_keys);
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
        let (keys, block_keys) = (self.attention.key.extent(), self.plan.block_keys);
        e.repeat_between([first, end, &keys.div_ceil(block_keys)], |e, block| {
            let first = block * block_keys;
            let count = match keys.is_multiple_of(block_keys) {
                true => block_keys.into(),
                false => e.f.min(&keys - &first, block_keys.into()),
            };
            match self.plan.lanes {
                Lanes::Queries => self.take_for_many(e, Keys { first, count }, skips),
                Lanes::Keys => self.take_for_few(e, Keys { first, count }, skips),
            }
        });
    }

    /// Turns the score at a place in [`Self::weights`] into its weight, and gives that.
    fn exponentiate(&self, e: &mut Emitter, place: Index, maximum: Term) -> Term {
        let score = e.reload(&[self.weights], place.clone())[0];
        let weight = e.f.exp_of_difference(score, maximum);
        e.store_all(&Store::each(&[self.weights], &place, vec![weight]));
        weight
    }

    /// Turns the weight there into its share of the total.
    fn normalize(&self, e: &mut Emitter, place: Index, normalizer: Term) {
        let weight = e.reload(&[self.weights], place.clone())[0];
        let share = e.f.call("arith.mulf", vec![weight, normalizer]);
        e.store_all(&Store::each(&[self.weights], &place, vec![share]));
    }

    /// Takes a block's `maximum` and the `total` of its weights into the state of the queries at
    /// `place`. Gives the factor by which those weights become shares of the new total.
    fn update_softmax(&self, e: &mut Emitter, place: &Index, block: Softmax) -> Term {
        let maximum = block.maximum;
        let old_total = self.state.softmax(e, place).rescaled(&mut e.f, maximum);
        let total = e.f.call("arith.addf", vec![old_total, block.total]);
        let normalizer = Softmax { maximum, total }.normalizer(&mut e.f);
        let old_share = e.f.call("arith.mulf", vec![old_total, normalizer]);
        let buffers = [self.state.maxima, self.state.totals, self.old_shares];
        e.store_all(&Store::each(
            &buffers,
            place,
            vec![maximum, total, old_share],
        ));
        normalizer
    }

    /// The store that brings a mean up to date, given a weight and a value for each `key`. The
    /// block's values are added up first, so the larger old mean is rounded only once.
    fn update_mean(
        &self,
        e: &mut Emitter,
        [panel, feature, query]: [&Index; 3],
        key: &Var,
        [weight, value]: [Term; 2],
    ) -> Vec<Store> {
        let place = (panel * self.features + feature) * self.panel() + query;
        let mean = e.reload(&[self.state.means], place.clone())[0];
        let old_share = e.reload(&[self.old_shares], panel * self.panel() + query)[0];
        let so_far = e.f.slot(e.f.ty(mean));
        let term = e.f.call("arith.mulf", vec![weight, value]);
        let next = vec![e.f.call("arith.addf", vec![so_far, term])];
        let added = e.f.reduce(Reduction {
            counters: vec![key.clone()],
            accumulators: vec![so_far],
            inits: vec![self.attention.inits[2]],
            next,
        })[0];
        let is_fused = e.target.fused_multiply_add == 1;
        let mean = e.f.multiply_add(is_fused, [mean, old_share, added]);
        Store::each(&[self.state.means], &place, vec![mean])
    }

    fn epilogue(&self, e: &mut Emitter, panel: &Index) {
        let count = self.queries_in(e, panel);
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
            .stores(&mut e.f, &self.plan.stores);
        map::store_over(e, vec![query, feature], stores);
    }
}
