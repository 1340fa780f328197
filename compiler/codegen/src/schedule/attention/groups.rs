//! Long rows of keys, taken in groups.
//!
//! Each block of keys rounds a query's total and means once more. So that the error does not grow
//! with the number of blocks, each group of blocks starts anew, and is then merged into the state
//! of the groups before it.

use super::{State, Tile};
use crate::emit::Emitter;
use crate::formula::{Softmax, Store};
use crate::schedule::map;
use tenon_index::Index;

/// So many blocks are always one group: several thousand keys.
const FEWEST_BLOCKS: i64 = 64;
/// Beyond that, groups grow so that there are never more than this many.
const MOST_GROUPS: i64 = 256;

/// Scratch buffers for merging groups.
pub(super) struct Groups {
    /// The state of all groups so far.
    pub merged: State,
    /// `[panel][query]`: the shares of the weight that the earlier groups have, and that the last
    /// one has.
    shares: [usize; 2],
}

impl Groups {
    /// There are none if so many `blocks` are always one group.
    pub(super) fn new(
        blocks: &Index,
        queries: i64,
        features: i64,
        scratch: &mut impl FnMut(i64) -> usize,
    ) -> Option<Self> {
        (blocks.bounds().1 > FEWEST_BLOCKS.into()).then(|| Self {
            merged: State::new(queries, features, scratch),
            shares: [scratch(queries), scratch(queries)],
        })
    }
}

impl Tile<'_> {
    /// Lets `sweep` take the blocks of each group, from a first to an end, and merges the states
    /// that it leaves.
    pub(super) fn in_groups(
        &self,
        e: &mut Emitter,
        groups: &Groups,
        blocks: &Index,
        sweep: impl FnOnce(&mut Emitter, [&Index; 2]),
    ) {
        let size = blocks.div_mod(MOST_GROUPS).0 + FEWEST_BLOCKS;
        self.reset(e, groups.merged);
        e.repeat(&blocks.div_ceil(&size), |e, group| {
            let first = group * &size;
            let end = e.f.min(&first + &size, blocks.clone());
            sweep(e, [&first, &end]);
            self.merge_softmaxes(e, groups);
            self.merge_means(e, groups);
        });
    }

    fn merge_softmaxes(&self, e: &mut Emitter, Groups { merged, shares }: &Groups) {
        let query = e.f.space.counter(&self.panels * self.panel());
        let [earlier, last] = [*merged, self.state].map(|state| state.softmax(e, &query.index()));
        let both = earlier.merge(&mut e.f, last);
        let Softmax { maximum, total } = both.softmax;
        let buffers = [merged.maxima, merged.totals, shares[0], shares[1]];
        let stores = Store::each(
            &buffers,
            &query.index(),
            vec![maximum, total, both.shares[0], both.shares[1]],
        );
        map::store_over(e, vec![query], stores);
    }

    fn merge_means(&self, e: &mut Emitter, Groups { merged, shares }: &Groups) {
        let [panel, feature, query] = [
            self.panels.clone(),
            self.features.into(),
            self.panel().into(),
        ]
        .map(|extent| e.f.space.counter(extent));
        let place = (&panel * self.features + &feature) * self.panel() + &query;
        let means = e.reload(&[merged.means, self.state.means], place.clone());
        let shares = e.reload(shares, &panel * self.panel() + &query);
        let parts = [0, 1].map(|at| e.f.call("arith.mulf", vec![means[at], shares[at]]));
        let mean = e.f.call("arith.addf", parts.into());
        let stores = Store::each(&[merged.means], &place, vec![mean]);
        map::store_over(e, vec![panel, feature, query], stores);
    }
}
