//! The last strip and the last panel of a contraction, neither of which has a slow path.
//!
//! The last strip either moves back to overlap the one before it, and computes the same bits for
//! those rows again, or is a shorter register tile. With a dynamic number of rows it is the
//! shortest of a few that covers what is left, and its spare rows repeat the last one.
//!
//! The last panel moves back in the same way if the columns are read where they lie. Packed
//! columns are filled up to a whole panel, and the epilogue leaves the spare ones out.

use super::tile::Tile;
use crate::emit::Emitter;
use crate::formula::{Rewrite, Store, Term};
use crate::schedule::loops::Point;
use tenon_index::{Index, Var, point_at};

/// One of a tile's strips.
pub struct Strip {
    /// Its place in the block.
    pub number: Index,
    first_row: Index,
    pub height: i64,
}

impl Tile<'_> {
    /// Builds `body` for each height that a strip may have, under the condition that it has.
    pub(super) fn with_height(
        &self,
        e: &mut Emitter,
        number: &Index,
        body: &mut dyn FnMut(&mut Emitter, &Strip),
    ) {
        let (full, strip) = (self.plan.strip, self.strip(e, number));
        if self.plan.short_strips.is_empty() {
            return body(e, &strip);
        }
        let (rows_after_first, mut shorter) = (&self.rows - &strip.first_row - 1, 0);
        for &height in self.plan.short_strips.iter().chain([&full]) {
            let has_height = if height < full {
                e.f.within(&rows_after_first - shorter, (height - shorter).into())
            } else {
                let is_short = e.f.within(rows_after_first.clone(), shorter.into());
                e.f.not(is_short)
            };
            e.when(has_height, |e| {
                let first_row = match self.rows.as_constant() {
                    Some(rows) if height < full => (rows - height).into(),
                    // A new counter keeps the loads of these rows under the condition.
                    Some(rows) => {
                        e.as_counter(&(&self.strips.first + number), &(rows / full).into()) * full
                    }
                    None => strip.first_row.clone(),
                };
                body(
                    e,
                    &Strip {
                        number: number.clone(),
                        first_row,
                        height,
                    },
                );
            });
            shorter = height;
        }
    }

    /// A strip at its full height, of which a last, short one has only the first rows.
    fn strip(&self, e: &mut Emitter, number: &Index) -> Strip {
        let height = self.plan.strip;
        let start = (&self.strips.first + number) * height;
        let first_row = match self.rows.as_constant() {
            Some(rows) if rows % height != 0 && self.plan.short_strips.is_empty() => {
                e.f.min(start, (rows - height).into())
            }
            _ => start,
        };
        Strip {
            number: number.clone(),
            first_row,
            height,
        }
    }

    /// A strip of any height, and a counter of the rows that have sums.
    pub(super) fn rows_of(&self, e: &mut Emitter, number: &Index) -> (Strip, Var) {
        let strip = self.strip(e, number);
        let count = match self.plan.short_strips.is_empty() {
            true => strip.height.into(),
            false => e.f.min(&self.rows - &strip.first_row, strip.height.into()),
        };
        (strip, e.f.space.counter(count))
    }

    /// The row counters at row `offset` of a strip.
    pub(super) fn row(&self, e: &mut Emitter, strip: &Strip, offset: Index) -> Point {
        let mut row = &strip.first_row + offset;
        if self.rows.as_constant().is_none() && !self.rows.is_multiple_of(self.plan.strip) {
            row = e.f.min(row, &self.rows - 1);
        }
        point_at(&self.plan.rows, &row)
    }

    /// The first column of a vector in one of the tile's panels.
    pub(super) fn first_column(&self, e: &mut Emitter, panel: &Index, vector: i64) -> Index {
        let (size, width) = (self.plan.panel(), self.plan.width);
        let start = (&self.panels.first + panel) * size;
        if !self.plan.overlaps_columns {
            return start + vector * width;
        }
        match self.column.extent().constant() {
            // In the only panel, the last vector moves back.
            columns if columns < size => (vector * width).min(columns - width).into(),
            columns => e.f.min(start, (columns - size).into()) + vector * width,
        }
    }

    /// Moves the sums of the last columns from the end of their panel to their own places.
    pub(super) fn undo_overlap(&self, e: &mut Emitter, buffers: &[usize], strip: &Index) {
        if !self.plan.overlaps_columns {
            return;
        }
        let (size, columns) = (self.plan.panel(), self.column.extent().constant());
        let moved = columns
            % if columns < size {
                self.plan.width
            } else {
                size
            };
        let has_last_panel =
            e.f.equal(&(&self.panels.first + &self.panels.count), &self.panels.all);
        e.when(has_last_panel, |e| {
            e.repeat(&self.plan.strip.into(), |e, row| {
                let from = &self.panels.count * size - moved + e.f.lane(moved);
                let to = &from - (size - columns % size);
                let sums = e.reload(buffers, self.place_of_sum(strip, &row, &from));
                e.store_all(&Store::each(
                    buffers,
                    &self.place_of_sum(strip, &row, &to),
                    sums,
                ));
            });
        });
    }

    /// `terms` over [`Self::padded`] in place of the column, with no load beyond the last column.
    pub(super) fn within_columns(&self, e: &mut Emitter, terms: &[Term]) -> Vec<Term> {
        let terms =
            Rewrite::of(&[(self.column.clone(), self.padded.index())]).terms(&mut e.f, terms);
        if self.plan.overlaps_columns || self.column.extent().is_multiple_of(self.plan.panel()) {
            return terms;
        }
        let inside = e.f.within(self.padded.index(), self.column.extent());
        e.f.guarded(&terms, &self.padded, inside)
    }
}
