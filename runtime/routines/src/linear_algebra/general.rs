//! The Schur form, the eigenvalues and the eigenvectors of a general square matrix, in double
//! precision for all types.
//!
//! With `A = Z T Z^H` and T triangular, an eigenvector of A is Z times one of T, which back
//! substitution gives. The blocks of a real Schur form are first made triangular in complex
//! numbers, so that one substitution serves all.

use super::balance;
use super::number::{Number, product};
use super::schur::{Schur, TINY, Wanted};
use super::spectral::{fill, normalized};
use faer::{Mat, MatMut, MatRef, c64};

/// A substitution rescales its vector before an element would pass this, so that its products stay
/// finite.
const LARGEST_ELEMENT: f64 = 1e100;

/// Says whether it succeeded.
pub(super) fn schur<T: Number>(
    a: MatRef<T>,
    t: MatMut<T>,
    z: Option<MatMut<T>>,
    values: &mut [T::Complex],
) -> bool {
    let Some((mut a, scale)) =
        normalized::<T::Double>(a.nrows(), a.ncols(), &|i, j| a[(i, j)].widen())
    else {
        return false;
    };
    // Scaling is left out, since Z must be unitary.
    let (positions, _) = balance::permute(&mut a);
    let Some(schur) = Schur::of(
        a,
        if z.is_some() {
            Wanted::FormAndVectors
        } else {
            Wanted::Form
        },
    ) else {
        return false;
    };
    fill(t, &|i, j| schur.t[(i, j)].widen() * scale);
    if let Some(z) = z {
        let rows = inverse(&positions);
        fill(z, &|i, j| schur.z[(rows[i], j)].widen());
    }
    values
        .iter_mut()
        .zip(schur.eigenvalues())
        .for_each(|(value, found)| *value = Number::narrow(found * scale));
    true
}

/// Says whether it succeeded. The columns of `left` have `u^H A = w u^H`, and those of `right` have
/// `A v = w v`.
pub(super) fn eig<T: Number>(
    a: MatRef<T>,
    values: &mut [T::Complex],
    left: Option<MatMut<T::Complex>>,
    right: Option<MatMut<T::Complex>>,
) -> bool {
    let Some((mut a, scale)) =
        normalized::<T::Double>(a.nrows(), a.ncols(), &|i, j| a[(i, j)].widen())
    else {
        return false;
    };
    let (positions, coupled) = balance::permute(&mut a);
    let factors = balance::scale(&mut a, coupled);
    let wanted = if left.is_some() || right.is_some() {
        Wanted::FormAndVectors
    } else {
        Wanted::Eigenvalues
    };
    let Some(schur) = Schur::of(a, wanted) else {
        return false;
    };
    let eigenvalues = schur.eigenvalues();
    values
        .iter_mut()
        .zip(&eigenvalues)
        .for_each(|(value, found)| *value = Number::narrow(found * scale));
    if wanted == Wanted::Eigenvalues {
        return true;
    }

    let (Schur { t, z }, rows) = (triangular(schur, &eigenvalues), inverse(&positions));
    let order = t.nrows();
    for (result, is_left) in [(left, true), (right, false)] {
        let Some(result) = result else { continue };
        let mut vectors = Mat::zeros(order, order);
        if is_left {
            // These are the right eigenvectors of T^H, which read backwards is upper triangular
            // too.
            let mirrored = Mat::from_fn(order, order, |i, j| {
                t[(order - 1 - j, order - 1 - i)].conj()
            });
            product(
                vectors.as_mut(),
                z.as_ref(),
                substitute(&mirrored).as_ref().reverse_rows_and_cols(),
            );
        } else {
            product(vectors.as_mut(), z.as_ref(), substitute(&t).as_ref());
        }
        for (column, eigenvalue) in eigenvalues.iter().enumerate() {
            let vector = vectors.col_as_slice_mut(column);
            for (element, &factor) in vector.iter_mut().zip(&factors) {
                *element *= if is_left { 1.0 / factor } else { factor };
            }
            normalize(vector, !T::IS_COMPLEX && eigenvalue.im == 0.0);
        }
        let is_second_of_pair = |column: usize| !T::IS_COMPLEX && eigenvalues[column].im < 0.0;
        fill(result, &|i, j| {
            if is_second_of_pair(j) {
                vectors[(rows[i], j - 1)].conj()
            } else {
                vectors[(rows[i], j)]
            }
        });
    }
    true
}

