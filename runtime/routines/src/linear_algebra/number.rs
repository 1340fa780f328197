//! The four types of matrix elements, and the few operations on matrices of them that the
//! factorisations share.

use crate::{ForEach, share};
use bytemuck::Pod;
use faer::{
    Accum, Conj, Mat, MatMut, MatRef, Par, c32, c64,
    linalg::matmul::matmul_with_conj,
    reborrow::*,
    traits::{ComplexField, RealField, num_traits::Float},
};
use std::ops::{Add, Mul, Sub};

pub(super) trait Number:
    ComplexField<Real = Self::Part>
    + Pod
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + PartialEq
{
    type Part: Number<Part = Self::Part> + RealField + Real;

    /// The type of the same kind in double precision.
    type Double: Number;

    /// The complex type of the same precision.
    type Complex: Number;

    const IS_COMPLEX: bool;

    /// Scalars are worked out in this type, whatever the matrix holds.
    fn widen(self) -> c64;

    /// A real type drops the imaginary part.
    fn narrow(value: c64) -> Self;

    /// No square is formed, which could overflow.
    fn divide(self, divisor: Self) -> Self;

    #[inline]
    fn of(value: f64) -> Self {
        Self::narrow(value.into())
    }

    fn conjugate(self) -> Self;

    /// `|re| + |im|`, which is within a factor of two of the modulus and needs no root.
    #[inline]
    fn magnitude(self) -> f64 {
        self.widen().l1_norm()
    }
}

pub(super) trait Real: Number + Float + Default {
    /// The float that has so many others below it, counting NaNs and both zeros.
    fn of_rank(rank: u64) -> Self;

    /// The largest power of two that is not above a positive, normal number.
    fn leading_power(self) -> Self;
}

macro_rules! numbers {
    ($real:ty, $complex:ty, $bits:ty) => {
        impl Real for $real {
            #[inline]
            fn of_rank(rank: u64) -> Self {
                let (rank, sign) = (rank as $bits, <$real>::to_bits(-0.0));
                Self::from_bits(if rank < sign { !rank } else { rank - sign })
            }

            #[inline]
            fn leading_power(self) -> Self {
                Self::from_bits(self.to_bits() & Self::INFINITY.to_bits())
            }
        }

        impl Number for $real {
            type Part = $real;
            type Complex = $complex;
            type Double = f64;

            const IS_COMPLEX: bool = false;

            #[inline]
            fn conjugate(self) -> Self {
                self
            }

            #[inline]
            fn widen(self) -> c64 {
                c64::new(self.into(), 0.0)
            }

            #[inline]
            fn narrow(value: c64) -> Self {
                value.re as Self
            }

            #[inline]
            fn divide(self, divisor: Self) -> Self {
                self / divisor
            }
        }

        impl Number for $complex {
            type Part = $real;
            type Complex = $complex;
            type Double = c64;

            const IS_COMPLEX: bool = true;

            #[inline]
            fn conjugate(self) -> Self {
                Self::new(self.re, -self.im)
            }

            #[inline]
            fn widen(self) -> c64 {
                c64::new(self.re.into(), self.im.into())
            }

            #[inline]
            fn narrow(value: c64) -> Self {
                Self::new(value.re as $real, value.im as $real)
            }

            #[inline]
            fn divide(self, divisor: Self) -> Self {
                let scale = divisor.re.abs().max(divisor.im.abs());
                self.unscale(scale) / divisor.unscale(scale)
            }
        }
    };
}

numbers!(f32, c32, u32);
numbers!(f64, c64, u64);

/// The columns that one thread takes: enough that reading another matrix again for them costs
/// little.
const PIECE_COLUMNS: usize = 64;
/// A matrix with fewer rows gives each thread as many more columns.
const MIN_PIECE_ROWS: usize = 32;
/// The elements of a narrow matrix that one thread takes.
const PIECE_ELEMENTS: usize = 16 << 10;
/// Fewer multiplications in all are too quick to share out.
const MIN_SHARED_WORK: usize = 1 << 19;
/// To copy an element takes as long as so many multiplications in a product.
const COPY_WORK: usize = 32;

/// Runs `work` on pieces of the columns of `matrix`, with the position of each. It takes about
/// `depth` multiplications for an element.
pub(super) fn share_columns<T: Number>(
    for_each: ForEach,
    matrix: MatMut<T>,
    depth: usize,
    work: &(dyn Fn(usize, MatMut<T>) + Sync),
) {
    let (rows, columns) = matrix.shape();
    if (rows * columns).saturating_mul(depth) < MIN_SHARED_WORK {
        return work(0, matrix);
    }
    let width = if columns < 4 * PIECE_COLUMNS {
        PIECE_COLUMNS / 2
    } else {
        PIECE_COLUMNS
    };
    let width = width * MIN_PIECE_ROWS.div_ceil(rows);
    share(for_each, column_pieces(matrix, width), |(first, piece)| {
        work(first, piece)
    });
}

