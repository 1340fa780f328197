//! Asking for a contraction's next block of columns while it works on this one, and for what its
//! epilogue will touch.
//!
//! The next block has a cache line for each `(panel, step of the depth, part of a panel)`. Those
//! are numbered in the order of memory, and so are the *requests* that the register tiles of the
//! last strips make, one every few steps. Request `n` asks for line `n`. A prefetch cannot fault,
//! but one for a page that is not mapped walks the page tables each time. So the last block asks
//! for itself.

use super::edges::Strip;
use super::tile::{Depth, Tile};
use crate::emit::{CACHE_LINE, Emitter};
use crate::formula::{Access, Node, Rewrite};
use crate::schedule::loops::Point;
use tenon_index::{Index, Var, flatten, product, unflatten};

/// Spread over more strips than so many times the fewest, the next block would push this one out of
/// the cache.
const MOST_REPEATS: i64 = 4;
/// With a dynamic number of rows, a few strips must ask for all of the block.
const MOST_DYNAMIC_REPEATS: i64 = 2;
/// The most steps from one request to the next.
const LONGEST_PERIOD: i64 = 4;

/// Only the last strips ask for a panel, up to so many. That gives memory time enough.
const MOST_ASKING_STRIPS: i64 = 16;

/// More lines than this, asked for at once, would hold up the register tile.
const MOST_EPILOGUE_LINES: i64 = 64;

