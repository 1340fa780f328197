//! Eigenvalues of Hermitian matrices, and singular values.

use super::number::Number;
use faer::{
    Mat, MatMut, MatRef, Par,
    diag::Diag,
    dyn_stack::{MemBuffer, MemStack},
    linalg::{evd, svd},
};

/// Says whether it succeeded.
pub(super) fn eigh<T: Number>(a: MatRef<T>, lower: bool, values: &mut [T::Part], vectors: Option<MatMut<T>>) -> bool {
    let n = a.nrows();
    let mut triangle = Mat::from_fn(n, n, |i, j| match i.cmp(&j) {
        std::cmp::Ordering::Less => T::of(0.0),
        std::cmp::Ordering::Equal => T::of(a[(i, i)].widen().re),
        _ if lower => a[(i, j)],
        _ => T::narrow(a[(j, i)].widen().conj()),
    });
    let Some(scale) = normalize(&mut triangle) else { return false };
    let (mut diagonal, mut basis) = (Diag::zeros(n), vectors.as_ref().map(|_| Mat::zeros(n, n)));
    let wanted = if vectors.is_some() { evd::ComputeEigenvectors::Yes } else { evd::ComputeEigenvectors::No };
    let mut scratch = MemBuffer::new(evd::self_adjoint_evd_scratch::<T>(n, wanted, Par::Seq, Default::default()));
    let (stack, u) = (MemStack::new(&mut scratch), basis.as_mut().map(Mat::as_mut));
    let outcome = evd::self_adjoint_evd(triangle.as_ref(), diagonal.as_mut(), u, Par::Seq, stack, Default::default());
    vectors.zip(basis).into_iter().for_each(|(mut vectors, basis)| vectors.copy_from(basis.as_ref()));
    restore(&diagonal, scale, values);
    outcome.is_ok()
}

/// Says whether it succeeded. `factors` are U and the adjoint of V, full or thin.
pub(super) fn svd<T: Number>(a: MatRef<T>, values: &mut [T::Part], factors: Option<(MatMut<T>, MatMut<T>)>) -> bool {
    let identity = |rows, columns| Mat::<T>::identity(rows, columns);
    let mut bases = factors.as_ref().map(|(u, vh)| (identity(u.nrows(), u.ncols()), identity(vh.ncols(), vh.nrows())));
    let mut scaled = a.to_owned();
    let Some(scale) = normalize(&mut scaled) else { return false };
    if !values.is_empty() {
        let wanted = match &bases {
            None => svd::ComputeSvdVectors::No,
            Some((u, v)) if u.ncols() == v.ncols() => svd::ComputeSvdVectors::Thin,
            Some(_) => svd::ComputeSvdVectors::Full,
        };
        let size = svd::svd_scratch::<T>(a.nrows(), a.ncols(), wanted, wanted, Par::Seq, Default::default());
        let (mut diagonal, mut scratch) = (Diag::zeros(values.len()), MemBuffer::new(size));
        let (stack, (u, v)) =
            (MemStack::new(&mut scratch), bases.as_mut().map(|(u, v)| (u.as_mut(), v.as_mut())).unzip());
        if svd::svd(scaled.as_ref(), diagonal.as_mut(), u, v, Par::Seq, stack, Default::default()).is_err() {
            return false;
        }
        restore(&diagonal, scale, values);
    }
    if let Some(((mut u, mut vh), (left, right))) = factors.zip(bases) {
        u.copy_from(left.as_ref());
        vh.copy_from(right.adjoint());
    }
    true
}

/// Divides by a power of two near the largest element, so that no square overflows or vanishes, and returns it. `None`
/// if an element is not finite.
fn normalize<T: Number>(a: &mut Mat<T>) -> Option<f64> {
    let mut parts = (0..a.ncols()).flat_map(|j| a.col_as_slice(j)).flat_map(|x| [x.widen().re, x.widen().im]);
    let largest =
        parts.try_fold(f64::MIN_POSITIVE, |largest, part| part.is_finite().then(|| largest.max(part.abs())))?;
    let scale = f64::from_bits(largest.to_bits() >> 52 << 52);
    (0..a.ncols()).for_each(|j| a.col_as_slice_mut(j).iter_mut().for_each(|x| *x = T::narrow(x.widen() / scale)));
    Some(scale)
}

fn restore<T: Number>(diagonal: &Diag<T>, scale: f64, values: &mut [T::Part]) {
    for (value, element) in values.iter_mut().zip(diagonal.column_vector().iter()) {
        *value = Number::of(element.widen().re * scale);
    }
}
