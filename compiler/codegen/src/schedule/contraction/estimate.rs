//! The time that a plan for a product takes, in multiply-adds of whole vectors.
//!
//! It is the sum of three parts: the steps of the register tile, the copies that packing makes, and
//! the epilogue. Lanes and rows that are computed to fill a tile count like any others, so a
//! counter of 17 is a poorer column than one of 50, unless that must be gathered. The estimates
//! only rank the plans of one product.

use super::Plan;
use super::blocking::buffer_len;
use super::dots::Dots;
use super::register_tile::LOADS_PER_ACCUMULATION;
use crate::cost::{self, div_ceil};
use crate::emit::Emitter;
use crate::formula::{Nest, Reduction, Term};
use crate::schedule::reduce;
use crate::schedule::vectorize::{TRANSPOSED, contiguous_counter, useful_lanes};
use tenon_index::Var;

/// Starting and ending the loops of a register tile.
const TILE_OVERHEAD: f64 = 16.0;
/// Adding up the lanes of a vector, while those of others are added up beside it.
const ACROSS_LANES: f64 = 8.0;
/// Dots read their smaller operand again for each row of the larger. Their loads take this many
/// times as long for each cache that it outgrows.
const CACHE_LEVEL: f64 = 2.0;

/// A dynamic number of columns seldom fills its last panel, and its steps take this much longer
/// than those of a typical number would.
const DYNAMIC_COLUMNS: f64 = 1.25;
/// A dynamic batch of items with so many results each, such as images, is often one. Along the lanes
/// it would then use only the first.
const LARGE_ITEM: i64 = 1024;

/// The operations of one step of a register tile.
struct Step {
    arithmetic: f64,
    loads: f64,
}

impl Step {
    /// The tile has so many copies along each group of counters in `sides`. `lanes` is the counter
    /// that runs along so many lanes, and the terms in `packed` are plain loads.
    fn of(
        e: &mut Emitter,
        reduction: &Reduction,
        sides: &[(&[Var], i64)],
        lanes: (&Var, i64),
        packed: &[Term],
    ) -> Self {
        let next = reduce::fused_steps(e, reduction);
        let mut step = Self {
            arithmetic: 0.0,
            loads: 0.0,
        };
        for term in e.f.walk(&next, |term| !packed.contains(&term)) {
            let accumulates = e.f.uses_slots(term, &reduction.accumulators);
            if !accumulates && !e.f.uses_any(term, &reduction.counters) {
                continue;
            }
            let differing = sides
                .iter()
                .filter(|(counters, _)| accumulates || e.f.uses_any(term, counters));
            let copies = differing.map(|&(_, copies)| copies as f64).product::<f64>();
            match e.f.address(term) {
                _ if packed.contains(&term) => step.loads += copies,
                Some(address) => {
                    step.loads += copies * cost::access(&mut e.f, &address, lanes.0, lanes.1) as f64
                }
                None => step.arithmetic += copies * cost::of_term(&e.f, term) as f64,
            }
        }
        step
    }

    /// Loads and arithmetic have units of their own, and hinder each other only a little.
    fn time(&self) -> f64 {
        self.arithmetic.max(self.loads) + self.loads / LOADS_PER_ACCUMULATION as f64
    }
}