/// The same on pieces of the rows, for a matrix with too few columns to share.
pub(super) fn share_rows<T: Number>(
    for_each: ForEach,
    matrix: MatMut<T>,
    work: &(dyn Fn(usize, MatMut<T>) + Sync),
) {
    let height = PIECE_ELEMENTS.div_ceil(matrix.ncols().max(1));
    let pieces = column_pieces(matrix.transpose_mut(), height);
    share(for_each, pieces, |(first, piece)| {
        work(first, piece.transpose_mut())
    });
}

/// Each run of `width` columns, after the position of its first.
pub(super) fn column_pieces<T>(
    matrix: MatMut<T>,
    width: usize,
) -> impl Iterator<Item = (usize, MatMut<T>)> {
    let (columns, mut rest) = (matrix.ncols(), Some(matrix));
    (0..columns).step_by(width).filter_map(move |first| {
        let (piece, others) = rest.take()?.split_at_col_mut(width.min(columns - first));
        rest = Some(others);
        Some((first, piece))
    })
}

/// Of a matrix whose columns are contiguous.
#[inline]
pub(super) fn column<T>(matrix: MatRef<'_, T>, at: usize) -> &[T] {
    let column = matrix.col(at).try_as_col_major();
    column.expect("it is stored by columns").as_slice()
}

#[inline]
pub(super) fn column_mut<'a, T>(matrix: &'a mut MatMut<T>, at: usize) -> &'a mut [T] {
    let column = matrix.rb_mut().col_mut(at).try_as_col_major_mut();
    column.expect("it is stored by columns").as_slice_mut()
}

/// A copy in the order that faer is fastest in.
pub(super) fn by_columns<T: Number>(from: MatRef<T>, for_each: ForEach) -> Mat<T> {
    let mut to = Mat::zeros(from.nrows(), from.ncols());
    copy(from, to.as_mut(), for_each);
    to
}

/// `to` is contiguous along its rows or its columns.
pub(super) fn copy<T: Number>(from: MatRef<T>, to: MatMut<T>, for_each: ForEach) {
    let (from, to) = if to.row_stride() == 1 {
        (from, to)
    } else {
        (from.transpose(), to.transpose_mut())
    };
    if to.ncols() <= PIECE_COLUMNS {
        return share_rows(for_each, to, &|first, to| {
            copy_to_columns(from.subrows(first, to.nrows()), to)
        });
    }
    share_columns(for_each, to, COPY_WORK, &|first, to| {
        copy_to_columns(from.subcols(first, to.ncols()), to)
    });
}

fn copy_to_columns<T: Number>(from: MatRef<T>, mut to: MatMut<T>) {
    // A change of order goes in strips of rows, so that it uses each cache line whole and once.
    const STRIP: usize = 16;
    let Some(by_rows) = from.try_as_row_major().filter(|_| from.row_stride() != 1) else {
        return to.copy_from(from);
    };
    let (rows, columns) = from.shape();
    let in_strips = rows - rows % STRIP;
    for first in (0..columns).step_by(PIECE_COLUMNS) {
        let width = PIECE_COLUMNS.min(columns - first);
        for top in (0..in_strips).step_by(STRIP) {
            let mut strip = [&[][..]; STRIP];
            for (at, row) in strip.iter_mut().enumerate() {
                *row = &by_rows.row(top + at).as_slice()[first..][..width];
            }
            for at in 0..width {
                let part = &mut column_mut(&mut to, first + at)[top..][..STRIP];
                for (element, row) in part.iter_mut().zip(&strip) {
                    *element = row[at];
                }
            }
        }
    }
    // The last rows go one by one, since they may be all that a very wide matrix has.
    for row in in_strips..rows {
        let places = to.rb_mut().row_mut(row).iter_mut();
        places
            .zip(by_rows.row(row).as_slice())
            .for_each(|(place, &element)| *place = element);
    }
}

/// `to -= left * right`
pub(super) fn subtract_product<T: Number>(to: MatMut<T>, left: MatRef<T>, right: MatRef<T>) {
    matmul_with_conj(
        to,
        Accum::Add,
        left,
        Conj::No,
        right,
        Conj::No,
        T::of(-1.0),
        Par::Seq,
    );
}

/// `to = left * right`
pub(super) fn product<T: Number>(to: MatMut<T>, left: MatRef<T>, right: MatRef<T>) {
    matmul_with_conj(
        to,
        Accum::Replace,
        left,
        Conj::No,
        right,
        Conj::No,
        T::of(1.0),
        Par::Seq,
    );
}

/// `to -= left * right^H`
pub(super) fn subtract_outer_product<T: Number>(to: MatMut<T>, left: MatRef<T>, right: MatRef<T>) {
    matmul_with_conj(
        to,
        Accum::Add,
        left,
        Conj::No,
        right.transpose(),
        Conj::Yes,
        T::of(-1.0),
        Par::Seq,
    );
}

/// `to = left^H * right`
pub(super) fn adjoint_product<T: Number>(to: MatMut<T>, left: MatRef<T>, right: MatRef<T>) {
    matmul_with_conj(
        to,
        Accum::Replace,
        left.transpose(),
        Conj::Yes,
        right,
        Conj::No,
        T::of(1.0),
        Par::Seq,
    );
}
