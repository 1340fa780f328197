//! Matrices that are large enough to be shared between threads. A product of factors is checked on
//! one vector, which takes far less time than forming it.

use crate::linear_algebra::{NAN, ZERO, definite, matrix};
use crate::{Array, assert_near, call};
use std::f64::consts::PI;
use tenon_module::ElementType::{self, *};

#[test]
fn shared_factorisations_reproduce_the_matrix() {
    for (element, n) in [(F32, 270), (ComplexF64, 140)] {
        let (a, x) = (definite(element, n), Array::random(element, &[n, 1]));
        let cholesky = |a: &Array| {
            call(
                "cholesky",
                &[1],
                &[&a.triangle(true, NAN)],
                &[(element, &[n, n]), (I32, &[])],
            )
            .unwrap()
        };
        let l = cholesky(&a).remove(0);
        (&l * &(&l.adjoint() * &x)).assert_is(&(&a * &x));
        let spoilt = a.map(|i, j, value| if i == j && i == n - 3 { -value } else { value });
        assert_eq!(cholesky(&spoilt)[1].values, [((n - 2) as f64).into()]);

        let a = Array::random(element, &[n, n]);
        let solved = call(
            "triangular_solve",
            &[1, 1, 0, 0],
            &[&l, &a],
            &[(element, &[n, n])],
        )
        .unwrap();
        (&l * &(&solved[0] * &x)).assert_is(&(&a * &x));

        let out = call(
            "lu",
            &[],
            &[&a],
            &[(element, &[n, n]), (I32, &[n]), (I32, &[])],
        )
        .unwrap();
        let mut expected = &a * &x;
        for (row, pivot) in out[1].values.iter().enumerate() {
            expected.values.swap(row, pivot.re as usize - 1);
        }
        let l = out[0].map(|i, j, value| {
            if i > j {
                value
            } else {
                f64::from(i == j).into()
            }
        });
        (&l * &(&out[0].triangle(false, ZERO) * &x)).assert_is(&expected);
    }
    for (m, n) in [(200, 200), (4200, 20), (9001, 3)] {
        let (a, x) = (Array::random(F32, &[m, n]), Array::random(F32, &[n, 1]));
        let out = call("qr", &[], &[&a], &[(F32, &[m, n]), (F32, &[n])]).unwrap();
        let q = call(
            "householder_product",
            &[],
            &[&out[0], &out[1]],
            &[(F32, &[m, n])],
        )
        .unwrap();
        (&q[0] * &(&out[0].triangle(false, ZERO) * &x)).assert_is(&(&a * &x));
    }
}

/// What is left of the matrix shrinks by a rounding at each step, and passes through the subnormals.
#[test]
fn qr_of_low_rank_has_an_orthonormal_q() {
    for element in [F32, F64, ComplexF32] {
        let (m, n) = (110, 50);
        let a = matrix(element, m, n, |i, j| ((i % 3 + j % 2) as f64).into());
        let out = call("qr", &[], &[&a], &[(element, &[m, n]), (element, &[n])]).unwrap();
        let q = call(
            "householder_product",
            &[],
            &[&out[0], &out[1]],
            &[(element, &[m, n])],
        )
        .unwrap();
        q[0].assert_orthonormal();
    }
}

fn eigenvalues(a: &Array) -> Array {
    let results: [(_, &[u64]); 3] = [(a.element, &[0, 0]), (a.element, &a.shape[..1]), (I32, &[])];
    call("eigh", &[1, 0], &[a], &results).unwrap().remove(1)
}

fn singular_values(a: &Array) -> Array {
    let (element, k) = (a.element, a.shape[0].min(a.shape[1]));
    let results: [(_, &[u64]); 4] = [
        (element, &[k]),
        (element, &[0, 0]),
        (element, &[0, 0]),
        (I32, &[]),
    ];
    call("svd", &[0], &[a], &results).unwrap().remove(0)
}

fn row(element: ElementType, n: u64, value: impl Fn(u64) -> f64) -> Array {
    matrix(element, 1, n, |_, j| value(j).into())
}

/// The matrix of `min(i, j)`, counted from 1, is `L L^T` for a triangle L of ones, and its spectrum
/// has a formula.
#[test]
fn spectra_match_their_formulas() {
    for (element, m, n) in [(F32, 330, 330), (F64, 150, 50)] {
        let singular = |k: u64| 0.5 / ((2 * k + 1) as f64 * PI / (4 * n + 2) as f64).sin();
        let a = matrix(element, n, n, |i, j| ((i.min(j) + 1) as f64).into());
        eigenvalues(&a).assert_is(&row(element, n, |k| singular(n - 1 - k).powi(2)));
        let l = matrix(element, m, n, |i, j| f64::from(i % n >= j).into());
        singular_values(&l).assert_is(&row(element, n, |k| singular(k) * ((m / n) as f64).sqrt()));
    }
}

