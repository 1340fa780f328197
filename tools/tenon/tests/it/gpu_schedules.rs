//! Every schedule of the GPU code generator, on the Vulkan device, against plain loops in Rust.
//!
//! A description with one processor makes small tensors take the large tiles and wide loads, and
//! one with many makes them split. Each test also says which stages it must have reached.

use crate::harness::Folder;
use crate::program::{Program, add_reduction, tensor};

/// Figures that replace those of the description. Shuffles within 4 threads are right for any
/// larger subgroup.
pub const NARROW: &[(&str, i64)] = &[
    ("processors", 1),
    ("subgroup_size", 4),
    ("shared_bytes", 32 << 10),
];
pub const WIDE: &[(&str, i64)] = &[("processors", 132), ("shared_bytes", 16 << 10)];

pub fn check(program: &Program, figures: &[(&str, i64)], stages: &[&str]) {
    let folder = Folder::new();
    program.write(&folder);
    let text = |arguments: &str| folder.tenon(&format!("compile {arguments}")).succeeds().out;
    let described = text("model.mlir --iree-hal-target-device=vulkan --compile-to=stream");
    let changed = figures.iter().fold(described, |text, (name, value)| {
        let (before, rest) = text.split_once(&format!(" {name} = ")).unwrap();
        format!(
            "{before} {name} = {value}{}",
            rest.trim_start_matches(|c: char| c.is_ascii_digit())
        )
    });
    folder.write("kernels.mlir", changed);
    text("kernels.mlir --compile-from=stream -o model.tnm");
    let module = folder.read("model.tnm");
    let is_missing = |name: &&&str| {
        !module
            .windows(name.len())
            .any(|window| window == name.as_bytes())
    };
    assert_eq!(
        stages.iter().find(is_missing),
        None,
        "no kernel has this name"
    );
    program.run(&folder, &format!("{figures:?}"));
}

fn products(cases: &[(&str, &[usize])]) -> Program {
    let mut program = Program::default();
    cases
        .iter()
        .for_each(|(formula, sizes)| add_reduction(&mut program, formula, sizes));
    program
}

#[test]
fn large_tiles() {
    let cases: &[(&str, &[usize])] = &[
        ("mk,kn->mn", &[125, 43, 251]),
        ("km,nk->mn", &[32, 64, 60]),
        ("b(h+r)(w+s)c,rsco!->bhwo", &[2, 7, 3, 9, 3, 8, 36]),
        ("BMk,BNk->BMN", &[2, 19, 12, 70]),
        ("MK,KN->MN", &[2, 0, 3]),
        ("(h+r)(w+s)c,rsc->hwc", &[19, 3, 10, 3, 36]),
    ];
    check(&products(cases), NARROW, &[]);
}

#[test]
fn split_depths_and_products_with_a_vector() {
    let cases: &[(&str, &[usize])] = &[
        ("mk,kn->nm", &[25, 2111, 13]),
        ("mK,Kn->mn", &[9, 700, 12]),
        ("mk,kn!->mn", &[1, 5000, 72]),
        ("mk,nk->mn", &[3, 1003, 77]),
        ("mn,mn->", &[300, 1001]),
        ("N,N->", &[70001]),
    ];
    check(
        &products(cases),
        WIDE,
        &["contract_tiles", "contract_parts"],
    );
}

#[test]
fn each_version_of_a_dynamic_product_takes_its_sizes_up_to_their_ends() {
    let sizes = [0, 1, 95, 96, 767, 768, 6143, 6144].map(|size| [size, 200, 12]);
    let mut cases: Vec<(&str, &[usize])> = Vec::new();
    cases.extend(sizes.iter().map(|sizes| ("Mk,kn->Mn", &sizes[..])));
    cases.extend([
        ("mk,kN->mN", &[12, 200, 95][..]),
        ("mk,kN->mN", &[12, 200, 768]),
    ]);
    check(&products(&cases), WIDE, &["contract_tiles_again"]);
}

/// The weights are the same for 1,024 steps, which is longer than a part of the depth.
#[test]
fn a_product_whose_parts_are_none() {
    let mut program = Program::default();
    let (x, left) = program.argument(&[12, 6, 1024], &[]);
    let (w, right) = program.argument(&[6, 8], &[]);
    let spread = program.op(format!(
        "stablehlo.broadcast_in_dim {w}, dims = [0, 2] : (tensor<6x8xf32>) -> tensor<6x1024x8xf32>"
    ));
    let y = program.op(format!(
        "stablehlo.dot_general {x}, {spread}, contracting_dims = [1, 2] x [0, 1]
          : (tensor<12x6x1024xf32>, tensor<6x1024x8xf32>) -> tensor<12x8xf32>"
    ));
    let sum = |at: usize| {
        let term = |step: usize| left[at / 8 * 6144 + step] * right[step / 1024 * 8 + at % 8];
        (0..6144).map(term).sum()
    };
    program.result(y, tensor(&[12, 8], &[]), (0..96).map(sum).collect());
    check(&program, WIDE, &["contract_rows"]);
}

