//! QR by Householder reflectors, applied in blocks with faer's products.
//!
//! Programs see the reflectors themselves, so they must be LAPACK's: one for every column, and a
//! real diagonal. faer's own QR skips dependent columns and keeps complex diagonals.

use super::number::{Number, adjoint_product, by_columns, copy, subtract_product};
use super::reflector::{Reflector, make_reflector};
use faer::{Mat, MatMut, MatRef, c64, reborrow::*};

/// Reflectors in a block: deep enough for products near their peak, while the panel's own work
/// stays small.
const BLOCK: usize = 32;

pub(super) fn factor<T: Number>(a: MatRef<T>, qr: MatMut<T>, taus: &mut [T]) {
    let mut a = by_columns(a);
    for (taus, first) in taus.chunks_mut(BLOCK).zip((0..).step_by(BLOCK)) {
        let (mut panel, rest) = a.get_mut(first.., first..).split_at_col_mut(taus.len());
        for column in 0..taus.len() {
            let (mut this, others) = panel
                .rb_mut()
                .get_mut(column.., column..)
                .split_at_col_mut(1);
            taus[column] = make_reflector(this.rb_mut().col_mut(0));
            reflect(this.rb(), &taus[column..=column], others, true);
        }
        reflect(panel.rb(), taus, rest, true);
    }
    copy(a.as_ref(), qr);
}

/// The first columns of the product of the reflectors.
pub(super) fn product<T: Number>(qr: MatRef<T>, taus: &[T], q: MatMut<T>) {
    let mut product = Mat::identity(qr.nrows(), qr.ncols());
    for (block, taus) in taus.chunks(BLOCK).enumerate().rev() {
        let first = block * BLOCK;
        reflect(
            qr.get(first.., first..first + taus.len()),
            taus,
            product.get_mut(first.., first..),
            false,
        );
    }
    copy(product.as_ref(), q);
}

/// Multiplies `c` by the product of the reflectors, or by its adjoint, from the left or from the
/// right.
pub(super) fn multiply<T: Number>(
    qr: MatRef<T>,
    taus: &[T],
    c: MatRef<T>,
    mut result: MatMut<T>,
    side: Side,
) {
    // C Q = (Q^H C^H)^H
    let conjugate_if_right = |x: T| if side.left { x } else { x.conjugate() };
    let (c, adjoint) = if side.left {
        (c, side.adjoint)
    } else {
        (c.transpose(), !side.adjoint)
    };
    let mut target = Mat::from_fn(c.nrows(), c.ncols(), |i, j| conjugate_if_right(c[(i, j)]));
    let mut blocks: Vec<_> = taus.chunks(BLOCK).zip((0..).step_by(BLOCK)).collect();
    if !adjoint {
        blocks.reverse();
    }
    for (taus, first) in blocks {
        reflect(
            qr.get(first.., first..first + taus.len()),
            taus,
            target.get_mut(first.., ..),
            adjoint,
        );
    }
    if !side.left {
        result = result.transpose_mut();
    }
    for j in 0..target.ncols() {
        (0..target.nrows()).for_each(|i| result[(i, j)] = conjugate_if_right(target[(i, j)]));
    }
}

/// Where Q stands in a product, and whether as its adjoint.
#[derive(Clone, Copy)]
pub(crate) struct Side {
    pub left: bool,
    pub adjoint: bool,
}

/// QR of the columns in another order: first those that `leading` marks, and then at each step the
/// column of which the most is left. `order` gets their positions in `a`, counted from 1.
pub(super) fn factor_pivoted<T: Number>(
    a: MatRef<T>,
    leading: &[i32],
    qr: MatMut<T>,
    order: &mut [i32],
    taus: &mut [T],
) {
    order
        .iter_mut()
        .zip(1..)
        .for_each(|(slot, position)| *slot = position);
    let mut fixed = 0;
    for column in (0..leading.len()).filter(|&column| leading[column] != 0) {
        order.swap(fixed, column);
        fixed += 1;
    }
    if taus.is_empty() {
        return;
    }
    let mut a = Mat::from_fn(a.nrows(), a.ncols(), |i, j| a[(i, order[j] as usize - 1)]);
    for (step, tau) in taus.iter_mut().enumerate() {
        if step >= fixed {
            // Norms that are updated from step to step lose their digits as a column shrinks, so
            // these are fresh.
            let norms = (step..a.ncols())
                .map(|column| (column, a.col(column).get(step..).norm_l2().widen().re));
            let (longest, _) = norms.fold(
                (step, -1.0),
                |best, next| if next.1 > best.1 { next } else { best },
            );
            order.swap(step, longest);
            for row in 0..a.nrows() {
                (a[(row, step)], a[(row, longest)]) = (a[(row, longest)], a[(row, step)]);
            }
        }
        let reflector = Reflector::annihilating(a.col_mut(step).get_mut(step..));
        reflector.apply_adjoint_on_left(a.get_mut(step.., step + 1..));
        *tau = reflector.tau;
    }
    copy(a.as_ref(), qr);
}

/// Multiplies `target` from the left by the product of the reflectors, `I - V F V^H`, or by its
/// adjoint.
fn reflect<T: Number>(packed: MatRef<T>, taus: &[T], target: MatMut<T>, adjoint: bool) {
    let count = taus.len();
    if target.ncols() == 0 {
        return;
    }
    let v = Mat::from_fn(packed.nrows(), count, |i, j| {
        if i > j {
            packed[(i, j)]
        } else {
            T::of(f64::from(i == j))
        }
    });
    let mut overlaps = Mat::zeros(count, count);
    adjoint_product(overlaps.as_mut(), v.as_ref(), v.as_ref());
    // F is upper triangular, and each reflector adds the column -tau F V^H v above its tau.
    let mut f = vec![c64::ZERO; count * count];
    for (j, tau) in taus.iter().enumerate() {
        for i in 0..j {
            f[i * count + j] = -tau.widen()
                * (i..j)
                    .map(|k| f[i * count + k] * overlaps[(k, j)].widen())
                    .sum::<c64>();
        }
        f[j * count + j] = tau.widen();
    }
    let f = Mat::from_fn(count, count, |i, j| {
        T::narrow(if adjoint {
            f[i * count + j]
        } else {
            f[j * count + i].conj()
        })
    });
    let [mut along, mut scaled] = [(); 2].map(|()| Mat::zeros(count, target.ncols()));
    adjoint_product(along.as_mut(), v.as_ref(), target.rb());
    adjoint_product(scaled.as_mut(), f.as_ref(), along.as_ref());
    subtract_product(target, v.as_ref(), scaled.as_ref());
}