impl Tile<'_> {
    /// Asks for the lines of large tensors that the epilogue reads and writes for one register
    /// tile. A block's rows are too short for the processor to learn from, and the tile takes long
    /// enough to hide the wait. That is longest for a line that another core last wrote.
    pub(super) fn prefetch_epilogue(&self, e: &mut Emitter, strip: &Strip, panel: &Index) {
        if self.plan.depth_step.is_some() {
            return;
        }
        let terms = e.f.outside_loops(&e.f.roots(self.stores));
        let loads = terms.into_iter().filter_map(|term| match e.f.node(term) {
            Node::Load(access) => Some(access),
            _ => None,
        });
        let bytes = |access: &Access| e.f.buffers[access.buffer].element.bytes() as i64;
        let is_worthwhile = |access: &Access| {
            e.f.buffers[access.buffer].len.estimate() >= e.target.far_cache_bytes / bytes(access)
                && e.f.is_contiguous(&access.address, self.column)
                && !access.address.any_var(|var| e.f.data(var).is_some())
        };
        let stores = self.stores.iter().map(|store| (&store.to, true));
        let accesses = loads.map(|load| (load, false)).chain(stores);
        let mut lines = Vec::new();
        for (access, is_written) in accesses.filter(|(access, _)| is_worthwhile(access)) {
            let columns = (0..self.plan.panel()).step_by((CACHE_LINE / bytes(access)) as usize);
            lines.extend(
                columns.map(|column| (access.buffer, &access.address + column, is_written)),
            );
        }
        if lines.len() as i64 * strip.height > MOST_EPILOGUE_LINES {
            return;
        }
        for row in 0..strip.height {
            let mut point = [self.batch.clone(), self.row(e, strip, row.into())].concat();
            point.push((self.column.clone(), self.first_column(e, panel, 0)));
            for (buffer, address, is_written) in &lines {
                let address = Rewrite::of(&point).index(&mut e.f, address);
                match is_written {
                    true => e.prefetch_to_write(*buffer, &address),
                    false => e.prefetch(*buffer, &address),
                }
            }
        }
    }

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
        // Weights that were packed ahead of time lie panel by panel, and other operands row by row.
        let innermost = &self.reduction.counters[depth.counters.len() - 1];
        let is_in_panels = load
            .address
            .stride(innermost)
            .is_some_and(|stride| stride.is(plan.panel()));
        let fewest_strips = match is_in_panels {
            true => plan.fewest_strips.min(plan.block_strips),
            false => plan.block_strips,
        };
        let indices: Vec<_> = point.iter().map(|(_, index)| index.clone()).collect();
        let step = flatten(&indices, &depth.room);
        // A request must have a fixed place in the innermost loop, however far that is unrolled.
        let periods = 1..=(fewest_strips / lines_per_step).min(LONGEST_PERIOD);
        let period = periods
            .rev()
            .find(|&period| step.div_mod(period).1.as_constant().is_some())
            .unwrap_or(1);
        let (turn, rest) = step.div_mod(period);
        if !rest.is(0) || plan.panel() < line {
            return;
        }

        // An address that is data would have to be loaded, from where there may be none.
        let is_data = load.address.any_var(|var| {
            e.f.data(var)
                .is_some_and(|term| !e.f.needs(term).is_empty())
        });
        if is_data {
            return;
        }

        let address = if is_in_panels {
            // The strips that ask share a panel evenly, so the requests move on by a number of
            // elements that depends on how many there are.
            let strip = &self.strips.first - &self.band.first + strip;
            let strips = &self.band.count;
            let asking = e.f.min(strips.clone(), MOST_ASKING_STRIPS.into());
            let spare = strips - &asking;
            let asking_strip = &strip - e.f.min(strip.clone(), spare);
            let stride = Index::from(plan.panel() * period).div_ceil(asking);
            let request = asking_strip * (steps / period) + turn;
            self.in_next_block(e, &load, depth, 0.into(), panel * plan.panel()) + request * stride
        } else {
            let requests = steps / period;
            let number =
                self.line_to_ask_for(e, [strip, panel], period * lines_per_step, requests, turn);
            let (step, part) = number.div_mod(plan.block_panels * lines_per_step);
            self.in_next_block(e, &load, depth, step, part * line)
        };
        e.prefetch(load.buffer, &address);
    }

    /// The number of a line in a block that lies row by row. A register tile makes so many
    /// `requests`, of which this is number `turn`, and those of `needed_strips` cover the block.
    fn line_to_ask_for(
        &self,
        e: &mut Emitter,
        [strip, panel]: [&Index; 2],
        needed_strips: i64,
        requests: i64,
        turn: Index,
    ) -> Index {
        let plan = &self.plan;
        // Asking for a line twice costs next to nothing. So with strips to spare each line is asked
        // for several times, which gives memory longer to deliver; and the strips before the last
        // few ask for the first lines again.
        let most_repeats = if self.rows.as_constant().is_some() {
            MOST_REPEATS
        } else {
            MOST_DYNAMIC_REPEATS
        };
        let repeats = 1
            << (plan.block_strips / needed_strips)
                .clamp(1, most_repeats)
                .ilog2();
        let spare_strips = (plan.block_strips - repeats * needed_strips).max(0);
        let asking_strip = match self.rows.as_constant() {
            Some(_) => strip - e.f.min(strip.clone(), spare_strips.into()),
            // The last strips may not exist, so the first ones ask.
            None => e.f.min(strip.clone(), (repeats * needed_strips - 1).into()),
        };
        let request = (asking_strip * plan.block_panels + panel) * requests + turn;
        request.div_mod(repeats).0
    }

    /// The address of `load` at a step of the depth and a column, both within the next block.
    fn in_next_block(
        &self,
        e: &mut Emitter,
        load: &Access,
        depth: &Depth,
        step: Index,
        column: Index,
    ) -> Index {
        let plan = &self.plan;
        let (next_block, next_step) = (&depth.step + 1).div_mod(&depth.steps);
        let mut ahead = unflatten(&step, &depth.room);
        ahead[0] = &ahead[0] + next_step * &depth.room[0];
        let mut point: Point = self.reduction.counters.iter().cloned().zip(ahead).collect();
        let last_start =
            &self.panels.all - e.f.min(self.panels.all.clone(), plan.block_panels.into());
        let next_start = e.f.min(
            next_block * plan.block_panels + &self.panels.first,
            last_start,
        );
        point.push((self.column.clone(), next_start * plan.panel() + column));
        point.extend(self.batch.iter().cloned());
        Rewrite::of(&point).index(&mut e.f, &load.address)
    }
}
