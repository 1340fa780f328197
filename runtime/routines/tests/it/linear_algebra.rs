use crate::{Array, assert_near, call, real};
use num_complex::Complex64;
use std::ops::{Index, Mul};
use tenon_module::ElementType::{self, *};

pub const TYPES: [ElementType; 4] = [F32, F64, ComplexF32, ComplexF64];
/// Small, one past a block, and over two.
const SHAPES: [(u64, u64); 6] = [(1, 1), (5, 3), (2, 7), (33, 33), (70, 67), (35, 66)];
pub const ZERO: Complex64 = Complex64::ZERO;
pub const NAN: Complex64 = Complex64::new(f64::NAN, f64::NAN);

/// Builds a matrix from a function of row and column.
pub fn matrix(
    element: ElementType,
    m: u64,
    n: u64,
    value: impl Fn(u64, u64) -> Complex64,
) -> Array {
    Array {
        element,
        shape: vec![m, n],
        values: (0..m * n).map(|at| value(at / n, at % n)).collect(),
    }
}

impl Array {
    pub fn map(&self, value: impl Fn(u64, u64, Complex64) -> Complex64) -> Array {
        matrix(self.element, self.shape[0], self.shape[1], |i, j| {
            value(i, j, self[(i, j)])
        })
    }

    pub fn adjoint(&self) -> Array {
        matrix(self.element, self.shape[1], self.shape[0], |i, j| {
            self[(j, i)].conj()
        })
    }

    /// One triangle, with `other` beside it.
    pub fn triangle(&self, lower: bool, other: Complex64) -> Array {
        self.map(|i, j, x| if i == j || (i > j) == lower { x } else { other })
    }

    #[track_caller]
    pub fn assert_is(&self, expected: &Array) {
        assert_near(self.element, &self.values, &expected.values);
    }

    #[track_caller]
    pub fn assert_orthonormal(&self) {
        let gram = &self.adjoint() * self;
        gram.assert_is(&gram.map(|i, j, _| f64::from(i == j).into()));
    }
}

impl Index<(u64, u64)> for Array {
    type Output = Complex64;

    fn index(&self, (i, j): (u64, u64)) -> &Complex64 {
        &self.values[(i * self.shape[1] + j) as usize]
    }
}

impl Mul for &Array {
    type Output = Array;

    fn mul(self, other: Self) -> Array {
        matrix(self.element, self.shape[0], other.shape[1], |i, j| {
            (0..self.shape[1])
                .map(|k| self[(i, k)] * other[(k, j)])
                .sum()
        })
    }
}

/// Hermitian, with a diagonal that dominates.
pub fn definite(element: ElementType, n: u64) -> Array {
    let a = Array::random(element, &[n, n]);
    a.map(|i, j, x| (x + a[(j, i)].conj()) / 32.0 + if i == j { 4.0 } else { 0.0 })
}

pub fn each_case(test: impl Fn(ElementType, u64, u64)) {
    TYPES
        .into_iter()
        .for_each(|element| SHAPES.into_iter().for_each(|(m, n)| test(element, m, n)));
}

#[test]
fn cholesky_reads_one_triangle_and_reports_failure() {
    each_case(|element, n, _| {
        for lower in [false, true] {
            let a = definite(element, n);
            let out = call(
                "cholesky",
                &[lower.into()],
                &[&a.triangle(lower, NAN)],
                &[(element, &[n, n]), (I32, &[])],
            )
            .unwrap();
            let l = if lower {
                out[0].clone()
            } else {
                out[0].adjoint()
            };
            assert_eq!(
                (&l.values, out[1].values[0]),
                (&l.triangle(true, ZERO).values, ZERO)
            );
            (&l * &l.adjoint()).assert_is(&a);
        }
    });
    let values = [4.0, 0.0, 2.0, 2.0, 1.0, 0.0, 2.0, 1.0]
        .map(Complex64::from)
        .into();
    let batch = Array {
        element: F32,
        shape: vec![2, 2, 2],
        values,
    };
    let out = call(
        "cholesky",
        &[1],
        &[&batch],
        &[(F32, &[2, 2, 2]), (I32, &[2])],
    )
    .unwrap();
    assert_eq!(
        out[0].values[..4],
        [2.0, 0.0, 1.0, 1.0].map(Complex64::from)
    );
    assert!(out[0].values[4..].iter().all(|value| value.is_nan()));
    assert_eq!(out[1].values, [0.0, 2.0].map(Complex64::from));
}

