//! Solving with a tridiagonal matrix, by elimination with partial pivoting.
//!
//! Each step chooses between two rows, so the triangular factor U has two diagonals above its own.
//! The right-hand sides are eliminated along with the matrix, and the lower factor is never stored.

use super::number::Number;
use faer::c64;

/// Three diagonals of one length, each indexed by the row. The first of `lower` and the last of
/// `upper` are not read.
pub(super) struct Diagonals<'a, T> {
    pub lower: &'a [T],
    pub main: &'a [T],
    pub upper: &'a [T],
}

/// Replaces the right-hand sides, which are row-major, with the solutions. Returns `info`.
///
/// With `perturb`, a pivot by which a division would overflow is moved away from zero. Inverse
/// iteration needs that, since its matrices are singular by design.
pub(super) fn solve<T: Number>(matrix: Diagonals<T>, sides: &mut [T], perturb: bool) -> usize {
    let (zero, width) = (T::of(0.0), sides.len() / matrix.main.len());
    let u = eliminate(matrix, sides, width);
    if !perturb && let Some(row) = u.iter().position(|&[pivot, ..]| pivot == zero) {
        sides.fill(T::narrow(c64::new(f64::NAN, f64::NAN)));
        return row + 1;
    }
    let nudge = perturb.then(|| rounding_error_of(&u));
    for (row, &[pivot, first, second]) in u.iter().enumerate().rev() {
        let (unknowns, solved) = sides[row * width..].split_at_mut(width);
        for (factor, solved) in [first, second].into_iter().zip(solved.chunks(width)) {
            unknowns
                .iter_mut()
                .zip(solved)
                .for_each(|(x, &known)| *x -= factor * known);
        }
        let pivot = nudge.map_or(pivot, |nudge| safe_pivot(pivot, nudge, unknowns));
        unknowns.iter_mut().for_each(|x| *x = x.divide(pivot));
    }
    0
}

/// Gives each row of U from its diagonal on.
fn eliminate<T: Number>(
    Diagonals { lower, main, upper }: Diagonals<T>,
    sides: &mut [T],
    width: usize,
) -> Vec<[T; 3]> {
    let (zero, order) = (T::of(0.0), main.len());
    let upper = |row: usize| if row + 1 < order { upper[row] } else { zero };
    let mut u = Vec::with_capacity(order);
    let mut pivot_row = [main[0], upper(0), zero];
    for row in 1..order {
        let mut other_row = [lower[row], main[row], upper(row)];
        let (pivot_side, other_side) = sides[(row - 1) * width..][..2 * width].split_at_mut(width);
        if other_row[0].magnitude() > pivot_row[0].magnitude() {
            (pivot_row, other_row) = (other_row, pivot_row);
            pivot_side.swap_with_slice(other_side);
        }
        let multiple = if other_row[0] == zero {
            zero
        } else {
            other_row[0].divide(pivot_row[0])
        };
        other_side
            .iter_mut()
            .zip(&*pivot_side)
            .for_each(|(x, &above)| *x -= multiple * above);
        u.push(pivot_row);
        pivot_row = [
            other_row[1] - multiple * pivot_row[1],
            other_row[2] - multiple * pivot_row[2],
            zero,
        ];
    }
    u.push(pivot_row);
    u
}

/// One rounding of the largest element, and at least the smallest normal number.
fn rounding_error_of<T: Number>(u: &[[T; 3]]) -> f64 {
    let (epsilon, smallest) = if size_of::<T::Part>() == size_of::<f32>() {
        (f32::EPSILON.into(), f32::MIN_POSITIVE.into())
    } else {
        (f64::EPSILON, f64::MIN_POSITIVE)
    };
    u.iter()
        .flatten()
        .map(|element| epsilon * element.magnitude())
        .fold(smallest, f64::max)
}

/// `pivot`, moved away from zero by `nudge` and then by doubled steps until every quotient is
/// finite. A pivot of 1 or more is never the cause of an overflow, which ends the search.
fn safe_pivot<T: Number>(mut pivot: T, nudge: f64, dividends: &[T]) -> T {
    let mut step = nudge.copysign(pivot.widen().re);
    while pivot.magnitude() < 1.0
        && !dividends
            .iter()
            .all(|x| x.divide(pivot).widen().is_finite())
    {
        pivot += T::of(step);
        step *= 2.0;
    }
    pivot
}
