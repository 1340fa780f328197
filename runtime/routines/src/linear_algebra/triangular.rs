//! Cholesky's factorisation, and solving with a triangular matrix.

use super::number::Number;
use crate::{ForEach, share};
use faer::{
    Conj, MatMut, MatRef, Par, c64,
    dyn_stack::{MemBuffer, MemStack},
    linalg::{
        cholesky::llt::factor::{LltError, cholesky_in_place, cholesky_in_place_scratch},
        triangular_solve::{solve_lower_triangular_in_place_with_conj, solve_unit_lower_triangular_in_place_with_conj},
    },
    reborrow::*,
};

/// Right-hand sides that one thread takes: enough that reading the triangle again for them costs little.
const SIDES: usize = 64;
/// Below this order, a solve is too quick to share out.
const SHARED_ORDER: usize = 64;

/// Returns `info`.
pub(super) fn cholesky<T: Number>(a: MatRef<T>, mut factor: MatMut<T>, lower: bool) -> usize {
    let n = a.nrows();
    factor.copy_from(a);
    for row in 0..n {
        factor.rb_mut().row_mut(row).get_mut(if lower { row + 1..n } else { 0..row }).fill(T::of(0.0));
        factor[(row, row)] = T::of(a[(row, row)].widen().re);
    }
    // If A = U^H U, then its transpose is U^T (U^T)^H.
    let triangle = if lower { factor.rb_mut() } else { factor.rb_mut().transpose_mut() };
    let mut scratch = MemBuffer::new(cholesky_in_place_scratch::<T>(n, Par::Seq, Default::default()));
    match cholesky_in_place(triangle, Default::default(), Par::Seq, MemStack::new(&mut scratch), Default::default()) {
        Ok(_) => 0,
        Err(LltError::NonPositivePivot { index }) => {
            factor.fill(T::narrow(c64::new(f64::NAN, f64::NAN)));
            index + 1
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
        let (mut a, mut sides) =
            (if turned { a.transpose() } else { a }, if self.left { sides } else { sides.transpose_mut() });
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
