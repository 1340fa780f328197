//! QR by Householder reflectors, applied in blocks with faer's products.
//!
//! Programs see the reflectors themselves, so they must be LAPACK's: one for every column, and a
//! real diagonal. faer's own QR skips dependent columns and keeps complex diagonals.

use super::number::{
    self, Number, adjoint_product, by_columns, column_mut, copy, share_columns, share_rows,
    subtract_outer_product, subtract_product,
};
use super::reflector::{Reflector, make_reflector};
use super::vectors::{dot, subtract_multiple};
use crate::lanes::vectorized;
use crate::{ForEach, IN_ORDER};
use faer::{ColMut, Mat, MatMut, MatRef, reborrow::*};

/// Reflectors in a block: deep enough for products near their peak, while the panel's own work
/// stays small.
const BLOCK: usize = 32;
/// Each reflector of a panel reads the rest of it. A taller one would not stay in a core's cache,
/// and is itself factored in blocks.
const MAX_CACHED_ROWS: usize = 4096;
const NARROW_BLOCK: usize = 8;

pub(super) fn factor<T: Number>(a: MatRef<T>, qr: MatMut<T>, taus: &mut [T], for_each: ForEach) {
    let mut a = by_columns(a, for_each);
    factor_in_place(a.as_mut(), taus, for_each);
    copy(a.as_ref(), qr, for_each);
}

/// `a` is stored by columns.
pub(super) fn factor_in_place<T: Number>(a: MatMut<T>, taus: &mut [T], for_each: ForEach) {
    let block = if a.ncols() < 4 * BLOCK {
        BLOCK / 2
    } else {
        BLOCK
    };
    in_blocks(a, taus, block, for_each);
}

fn in_blocks<T: Number>(mut a: MatMut<T>, taus: &mut [T], block: usize, for_each: ForEach) {
    for (taus, first) in taus.chunks_mut(block).zip((0..).step_by(block)) {
        let rest = a.rb_mut().get_mut(first.., first..);
        let (mut panel, rest) = rest.split_at_col_mut(taus.len());
        if block > NARROW_BLOCK && panel.nrows() > MAX_CACHED_ROWS {
            in_blocks(panel.rb_mut(), taus, NARROW_BLOCK, for_each);
        } else {
            vectorized(
                #[inline(always)]
                || factor_panel(panel.rb_mut(), taus),
            );
        }
        reflect(panel.rb(), taus, rest, true, for_each);
    }
}

#[inline(always)]
fn factor_panel<T: Number>(mut panel: MatMut<T>, taus: &mut [T]) {
    for (step, tau) in taus.iter_mut().enumerate() {
        let (mut this, mut others) = panel.rb_mut().get_mut(step.., step..).split_at_col_mut(1);
        let v = column_mut(&mut this, 0);
        *tau = make_reflector(ColMut::from_slice_mut(v));
        if *tau == T::of(0.0) {
            continue;
        }
        let beta = std::mem::replace(&mut v[0], T::of(1.0));
        for at in 0..others.ncols() {
            let column = column_mut(&mut others, at);
            subtract_multiple(column, tau.conjugate() * dot(v, column), v);
        }
        v[0] = beta;
    }
}

/// The first columns of the product of the reflectors.
pub(super) fn product<T: Number>(qr: MatRef<T>, taus: &[T], q: MatMut<T>, for_each: ForEach) {
    if qr.ncols() <= BLOCK && taus.len() == qr.ncols() {
        return product_of_one_block(qr, taus, q, for_each);
    }
    let mut product = Mat::identity(qr.nrows(), qr.ncols());
    for (block, taus) in taus.chunks(BLOCK).enumerate().rev() {
        let first = block * BLOCK;
        reflect(
            qr.get(first.., first..first + taus.len()),
            taus,
            product.get_mut(first.., first..),
            false,
            for_each,
        );
    }
    copy(product.as_ref(), q, for_each);
}

/// With V's top square `S`, the first columns of `I - V F V^H` are `I - V (F S^H)`. That reads V where
/// it lies, and so takes no memory however tall it is.
fn product_of_one_block<T: Number>(qr: MatRef<T>, taus: &[T], q: MatMut<T>, for_each: ForEach) {
    let order = taus.len();
    let (packed, below) = qr.split_at_row(order);
    let mut square = Mat::identity(order, order);
    square.copy_from_strict_triangular_lower(packed);

    let [mut overlaps, mut in_square, mut factor] = [(); 3].map(|()| Mat::zeros(order, order));
    adjoint_product(overlaps.as_mut(), below, below);
    adjoint_product(in_square.as_mut(), square.as_ref(), square.as_ref());
    let f = block_factor(&(overlaps + in_square), taus);
    let f = MatRef::from_column_major_array(&f).get(..order, ..order);
    subtract_outer_product(factor.as_mut(), f, square.as_ref());

    let (mut top, rest) = q.split_at_row_mut(order);
    number::product(top.rb_mut(), square.as_ref(), factor.as_ref());
    (0..order).for_each(|at| top[(at, at)] += T::of(1.0));
    share_rows(for_each, rest, &|first, piece| {
        let rows = below.subrows(first, piece.nrows());
        number::product(piece, rows, factor.as_ref());
    });
}