fn inverse(permutation: &[usize]) -> Vec<usize> {
    let mut inverse = vec![0; permutation.len()];
    permutation
        .iter()
        .enumerate()
        .for_each(|(index, &image)| inverse[image] = index);
    inverse
}

/// The same decomposition in complex numbers, with the eigenvalues on the diagonal and nothing
/// below it.
fn triangular<T: Number>(schur: Schur<T>, eigenvalues: &[c64]) -> Schur<c64> {
    let widened = |matrix: Mat<T>| {
        Mat::from_fn(matrix.nrows(), matrix.ncols(), |i, j| {
            matrix[(i, j)].widen()
        })
    };
    let mut schur = Schur {
        t: widened(schur.t),
        z: widened(schur.z),
    };
    for second in 1..eigenvalues.len() {
        let first = second - 1;
        if schur.t[(second, first)] != c64::ZERO {
            // The block `[a, b; c, a]` has the eigenvector `(b, i w)` for `a + i w`.
            schur.rotate(
                first,
                [
                    schur.t[(first, second)],
                    c64::new(0.0, eigenvalues[first].im),
                ],
            );
            (schur.t[(first, first)], schur.t[(second, second)]) =
                (eigenvalues[first], eigenvalues[second]);
            schur.t[(second, first)] = c64::ZERO;
        }
    }
    schur
}

/// The right eigenvectors of an upper triangular matrix, which form one too.
fn substitute(t: &Mat<c64>) -> Mat<c64> {
    let mut vectors = Mat::<c64>::zeros(t.nrows(), t.ncols());
    for last in 0..t.ncols() {
        let (eigenvalue, vector) = (
            t[(last, last)],
            &mut vectors.col_as_slice_mut(last)[..=last],
        );
        // An eigenvalue that repeats is taken to differ by one rounding.
        let least_gap = TINY.max(f64::EPSILON * eigenvalue.magnitude());
        vector[last] = c64::ONE;
        for row in (0..=last).rev() {
            if row < last {
                let gap = eigenvalue - t[(row, row)];
                let gap = if gap.magnitude() < least_gap {
                    least_gap.into()
                } else {
                    gap
                };
                if vector[row].magnitude() > gap.magnitude() * LARGEST_ELEMENT {
                    let dividend = vector[row].magnitude();
                    vector
                        .iter_mut()
                        .for_each(|element| *element = *element / dividend * gap.magnitude());
                }
                vector[row] = vector[row].divide(gap);
            }
            let solved = vector[row];
            vector[..row]
                .iter_mut()
                .zip(t.col_as_slice(row))
                .for_each(|(element, above)| *element += above * solved);
        }
    }
    vectors
}

/// Gives a vector the length 1, and makes it real, or else makes its largest element real and
/// positive.
fn normalize(vector: &mut [c64], is_real: bool) {
    if is_real {
        vector.iter_mut().for_each(|element| element.im = 0.0);
    }
    let scale = vector
        .iter()
        .map(|element| element.magnitude())
        .fold(0.0, f64::max);
    vector.iter_mut().for_each(|element| *element /= scale);
    let length = vector.iter().map(c64::norm_sqr).sum::<f64>().sqrt();
    let larger = |best: usize, row: usize| {
        if vector[row].norm_sqr() > vector[best].norm_sqr() {
            row
        } else {
            best
        }
    };
    let largest = (0..vector.len()).fold(0, larger);
    let phase = if is_real {
        c64::ONE
    } else {
        vector[largest].conj() / vector[largest].norm()
    };
    vector
        .iter_mut()
        .for_each(|element| *element *= phase / length);
    vector[largest].im = 0.0;
}