#[test]
fn long_sums_are_accurate() {
    check(
        &crate::schedules::long_sums(&[[9, 5003, 12], [1, 5003, 64]]),
        NARROW,
        &[],
    );
}

#[test]
fn a_convolution_pads_as_it_stages() {
    let mut program = Program::default();
    let ((x, image), (w, filter)) = (
        program.argument(&[2, 21, 6], &[]),
        program.argument(&[3, 6, 10], &[]),
    );
    let y = program.op(format!(
        "stablehlo.convolution({x}, {w}) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {{pad = [[2, 0]]}}
          {{batch_group_count = 1 : i64, feature_group_count = 1 : i64}}
          : (tensor<2x21x6xf32>, tensor<3x6x10xf32>) -> tensor<2x21x10xf32>"
    ));
    let sum = |at: usize| {
        let steps = (0..18).filter(|step| at / 10 % 21 + step / 6 >= 2);
        steps
            .map(|step| image[at / 10 * 6 + step - 12] * filter[step * 10 + at % 10])
            .sum()
    };
    program.result(y, tensor(&[2, 21, 10], &[]), (0..420).map(sum).collect());
    check(&program, NARROW, &["contract_0"]);
}

#[test]
fn maps_and_transposes() {
    let mut program = Program::default();
    for (rows, columns, dynamic) in [(45, 70, false), (33, 19, true), (3, 100, false)] {
        let ((x, data), from) = (
            program.argument(&[rows, columns], &[dynamic; 2]),
            tensor(&[rows, columns], &[dynamic; 2]),
        );
        let ty = tensor(&[columns, rows], &[dynamic; 2]);
        let y = program.op(format!(
            "stablehlo.transpose {x}, dims = [1, 0] : ({from}) -> {ty}"
        ));
        program.result(
            y,
            ty,
            (0..rows * columns)
                .map(|at| data[at % rows * columns + at / rows])
                .collect(),
        );
    }
    for (len, dynamic) in [(4100, false), (4099, false), (1027, true)] {
        let ((x, data), ty) = (
            program.argument(&[len], &[dynamic]),
            tensor(&[len], &[dynamic]),
        );
        let y = program.op(format!("stablehlo.multiply {x}, {x} : {ty}"));
        program.result(y, ty, data.iter().map(|x| x * x).collect());
    }
    check(&program, NARROW, &[]);
}

/// `operation` along dimension 1 of a matrix, and then repeated along that again.
fn along_rows(
    program: &mut Program,
    (x, ty, rows): (&str, &str, &str),
    operation: &str,
    init: &str,
) -> String {
    let init = program.op(format!("stablehlo.constant dense<{init}> : tensor<f32>"));
    let reduced = format!(
        "stablehlo.reduce({x} init: {init}) applies stablehlo.{operation} across dimensions = [1]"
    );
    let reduced = program.op(format!("{reduced} : ({ty}, tensor<f32>) -> {rows}"));
    let maps = r#"indexing_maps = [affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i, j)>]"#;
    program.op(format!(
        r#"linalg.generic {{{maps}, iterator_types = ["parallel", "parallel"]}} ins({reduced} : {rows}) outs({x} : {ty}) {{
        ^bb0(%element: f32, %unused: f32):
          linalg.yield %element : f32
        }} -> {ty}"#
    ))
}

#[test]
fn softmaxes() {
    let mut program = Program::default();
    program.tolerance = 1e-5;
    for (shape, dynamic) in [
        ([70, 6], false),
        ([5, 520], false),
        ([3, 1001], true),
        ([2, 70001], false),
    ] {
        let ((x, data), ty) = (
            program.argument(&shape, &[dynamic; 2]),
            tensor(&shape, &[dynamic; 2]),
        );
        let rows = tensor(&shape[..1], &[dynamic]);
        let highest = along_rows(&mut program, (&x, &ty, &rows), "maximum", "0xFF800000");
        let shifted = program.op(format!("stablehlo.subtract {x}, {highest} : {ty}"));
        let weights = program.op(format!("stablehlo.exponential {shifted} : {ty}"));
        let total = along_rows(&mut program, (&weights, &ty, &rows), "add", "0.0");
        let y = program.op(format!("stablehlo.divide {weights}, {total} : {ty}"));
        program.result(
            y,
            ty,
            data.chunks(shape[1])
                .flat_map(softmax)
                .map(|value| value as f32)
                .collect(),
        );
    }
    check(&program, WIDE, &["reduce_parts"]);
}

