//! Batches of matrix operations: their parameters, and the walk over the batch.

mod balance;
mod bisection;
mod condense;
mod general;
mod hessenberg;
mod iteration;
mod lu;
mod number;
mod qr;
mod real_spectral;
mod reflector;
mod schur;
mod signature;
mod small;
mod spectral;
mod tall;
mod triangular;
mod tridiagonal;
mod vectors;

use crate::{Argument, ForEach, IN_ORDER, Output, real_part, share};
use bytemuck::{Pod, cast_slice, cast_slice_mut};
use faer::{MatMut, MatRef, c32, c64};
use number::Number;
use tenon_module::ElementType;
use triangular::Solve;

/// A thread takes whole matrices of about this many multiplications in all.
const PIECE: usize = 1 << 17;
/// What a matrix costs however small it is, in multiplications.
const MIN_WORK_PER_MATRIX: usize = 1 << 9;

#[derive(Clone, Copy)]
pub(crate) enum Operation {
    Cholesky { lower: bool },
    CholeskyUpdate,
    TriangularSolve(Solve),
    TridiagonalSolve { perturb: bool },
    Lu,
    Qr,
    PivotedQr,
    HouseholderProduct,
    HouseholderMultiply(qr::Side),
    Hessenberg,
    Tridiagonalize { lower: bool },
    Eig,
    Schur,
    Eigh { lower: bool, vectors: bool },
    Svd { vectors: bool },
}

/// The sizes of one matrix problem. Its main argument is `m` by `n`.
#[derive(Clone, Copy)]
struct Sizes {
    m: usize,
    n: usize,
}

/// Consecutive problems of a batch. Arguments and results that the operation does not have are
/// empty.
struct Problems<'a> {
    count: usize,
    arguments: [&'a [u8]; 4],
    results: [&'a mut [u8]; 4],
}

impl Problems<'_> {
    /// Takes the first `most`, unless none is left.
    fn split_off(&mut self, most: usize) -> Option<Self> {
        let (all, count) = (self.count, most.min(self.count));
        self.count -= count;
        let bytes = |len: usize| ..len / all * count;
        (count > 0).then(|| Self {
            count,
            arguments: self
                .arguments
                .each_mut()
                .map(|rest| rest.split_off(bytes(rest.len())).unwrap_or_default()),
            results: self
                .results
                .each_mut()
                .map(|rest| rest.split_off_mut(bytes(rest.len())).unwrap_or_default()),
        })
    }
}

impl Operation {
    pub(crate) fn new(name: &str, parameters: &[i64]) -> Option<Self> {
        Some(match (name, parameters) {
            ("cholesky", &[lower @ (0 | 1)]) => Self::Cholesky { lower: lower == 1 },
            (
                "triangular_solve",
                &[
                    left @ (0 | 1),
                    lower @ (0 | 1),
                    transpose @ 0..=2,
                    unit @ (0 | 1),
                ],
            ) => {
                let (transpose, conjugate) = (transpose > 0, transpose == 2);
                Self::TriangularSolve(Solve {
                    left: left == 1,
                    lower: lower == 1,
                    transpose,
                    conjugate,
                    unit: unit == 1,
                })
            }
            ("cholesky_update", []) => Self::CholeskyUpdate,
            ("tridiagonal_solve", &[perturb @ (0 | 1)]) => Self::TridiagonalSolve {
                perturb: perturb == 1,
            },
            ("lu", []) => Self::Lu,
            ("qr", []) => Self::Qr,
            ("householder_product", []) => Self::HouseholderProduct,
            ("pivoted_qr", []) => Self::PivotedQr,
            ("householder_multiply", &[left @ (0 | 1), adjoint @ (0 | 1)]) => {
                Self::HouseholderMultiply(qr::Side {
                    left: left == 1,
                    adjoint: adjoint == 1,
                })
            }
            ("hessenberg", []) => Self::Hessenberg,
            ("tridiagonalize", &[lower @ (0 | 1)]) => Self::Tridiagonalize { lower: lower == 1 },
            ("eig", []) => Self::Eig,
            ("schur", []) => Self::Schur,
            ("eigh", &[lower @ (0 | 1), vectors @ (0 | 1)]) => Self::Eigh {
                lower: lower == 1,
                vectors: vectors == 1,
            },
            ("svd", &[vectors @ (0 | 1)]) => Self::Svd {
                vectors: vectors == 1,
            },
            _ => return None,
        })
    }