/// Multiplies `c` by the product of the reflectors, or by its adjoint, from the left or from the
/// right.
pub(super) fn multiply<T: Number>(
    qr: MatRef<T>,
    taus: &[T],
    c: MatRef<T>,
    mut result: MatMut<T>,
    side: Side,
    for_each: ForEach,
) {
    // C Q = (Q^H C^H)^H
    let conjugate_if_right = |x: T| if side.left { x } else { x.conjugate() };
    let (c, adjoint) = if side.left {
        (c, side.adjoint)
    } else {
        (c.transpose(), !side.adjoint)
    };
    let mut target = Mat::from_fn(c.nrows(), c.ncols(), |i, j| conjugate_if_right(c[(i, j)]));
    apply(qr, taus, target.as_mut(), adjoint, for_each);
    if !side.left {
        result = result.transpose_mut();
    }
    for j in 0..target.ncols() {
        (0..target.nrows()).for_each(|i| result[(i, j)] = conjugate_if_right(target[(i, j)]));
    }
}

/// Multiplies `target` from the left by the product of the reflectors, or by its adjoint.
pub(super) fn apply<T: Number>(
    qr: MatRef<T>,
    taus: &[T],
    mut target: MatMut<T>,
    adjoint: bool,
    for_each: ForEach,
) {
    let mut blocks: Vec<_> = taus.chunks(BLOCK).zip((0..).step_by(BLOCK)).collect();
    if !adjoint {
        blocks.reverse();
    }
    for (taus, first) in blocks {
        let block = qr.get(first.., first..first + taus.len());
        reflect(
            block,
            taus,
            target.rb_mut().get_mut(first.., ..),
            adjoint,
            for_each,
        );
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
    copy(a.as_ref(), qr, IN_ORDER);
}

/// Multiplies `target` from the left by the product of the reflectors, `I - V F V^H`, or by its
/// adjoint.
fn reflect<T: Number>(
    packed: MatRef<T>,
    taus: &[T],
    target: MatMut<T>,
    adjoint: bool,
    for_each: ForEach,
) {
    let count = taus.len();
    if target.ncols() == 0 {
        return;
    }
    let mut v = by_columns(packed, for_each);
    for at in 0..count {
        v.col_as_slice_mut(at)[..at].fill(T::of(0.0));
        v[(at, at)] = T::of(1.0);
    }
    let mut overlaps = Mat::zeros(count, count);
    adjoint_product(overlaps.as_mut(), v.as_ref(), v.as_ref());
    let f = block_factor(&overlaps, taus);
    let f = MatRef::from_column_major_array(&f).get(..count, ..count);
    share_columns(for_each, target, 2 * count, &|_, piece| {
        let [mut along, mut scaled] = [(); 2].map(|()| Mat::zeros(count, piece.ncols()));
        adjoint_product(along.as_mut(), v.as_ref(), piece.rb());
        if adjoint {
            adjoint_product(scaled.as_mut(), f, along.as_ref());
        } else {
            number::product(scaled.as_mut(), f, along.as_ref());
        }
        subtract_product(piece, v.as_ref(), scaled.as_ref());
    });
}

/// The F of a block of reflectors, by columns, given `overlaps = V^H V`.
fn block_factor<T: Number>(overlaps: &Mat<T>, taus: &[T]) -> [[T; BLOCK]; BLOCK] {
    // F is upper triangular, and each reflector adds the column -tau F V^H v above its tau.
    let mut f = [[T::of(0.0); BLOCK]; BLOCK];
    vectorized(
        #[inline(always)]
        || {
            for (at, &tau) in taus.iter().enumerate() {
                let mut column = [T::of(0.0); BLOCK];
                for (earlier, &overlap) in f[..at].iter().zip(overlaps.col_as_slice(at)) {
                    subtract_multiple(&mut column, tau * overlap, earlier);
                }
                column[at] = tau;
                f[at] = column;
            }
        },
    );
    f
}
