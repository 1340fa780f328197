//! The names of arguments, results and sizes: in the commands, in Rust and in C.

use crate::harness::*;
use insta::assert_snapshot;
use serde_json::{Value, json};
use tenon_runtime::{ModuleFile, Runtime, TensorView};

const NAMED: &str = include_str!("../fixtures/c_library/named.mlir");
/// The second argument is named as a type is, and the third has no name.
const A: &str = "--input=layer.0/a:0=1x2xf32=5,7";
const B: &str = "--input=i1=1x2xf32=1";
const C: &str = "--input=i1=1";

fn compiled(flags: &str) -> Folder {
    let folder = Folder::new();
    folder
        .write("named.mlir", NAMED)
        .tenon(&format!("compile named.mlir {flags}"))
        .succeeds();
    folder
}

#[test]
fn inspect_shows_them() {
    let folder = compiled("");
    assert_has(
        &folder.tenon("inspect named.tnm").succeeds().out,
        &[
            "@main(layer.0/a:0: {batch}x2xf32, i1: ?x2xf32, i1) -> (difference: {batch}x2xf32, c=c: i1)",
        ],
    );
    let out = folder.tenon("inspect named.tnm --json").succeeds().out;
    let arguments = &serde_json::from_str::<Value>(&out).unwrap()["functions"][0]["arguments"];
    assert_eq!(arguments[0]["size_names"], json!(["batch", null]));
    assert_eq!(
        [&arguments[1]["name"], &arguments[2]["name"]],
        [&json!("i1"), &json!(null)]
    );
}

#[test]
fn they_last_through_bound_arguments_donations_and_printed_ir() {
    let folder = compiled("--bind=0=1x2xf32=1 --donate=2:1");
    assert_has(
        &folder.tenon("inspect named.tnm").succeeds().out,
        &["@main(i1: ?x2xf32, i1) -> (difference: ", "is donated"],
    );

    let exported = r#"func.func @main(%x: tensor<f32> loc("p['x']")) -> (tensor<f32> {jax.result_info = "result[0]"},
        tensor<f32> {jax.result_info = "result[1]['y']"}) { return %x, %x : tensor<f32>, tensor<f32> }"#;
    folder
        .write("jax.mlir", exported)
        .tenon("compile jax.mlir --compile-to=stream -o ir.mlir")
        .succeeds();
    let out = folder
        .tenon("inspect ir.mlir --compile-from=stream")
        .succeeds()
        .out;
    assert_has(&out, &["@main(p['x']: f32) -> (f32, result[1]['y']: f32)"]);

    let wrong = folder.write("wrong.mlir", NAMED.replacen(", \"\"]", "]", 1));
    assert_has(
        &wrong.tenon("compile wrong.mlir").refuses(),
        &["must have a string for each size of ?x2xf32"],
    );
}

#[test]
fn values_go_by_name_in_any_order_and_the_others_fill_the_rest() {
    let folder = compiled("");
    let run = |flags: &str| {
        folder
            .tenon(&format!("run named.tnm {flags}"))
            .succeeds()
            .out
    };
    for inputs in [
        [A, B, C],
        [C, B, A],
        [B, "--input=1x2xf32=5,7", C],
        ["--input=1x2xf32=1", C, A],
    ] {
        assert_has(&run(&inputs.join(" ")), &["1x2xf32=[4 6]", "i1=1"]);
    }
    let all = [A, B, C].join(" ");
    assert_eq!(run(&format!("{all} --output=difference=@d.npy")), "");
    assert_has(
        &run(&format!("{A} --input=i1=@d.npy {C}")),
        &["1x2xf32=[1 1]"],
    );
    assert_eq!(
        run(&format!("{all} --output=c=c=-")),
        "EXEC @main\nresult[1]: hal.buffer_view\ni1=1\n"
    );
    assert_has(
        &run(&format!("{all} --expected_output=c=c=i1=1")),
        &["[SUCCESS]"],
    );
    assert_has(
        &run(&format!(
            "{all} --expected_output=i1=1 --expected_output=difference=@d.npy"
        )),
        &["[SUCCESS]"],
    );

    // Files are written in the order of the flags.
    run(&format!(
        "{all} --output=c=c=@o.bin --output=difference=+o.bin"
    ));
    assert_eq!(
        folder.read("o.bin"),
        [&[1][..], &4f32.to_le_bytes(), &6f32.to_le_bytes()].concat()
    );

    let mismatch = folder.tenon(&format!(
        "run named.tnm {all} --expected_output=difference=1x2xf32=4"
    ));
    assert_has(
        &mismatch.exits(1).out,
        &["[FAILED] result[0] ('difference')"],
    );
}

#[test]
fn mistakes_are_named() {
    let folder = compiled("");
    let mistakes = [
        format!("{A} {C} --input=mask=1x2xf32"),
        format!("{A} {A} {C}"),
        B.into(),
        format!("{A} {B} {C} {C}"),
        format!("{A} --input=i1=2xf32 {C}"),
        format!("{A} {B} {C} --output=logits=@o.npy"),
        format!("{A} {B} {C} --output=difference=- --output=- --output=-"),
    ];
    let refusal = |flags: String| {
        let error = folder.tenon(&format!("run named.tnm {flags}")).refuses();
        assert_has(&error, &["\n  signature: @main(layer.0/a:0: "]);
        error.lines().next().unwrap().to_owned()
    };
    assert_snapshot!(mistakes.map(refusal).join("\n"));

    folder.write("twins.mlir", NAMED.replace("layer.0/a:0", "i1"));
    assert_has(
        &folder.tenon(&format!("run twins.mlir {B}")).refuses(),
        &["arguments 0 and 1 of @main are both named 'i1'"],
    );
    assert_has(
        &folder.tenon("run core.mlir --input=x=4xf32").refuses(),
        &["its arguments have no names"],
    );
}

#[test]
fn rust_calls_by_name() {
    let folder = compiled("--bind=2=i1=1");
    let file = ModuleFile::open(folder.path("named.tnm")).unwrap();
    let program = Runtime::new().load(file).unwrap();
    let main = program.function("main").unwrap();
    let [a, b] = [&[5f32, 7.0], &[1.0, 2.0]].map(|it| TensorView::from_slice(&[1, 2], it).unwrap());
    let results = main.call_named(&[("i1", b), ("layer.0/a:0", a)]).unwrap();
    let difference = &results[main.result_position("difference").unwrap()];
    assert_eq!(difference.view().as_slice::<f32>().unwrap(), [4.0, 5.0]);
    let error = main.call_named(&[("i1", b)]).err().unwrap().to_string();
    assert_has(
        &error,
        &["nothing is given for argument 0 ('layer.0/a:0') of @main"],
    );
}

#[test]
fn c_finds_them() {
    let (folder, libraries) = (compiled(""), built("libtenonrt.so").with_file_name(""));
    folder
        .write("named.c", include_str!("../fixtures/c_library/named.c"))
        .program(
            "cc",
            "-std=c11 -Wall -Wextra -Werror -o named named.c -ltenonrt -L",
        )
        .arg(&libraries)
        .arg("-I")
        .arg(root().join("runtime/c-api/include"))
        .succeeds();
    folder
        .program(folder.path("named"), "")
        .env("LD_LIBRARY_PATH", libraries)
        .succeeds();
}
