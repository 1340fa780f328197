//! The custom calls of linear algebra that JAX writes for each platform, as routines of the
//! runtime.
//!
//! All platforms follow LAPACK's conventions, and differ in their names, in how they spell a
//! setting, and in which scratch tensors they return. The layouts on a call describe memory alone,
//! so nothing is transposed for them. The runtime checks that the tensors fit the routine.
//! `docs/extending/external-routines.md` says what each routine computes.

use super::custom_call::{arguments, expect, malformed, setting, sizes_of_result, zeros};
use crate::dialect::OpAttrs;
use crate::lower::lowering::Lowering;
use crate::lower::scalar::conjugate;
use crate::lower::values::stored;
use tenon_ir::{External, Generic, Loop, Size, Tensors};
use tenon_mlir::{AffineMap, Error, Op, Result, Type, Value};

/// The results of the call, or `None` if its target is not one of these.
pub fn lower(l: &Lowering, op: Op, target: &str) -> Option<Result<Vec<Value>>> {
    let call = Call { l, op };
    Some(match without_platform(target) {
        "potrf" => call
            .lower_triangle()
            .and_then(|lower| call.direct("cholesky", &[lower], 1, 2)),
        "trsm" => call.triangular_solve(),
        "getrf" => call.direct("lu", &[], 1, 3),
        "geqrf" | "Qr" => call.direct("qr", &[], 1, 2),
        "geqp3" => call.direct("pivoted_qr", &[], 2, 3),
        "orgqr" | "ungqr" | "ProductOfElementaryHouseholderReflectors" => {
            call.direct("householder_product", &[], 2, 1)
        }
        "ormqr" | "unmqr" => call.householder_multiply(),
        "gehrd" => call.hessenberg(),
        "sytrd" | "hetrd" => call.tridiagonalize(),
        "gtsv" => call.tridiagonal_solve(false, 5),
        "gtsv2" => call.tridiagonal_solve(false, 1),
        "tridiagonal_solve_perturbed" => call.tridiagonal_solve(true, 1),
        "syevd" | "heevd" => call.eigh(),
        "gesdd" | "gesvd" => call.svd(RightFactor::Adjoint),
        "gesvdj" | "gesvdp" => call.svd(RightFactor::Plain),
        "geev" if !target.starts_with("lapack_") => call.packed_eig(),
        "geev" | "eig_real" | "eig_comp" => call.eig(),
        "gees" => call.schur(),
        "syrk" => call.symmetric_product(),
        "cholesky_update" => call.cholesky_update(),
        "lu_pivots_to_permutation" => call.direct("pivots_to_permutation", &[], 1, 1),
        "csr_sparse_dense" => call.direct("csr_product", &[], 4, 1),
        "LuDecomposition" => call.lu_with_permutation(),
        "Eigh" => call.jacobi_eigh(),
        _ => return None,
    })
}

/// `getrf` for `lapack_sgetrf_ffi` and for `cusolver_getrf_ffi`. It is empty for a target of no
/// known library.
fn without_platform(target: &str) -> &str {
    /// XLA's own, which exports for TPUs use.
    const OF_XLA: [&str; 4] = [
        "Eigh",
        "LuDecomposition",
        "ProductOfElementaryHouseholderReflectors",
        "Qr",
    ];
    let of_gpu = || match target
        .strip_prefix("cu")
        .or_else(|| target.strip_prefix("hip"))?
        .split_once('_')?
    {
        // Without this ending it is an older call, whose settings are a C struct.
        ("solver" | "sparse", routine) => routine.strip_suffix("_ffi"),
        ("hybrid", routine)
        | ("", routine @ ("lu_pivots_to_permutation" | "tridiagonal_solve_perturbed")) => {
            Some(routine)
        }
        ("", "cholesky_update_ffi") => Some("cholesky_update"),
        _ => None,
    };
    let of_lapack = || {
        target
            .strip_prefix("lapack_")?
            .strip_prefix(['s', 'd', 'c', 'z'])?
            .strip_suffix("_ffi")
    };
    match target {
        "tridiagonal_solve_perturbed_ffi" => "tridiagonal_solve_perturbed",
        "cpu_csr_sparse_dense_ffi" => "csr_sparse_dense",
        _ if OF_XLA.contains(&target) => target,
        _ => of_lapack().or_else(of_gpu).unwrap_or_default(),
    }
}

/// Whether an SVD gives V^H or V.
#[derive(Clone, Copy, PartialEq)]
enum RightFactor {
    Adjoint,
    Plain,
}

/// The element type and the sizes of a result.
type Shaped = (Type, Vec<Size>);

