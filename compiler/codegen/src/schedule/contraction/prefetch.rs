//! Asking for a contraction's next block of columns while it works on this one.

use super::{Depth, Tile};
use crate::emit::{CACHE_LINE, Emitter};
use crate::formula::{Node, Rewrite};
use crate::schedule::loops::Point;
use tenon_index::{Index, Var, flatten, product, unflatten};

/// Spread over more strips than so many times the fewest, the next block would push this one out of
/// the cache.
const MOST_REPEATS: i64 = 4;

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
        let (plan, line) = (
            &self.plan,
            CACHE_LINE / e.f.buffers[load.buffer].element.bytes() as i64,
        );
        let (steps, per_panel) = (
            product(&depth.room).constant(),
            (plan.panel() / line).max(1),
        );
        let period = 1 << (plan.block_strips / per_panel).clamp(1, 4).ilog2();
        let (turn, rest) = flatten(
            &point.iter().map(|(_, at)| at.clone()).collect::<Vec<_>>(),
            &depth.room,
        )
        .div_mod(period);
        if !rest.is(0) || plan.panel() < line {
            return;
        }

        // Asking for a line twice costs next to nothing. So with strips to spare each line is asked
        // for several times, which gives memory longer to deliver; and the strips before the last
        // few ask for the first lines again.
        let repeats = 1
            << (plan.block_strips / (period * per_panel))
                .clamp(1, MOST_REPEATS)
                .ilog2();
        let early = e.f.min(
            strip.clone(),
            (plan.block_strips - repeats * period * per_panel)
                .max(0)
                .into(),
        );
        let request = ((strip - early) * plan.block_panels + panel) * (steps / period) + turn;
        let number = request.div_mod(repeats).0;
        let innermost = &self.reduction.counters[depth.counters.len() - 1];
        let is_in_panels = load
            .address
            .stride(innermost)
            .is_some_and(|stride| stride.is(plan.panel()));
        let (step, column) = if is_in_panels {
            let (panel, within) = number.div_mod(steps * per_panel);
            let (step, part) = within.div_mod(per_panel);
            (step, panel * plan.panel() + part * line)
        } else {
            let (step, part) = number.div_mod(plan.block_panels * per_panel);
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
