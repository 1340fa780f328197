//! The routines for general and tridiagonal matrices, each against the equation that defines it.

use crate::linear_algebra::{NAN, TYPES, ZERO, definite, each_case, matrix};
use crate::{Array, assert_near, call, real};
use num_complex::Complex64;
use tenon_module::ElementType::{self, *};

fn complex(element: ElementType) -> ElementType {
    if real(element) == F32 {
        ComplexF32
    } else {
        ComplexF64
    }
}

fn vector(element: ElementType, values: &[f64]) -> Array {
    Array {
        element,
        shape: vec![values.len() as u64],
        values: values.iter().map(|&value| value.into()).collect(),
    }
}

/// The product of reflectors of which the first lies `offset` rows below the diagonal, by their
/// definition.
fn q_of(packed: &Array, taus: &Array, offset: u64) -> Array {
    let (element, order) = (packed.element, packed.shape[0]);
    let identity = matrix(element, order, order, |i, j| f64::from(i == j).into());
    (0..).zip(&taus.values).fold(identity, |q, (column, tau)| {
        let head = column + offset;
        let v = matrix(element, order, 1, |i, _| {
            if i > head {
                packed[(i, column)]
            } else {
                f64::from(i == head).into()
            }
        });
        let along = &q * &v;
        q.map(|i, j, x| x - tau * along[(i, 0)] * v[(j, 0)].conj())
    })
}

/// A random matrix, and those on which a plain QR iteration stalls, overflows or divides by zero.
fn hard_matrices(element: ElementType, n: u64) -> Vec<Array> {
    let random = Array::random(element, &[n, n]);
    let pattern = |is_one: &dyn Fn(u64, u64) -> bool| {
        matrix(element, n, n, |i, j| f64::from(is_one(i, j)).into())
    };
    vec![
        pattern(&|_, _| false),
        pattern(&|_, _| true),
        pattern(&|i, j| i == (j + 1) % n),
        pattern(&|i, j| i == j || i == j + 1),
        pattern(&|i, j| i.abs_diff(j) == 1),
        random.map(|i, j, x| x - random[(j, i)].conj()),
        random.map(|_, _, x| x * 2f64.powi(100)),
        random.map(|_, _, x| x * 2f64.powi(-100)),
        random,
    ]
}

/// The orders are: without a sweep, the first with one, and over one batch of steps.
fn each_hard_matrix(test: impl Fn(&Array, u64)) {
    for (element, n) in TYPES
        .into_iter()
        .flat_map(|element| [1, 2, 3, 8].map(|n| (element, n)))
    {
        hard_matrices(element, n).iter().for_each(|a| test(a, n));
    }
    [F32, ComplexF32]
        .into_iter()
        .for_each(|element| hard_matrices(element, 37).iter().for_each(|a| test(a, 37)));
}

#[test]
fn schur_gives_a_unitary_similarity_in_standard_form() {
    each_hard_matrix(|a, n| {
        let element = a.element;
        let schur = |basis: u64| {
            let results: [(_, &[u64]); 4] = [
                (element, &[n, n]),
                (element, &[basis, basis]),
                (complex(element), &[n]),
                (I32, &[]),
            ];
            call("schur", &[], &[a], &results).unwrap()
        };
        let [t, z, w, info] = &schur(n)[..] else {
            unreachable!()
        };
        assert_eq!(info.values, [ZERO]);
        z.assert_orthonormal();
        (&(z * t) * &z.adjoint()).assert_is(a);
        for (i, j) in (0..n)
            .flat_map(|i| (0..i).map(move |j| (i, j)))
            .filter(|&at| t[at] != ZERO)
        {
            assert!(
                element == real(element)
                    && i == j + 1
                    && t[(i, i)] == t[(j, j)]
                    && (t[(i, j)] * t[(j, i)]).re < 0.0
            );
            let imaginary = (-t[(i, j)] * t[(j, i)]).re.sqrt();
            assert_near(
                element,
                &w.values[j as usize..][..2],
                &[imaginary, -imaginary].map(|im| t[(i, i)] + Complex64::I * im),
            );
        }
        assert!((0..n).all(|i| w.values[i as usize].re == t[(i, i)].re));
        assert_eq!(schur(0)[0].values, t.values);
    });
}

fn eig(a: &Array, left: u64, right: u64) -> Vec<Array> {
    let element = complex(a.element);
    let results: [(_, &[u64]); 4] = [
        (element, &a.shape[..1]),
        (element, &[left, left]),
        (element, &[right, right]),
        (I32, &[]),
    ];
    call("eig", &[], &[a], &results).unwrap()
}

