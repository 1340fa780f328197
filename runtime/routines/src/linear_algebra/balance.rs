//! Balancing: a similarity without rounding, `B = D^-1 P^T A P D`, after which the eigenvalues are
//! better conditioned.
//!
//! The permutation P moves eigenvalues that can be read off the diagonal to both ends, where no
//! later step touches them, so those of a triangular matrix come out exact. D holds powers of two
//! that bring each remaining row and its column to like norms (Parlett and Reinsch). The norms
//! include the diagonal, since scaling a nearly triangular matrix any further spoils its
//! eigenvectors (James, Langou and Lowery).

use super::number::Number;
use faer::Mat;
use std::ops::Range;

/// A row and its column are scaled only if that shrinks the sum of their norms to this share. It
/// ends the iteration.
const WORTHWHILE_SHARE: f64 = 0.95;
/// No factor of D or its inverse is larger, so that scaled elements stay far from overflow.
const LARGEST_FACTOR: f64 = 1e90;

/// Applies P. Gives the position in A of each row, and the rows that are left between the isolated
/// eigenvalues.
pub(super) fn permute<T: Number>(a: &mut Mat<T>) -> (Vec<usize>, Range<usize>) {
    let (mut positions, mut coupled) = (Vec::from_iter(0..a.nrows()), 0..a.nrows());
    let zero = T::of(0.0);
    while let Some(row) = coupled
        .clone()
        .rfind(|&i| coupled.clone().all(|j| i == j || a[(i, j)] == zero))
    {
        coupled.end -= 1;
        exchange(a, &mut positions, row, coupled.end);
    }
    while let Some(column) = coupled
        .clone()
        .find(|&j| coupled.clone().all(|i| i == j || a[(i, j)] == zero))
    {
        exchange(a, &mut positions, column, coupled.start);
        coupled.start += 1;
    }
    (positions, coupled)
}

fn exchange<T: Number>(a: &mut Mat<T>, positions: &mut [usize], first: usize, second: usize) {
    positions.swap(first, second);
    for other in 0..a.nrows() {
        (a[(first, other)], a[(second, other)]) = (a[(second, other)], a[(first, other)]);
    }
    for other in 0..a.nrows() {
        (a[(other, first)], a[(other, second)]) = (a[(other, second)], a[(other, first)]);
    }
}

/// Applies D, and gives its diagonal.
pub(super) fn scale<T: Number>(a: &mut Mat<T>, coupled: Range<usize>) -> Vec<f64> {
    let (mut factors, mut has_changed) = (vec![1.0; a.nrows()], true);
    while std::mem::take(&mut has_changed) {
        for index in coupled.clone() {
            let [column, row] = [a.col(index), a.row(index).transpose()]
                .map(|line| line.get(coupled.clone()).norm_l2().widen().re);
            if column == 0.0 || row == 0.0 {
                continue;
            }
            // The power of two with the least `column * factor + row / factor`.
            let mut factor = 1.0;
            while column * factor * 2.0 < row / factor && factors[index] * factor < LARGEST_FACTOR {
                factor *= 2.0;
            }
            while column * factor >= row / factor * 2.0
                && factors[index] * factor > 1.0 / LARGEST_FACTOR
            {
                factor /= 2.0;
            }
            if column * factor + row / factor < WORTHWHILE_SHARE * (column + row) {
                for other in (0..a.nrows()).filter(|&other| other != index) {
                    a[(other, index)] *= T::of(factor);
                    a[(index, other)] *= T::of(1.0 / factor);
                }
                factors[index] *= factor;
                has_changed = true;
            }
        }
    }
    factors
}