#[test]
fn triangular_solve_has_every_form() {
    for (element, (m, n)) in TYPES
        .into_iter()
        .flat_map(|element| [(element, (5, 3))])
        .chain([(F32, (65, 70))])
    {
        for form in 0..24 {
            let (left, lower, unit, transpose) =
                (form & 1 == 1, form & 2 == 2, form & 4 == 4, form / 8);
            let (a, b) = (
                definite(element, if left { m } else { n }),
                Array::random(element, &[m, n]),
            );
            let diagonal = |value| a.map(|i, j, x| if unit && i == j { value } else { x });
            let parameters = [left.into(), lower.into(), transpose, unit.into()];
            let given = diagonal(NAN).triangle(lower, NAN);
            let x = call(
                "triangular_solve",
                &parameters,
                &[&given, &b],
                &[(element, &[m, n])],
            )
            .unwrap()
            .remove(0);
            let meant = diagonal(Complex64::ONE).triangle(lower, ZERO);
            let meant = [
                meant.clone(),
                meant.adjoint().map(|_, _, x| x.conj()),
                meant.adjoint(),
            ];
            if left {
                &meant[transpose as usize] * &x
            } else {
                &x * &meant[transpose as usize]
            }
            .assert_is(&b);
        }
    }
}

#[test]
fn lu_reproduces_the_exchanged_rows_even_when_singular() {
    let check = |a: &Array, info: f64| {
        let (element, m, n) = (a.element, a.shape[0], a.shape[1]);
        let k = m.min(n);
        let out = call(
            "lu",
            &[],
            &[a],
            &[(element, &[m, n]), (I32, &[k]), (I32, &[])],
        )
        .unwrap();
        let mut rows: Vec<_> = (0..m).collect();
        out[1]
            .values
            .iter()
            .enumerate()
            .for_each(|(row, pivot)| rows.swap(row, pivot.re as usize - 1));
        let l = matrix(element, m, k, |i, j| {
            if i > j {
                out[0][(i, j)]
            } else {
                f64::from(i == j).into()
            }
        });
        let u = matrix(
            element,
            k,
            n,
            |i, j| if i <= j { out[0][(i, j)] } else { ZERO },
        );
        (&l * &u).assert_is(&a.map(|i, j, _| a[(rows[i as usize], j)]));
        assert!(l.values.iter().all(|value| value.norm() <= 1.42));
        assert_eq!(out[2].values, [info.into()]);
    };
    each_case(|element, m, n| check(&Array::random(element, &[m, n]), 0.0));
    check(
        &Array::random(F32, &[9, 9]).map(|_, j, x| if j == 4 { ZERO } else { x }),
        5.0,
    );
    check(&matrix(ComplexF64, 3, 3, |_, _| Complex64::ONE), 2.0);
}

#[test]
fn qr_gives_lapacks_reflectors() {
    each_case(|element, m, n| {
        let (a, k) = (
            Array::random(element, &[m, n]).map(|_, j, x| if j == 1 { ZERO } else { x }),
            m.min(n),
        );
        let out = call("qr", &[], &[&a], &[(element, &[m, n]), (element, &[k])]).unwrap();
        let padded = matrix(
            element,
            m,
            m,
            |i, j| if j < n { out[0][(i, j)] } else { ZERO },
        );
        let q = call(
            "householder_product",
            &[],
            &[&padded, &out[1]],
            &[(element, &[m, m])],
        )
        .unwrap()
        .remove(0);
        q.assert_orthonormal();
        (&q * &out[0].triangle(false, ZERO)).assert_is(&a);
        assert!((0..k).all(|i| out[0][(i, i)].im == 0.0));
    });
    let column = matrix(F64, 2, 1, |i, _| (3.0 + i as f64).into());
    let out = call("qr", &[], &[&column], &[(F64, &[2, 1]), (F64, &[1])]).unwrap();
    assert_eq!(
        [&out[0].values[..], &out[1].values].concat(),
        [-5.0, 0.5, 1.6].map(Complex64::from)
    );
}

#[test]
fn eigh_diagonalises_at_any_scale() {
    each_case(|element, n, _| {
        for (lower, scale) in [(false, 2f64.powi(100)), (true, 2f64.powi(-100))] {
            let a = definite(element, n).map(|_, _, x| x * scale);
            let results: [(_, &[u64]); 3] = [(element, &[n, n]), (real(element), &[n]), (I32, &[])];
            let eigh = |vectors| {
                call(
                    "eigh",
                    &[lower.into(), vectors],
                    &[&a.triangle(lower, NAN)],
                    &results,
                )
                .unwrap()
            };
            let [v, w, info] = &eigh(1)[..] else {
                unreachable!()
            };
            v.assert_orthonormal();
            (&v.map(|_, j, x| x * w.values[j as usize]) * &v.adjoint()).assert_is(&a);
            assert!(w.values.is_sorted_by_key(|value| value.re) && info.values == [ZERO]);
            eigh(0)[1].assert_is(w);
        }
    });
}

