//! Asking for a contraction's next block of columns while it works on this one.
//!
//! The next block has a cache line for each `(panel, step of the depth, part of a panel)`. Those
//! are numbered in the order of memory, and so are the *requests* that the register tiles of the
//! last strips make, one every few steps. Request `n` asks for line `n`. A prefetch cannot fault,
//! so an address beyond the operand is harmless.

use super::tile::{Depth, Tile};
use crate::emit::{CACHE_LINE, Emitter};
use crate::formula::{Node, Rewrite};
use crate::schedule::loops::Point;
use tenon_index::{Index, Var, flatten, product, unflatten};

/// Spread over more strips than so many times the fewest, the next block would push this one out of
/// the cache.
const MOST_REPEATS: i64 = 4;
/// The most steps from one request to the next. The innermost loop is unrolled no further, and a
/// request must have a fixed place in it.
const LONGEST_PERIOD: i64 = 4;

impl Tile<'_> {
    /// Asks for a line of the next block of columns, at every few steps of the last strips. Memory
    /// then works while the processor does, where it would otherwise be waited for at the start of
    /// each block.
    pub(super) fn prefetch(
        &self,
        e: &mut Emitter,
        depth: &Depth,
        [strip, panel]: [&Index; 2],
        point: &[(Var, Index)],
    ) {
        let Some(Node::Load(load)) = self.plan.prefetched.map(|load| e.f.node(load).clone()) else {
            return;
        };
        let plan = &self.plan;
        let line = CACHE_LINE / e.f.buffers[load.buffer].element.bytes() as i64;
        let steps = product(&depth.room).constant();
        let lines_per_step = (plan.panel() / line).max(1);
        let period = 1
            << (plan.block_strips / lines_per_step)
                .clamp(1, LONGEST_PERIOD)
                .ilog2();
        let indices: Vec<_> = point.iter().map(|(_, index)| index.clone()).collect();
        let (turn, rest) = flatten(&indices, &depth.room).div_mod(period);
        if !rest.is(0) || plan.panel() < line {
            return;
        }

        // Asking for a line twice costs next to nothing. So with strips to spare each line is asked
        // for several times, which gives memory longer to deliver; and the strips before the last
        // few ask for the first lines again.
        let needed_strips = period * lines_per_step;
        let repeats = 1
            << (plan.block_strips / needed_strips)
                .clamp(1, MOST_REPEATS)
                .ilog2();
        let spare_strips = (plan.block_strips - repeats * needed_strips).max(0);
        let early = e.f.min(strip.clone(), spare_strips.into());
        let request = ((strip - early) * plan.block_panels + panel) * (steps / period) + turn;
        let number = request.div_mod(repeats).0;

        // Weights that were packed ahead of time lie panel by panel, and other operands row by row.
        let innermost = &self.reduction.counters[depth.counters.len() - 1];
        let is_in_panels = load
            .address
            .stride(innermost)
            .is_some_and(|stride| stride.is(plan.panel()));
        let (step, column) = if is_in_panels {
            let (panel, within) = number.div_mod(steps * lines_per_step);
            let (step, part) = within.div_mod(lines_per_step);
            (step, panel * plan.panel() + part * line)
        } else {
            let (step, part) = number.div_mod(plan.block_panels * lines_per_step);
            (step, part * line)
        };

        let (next_block, next_step) = (&depth.step + 1).div_mod(&depth.steps);
        let mut ahead = unflatten(&step, &depth.room);
        ahead[0] = &ahead[0] + next_step * &depth.room[0];
        let mut point: Point = self.reduction.counters.iter().cloned().zip(ahead).collect();
        point.push((
            self.column.clone(),
            (next_block * plan.block_panels + &self.panels.first) * plan.panel() + column,
        ));
        point.extend(self.batch.iter().cloned());
        // An address that is data would have to be loaded, from where there may be none.
        if !load.address.any_var(|var| {
            e.f.data(var)
                .is_some_and(|term| !e.f.needs(term).is_empty())
        }) {
            let address = Rewrite::of(&point).index(&mut e.f, &load.address);
            e.prefetch(load.buffer, &address);
        }
    }
}
