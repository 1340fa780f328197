//! Names from a program stay text in all that Tenon writes.

use crate::harness::*;
use serde_json::Value;

/// What would end a string, a comment or a line in C, PTX, DOT or JSON, or leave a folder.
const NAME: &str = "../é\"*/ MARK \\ \n\r\t\0&lt;{}#;//\\";

/// A program whose function, argument, result and locations all have that name.
fn folder() -> Folder {
    let name: String = NAME.bytes().map(|byte| format!("\\{byte:02X}")).collect();
    let text = r#"module @"NAME" { func.func @"NAME"(%x: tensor<4xf32> {jax.arg_info = "NAME"} loc("NAME"))
          -> (tensor<4xf32> {jax.result_info = "NAME"}) {
      %y = stablehlo.negate %x : tensor<4xf32> loc("NAME"("NAME\22\0A*MARK.py":1:2))
      return %y : tensor<4xf32>
    } }"#;
    let folder = Folder::new();
    folder.write("model.mlir", text.replace("NAME", &name));
    folder
}

#[test]
fn no_name_reaches_code_or_the_name_of_a_file() {
    for (device, kinds) in [
        ("local", "ll mlir s"),
        ("cuda", "ll mlir ptx"),
        ("vulkan", "mlir spv"),
    ] {
        let folder = folder();
        let compile = folder.tenon("compile model.mlir --iree-hal-dump-executable-files-to=files");
        compile
            .arg(format!("--iree-hal-target-device={device}"))
            .arg("--dump-compilation-phases-to=phases")
            .succeeds();
        assert_eq!(
            folder.list(""),
            [
                "core.mlir",
                "files",
                "model.mlir",
                "model.tnm",
                "phases",
                "probed.mlir"
            ]
        );
        assert_eq!(
            folder.list("files"),
            kinds
                .split(' ')
                .map(|kind| format!("map_0.{kind}"))
                .collect::<Vec<_>>()
        );
        for file in folder.list("files") {
            assert!(
                !String::from_utf8_lossy(&folder.read(&format!("files/{file}"))).contains("MARK"),
                "{file}"
            );
        }
    }
}

#[test]
fn printed_ir_gives_the_name_back() {
    let folder = folder();
    folder
        .tenon("compile model.mlir --compile-to=stream --mlir-print-debuginfo -o stream.mlir")
        .succeeds();
    let json = folder
        .tenon("inspect stream.mlir --compile-from=stream --json")
        .succeeds()
        .out;
    assert_eq!(
        serde_json::from_str::<Value>(&json).unwrap()["functions"][0]["name"],
        NAME
    );
}

#[test]
fn json_and_traces_hold_the_name() {
    let folder = folder();
    let bench = folder.tenon(
        "bench model.mlir --benchmark_min_time=1x --benchmark_format=json --trace=trace.json",
    );
    let report: Value = serde_json::from_str(&bench.arg("--input=4xf32").succeeds().out).unwrap();
    assert_has(report["benchmarks"][0]["name"].as_str().unwrap(), &[NAME]);
    let trace: Value = serde_json::from_slice(&folder.read("trace.json")).unwrap();
    assert_eq!(trace["traceEvents"][0]["args"]["name"], format!("@{NAME}"));
}

/// In a label, Graphviz reads `\` and `&` as escapes, and ends at a zero.
#[test]
fn a_graph_shows_the_name() {
    let graph = folder()
        .tenon("inspect model.mlir --graph=-")
        .succeeds()
        .out;
    assert_has(
        &graph,
        &[r#"label="@../é\"*/ MARK \\ \n\\r\\t\\0&amp;lt;{}#;//\\ on local""#],
    );
}
