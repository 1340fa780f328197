//! Cholesky's factorisation and its update, and solving with a triangular matrix.

use super::number::{Number, by_columns, copy};
use crate::{ForEach, share};
use faer::{
    Conj, MatMut, MatRef, Par, c64,
    dyn_stack::{MemBuffer, MemStack},
    linalg::{
        cholesky::llt::factor::{LltError, cholesky_in_place, cholesky_in_place_scratch},
        triangular_solve::{
            solve_lower_triangular_in_place_with_conj,
            solve_unit_lower_triangular_in_place_with_conj,
        },
    },
};

/// Right-hand sides that one thread takes: enough that reading the triangle again for them costs
/// little.
const SIDES: usize = 64;
/// Below this order, a solve is too quick to share out.
const SHARED_ORDER: usize = 64;

/// Returns `info`.
pub(super) fn cholesky<T: Number>(a: MatRef<T>, factor: MatMut<T>, lower: bool) -> usize {
    // If A = U^H U, then its transpose is U^T (U^T)^H.
    let (a, mut factor) = if lower {
        (a, factor)
    } else {
        (a.transpose(), factor.transpose_mut())
    };
    let (n, mut l) = (a.nrows(), by_columns(a));
    (0..n).for_each(|j| l[(j, j)] = T::of(a[(j, j)].widen().re));
    let mut scratch = MemBuffer::new(cholesky_in_place_scratch::<T>(
        n,
        Par::Seq,
        Default::default(),
    ));
    match cholesky_in_place(
        l.as_mut(),
        Default::default(),
        Par::Seq,
        MemStack::new(&mut scratch),
        Default::default(),
    ) {
        Ok(_) => {
            (0..n).for_each(|j| l.col_as_slice_mut(j)[..j].fill(T::of(0.0)));
            copy(l.as_ref(), factor);
            0
        }
        Err(LltError::NonPositivePivot { index }) => {
            factor.fill(T::narrow(c64::new(f64::NAN, f64::NAN)));
            index + 1
        }
    }
}

/// Replaces the upper triangular R, whose rows `factor` holds, with the factor of `R^H R + w w^H`.
///
/// That is the triangle of R with the row `w^H` below it. One rotation for each row of R moves that
/// row's share of it into R.
pub(super) fn update_cholesky<T: Number>(factor: &mut [T], w: &[T]) {
    let mut extra_row: Vec<T> = w.iter().map(|element| element.conjugate()).collect();
    for (step, row) in factor.chunks_mut(w.len()).enumerate() {
        let (diagonal, below) = (row[step].widen(), extra_row[step].widen());
        if below == c64::ZERO {
            continue;
        }
        let length = diagonal.norm().hypot(below.norm());
        let (cosine, sine) = (T::narrow(diagonal / length), T::narrow(below / length));
        for (x, y) in row[step..].iter_mut().zip(&mut extra_row[step..]) {
            (*x, *y) = (
                cosine.conjugate() * *x + sine.conjugate() * *y,
                cosine * *y - sine * *x,
            );
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Solve {
    pub left: bool,
    pub lower: bool,
    pub transpose: bool,
    pub conjugate: bool,
    pub unit: bool,
}

impl Solve {
    /// Replaces the right-hand sides with the solutions.
    pub(super) fn in_place<T: Number>(self, a: MatRef<T>, sides: MatMut<T>, for_each: ForEach) {
        // x A = b is A^T x^T = b^T, and an upper triangle read backwards is a lower one.
        let turned = self.transpose == self.left;
        let (mut a, mut sides) = (
            if turned { a.transpose() } else { a },
            if self.left {
                sides
            } else {
                sides.transpose_mut()
            },
        );
        if self.lower == turned {
            (a, sides) = (a.reverse_rows_and_cols(), sides.reverse_rows_mut());
        }
        let conjugate = if self.conjugate { Conj::Yes } else { Conj::No };
        let solve = |sides: MatMut<T>| match self.unit {
            true => solve_unit_lower_triangular_in_place_with_conj(a, conjugate, sides, Par::Seq),
            false => solve_lower_triangular_in_place_with_conj(a, conjugate, sides, Par::Seq),
        };
        if a.nrows() < SHARED_ORDER {
            return solve(sides);
        }
        let mut rest = Some(sides);
        let pieces = std::iter::from_fn(|| {
            let sides = rest.take().filter(|sides| sides.ncols() > 0)?;
            let count = SIDES.min(sides.ncols());
            let (piece, others) = sides.split_at_col_mut(count);
            rest = Some(others);
            Some(piece)
        });
        share(for_each, pieces, solve);
    }
}
