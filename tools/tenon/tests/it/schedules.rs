//! Every schedule of the code generator, at sizes that reach its edges, against plain loops in
//! Rust.
//!
//! The data are small integers, so every order of accumulation gives the same floats. Each program
//! is also built with the vectors and tiles of AVX-512 and of NEON, as code for this machine.

use crate::harness::Folder;
use crate::program::{Program, add_reduction, tensor};

/// Loops as letters, as in `einsum`. An index may be a sum such as `(2h+r)`, and a capital letter
/// has a dynamic size. `!` marks the second operand as a constant.
const REDUCTIONS: &[(&str, &[usize])] = &[
    ("mk,kn->mn", &[1, 1, 1]),
    ("mk,kn->mn", &[7, 5, 3]),
    ("mk,kn->mn", &[61, 67, 83]),
    ("mk,kn->mn", &[96, 64, 160]),
    ("mk,kn->mn", &[25, 2111, 131]),
    ("mk,kn->mn", &[11, 300, 401]),
    ("mk,kn->mn", &[1, 512, 1031]),
    ("mk,kn->mn", &[3, 257, 200]),
    ("mk,kn->nm", &[33, 40, 50]),
    ("mk,nk->mn", &[37, 43, 41]),
    ("mk,nk->mn", &[1, 1003, 77]),
    ("km,kn->mn", &[70, 97, 65]),
    ("km,kn->mn", &[4096, 27, 16]),
    ("km,kn->mn", &[1030, 70, 65]),
    ("mk,nk->mn", &[50, 1024, 100]),
    ("km,nk->mn", &[35, 80, 48]),
    ("bmk,bkn->bmn", &[3, 19, 33, 35]),
    ("mhd,nhd->hmn", &[30, 3, 32, 50]),
    ("mk,nk!->mn", &[50, 70, 45]),
    ("mk,kn!->mn", &[1, 70, 150]),
    ("mk,kn!->mn", &[13, 1500, 96]),
    ("Mk,kn!->Mn", &[5, 24, 40]),
    ("MK,KN->MN", &[31, 700, 37]),
    ("MK,KN->MN", &[2, 0, 3]),
    ("BMk,BNk->BMN", &[2, 19, 32, 19]),
    ("b(h+r)(w+s)c,rsco->bhwo", &[2, 7, 3, 9, 3, 5, 24]),
    ("c(2h+r)(2w+s),ocrs!->ohw", &[6, 7, 3, 5, 3, 40]),
    ("(h+r)(w+s)c,rsc->hwc", &[9, 3, 10, 3, 35]),
    ("(h+r)(w+s)c,hwo->rsco", &[32, 3, 32, 3, 3, 16]),
    ("mn,n->m", &[9, 4099]),
    ("mn,mn->", &[300, 1001]),
];

#[test]
fn reductions_of_two_operands() {
    let mut program = Program::default();
    for (formula, sizes) in REDUCTIONS {
        add_reduction(&mut program, formula, sizes);
    }
    check(&program);
}

#[test]
fn transposes() {
    let cases: &[(&[usize], &[usize])] = &[
        (&[8, 8], &[1, 0]),
        (&[19, 45], &[1, 0]),
        (&[128, 192], &[1, 0]),
        (&[96, 640], &[1, 0]),
        (&[3, 100], &[1, 0]),
        // Sides that are shorter than a vector, alone or with their neighbours.
        (&[9001, 15], &[1, 0]),
        (&[7, 131, 5], &[2, 1, 0]),
        (&[83, 5, 3, 7], &[3, 2, 1, 0]),
        (&[9, 41, 7, 4], &[3, 2, 1, 0]),
        (&[2, 9001, 3, 3], &[3, 0, 2, 1]),
    ];
    let mut program = Program::default();
    for &(shape, axes) in cases {
        let (x, data) = program.argument(shape, &[]);
        let turned: Vec<_> = axes.iter().map(|&axis| shape[axis]).collect();
        let ty = tensor(&turned, &[]);
        let y = program.op(format!(
            "stablehlo.transpose {x}, dims = {axes:?} : ({}) -> {ty}",
            tensor(shape, &[])
        ));
        let stride = |shape: &[usize], axis: usize| shape[axis + 1..].iter().product::<usize>();
        let source = |at: usize| -> usize {
            let step = |(to, &from)| at / stride(&turned, to) % turned[to] * stride(shape, from);
            axes.iter().enumerate().map(step).sum()
        };
        program.result(y, ty, (0..data.len()).map(|at| data[source(at)]).collect());
    }
    check(&program);
}

