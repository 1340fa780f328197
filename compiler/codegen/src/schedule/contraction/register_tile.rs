//! The shape of a register tile: the sums that stay in registers while the depth goes by.
//!
//! One step of a tile of 6 rows by 2 vectors loads 2 vectors and 6 scalars, and does 12
//! multiply-adds with them. A larger tile loads less for its work, and the registers bound it. The
//! target states the largest, as `tile_rows` by `panel_vectors`. This file fits that to a product's
//! sizes:
//!
//! 1. A product with fewer columns gets a narrower panel, and the registers that this frees go to
//!    more rows.
//! 2. The rows are cut into the strips that take the least time. The last strip overlaps the one
//!    before it, so 64 rows in strips of 6 compute 66. Strips of 4 compute 64 and win, although
//!    each of their steps loads more for its work.
//! 3. With very few rows, the panel widens until there are enough sums in flight.

use crate::cost::div_ceil;
use tenon_index::Index;
use tenon_ir::Target;

/// An accumulation weighs as much as so many loads, since other units of the processor do the loads
/// meanwhile.
const LOADS_PER_ACCUMULATION: i64 = 8;

/// A strip of `rows` by a panel of `vectors`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RegisterTile {
    pub rows: i64,
    pub vectors: i64,
}

/// The tile for a product with so many `rows` and `column_vectors`, each of whose results takes
/// `parts` registers, as a complex one takes two. It adds its reasons to `why`.
pub fn choose(
    target: &Target,
    rows: &Index,
    column_vectors: i64,
    parts: i64,
    why: &mut Vec<String>,
) -> RegisterTile {
    let panel = target.panel_vectors.clamp(1, column_vectors.max(1));
    let registers = target.tile_rows * target.panel_vectors;
    let most_rows = (registers / panel / parts).clamp(1, target.tile_rows.max(target.accumulators));
    why.push(format!("the target has {registers} registers for sums: at most {most_rows} rows by {panel} of the {column_vectors} vectors of columns"));

    // A step takes time for each sum, but never less than the latency of one accumulation, and a
    // little for each load.
    let time = |strip: i64| {
        let step =
            (strip * panel).max(target.accumulators) * LOADS_PER_ACCUMULATION + strip + panel;
        div_ceil(rows.estimate(), strip) * step
    };
    let strip = match rows.as_constant() {
        Some(rows) => (1..=most_rows.min(rows))
            .min_by_key(|&strip| time(strip))
            .unwrap_or(1),
        None => most_rows,
    };
    if strip < most_rows.min(rows.estimate()) {
        let computed = |strip| div_ceil(rows.estimate(), strip) * strip;
        why.push(format!(
            "for {rows} rows, strips of {strip} compute {} and strips of {most_rows} would compute {}",
            computed(strip),
            computed(most_rows)
        ));
    }

    let mut vectors = panel;
    while 2 * vectors * strip * parts <= target.accumulators && 2 * vectors <= column_vectors {
        vectors *= 2;
    }
    if vectors > panel {
        why.push(format!("with so few rows, it takes {vectors} vectors to come near the {} sums that keep the target busy", target.accumulators));
    }
    RegisterTile {
        rows: strip,
        vectors,
    }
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
        let tile = choose(
            &target,
            &rows.into(),
            column_vectors,
            parts,
            &mut Vec::new(),
        );
        [tile.rows, tile.vectors]
    }

    #[test]
    fn the_tile_follows_the_sizes() {
        assert_eq!(on_avx2(600, 64, 1), [6, 2]);
        assert_eq!(on_avx2(64, 64, 1), [4, 2]);
        assert_eq!(on_avx2(64, 1, 1), [8, 1]);
        assert_eq!(on_avx2(1, 64, 1), [1, 8]);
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
