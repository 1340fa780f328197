//! Asking for keys and values ahead of their use.
//!
//! Where other heads lie between a head's keys, those are short runs, far apart, and the processor
//! does not look ahead by itself.

use super::Tile;
use crate::cost::div_ceil;
use crate::emit::{CACHE_LINE, Emitter};
use crate::formula::{Node, Rewrite, Term};
use tenon_index::{Index, Var};

/// So many keys take a few queries about as long as one comes from memory.
const KEYS_AHEAD: i64 = 16;
/// The most cache lines of one key or value that are asked for at once.
const MOST_LINES: i64 = 16;

impl Tile<'_> {
    /// For a few queries: asks for the value of a key, and for what `product` loads of a later key.
    /// A cache is read once for each token, so it comes from far away, and two streams come faster
    /// than one.
    pub(super) fn prefetch_for_few(&self, e: &mut Emitter, product: Term, key: Index) {
        let all = (&0.into(), 1);
        let mut later = self.at(&0.into(), 0.into());
        later.push((self.scores.padded.clone(), &key + KEYS_AHEAD));
        prefetch_row(e, &[product], &later, &self.scores.depth, all);
        let (value, features) = ([self.attention.value], &self.attention.features);
        prefetch_row(e, &value, &self.at_key(key), features, all);
    }

    /// For many queries: asks for a panel's share of the key and the value that are a block after
    /// `key`, so that packing the next block waits for neither.
    pub(super) fn prefetch_for_many(&self, e: &mut Emitter, panel: &Index, key: Index) {
        let (keys, block) = (self.attention.key.extent(), self.plan.block_keys);
        if keys.as_constant().is_some_and(|keys| keys <= block) {
            return;
        }
        let later = self.at_key(e.f.min(key + block, keys - 1));
        let share = (panel, self.plan.tile_panels);
        prefetch_row(
            e,
            &self.scores.keys.terms,
            &later,
            &self.scores.depth,
            share,
        );
        let (value, features) = ([self.attention.value], &self.attention.features);
        prefetch_row(e, &value, &later, features, share);
    }

    fn at_key(&self, key: Index) -> Vec<(Var, Index)> {
        [&self.batch[..], &[(self.attention.key.clone(), key)]].concat()
    }
}

/// Asks for the loads under `terms` that lie along a `row` of one counter, at a `point` that need
/// not exist. Their lines are cut into so many shares, of which it takes one.
fn prefetch_row(
    e: &mut Emitter,
    terms: &[Term],
    point: &[(Var, Index)],
    row: &[Var],
    (share, shares): (&Index, i64),
) {
    let [counter] = row else {
        return;
    };
    for term in e.f.outside_loops(terms) {
        let Node::Load(load) = e.f.node(term).clone() else {
            continue;
        };
        // An address that is itself loaded could not be computed there.
        let has_data = load.address.any_var(|var| e.f.data(var).is_some());
        if has_data || !e.f.is_contiguous(&load.address, counter) {
            continue;
        }
        let line = CACHE_LINE / e.f.ty(term).bytes() as i64;
        let lines = div_ceil(counter.extent().constant(), line);
        let in_share = div_ceil(lines, shares).min(MOST_LINES);
        for at in 0..in_share {
            let start = (share * in_share + at).div_mod(lines).1 * line;
            let point = [point, &[(counter.clone(), start)]].concat();
            let address = Rewrite::of(&point).index(&mut e.f, &load.address);
            e.prefetch(load.buffer, &address);
        }
    }
}
