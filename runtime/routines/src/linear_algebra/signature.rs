//! The types and the shapes that each operation accepts. Every later step relies on this check.

use super::{Operation, Sizes};
use crate::{Argument, Output, real_part};
use tenon_module::ElementType;

/// A tensor's type, and its sizes after the batch.
type Slot<'a> = (ElementType, &'a [u64]);

/// The sizes of a factor that the caller does not want.
const LEFT_OUT: [u64; 2] = [0, 0];

impl Operation {
    /// The argument whose type and sizes decide those of the other tensors.
    pub(super) fn main_argument(self) -> usize {
        match self {
            Self::TriangularSolve(_) => 1,
            Self::HouseholderMultiply(_) => 2,
            Self::TridiagonalSolve { .. } => 3,
            _ => 0,
        }
    }

    /// The batch and the sizes, if every tensor has the type and the shape that the contract gives.
    pub(super) fn check<'a>(
        self,
        arguments: &[Argument<'a>],
        results: &[Output],
    ) -> Option<(&'a [u64], Sizes)> {
        let main = arguments.get(self.main_argument())?;
        let (batch, &[m, n]) = main.shape.split_last_chunk()?;
        let arguments = arguments
            .iter()
            .map(|tensor| Some((tensor.element, tensor.shape.strip_prefix(batch)?)));
        let results = results
            .iter()
            .map(|tensor| Some((tensor.element, tensor.shape.strip_prefix(batch)?)));
        let (arguments, results): (Vec<_>, Vec<_>) = (
            arguments.collect::<Option<_>>()?,
            results.collect::<Option<_>>()?,
        );
        self.accepts(main.element, [m, n], &arguments, &results)
            .then_some((
                batch,
                Sizes {
                    m: m as usize,
                    n: n as usize,
                },
            ))
    }

    fn accepts(
        self,
        element: ElementType,
        [m, n]: [u64; 2],
        arguments: &[Slot],
        results: &[Slot],
    ) -> bool {
        let real = real_part(element);
        let complex = if real == ElementType::F32 {
            ElementType::ComplexF32
        } else {
            ElementType::ComplexF64
        };
        let (k, below_diagonal) = (m.min(n), [n.saturating_sub(1)]);
        let matrix: Slot = (element, &[m, n]);
        let info: Slot = (ElementType::I32, &[]);
        let is_optional_square =
            |slot: Slot, element| slot == (element, &[n, n]) || slot == (element, &LEFT_OUT);
        match (self, arguments, results) {
            (Self::Cholesky { .. }, [_], _) => m == n && results == [matrix, info],
            (Self::CholeskyUpdate, &[_, w], _) => {
                m == n && w == (element, &[n]) && results == [matrix]
            }
            (Self::TriangularSolve(solve), &[a, _], _) => {
                a == (element, &[if solve.left { m } else { n }; 2]) && results == [matrix]
            }
            (Self::TridiagonalSolve { .. }, [diagonals @ .., _], _) => {
                diagonals == [(element, &[m][..]); 3] && results == [matrix, info]
            }
            (Self::Lu, [_], _) => results == [matrix, (ElementType::I32, &[k]), info],
            (Self::Qr, [_], _) => results == [matrix, (element, &[k])],
            (Self::PivotedQr, &[_, leading], _) => {
                leading == (ElementType::I32, &[n]) && results == [matrix, leading, (element, &[k])]
            }
            (Self::HouseholderProduct, &[_, (tau, &[reflectors])], _) => {
                m >= n && n >= reflectors && tau == element && results == [matrix]
            }
            (
                Self::HouseholderMultiply(side),
                &[(qr, &[rows, columns]), (tau, &[reflectors]), _],
                _,
            ) => {
                let fits =
                    rows == (if side.left { m } else { n }) && reflectors <= rows.min(columns);
                fits && [qr, tau] == [element; 2] && results == [matrix]
            }
            (Self::Hessenberg, [_], _) => m == n && results == [matrix, (element, &below_diagonal)],
            (Self::Tridiagonalize { .. }, [_], _) => {
                m == n
                    && results
                        == [
                            matrix,
                            (real, &[n]),
                            (real, &below_diagonal),
                            (element, &below_diagonal),
                        ]
            }
            (Self::Eigh { .. }, [_], &[v, w, status]) => {
                m == n && is_optional_square(v, element) && [w, status] == [(real, &[n][..]), info]
            }
            (Self::Eig, [_], &[w, left, right, status]) => {
                let are_bases =
                    is_optional_square(left, complex) && is_optional_square(right, complex);
                m == n && are_bases && [w, status] == [(complex, &[n][..]), info]
            }
            (Self::Schur, [_], &[t, z, w, status]) => {
                m == n
                    && is_optional_square(z, element)
                    && [t, w, status] == [matrix, (complex, &[n]), info]
            }
            (Self::Svd { vectors }, [_], &[s, u, vh, status]) => {
                let is_one_of = |slot: Slot, shapes: [[u64; 2]; 3]| {
                    shapes.iter().any(|shape| slot == (element, shape))
                };
                let are_factors = is_one_of(u, [[m, m], [m, k], LEFT_OUT])
                    && is_one_of(vh, [[n, n], [k, n], LEFT_OUT]);
                [s, status] == [(real, &[k][..]), info] && (!vectors || are_factors)
            }
            _ => false,
        }
    }
}
