//! Singular values of a real matrix with very many rows, by blocks of them.
//!
//! Each block is factored by itself, on any thread and within its cache: `A_i = Q_i R_i`. The
//! triangles `R_i`, one under another, have the singular values and the right vectors of the whole
//! matrix, and far fewer rows. Each `Q_i` then turns its rows of their left vectors into the matrix's.
//! No sum is longer than a block, so single precision keeps its digits.

use super::condense::Work;
use super::number::Real;
use super::real_spectral::{self, expand};
use crate::{ForEach, IN_ORDER, share};
use faer::{Mat, MatMut, MatRef};

/// A block of so many rows stays in a core's cache, and its running sums are short.
const BLOCK_ROWS: usize = 512;
/// A block is at least so many times as tall as its triangle, or the triangles would be much of the work.
const LEAST_ASPECT: usize = 8;

/// Whether [`svd`] takes a matrix with so many columns: it must have two blocks.
pub(super) fn has_blocks(columns: usize) -> bool {
    2 * LEAST_ASPECT * columns <= real_spectral::MAX_SIDE
}

/// As [`real_spectral::svd`], for a matrix that is taller than its limit and [has blocks](has_blocks).
/// `u` is thin.
pub(super) fn svd<R: Real>(
    a: MatRef<R>,
    values: &mut [R],
    u: Option<MatMut<R>>,
    v: Option<MatMut<R>>,
    for_each: ForEach,
) -> Option<()> {
    let (rows, columns) = a.shape();
    let blocks = rows / BLOCK_ROWS.max(LEAST_ASPECT * columns);
    let first_row = |block: usize| block * (rows / blocks) + block.min(rows % blocks);

    let mut factors: Vec<_> = (0..blocks).map(|_| None).collect();
    let wants_u = u.is_some();
    share(for_each, factors.iter_mut().enumerate(), |(block, slot)| {
        let part = a.get(first_row(block)..first_row(block + 1), ..);
        *slot = Work::general(part, IN_ORDER).map(|work| {
            let scale = work.scale;
            let (triangle, q) = work.triangularize(IN_ORDER);
            (triangle, scale, wants_u.then_some(q))
        });
    });
    let factors: Vec<_> = factors.into_iter().collect::<Option<_>>()?;

    // Each block was divided by a power of two of its own.
    let scale = (factors.iter().map(|&(_, scale, _)| scale)).fold(R::zero(), R::max);
    let triangles = Mat::from_fn(blocks * columns, columns, |row, column| {
        let (triangle, own_scale, _) = &factors[row / columns];
        triangle[(row % columns, column)] * (*own_scale / scale)
    });
    let mut inner = wants_u.then(|| Mat::zeros(triangles.nrows(), columns));
    let inner_u = inner.as_mut().map(Mat::as_mut);
    real_spectral::svd(triangles.as_ref(), values, inner_u, v, for_each)?;
    values.iter_mut().for_each(|value| *value *= scale);

    if let Some((mut rest, inner)) = u.zip(inner) {
        let mut pieces = Vec::new();
        for (block, q) in factors.into_iter().filter_map(|(_, _, q)| q).enumerate() {
            let piece;
            (piece, rest) = rest.split_at_row_mut(first_row(block + 1) - first_row(block));
            pieces.push((q, inner.subrows(block * columns, columns), piece));
        }
        share(for_each, pieces.into_iter(), |(q, corner, piece)| {
            expand(&q, corner, piece, IN_ORDER)
        });
    }
    Some(())
}
