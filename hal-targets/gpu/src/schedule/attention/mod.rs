//! Attention in blocks, with no scores in memory: an *online softmax*, as in FlashAttention.
//!
//! ```text
//! workgroup: a batch, a block of queries and a block of features
//!   for each block of keys, unless the mask hides it:
//!     scores  = the products of queries and keys, as a contraction's tile
//!     maximum = max(old maximum, scores)
//!     weights = exp(scores - maximum)
//!     kept    = old total * exp(old maximum - maximum)         the rescale factor
//!     total   = kept + Σ weights
//!     mean    = old mean * kept / total + Σ weights / total * values
//!   run the epilogue on the means
//! ```
//!
//! After each block, `mean` is exactly the attention over the keys so far, so after the last it is
//! the result. A long row of keys is cut into parts, each for workgroups of its own, and a later
//! stage merges their results in the same way. So the error does not grow with the number of
//! blocks.
//!
//! A hidden block is skipped only once every query has seen a key. In a fully masked row the hidden
//! keys are the ones that carry the weight.
//!
//! `blocks` chooses the sizes, and `tile` builds what one workgroup does.

mod blocks;
mod tile;

use super::contraction::Contraction;
use super::fold::{Fold, Parts};
use super::{access, through_scratch};
use crate::stages::{Grid, Stages};
use crate::thread::{Slab, extents, wide};
use blocks::Blocks;
use tenon_codegen::formula::{Attention, Nest, Product, Rewrite, Softmax, Store};
use tenon_index::{Var, extent_of};
use tile::Tile;

/// The most keys that one workgroup takes: 64 of the largest blocks.
const MAX_PART_KEYS: i64 = 4096;

/// Builds the nest, or says why it cannot.
pub fn schedule(s: &mut Stages, nest: &Nest, attention: &Attention) -> Result<(), &'static str> {
    let Attention {
        key,
        query,
        features,
        ..
    } = attention;
    let product = score_product(s, attention);
    let innermost_feature = features.last().ok_or("its values have only one feature")?;
    let blocks = Blocks::choose(s, attention, product.as_ref())
        .ok_or("no block fits the workgroup memory")?;
    let value_slab = value_slab(s, attention, &blocks, innermost_feature);
    explain(s, attention, &blocks, product.is_some());

    let part_count = Parts::count(&key.extent(), 1, MAX_PART_KEYS);
    let parts =
        (!part_count.is(1)).then(|| Parts::new(s, &key.extent(), &part_count, blocks.keys()));
    let mut batch = attention.batch.clone();
    let (stores, merge) = match &parts {
        Some(Parts { part, .. }) => {
            s.explain("why", || {
                format!(
                    "a workgroup takes at most {MAX_PART_KEYS} keys, so a later stage merges parts"
                )
            });
            batch.insert(0, part.clone());
            let (stores, merge) = in_parts(s, nest, attention, part);
            (stores, Some(merge))
        }
        None => (nest.stores.clone(), None),
    };

    let tile = blocks.means.tile;
    let mut counts = extents(&batch);
    counts.push(query.extent().div_ceil(tile[0]));
    counts.push(extent_of(features).div_ceil(tile[1]));
    let grid = Grid {
        label: "blocks",
        threads: blocks.scores.threads(),
        counts,
    };
    s.launch(grid, |e, w| {
        let [first_query, first_feature] =
            [0, 1].map(|side| &w.place[batch.len() + side] * tile[side]);
        let batch = w.point(&batch);
        let [first_key, key_count] = match &parts {
            Some(Parts { part, stride, len }) => [part * stride, len.clone()]
                .map(|index| Rewrite::of(&batch).index(&mut e.f, &index)),
            None => [0.into(), key.extent()],
        };
        let tile = Tile {
            attention,
            product: product.as_ref(),
            blocks,
            value_slab,
            w,
            batch,
            first_query,
            first_feature,
            first_key,
            key_count,
        };
        tile.build(e, &stores);
    });
    if let Some(merge) = merge {
        super::nest(s, merge);
    }
    Ok(())
}

fn explain(s: &Stages, attention: &Attention, blocks: &Blocks, has_product: bool) {
    s.explain("schedule", || {
        let masking = attention.mask.map_or("", |_| ", which skips hidden blocks");
        format!(
            "attention of {} queries to {} keys, with {} features{masking}",
            attention.query.extent(),
            attention.key.extent(),
            extent_of(&attention.features)
        )
    });
    s.explain("tile", || blocks.to_string());
    s.explain("why", || blocks.reason.into());
    if !has_product && !s.f.loops(&[attention.score]).is_empty() {
        s.explain("fallback", || {
            "the scores' reduction is no product of queries and keys, so each is computed alone"
                .into()
        });
    }
}

/// The product in the scores, with the queries as its rows and the keys as its columns.
fn score_product(s: &mut Stages, attention: &Attention) -> Option<Contraction> {
    let reduction = s.f.loops(&[attention.score]).pop()?;
    let fold = Fold::read(s, reduction);
    let results = [attention.query.clone(), attention.key.clone()];
    let depth = std::slice::from_ref(&fold.depth);
    let product = Product {
        rows: vec![attention.query.clone()],
        columns: vec![attention.key.clone()],
        batch: attention.batch.clone(),
        ..s.f.product([&results, depth], &attention.key, &fold.next)
    };
    Contraction::new(&mut s.f, &fold, product, Vec::new()).ok()
}

/// How the threads copy a block's values, which are keys by features.
fn value_slab(s: &mut Stages, attention: &Attention, blocks: &Blocks, feature: &Var) -> Slab {
    let key = &attention.key;
    let load = access::largest(&s.f, &[attention.value], key);
    let runs_along_keys = load
        .as_ref()
        .is_some_and(|load| access::runs_along(&mut s.f, load, key));
    let (along, contiguous) = if runs_along_keys {
        (0, key)
    } else {
        (1, feature)
    };
    let max_width = load.map_or(1, |load| wide::max_width(s.f.buffers[load.buffer].element));
    let width = wide::dividing(&contiguous.extent(), max_width);
    let sizes = [blocks.keys(), blocks.means.tile[1]];
    Slab::new(sizes, along, width, blocks.scores.threads())
}

/// Stores of the results of each `part` of the keys, and the nest that merges them and finishes.
fn in_parts(s: &mut Stages, nest: &Nest, attention: &Attention, part: &Var) -> (Vec<Store>, Nest) {
    let counters = [std::slice::from_ref(part), &nest.counters].concat();
    let (stores, loads) = through_scratch(s, &counters, &attention.results);
    let softmax = Softmax {
        maximum: loads[0],
        total: loads[1],
    };
    let merged = s.f.softmax_mean(part, softmax, loads[2]);
    for result in merged {
        for reduction in s.f.loops(&[result]) {
            s.part_counters
                .extend_from_slice(s.f.node(reduction).counters());
        }
    }
    let merge = Nest {
        counters: nest.counters.clone(),
        stores: Rewrite::default()
            .replacing(&attention.results, &merged)
            .stores(&mut s.f, &nest.stores),
    };
    (stores, merge)
}