#[test]
fn eig_gives_unit_eigenvectors_on_both_sides() {
    each_hard_matrix(|a, n| {
        let [w, left, right, info] = &eig(a, n, n)[..] else {
            unreachable!()
        };
        assert_eq!(info.values, [ZERO]);
        // The error is measured against the matrix, since an eigenvalue may be far smaller.
        let plus_a = |product: Array| product.map(|i, j, x| x + a[(i, j)]);
        plus_a(a * right).assert_is(&plus_a(right.map(|_, j, x| x * w.values[j as usize])));
        plus_a(&a.adjoint() * left)
            .assert_is(&plus_a(left.map(|_, j, x| x * w.values[j as usize].conj())));
        for (basis, j) in [left, right]
            .into_iter()
            .flat_map(|basis| (0..n).map(move |j| (basis, j)))
        {
            let length: f64 = (0..n).map(|i| basis[(i, j)].norm_sqr()).sum();
            assert_near(a.element, &[length.into()], &[Complex64::ONE]);
            let must_be_real = a.element == real(a.element) && w.values[j as usize].im == 0.0;
            assert!(!must_be_real || (0..n).all(|i| basis[(i, j)].im == 0.0));
        }
        assert_eq!(eig(a, 0, 0)[0].values, w.values);
        assert_eq!(eig(a, 0, n)[2].values, right.values);
    });
}

#[test]
fn eig_balances_and_reports_what_is_not_finite() {
    // It is similar to the matrix with 2 on the diagonal and 1 beside it.
    let scaled = matrix(F64, 3, 3, |i, j| {
        ((2.0 - i.abs_diff(j) as f64) * 1e60f64.powi(i as i32 - j as i32)).into()
    });
    let mut values = eig(&scaled, 0, 0).remove(0).values;
    values.sort_by(|x, y| x.re.total_cmp(&y.re));
    assert_near(
        F64,
        &values,
        &[2.0 - 2f64.sqrt(), 2.0, 2.0 + 2f64.sqrt()].map(Complex64::from),
    );

    let defective = matrix(F64, 9, 9, |i, j| if i >= j { 3.0.into() } else { ZERO });
    assert_eq!(eig(&defective, 0, 0)[0].values, [Complex64::from(3.0); 9]);

    let failed = eig(
        &matrix(F32, 2, 2, |i, _| if i == 0 { NAN } else { ZERO }),
        0,
        2,
    );
    assert!(
        failed[0].values.iter().all(|value| value.is_nan()) && failed[3].values == [Complex64::ONE]
    );
}

#[test]
fn hessenberg_gives_lapacks_reflectors() {
    each_case(|element, _, n| {
        let a = Array::random(element, &[n, n]);
        let out = call(
            "hessenberg",
            &[],
            &[&a],
            &[(element, &[n, n]), (element, &[n - 1])],
        )
        .unwrap();
        let (q, h) = (
            q_of(&out[0], &out[1], 1),
            out[0].map(|i, j, x| if i > j + 1 { ZERO } else { x }),
        );
        (&a * &q).assert_is(&(&q * &h));
        assert!((1..n).all(|i| h[(i, i - 1)].im == 0.0));
    });
}

#[test]
fn tridiagonalize_reads_and_writes_one_triangle() {
    for (element, n, lower) in TYPES
        .into_iter()
        .flat_map(|it| [(it, 1, true), (it, 6, true), (it, 7, false)])
    {
        let (a, untouched) = (definite(element, n), Complex64::from(7.0));
        let results: [(_, &[u64]); 4] = [
            (element, &[n, n]),
            (real(element), &[n]),
            (real(element), &[n - 1]),
            (element, &[n - 1]),
        ];
        let mut out = call(
            "tridiagonalize",
            &[lower.into()],
            &[&a.triangle(lower, untouched)],
            &results,
        )
        .unwrap();
        assert_eq!(out[0].values, out[0].triangle(lower, untouched).values);
        // Read backwards, the results for an upper triangle are those for a lower one.
        let mut a = a;
        if !lower {
            out.iter_mut()
                .chain([&mut a])
                .for_each(|tensor| tensor.values.reverse());
        }
        let t = a.map(|i, j, _| match i.abs_diff(j) {
            0 => out[1].values[i as usize],
            1 => out[2].values[i.min(j) as usize],
            _ => ZERO,
        });
        let q = q_of(&out[0], &out[3], 1);
        (&(&q * &t) * &q.adjoint()).assert_is(&a);
    }
}