/// The time with the results along the lanes.
pub fn of_columns(e: &mut Emitter, nest: &Nest, plan: &Plan) -> f64 {
    let Plan {
        column,
        reduction,
        blocking,
        ..
    } = plan;
    let (rows, depth) = (
        cost::points(&blocking.rows),
        cost::points(&reduction.counters) as f64,
    );
    let strips = div_ceil(rows, blocking.strip);
    let panels = div_ceil(column.extent().estimate(), blocking.panel());
    let lanes = (column, blocking.width);

    let sides = [
        (&blocking.rows[..], blocking.strip),
        (std::slice::from_ref(column), blocking.vectors),
    ];
    let packed = [&blocking.packed_columns[..], &blocking.packed_rows].concat();
    let mut step = Step::of(e, reduction, &sides, lanes, &packed);
    // A step waits for the one before it.
    step.arithmetic = step.arithmetic.max(e.target.accumulators as f64);
    let computed_strips = match blocking.short_strips.is_empty() {
        true => strips as f64,
        false => rows as f64 / blocking.strip as f64,
    };
    let mut steps = computed_strips * panels as f64 * (depth * step.time() + TILE_OVERHEAD);
    if column.extent().as_constant().is_none() && column.extent().least_typical() < blocking.panel()
    {
        let is_batch_of_large_items =
            nest.counters[0] == *column && cost::points(&nest.counters[1..]) >= LARGE_ITEM;
        steps *= match is_batch_of_large_items {
            true => blocking.width as f64,
            false => DYNAMIC_COLUMNS,
        };
    }

    // Each block packs its own copy.
    let vectors = (panels * blocking.vectors) as f64;
    let mut packing = div_ceil(strips, blocking.block_strips) as f64
        * vectors
        * pass(e, &blocking.packed_columns, lanes, &reduction.counters);
    if let (Some(last_row), Some(last_depth)) = (blocking.rows.last(), reduction.counters.last()) {
        let ways = [(last_row, blocking.strip), (last_depth, blocking.width)];
        let [across, along] = ways.map(|lanes| {
            pass(e, &blocking.packed_rows, lanes, &[]) / useful_lanes(lanes.0, lanes.1)
        });
        packing += div_ceil(panels, blocking.block_panels) as f64 * rows as f64 * across.min(along);
    }

    let roots = e.f.roots(&nest.stores);
    let mut epilogue = pass(e, &roots, lanes, &[]);
    for store in &nest.stores {
        epilogue += (cost::access(&mut e.f, &store.to.address, column, blocking.width) - 1) as f64;
    }
    cost::points(&blocking.batch) as f64
        * (steps + depth * packing + rows as f64 * vectors * epilogue)
}

/// The time with the depth along the lanes.
pub fn of_dots(e: &mut Emitter, nest: &Nest, reduction: &Reduction, dots: &Dots) -> f64 {
    let sides: Vec<_> = dots
        .sides()
        .map(|side| (std::slice::from_ref(&side.counter), side.copies))
        .collect();
    let mut step = Step::of(e, reduction, &sides, (&dots.depth, dots.width), &[]);

    let depth = cost::points(&reduction.counters);
    if let Some(strip) = &dots.strip {
        let terms = e.f.outside_loops(&reduction.next).into_iter();
        let elements = depth.saturating_mul(strip.counter.extent().estimate());
        let bytes = |term| {
            elements
                .min(buffer_len(&e.f, term))
                .saturating_mul(e.f.ty(term).bytes() as i64)
        };
        let reread = terms
            .filter(|&term| e.f.uses(term, &strip.counter))
            .map(bytes)
            .max();
        let caches = [e.target.near_cache_bytes, e.target.far_cache_bytes];
        step.loads *=
            CACHE_LEVEL.powi(caches.iter().filter(|&&cache| reread > Some(cache)).count() as i32);
    }

    let (mut tiles, mut results) = (cost::points(&nest.counters) as f64, 1.0);
    for side in dots.sides() {
        tiles /= useful_lanes(&side.counter, side.copies);
        results *= side.copies as f64;
    }
    let epilogue = (cost::size(&e.f, &e.f.roots(&nest.stores)) + nest.stores.len() as i64) as f64;
    let epilogue = match dots.run {
        None => epilogue,
        Some(_) => {
            let counter = &dots.streams.counter;
            let roots = e.f.roots(&nest.stores);
            1.0 + pass(e, &roots, (counter, dots.width), &[]) / useful_lanes(counter, dots.width)
        }
    };
    let steps = depth as f64 / useful_lanes(&dots.depth, dots.width);
    tiles * (steps * step.time() + results * (ACROSS_LANES + epilogue) + TILE_OVERHEAD)
}

/// Computing and storing one vector of each of `terms`. A load that is contiguous along one of
/// `others` is transposed in registers.
fn pass(e: &mut Emitter, terms: &[Term], (counter, width): (&Var, i64), others: &[Var]) -> f64 {
    let mut time = terms.iter().filter(|&&term| term != Term::TRUE).count() as f64;
    for term in e.f.outside_loops(terms) {
        time += match e.f.address(term) {
            None => cost::of_term(&e.f, term) as f64,
            Some(address) => {
                let direct = cost::access(&mut e.f, &address, counter, width) as f64;
                match contiguous_counter(&e.f, &address, others, width) {
                    Some(_) => direct.min(TRANSPOSED),
                    None => direct,
                }
            }
        };
    }
    time
}
