//! The four types of matrix elements, and the few operations on matrices of them that the
//! factorisations share.

use bytemuck::Pod;
use faer::{
    Accum, Conj, Mat, MatMut, MatRef, Par, c32, c64,
    linalg::matmul::matmul_with_conj,
    reborrow::*,
    traits::{ComplexField, RealField},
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
    type Part: Number<Part = Self::Part> + RealField;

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

    fn of(value: f64) -> Self {
        Self::narrow(value.into())
    }

    fn conjugate(self) -> Self;

    /// `|re| + |im|`, which is within a factor of two of the modulus and needs no root.
    fn magnitude(self) -> f64 {
        self.widen().l1_norm()
    }
}

macro_rules! numbers {
    ($real:ty, $complex:ty) => {
        impl Number for $real {
            type Part = $real;
            type Complex = $complex;
            type Double = f64;

            const IS_COMPLEX: bool = false;

            fn conjugate(self) -> Self {
                self
            }

            fn widen(self) -> c64 {
                c64::new(self.into(), 0.0)
            }

            fn narrow(value: c64) -> Self {
                value.re as Self
            }

            fn divide(self, divisor: Self) -> Self {
                self / divisor
            }
        }

        impl Number for $complex {
            type Part = $real;
            type Complex = $complex;
            type Double = c64;

            const IS_COMPLEX: bool = true;

            fn conjugate(self) -> Self {
                Self::new(self.re, -self.im)
            }

            fn widen(self) -> c64 {
                c64::new(self.re.into(), self.im.into())
            }

            fn narrow(value: c64) -> Self {
                Self::new(value.re as $real, value.im as $real)
            }

            fn divide(self, divisor: Self) -> Self {
                let scale = divisor.re.abs().max(divisor.im.abs());
                self.unscale(scale) / divisor.unscale(scale)
            }
        }
    };
}

numbers!(f32, c32);
numbers!(f64, c64);

/// A copy in the order that faer is fastest in.
pub(super) fn by_columns<T: Number>(from: MatRef<T>) -> Mat<T> {
    let mut to = Mat::zeros(from.nrows(), from.ncols());
    copy(from, to.as_mut());
    to
}

/// Each matrix is contiguous along its rows or its columns.
pub(super) fn copy<T: Number>(from: MatRef<T>, to: MatMut<T>) {
    // A change of order goes through a square, so that it uses each cache line whole and once,
    // whatever the strides.
    const SIDE: usize = 16;
    let (from, to) = if to.row_stride() == 1 {
        (from, to)
    } else {
        (from.transpose(), to.transpose_mut())
    };
    let mut to = to.try_as_col_major_mut().expect("one of its strides is 1");
    let Some(from) = from.try_as_row_major() else {
        return to.copy_from(from);
    };
    let (mut square, (rows, columns)) = ([[T::zeroed(); SIDE]; SIDE], from.shape());
    let spans = |count: usize| {
        (0..count)
            .step_by(SIDE)
            .map(move |first| first..count.min(first + SIDE))
    };
    for (across, down) in
        spans(columns).flat_map(|across| spans(rows).map(move |down| (across.clone(), down)))
    {
        for (line, row) in square.iter_mut().zip(down.clone()) {
            line[..across.len()].copy_from_slice(&from.row(row).as_slice()[across.clone()]);
        }
        for (position, column) in (0..SIDE).zip(across) {
            let column = &mut to.rb_mut().col_mut(column).as_slice_mut()[down.clone()];
            column
                .iter_mut()
                .zip(&square)
                .for_each(|(element, line)| *element = line[position]);
        }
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
