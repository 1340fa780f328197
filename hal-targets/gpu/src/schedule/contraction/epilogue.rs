//! The work after a contraction's sums, straight from the registers that hold them.

use crate::sizes::round_down;
use crate::thread::{Point, clamp, clamp_run, point, wide};
use tenon_codegen::cost;
use tenon_codegen::emit::Emitter;
use tenon_codegen::formula::{Rewrite, Store, Term};
use tenon_index::{Index, Var, extent_of};

/// The most operations in the unrolled copies.
const UNROLLED: i64 = 256;

/// Stores in terms of the `results` at a row and a column, each of which has its `counters`.
pub struct Epilogue<'a> {
    pub counters: [&'a [Var]; 2],
    pub results: &'a [Term],
    pub stores: &'a [Store],
}

/// Builds the stores of a thread's results, whose `sums` are given row by row. The thread has a
/// power of two of rows, each of which `row` finds from its number, and these `columns`. Either may
/// be beyond the last.
///
/// Where copies for all results would be long, it loops over the rows, and shifts the sums along at
/// each step.
pub fn build(
    e: &mut Emitter,
    own: &Epilogue,
    batch: &Point,
    (rows, row): (i64, &dyn Fn(&Index) -> Index),
    columns: &[Index],
    sums: &[Term],
) {
    let ([down, across], sizes) = (own.counters, own.counters.map(extent_of));
    let is_run = |width: &i64| {
        let is_run = |run: &[Index]| {
            run[0].is_multiple_of(*width) && (&run[run.len() - 1] - &run[0]).is(width - 1)
        };
        across[across.len() - 1].extent().is_multiple_of(*width)
            && columns.chunks(*width as usize).all(is_run)
    };
    let width = [8, 4, 2].into_iter().find(is_run).unwrap_or(1);
    let mut places = Vec::new();
    for run in columns.chunks(width as usize) {
        let (first, inside) = clamp_run(&mut e.f, run[0].div_mod(width).0, width, &sizes[1]);
        places.extend((0..width).map(|offset| (point(across, &(&first + offset)), inside)));
    }

    let size = cost::size(&e.f, &e.f.roots(own.stores)) + 8 / width;
    let together = round_down(UNROLLED / (size * columns.len() as i64)).min(rows);
    let turns = Index::from(rows / together);
    e.loop_carrying([&0.into(), &turns, &turns], sums, |e, turn, sums| {
        let (mut results, mut stores) = (sums.chunks(own.results.len()), Vec::new());
        for at in 0..together {
            let (row, has_row) = clamp(&mut e.f, row(&(&turn * together + at)), &sizes[0]);
            for ((column, has_column), results) in places.iter().zip(&mut results) {
                let mut rewrite = Rewrite::of(&[&batch[..], &point(down, &row), column].concat())
                    .replacing(own.results, results);
                let (inside, own) = (
                    e.f.and(has_row, *has_column),
                    rewrite.stores(&mut e.f, own.stores),
                );
                stores.extend(wide::only_if(&mut e.f, inside, own));
            }
        }
        wide::store(e, &stores);
        let (done, left) = sums.split_at(sums.len() * together as usize / rows as usize);
        [left, done].concat()
    });
}
