//! LU with partial pivoting, by halving the columns, so that nearly all the work is in faer's
//! products.
//!
//! faer's own LU turns a singular matrix into NaNs, where a determinant needs the zero on the
//! diagonal.

use super::number::{Number, by_columns, copy, subtract_product};
use faer::{
    Conj, MatMut, MatRef, Par,
    linalg::triangular_solve::solve_unit_lower_triangular_in_place_with_conj, reborrow::*,
};

/// Returns `info`.
pub(super) fn factor<T: Number>(a: MatRef<T>, lu: MatMut<T>, pivots: &mut [i32]) -> usize {
    let mut a = by_columns(a);
    halve(a.as_mut(), pivots);
    copy(a.as_ref(), lu);
    pivots
        .iter_mut()
        .zip(1..)
        .for_each(|(pivot, row)| *pivot += row);
    (0..pivots.len())
        .find(|&row| a[(row, row)] == T::of(0.0))
        .map_or(0, |row| row + 1)
}

/// Each of `pivots` is the distance from its row down to the one that it is exchanged with.
fn halve<T: Number>(mut a: MatMut<T>, pivots: &mut [i32]) {
    if let [pivot] = pivots {
        let size = |row: usize| a[(row, 0)].widen().l1_norm();
        let best = (1..a.nrows()).fold(
            0,
            |best, row| if size(row) > size(best) { row } else { best },
        );
        *pivot = best as i32;
        exchange(a.rb_mut(), pivots);
        let divisor = a[(0, 0)];
        if divisor != T::of(0.0) {
            a.col_mut(0)
                .iter_mut()
                .skip(1)
                .for_each(|element| *element = element.divide(divisor));
        }
        return;
    }
    let half = pivots.len() / 2;
    let ((mut left, mut right), (first, second)) =
        (a.split_at_col_mut(half), pivots.split_at_mut(half));
    halve(left.rb_mut(), first);
    exchange(right.rb_mut(), first);
    let ((corner, below), (mut beside, mut rest)) =
        (left.split_at_row_mut(half), right.split_at_row_mut(half));
    solve_unit_lower_triangular_in_place_with_conj(
        corner.rb(),
        Conj::No,
        beside.rb_mut(),
        Par::Seq,
    );
    subtract_product(rest.rb_mut(), below.rb(), beside.rb());
    halve(rest, second);
    exchange(below, second);
}

fn exchange<T: Number>(a: MatMut<T>, pivots: &[i32]) {
    for mut column in a.col_iter_mut() {
        for (row, &distance) in pivots.iter().enumerate() {
            let other = row + distance as usize;
            (column[row], column[other]) = (column[other], column[row]);
        }
    }
}
