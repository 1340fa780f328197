//! Contractions: one reduction with a result at each point of a nest, such as a matrix product or a
//! convolution.
//!
//! As a rule the results lie along the lanes. [`blocking`] plans that, and [`tile`] builds the
//! loops of the plan. The other way is [`dots`], where the depth lies along the lanes.
//!
//! A product is planned for each counter that could be its column, and as dots. If the target has a
//! matrix instruction for the operands, [`words`] rewrites the reduction to use it, and that is
//! planned in the same ways. The plan with the least [`estimate`] is built.

mod blocking;
mod dots;
mod edges;
mod estimate;
mod grid;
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
use words::InWords;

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

    let mut refusals = Vec::new();
    let in_words = InWords::choose(&mut e.f, &only.reduction, &mut refusals);
    for refusal in refusals {
        e.explain("why", || refusal);
    }
    let plain = |e: &mut Emitter| cheapest(e, nest, &only.reduction, suggested, width);
    let Some(InWords {
        reduction,
        instruction,
        loads,
    }) = in_words
    else {
        return Some(plain(e)?.1.build(e, nest, only.whole));
    };

    // The words fill a register, however wide the numbers of the epilogue are.
    let lanes = e.target.lanes(instruction.word().bytes());
    // A map sees the elements of weights that are packed in words lie apart.
    let addresses: Vec<_> = loads.iter().filter_map(|&load| e.f.address(load)).collect();
    let has_vectors = |column: &&Var| {
        addresses
            .iter()
            .any(|address| runs_along(&e.f, address, column))
    };
    let suggested = nest.counters.iter().rfind(has_vectors).or(suggested);
    let (time, way) = cheapest(e, nest, &reduction, suggested, lanes)?;
    let (name, depth) = (&instruction.name, instruction.shape[2]);
    if loads.len() < 2
        && let Some((_, plain)) = plain(e).filter(|(plain_time, _)| *plain_time < time)
    {
        e.explain("why", || {
            format!("'{name}' is not used: making its words would take longer than it saves")
        });
        return Some(plain.build(e, nest, only.whole));
    }
    e.explain("schedule", || {
        format!("'{name}' takes {depth} elements of the depth at once")
    });
    Some(way.build(e, nest, only.whole))
}

/// One way to compute a product.
enum Way {
    Columns(Box<Plan>),
    Dots(Dots, Rc<Reduction>),
}

impl Way {
    fn build(self, e: &mut Emitter, nest: &Nest, whole: Term) -> Index {
        match self {
            Self::Columns(plan) => plan.build(e, nest, whole),
            Self::Dots(dots, reduction) => dots.build(e, nest, &OnlyReduction { whole, reduction }),
        }
    }
}

/// The way that takes the least time for `reduction`, and that time.
fn cheapest(
    e: &mut Emitter,
    nest: &Nest,
    reduction: &Rc<Reduction>,
    suggested: Option<&Var>,
    width: i64,
) -> Option<(f64, Way)> {
    // A tie goes to the innermost counter.
    let mut ways = Vec::new();
    for column in nest.counters.iter().rev() {
        let plan = Plan::choose(e, nest, reduction, column, width);
        let doubt = if suggested == Some(column) {
            1.0
        } else {
            CLOSE_CALL
        };
        let time = doubt * estimate::of_columns(e, nest, &plan);
        ways.push((time, Way::Columns(plan.into())));
    }
    if let Some(dots) = Dots::choose(e, nest, reduction, width) {
        let time = estimate::of_dots(e, nest, reduction, &dots);
        ways.push((time, Way::Dots(dots, reduction.clone())));
    }
    ways.into_iter()
        .min_by(|one, other| one.0.total_cmp(&other.0))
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
    fn choose(
        e: &mut Emitter,
        nest: &Nest,
        reduction: &Rc<Reduction>,
        column: &Var,
        width: i64,
    ) -> Self {
        Self {
            column: column.clone(),
            reduction: reduction.clone(),
            blocking: Blocking::choose(e, reduction, nest, column, width),
        }
    }

    /// Builds the nest, whose stores use the results of `whole`, and gives its number of tiles.
    fn build(self, e: &mut Emitter, nest: &Nest, whole: Term) -> Index {
        let Self {
            column,
            reduction,
            blocking,
        } = self;
        e.explain("schedule", || {
            let roles = blocking.roles(&column, &reduction.counters);
            format!("a contraction with {roles}")
        });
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