fn softmax<T: Copy + Into<f64>>(row: &[T]) -> Vec<f64> {
    let highest = row
        .iter()
        .fold(f64::MIN, |most, &value| most.max(value.into()));
    let weights: Vec<_> = row
        .iter()
        .map(|&value| (value.into() - highest).exp())
        .collect();
    let total: f64 = weights.iter().sum();
    weights.into_iter().map(|weight| weight / total).collect()
}

#[test]
fn an_arg_max_takes_the_first_maximum_or_nan() {
    let mut program = Program::default();
    for (shape @ [rows, columns], dim) in [([3, 301], 1), ([200, 5], 0), ([2, 70001], 1)] {
        let mut data = program.data(&shape);
        [2 * rows * columns / 3, rows * columns - columns / 5]
            .into_iter()
            .for_each(|at| data[at] = f32::NAN);
        data[columns / 3] = 9.0;
        let ((x, data), ty, each) = (
            program.argument_of(&shape, &[], data),
            tensor(&shape, &[]),
            tensor(&[shape[1 - dim]], &[]),
        );
        let places = program.op(format!("stablehlo.iota dim = {dim} : {ty}"));
        let [low, zero] = ["0xFF800000", "0.0"]
            .map(|value| program.op(format!("stablehlo.constant dense<{value}> : tensor<f32>")));
        let found = program.ops(
            2,
            format!(
                "stablehlo.reduce({x} init: {low}), ({places} init: {zero}) across dimensions = [{dim}]
              : ({ty}, {ty}, tensor<f32>, tensor<f32>) -> ({each}, {each})
            reducer(%a: tensor<f32>, %b: tensor<f32>) (%i: tensor<f32>, %j: tensor<f32>) {{
              %above = stablehlo.compare GT, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
              %nan = stablehlo.compare NE, %a, %a : (tensor<f32>, tensor<f32>) -> tensor<i1>
              %same = stablehlo.compare EQ, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
              %wins = stablehlo.or %above, %nan : tensor<i1>
              %stays = stablehlo.or %wins, %same : tensor<i1>
              %value = stablehlo.select %wins, %a, %b : tensor<i1>, tensor<f32>
              %place = stablehlo.select %stays, %i, %j : tensor<i1>, tensor<f32>
              stablehlo.return %value, %place : tensor<f32>, tensor<f32>
            }}"
            ),
        );
        let first = |line: usize| {
            let element = |at: usize| {
                if dim == 1 {
                    data[line * columns + at]
                } else {
                    data[at * columns + line]
                }
            };
            (0..shape[dim])
                .rev()
                .max_by(|&x, &y| element(x).total_cmp(&element(y)))
                .unwrap() as f32
        };
        program.result(
            format!("{found}#1"),
            each,
            (0..shape[1 - dim]).map(first).collect(),
        );
    }
    check(&program, WIDE, &["reduce_parts"]);
}

#[test]
fn sorts_are_stable_and_top_k_takes_the_earlier() {
    let mut program = Program::default();
    for (shape @ [_, len], dynamic) in [([30, 37], false), ([2, 5001], false), ([2, 1100], true)] {
        let mut data = program.data(&shape);
        data.iter_mut()
            .step_by(50)
            .filter(|_| dynamic)
            .for_each(|value| *value = f32::NAN);
        let ((keys, data), ty) = (
            program.argument_of(&shape, &[dynamic; 2], data),
            tensor(&shape, &[dynamic; 2]),
        );
        let places = program
            .argument_of(
                &shape,
                &[dynamic; 2],
                (0..data.len()).map(|at| (at % len) as f32).collect(),
            )
            .0;
        let sorted = program.ops(
            2,
            format!(
                r#""stablehlo.sort"({keys}, {places}) <{{dimension = 1 : i64, is_stable = true}}> ({{
            ^bb0(%a: tensor<f32>, %b: tensor<f32>, %c: tensor<f32>, %d: tensor<f32>):
              %before = stablehlo.compare GT, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
              stablehlo.return %before : tensor<i1>
            }}) : ({ty}, {ty}) -> ({ty}, {ty})"#
            ),
        );
        let ranked = |line: &[f32]| {
            let mut places: Vec<_> = (0..len).collect();
            places.sort_by_key(|&at| (line[at].is_nan(), -line[at] as i32));
            places.into_iter().map(|at| at as f32).collect::<Vec<_>>()
        };
        program.result(
            format!("{sorted}#1"),
            ty.clone(),
            data.chunks(len).flat_map(ranked).collect(),
        );
        if len > 5000 {
            let top = program.ops(
                2,
                format!(
                    "chlo.top_k({keys}, k = 90) : {ty} -> (tensor<2x90xf32>, tensor<2x90xi32>)"
                ),
            );
            let places = program.op(format!(
                "stablehlo.convert {top}#1 : (tensor<2x90xi32>) -> tensor<2x90xf32>"
            ));
            program.result(
                places,
                tensor(&[2, 90], &[]),
                data.chunks(len)
                    .flat_map(|line| ranked(line)[..90].to_vec())
                    .collect(),
            );
        }
    }
    check(&program, WIDE, &["sort_merge", "top_k_blocks_again"]);
}

