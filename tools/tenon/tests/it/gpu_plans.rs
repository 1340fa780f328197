//! What `--explain` says of typical kernels on an A100: which schedule and tile each gets, and why.

use crate::harness::Folder;
use insta::assert_snapshot;

/// The explanation of a function with these arguments, whose body ends with `%result`.
fn plan(arguments: &str, result: &str, body: &str) -> String {
    let folder = Folder::new();
    let function = format!(
        "func.func @main({arguments}) -> {result} {{\n{body}\nreturn %result : {result}\n}}"
    );
    folder.write("model.mlir", function);
    let flags = "--iree-hal-target-device=cuda --iree-cuda-target=a100 --explain";
    let remarks = folder
        .tenon(&format!("compile model.mlir {flags}"))
        .succeeds()
        .err;
    // Only what the schedules say, so that a change of fusion's words does not show here.
    let mut is_kept = false;
    let mut kept = String::new();
    for line in remarks.lines() {
        if !line.starts_with("   ") {
            let topic = line.split_whitespace().next().unwrap_or_default();
            is_kept = ["schedule", "tile", "version", "why", "fallback"].contains(&topic);
        }
        if is_kept {
            kept += &format!("{}\n", &line[2..]);
        }
    }
    kept
}

fn product(element: &str, [rows, depth, columns]: [&str; 3]) -> String {
    let left = format!("tensor<{rows}x{depth}x{element}>");
    let right = format!("tensor<{depth}x{columns}x{element}>");
    let result = format!("tensor<{rows}x{columns}xf32>");
    let body = format!("%result = stablehlo.dot %x, %w : ({left}, {right}) -> {result}");
    plan(&format!("%x: {left}, %w: {right}"), &result, &body)
}

#[test]
fn large_product() {
    assert_snapshot!(product("f32", ["2048", "1024", "2048"]));
}

#[test]
fn deep_product_with_few_results() {
    assert_snapshot!(product("f32", ["64", "16384", "64"]));
}

#[test]
fn product_on_tensor_cores() {
    assert_snapshot!(product("bf16", ["2048", "1024", "2048"]));
}

#[test]
fn product_with_dynamic_rows() {
    assert_snapshot!(product("f32", ["?", "1536", "384"]));
}

#[test]
fn histogram() {
    let body = r#"%result = "tenon.scatter"(%bins, %places, %weights) ({
        ^bb0(%a: f32, %b: f32):
          %sum = arith.addf %a, %b : f32
          "tenon.yield"(%sum) : (f32) -> ()
        }) {dimensions = array<i64: 0>}
          : (tensor<16xf32>, tensor<5000x1xi64>, tensor<5000x1xf32>) -> tensor<16xf32>"#;
    let arguments =
        "%bins: tensor<16xf32>, %places: tensor<5000x1xi64>, %weights: tensor<5000x1xf32>";
    assert_snapshot!(plan(arguments, "tensor<16xf32>", body));
}

#[test]
fn thin_product() {
    assert_snapshot!(product("f32", ["2", "1024", "4096"]));
}

#[test]
fn long_sum() {
    let body = "%zero = stablehlo.constant dense<0.0> : tensor<f32>
        %result = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [0]
          : (tensor<4000000xf32>, tensor<f32>) -> tensor<f32>";
    assert_snapshot!(plan("%x: tensor<4000000xf32>", "tensor<f32>", body));
}

#[test]
fn transposition() {
    let body = "%result = stablehlo.transpose %x, dims = [1, 0] : (tensor<300x500xf32>) -> tensor<500x300xf32>";
    assert_snapshot!(plan("%x: tensor<300x500xf32>", "tensor<500x300xf32>", body));
}

#[test]
fn attention() {
    let body = "%zero = stablehlo.constant dense<0.0> : tensor<f32>
        %lowest = stablehlo.constant dense<0xFF800000> : tensor<f32>
        %scores = stablehlo.dot_general %q, %k, contracting_dims = [1] x [1] : (ROWS, ROWS) -> SCORES
        %maxima = stablehlo.reduce(%scores init: %lowest) applies stablehlo.maximum across dimensions = [1]
          : (SCORES, tensor<f32>) -> tensor<1024xf32>
        %maximum = stablehlo.broadcast_in_dim %maxima, dims = [0] : (tensor<1024xf32>) -> SCORES
        %shifted = stablehlo.subtract %scores, %maximum : SCORES
        %weights = stablehlo.exponential %shifted : SCORES
        %totals = stablehlo.reduce(%weights init: %zero) applies stablehlo.add across dimensions = [1]
          : (SCORES, tensor<f32>) -> tensor<1024xf32>
        %total = stablehlo.broadcast_in_dim %totals, dims = [0] : (tensor<1024xf32>) -> SCORES
        %shares = stablehlo.divide %weights, %total : SCORES
        %result = stablehlo.dot %shares, %v : (SCORES, ROWS) -> ROWS";
    let rows = "tensor<1024x64xf32>";
    let body = body
        .replace("ROWS", rows)
        .replace("SCORES", "tensor<1024x1024xf32>");
    assert_snapshot!(plan(
        &format!("%q: {rows}, %k: {rows}, %v: {rows}"),
        rows,
        &body
    ));
}