#[test]
fn pivoted_qr_takes_the_marked_columns_and_then_the_longest() {
    each_case(|element, m, n| {
        let (a, k) = (Array::random(element, &[m, n]), m.min(n));
        let leading = vector(I32, &(0..n).map(|j| f64::from(j == 2)).collect::<Vec<_>>());
        let out = call(
            "pivoted_qr",
            &[],
            &[&a, &leading],
            &[(element, &[m, n]), (I32, &[n]), (element, &[k])],
        )
        .unwrap();
        let r = out[0].triangle(false, ZERO);
        (&q_of(&out[0], &out[2], 0) * &r)
            .assert_is(&a.map(|i, j, _| a[(i, out[1].values[j as usize].re as u64 - 1)]));
        assert_eq!(out[1].values[0].re, n.min(3) as f64);
        assert!((1..k).is_sorted_by_key(|i| -r[(i, i)].norm()));
    });
    let empty = [&Array::random(F32, &[0, 2]), &vector(I32, &[0.0, 0.0])];
    let out = call(
        "pivoted_qr",
        &[],
        &empty,
        &[(F32, &[0, 2]), (I32, &[2]), (F32, &[0])],
    )
    .unwrap();
    assert_eq!(out[1].values, [1.0, 2.0].map(Complex64::from));
}

#[test]
fn householder_multiply_has_every_form() {
    for (element, m, n) in TYPES
        .into_iter()
        .flat_map(|element| [(element, 3, 5), (element, 40, 35), (element, 4, 0)])
    {
        let a = Array::random(element, &[m, n]);
        let qr = call(
            "qr",
            &[],
            &[&a],
            &[(element, &[m, n]), (element, &[m.min(n)])],
        )
        .unwrap();
        let q = q_of(&qr[0], &qr[1], 0);
        for (left, adjoint) in [(true, false), (true, true), (false, false), (false, true)] {
            let c = Array::random(element, &if left { [m, 2] } else { [2, m] });
            let parameters = [left.into(), adjoint.into()];
            let out = call(
                "householder_multiply",
                &parameters,
                &[&qr[0], &qr[1], &c],
                &[(element, &c.shape)],
            )
            .unwrap();
            let factor = if adjoint { q.adjoint() } else { q.clone() };
            out[0].assert_is(&if left { &factor * &c } else { &c * &factor });
        }
    }
}

#[test]
fn cholesky_update_adds_an_outer_product() {
    each_case(|element, n, _| {
        let (r, w) = (
            definite(element, n).triangle(false, ZERO),
            Array::random(element, &[n]),
        );
        let updated = call("cholesky_update", &[], &[&r, &w], &[(element, &[n, n])])
            .unwrap()
            .remove(0);
        let expected = (&r.adjoint() * &r)
            .map(|i, j, x| x + w.values[i as usize] * w.values[j as usize].conj());
        (&updated.adjoint() * &updated).assert_is(&expected);
        assert_eq!(updated.values, updated.triangle(false, ZERO).values);
    });
}

#[test]
fn tridiagonal_solve_pivots_and_can_perturb() {
    let solve = |perturb: bool, diagonals: &[Array; 3], b: &Array| {
        let arguments = [&diagonals[0], &diagonals[1], &diagonals[2], b];
        call(
            "tridiagonal_solve",
            &[perturb.into()],
            &arguments,
            &[(b.element, &b.shape), (I32, &[])],
        )
        .unwrap()
    };
    for (element, n) in TYPES
        .into_iter()
        .flat_map(|element| [1, 2, 9].map(|n| (element, n)))
    {
        // Without an exchange of rows, the first pivot would be zero.
        let random = Array::random(element, &[n, n]);
        let a = random.map(|i, j, x| {
            if i.abs_diff(j) > 1 || (i + j == 0 && n > 1) {
                ZERO
            } else {
                x + 1.5
            }
        });
        let diagonals = [-1, 0, 1].map(|offset| {
            let entry = |i: u64| {
                i.checked_add_signed(offset)
                    .filter(|&j| j < n)
                    .map_or(NAN, |j| a[(i, j)])
            };
            Array {
                element,
                shape: vec![n],
                values: (0..n).map(entry).collect(),
            }
        });
        let b = Array::random(element, &[n, 3]);
        for perturb in [false, true] {
            (&a * &solve(perturb, &diagonals, &b)[0]).assert_is(&b);
        }
    }
    // [[1, 1], [1, 1]] has the null vector [1, -1].
    let (ones, b) = (
        [(); 3].map(|()| vector(F32, &[1.0, 1.0])),
        matrix(F32, 2, 1, |i, _| (i as f64).into()),
    );
    let [failed, perturbed] = [false, true].map(|perturb| solve(perturb, &ones, &b));
    assert!(
        failed[0].values.iter().all(|value| value.is_nan()) && failed[1].values == [2.0.into()]
    );
    let x = &perturbed[0].values;
    assert!(
        x[0].norm() > 1e6 && x[0].is_finite() && x[0] == -x[1],
        "{x:?}"
    );
}
