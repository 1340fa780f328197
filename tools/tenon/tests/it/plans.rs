//! The plans of typical kernels, as `--explain` shows them. A change of a schedule shows here as a change of a plan.

use crate::harness::{Folder, root};
use std::fs;

const AVX2: &str = "--iree-llvmcpu-target-triple=x86_64 --iree-llvmcpu-target-cpu=x86-64-v3";
const AVX_512: &str = "--iree-llvmcpu-target-triple=x86_64 --iree-llvmcpu-target-cpu=x86-64-v4";
const NEON: &str = "--iree-llvmcpu-target-triple=aarch64 --iree-llvmcpu-target-cpu=generic";

fn explain(source: &str, target: &str) -> String {
    let folder = Folder::new();
    folder
        .write("model.mlir", source)
        .tenon(&format!("compile model.mlir --explain {target}"))
        .succeeds()
        .err
}

fn product([rows, depth, columns]: [&str; 3], element: &str, sum: &str) -> String {
    let x = format!("tensor<{rows}x{depth}x{element}>");
    let w = format!("tensor<{depth}x{columns}x{element}>");
    let y = format!("tensor<{rows}x{columns}x{sum}>");
    format!(
        "func.func @main(%x: {x}, %w: {w}) -> {y} {{
           %y = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0] : ({x}, {w}) -> {y}
           return %y : {y}
         }}"
    )
}

#[test]
fn products() {
    for (name, sizes, target) in [
        ("large", ["1024", "1024", "1024"], AVX2),
        ("large_with_avx_512", ["1024", "1024", "1024"], AVX_512),
        ("large_with_neon", ["1024", "1024", "1024"], NEON),
        ("of_one_row", ["1", "4096", "4096"], AVX2),
        ("deep", ["64", "8192", "2048"], AVX2),
        ("deep_with_few_results", ["64", "8192", "256"], AVX2),
        ("dynamic", ["?", "?", "256"], AVX2),
    ] {
        insta::assert_snapshot!(
            format!("product_{name}"),
            explain(&product(sizes, "f32", "f32"), target)
        );
    }
    let of_bytes = product(["96", "256", "128"], "i8", "i32");
    insta::assert_snapshot!("product_of_bytes", explain(&of_bytes, AVX2));
}

#[test]
fn other_kernels() {
    for entry in fs::read_dir(root().join("tools/tenon/tests/fixtures/plans")).unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_stem().unwrap().to_str().unwrap();
        insta::assert_snapshot!(name, explain(&fs::read_to_string(&path).unwrap(), AVX2));
    }
}