#[test]
fn scans() {
    let mut program = Program::default();
    let cases = [
        ([3, 2500], 1, false, false),
        ([1, 20001], 1, true, false),
        ([700, 40], 0, false, false),
        ([1, 9001], 1, false, true),
    ];
    for (shape @ [_, columns], dim, reverse, dynamic) in cases {
        let ((x, mut sums), ty) = (
            program.argument(&shape, &[false, dynamic]),
            tensor(&shape, &[false, dynamic]),
        );
        let y = program.op(format!(
            r#""tenon.scan"({x}) ({{
            ^bb0(%a: f32, %b: f32):
              %sum = arith.addf %a, %b : f32
              "tenon.yield"(%sum) : (f32) -> ()
            }}) {{dimension = {dim}{}}} : ({ty}) -> {ty}"#,
            if reverse { ", reverse" } else { "" }
        ));
        let (step, last) = (if dim == 0 { columns } else { 1 }, sums.len() - 1);
        for at in (step..=last).filter(|at| dim == 0 || at % columns > 0) {
            let [current, before] = [at, at - step].map(|at| if reverse { last - at } else { at });
            sums[current] += sums[before];
        }
        program.result(y, ty, sums);
    }
    check(&program, WIDE, &["scan_totals", "scan_carries"]);
}

#[test]
fn scatters_combine_in_order_and_skip_what_falls_outside() {
    let mut program = Program::default();
    let (add, replace, subtract) = (
        "arith.addf %a, %b",
        "arith.addf %b, %b",
        "arith.subf %b, %a",
    );
    for (count, [height, columns], body, dynamic) in [
        (7, [2, 5], add, false),
        (1500, [1, 36], add, false),
        (700, [3, 2], add, false),
        (40, [1, 1], add, false),
        (90, [3, 1], add, true),
        (200, [2, 3], replace, false),
        (50, [1, 2], subtract, false),
    ] {
        let ((whole, mut expected), ty) = (
            program.argument(&[4, columns], &[]),
            tensor(&[4, columns], &[]),
        );
        let ((starts, rows), listed) = (
            program.argument(&[count, 1], &[dynamic]),
            tensor(&[count, 1], &[dynamic]),
        );
        let ((updates, news), integers) = (
            program.argument(&[count, height, columns], &[dynamic]),
            listed.replace("f32", "i64"),
        );
        let starts = program.op(format!(
            "stablehlo.convert {starts} : ({listed}) -> {integers}"
        ));
        let y = program.op(format!(
            r#""tenon.scatter"({whole}, {starts}, {updates}) ({{
            ^bb0(%a: f32, %b: f32):
              %new = {body} : f32
              "tenon.yield"(%new) : (f32) -> ()
            }}) {{dimensions = array<i64: 0>}} : ({ty}, {integers}, {}) -> {ty}"#,
            tensor(&[count, height, columns], &[dynamic])
        ));
        for (at, new) in news.into_iter().enumerate() {
            let place = rows[at / (height * columns)] as isize * columns as isize
                + (at % (height * columns)) as isize;
            if let Some(old) = usize::try_from(place)
                .ok()
                .and_then(|place| expected.get_mut(place))
            {
                *old = if body == add {
                    *old + new
                } else if body == replace {
                    2.0 * new
                } else {
                    new - *old
                };
            }
        }
        program.result(y, ty, expected);
    }
    // The more processors there are, the more scatters are reductions.
    check(&program, WIDE, &["scatter_totals", "scatter_map"]);
    check(&program, NARROW, &["scatter_merge"]);
}