#[test]
fn svd_is_full_thin_or_values_alone() {
    each_case(|element, m, n| {
        let (a, k) = (Array::random(element, &[m, n]), m.min(n));
        let svd = |vectors, columns, rows| {
            let results: [(_, &[u64]); 4] = [
                (real(element), &[k]),
                (element, &[m, columns]),
                (element, &[rows, n]),
                (I32, &[]),
            ];
            call("svd", &[vectors], &[&a], &results).unwrap()
        };
        for (columns, rows) in [(m, n), (k, k)] {
            let [s, u, vh, info] = &svd(1, columns, rows)[..] else {
                unreachable!()
            };
            let sigma = matrix(element, columns, rows, |i, j| {
                if i == j { s.values[i as usize] } else { ZERO }
            });
            (&(u * &sigma) * vh).assert_is(&a);
            u.assert_orthonormal();
            vh.adjoint().assert_orthonormal();
            assert!(s.values.is_sorted_by_key(|value| -value.re) && info.values == [ZERO]);
            svd(0, columns, rows)[0].assert_is(s);
            // Each factor alone, up to the phases of its vectors.
            let alone = |u: &[u64], vh: &[u64]| {
                call(
                    "svd",
                    &[1],
                    &[&a],
                    &[
                        (real(element), &[k]),
                        (element, u),
                        (element, vh),
                        (I32, &[]),
                    ],
                )
                .unwrap()
            };
            let u = alone(&[m, columns], &[0, 0]).remove(1);
            (&(&(&u * &sigma) * &sigma.adjoint()) * &u.adjoint()).assert_is(&(&a * &a.adjoint()));
            let vh = alone(&[0, 0], &[rows, n]).remove(2);
            (&(&(&vh.adjoint() * &sigma.adjoint()) * &sigma) * &vh).assert_is(&(&a.adjoint() * &a));
        }
    });
}

#[test]
fn degenerate_matrices_have_answers() {
    let svd = |a: &Array| {
        let (m, n) = (a.shape[0], a.shape[1]);
        call(
            "svd",
            &[1],
            &[a],
            &[
                (F32, &[m.min(n)]),
                (F32, &[m, m]),
                (F32, &[n, n]),
                (I32, &[]),
            ],
        )
        .unwrap()
    };
    let out = svd(&matrix(F32, 3, 2, |_, _| NAN));
    assert!(out[0].values.iter().all(|value| value.is_nan()) && out[3].values == [Complex64::ONE]);
    svd(&matrix(F32, 3, 0, |_, _| ZERO))[1].assert_orthonormal();
    for (n, value) in [(3, 0.0), (140, 0.0), (3, 1.0), (140, 1.0)] {
        let a = matrix(F32, n, n, |_, _| value.into());
        let singular = svd(&a);
        let eigen = call(
            "eigh",
            &[1, 1],
            &[&a],
            &[(F32, &[n, n]), (F32, &[n]), (I32, &[])],
        )
        .unwrap();
        let mut expected = matrix(F32, 1, n, |_, j| {
            if j == 0 {
                (value * n as f64).into()
            } else {
                ZERO
            }
        });
        singular[0].assert_is(&expected);
        expected.values.reverse();
        eigen[1].assert_is(&expected);
        [&singular[1], &singular[2], &eigen[0]]
            .into_iter()
            .for_each(Array::assert_orthonormal);
    }
    let empty = call(
        "lu",
        &[],
        &[&Array::random(F32, &[2, 0, 3])],
        &[(F32, &[2, 0, 3]), (I32, &[2, 0]), (I32, &[2])],
    );
    assert_eq!(empty.unwrap()[2].values, [ZERO; 2]);
    assert!(
        call(
            "lu",
            &[],
            &[&Array::random(F32, &[2, 3])],
            &[(F32, &[2, 3]), (I32, &[3]), (I32, &[])]
        )
        .is_err()
    );
}

#[test]
fn each_matrix_of_a_batch_is_done_alone() {
    let batch = Array::random(F64, &[3, 100, 4, 2]);
    let out = call(
        "qr",
        &[],
        &[&batch],
        &[(F64, &[3, 100, 4, 2]), (F64, &[3, 100, 2])],
    )
    .unwrap();
    for (position, values) in batch.values.chunks(8).enumerate() {
        let one = Array {
            element: F64,
            shape: vec![4, 2],
            values: values.into(),
        };
        let alone = call("qr", &[], &[&one], &[(F64, &[4, 2]), (F64, &[2])]).unwrap();
        assert_eq!(out[0].values[position * 8..][..8], alone[0].values);
        assert_eq!(out[1].values[position * 2..][..2], alone[1].values);
    }
}
