//! Chooses the height of a contraction's [bands](crate::schedule::contraction::grid).

use super::largest_len;
use super::planner::Planner;
use crate::cost::{self, div_ceil};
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
        self.plan.band_blocks = Some(div_ceil(strips, plan.block_strips.max(1)));
    }
}
