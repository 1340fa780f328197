//! Chooses the height of a contraction's [bands](crate::schedule::contraction::grid).

use super::largest_len;
use super::planner::{MOVED_ROW_COST, Planner, fewest};
use crate::cost::{self, div_ceil};
use crate::schedule::loops::even_share;
use tenon_index::is_static;

/// A band has at least so many strips, which hide the wait for its columns.
const SHORTEST_BAND: i64 = 24;

impl Planner<'_> {
    /// The columns are outermost in case a dynamic number of rows is small. If it is not, all rows
    /// would come from memory for each block of columns. So a band's rows fill half the far cache.
    pub(super) fn choose_bands(&mut self) {
        let plan = &self.plan;
        if !plan.columns_outermost || is_static(&plan.rows) || plan.block_panels >= self.panels {
            return;
        }
        let left = largest_len(self.f, &self.product.left).unwrap_or(0);
        // The windows of a convolution overlap, so a row may add less than the depth.
        let row_len = (left / cost::points(&plan.rows).max(1)).min(self.depth);
        let fitting = self.target.far_cache_bytes / 2 / self.sum_bytes / row_len.max(1);
        let strips = (fitting / plan.strip).max(SHORTEST_BAND);
        let half = fewest(&plan.rows) / plan.strip / 2;
        if (SHORTEST_BAND / 2..strips).contains(&half) && self.keeps_rows_in_place(row_len) {
            let plan = &mut self.plan;
            plan.block_strips = even_share(half, plan.block_strips);
            plan.band_blocks = Some(half / plan.block_strips);
        } else {
            self.plan.band_blocks = Some(div_ceil(strips, plan.block_strips.max(1)));
        }
    }

    /// Whether even the fewest rows, as of one image, cost more to move between cores than the right
    /// operand costs to read twice. They then make two bands.
    fn keeps_rows_in_place(&self, row_len: i64) -> bool {
        let row = row_len + self.column.extent().estimate();
        let moved = row.saturating_mul(fewest(&self.plan.rows));
        let right = largest_len(self.f, &self.product.right).unwrap_or(0);
        !self.plan.packs() && moved > right / MOVED_ROW_COST
    }
}
