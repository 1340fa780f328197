//! Batches of matrix operations: their parameters, the shapes that they accept, and the walk over the batch.

mod lu;
mod number;
mod qr;
mod spectral;
mod triangular;

use crate::{Argument, ForEach, Output, real_part, share};
use bytemuck::{cast_slice, cast_slice_mut};
use faer::{MatMut, MatRef, c32, c64};
use number::Number;
use tenon_module::ElementType;
use triangular::Solve;

/// A thread takes whole matrices of about this many multiplications in all.
const PIECE: usize = 1 << 17;

#[derive(Clone, Copy)]
pub(crate) enum Operation {
    Cholesky { lower: bool },
    TriangularSolve(Solve),
    Lu,
    Qr,
    HouseholderProduct,
    Eigh { lower: bool, vectors: bool },
    Svd { vectors: bool },
}

/// The sizes of one matrix problem. The first argument is `m` by `n`, but for a solve that is the second.
#[derive(Clone, Copy)]
struct Sizes {
    m: usize,
    n: usize,
}

impl Operation {
    pub(crate) fn new(name: &str, parameters: &[i64]) -> Option<Self> {
        Some(match (name, parameters) {
            ("cholesky", &[lower @ (0 | 1)]) => Self::Cholesky { lower: lower == 1 },
            ("triangular_solve", &[left @ (0 | 1), lower @ (0 | 1), transpose @ 0..=2, unit @ (0 | 1)]) => {
                let (transpose, conjugate) = (transpose > 0, transpose == 2);
                Self::TriangularSolve(Solve {
                    left: left == 1,
                    lower: lower == 1,
                    transpose,
                    conjugate,
                    unit: unit == 1,
                })
            }
            ("lu", []) => Self::Lu,
            ("qr", []) => Self::Qr,
            ("householder_product", []) => Self::HouseholderProduct,
            ("eigh", &[lower @ (0 | 1), vectors @ (0 | 1)]) => Self::Eigh { lower: lower == 1, vectors: vectors == 1 },
            ("svd", &[vectors @ (0 | 1)]) => Self::Svd { vectors: vectors == 1 },
            _ => return None,
        })
    }

