//! The shape of a register tile: the sums that stay in registers while the depth goes by.
//!
//! One step of a tile of 6 rows by 2 vectors loads 2 vectors and 6 scalars, and does 12
//! multiply-adds with them. A larger tile loads less for its work, and the registers bound it. The
//! target states the largest, as `tile_rows` by `panel_vectors`. This file fits that to a product's
//! sizes:
//!
//! 1. A product with fewer columns gets a narrower panel, and the registers that this frees go to
//!    more rows. One with a few columns too many, such as 17, may get a vector more.
//! 2. The rows are cut into the strips that take the least time. As a rule the last strip overlaps
//!    the one before it. Where that wastes too much, it is a shorter one with code of its own: 64
//!    rows are ten strips of 6 and one of 4.
//! 3. With very few rows, the panel widens until there are enough sums in flight.

use crate::cost::div_ceil;
use tenon_index::Index;
use tenon_ir::Target;

/// An accumulation weighs as much as so many loads, since other units of the processor do the loads
/// meanwhile.
pub const LOADS_PER_ACCUMULATION: i64 = 8;
/// A short strip doubles the code of the inner loop, so it must save this share of the time.
const MIN_SHORT_STRIP_GAIN: f64 = 0.02;
/// With more panels, the part of the last one that is wasted no longer matters.
const FEW_PANELS: i64 = 3;

/// A strip of `rows` by a panel of `vectors`.
#[derive(Clone, Debug, PartialEq)]
pub struct RegisterTile {
    pub rows: i64,
    pub vectors: i64,
    /// The heights that the last strip may have in place of `rows`, from the least.
    pub short_strips: Vec<i64>,
}

/// What the tile of a product depends on.
pub struct Shape<'a> {
    pub rows: &'a Index,
    pub column_vectors: i64,
    /// The registers of one result. A complex one takes two.
    pub parts: i64,
    /// The panels that must remain when they widen for few rows.
    pub fewest_panels: i64,
    /// Whether the last strip may be shorter than the others.
    pub may_end_short: bool,
}

/// The tile that takes the least time. It adds its reasons to `why`.
pub fn choose(target: &Target, shape: &Shape, why: &mut Vec<String>) -> RegisterTile {
    let Shape {
        rows,
        column_vectors,
        parts,
        ..
    } = *shape;
    let usual = target.panel_vectors.clamp(1, column_vectors.max(1));
    let may_widen = column_vectors % usual != 0 && column_vectors <= FEW_PANELS * (usual + 1);
    let tiles = (usual..=usual + i64::from(may_widen))
        .flat_map(|vectors| candidates(target, shape, vectors));
    let mut tile = tiles
        .min_by(|one, other| time(target, shape, one).total_cmp(&time(target, shape, other)))
        .expect("a strip may have one row");
    why.push(format!(
        "the target has {} registers for sums, and {} by {} of them take the least time for results of {rows} by {column_vectors}",
        target.tile_rows * target.panel_vectors, tile.rows, tile.vectors
    ));

    let panel = tile.vectors;
    while 2 * tile.vectors * tile.rows * parts <= target.accumulators
        && 2 * tile.vectors * shape.fewest_panels <= column_vectors
    {
        tile.vectors *= 2;
    }
    if tile.vectors > panel {
        why.push(format!("with so few rows, it takes {} vectors to come near the {} sums that keep the target busy", tile.vectors, target.accumulators));
    }
    tile
}

/// The tiles of so many vectors that fit the registers.
fn candidates(target: &Target, shape: &Shape, vectors: i64) -> Vec<RegisterTile> {
    let registers = target.tile_rows * target.panel_vectors;
    let most_rows =
        (registers / vectors / shape.parts).clamp(1, target.tile_rows.max(target.accumulators));

    let tile = |rows, short_strips| RegisterTile {
        rows,
        vectors,
        short_strips,
    };
    let Some(rows) = shape.rows.as_constant() else {
        // The rows of an image, in a dynamic batch, may come out even in slightly shorter strips.
        let mut nearly_most = most_rows - most_rows / 5..=most_rows;
        if let Some(even) = nearly_most.rfind(|&rows| shape.rows.is_multiple_of(rows)) {
            return vec![tile(even, Vec::new())];
        }
        let typical = shape.rows.least_typical();
        let middle = match typical == shape.rows.estimate() && typical % most_rows > 1 {
            true => typical % most_rows,
            false => most_rows / 2,
        };
        let mut heights = vec![1, middle];
        heights.dedup();
        heights.retain(|height| shape.may_end_short && (1..most_rows).contains(height));
        return vec![tile(most_rows, heights)];
    };
    let mut tiles = Vec::new();
    for strip in 1..=most_rows.min(rows).max(1) {
        tiles.push(tile(strip, Vec::new()));
        if shape.may_end_short && rows % strip != 0 {
            tiles.push(tile(strip, vec![rows % strip]));
        }
    }
    tiles
}

/// The time of one step of the depth for all results, in loads.
fn time(target: &Target, shape: &Shape, tile: &RegisterTile) -> f64 {
    // A step takes time for each sum, but never less than the latency of one accumulation, and a
    // little for each load.
    let step = |strip: i64| {
        let sums = (strip * tile.vectors).max(target.accumulators);
        (sums * LOADS_PER_ACCUMULATION + strip + tile.vectors) as f64
    };
    let rows = shape.rows.estimate();
    let panel = match tile.short_strips[..] {
        [last] if shape.rows.as_constant().is_some() => {
            ((rows / tile.rows) as f64 * step(tile.rows) + step(last))
                * (1.0 + MIN_SHORT_STRIP_GAIN)
        }
        _ => div_ceil(rows, tile.rows) as f64 * step(tile.rows),
    };
    div_ceil(shape.column_vectors, tile.vectors) as f64 * panel
}

#[cfg(test)]
mod tests {
    use super::*;

    fn on_avx2(rows: i64, column_vectors: i64, parts: i64) -> [i64; 2] {
        let target = Target {
            tile_rows: 6,
            panel_vectors: 2,
            accumulators: 8,
            ..Target::default()
        };
        let shape = Shape {
            rows: &rows.into(),
            column_vectors,
            parts,
            fewest_panels: 1,
            may_end_short: false,
        };
        let tile = choose(&target, &shape, &mut Vec::new());
        [tile.rows, tile.vectors]
    }

    #[test]
    fn the_tile_follows_the_sizes() {
        assert_eq!(on_avx2(600, 64, 1), [6, 2]);
        assert_eq!(on_avx2(64, 64, 1), [4, 2]);
        assert_eq!(on_avx2(64, 1, 1), [8, 1]);
        assert_eq!(on_avx2(1, 64, 1), [1, 8]);
        assert_eq!(on_avx2(600, 3, 1), [4, 3]);
        assert_eq!(on_avx2(600, 64, 2), [3, 2]);
    }

    #[test]
    fn no_tile_outgrows_the_registers_or_the_product() {
        for (rows, columns) in (1..40).flat_map(|rows| (1..20).map(move |columns| (rows, columns)))
        {
            let [strip, vectors] = on_avx2(rows, columns, 1);
            assert!(
                strip * vectors <= 12 && strip <= rows && vectors <= columns,
                "{rows} by {columns}"
            );
        }
    }
}
