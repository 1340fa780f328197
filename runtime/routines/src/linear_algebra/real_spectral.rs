//! Eigenvalues of symmetric matrices and singular values of real ones, in their own precision and
//! on all threads.
//!
//! The matrix is [condensed](super::condense) to a few diagonals. Values alone then come from
//! [`bisection`], and values with vectors from an [`iteration`].

use super::condense::{Diagonals, Reflectors, Work};
use super::iteration::{self, Spectrum};
use super::number::{Real, copy};
use super::{bisection, qr, tall};
use crate::ForEach;
use faer::{Mat, MatMut, MatRef};

/// From so many columns on, a tall matrix is faster to factor with products than to condense.
const MIN_FACTORED_COLUMNS: usize = 48;

/// The longest side that is condensed whole. Each lane keeps one running sum down a column, and in
/// single precision a longer one would lose digits.
pub(super) const MAX_SIDE: usize = 8192;

/// Whether [`svd`] takes a matrix of this shape. `is_thin` says that no full basis is wanted.
pub(super) fn takes(rows: usize, columns: usize, is_thin: bool) -> bool {
    let (short, long) = (rows.min(columns), rows.max(columns));
    short > 0 && (long <= MAX_SIDE || (is_thin && tall::has_blocks(short)))
}

/// Reads a lower triangle. `None` if it fails.
pub(super) fn eigh<R: Real>(
    lower: MatRef<R>,
    values: &mut [R],
    vectors: Option<MatMut<R>>,
    for_each: ForEach,
) -> Option<()> {
    let work = Work::symmetric(lower, for_each)?;
    let scale = work.scale;
    let (diagonals, q) = work.tridiagonalize(for_each);
    if let Some(vectors) = vectors {
        let Spectrum {
            values: found,
            bases: [basis],
        } = iteration::eigenvectors(&diagonals, for_each)?;
        values.copy_from_slice(&found);
        expand(&q, basis.as_ref(), vectors, for_each);
    } else {
        bisection::eigenvalues(&diagonals.main, &diagonals.beside, values, for_each);
    }
    values.iter_mut().for_each(|value| *value *= scale);
    Some(())
}

/// `a = u diag(values) v^T`, for a matrix that it [`takes`]. Each basis is full, thin or not wanted.
/// `None` if it fails.
pub(super) fn svd<R: Real>(
    a: MatRef<R>,
    values: &mut [R],
    u: Option<MatMut<R>>,
    v: Option<MatMut<R>>,
    for_each: ForEach,
) -> Option<()> {
    let (rows, columns) = a.shape();
    if rows < columns {
        return svd(a.transpose(), values, v, u, for_each);
    }
    if rows > MAX_SIDE {
        return tall::svd(a, values, u, v, for_each);
    }
    let work = Work::general(a, for_each)?;
    let scale = work.scale;
    if columns >= MIN_FACTORED_COLUMNS && rows >= 2 * columns {
        let (triangle, q) = work.triangularize(for_each);
        let mut inner = u.as_ref().map(|_| Mat::zeros(columns, columns));
        svd(
            triangle.as_ref(),
            values,
            inner.as_mut().map(Mat::as_mut),
            v,
            for_each,
        )?;
        if let Some((u, inner)) = u.zip(inner) {
            expand(&q, inner.as_ref(), u, for_each);
        }
    } else if u.is_some() || v.is_some() {
        let (diagonals, reflectors) = work.bidiagonalize(for_each);
        let spectrum =
            iteration::singular_vectors(&diagonals, [u.is_some(), v.is_some()], for_each)?;
        values.copy_from_slice(&spectrum.values);
        for ((result, q), basis) in [u, v].into_iter().zip(reflectors).zip(spectrum.bases) {
            if let Some(result) = result {
                expand(&q, basis.as_ref(), result, for_each);
            }
        }
    } else {
        // They and their negatives are the eigenvalues of a tridiagonal matrix, which has both
        // diagonals in turn beside one of zeros.
        let (Diagonals { main, mut beside }, _) = work.bidiagonalize(for_each);
        beside.push(R::zero());
        let in_turn: Vec<_> = main
            .into_iter()
            .zip(beside)
            .flat_map(<[R; 2]>::from)
            .collect();
        bisection::eigenvalues(&vec![R::zero(); in_turn.len()], &in_turn, values, for_each);
        values.reverse();
    }
    values.iter_mut().for_each(|value| *value *= scale);
    Some(())
}

/// Writes the product of `q` and an identity with `corner` in its top left.
pub(super) fn expand<R: Real>(
    q: &Reflectors<R>,
    corner: MatRef<R>,
    result: MatMut<R>,
    for_each: ForEach,
) {
    let mut product = Mat::identity(result.nrows(), result.ncols());
    copy(
        corner,
        product.get_mut(..corner.nrows(), ..corner.ncols()),
        for_each,
    );
    let packed = q.packed.get(q.first_row..product.nrows(), ..);
    qr::apply(
        packed,
        &q.taus,
        product.get_mut(q.first_row.., ..),
        false,
        for_each,
    );
    copy(product.as_ref(), result, for_each);
}