/// Query `i` sees the keys up to `i - lag`, so with a lag the first ones see none, and weight all
/// keys alike.
fn add_attention(
    program: &mut Program,
    [queries, keys, depth, features]: [usize; 4],
    lag: usize,
    dynamic: bool,
) {
    let shapes = [
        [queries, depth],
        [keys, depth],
        [keys, features],
        [queries, features],
        [queries, keys],
    ];
    let [q, k, v] = [0, 1, 2].map(|at| program.argument(&shapes[at], &[dynamic]));
    let [q_type, k_type, v_type, result] = [0, 1, 2, 3].map(|at| tensor(&shapes[at], &[dynamic]));
    let (ty, rows) = (
        tensor(&shapes[4], &[dynamic; 2]),
        tensor(&[queries], &[dynamic]),
    );
    let is_seen = |at: usize| at % keys + lag <= at / keys;
    let bias = (0..queries * keys)
        .map(|at| if is_seen(at) { 0.0 } else { f32::MIN })
        .collect();
    let (bias, biases) = program.argument_of(&shapes[4], &[dynamic; 2], bias);

    let dot = "stablehlo.dot_general";
    let products = program.op(format!(
        "{dot} {}, {}, contracting_dims = [1] x [1] : ({q_type}, {k_type}) -> {ty}",
        q.0, k.0
    ));
    let scores = program.op(format!("stablehlo.add {products}, {bias} : {ty}"));
    let highest = along_rows(program, (&scores, &ty, &rows), "maximum", "0xFF800000");
    let shifted = program.op(format!("stablehlo.subtract {scores}, {highest} : {ty}"));
    let weights = program.op(format!("stablehlo.exponential {shifted} : {ty}"));
    let total = along_rows(program, (&weights, &ty, &rows), "add", "0.0");
    let shares = program.op(format!("stablehlo.divide {weights}, {total} : {ty}"));
    let y = program.op(format!(
        "{dot} {shares}, {}, contracting_dims = [1] x [0] : ({ty}, {v_type}) -> {result}",
        v.0
    ));

    let row = |(query, biases): (&[f32], &[f32])| {
        let score = |(key, bias): (&[f32], &f32)| {
            query.iter().zip(key).map(|(x, y)| x * y).sum::<f32>() + bias
        };
        let shares = softmax(&k.1.chunks(depth).zip(biases).map(score).collect::<Vec<_>>());
        let sum = |at: usize| {
            v.1.chunks(features)
                .zip(&shares)
                .map(|(values, share)| f64::from(values[at]) * share)
                .sum::<f64>()
        };
        (0..features).map(|at| sum(at) as f32).collect::<Vec<_>>()
    };
    program.result(
        y,
        result,
        q.1.chunks(depth)
            .zip(biases.chunks(keys))
            .flat_map(row)
            .collect(),
    );
}

#[test]
fn attention() {
    for (figures, sizes, lag, dynamic) in [
        (NARROW, [130, 150, 20, 68], 3, false),
        (WIDE, [37, 101, 7, 9], 0, true),
    ] {
        let mut program = Program::default();
        program.tolerance = 1e-5;
        add_attention(&mut program, sizes, lag, dynamic);
        check(&program, figures, &["attention_"]);
    }
}

/// Each step of the body has the one before as both operands, so a walk without a memory takes 2^64
/// steps.
#[test]
fn a_reduction_whose_body_reuses_its_values() {
    let mut program = Program::default();
    let ((x, data), (init, start)) = (program.argument(&[3, 40], &[]), program.argument(&[3], &[]));
    let chain: String = (0..64)
        .map(|at| {
            format!("%c{} = arith.maximumf %c{at}, %d{at} : f32\n%d{0} = arith.minimumf %c{at}, %d{at} : f32\n", at + 1)
        })
        .collect();
    let most = program.op(format!(
        "linalg.reduce ins({x} : tensor<3x40xf32>) outs({init} : tensor<3xf32>) dimensions = [1] (%x: f32, %c0: f32) {{
           %d0 = arith.negf %c0 : f32
           {chain}
           %next = arith.addf %x, %c64 : f32
           %result = arith.maximumf %next, %c64 : f32
           linalg.yield %result : f32
         }}"
    ));
    let fold =
        |(row, &start): (&[f32], &f32)| row.iter().fold(start, |most, x| most.abs() + x.max(0.0));
    program.result(
        most,
        tensor(&[3], &[]),
        data.chunks(40).zip(&start).map(fold).collect(),
    );
    check(&program, WIDE, &[]);
}
