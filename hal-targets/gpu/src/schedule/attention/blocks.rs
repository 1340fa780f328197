//! The sizes of attention's blocks on plain arithmetic: the largest in a short list that fit the
//! device, waste little beyond the edges, and leave a workgroup for each multiprocessor.

use crate::schedule::contraction::Contraction;
use crate::schedule::contraction::tiling::Tiling;
use crate::sizes::{DYNAMIC_SIZE, div_ceil, round_up};
use crate::stages::Stages;
use std::fmt;
use tenon_codegen::formula::Attention;
use tenon_index::extent_of;

/// A workgroup's queries and keys, and a thread's. The larger share more loads, and the smaller fit
/// any device.
const SCORE_TILES: [([i64; 2], [i64; 2]); 8] = [
    ([64, 64], [4, 4]),
    ([64, 32], [4, 4]),
    ([32, 64], [4, 4]),
    ([32, 32], [2, 4]),
    ([16, 32], [2, 2]),
    ([16, 16], [2, 2]),
    ([8, 32], [1, 2]),
    ([4, 32], [1, 1]),
];
/// The depths of the slabs of queries and keys, the best first.
const SLAB_DEPTHS: [i64; 3] = [16, 8, 4];
/// A block of so few queries does little but wait for its keys, so it takes deeper slabs of them.
const FEW_QUERIES: i64 = 8;
const DEEP_SLAB_DEPTHS: [i64; 2] = [64, 32];
/// The most bytes of means in a thread: 32 registers, which leaves room for its scores.
const MAX_MEAN_BYTES: i64 = 128;
/// Fewer queries than this share too few loads, so a block is not made smaller just to make more
/// workgroups.
const MIN_SPREAD_QUERIES: i64 = 32;
/// The fewest keys that a block has.
const MIN_KEYS: i64 = 16;

/// Whether blocks of so many queries waste little beyond the last, and spread over the device.
pub fn is_well_sized(s: &Stages, attention: &Attention, block: i64) -> bool {
    let queries = attention
        .query
        .extent()
        .as_constant()
        .unwrap_or(DYNAMIC_SIZE);
    let batch = extent_of(&attention.batch).estimate();
    let workgroups = batch.saturating_mul(div_ceil(queries, block));
    block <= round_up(queries) && (block <= MIN_SPREAD_QUERIES || workgroups >= s.gpu.processors)
}

/// How attention's two products are tiled. A thread has the same queries in both.
#[derive(Clone, Copy)]
pub struct Blocks {
    /// Queries by keys.
    pub scores: Tiling,
    /// Queries by features. Its depth is the keys.
    pub means: Tiling,
    /// Why these were chosen.
    pub reason: &'static str,
}

impl Blocks {
    pub fn choose(
        s: &Stages,
        attention: &Attention,
        product: Option<&Contraction>,
    ) -> Option<Self> {
        let keys = attention.key.extent().as_constant().unwrap_or(DYNAMIC_SIZE);
        let mut smallest = None;
        for (tile, thread_tile) in SCORE_TILES {
            let Some(blocks) = Self::fitting(s, attention, product, tile, thread_tile) else {
                continue;
            };
            if tile[1] <= round_up(keys).max(MIN_KEYS) && is_well_sized(s, attention, tile[0]) {
                return Some(blocks);
            }
            smallest = Some(Self {
                reason: "there are so few queries or keys that it takes the smallest block",
                ..blocks
            });
        }
        smallest
    }

    /// The blocks with this tile of scores, if they fit the device.
    fn fitting(
        s: &Stages,
        attention: &Attention,
        product: Option<&Contraction>,
        tile: [i64; 2],
        thread_tile: [i64; 2],
    ) -> Option<Self> {
        let ([queries, keys], [thread_queries, thread_keys]) = (tile, thread_tile);
        let element_bytes = s.f.ty(attention.score).bytes() as i64;
        let threads_across = keys / thread_keys;
        let features = round_up(extent_of(&attention.features).constant());
        let max_thread_features = MAX_MEAN_BYTES / element_bytes / thread_queries;
        let thread_features = (features / threads_across).clamp(1, max_thread_features);
        let means = Tiling::new(
            [queries, thread_features * threads_across],
            [thread_queries, thread_features],
            keys,
        );

        let weights_and_values = keys * (means.pitch(0) + means.pitch(1));
        let exchanged = thread_queries * means.threads();
        let room = s.gpu.shared_bytes - (weights_and_values + exchanged) * element_bytes;
        let depth = product.map_or(0, |product| round_up(product.fold.len.constant()));
        let scores = DEEP_SLAB_DEPTHS
            .into_iter()
            .filter(|&slab_depth| queries <= FEW_QUERIES && slab_depth <= depth)
            .chain(SLAB_DEPTHS)
            .map(|slab_depth| Tiling::new(tile, thread_tile, slab_depth))
            .find(|scores| {
                product.map_or(0, |product| scores.shared_bytes(&s.f, product)) <= room
            })?;
        (scores.threads() <= s.threads()).then_some(Self {
            scores,
            means,
            reason: "it is the largest block that fits the device and the sizes, and is small \
                     enough to spread the queries over the multiprocessors",
        })
    }

    /// The keys of a block.
    pub fn keys(&self) -> i64 {
        self.scores.tile[1]
    }
}

impl fmt::Display for Blocks {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let [queries, features] = self.means.tile;
        let [thread_queries, thread_keys] = self.scores.thread_tile;
        write!(
            out,
            "{queries} queries, {} keys and {features} features a workgroup, \
             {thread_queries}x{thread_keys} scores in each of {} threads",
            self.keys(),
            self.scores.threads()
        )
    }
}
