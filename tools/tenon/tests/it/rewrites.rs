//! Programs that the optimiser rewrites into something else, against plain loops in Rust.

use crate::program::{Program, tensor};
use crate::schedules::check;

#[test]
fn transposed_convolutions_keep_the_nan_of_an_infinite_weight() {
    let mut program = Program::default();
    // The stride, the taps, and the padding before and after.
    for (at, [stride, taps, low, high]) in [[2, 4, 2, 2], [2, 3, 2, 1], [3, 2, 0, 4], [4, 5, 7, 3]]
        .into_iter()
        .enumerate()
    {
        let (len, channels, features) = (6, 3, 5);
        let count = (len - 1) * stride + 1 + low + high - taps + 1;
        let (x, mut w) = (
            program.argument(&[1, len, channels], &[]),
            program.constant(&[taps, channels, features]),
        );
        if at > 0 {
            w.1[features + 2] = f32::INFINITY;
            w = program.argument_of(&[taps, channels, features], &[], w.1);
        }
        let types = [
            [1, len, channels],
            [taps, channels, features],
            [1, count, features],
        ]
        .map(|shape| tensor(&shape, &[]));
        let y = program.op(format!(
            "stablehlo.convolution({}, {}) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {{pad = [[{low}, {high}]], \
             lhs_dilate = [{stride}]}} {{batch_group_count = 1 : i64, feature_group_count = 1 : i64}} : ({}, {}) -> {}",
            x.0, w.0, types[0], types[1], types[2]
        ));
        let spread = |place: usize, channel| match place.checked_sub(low) {
            Some(place) if place % stride == 0 && place / stride < len => {
                x.1[place / stride * channels + channel]
            }
            _ => 0.0,
        };
        let term = |at: usize, step: usize| {
            spread(at / features + step / channels, step % channels)
                * w.1[step * features + at % features]
        };
        let expected =
            (0..count * features).map(|at| (0..taps * channels).map(|step| term(at, step)).sum());
        program.result(y, types[2].clone(), expected.collect());
    }
    check(&program);
}

#[test]
fn products_of_bytes_reach_both_ends_of_their_range() {
    let mut program = Program::default();
    for ([m, k, n], [left, right]) in [
        ([40, 64, 70], ["i8", "i8"]),
        ([33, 130, 96], ["ui8", "i8"]),
        ([40, 65, 70], ["i8", "ui8"]),
    ] {
        let mut operand = |shape: [usize; 2], element: &str| {
            let lowest = if element == "i8" { -128.0 } else { 0.0 };
            let data = (0..shape[0] * shape[1])
                .map(|at| lowest + [0.0, 255.0, 1.0, 254.0, 77.0][at * at / 7 % 5]);
            let ((name, data), ty) = (
                program.argument_of(&shape, &[], data.collect()),
                tensor(&shape, &[]),
            );
            let wide = ty.replace("f32", "i32");
            let narrow = program.op(format!(
                "stablehlo.convert {name} : ({ty}) -> {}",
                ty.replace("f32", element)
            ));
            (
                program.op(format!(
                    "stablehlo.convert {narrow} : ({}) -> {wide}",
                    ty.replace("f32", element)
                )),
                wide,
                data,
            )
        };
        let (a, b, ty) = (
            operand([m, k], left),
            operand([k, n], right),
            tensor(&[m, n], &[]),
        );
        let sums = ty.replace("f32", "i32");
        let y = program.op(format!(
            "stablehlo.dot_general {}, {}, contracting_dims = [1] x [0] : ({}, {}) -> {sums}",
            a.0, b.0, a.1, b.1
        ));
        let y = program.op(format!("stablehlo.convert {y} : ({sums}) -> {ty}"));
        program.result(
            y,
            ty,
            (0..m * n)
                .map(|at| {
                    (0..k)
                        .map(|step| a.2[at / n * k + step] * b.2[step * n + at % n])
                        .sum()
                })
                .collect(),
        );
    }
    assert_eq!(check(&program).matches("kernel = @contract_").count(), 3);
}

