//! The routines that a GPU runs as kernels, on the Vulkan device, against their definitions in
//! double precision.

use crate::gpu_schedules::{WIDE, check};
use crate::program::{Program, tensor};
use std::f64::consts::TAU;

type Complex = [f64; 2];

fn times(x: Complex, y: Complex) -> Complex {
    [x[0] * y[0] - x[1] * y[1], x[0] * y[1] + x[1] * y[0]]
}

fn sum(terms: impl Iterator<Item = Complex>) -> Complex {
    terms.fold([0.0; 2], |sum, term| [sum[0] + term[0], sum[1] + term[1]])
}

fn typed(shape: &[usize], dynamic: &[bool], is_complex: bool) -> String {
    tensor(shape, dynamic).replace("f32", if is_complex { "complex<f32>" } else { "f32" })
}

fn random(program: &mut Program, count: usize, is_complex: bool) -> Vec<Complex> {
    let data = program.data(&[count, 2]);
    data.chunks(2)
        .map(|number| {
            [
                number[0].into(),
                if is_complex { number[1].into() } else { 0.0 },
            ]
        })
        .collect()
}

/// An argument with these numbers, as its name and its type.
fn argument(
    program: &mut Program,
    (shape, dynamic): (&[usize], &[bool]),
    is_complex: bool,
    numbers: &[Complex],
) -> (String, String) {
    let mut part = |at: usize| {
        program
            .argument_of(
                shape,
                dynamic,
                numbers.iter().map(|number| number[at] as f32).collect(),
            )
            .0
    };
    let (real, ty) = (part(0), typed(shape, dynamic, is_complex));
    if !is_complex {
        return (real, ty);
    }
    let imaginary = part(1);
    (
        program.op(format!("stablehlo.complex {real}, {imaginary} : {ty}")),
        ty,
    )
}

/// A complex result is checked as the sum of its real part and twice its imaginary one.
fn result(program: &mut Program, (mut name, ty): (String, String), numbers: &[Complex]) {
    let real = ty.replace("complex<f32>", "f32");
    if real != ty {
        let [x, y] = ["real", "imag"]
            .map(|part| program.op(format!("stablehlo.{part} {name} : ({ty}) -> {real}")));
        name = [&y, &y].into_iter().fold(x, |sum, addend| {
            program.op(format!("stablehlo.add {sum}, {addend} : {real}"))
        });
    }
    program.result(
        name,
        real,
        numbers
            .iter()
            .map(|number| (number[0] + 2.0 * number[1]) as f32)
            .collect(),
    );
}

/// The forward transform along the dimension of `len` whose elements are `stride` apart.
fn transform(numbers: &[Complex], len: usize, stride: usize) -> Vec<Complex> {
    let root = |power: usize| (-TAU * power as f64 / len as f64).sin_cos();
    let roots: Vec<_> = (0..len)
        .map(root)
        .map(|(sine, cosine)| [cosine, sine])
        .collect();
    let one = |at: usize| {
        let frequency = at / stride % len;
        sum((0..len).map(|sample| {
            times(
                numbers[at - frequency * stride + sample * stride],
                roots[sample * frequency % len],
            )
        }))
    };
    (0..numbers.len()).map(one).collect()
}

#[test]
fn fourier_transforms() {
    let mut program = Program::default();
    program.tolerance = 2e-6;
    // Several butterflies, a chirp, a line too long for one workgroup, and two dimensions with a
    // real side.
    for (kind, shape @ [_, rows, len], dynamic) in [
        ("FFT", [5, 1, 84], true),
        ("IFFT", [2, 1, 17], false),
        ("RFFT", [1, 1, 2304], false),
        ("IRFFT", [2, 5, 6], false),
    ] {
        let (is_complex, is_inverse) = (!kind.contains('R'), kind.starts_with('I'));
        let signal = random(&mut program, shape.iter().product(), is_complex);
        let kept = if is_complex { len } else { len / 2 + 1 };
        let spectrum = transform(&transform(&signal, len, 1), rows, len);
        let spectrum = spectrum
            .chunks(len)
            .flat_map(|line| &line[..kept])
            .copied()
            .collect();
        let mut sides = [
            (shape, is_complex, signal),
            ([shape[0], rows, kept], true, spectrum),
        ];
        sides.rotate_left(is_inverse.into());
        let (x, from) = argument(
            &mut program,
            (&sides[0].0, &[dynamic]),
            sides[0].1,
            &sides[0].2,
        );
        let (to, lengths) = (
            typed(&sides[1].0, &[dynamic], sides[1].1),
            &shape[if rows == 1 { 2 } else { 1 }..],
        );
        let y = program.op(format!(
            "stablehlo.fft {x}, type = {kind}, length = {lengths:?} : ({from}) -> {to}"
        ));
        result(&mut program, (y, to), &sides[1].2);
    }
    check(&program, WIDE, &["fft_", "rfft_lines_again"]);
}