#[test]
fn sorts_are_stable_and_top_k_takes_the_earlier() {
    let mut program = Program::default();
    for (len, order, kind) in [
        (700, "LT", "TOTALORDER"),
        (700, "GT", "TOTALORDER"),
        (700, "GT", "FLOAT"),
        (37, "LT", "FLOAT"),
    ] {
        let ((keys, data), ty) = (program.argument(&[2, len], &[]), tensor(&[2, len], &[]));
        let places = program.op(format!("stablehlo.iota dim = 1 : {ty}"));
        let sorted = program.ops(
            2,
            format!(
                r#""stablehlo.sort"({keys}, {places}) <{{dimension = 1 : i64, is_stable = true}}> ({{
            ^bb0(%a: tensor<f32>, %b: tensor<f32>, %c: tensor<f32>, %d: tensor<f32>):
              %before = stablehlo.compare {order}, %a, %b, {kind} : (tensor<f32>, tensor<f32>) -> tensor<i1>
              stablehlo.return %before : tensor<i1>
            }}) : ({ty}, {ty}) -> ({ty}, {ty})"#
            ),
        );
        let sign = if order == "LT" { 1.0 } else { -1.0 };
        let ranked = |line: &[f32]| {
            let mut places: Vec<_> = (0..len).collect();
            places.sort_by_key(|&at| (sign * line[at]) as i32);
            places.into_iter().map(|at| at as f32).collect::<Vec<_>>()
        };
        program.result(
            format!("{sorted}#1"),
            ty.clone(),
            data.chunks(len).flat_map(ranked).collect(),
        );
        if order == "GT" {
            let top = program.ops(
                2,
                format!(
                    "chlo.top_k({keys}, k = 120) : {ty} -> (tensor<2x120xf32>, tensor<2x120xi32>)"
                ),
            );
            let places = program.op(format!(
                "stablehlo.convert {top}#1 : (tensor<2x120xi32>) -> tensor<2x120xf32>"
            ));
            program.result(
                places,
                tensor(&[2, 120], &[]),
                data.chunks(len)
                    .flat_map(|line| ranked(line)[..120].to_vec())
                    .collect(),
            );
        }
    }
    check(&program);
}

/// Equal terms, whose roundings all go the same way, through each kind of loop over a depth.
pub fn long_sums(cases: &[[usize; 3]]) -> Program {
    let mut program = Program::default();
    program.tolerance = 1e-5;
    for (&[rows, depth, columns], is_dynamic) in cases
        .iter()
        .flat_map(|sizes| [(sizes, false), (sizes, true)])
    {
        let shapes = [
            ([rows, depth], [false, is_dynamic]),
            ([depth, columns], [is_dynamic, false]),
        ];
        let [left, right] = shapes.map(|(shape, dynamic)| {
            (
                program
                    .argument_of(&shape, &dynamic, vec![0.1; shape[0] * shape[1]])
                    .0,
                tensor(&shape, &dynamic),
            )
        });
        let ty = tensor(&[rows, columns], &[]);
        let product = program.op(format!(
            "stablehlo.dot {}, {} : ({}, {}) -> {ty}",
            left.0, right.0, left.1, right.1
        ));
        program.result(
            product,
            ty,
            vec![(f64::from(0.1f32).powi(2) * depth as f64) as f32; rows * columns],
        );
    }
    program
}

#[test]
fn long_sums_are_accurate() {
    check(&long_sums(&[
        [1, 100_003, 1],
        [4, 50_021, 4],
        [1, 9001, 300],
        [20, 9001, 70],
        [20, 2048, 64],
    ]));
}

/// Gives the kernels and the host program for this machine.
pub fn check(program: &Program) -> String {
    let folder = Folder::new();
    program.write(&folder);
    let kernels = |flags: &str| {
        folder
            .tenon(&format!(
                "compile model.mlir --compile-to=stream -o kernels.mlir {flags}"
            ))
            .succeeds();
        String::from_utf8(folder.read("kernels.mlir")).unwrap()
    };
    let host = kernels("");
    // `cargo xtask aarch64` sets these.
    if let (Ok(flags), Some(runner)) = (
        std::env::var("TENON_CROSS_FLAGS"),
        std::env::var_os("TENON_CROSS_RUNNER"),
    ) {
        folder
            .tenon(&format!("compile model.mlir {flags}"))
            .succeeds();
        program.run_by(runner.as_ref(), &folder, &flags);
        return host;
    }
    let others = [
        "--iree-llvmcpu-target-triple=x86_64 --iree-llvmcpu-target-cpu=x86-64-v4",
        "--iree-llvmcpu-target-triple=x86_64 --iree-llvmcpu-target-cpu=x86-64-v3",
        "--iree-llvmcpu-target-triple=aarch64 --iree-llvmcpu-target-cpu=generic",
        "--iree-opt-level=O0",
    ];
    for flags in others {
        let for_host =
            |text: String, name| text.replacen(entry(&text, name), entry(&host, name), 1);
        folder.write(
            "kernels.mlir",
            ["cpu", "enabled", "features", "scaled_bytes", "triple"]
                .into_iter()
                .fold(kernels(flags), for_host),
        );
        folder
            .tenon("compile kernels.mlir --compile-from=stream -o model.tnm")
            .succeeds();
        program.run(&folder, flags);
    }
    host
}

/// The text of an entry of the target's description.
fn entry<'a>(module: &'a str, name: &str) -> &'a str {
    // No value has a space after a comma, and none of these is the last.
    let from = &module[module.find(&format!(" {name} = ")).unwrap()..];
    &from[..from.find(", ").unwrap()]
}