#[derive(Clone, Copy)]
struct Call<'a> {
    l: &'a Lowering<'a>,
    op: Op,
}

/// One rule for each family of calls.
impl Call<'_> {
    /// A call whose operands and results are those of the routine.
    fn direct(
        self,
        name: &str,
        parameters: &[i64],
        operands: usize,
        results: usize,
    ) -> Result<Vec<Value>> {
        let arguments = arguments(self.l, self.op, operands, results)?;
        Ok(self.routine(name, parameters, arguments, &self.stated(0..results)?))
    }

    fn triangular_solve(self) -> Result<Vec<Value>> {
        let b = self.l.b;
        // Older versions of JAX pass a factor for the right-hand side.
        let arguments = match arguments(self.l, self.op, 3, 1).as_deref() {
            Ok(&[matrix, sides, factor]) if factor.ty() == sides.ty().element().tensor(&[]) => {
                vec![
                    matrix,
                    b.map(&[sides, factor], sides.ty().element(), |x| {
                        (b.scalar(x[0]) * x[1]).value
                    }),
                ]
            }
            _ => arguments(self.l, self.op, 2, 1)?,
        };
        let parameters = [
            self.letter("side", &["R", "L"])?,
            self.lower_triangle()?,
            self.letter("trans_x", &["N", "T", "C"])?,
            self.letter("diag", &["N", "U"])?,
        ];
        Ok(self.routine(
            "triangular_solve",
            &parameters,
            arguments,
            &self.stated([0])?,
        ))
    }

    fn householder_multiply(self) -> Result<Vec<Value>> {
        self.direct(
            "householder_multiply",
            &[self.flag("left")?.into(), self.flag("transpose")?.into()],
            3,
            1,
        )
    }

    fn hessenberg(self) -> Result<Vec<Value>> {
        let (matrix, _, order) = self.matrix(3)?;
        if setting(self.op, "low") != Some(1)
            || setting(self.op, "high").is_none_or(|high| order != high.into())
        {
            return Err(malformed(
                self.op,
                "'low' and 'high' to span the whole matrix",
            ));
        }
        let results = self.routine("hessenberg", &[], vec![matrix], &self.stated(0..2)?);
        Ok([results, vec![zeros(self.l, self.op, 2)?]].concat())
    }

    fn tridiagonalize(self) -> Result<Vec<Value>> {
        let (matrix, ..) = self.matrix(5)?;
        let results = self.routine(
            "tridiagonalize",
            &[self.lower_triangle()?],
            vec![matrix],
            &self.stated(0..4)?,
        );
        Ok([results, vec![zeros(self.l, self.op, 4)?]].concat())
    }

    /// With five results, the overwritten diagonals come before the solution, and `info` after it.
    fn tridiagonal_solve(self, perturb: bool, results: usize) -> Result<Vec<Value>> {
        let arguments = arguments(self.l, self.op, 4, results)?;
        let (sides, diagonals) = (arguments[3], arguments[..3].to_vec());
        let shapes = [self.like(sides), (self.l.b.int(32), self.batch_of(sides)?)];
        let solved = self.routine("tridiagonal_solve", &[perturb.into()], arguments, &shapes);
        Ok(if results == 1 {
            vec![solved[0]]
        } else {
            [diagonals, solved].concat()
        })
    }

    fn eigh(self) -> Result<Vec<Value>> {
        let (matrix, batch, _) = self.matrix(3)?;
        let vectors = setting(self.op, "mode").is_none() || self.letter("mode", &["N", "V"])? == 1;
        let shapes = [vec![self.factor(0, vectors, &batch)?], self.stated(1..3)?].concat();
        let mut results = self.routine(
            "eigh",
            &[self.lower_triangle()?, vectors.into()],
            vec![matrix],
            &shapes,
        );
        results[0] = self.factor_or_zeros(0, vectors, results[0])?;
        Ok(results)
    }

    /// The results are the overwritten matrix, the values, two factors and `info`.
    fn svd(self, right_factor: RightFactor) -> Result<Vec<Value>> {
        let (matrix, batch, _) = self.matrix(5)?;
        let vectors = self.switch("compute_uv", "mode", ["N", "AS"])?;
        // cuSOLVER takes a wide matrix as its transpose. Read in the other order, its two factors
        // change places.
        let (left, right) = if setting(self.op, "transposed") == Some(1) {
            (3, 2)
        } else {
            (2, 3)
        };
        let mut vh = self.factor(right, vectors, &batch)?;
        if right_factor == RightFactor::Plain {
            vh.1[batch.len()..].reverse();
        }
        let shapes = [
            self.stated([1])?,
            vec![self.factor(left, vectors, &batch)?, vh],
            self.stated([4])?,
        ]
        .concat();
        let found = self.routine("svd", &[vectors.into()], vec![matrix], &shapes);
        let mut results = vec![matrix, found[0], found[1], found[2], found[3]];
        results[left] = self.factor_or_zeros(left, vectors, found[1])?;
        let v = if right_factor == RightFactor::Plain {
            self.adjoint(found[2])
        } else {
            found[2]
        };
        results[right] = self.factor_or_zeros(right, vectors, v)?;
        Ok(results)
    }

    /// The results are the eigenvalues, the left and the right eigenvectors, and `info`.
    fn eig(self) -> Result<Vec<Value>> {
        let first_basis = if self.is_real() { 2 } else { 1 };
        let (matrix, ..) = self.matrix(first_basis + 3)?;
        let ([values, left, right, info], wanted) = self.eigenproblem(matrix)?;
        let left = self.factor_or_zeros(first_basis, wanted[0], left)?;
        let right = self.factor_or_zeros(first_basis + 1, wanted[1], right)?;
        Ok([self.split_if_real(values), vec![left, right, info]].concat())
    }

    /// cuSOLVER returns the overwritten matrix first. Its eigenvectors of a real matrix are real
    /// too: the two columns of a conjugate pair hold the real and the imaginary part of the first
    /// vector.
    fn packed_eig(self) -> Result<Vec<Value>> {
        let (b, (matrix, ..)) = (self.l.b, self.matrix(5)?);
        let ([values, left, right, info], wanted) = self.eigenproblem(matrix)?;
        let pack = |basis: Value| {
            let rank = basis.ty().rank();
            let by_column = AffineMap::select(rank, (0..rank).filter(|&dim| dim != rank - 2));
            let inputs = vec![(basis, AffineMap::identity(rank)), (values, by_column)];
            b.compute(inputs, &b.sizes(basis), &[matrix.ty().element()], |x| {
                let (element, is_second_of_pair) = (b.scalar(x[0]), b.scalar(x[1]).imag().lt(0.0));
                vec![
                    is_second_of_pair
                        .select(-element.imag(), element.real())
                        .value,
                ]
            })[0]
        };
        let basis = |position: usize, is_wanted: bool, basis: Value| {
            self.factor_or_zeros(
                position,
                is_wanted,
                if is_wanted && self.is_real() {
                    pack(basis)
                } else {
                    basis
                },
            )
        };
        Ok(vec![
            matrix,
            values,
            basis(2, wanted[0], left)?,
            basis(3, wanted[1], right)?,
            info,
        ])
    }

    /// The results are T, Z, the eigenvalues, the number of those that were sorted to the front,
    /// and `info`.
    fn schur(self) -> Result<Vec<Value>> {
        let count = if self.is_real() { 6 } else { 5 };
        let (matrix, batch, order) = self.matrix(count)?;
        self.letter("sort", &["N"])?;
        let vectors = self.letter("mode", &["N", "V"])? == 1;
        let values = (
            self.complex_element(matrix)?,
            [&batch[..], &[order]].concat(),
        );
        let shapes = [
            self.like(matrix),
            self.factor(1, vectors, &batch)?,
            values,
            (self.l.b.int(32), batch),
        ];
        let found = self.routine("schur", &[], vec![matrix], &shapes);
        let (z, sorted) = (
            self.factor_or_zeros(1, vectors, found[1])?,
            zeros(self.l, self.op, count - 2)?,
        );
        Ok([
            vec![found[0], z],
            self.split_if_real(found[2]),
            vec![sorted, found[3]],
        ]
        .concat())
    }

    /// `alpha A A^T + beta C`. BLAS gives one triangle of it, and does not read C if `beta` is
    /// zero.
    fn symmetric_product(self) -> Result<Vec<Value>> {
        let (l, b, operands) = (self.l, self.l.b, arguments(self.l, self.op, 4, 1)?);
        let [a, c, alpha, beta] = [0, 1, 2, 3].map(|position| operands[position]);
        let (element, rank, batch) = (a.ty().element(), a.ty().rank(), self.batch_of(a)?);
        let fits = element.real().is_float()
            && (c.ty().element(), c.ty().rank()) == (element, rank)
            && [alpha.ty(), beta.ty()] == [element.tensor(&[]); 2];
        expect(
            self.op,
            fits && !self.flag("transpose")?,
            "two matrices and two factors of one type, untransposed",
        )?;
        let sizes = [batch, vec![b.size(a, rank - 2); 2]].concat();
        for (&size, given) in sizes.iter().zip(b.sizes(c)) {
            l.agree(self.op, size, given)?;
        }
        // The loops are the batch, the row, the column and the depth.
        let row_of_a = |row: usize| {
            (
                a,
                AffineMap::select(rank + 1, (0..rank - 2).chain([row, rank])),
            )
        };
        let zero = b.int_of(element, 0);
        let product = Generic {
            loops: [vec![Loop::Parallel; rank], vec![Loop::Reduction]].concat(),
            inputs: vec![row_of_a(rank - 2), row_of_a(rank - 1)],
            outputs: vec![(
                b.splat(zero.value, &sizes),
                AffineMap::select(rank + 1, 0..rank),
            )],
        };
        let product = product.build(b, |x, sum| {
            vec![(b.scalar(sum[0]) + b.scalar(x[0]) * x[1]).value]
        })[0];
        Ok(vec![b.map(
            &[product, b.reshape(c, &sizes), alpha, beta],
            element,
            |x| {
                let [product, c, alpha, beta] = [0, 1, 2, 3].map(|position| b.scalar(x[position]));
                (alpha * product + beta.eq(zero).select(zero, beta * c)).value
            },
        )])
    }

    /// The second result is the overwritten vector.
    fn cholesky_update(self) -> Result<Vec<Value>> {
        let operands = arguments(self.l, self.op, 2, 2)?;
        Ok(vec![
            self.routine("cholesky_update", &[], operands.clone(), &self.stated([0])?)[0],
            operands[1],
        ])
    }

    /// XLA's LU counts its pivots from 0, and also gives their permutation.
    fn lu_with_permutation(self) -> Result<Vec<Value>> {
        let (b, (matrix, batch, _)) = (self.l.b, self.matrix(3)?);
        let mut shapes = self.stated(0..2)?;
        expect(self.op, shapes[1].0 == b.int(32), "pivots of type i32")?;
        shapes.push((b.int(32), batch));
        let found = self.routine("lu", &[], vec![matrix], &shapes);
        let pivots = b.map(&[found[1]], b.int(32), |x| (b.scalar(x[0]) - 1).value);
        Ok(vec![
            found[0],
            pivots,
            self.routine(
                "pivots_to_permutation",
                &[],
                vec![pivots],
                &self.stated([2])?,
            )[0],
        ])
    }

    /// Its settings are `lower,sorted,sweeps,tolerance`. A caller that asks for no sorting relies
    /// on the order in which Jacobi's method leaves the eigenvalues.
    fn jacobi_eigh(self) -> Result<Vec<Value>> {
        let (matrix, batch, _) = self.matrix(2)?;
        let lower = match self
            .op
            .text("backend_config")?
            .split(',')
            .collect::<Vec<_>>()[..]
        {
            [lower @ ("0" | "1"), "1", ..] => lower == "1",
            _ => {
                let message = "the custom call 'Eigh' is supported only with sorted eigenvalues; export for 'cpu'";
                return Err(Error::unsupported(self.op, message));
            }
        };
        let shapes = [self.stated(0..2)?, vec![(self.l.b.int(32), batch)]].concat();
        Ok(self.routine("eigh", &[lower.into(), 1], vec![matrix], &shapes)[..2].to_vec())
    }
}