/// Row-major, with its number of columns.
struct Matrix(Vec<Complex>, usize);

impl Matrix {
    /// A lower triangle that is far from singular.
    fn lower(program: &mut Program, len: usize, is_complex: bool) -> Self {
        let element = |(at, entry): (usize, Complex)| match (at / len).cmp(&(at % len)) {
            std::cmp::Ordering::Less => [0.0; 2],
            std::cmp::Ordering::Equal => [32.0 + entry[0], 0.0],
            std::cmp::Ordering::Greater => entry,
        };
        Self(
            random(program, len * len, is_complex)
                .into_iter()
                .enumerate()
                .map(element)
                .collect(),
            len,
        )
    }

    fn adjoint(&self) -> Self {
        let rows = self.0.len() / self.1;
        Self(
            (0..self.0.len())
                .map(|at| self.0[at % rows * self.1 + at / rows])
                .map(|entry| [entry[0], -entry[1]])
                .collect(),
            rows,
        )
    }

    fn times(&self, other: &Self) -> Self {
        let element = |row: &[Complex], column| {
            sum(row
                .iter()
                .zip(other.0.chunks(other.1))
                .map(|(&x, factors): (_, &[_])| times(x, factors[column])))
        };
        Self(
            self.0
                .chunks(self.1)
                .flat_map(|row| (0..other.1).map(move |column| element(row, column)))
                .collect(),
            other.1,
        )
    }
}

#[test]
fn cholesky_factors_or_gives_nan() {
    let mut program = Program::default();
    program.tolerance = 1e-5;
    for (len, is_complex, is_lower, dynamic) in [(150, false, true, true), (3, true, false, false)]
    {
        let lower = Matrix::lower(&mut program, len, is_complex);
        let mut both = lower.times(&lower.adjoint()).0.repeat(2);
        both[2 * len * len - 1] = [-1.0, 0.0];
        let (a, ty) = argument(
            &mut program,
            (&[2, len, len], &[dynamic; 3]),
            is_complex,
            &both,
        );
        let y = program.op(format!("stablehlo.cholesky {a}, lower = {is_lower} : {ty}"));
        let factor = if is_lower { lower } else { lower.adjoint() };
        result(
            &mut program,
            (y, ty),
            &[factor.0, vec![[f64::NAN; 2]; len * len]].concat(),
        );
    }
    check(&program, WIDE, &["cholesky_panel"]);
}

#[test]
fn triangular_solves() {
    let mut program = Program::default();
    program.tolerance = 1e-5;
    for (len, others, is_complex, is_left, is_lower, is_adjoint) in [
        (70, 9, false, true, true, true),
        (3, 70, true, false, false, true),
        (4, 1, false, false, true, false),
    ] {
        let lower = Matrix::lower(&mut program, len, is_complex);
        let a = if is_lower { lower } else { lower.adjoint() };
        let (adjoint, shape) = (
            a.adjoint(),
            if is_left {
                [len, others]
            } else {
                [others, len]
            },
        );
        let (applied, x) = (
            if is_adjoint { &adjoint } else { &a },
            Matrix(random(&mut program, len * others, is_complex), shape[1]),
        );
        let b = if is_left {
            applied.times(&x)
        } else {
            x.times(applied)
        };
        let (a, square) = argument(&mut program, (&[len, len], &[]), is_complex, &a.0);
        let (b, ty) = argument(&mut program, (&shape, &[is_complex]), is_complex, &b.0);
        let y = program.op(format!(
            r#""stablehlo.triangular_solve"({a}, {b}) <{{left_side = {is_left}, lower = {is_lower}, unit_diagonal = false,
              transpose_a = #stablehlo<transpose {}>}}> : ({square}, {ty}) -> {ty}"#,
            if is_adjoint { "ADJOINT" } else { "NO_TRANSPOSE" }
        ));
        result(&mut program, (y, ty), &x.0);
    }
    check(&program, WIDE, &["triangular_solve_panel"]);
}