    /// `None` if the tensors do not fit.
    pub(crate) fn call(self, arguments: &[Argument], results: &mut [Output], for_each: ForEach) -> Option<()> {
        let (batch, sizes) = self.check(arguments, results)?;
        let solve = match arguments[0].element {
            ElementType::F32 => Self::solve::<f32>,
            ElementType::F64 => Self::solve::<f64>,
            ElementType::ComplexF32 => Self::solve::<c32>,
            ElementType::ComplexF64 => Self::solve::<c64>,
            _ => return None,
        };
        if batch.contains(&0) || sizes.m.min(sizes.n) == 0 && !matches!(self, Self::Svd { vectors: true }) {
            results.iter_mut().for_each(|result| result.bytes.fill(0));
            return Some(());
        }
        let count = batch.iter().product::<u64>() as usize;
        let mut outputs: Vec<_> =
            results.iter_mut().map(|result| (result.bytes.len() / count, &mut *result.bytes)).collect();
        let step = (PIECE / (sizes.m * sizes.n).saturating_mul(sizes.m.max(sizes.n)).max(1 << 10)).max(1);
        let pieces = (0..count).step_by(step).map(|first| {
            let matrices = first..count.min(first + step);
            let piece = outputs.iter_mut().map(|(size, rest)| (*size, take(rest, *size * matrices.len())));
            (piece.collect::<Vec<_>>(), matrices)
        });
        let run = |(mut piece, matrices): (Vec<(usize, &mut [u8])>, std::ops::Range<usize>), for_each: ForEach| {
            for matrix in matrices {
                let part = |argument: &Argument<'_>| {
                    let size = argument.bytes.len() / count;
                    matrix * size..(matrix + 1) * size
                };
                let inputs = [&arguments[0], &arguments[arguments.len() - 1]].map(|it| &it.bytes[part(it)]);
                let mut outputs = piece.iter_mut().map(|(size, rest)| take(rest, *size));
                solve(self, sizes, inputs, std::array::from_fn(|_| outputs.next().unwrap_or_default()), for_each);
            }
        };
        // The threads go to the batch, or else to the one matrix.
        if count == 1 {
            pieces.for_each(|piece| run(piece, for_each));
        } else {
            share(for_each, pieces, |piece| run(piece, &|count, task| (0..count).for_each(task)));
        }
        Some(())
    }

    /// Some copies of the largest matrix. The spectral ones are in double precision.
    pub(crate) fn workspace_bytes(self, arguments: &[Argument], results: &[Output]) -> usize {
        let Some((batch, _)) = self.check(arguments, results) else { return 0 };
        let sizes = arguments.iter().map(|it| it.bytes.len()).chain(results.iter().map(|it| it.bytes.len()));
        let matrices = batch.iter().fold(1u64, |count, &size| count.saturating_mul(size));
        let copies = match self {
            Self::Eigh { .. } | Self::Svd { .. } => 8 * size_of::<f64>() / real_part(arguments[0].element).bytes(),
            _ => 2,
        };
        (sizes.max().unwrap_or(0) / matrices.max(1) as usize).saturating_mul(copies)
    }

    /// The batch and the sizes, if every tensor has the type and the shape that the contract gives.
    fn check<'a>(self, arguments: &[Argument<'a>], results: &[Output]) -> Option<(&'a [u64], Sizes)> {
        let main = arguments.get(usize::from(matches!(self, Self::TriangularSolve(_))))?;
        let (batch, &[m, n]) = main.shape.split_last_chunk()?;
        let (element, k) = (main.element, m.min(n));
        let given =
            arguments.iter().map(|it| (it.element, it.shape)).chain(results.iter().map(|it| (it.element, it.shape)));
        let given: Vec<_> = given.map(|(element, shape)| Some((element, shape.strip_prefix(batch)?))).collect();
        let (matrix, real) = (Some((element, &[m, n][..])), Some((real_part(element), &[k][..])));
        let info = Some((ElementType::I32, &[][..]));
        let fits = match (self, arguments.len(), &given[..]) {
            (Self::Cholesky { .. }, 1, _) => m == n && given == [matrix, matrix, info],
            (Self::TriangularSolve(solve), 2, _) => {
                given == [Some((element, &[if solve.left { m } else { n }; 2][..])), matrix, matrix]
            }
            (Self::Lu, 1, _) => given == [matrix, matrix, Some((ElementType::I32, &[k][..])), info],
            (Self::Qr, 1, _) => given == [matrix, matrix, Some((element, &[k][..]))],
            (Self::HouseholderProduct, 2, &[_, Some((tau, &[reflectors])), q]) => {
                m >= n && n >= reflectors && (tau, q) == (element, matrix)
            }
            (Self::Eigh { .. }, 1, _) => m == n && given == [matrix, matrix, real, info],
            (Self::Svd { vectors }, 1, &[_, s, u, vh, status]) => {
                let are =
                    |rows, columns| (u, vh) == (Some((element, &[m, columns][..])), Some((element, &[rows, n][..])));
                (s, status) == (real, info) && (!vectors || are(n, m) || are(k, k))
            }
            _ => false,
        };
        fits.then_some((batch, Sizes { m: m as usize, n: n as usize }))
    }

    /// One matrix of the batch.
    fn solve<T: Number>(self, Sizes { m, n }: Sizes, [a, b]: [&[u8]; 2], results: [&mut [u8]; 4], for_each: ForEach) {
        let [first, second, third, fourth] = results;
        let report = |info: &mut [u8], status: usize| info.copy_from_slice(&(status as i32).to_ne_bytes());
        match self {
            Self::Cholesky { lower } => report(second, triangular::cholesky::<T>(read(a, m), write(first, m), lower)),
            Self::TriangularSolve(solve) => {
                first.copy_from_slice(b);
                solve.in_place::<T>(read(a, if solve.left { m } else { n }), write(first, m), for_each);
            }
            Self::Lu => report(third, lu::factor::<T>(read(a, m), write(first, m), cast_slice_mut(second))),
            Self::Qr => qr::factor::<T>(read(a, m), write(first, m), cast_slice_mut(second)),
            Self::HouseholderProduct => qr::product::<T>(read(a, m), cast_slice(b), write(first, m)),
            Self::Eigh { lower, vectors } => {
                first.fill(0);
                let done =
                    spectral::eigh::<T>(read(a, m), lower, cast_slice_mut(second), vectors.then(|| write(first, m)));
                report(third, poison_unless(done, [first, second]));
            }
            Self::Svd { vectors } => {
                second.fill(0);
                third.fill(0);
                let rows = third.len() / size_of::<T>() / n.max(1);
                let factors = vectors.then(|| (write(second, m), write(third, rows)));
                let done = spectral::svd::<T>(read(a, m), cast_slice_mut(first), factors);
                report(fourth, poison_unless(done, [first, second, third]));
            }
        }
    }
}

fn take<'a>(bytes: &mut &'a mut [u8], count: usize) -> &'a mut [u8] {
    bytes.split_off_mut(..count).expect("the shapes have been checked")
}

fn read<T: Number>(bytes: &[u8], rows: usize) -> MatRef<'_, T> {
    MatRef::from_row_major_slice(cast_slice(bytes), rows, bytes.len() / size_of::<T>() / rows.max(1))
}

fn write<T: Number>(bytes: &mut [u8], rows: usize) -> MatMut<'_, T> {
    let columns = bytes.len() / size_of::<T>() / rows.max(1);
    MatMut::from_row_major_slice_mut(cast_slice_mut(bytes), rows, columns)
}

/// Gives `info`. With every bit set, a float of any type is NaN.
fn poison_unless<const N: usize>(done: bool, results: [&mut [u8]; N]) -> usize {
    results.into_iter().filter(|_| !done).for_each(|result| result.fill(0xff));
    (!done).into()
}
