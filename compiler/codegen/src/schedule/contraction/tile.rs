//! The loops of one tile of a contraction, from its [`Blocking`].
//!
//! ```text
//! tile: a batch, a block of panels and a block of strips
//!   for each step of the depth:      pack the panels
//!     for each strip:                pack its rows
//!       for each panel:              accumulate a register tile over the step
//!       at the last step:            run the epilogue on the strip
//! ```
//!
//! The *epilogue* is whatever was fused after the reduction, such as a bias and an activation.
//!
//! [`super::edges`] has the last strip and the last panel.

use super::blocking::{Blocking, runs_along};
use super::edges::Strip;
use super::grid::{self, Span};
use super::packing::Packed;
use super::totals::Totals;
use crate::cost;
use crate::emit::Emitter;
use crate::formula::{Access, Node, Reduction, Rewrite, Store, Term};
use crate::schedule::loops::Point;
use crate::schedule::{map, reduce};
use std::rc::Rc;
use tenon_index::{Index, Var, extent_of};

/// An epilogue of up to this many operations runs on the register tile, in as many copies as that
/// has vectors.
const SMALL_EPILOGUE: i64 = 6;

/// Builds `stores`, which use the results of the term `whole`, and gives the number of tiles.
/// `reduction` computes those results.
pub fn build(
    e: &mut Emitter,
    stores: &[Store],
    whole: Term,
    reduction: Rc<Reduction>,
    column: &Var,
    plan: Blocking,
) -> Index {
    let types: Vec<_> = reduction.inits.iter().map(|&init| e.f.ty(init)).collect();
    let results = types
        .iter()
        .enumerate()
        .map(|(part, &ty)| e.f.intern(Node::Part(whole, part), ty))
        .collect();

    let rows = extent_of(&plan.rows);
    let (strips, panels) = (
        rows.div_ceil(plan.strip),
        column.extent().div_ceil(plan.panel()),
    );
    let (place, tiles) = grid::place(e, &plan, strips, panels);

    // Sums wait in scratch memory, unless the epilogue can take them straight from the registers.
    let takes_vectors = |store: &Store| match plan.overlaps_columns {
        true => e.f.is_contiguous(&store.to.address, column),
        false => {
            column.extent().is_multiple_of(plan.panel())
                && runs_along(&e.f, &store.to.address, column)
        }
    };
    let stores_from_registers = plan.depth_step.is_none()
        && cost::size(&e.f, &e.f.roots(stores)) <= SMALL_EPILOGUE
        && stores.iter().all(takes_vectors);
    let waiting_strips = if plan.depth_step.is_some() {
        plan.block_strips
    } else {
        1
    };
    let waiting = Index::from(waiting_strips * plan.strip * plan.block_panels * plan.panel());
    let sums = match stores_from_registers {
        true => Vec::new(),
        false => types
            .iter()
            .map(|&ty| e.f.scratch(ty, waiting.clone()))
            .collect(),
    };

    let depth = reduction.counters[0].extent();
    let steps = match plan.depth_step {
        None => 1.into(),
        Some(step) if depth.as_constant().is_some() => depth.div_ceil(step),
        // There is a step even if the depth is zero, to give the initial values.
        Some(step) => depth.div_mod(step).0 + 1,
    };
    let totals = plan
        .depth_step
        .and_then(|step| Totals::new(e, &reduction, &steps, step, &waiting));

    let tile = Tile {
        padded: e.f.space.counter(&place.panels.all * plan.panel()),
        batch: place.batch,
        strips: place.strips,
        panels: place.panels,
        band: place.band,
        stores,
        column,
        rows,
        results,
        sums,
        totals,
        steps,
        reduction,
        plan,
    };
    tile.build(e);
    tiles
}

