//! Cuts a contraction's blocks until there are enough of them for the threads.

use super::planner::{Planner, fewest};
use crate::cost::{self, div_ceil};
use crate::schedule::loops::{FEWEST_TILES, MOST_TILES, even_share};
use tenon_index::is_static;

/// Streaming is bound by memory, which a few cores already use up, and narrow blocks would cut its
/// streams short.
const FEWEST_STREAMED_TILES: i64 = FEWEST_TILES / 4;

/// Where nothing is packed, smaller blocks repeat no work, and the threads end closer together.
const FEWEST_UNPACKED_TILES: i64 = 2 * FEWEST_TILES;

/// In a register tile, a step's loads and arithmetic overlap, so that so many of them take the time
/// of one.
const OVERLAPPED_OPERATIONS: i64 = 4;
/// Beyond the fewest tiles, a tile that packs has at least this many times the least work: each
/// packs its operands again.
const LARGE_TILE: i64 = 128;
/// One that packs nothing costs only its addresses, so it may be this small.
const SMALL_TILE: i64 = 16;
/// With a dynamic number of rows, and few blocks of columns, a tile has at most so much.
const MIDDLING_TILE: i64 = 4;
/// Four for each of 64 threads.
const MOST_UNPACKED_TILES: i64 = 256;
/// Blocks that share their columns each pack them. So a block that need not pack its rows too is cut
/// between its panels until it is so many times taller than wide.
const PACKED_BLOCK_ASPECT: i64 = 4;
/// A block of dynamic rows has so many strips if it packs its columns.
const SHORTEST_PACKED_BLOCK: i64 = 24;
/// One that is cut for fear of few rows keeps so many panels if the depth is short, so that its rows of results are not.
const NARROWEST_SHALLOW_BLOCK: i64 = 2;
/// Over this depth, the time of a panel hides the wait for its results' cache lines.
const DEEP: i64 = 256;