    /// `None` if the tensors do not fit.
    pub(crate) fn call(
        self,
        arguments: &[Argument],
        results: &mut [Output],
        for_each: ForEach,
    ) -> Option<()> {
        let (batch, sizes) = self.check(arguments, results)?;
        let solve = match arguments[0].element {
            ElementType::F32 => Self::solve_all::<f32>,
            ElementType::F64 => Self::solve_all::<f64>,
            ElementType::ComplexF32 => Self::solve_all::<c32>,
            ElementType::ComplexF64 => Self::solve_all::<c64>,
            _ => return None,
        };
        // An empty matrix still has bases, and an order of its columns.
        let is_trivial = sizes.m.min(sizes.n) == 0
            && !matches!(self, Self::Svd { vectors: true } | Self::PivotedQr);
        if is_trivial || results.iter().all(|result| result.bytes.is_empty()) {
            results.iter_mut().for_each(|result| result.bytes.fill(0));
            return Some(());
        }
        let count = batch.iter().product::<u64>() as usize;
        solve(self, sizes, count, arguments, results, for_each);
        Some(())
    }

    /// The threads go to the batch, or else to its one matrix.
    fn solve_all<T: Number>(
        self,
        sizes: Sizes,
        count: usize,
        arguments: &[Argument],
        results: &mut [Output],
        for_each: ForEach,
    ) {
        let is_small = !T::IS_COMPLEX && small::suits(self, sizes, count);
        let work_per_matrix = (sizes.m * sizes.n).saturating_mul(sizes.m.max(sizes.n));
        let step = (PIECE / work_per_matrix.max(MIN_WORK_PER_MATRIX)).max(1);
        let step = if is_small {
            step.next_multiple_of(crate::lanes::LANES)
        } else {
            step
        };

        let mut results = results.iter_mut();
        let mut all = Problems {
            count,
            arguments: std::array::from_fn(|at| arguments.get(at).map_or(&[][..], |it| it.bytes)),
            results: std::array::from_fn(|_| results.next().map_or(&mut [][..], |it| it.bytes)),
        };
        let run = |mut piece: Problems, for_each: ForEach| {
            if is_small {
                return small::solve::<T::Part>(self, sizes, piece);
            }
            while let Some(one) = piece.split_off(1) {
                self.solve::<T>(sizes, one.arguments, one.results, for_each);
            }
        };
        if count == 1 {
            run(all, for_each);
        } else {
            let pieces = std::iter::from_fn(|| all.split_off(step));
            share(for_each, pieces, |piece| run(piece, IN_ORDER));
        }
    }

    /// Some copies of one matrix problem's tensors.
    pub(crate) fn workspace_bytes(self, arguments: &[Argument], results: &[Output]) -> usize {
        let Some((batch, _)) = self.check(arguments, results) else {
            return 0;
        };
        let matrices = batch
            .iter()
            .fold(1u64, |count, &size| count.saturating_mul(size))
            .max(1) as usize;
        let argument = arguments
            .iter()
            .map(|tensor| tensor.bytes.len() / matrices)
            .max()
            .unwrap_or(0);
        let result = results
            .iter()
            .map(|tensor| tensor.bytes.len() / matrices)
            .max()
            .unwrap_or(0);
        match self {
            // These may work in double precision, with several copies of the matrix and one of a larger
            // factor.
            Self::Eigh { .. } | Self::Svd { .. } | Self::Eig | Self::Schur => {
                let widening = size_of::<f64>() / real_part(arguments[0].element).bytes();
                argument
                    .saturating_mul(8)
                    .saturating_add(result)
                    .saturating_mul(widening)
            }
            Self::TridiagonalSolve { .. } => {
                (arguments[0].bytes.len() / matrices).saturating_mul(3)
            }
            _ => argument.max(result).saturating_mul(2),
        }
    }

