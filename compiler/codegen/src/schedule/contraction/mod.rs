//! Contractions: one reduction with a result at each point of a nest, such as a matrix product or a
//! convolution.
//!
//! As a rule the results lie along the lanes. [`blocking`] plans that, and [`tile`] builds the
//! loops of the plan. If the target has a matrix instruction for the operands, [`words`] first
//! rewrites the reduction to use it. The other way is [`dots`], where the depth lies along the
//! lanes.
//!
//! A product is planned for each counter that could be its column, and as dots. The plan with the
//! least [`estimate`] is built.

mod blocking;
mod dots;
mod edges;
mod estimate;
mod packing;
mod prefetch;
mod register_tile;
mod tile;
mod totals;
mod words;

pub use blocking::runs_along;

use super::reduce::OnlyReduction;
use crate::cost::{self, div_ceil};
use crate::emit::Emitter;
use crate::formula::{Nest, Reduction, Term};
use blocking::Blocking;
use dots::Dots;
use std::rc::Rc;
use tenon_index::{Index, Var, extent_of};

/// Over a shorter depth the stores take the time, and the plan of a map prices those better.
const MIN_PRICED_DEPTH: i64 = 8;

/// Within this factor the estimates cannot tell, and the column with the plainest loads wins.
const CLOSE_CALL: f64 = 1.08;

/// A plan with the results along the lanes.
struct Plan {
    column: Var,
    /// In words, if a matrix instruction serves it.
    reduction: Rc<Reduction>,
    blocking: Blocking,
    /// What became of the target's matrix instructions, as topics and lines for `--explain`.
    notes: Vec<(&'static str, String)>,
}

/// Builds a nest and gives its number of tiles; or nothing, if it is better taken as a map.
/// `suggested` is the counter that a map would run along its `width` lanes.
pub fn tiled(
    e: &mut Emitter,
    nest: &Nest,
    only: &OnlyReduction,
    suggested: Option<&Var>,
    width: i64,
) -> Option<Index> {
    if width == 1 || !is_product(e, nest, only) {
        let column = suggested.filter(|column| e.f.uses(only.whole, column))?;
        return Some(
            Plan::choose(e, nest, &only.reduction, column, width).build(e, nest, only.whole),
        );
    }

    // A tie goes to the innermost counter.
    let mut plans = Vec::new();
    for column in nest.counters.iter().rev() {
        let plan = Plan::choose(e, nest, &only.reduction, column, width);
        let doubt = if suggested == Some(column) {
            1.0
        } else {
            CLOSE_CALL
        };
        plans.push((doubt * estimate::of_columns(e, nest, &plan), plan));
    }
    let (least, plan) = plans
        .into_iter()
        .min_by(|one, other| one.0.total_cmp(&other.0))?;
    Some(match Dots::choose(e, nest, &only.reduction, width) {
        Some(dots) if estimate::of_dots(e, nest, &only.reduction, &dots) < least => {
            dots.build(e, nest, only)
        }
        _ => plan.build(e, nest, only.whole),
    })
}

/// Whether the reduction has several operands, and uses the elements of one for several results.
fn is_product(e: &Emitter, nest: &Nest, only: &OnlyReduction) -> bool {
    let loads = only.loads(&e.f);
    let uses_all = |term: Term| nest.counters.iter().all(|counter| e.f.uses(term, counter));
    cost::points(&only.reduction.counters) >= MIN_PRICED_DEPTH
        && uses_all(only.whole)
        && loads.len() > 1
        && !loads.into_iter().all(uses_all)
}

impl Plan {
    /// It takes the first of the target's matrix instructions that serves the reduction.
    fn choose(
        e: &mut Emitter,
        nest: &Nest,
        reduction: &Rc<Reduction>,
        column: &Var,
        width: i64,
    ) -> Self {
        let mut plan = Self {
            column: column.clone(),
            reduction: reduction.clone(),
            blocking: Blocking::choose(e, reduction, nest, column, width),
            notes: Vec::new(),
        };
        let roles = plan.blocking.roles(column, &reduction.counters);
        plan.notes
            .push(("schedule", format!("a contraction with {roles}")));

        let product = e.f.product(
            [&nest.counters, &reduction.counters],
            column,
            &reduction.next,
        );
        for (number, instruction) in e.f.instructions.clone().into_iter().enumerate() {
            if instruction.types[2] != e.f.ty(reduction.next[0]) {
                continue;
            }
            let name = &instruction.name;
            let why_not = match words::by_instruction(&mut e.f, reduction, &product, number) {
                Ok(in_words) => {
                    let blocking = Blocking::choose(e, &in_words, nest, column, width);
                    if blocking.width == width
                        && !blocking.packed_columns.is_empty()
                        && !blocking.packed_rows.is_empty()
                    {
                        let depth = instruction.shape[2];
                        plan.notes.push((
                            "schedule",
                            format!("'{name}' takes {depth} elements of the depth at once"),
                        ));
                        (plan.reduction, plan.blocking) = (in_words.into(), blocking);
                        break;
                    }
                    "making its words pays only where both operands are packed"
                }
                Err(why_not) => why_not,
            };
            plan.notes
                .push(("why", format!("'{name}' is not used: {why_not}")));
        }
        plan
    }

    /// Builds the nest, whose stores use the results of `whole`, and gives its number of tiles.
    fn build(self, e: &mut Emitter, nest: &Nest, whole: Term) -> Index {
        let Self {
            column,
            reduction,
            blocking,
            notes,
        } = self;
        for (topic, note) in notes {
            e.explain(topic, || note);
        }
        e.explain("tile", || blocking.to_string());
        for reason in &blocking.why {
            e.explain("why", || reason.clone());
        }
        let build = |e: &mut Emitter, blocking| {
            tile::build(e, &nest.stores, whole, reduction.clone(), &column, blocking)
        };
        let Some(one_strip) = blocking.for_one_strip(e, &reduction, nest, &column) else {
            return build(e, blocking);
        };

        // The host counts the tiles of the first plan. With one strip, either plan has a tile for
        // each batch and block of columns, so each tile takes its share of the second plan's.
        e.explain("tile", || {
            format!("for up to {} rows, {one_strip}", one_strip.strip)
        });
        let [blocks, other_blocks] = [&blocking, &one_strip]
            .map(|plan| div_ceil(column.extent().constant(), plan.block_panels * plan.panel()));
        let is_one_strip =
            e.f.within(extent_of(&blocking.rows), (blocking.strip + 1).into());
        let has_more = e.f.not(is_one_strip);
        let mut tiles = Index::default();
        e.when(has_more, |e| tiles = build(e, blocking));
        e.when(is_one_strip, |e| {
            let own = e.tile.clone();
            let [first, end] = [0, 1].map(|next| ((&own + next) * other_blocks).div_mod(blocks).0);
            let all = extent_of(&one_strip.batch) * other_blocks;
            e.repeat_between([&first, &end, &all], |e, tile| {
                e.tile = tile;
                build(e, one_strip);
                e.tile = own.clone();
            });
        });
        tiles
    }
}
