//! Transposition in registers, for loads that run across the lanes.
//!
//! A column of a matrix takes a load for each lane. But where a loop is unrolled so that it needs
//! `n` neighbouring columns of `n` lanes, the same elements are `n` whole rows. Those are loaded,
//! and `n log n` shuffles turn them into the columns.

use super::Emitter;
use crate::formula::{Access, Node, Rewrite, Term};
use tenon_mlir::Value;

/// Shuffles within a group of this many bytes are the cheapest on every target.
const GROUP_BYTES: usize = 16;

impl Emitter<'_> {
    /// Builds `loads` together if they form a square: as many as they have lanes, each one element
    /// after the last.
    pub(crate) fn load_square(&mut self, loads: &[Term]) {
        let Node::Load(first) = self.f.node(loads[0]).clone() else {
            return;
        };
        let Some(lane) = self.f.lane_in(self.f.needs(loads[0])) else {
            return;
        };
        let follows = |&[load, next]: &[Term; 2]| self.f.is_next_load(load, next);
        let is_square = lane.extent().is(loads.len() as i64) && loads.len().is_power_of_two();
        let is_strided = self
            .f
            .stride(&first.address, &lane)
            .is_some_and(|stride| !stride.is(0) && !stride.is(1));
        if !is_square || !is_strided || !loads.array_windows().all(follows) {
            return;
        }

        // A row holds one lane of every load, and so has that lane's guard.
        let (width, mut rows) = (loads.len() as i64, Vec::new());
        for at in 0..width {
            let start = Rewrite::of(&[(lane.clone(), at.into())]).access(&mut self.f, &first);
            let row = self.f.load(Access {
                address: &start.address + &lane,
                ..start
            });
            rows.push(self.value_with_lanes(row, width));
        }
        let columns = self.at_level(self.level(self.f.needs(loads[0])), |e| e.transpose(rows));
        self.terms.extend(
            loads
                .iter()
                .copied()
                .zip(columns.into_iter().map(|column| vec![column])),
        );
    }

    /// Swaps blocks of half the size, then of a quarter, and so on down to a group; then
    /// interleaves within groups.
    fn transpose(&self, mut rows: Vec<Value>) -> Vec<Value> {
        let width = rows.len();
        let group = (GROUP_BYTES / rows[0].ty().element().bytes()).min(width);
        let pick = |a, b, lane: &dyn Fn(usize) -> usize| {
            self.shuffle(a, b, (0..width).map(|at| lane(at) as i64))
        };
        for block in (group.ilog2()..width.ilog2()).rev().map(|power| 1 << power) {
            for upper in (0..width).filter(|row| row & block == 0) {
                let (a, b) = (rows[upper], rows[upper + block]);
                rows[upper] = pick(a, b, &|at| {
                    if at & block == 0 {
                        at
                    } else {
                        width + at - block
                    }
                });
                rows[upper + block] = pick(a, b, &|at| {
                    if at & block == 0 {
                        at + block
                    } else {
                        width + at
                    }
                });
            }
        }
        for _ in 0..group.ilog2() {
            let interleaved = |row: usize| {
                let (source, half) = (row - row % group + row % group / 2, row % 2 * group / 2);
                let lane = |at: usize| at - at % group + at % group / 2 + half + at % 2 * width;
                pick(rows[source], rows[source + group / 2], &lane)
            };
            rows = (0..width).map(interleaved).collect();
        }
        rows
    }
}