    /// One matrix of the batch. Arguments and results that the operation does not have are empty.
    fn solve<T: Number>(
        self,
        Sizes { m, n }: Sizes,
        arguments: [&[u8]; 4],
        results: [&mut [u8]; 4],
        for_each: ForEach,
    ) {
        let ([a, b, c, d], [first, second, third, fourth]) = (arguments, results);
        let report =
            |info: &mut [u8], status: usize| info.copy_from_slice(&(status as i32).to_ne_bytes());
        match self {
            Self::Cholesky { lower } => report(
                second,
                triangular::cholesky::<T>(read(a, m), write(first, m), lower, for_each),
            ),
            Self::CholeskyUpdate => {
                first.copy_from_slice(a);
                triangular::update_cholesky::<T>(elements_mut(first), elements(b));
            }
            Self::TriangularSolve(solve) => {
                first.copy_from_slice(b);
                solve.in_place::<T>(
                    read(a, if solve.left { m } else { n }),
                    write(first, m),
                    for_each,
                );
            }
            Self::TridiagonalSolve { perturb } => {
                first.copy_from_slice(d);
                let matrix = tridiagonal::Diagonals {
                    lower: elements(a),
                    main: elements(b),
                    upper: elements(c),
                };
                report(
                    second,
                    tridiagonal::solve::<T>(matrix, elements_mut(first), perturb),
                );
            }
            Self::Lu => report(
                third,
                lu::factor::<T>(read(a, m), write(first, m), elements_mut(second), for_each),
            ),
            Self::Qr => {
                qr::factor::<T>(read(a, m), write(first, m), elements_mut(second), for_each)
            }
            Self::PivotedQr => {
                let (order, taus) = (elements_mut(second), elements_mut(third));
                qr::factor_pivoted::<T>(read(a, m), elements(b), write(first, m), order, taus);
            }
            Self::HouseholderProduct => {
                qr::product::<T>(read(a, m), elements(b), write(first, m), for_each)
            }
            Self::HouseholderMultiply(side) => {
                let reflectors = read(a, if side.left { m } else { n });
                qr::multiply::<T>(
                    reflectors,
                    elements(b),
                    read(c, m),
                    write(first, m),
                    side,
                    for_each,
                );
            }
            Self::Hessenberg => {
                hessenberg::factor::<T>(read(a, m), write(first, m), elements_mut(second))
            }
            Self::Tridiagonalize { lower } => {
                first.copy_from_slice(a);
                let form = hessenberg::Tridiagonal::<T> {
                    packed: write(first, m),
                    diagonal: elements_mut(second),
                    off_diagonal: elements_mut(third),
                    taus: elements_mut(fourth),
                };
                form.reduce(lower);
            }
            Self::Eig => {
                let done = general::eig::<T>(
                    read(a, m),
                    elements_mut(first),
                    wanted(second, m),
                    wanted(third, m),
                );
                report(fourth, poison_unless(done, [first, second, third]));
            }
            Self::Schur => {
                let done = general::schur::<T>(
                    read(a, m),
                    write(first, m),
                    wanted(second, m),
                    elements_mut(third),
                );
                report(fourth, poison_unless(done, [first, second, third]));
            }
            Self::Eigh { lower, vectors } => {
                first.fill(0);
                let values = elements_mut(second);
                let done = if T::IS_COMPLEX {
                    let basis = wanted(first, m).filter(|_| vectors);
                    spectral::eigh::<T>(read(a, m), lower, values, basis)
                } else {
                    let (a, basis) = (read(a, m), wanted(first, m).filter(|_| vectors));
                    let triangle = if lower { a } else { a.transpose() };
                    real_spectral::eigh(triangle, values, basis, for_each).is_some()
                };
                report(third, poison_unless(done, [first, second]));
            }
            Self::Svd { vectors } => {
                second.fill(0);
                third.fill(0);
                let rows = third.len() / size_of::<T>() / n.max(1);
                let (u, vh) = match vectors {
                    true => (&mut *second, &mut *third),
                    false => (&mut [][..], &mut [][..]),
                };
                let values = elements_mut(first);
                let is_thin = u.len().max(vh.len()) <= a.len();
                let done = if T::IS_COMPLEX || !real_spectral::takes(m, n, is_thin) {
                    spectral::svd::<T>(read(a, m), values, wanted(u, m), wanted(vh, rows))
                } else {
                    let v = wanted(vh, rows).map(MatMut::transpose_mut);
                    real_spectral::svd(read(a, m), values, wanted(u, m), v, for_each).is_some()
                };
                report(fourth, poison_unless(done, [first, second, third]));
            }
        }
    }
}

/// An empty tensor's address need not be aligned.
fn elements<T: Pod>(bytes: &[u8]) -> &[T] {
    if bytes.is_empty() {
        &[]
    } else {
        cast_slice(bytes)
    }
}

fn elements_mut<T: Pod>(bytes: &mut [u8]) -> &mut [T] {
    if bytes.is_empty() {
        &mut []
    } else {
        cast_slice_mut(bytes)
    }
}

fn read<T: Number>(bytes: &[u8], rows: usize) -> MatRef<'_, T> {
    MatRef::from_row_major_slice(
        elements(bytes),
        rows,
        bytes.len() / size_of::<T>() / rows.max(1),
    )
}

fn write<T: Number>(bytes: &mut [u8], rows: usize) -> MatMut<'_, T> {
    let columns = bytes.len() / size_of::<T>() / rows.max(1);
    MatMut::from_row_major_slice_mut(elements_mut(bytes), rows, columns)
}

/// A factor that the caller may have left out.
fn wanted<T: Number>(bytes: &mut [u8], rows: usize) -> Option<MatMut<'_, T>> {
    (!bytes.is_empty()).then(|| write(bytes, rows))
}

/// Gives `info`. With every bit set, a float of any type is NaN.
fn poison_unless<const N: usize>(done: bool, results: [&mut [u8]; N]) -> usize {
    results
        .into_iter()
        .filter(|_| !done)
        .for_each(|result| result.fill(0xff));
    (!done).into()
}