/// The error of a factorisation is relative to the matrix's norm, the largest of its `spectrum`. In
/// a matrix of low rank that is far above any element, and ten roundings of it are allowed too.
#[track_caller]
fn assert_within_norm(got: &Array, expected: &Array, spectrum: &Array) {
    let norm = spectrum
        .values
        .iter()
        .map(|value| value.norm())
        .fold(0.0, f64::max);
    let [got_values, expected_values] =
        [got, expected].map(|it| [&it.values[..], &[(norm / 10.0).into()]].concat());
    assert_near(got.element, &got_values, &expected_values);
}

#[test]
fn vectors_of_tall_graded_and_deficient_matrices() {
    for (element, m, n) in [
        (F32, 110, 50),
        (F32, 20, 20),
        (F64, 19, 23),
        (F64, 6, 6),
        // In blocks of rows.
        (F32, 8303, 9),
        (F32, 3, 12_401),
    ] {
        for kind in 0..6 {
            let a = Array::random(element, &[m, n]).map(|i, j, x| match kind {
                1 if j % 3 == 0 => ZERO,
                2 => x * 0.5f64.powi((i + j) as i32).max(1e-20),
                3 => x * 0.5f64.powi((m + n - i - j) as i32).max(1e-20),
                4 => f64::from(i + 1 == j).into(),
                5 => ((i % 3 + j % 2) as f64).into(),
                _ => x,
            });
            let k = m.min(n);
            let results: [(_, &[u64]); 4] = [
                (element, &[k]),
                (element, &[m, k]),
                (element, &[k, n]),
                (I32, &[]),
            ];
            let [s, u, vh, _] = &call("svd", &[1], &[&a], &results).unwrap()[..] else {
                unreachable!()
            };
            assert_within_norm(&(&u.map(|_, j, x| x * s.values[j as usize]) * vh), &a, s);
            u.assert_orthonormal();
            vh.adjoint().assert_orthonormal();
            singular_values(&a).assert_is(s);

            let a = matrix(element, k, k, |i, j| a[(i.min(j), i.max(j))]);
            let results: [(_, &[u64]); 3] = [(element, &[k, k]), (element, &[k]), (I32, &[])];
            let [v, w, _] = &call("eigh", &[1, 1], &[&a], &results).unwrap()[..] else {
                unreachable!()
            };
            assert_within_norm(
                &(&v.map(|_, j, x| x * w.values[j as usize]) * &v.adjoint()),
                &a,
                w,
            );
            v.assert_orthonormal();
            eigenvalues(&a).assert_is(w);
        }
    }
}

/// Each block of rows has a scale of its own, and the last may hold the only NaN.
#[test]
fn blocks_of_a_very_tall_matrix_differ_in_scale() {
    let (m, diagonal) = (20_000, [1e30, 1e28, 1e26]);
    let a = matrix(F32, m, 3, |i, j| match i == j * 9000 {
        true => diagonal[j as usize].into(),
        false => 1e-30.into(),
    });
    let ratios = singular_values(&a).values.into_iter().zip(diagonal);
    let ratios: Vec<_> = ratios.map(|(value, expected)| value / expected).collect();
    assert_near(F32, &ratios, &[1.0.into(); 3]);

    let spoilt = a.map(|i, _, x| if i == m - 1 { NAN } else { x });
    assert!(singular_values(&spoilt).values.iter().all(|x| x.is_nan()));
}

#[test]
fn values_alone_of_degenerate_matrices() {
    let n = 40;
    for value in [0.0, 1.0] {
        let a = matrix(F32, n, n, |_, _| value.into());
        let only_at = |at| row(F32, n, |k| if k == at { value * n as f64 } else { 0.0 });
        eigenvalues(&a).assert_is(&only_at(n - 1));
        singular_values(&a).assert_is(&only_at(0));
    }
    // Those of a diagonal matrix are exact, however far apart.
    let graded = |k: u64| 4f64.powi(-(k as i32));
    let a = matrix(
        F32,
        n,
        n,
        |i, j| if i == j { (-graded(i)).into() } else { ZERO },
    );
    assert_eq!(eigenvalues(&a).values, row(F32, n, |k| -graded(k)).values);
    singular_values(&a).assert_is(&row(F32, n, graded));

    let a = a.map(|i, j, value| if (i, j) == (30, 2) { NAN } else { value });
    for values in [eigenvalues(&a), singular_values(&a)] {
        assert!(values.values.iter().all(|value| value.is_nan()));
    }
}
