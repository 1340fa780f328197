//! The real functions of `tenon_numerics::special`.

use crate::accuracy::{Random, Width, reference, samples};
use crate::native::{Kernel, Native};
use std::f64::consts::PI;
use tenon_mlir::{Builder, Op, Scalar};
use tenon_numerics::special;

type Formula = for<'b> fn(&[Scalar<'b>]) -> Scalar<'b>;

fn formula(name: &str) -> Option<Formula> {
    macro_rules! formulas {
        ($($function:ident($($at:literal),*))*) => {
            match name {
                $(stringify!($function) => Some(|x| special::$function($(x[$at]),*)),)*
                _ => None,
            }
        };
    }
    formulas! {
        asin(0) acos(0) atan(0) asinh(0) acosh(0) atanh(0) sinh(0) cosh(0) square(0) cbrt(0)
        erf_inv(0) bessel_i1e(0) lgamma(0) digamma(0) polygamma(0, 1) zeta(0, 1) next_after(0, 1)
    }
}

/// An op that stands for the special function `name`, if there is one, until [`emit`] replaces it.
pub fn call(name: &str, operands: &[&str], ty: &str) -> Option<String> {
    let (operands, types) = (operands.join(", "), vec![ty; operands.len()].join(", "));
    formula(name).map(|_| {
        format!(
            "builtin.unrealized_conversion_cast {operands} : {types} to {ty} {{name = {name:?}}}"
        )
    })
}

pub fn emit(call: Op) {
    let b = Builder::before(call);
    let operands: Vec<_> = call
        .operands()
        .into_iter()
        .map(|value| b.scalar(value))
        .collect();
    call.replace(&[
        formula(call.attr("name").unwrap().as_str().unwrap()).unwrap()(&operands).value,
    ]);
}

struct Case {
    name: &'static str,
    domain: &'static str,
    reference: &'static str,
    arguments: fn(&mut Random, Width) -> Vec<f64>,
    /// An error counts in the last place of the result, or of this if it is larger.
    floor: f64,
    limit: f64,
}