/// What the rules share.
impl Call<'_> {
    fn routine(
        self,
        name: &str,
        parameters: &[i64],
        arguments: Vec<Value>,
        results: &[Shaped],
    ) -> Vec<Value> {
        External {
            name,
            parameters: parameters.to_vec(),
            arguments,
        }
        .build(self.l.b, results)
    }

    /// The results of the routine `eig`, and whether the call wants the left and the right
    /// eigenvectors.
    fn eigenproblem(self, matrix: Value) -> Result<([Value; 4], [bool; 2])> {
        let wanted = [
            self.switch("left", "compute_left", ["N", "V"])?,
            self.switch("right", "compute_right", ["N", "V"])?,
        ];
        let (complex, batch) = (self.complex_element(matrix)?, self.batch_of(matrix)?);
        let order = self.l.b.size(matrix, batch.len());
        let [left, right] = wanted.map(|is_wanted| {
            (
                complex,
                [&batch[..], &[if is_wanted { order } else { 0.into() }; 2]].concat(),
            )
        });
        let shapes = [
            (complex, [&batch[..], &[order]].concat()),
            left,
            right,
            (self.l.b.int(32), batch),
        ];
        let found = self.routine("eig", &[], vec![matrix], &shapes);
        Ok(([found[0], found[1], found[2], found[3]], wanted))
    }

    /// The one operand of a call with so many results, its batch, and its number of columns.
    fn matrix(self, results: usize) -> Result<(Value, Vec<Size>, Size)> {
        let matrix = arguments(self.l, self.op, 1, results)?[0];
        let batch = self.batch_of(matrix)?;
        let columns = self.l.b.size(matrix, batch.len() + 1);
        Ok((matrix, batch, columns))
    }

    fn batch_of(self, matrix: Value) -> Result<Vec<Size>> {
        let sizes = self.l.b.sizes(matrix);
        Ok(sizes
            .split_last_chunk::<2>()
            .ok_or_else(|| malformed(self.op, "a matrix"))?
            .0
            .to_vec())
    }

    fn is_real(self) -> bool {
        self.op
            .operands()
            .first()
            .is_none_or(|matrix| !matrix.ty().element().is_complex())
    }

    fn complex_element(self, matrix: Value) -> Result<Type> {
        let (b, part) = (self.l.b, matrix.ty().element().real());
        expect(
            self.op,
            part == b.f32() || part == b.f64(),
            "a matrix of f32, f64 or complex numbers",
        )?;
        Ok(part.complex())
    }

    fn like(self, tensor: Value) -> Shaped {
        (tensor.ty().element(), self.l.b.sizes(tensor))
    }

    /// Some of the call's results, as it states them.
    fn stated(self, positions: impl IntoIterator<Item = usize>) -> Result<Vec<Shaped>> {
        let shaped = |at: usize| {
            Ok((
                stored(self.op.result(at).ty()).element(),
                sizes_of_result(self.l, self.op, at)?,
            ))
        };
        positions.into_iter().map(shaped).collect()
    }

    /// A result that a setting may turn off. JAX states its full size even then, which the routine
    /// must not be given.
    fn factor(self, position: usize, is_wanted: bool, batch: &[Size]) -> Result<Shaped> {
        if is_wanted {
            return Ok(self.stated([position])?.remove(0));
        }
        Ok((
            stored(self.op.result(position).ty()).element(),
            [batch, &[0.into(); 2]].concat(),
        ))
    }

    fn factor_or_zeros(self, position: usize, is_wanted: bool, factor: Value) -> Result<Value> {
        if is_wanted {
            Ok(factor)
        } else {
            zeros(self.l, self.op, position)
        }
    }

    /// The calls for a real matrix give the real and the imaginary parts of its eigenvalues apart.
    fn split_if_real(self, values: Value) -> Vec<Value> {
        let (b, part) = (self.l.b, values.ty().element().real());
        if !self.is_real() {
            return vec![values];
        }
        vec![
            b.map(&[values], part, |x| b.scalar(x[0]).real().value),
            b.map(&[values], part, |x| b.scalar(x[0]).imag().value),
        ]
    }

    fn adjoint(self, matrix: Value) -> Value {
        let (b, rank) = (self.l.b, matrix.ty().rank());
        let mut order: Vec<_> = (0..rank).collect();
        order[rank.saturating_sub(2)..].reverse();
        b.map(&[b.transpose(matrix, &order)], matrix.ty().element(), |x| {
            conjugate(b.scalar(x[0])).value
        })
    }

    /// 1 if the call reads the lower triangle, and else 0.
    fn lower_triangle(self) -> Result<i64> {
        self.switch("lower", "uplo", ["U", "L"]).map(i64::from)
    }

    /// A setting that is a boolean for GPUs, and for LAPACK one of the letters for false and for
    /// true.
    fn switch(self, of_gpu: &str, of_lapack: &str, letters: [&str; 2]) -> Result<bool> {
        if self.op.text("call_target_name")?.starts_with("lapack_") {
            self.letter(of_lapack, &letters).map(|choice| choice == 1)
        } else {
            self.flag(of_gpu)
        }
    }

    fn flag(self, name: &str) -> Result<bool> {
        setting(self.op, name)
            .map(|value| value != 0)
            .ok_or_else(|| malformed(self.op, &format!("the setting '{name}'")))
    }

    /// The position of the choice that has the setting's letter.
    fn letter(self, name: &str, choices: &[&str]) -> Result<i64> {
        let letter = setting(self.op, name).and_then(|code| char::from_u32(code as u32));
        let choice =
            letter.and_then(|letter| choices.iter().position(|letters| letters.contains(letter)));
        let choice = choice.ok_or_else(|| {
            malformed(
                self.op,
                &format!("'{name}' to be one of {}", choices.concat()),
            )
        });
        choice.map(|choice| choice as i64)
    }
}
