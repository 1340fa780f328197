//! The order of a contraction's tiles. A thread takes neighbouring ones, so they should share what
//! is in its caches.
//!
//! The batch is outermost. Then come the blocks of rows and of columns, in either order. Where the
//! columns are outermost, dynamic rows are first cut into *bands*, so that one band stays in the cache
//! while all columns go by. For five blocks of rows in two bands, and three blocks of columns:
//!
//! ```text
//! 0  2  4
//! 1  3  5
//! 6  9 12
//! 7 10 13
//! 8 11 14
//! ```

use super::blocking::Blocking;
use crate::emit::Emitter;
use crate::schedule::loops::{Point, tile_numbers};
use tenon_index::{Index, Var, product};

/// Where the present tile is.
pub struct Place {
    pub batch: Point,
    pub strips: Span,
    pub panels: Span,
    /// The strips that take its columns one after the other, its own among them.
    pub band: Span,
}

/// A block of a range: `count` of the `all`, from `first` on.
#[derive(Clone)]
pub struct Span {
    pub first: Index,
    pub count: Index,
    pub all: Index,
}

impl Span {
    pub fn of(e: &mut Emitter, block: &Index, size: i64, all: Index) -> Self {
        let first = block * size;
        let count = if all.is_multiple_of(size) {
            size.into()
        } else {
            e.f.min(&all - &first, size.into())
        };
        Self { first, count, all }
    }
}

/// The place of the present tile, and the number of tiles.
pub fn place(e: &mut Emitter, plan: &Blocking, strips: Index, panels: Index) -> (Place, Index) {
    let row_blocks = strips.div_ceil(plan.block_strips);
    let column_blocks = panels.div_ceil(plan.block_panels);
    let mut counts: Vec<_> = plan.batch.iter().map(Var::extent).collect();
    counts.extend(match plan.band_blocks {
        Some(_) => vec![&row_blocks * &column_blocks],
        None if plan.columns_outermost => vec![column_blocks.clone(), row_blocks.clone()],
        None => vec![row_blocks.clone(), column_blocks.clone()],
    });
    let mut numbers = tile_numbers(e, &counts);
    let blocks = numbers.split_off(plan.batch.len());

    let mut band = Span {
        first: 0.into(),
        count: strips.clone(),
        all: strips.clone(),
    };
    let (row_block, column_block) = match plan.band_blocks {
        Some(fewest) => {
            let above = blocks[0].div_mod(&column_blocks).0;
            let (first, count) = band_around(e, &above, &row_blocks, fewest);
            band.first = &first * plan.block_strips;
            band.count = e.f.min(&count * plan.block_strips, &strips - &band.first);
            let within = &blocks[0] - &first * &column_blocks;
            let within = e.as_counter(&within, &(&row_blocks * &column_blocks));
            let (column, row) = within.div_mod(count);
            (
                e.as_counter(&(first + row), &row_blocks),
                e.as_counter(&column, &column_blocks),
            )
        }
        None if plan.columns_outermost => (blocks[1].clone(), blocks[0].clone()),
        None => (blocks[0].clone(), blocks[1].clone()),
    };
    let strips = Span::of(e, &row_block, plan.block_strips, strips);
    let place = Place {
        batch: plan.batch.iter().cloned().zip(numbers).collect(),
        panels: Span::of(e, &column_block, plan.block_panels, panels),
        band: match plan.columns_outermost && plan.depth_step.is_none() {
            true => band,
            false => strips.clone(),
        },
        strips,
    };
    (place, product(&counts))
}

/// The first block and the number of blocks of the band that has `block`, where `all` are cut evenly
/// into bands of at least `fewest`, or make one.
fn band_around(e: &mut Emitter, block: &Index, all: &Index, fewest: i64) -> (Index, Index) {
    let whole = all.div_mod(fewest).0;
    let further = &whole - e.f.min(whole.clone(), 1.into());
    let bands = e.as_counter(&further, all) + 1;
    let band = (block * &bands + &bands - 1).div_mod(all).0;
    let band = e.as_counter(&band, all);
    let start = |band: &Index| (band * all).div_mod(&bands).0;
    let first = e.as_counter(&start(&band), all);
    let more = start(&(band + 1)) - &first - 1;
    (first, e.as_counter(&more, all) + 1)
}