const fn case(
    [name, domain, reference]: [&'static str; 3],
    floor: f64,
    limit: f64,
    arguments: fn(&mut Random, Width) -> Vec<f64>,
) -> Case {
    Case {
        name,
        domain,
        reference,
        arguments,
        floor,
        limit,
    }
}

const CASES: &[Case] = &[
    case(
        ["erf_inv", "all", "erfinvl(a0)"],
        0.0,
        4.0,
        |random, width| {
            vec![if random.bits() % 2 == 0 {
                random.number(width)
            } else {
                1.0 - random.between(-54.0, 0.0).exp2()
            }]
        },
    ),
    case(
        ["bessel_i1e", "all", "i1el(a0)"],
        0.0,
        6.0,
        |random, width| vec![random.number(width)],
    ),
    case(
        ["lgamma", "x > 0", "lgammal(a0)"],
        0.0,
        4.5,
        |random, width| vec![random.number(width).abs()],
    ),
    case(
        ["lgamma", "x < 0", "lgammal(a0)"],
        8.0,
        4.0,
        |random, width| vec![-random.number(width).abs()],
    ),
    case(
        ["digamma", "x > 0", "digammal(a0)"],
        0.125,
        5.0,
        |random, width| vec![random.number(width).abs()],
    ),
    case(
        ["digamma", "x < 0", "a0 == floorl(a0) ? NAN : digammal(a0)"],
        4.0,
        5.0,
        |random, _| vec![random.between(-30.0, 0.0)],
    ),
    case(
        ["zeta", "1 < s < 10, q > 0", "zetal(a0, a1)"],
        0.0,
        9.0,
        |random, _| {
            vec![
                random.between(1.001, 10.0),
                random.between(-6.0, 10.0).exp2(),
            ]
        },
    ),
    case(
        ["zeta", "even s < 10, q < 0", "zetal(a0, a1)"],
        0.0,
        9.0,
        |random, _| {
            vec![
                2.0 * random.between(1.0, 5.0).floor(),
                random.between(-30.0, 0.0),
            ]
        },
    ),
    case(
        [
            "polygamma",
            "n < 8, x > 0",
            "-powl(-1, a0) * tgammal(a0 + 1) * zetal(a0 + 1, a1)",
        ],
        0.0,
        9.0,
        |random, _| {
            vec![
                random.between(1.0, 8.0).floor(),
                random.between(-6.0, 10.0).exp2(),
            ]
        },
    ),
];

#[test]
fn accuracy() {
    let arity = |case: &Case| (case.arguments)(&mut Random(0), Width::Single).len();
    let exact = reference(
        &CASES
            .iter()
            .map(|case| (arity(case), case.reference.into()))
            .collect::<Vec<_>>(),
    );
    let mut failures = Vec::new();
    for width in [Width::Single, Width::Double] {
        let native = compile(
            width.name(),
            CASES.iter().map(|case| (case.name, arity(case))),
        );
        for (index, case) in CASES.iter().enumerate() {
            // The references are slow.
            let (mut random, count) =
                (Random(4), samples() / if arity(case) == 1 { 4 } else { 40 });
            let rows: Vec<_> = (0..count)
                .map(|_| (case.arguments)(&mut random, width))
                .collect();
            let column = |at: usize| rows.iter().map(|row| width.round(row[at])).collect();
            let inputs: Vec<Vec<f64>> = (0..arity(case)).map(column).collect();
            let (got, want) = (
                &width.run(&native, index, 1, &inputs, 1)[0],
                exact.run::<_, f64>(index, 1, &inputs, 4),
            );
            let error = |i: usize| {
                width.error(
                    got[i],
                    [want[0][i], want[1][i]],
                    want[0][i].abs().max(case.floor),
                )
            };
            let i = (0..count)
                .max_by(|&i, &j| error(i).total_cmp(&error(j)))
                .unwrap();
            let (name, domain, at) = (case.name, case.domain, &rows[i]);
            let line = format!(
                "{} {name} ({domain}): {:.2} ULP at {at:?}: {:?}",
                width.name(),
                error(i),
                got[i]
            );
            println!("{line}");
            failures.extend((error(i) > case.limit).then_some(line));
        }
    }
    assert!(failures.is_empty(), "{failures:#?}");
}

#[test]
fn special_values() {
    const INF: f64 = f64::INFINITY;
    const NAN: f64 = f64::NAN;
    type Point<'a> = (&'a [f64], f64);
    let rows: &[(&str, &[Point])] = &[
        (
            "erf_inv",
            &[(&[-0.0], -0.0), (&[-1.0], -INF), (&[1.5], NAN)],
        ),
        (
            "bessel_i1e",
            &[(&[-0.0], -0.0), (&[-INF], -0.0), (&[NAN], NAN)],
        ),
        (
            "lgamma",
            &[
                (&[1.0], 0.0),
                (&[2.0], 0.0),
                (&[-0.0], INF),
                (&[-3.0], INF),
                (&[-INF], INF),
                (&[NAN], NAN),
            ],
        ),
        ("digamma", &[(&[0.0], NAN), (&[-2.0], NAN), (&[INF], INF)]),
        (
            "zeta",
            &[
                (&[1.0, 2.0], INF),
                (&[0.5, 2.0], NAN),
                (&[2.0, -1.0], INF),
                (&[2.5, -0.5], NAN),
                (&[2.0, INF], 0.0),
            ],
        ),
        (
            "polygamma",
            &[
                (&[1.0, 1.0], PI * PI / 6.0),
                (&[0.0, INF], INF),
                (&[0.5, 1.0], NAN),
                (&[-1.0, 1.0], NAN),
            ],
        ),
        (
            "next_after",
            &[
                (&[0.0, -1.0], -1e-45),
                (&[-1e-45, 1.0], -0.0),
                (&[0.0, -0.0], -0.0),
                (&[1.0, NAN], NAN),
            ],
        ),
        (
            "next_after",
            &[
                (&[INF, 0.0], f32::MAX.into()),
                (&[-1.0, -2.0], (-1f32).next_down().into()),
            ],
        ),
    ];
    let native = compile(
        "f32",
        rows.iter().map(|(name, points)| (*name, points[0].0.len())),
    );
    for (index, (name, points)) in rows.iter().enumerate() {
        for &(operands, want) in *points {
            let inputs: Vec<_> = operands.iter().map(|&x| vec![x]).collect();
            let got = Width::Single.run(&native, index, 1, &inputs, 1)[0][0];
            assert_eq!(
                format!("{:?}", got as f32),
                format!("{:?}", want as f32),
                "{name} of {operands:?}"
            );
        }
    }
}

fn compile<'a>(ty: &str, functions: impl Iterator<Item = (&'a str, usize)>) -> Native {
    let kernel = |(name, arity)| {
        Kernel::new(
            &[ty; 2][..arity],
            &[ty],
            format!(
                "%r0 = {}",
                call(name, &["%a0", "%a1"][..arity], ty).unwrap()
            ),
        )
    };
    Native::new(
        &[("tenon-expand-math", &[])],
        &functions.map(kernel).collect::<Vec<_>>(),
    )
}
