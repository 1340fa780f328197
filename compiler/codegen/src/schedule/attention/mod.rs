//! Attention in blocks, with no scores in memory: the online softmax of FlashAttention.
//!
//! ```text
//! tile: a batch and a few panels of queries, which are packed
//!   for each block of keys:   pack the keys and the values
//!     for each panel:         products, scores and their maximum, weights and their total, weighted means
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
//! Queries run along the lanes. So a maximum or a total never crosses lanes, and keys and values
//! are broadcast.

mod groups;
mod mask;
mod scores;
mod update;

use super::loops::{self, Axis, FEWEST_TILES, Point, even_share, tile_numbers};
use super::map;
use crate::cost;
use crate::emit::Emitter;
use crate::formula::{Attention, LONGEST_RUN, Mask, Nest, Rewrite, Softmax, Store, Term};
use groups::Groups;
use scores::{Capacity, Scores};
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
    let panels_per_tile = panels.estimate().saturating_mul(cost::points(batch)) / FEWEST_TILES;
    let block_panels = even_share(panels.estimate(), panels_per_tile.clamp(1, MOST_PANELS));
    let block_keys = match key.extent().as_constant() {
        Some(count) if count <= LONGEST_RUN => count,
        _ => BLOCK_KEYS / strip * strip,
    };

    e.explain("schedule", || {
        let skipping = if attention.mask.is_some() {
            ", skipping masked ones"
        } else {
            ""
        };
        format!(
            "attention of {} queries along the lanes, over {} keys{skipping}",
            query.extent(),
            key.extent()
        )
    });
    e.explain("tile", || {
        let (panel, queries) = (vectors * width, block_panels * vectors * width);
        format!(
            "{strip} keys by {panel} queries in registers, in blocks of {block_keys} by {queries}"
        )
    });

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
            let capacity = Capacity {
                queries,
                keys: block_keys + strip,
                panel,
            };
            Scores::new(e, whole, key, &padded, capacity)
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
    product: Option<Scores>,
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
                // The first sweep skips hidden keys. A second, which does not, runs only if a row
                // was fully masked.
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
            let stores = Store::each(&[buffer], &at.index(), vec![value]);
            map::store_over(e, vec![at], stores);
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
        map::store_over(e, vec![key, feature], stores);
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
        map::store_over(e, vec![query, feature], stores);
    }
}