impl Planner<'_> {
    /// Halves blocks until there are enough tiles for the work.
    pub(super) fn block_for_threads(&mut self) {
        let wanted = self.wanted_tiles(self.strips);
        let aspect = if self.plan.packed_columns.is_empty() || self.must_pack_rows() {
            1
        } else {
            PACKED_BLOCK_ASPECT
        };
        let (may_cut_columns, shortest) = (self.may_cut_columns(), self.shortest_block());
        let (strips, panels, plan) = (self.strips, self.panels, &mut self.plan);
        let batch = fewest(&plan.batch);
        let for_caches = (plan.block_strips, plan.block_panels);

        while batch * div_ceil(strips, plan.block_strips) * div_ceil(panels, plan.block_panels)
            < wanted
        {
            let is_wide =
                plan.block_panels * plan.panel() * aspect >= plan.block_strips * plan.strip;
            let may_cut_rows = plan.block_strips > shortest;
            if may_cut_columns && plan.block_panels > 1 && (is_wide || !may_cut_rows) {
                plan.block_panels = even_share(panels, div_ceil(plan.block_panels, 2));
            } else if may_cut_rows {
                plan.block_strips =
                    even_share(strips, div_ceil(plan.block_strips, 2)).max(shortest);
            } else {
                break;
            }
        }
        if for_caches != (plan.block_strips, plan.block_panels) {
            plan.why.push(format!(
                "blocks are halved for threads, since the work is worth {wanted} tiles"
            ));
        }
    }

    /// A dynamic number of rows may be as few as a batch of one has, and that must have enough
    /// tiles too. More rows then only make more tiles, and a thread takes neighbouring ones.
    pub(super) fn block_for_few_rows(&mut self) {
        let is_dynamic = !is_static(&self.plan.rows);
        if is_dynamic && !self.plan.packed_columns.is_empty() {
            // They may as well be many, and each block packs again.
            self.plan.block_strips = self.plan.block_strips.max(SHORTEST_PACKED_BLOCK);
        }
        if self.few_strips == self.strips || self.target.tile_work == 0 {
            return;
        }
        let wanted = div_ceil(self.wanted_tiles(self.few_strips), fewest(&self.plan.batch));
        let (may_cut_columns, shortest) = (self.may_cut_columns(), self.shortest_block());
        let shortest = match self.plan.packed_columns.is_empty() {
            true => shortest,
            false => shortest.max(SHORTEST_PACKED_BLOCK),
        };
        let vector_work = self
            .depth
            .saturating_mul(cost::size(self.f, &self.reduction.next));
        let (strips, panels, plan) = (self.few_strips, self.panels, &mut self.plan);
        let before = (plan.block_strips, plan.block_panels);

        // Columns are cut first, unless each block of them would pack the rows again, or the rows
        // are the larger operand.
        if may_cut_columns && plan.packed_rows.is_empty() && plan.columns_outermost {
            let narrowest = match self.depth < DEEP {
                true => NARROWEST_SHALLOW_BLOCK,
                false => 1,
            };
            let column_blocks = div_ceil(wanted, div_ceil(strips, plan.block_strips));
            let most = div_ceil(panels, column_blocks).max(narrowest);
            plan.block_panels = even_share(panels, most.min(plan.block_panels));
        }
        let row_blocks = div_ceil(wanted, div_ceil(panels, plan.block_panels));
        if row_blocks > 1 {
            let most = div_ceil(strips, row_blocks).max(shortest);
            plan.block_strips = plan.block_strips.min(most);
        }
        // Several dynamic sizes make the rows seem many. Those between few and many need tiles too.
        let column_blocks = div_ceil(panels, plan.block_panels);
        if is_dynamic && fewest(&plan.batch) * column_blocks < FEWEST_TILES {
            let vectors = plan.strip * plan.block_panels * plan.vectors;
            let strip_work = (vector_work.saturating_mul(vectors) / OVERLAPPED_OPERATIONS).max(1);
            let most = div_ceil(MIDDLING_TILE * self.target.tile_work, strip_work);
            plan.block_strips = plan.block_strips.min(most.max(shortest));
        }
        if before != (plan.block_strips, plan.block_panels) {
            plan.why.push(format!(
                "blocks are small, since there may be only {strips} strips to share out"
            ));
        }
    }

    /// The fewest strips of a block. With the depth in steps, a block prefetches its own next step,
    /// so the first to read some columns waits for all of them. It then needs all the few strips to
    /// hide that wait, if the panels make tiles enough.
    fn shortest_block(&self) -> i64 {
        let prefetches_steps = self.plan.prefetched.is_some() && self.plan.depth_step.is_some();
        match prefetches_steps && self.panels >= FEWEST_TILES {
            true => self.few_strips,
            false => 1,
        }
    }

    /// Not if a dynamic number of rows may be so few, beside a small matrix, that one thread does
    /// best alone.
    fn may_cut_columns(&self) -> bool {
        let fewest_strips = div_ceil(fewest(&self.plan.rows), self.plan.strip);
        let knows_matrix =
            is_static(&self.reduction.counters) && self.column.extent().as_constant().is_some();
        is_static(&self.plan.rows) || !knows_matrix || self.wanted_tiles(fewest_strips) > 1
    }

    /// The number of tiles that the work on so many strips is worth.
    fn wanted_tiles(&self, strips: i64) -> i64 {
        let plan = &self.plan;
        let operations = fewest(&plan.batch)
            .saturating_mul(cost::points(&plan.rows).min(strips * plan.strip))
            .saturating_mul(self.column.extent().estimate())
            .saturating_mul(self.depth)
            .saturating_mul(cost::size(self.f, &self.reduction.next));
        let work = operations / plan.width / OVERLAPPED_OPERATIONS;
        let worthwhile = work.checked_div(self.target.tile_work).unwrap_or(1);
        let tiles = if plan.streams {
            (worthwhile / LARGE_TILE).clamp(FEWEST_STREAMED_TILES, MOST_TILES)
        } else if plan.packs() {
            (worthwhile / LARGE_TILE).clamp(FEWEST_TILES, MOST_TILES)
        } else {
            (worthwhile / SMALL_TILE).clamp(FEWEST_UNPACKED_TILES, MOST_UNPACKED_TILES)
        };
        tiles.min(worthwhile.max(1))
    }
}
