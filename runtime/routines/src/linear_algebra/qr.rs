//! QR by Householder reflectors, applied in blocks with faer's products.
//!
//! Programs see the reflectors themselves, so they must be LAPACK's: one for every column, and a real diagonal. faer's
//! own QR skips dependent columns and keeps complex diagonals.

use super::number::{Number, adjoint_product, by_columns, copy, subtract_product};
use faer::{ColMut, Mat, MatMut, MatRef, c64, reborrow::*};

/// Reflectors in a block: deep enough for products near their peak, while the panel's own work stays small.
const BLOCK: usize = 32;

pub(super) fn factor<T: Number>(a: MatRef<T>, qr: MatMut<T>, taus: &mut [T]) {
    let mut a = by_columns(a);
    for (taus, first) in taus.chunks_mut(BLOCK).zip((0..).step_by(BLOCK)) {
        let (mut panel, rest) = a.get_mut(first.., first..).split_at_col_mut(taus.len());
        for column in 0..taus.len() {
            let (mut this, others) = panel.rb_mut().get_mut(column.., column..).split_at_col_mut(1);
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
        reflect(qr.get(first.., first..first + taus.len()), taus, product.get_mut(first.., first..), false);
    }
    copy(product.as_ref(), q);
}

/// Replaces `x` with `beta` and then `v` without its leading one, where `(I - tau v v^H)^H x = [beta, 0, ...]`.
fn make_reflector<T: Number>(mut x: ColMut<T>) -> T {
    let (head, tail) = (x[0].widen(), x.rb().get(1..).norm_l2().widen().re);
    if tail == 0.0 && head.im == 0.0 {
        return T::of(0.0);
    }
    // With the sign opposite to the head's, their difference does not cancel.
    let beta = -head.norm().hypot(tail).copysign(head.re);
    let divisor = T::narrow(head - beta);
    x.rb_mut().iter_mut().for_each(|element| *element = element.divide(divisor));
    x[0] = T::of(beta);
    T::narrow((beta - head) / beta)
}

/// Multiplies `target` from the left by the product of the reflectors, `I - V F V^H`, or by its adjoint.
fn reflect<T: Number>(packed: MatRef<T>, taus: &[T], target: MatMut<T>, adjoint: bool) {
    let count = taus.len();
    if target.ncols() == 0 {
        return;
    }
    let v = Mat::from_fn(packed.nrows(), count, |i, j| if i > j { packed[(i, j)] } else { T::of(f64::from(i == j)) });
    let mut overlaps = Mat::zeros(count, count);
    adjoint_product(overlaps.as_mut(), v.as_ref(), v.as_ref());
    // F is upper triangular, and each reflector adds the column -tau F V^H v above its tau.
    let mut f = vec![c64::ZERO; count * count];
    for (j, tau) in taus.iter().enumerate() {
        for i in 0..j {
            f[i * count + j] = -tau.widen() * (i..j).map(|k| f[i * count + k] * overlaps[(k, j)].widen()).sum::<c64>();
        }
        f[j * count + j] = tau.widen();
    }
    let f =
        Mat::from_fn(count, count, |i, j| T::narrow(if adjoint { f[i * count + j] } else { f[j * count + i].conj() }));
    let [mut along, mut scaled] = [(); 2].map(|()| Mat::zeros(count, target.ncols()));
    adjoint_product(along.as_mut(), v.as_ref(), target.rb());
    adjoint_product(scaled.as_mut(), f.as_ref(), along.as_ref());
    subtract_product(target, v.as_ref(), scaled.as_ref());
}
