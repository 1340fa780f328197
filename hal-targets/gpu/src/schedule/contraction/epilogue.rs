//! The work after a contraction's sums, such as a bias and an activation, straight from the
//! registers that hold them.
//!
//! A thread may have 64 results, and a copy of a long epilogue for each would be a lot of code. So
//! it may loop over its rows. Registers cannot be indexed, so each turn of that loop takes the
//! first sums, and rotates the rest to the front.

use crate::sizes::round_down;
use crate::thread::{Point, clamp, clamp_run, wide};
use tenon_codegen::cost;
use tenon_codegen::emit::Emitter;
use tenon_codegen::formula::{Rewrite, Store, Term};
use tenon_index::{Index, Var, extent_of, point_at};

/// The most operations in the unrolled copies, which keeps them in the instruction cache.
const MAX_UNROLLED_OPERATIONS: i64 = 256;
/// The operations for the address and the guard of one store, however wide.
const STORE_OPERATIONS: i64 = 8;

/// Stores in terms of the `results` at a row and a column.
pub struct Epilogue<'a> {
    pub rows: &'a [Var],
    pub columns: &'a [Var],
    pub results: &'a [Term],
    pub stores: &'a [Store],
}

/// Where a thread's results are: at each of its rows and columns. Either may be beyond the last.
pub struct ThreadResults<'a> {
    pub batch: &'a Point,
    /// A power of two.
    pub row_count: i64,
    /// Finds a row from its number.
    pub row: &'a dyn Fn(&Index) -> Index,
    pub columns: &'a [Index],
}

impl Epilogue<'_> {
    /// Builds the stores of a thread's results, whose `sums` are given row by row.
    pub fn build(&self, e: &mut Emitter, thread: &ThreadResults, sums: &[Term]) {
        let width = self.store_width(thread.columns);
        let mut columns = Vec::new();
        for run in thread.columns.chunks(width as usize) {
            let run_number = run[0].div_mod(width).0;
            let (first, inside) = clamp_run(&mut e.f, run_number, width, &extent_of(self.columns));
            let column = |offset| (point_at(self.columns, &(&first + offset)), inside);
            columns.extend((0..width).map(column));
        }

        let operations = cost::size(&e.f, &e.f.roots(self.stores)) + STORE_OPERATIONS / width;
        let row_operations = operations * columns.len() as i64;
        let rows_per_turn =
            round_down(MAX_UNROLLED_OPERATIONS / row_operations).min(thread.row_count);
        let turns = thread.row_count / rows_per_turn;
        let limits = [&0.into(), &turns.into(), &turns.into()];
        e.loop_carrying(limits, sums, |e, turn, sums| {
            let mut results = sums.chunks(self.results.len());
            let mut stores = Vec::new();
            for number in 0..rows_per_turn {
                let row = (thread.row)(&(&turn * rows_per_turn + number));
                let (row, has_row) = clamp(&mut e.f, row, &extent_of(self.rows));
                for ((column, has_column), results) in columns.iter().zip(&mut results) {
                    let place = [&thread.batch[..], &point_at(self.rows, &row), column].concat();
                    let mut rewrite = Rewrite::of(&place).replacing(self.results, results);
                    let inside = e.f.and(has_row, *has_column);
                    let copy = rewrite.stores(&mut e.f, self.stores);
                    stores.extend(wide::only_if(&mut e.f, inside, copy));
                }
            }
            wide::store(e, &stores);
            let (stored, remaining) = sums.split_at(sums.len() / turns as usize);
            [remaining, stored].concat()
        });
    }

    /// The longest aligned runs that a thread's columns come in. Each is wholly inside the results
    /// or wholly beyond them.
    fn store_width(&self, columns: &[Index]) -> i64 {
        let innermost = self.columns[self.columns.len() - 1].extent();
        let has_runs_of = |&width: &i64| {
            let is_run = |run: &[Index]| {
                run[0].is_multiple_of(width) && (&run[run.len() - 1] - &run[0]).is(width - 1)
            };
            innermost.is_multiple_of(width) && columns.chunks(width as usize).all(is_run)
        };
        wide::WIDTHS.into_iter().find(has_runs_of).unwrap_or(1)
    }
}