/// What the loops of a tile share.
pub struct Tile<'a> {
    pub plan: Blocking,
    pub reduction: Rc<Reduction>,
    pub stores: &'a [Store],
    /// The reduction's results, as the stores name them.
    results: Vec<Term>,
    pub column: &'a Var,
    /// Counts the columns of whole panels.
    pub padded: Var,
    pub rows: Index,
    pub batch: Point,
    pub strips: Span,
    pub panels: Span,
    pub band: Span,
    /// The buffer of each accumulator between the register tile and the epilogue; none if that runs
    /// on the tile.
    pub sums: Vec<usize>,
    totals: Option<Totals>,
    /// The number of steps of the depth.
    pub steps: Index,
}

/// One step of the depth.
pub struct Depth {
    pub counters: Vec<Var>,
    /// The tile's batch, and the reduction's outermost counter in terms of the step's.
    pub point: Point,
    /// The most that each counter's extent can be.
    pub room: Vec<Index>,
    pub step: Index,
    pub steps: Index,
    is_first: Term,
    pub is_last: Term,
}

impl Tile<'_> {
    fn build(&self, e: &mut Emitter) {
        e.repeat(&self.steps, |e, step| {
            let depth = self.depth(e, &step, &self.steps);
            let columns = self.pack_columns(e, &depth);
            e.repeat(&self.strips.count, |e, strip| {
                self.with_height(e, &strip, &mut |e, strip| {
                    let rows = self.pack_rows(e, &depth, strip);
                    e.repeat(&self.panels.count, |e, panel| {
                        self.prefetch_epilogue(e, strip, &panel);
                        self.accumulate(e, &depth, (strip, &panel), [&rows, &columns])
                    });
                });
                if let Some(totals) = &self.totals {
                    self.end_run(e, totals, &depth, &strip);
                }
                if !self.sums.is_empty() {
                    e.when(depth.is_last, |e| self.epilogue(e, &strip));
                }
            });
        });
    }

    fn depth(&self, e: &mut Emitter, step: &Index, steps: &Index) -> Depth {
        let mut counters = self.reduction.counters.clone();
        let (mut point, mut room): (_, Vec<_>) = (
            self.batch.clone(),
            counters.iter().map(Var::extent).collect(),
        );
        if let Some(size) = self.plan.depth_step {
            let span = Span::of(e, step, size, counters[0].extent());
            let count = if span.all.as_constant().is_some() {
                span.count
            } else {
                e.f.min(&span.all - &span.first, size.into())
            };
            let within = e.f.space.counter(count);
            let index = if self.plan.interleaves {
                &within * steps + step
            } else {
                span.first + &within
            };
            point.push((std::mem::replace(&mut counters[0], within), index));
            room[0] = size.into();
        }
        Depth {
            counters,
            point,
            room,
            step: step.clone(),
            steps: steps.clone(),
            is_first: e.f.equal(step, 0),
            is_last: e.f.equal(step, steps - 1),
        }
    }

    /// The column counters at a column.
    pub fn at_column(&self, column: Index) -> Point {
        vec![
            (self.column.clone(), column.clone()),
            (self.padded.clone(), column),
        ]
    }

    /// Where a sum waits for the next step of the depth, or for the epilogue.
    pub fn place_of_sum(&self, strip: &Index, row: &Index, column: &Index) -> Index {
        let strip = if self.plan.depth_step.is_some() {
            strip.clone()
        } else {
            Index::default()
        };
        (strip * self.plan.strip + row) * (self.plan.block_panels * self.plan.panel()) + column
    }

    /// One register tile over one step of the depth.
    fn accumulate(
        &self,
        e: &mut Emitter,
        depth: &Depth,
        (strip, panel): (&Strip, &Index),
        [rows, columns]: [&Packed; 2],
    ) {
        let plan = &self.plan;
        // The step and the initial values, in terms of the place in the register tile.
        let (row, offset) = (
            e.f.space.counter(plan.strip),
            e.f.space.counter(plan.panel()),
        );
        let mut packed = columns.loads(e, &self.place_in_panels(depth, panel, &offset.index()));
        packed.extend(rows.loads(e, &self.place_in_strip(depth, &row.index(), rows.by_rows)));
        let terms = [&self.reduction.inits[..], &self.reduction.next].concat();
        let terms = Rewrite::default()
            .replacing(
                &[&plan.packed_columns[..], &plan.packed_rows].concat(),
                &packed,
            )
            .terms(&mut e.f, &terms);
        let terms = self.within_columns(e, &terms);

        let (fence, lane) = (e.fence(), e.f.lane(plan.width));
        let (mut copies, mut points, mut places) = (Vec::new(), Vec::new(), Vec::new());
        // One copy of the reduction for each register. Copies in a row share a broadcast, and those
        // in a column a load.
        let registers =
            (0..strip.height).flat_map(|row| (0..plan.vectors).map(move |vector| (row, vector)));
        for (strip_row, vector) in registers {
            let panel_offset = &lane + vector * plan.width;
            let column = panel * plan.panel() + &panel_offset;
            let mut point = [depth.point.clone(), self.row(e, strip, strip_row.into())].concat();
            point.extend(self.at_column(self.first_column(e, panel, vector) + &lane));
            point.extend([
                (row.clone(), strip_row.into()),
                (offset.clone(), panel_offset),
            ]);

            let mut inits = Rewrite::of(&point).terms(&mut e.f, &terms);
            let next = inits.split_off(self.results.len());
            let place = self.place_of_sum(&strip.number, &strip_row.into(), &column);
            for (init, &buffer) in inits.iter_mut().zip(&self.sums) {
                let so_far = e.f.load(Access {
                    after: Some(fence),
                    ..Access::new(buffer, place.clone())
                });
                *init = e.f.select(depth.is_first, *init, so_far);
            }
            let accumulators = self.reduction.accumulators.clone();
            copies.push(Rc::new(Reduction {
                counters: depth.counters.clone(),
                accumulators,
                inits,
                next,
            }));
            points.push(point);
            places.push(place);
        }

        let results = reduce::in_order(e, &copies, plan.width, &mut |e, point| {
            self.prefetch(e, depth, [&strip.number, panel], point)
        });
        for ((results, point), place) in results.into_iter().zip(points).zip(places) {
            let stores = match self.sums.is_empty() {
                true => Rewrite::of(&point)
                    .replacing(&self.results, &results)
                    .stores(&mut e.f, self.stores),
                false => Store::each(&self.sums, &place, results),
            };
            e.store_all(&stores);
        }
    }

    fn epilogue(&self, e: &mut Emitter, strip: &Index) {
        let (plan, start) = (&self.plan, &self.panels.first * self.plan.panel());
        let (most, left) = (
            plan.block_panels * plan.panel(),
            self.column.extent() - &start,
        );
        let columns = match left.div_mod(plan.width) {
            _ if self.column.extent().is_multiple_of(most) => most.into(),
            (vectors, rest) if rest.is(0) => {
                e.f.min(vectors, (most / plan.width).into()) * plan.width
            }
            _ => e.f.min(left, most.into()),
        };
        let (strip_rows, row) = self.rows_of(e, strip);
        let column = e.f.space.counter(columns);
        let buffers = self
            .totals
            .as_ref()
            .map_or_else(|| self.sums.clone(), |totals| totals.results(&self.sums));
        self.undo_overlap(e, &buffers, strip);
        let sums = e.reload(
            &buffers,
            self.place_of_sum(strip, &row.index(), &column.index()),
        );
        let mut point = [self.batch.clone(), self.row(e, &strip_rows, row.index())].concat();
        point.push((self.column.clone(), start + &column));
        let stores = Rewrite::of(&point)
            .replacing(&self.results, &sums)
            .stores(&mut e.f, self.stores);
        map::store_over(e, vec![row, column], stores);
    }
}
