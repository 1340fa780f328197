//! Attention's two products on plain arithmetic.
//!
//! The weights pass through workgroup memory, since a thread computes them for a few keys, but
//! needs those of all keys for its few features.

use super::blocks::Blocks;
use super::tile::{Block, Place, Products, Rescaled};
use crate::schedule::access;
use crate::schedule::contraction::{Contraction, registers};
use crate::stages::Stages;
use crate::thread::{Slab, Team, Workgroup, wide};
use tenon_codegen::emit::Emitter;
use tenon_codegen::formula::{Attention, Store, Term};
use tenon_index::{Index, Var, extent_of, point_at};

/// The most multiplications in the unrolled steps over the keys, which keeps them in the
/// instruction cache.
const MAX_UNROLLED_PRODUCTS: i64 = 256;

pub struct Plan<'a> {
    attention: &'a Attention,
    /// The product in the scores, if they have one that can be tiled.
    product: Option<&'a Contraction>,
    pub blocks: Blocks,
    value_slab: Slab,
}

impl<'a> Plan<'a> {
    pub fn choose(
        s: &mut Stages,
        attention: &'a Attention,
        product: Option<&'a Contraction>,
    ) -> Result<Self, &'static str> {
        let feature = attention
            .features
            .last()
            .ok_or("its values have only one feature")?;
        let blocks =
            Blocks::choose(s, attention, product).ok_or("no block fits the workgroup memory")?;
        Ok(Self {
            attention,
            product,
            blocks,
            value_slab: value_slab(s, attention, &blocks, feature),
        })
    }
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

/// One workgroup's products.
pub struct Plain<'a> {
    pub plan: &'a Plan<'a>,
    pub w: &'a Workgroup,
    pub place: &'a Place,
}

impl Products for Plain<'_> {
    fn queries(&self) -> Vec<Index> {
        self.plan.blocks.means.offsets(&self.w.thread, 0)
    }

    fn query(&self, number: &Index) -> Index {
        self.plan.blocks.means.offset(&self.w.thread, 0, number)
    }

    fn keys(&self) -> Vec<Index> {
        self.plan.blocks.scores.offsets(&self.w.thread, 1)
    }

    fn features(&self) -> Vec<Index> {
        self.plan.blocks.means.offsets(&self.w.thread, 1)
    }

    fn team(&self) -> Team {
        self.plan.blocks.scores.row_team()
    }

    /// It passes a barrier, so the last block's weights are free.
    fn start(&self, e: &mut Emitter, first_key: &Index) -> Block {
        let values = self.fetch_values(e, first_key);
        let sums = if let Some(product) = self.plan.product {
            let origin = [self.place.first_query.clone(), first_key.clone()];
            let tiling = &self.plan.blocks.scores;
            registers::Tile::new(e, self.w, product, tiling, &self.place.batch, origin).sums(e)
        } else {
            self.w.barrier(e);
            Vec::new()
        };
        Block { sums, values }
    }

    fn means(&self, e: &mut Emitter, values: &[Term], shares: &[Term], old: Rescaled) -> Vec<Term> {
        let (w, blocks) = (self.w, self.plan.blocks);
        let pitches = [0, 1].map(|side| blocks.means.pitch(side));
        let ty = e.f.ty(shares[0]);
        let [share_array, value_array] =
            pitches.map(|pitch| w.shared(e, ty, blocks.keys() * pitch));
        let keys = self.keys();
        let mut stores = Vec::new();
        for (query, row) in self.queries().iter().zip(shares.chunks(keys.len())) {
            for (key, &share) in keys.iter().zip(row) {
                let address = key * pitches[0] + query;
                stores.extend(Store::each(&[share_array], &address, vec![share]));
            }
        }
        wide::store(e, &stores);
        let value_address = |[key, feature]: [Index; 2]| key * pitches[1] + feature;
        let slab = self.plan.value_slab;
        slab.put(e, w, values, &[value_array], &value_address);

        // The block's values are added up first, so the larger old mean is rounded only once.
        let added = self.weighted_values(e, [share_array, value_array]);
        let mean = |([mean, share], added): ([Term; 2], Term)| {
            e.f.multiply_add(w.gpu.fused_multiply_add, [mean, share, added])
        };
        old.into_iter().zip(added).map(mean).collect()
    }
}

impl Plain<'_> {
    /// This thread's share of the block's values, with zeros beyond the last key.
    fn fetch_values(&self, e: &mut Emitter, first_key: &Index) -> Vec<Term> {
        let Attention {
            key,
            features,
            value,
            ..
        } = self.plan.attention;
        let counters_at = |[row, feature]: [Index; 2]| {
            let mut place = self.place.batch.clone();
            place.push((key.clone(), row));
            place.extend(point_at(features, &feature));
            place
        };
        let origin = [first_key.clone(), self.place.first_feature.clone()];
        let extents = [key.extent(), extent_of(features)];
        let slab = self.plan.value_slab;
        let mut values = slab.fetch(e, self.w, &[*value], [&origin, &extents], &counters_at);
        let zero = e.f.undefined(e.f.ty(*value));
        for (value, [row, _]) in values.iter_mut().zip(slab.places(&mut e.f, self.w)) {
            let has_key = e.f.within(first_key + row, key.extent());
            *value = e.f.select(has_key, *value, zero);
        }
        values
    }

    /// This thread's part of the product of the shares and the values in `arrays`.
    fn weighted_values(&self, e: &mut Emitter, arrays: [usize; 2]) -> Vec<Term> {
        let tiling = self.plan.blocks.means;
        let fence = self.w.barrier(e);
        let results = tiling.thread_tile[0] * tiling.thread_tile[1];
        let unrolled = (MAX_UNROLLED_PRODUCTS / results).min(self.plan.blocks.keys());
        let turns = Index::from(self.plan.blocks.keys() / unrolled);
        let zeros = vec![self.plan.attention.inits[2]; results as usize];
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
