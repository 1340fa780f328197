//! `tenon-expand-complex`: accuracy over the whole plane, and special values.

use crate::accuracy::{Random, Width, reference, samples};
use crate::native::{Kernel, Native};
use crate::special;

/// What an error is measured against.
#[derive(Clone, Copy, PartialEq)]
enum Unit {
    /// The last place of each part.
    Part,
    /// The last place of the larger part, for a function of which a part cancels along a curve.
    Whole,
}
use Unit::{Part, Whole};

/// The op, its value in C for z and w, and the largest error allowed, in ULP.
const FUNCTIONS: &[(&str, &str, f64, Unit)] = &[
    ("abs", "cabsl(z)", 1.3, Part),
    ("angle", "cargl(z)", 2.0, Part),
    (
        "sign",
        "z == 0 ? z : PARTS(a0 / cabsl(z), a1 / cabsl(z))",
        2.5,
        Part,
    ),
    ("sqrt", "csqrtl(z)", 2.5, Part),
    ("rsqrt", "1 / csqrtl(z)", 4.5, Whole),
    ("cbrt", "cpowl(z, 1.0L / 3)", 4.0, Whole),
    ("exp", "cexpl(z)", 4.0, Part),
    ("expm1", "cexpm1l(z)", 4.0, Whole),
    ("log", "clogl(z)", 3.0, Part),
    ("log1p", "clog1pl(z)", 3.0, Whole),
    ("sin", "csinl(z)", 4.0, Part),
    ("cos", "ccosl(z)", 4.0, Part),
    ("tan", "ctanl(z)", 7.0, Part),
    ("tanh", "ctanhl(z)", 7.0, Part),
    ("asin", "casinl(z)", 5.0, Part),
    ("acos", "cacosl(z)", 5.0, Part),
    ("atan", "catanl(z)", 4.0, Part),
    ("asinh", "casinhl(z)", 5.0, Part),
    ("acosh", "cacoshl(z)", 5.0, Part),
    ("atanh", "catanhl(z)", 4.0, Part),
    ("sinh", "csinhl(z)", 4.0, Part),
    ("cosh", "ccoshl(z)", 4.0, Part),
    (
        "square",
        "PARTS((a0 - a1) * (a0 + a1), 2 * a0 * a1)",
        2.5,
        Part,
    ),
    ("div", "z / w", 3.5, Whole),
];

#[test]
fn complex64() {
    check(Width::Single);
}

#[test]
fn complex128() {
    check(Width::Double);
}

fn check(width: Width) {
    let native = compile(
        width,
        &FUNCTIONS
            .iter()
            .map(|function| function.0)
            .collect::<Vec<_>>(),
    );
    let with_operands = |formula| {
        format!("({{ long double complex z = PARTS(a0, a1), w = PARTS(a2, a3); {formula}; }})")
    };
    let exact = reference(
        &FUNCTIONS
            .iter()
            .map(|function| (4, with_operands(function.1)))
            .collect::<Vec<_>>(),
    );
    let inputs = arguments(width);
    let mut failures = Vec::new();
    for (index, &(name, _, limit, unit)) in FUNCTIONS.iter().enumerate() {
        let (got, want) = (
            width.run(&native, index, 1, &inputs, 2),
            exact.run::<f64, f64>(index, 1, &inputs, 4),
        );
        let errors = (0..inputs[0].len()).map(|i| {
            let whole = want[0][i].abs().max(want[2][i].abs());
            let error = |part: usize| {
                let exact = [want[2 * part][i], want[2 * part + 1][i]];
                width.error(
                    got[part][i],
                    exact,
                    if unit == Part { exact[0] } else { whole },
                )
            };
            (error(0).max(error(1)), i)
        });
        let (error, i) = errors.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
        let at: Vec<_> = inputs.iter().map(|input| input[i]).collect();
        let (got, want) = ([got[0][i], got[1][i]], [want[0][i], want[2][i]]);
        let line = format!(
            "complex<{}> {name}: {error:.2} ULP at {at:?}: {got:?} for {want:?}",
            width.name()
        );
        println!("{line}");
        failures.extend((error > limit).then_some(line));
    }
    assert!(failures.is_empty(), "{failures:#?}");
}

/// The errors of these grow with their condition, so they are tried where that is small.
#[test]
fn power_and_atan2() {
    let native = compile(Width::Double, &["pow", "atan2"]);
    let formulas = [
        "cpowl(PARTS(a0, a1), PARTS(a2, a3))",
        "catanl(PARTS(a0, a1) / PARTS(a2, a3))",
    ];
    let exact = reference(&formulas.map(|formula| (4, formula.into())));
    let mut random = Random(5);
    let ranges = [(-1.0, 1.0), (0.5, 1.0), (2.0, 3.0), (-1.0, 1.0)];
    let inputs = ranges.map(|(low, high)| {
        (0..1000)
            .map(|_| random.between(low, high))
            .collect::<Vec<_>>()
    });
    for (index, formula) in formulas.iter().enumerate() {
        let (got, want) = (
            Width::Double.run(&native, index, 1, &inputs, 2),
            exact.run::<_, f64>(index, 1, &inputs, 4),
        );
        for i in 0..inputs[0].len() {
            let error = (got[0][i] - want[0][i]).hypot(got[1][i] - want[2][i])
                / want[0][i].hypot(want[2][i]);
            assert!(
                error < 16.0 * f64::EPSILON,
                "{formula}: {error:e} at {:?}",
                inputs.each_ref().map(|input| input[i])
            );
        }
    }
}