#[test]
fn a_slice_of_a_product_has_the_right_rows_and_counters() {
    let mut program = Program::default();
    let (x, w, ty) = (
        program.argument(&[20, 8], &[]),
        program.constant(&[8, 30]),
        tensor(&[20, 30], &[]),
    );
    let y = program.op(format!(
        "stablehlo.dot_general {}, {}, contracting_dims = [1] x [0] : (tensor<20x8xf32>, tensor<8x30xf32>) -> {ty}",
        x.0, w.0
    ));
    let rows = program.op(format!("stablehlo.iota dim = 0 : {ty}"));
    let y = program.op(format!("stablehlo.add {y}, {rows} : {ty}"));
    let y = program.op(format!(
        "stablehlo.reshape {y} : ({ty}) -> tensor<20x1x30xf32>"
    ));
    for (row, first) in [(17, 4), (19, 9)] {
        let ty = tensor(&[1, 1, 10], &[]);
        let part = program.op(format!(
            "stablehlo.slice {y} [{row}:{}, 0:1, {first}:{}] : (tensor<20x1x30xf32>) -> {ty}",
            row + 1,
            first + 10
        ));
        let sum = |column: usize| {
            (0..8)
                .map(|at| x.1[row * 8 + at] * w.1[at * 30 + column])
                .sum::<f32>()
                + row as f32
        };
        program.result(part, ty, (first..first + 10).map(sum).collect());
    }
    check(&program);
}

/// Each step reads an element that an earlier one wrote, and one of the tensor as it was before the
/// loop.
#[test]
fn a_loop_in_one_kernel_sees_its_own_updates_and_its_old_input() {
    let mut program = Program::default();
    let (name, table) = program.argument(&[100], &[]);
    add_loop(
        &mut program,
        &format!("stablehlo.negate {name}"),
        table.iter().map(|x| -x).collect(),
    );
    // This one would cost nothing to compute in the kernel.
    add_loop(
        &mut program,
        "stablehlo.iota dim = 0",
        (0..100).map(|at| at as f32).collect(),
    );
    assert_eq!(check(&program).matches("kernel = @loop_").count(), 2);
}

fn add_loop(program: &mut Program, table: &str, old: Vec<f32>) {
    let (first, state) = (
        program.op(format!("{table} : tensor<100xf32>")),
        program.argument(&[3], &[]),
    );
    let [zero, one, end] = [0, 1, 99]
        .map(|value| program.op(format!("stablehlo.constant dense<{value}> : tensor<i32>")));
    let results = program.ops(
        3,
        format!(
            "stablehlo.while(%i = {zero}, %s = {}, %t = {first}) : tensor<i32>, tensor<3xf32>, tensor<100xf32>
             cond {{
               %goes_on = stablehlo.compare LT, %i, {end} : (tensor<i32>, tensor<i32>) -> tensor<i1>
               stablehlo.return %goes_on : tensor<i1>
             }} do {{
               %j = stablehlo.add %i, {one} : tensor<i32>
               %new = stablehlo.dynamic_slice %t, %i, sizes = [1] : (tensor<100xf32>, tensor<i32>) -> tensor<1xf32>
               %old = stablehlo.dynamic_slice {first}, %i, sizes = [1] : (tensor<100xf32>, tensor<i32>) -> tensor<1xf32>
               %sum = stablehlo.add %new, %old : tensor<1xf32>
               %u = stablehlo.dynamic_update_slice %t, %sum, %j : (tensor<100xf32>, tensor<1xf32>, tensor<i32>) -> tensor<100xf32>
               %column = stablehlo.reshape %s : (tensor<3xf32>) -> tensor<3x1xf32>
               %upturned = stablehlo.reverse %column, dims = [0] : tensor<3x1xf32>
               %turned = stablehlo.reshape %upturned : (tensor<3x1xf32>) -> tensor<3xf32>
               %r = stablehlo.dynamic_update_slice %turned, %new, %i : (tensor<3xf32>, tensor<1xf32>, tensor<i32>) -> tensor<3xf32>
               stablehlo.return %j, %r, %u : tensor<i32>, tensor<3xf32>, tensor<100xf32>
             }}",
            state.0
        ),
    );
    let (mut new, mut small) = (old.clone(), state.1);
    for step in 0..99 {
        new[step + 1] = new[step] + old[step];
        small.reverse();
        small[step.min(2)] = new[step];
    }
    program.result(format!("{results}#1"), tensor(&[3], &[]), small);
    program.result(format!("{results}#2"), tensor(&[100], &[]), new);
}

#[test]
fn a_chain_with_hundreds_of_inputs_is_cut_into_kernels() {
    let mut program = Program::default();
    let (mut x, mut expected) = program.argument(&[3], &[]);
    for _ in 0..280 {
        let [low, high] = [0; 2].map(|_| program.argument(&[3], &[]));
        x = program.op(format!(
            "stablehlo.clamp {}, {x}, {} : tensor<3xf32>",
            low.0, high.0
        ));
        (0..3).for_each(|at| expected[at] = expected[at].max(low.1[at]).min(high.1[at]));
    }
    program.result(x, tensor(&[3], &[]), expected);
    assert_eq!(check(&program).matches("tenon.launch ").count(), 2);
}
