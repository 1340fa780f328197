//! The plan of a contraction: its register tile, what it packs, and its blocks for the caches and
//! for threads.
//!
//! Any reduction whose results lie along the lanes is planned this way, from its
//! [`Product`](crate::formula::Product): a matrix product, a convolution, a pooling and a sum of
//! columns differ only in which counters are rows, columns and depth. The words are those of BLIS:
//!
//! ```text
//!              panel                      A *panel* is the columns of a register tile, and a *strip* its rows.
//!            ┌───┬───┬───┐                A *block* is the panels and strips that one thread takes at a time.
//!   right    │   │   │   │ depth
//!            └───┴───┴───┘                The block of the right operand stays in the far cache, while each strip of
//!   ┌─────┐  ┌───┬───┬───┐                the left one passes all its panels from the near cache. If the block would
//!   ├─────┤  ├───┼───┼───┤ strip          not fit, the depth is taken in *steps*, between which the sums wait in
//!   └─────┘  └───┴───┴───┘                scratch memory.
//!    left        sums
//! ```
//!
//! [`planner`] makes these choices, and [`threads`] and [`bands`] the last of them.

mod bands;
mod planner;
mod threads;

use crate::formula::{Formula, Node, Term, ranges};
use std::fmt;
use tenon_index::{Index, Var};

#[derive(Default)]
pub struct Blocking {
    /// The counters of the results other than the rows and the one along the lanes. A tile takes
    /// one value of each.
    pub batch: Vec<Var>,
    pub rows: Vec<Var>,
    /// The rows of the register tile: a strip.
    pub strip: i64,
    /// The heights that the last strip may have instead, from the least. Without any, it overlaps
    /// the strip before it.
    pub short_strips: Vec<i64>,
    /// Whether the last panel moves back to end at the last column, so that no load needs a mask.
    pub overlaps_columns: bool,
    /// The vectors of the register tile, of `width` lanes each: a panel.
    pub vectors: i64,
    pub width: i64,
    /// The strips and panels of one tile of the kernel.
    pub block_strips: i64,
    pub block_panels: i64,
    /// How much of the outermost depth counter is taken at a time, if not all of it.
    pub depth_step: Option<i64>,
    /// Whether there are so few rows that a wide matrix is best read once, in its own order: a few
    /// of its rows at a time, across all panels of a block.
    pub streams: bool,
    /// Whether a step takes every so many rows of the depth, and not neighbouring ones. Each of its
    /// rows then continues where one of the last step's ended, which makes long streams for the
    /// processor to prefetch.
    pub interleaves: bool,
    /// The fewest strips that the product is planned to be fast for.
    pub fewest_strips: i64,
    /// A load of the columns whose next block is worth asking for while this one is used.
    pub prefetched: Option<Term>,
    /// What depends on columns and depth, and is copied into panels for each block.
    pub packed_columns: Vec<Term>,
    /// What depends on rows and depth, and is copied for each strip.
    pub packed_rows: Vec<Term>,
    /// Whether neighbouring tiles share their columns, and not their rows. They share what would
    /// cost more to move between cores.
    pub columns_outermost: bool,
    /// The fewest blocks of rows in a [band](super::grid), if there may be several bands.
    pub band_blocks: Option<i64>,
    /// The reasons for these choices, for `--explain`.
    pub why: Vec<String>,
}

impl Blocking {
    /// The columns of a panel.
    pub fn panel(&self) -> i64 {
        self.vectors * self.width
    }

    pub fn packs(&self) -> bool {
        !self.packed_columns.is_empty() || !self.packed_rows.is_empty()
    }

    /// Which counter has which role.
    pub fn roles(&self, column: &Var, depth: &[Var]) -> String {
        let roles = [
            ("batch", &self.batch[..]),
            ("rows", &self.rows),
            ("columns", std::slice::from_ref(column)),
            ("depth", depth),
        ];
        let present = roles
            .into_iter()
            .filter(|(_, counters)| !counters.is_empty());
        present
            .map(|(role, counters)| format!("{role} {}", ranges(counters)))
            .collect::<Vec<_>>()
            .join("; ")
    }
}

impl fmt::Display for Blocking {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (strip, panel) = (self.strip, self.panel());
        write!(
            out,
            "{strip} by {panel} in registers, in blocks of {} by {}",
            self.block_strips * strip,
            self.block_panels * panel
        )?;
        if let Some(step) = self.depth_step {
            write!(out, "; the depth in steps of {step}")?;
        }
        if let Some(blocks) = self.band_blocks {
            write!(
                out,
                "; bands of {} rows",
                blocks * self.block_strips * strip
            )?;
        }
        let traits = [
            (!self.short_strips.is_empty(), "last strip shorter"),
            (self.overlaps_columns, "last panel overlaps"),
            (self.interleaves, "steps interleaved"),
            (!self.packed_rows.is_empty(), "rows packed"),
            (!self.packed_columns.is_empty(), "columns packed"),
            (self.prefetched.is_some(), "next block prefetched"),
        ];
        traits
            .into_iter()
            .filter(|(holds, _)| *holds)
            .try_for_each(|(_, text)| write!(out, "; {text}"))
    }
}

pub fn buffer_len(f: &Formula, load: Term) -> i64 {
    match f.node(load) {
        Node::Load(access) => f.buffers[access.buffer].len.estimate(),
        _ => 0,
    }
}

/// The length of the largest buffer that any of `loads` reads.
fn largest_len(f: &Formula, loads: &[Term]) -> Option<i64> {
    loads.iter().map(|&load| buffer_len(f, load)).max()
}

/// Whether neighbouring values of `column` are neighbours in memory, at least within a panel.
pub fn runs_along(f: &Formula, address: &Index, column: &Var) -> bool {
    let step = address.with(column, &1.into()) - address.with(column, &0.into());
    step.is(1) && !f.uses_through_data(address, column)
}