#[test]
fn special_values() {
    const INF: f64 = f64::INFINITY;
    const NAN: f64 = f64::NAN;
    use std::f64::consts::{FRAC_PI_2, PI};
    let rows: &[(&str, [f64; 4], [f64; 2])] = &[
        ("abs", [NAN, -INF, 0.0, 0.0], [INF, 0.0]),
        ("sign", [NAN, 1.0, 0.0, 0.0], [NAN, NAN]),
        ("sqrt", [-4.0, -0.0, 0.0, 0.0], [0.0, -2.0]),
        ("sqrt", [-0.0, -0.0, 0.0, 0.0], [0.0, -0.0]),
        ("sqrt", [NAN, -INF, 0.0, 0.0], [INF, -INF]),
        ("sqrt", [-INF, 1.0, 0.0, 0.0], [0.0, INF]),
        ("exp", [INF, -0.0, 0.0, 0.0], [INF, -0.0]),
        ("exp", [-INF, 3.0, 0.0, 0.0], [-0.0, 0.0]),
        ("exp", [1.0, INF, 0.0, 0.0], [NAN, NAN]),
        ("log", [-0.0, -0.0, 0.0, 0.0], [-INF, -PI]),
        ("log", [1.0, INF, 0.0, 0.0], [INF, FRAC_PI_2]),
        ("log", [INF, NAN, 0.0, 0.0], [INF, NAN]),
        ("log1p", [-1.0, 0.0, 0.0, 0.0], [-INF, 0.0]),
        ("sin", [0.0, INF, 0.0, 0.0], [0.0, INF]),
        ("cos", [0.0, INF, 0.0, 0.0], [INF, -0.0]),
        ("tanh", [-INF, INF, 0.0, 0.0], [-1.0, 0.0]),
        ("asin", [2.0, -0.0, 0.0, 0.0], [FRAC_PI_2, -2f64.acosh()]),
        ("acos", [-INF, 1.0, 0.0, 0.0], [PI, -INF]),
        ("acosh", [INF, NAN, 0.0, 0.0], [INF, NAN]),
        ("atanh", [-1.0, 0.0, 0.0, 0.0], [-INF, 0.0]),
        ("atanh", [INF, -INF, 0.0, 0.0], [0.0, -FRAC_PI_2]),
        ("div", [1.0, -1.0, 0.0, 0.0], [INF, -INF]),
        ("div", [INF, 1.0, 1.0, 1.0], [INF, -INF]),
        ("div", [1.0, 1.0, INF, INF], [0.0, 0.0]),
        ("div", [1.0, 2.0, 0.0, 8.0], [0.25, -0.125]),
        ("pow", [NAN, NAN, 0.0, 0.0], [1.0, 0.0]),
        ("pow", [0.0, 0.0, 2.0, 1.0], [0.0, 0.0]),
        ("pow", [2.0, 0.0, 100.0, 0.0], [2f64.powi(100), 0.0]),
    ];
    let mut ops: Vec<_> = rows.iter().map(|row| row.0).collect();
    ops.dedup();
    let native = compile(Width::Double, &ops);
    for (name, operands, want) in rows {
        let index = ops.iter().position(|op| op == name).unwrap();
        let got = Width::Double
            .run(&native, index, 1, &operands.map(|x| vec![x]), 2)
            .concat();
        assert_eq!(
            format!("{got:?}"),
            format!("{want:?}"),
            "{name} of {operands:?}"
        );
    }
}

/// Kernels from the parts of z and w to the parts of the result.
fn compile(width: Width, ops: &[&str]) -> Native {
    let (part, ty) = (width.name(), format!("complex<{}>", width.name()));
    let kernel = |op: &&str| {
        let operands = if matches!(*op, "div" | "pow" | "atan2") {
            "%z, %w"
        } else {
            "%z"
        };
        let results = if matches!(*op, "abs" | "angle") {
            format!("%r0 = complex.{op} %z : {ty}\n%r1 = arith.constant 0.0 : {part}")
        } else {
            let call = special::call(op, &["%z"], &ty)
                .unwrap_or_else(|| format!("complex.{op} {operands} : {ty}"));
            format!("%r = {call}\n%r0 = complex.re %r : {ty}\n%r1 = complex.im %r : {ty}")
        };
        let body = format!(
            "%z = complex.create %a0, %a1 : {ty}\n%w = complex.create %a2, %a3 : {ty}\n{results}"
        );
        Kernel::new(&[part; 4], &[part; 2], body)
    };
    Native::new(
        &[("tenon-expand-complex", &[]), ("tenon-expand-math", &[])],
        &ops.iter().map(kernel).collect::<Vec<_>>(),
    )
}

/// Finite parts: every pair of special ones, random ones, and points near the unit circle.
fn arguments(width: Width) -> Vec<Vec<f64>> {
    let (special, mut random) = (width.special_values(), Random(2));
    let mut rows: Vec<_> = special
        .iter()
        .flat_map(|&x| special.iter().map(move |&y| [x, y, y, 0.75]))
        .collect();
    for i in 0..samples() {
        let mut row = [0; 4].map(|_| random.number(width));
        if i % 8 == 0 {
            (row[0], row[1]) = random.between(-4.0, 4.0).sin_cos();
        }
        rows.push(row.map(|x| width.round(x)));
    }
    rows.retain(|row| row.iter().all(|x| x.is_finite()) && row[..2] != [0.0, 0.0]);
    (0..4)
        .map(|column| rows.iter().map(|row| row[column]).collect())
        .collect()
}
