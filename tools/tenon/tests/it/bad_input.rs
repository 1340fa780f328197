//! Bad input gets the place and the cause, exit status 1, and no output file.

use crate::harness::*;
use insta::assert_snapshot;

/// Compiles a file that must be refused, first with no output file and then over one.
#[track_caller]
fn refusal(text: impl AsRef<[u8]>) -> String {
    let folder = Folder::new();
    let error = folder
        .write("model.mlir", text)
        .tenon("compile model.mlir")
        .refuses();
    assert_eq!(folder.list(""), ["core.mlir", "model.mlir", "probed.mlir"]);
    folder
        .write("model.tnm", "earlier")
        .tenon("compile model.mlir")
        .refuses();
    assert_eq!(folder.read("model.tnm"), b"earlier");
    error
}

fn function(body: &str) -> String {
    format!(
        "func.func @main(%x: tensor<4xf32>, %n: tensor<4xi32>) -> tensor<4xf32> {{\n  {body}\n  return %y : tensor<4xf32>\n}}\n"
    )
}

#[test]
fn a_syntax_error() {
    assert_snapshot!(refusal(function("%y = stablehlo.add %x %x : tensor<4xf32>")), @r"
    model.mlir:2:25: error: custom op 'stablehlo.add' expected ':'
        %y = stablehlo.add %x %x : tensor<4xf32>
                              ^
    ");
}

#[test]
fn a_type_error_shows_its_line_and_the_python_that_made_it() {
    let op =
        "%y = stablehlo.add %x, %n : (tensor<4xf32>, tensor<4xi32>) -> tensor<4xf32> loc(#add)";
    let locations = r#"#frame = loc("net.py":12:8 to :20)
#add = loc("jit(f)/add"(callsite("f"(#frame) at "main.py":3:1)))"#;
    let error = refusal(function(op) + locations);
    assert!(error.starts_with("model.mlir:2:8: error: "));
    assert_has(
        &error,
        &[
            "stablehlo.add",
            &format!("\n    {op}\n         ^\nnet.py:12:8: note: the op comes from here\n"),
        ],
    );
}

#[test]
fn an_unknown_op() {
    assert_snapshot!(refusal(function("%y = stablehlo.cosin %x : tensor<4xf32>")), @r"
    model.mlir:2:8: error: unknown op 'stablehlo.cosin'; did you mean 'stablehlo.cosine'?
        %y = stablehlo.cosin %x : tensor<4xf32>
             ^
    ");
    assert_snapshot!(refusal(function(r#"%y = "mhlo.abs"(%x) : (tensor<4xf32>) -> tensor<4xf32>"#)), @r#"
    model.mlir:2:8: error: unknown op 'mhlo.abs': no plugin provides the dialect 'mhlo'
        %y = "mhlo.abs"(%x) : (tensor<4xf32>) -> tensor<4xf32>
             ^
    "#);
    assert_has(
        &refusal(function("%y = mhlo.abs %x : tensor<4xf32>")),
        &["model.mlir:2:8: error: unknown op 'mhlo.abs'"],
    );
}

#[test]
fn an_unsupported_op_is_reported_once() {
    let body = "%m = memref.alloc() : memref<4xf32>\n  %y = stablehlo.abs %x : tensor<4xf32>\n  memref.dealloc %m : memref<4xf32>";
    let error = refusal(function(body));
    assert_has(&error, &["model.mlir:", "memref."]);
    assert_eq!(error.matches("error:").count(), 1, "{error}");
}

#[test]
fn attributes_of_unknown_dialects_are_no_error() {
    let op = "%y = stablehlo.abs %x {sdy.rule = #sdy.op_sharding_rule<([i])->([i]) {i=4}>} : tensor<4xf32>";
    Folder::new()
        .tenon("compile - --compile-to=input")
        .input(function(op))
        .succeeds();
}

#[test]
fn a_missing_file_and_a_folder() {
    let folder = Folder::new();
    assert_snapshot!(folder.tenon("compile nowhere.mlir").refuses(), @"error: cannot read nowhere.mlir: No such file or directory (os error 2)");
    assert_snapshot!(folder.tenon("compile . -o out.tnm").refuses(), @"error: cannot read .: Is a directory (os error 21)");
    assert_snapshot!(folder.tenon("compile core.mlir -o nowhere/core.tnm").refuses(), @"error: cannot write nowhere/core.tnm: No such file or directory (os error 2)");
    assert_snapshot!(folder.tenon("compile core.mlir -o ./core.mlir").refuses(), @"error: ./core.mlir: the module would replace its own source");
    assert_eq!(folder.list(""), ["core.mlir", "probed.mlir"]);
}

#[test]
fn an_empty_file() {
    assert_snapshot!(refusal(""), @"error: model.mlir: there is nothing to compile: the file is empty");
    assert_snapshot!(refusal("// Nothing.\nmodule {}"), @"error: model.mlir: there is nothing to compile: it holds no function");
}

#[test]
fn a_file_that_is_not_mlir() {
    assert_has(
        &refusal(b"\x94\x01\x00\xff\xfe"),
        &["model.mlir:1:1: error: "],
    );
    assert_has(&refusal(b"ML\xefR\x0bcut short"), &["model.mlir: error: "]);
}

#[test]
fn a_module_in_place_of_a_source() {
    let module = Folder::new()
        .tenon("compile -")
        .input(CORE)
        .succeeds()
        .bytes;
    assert_snapshot!(refusal(module), @"model.mlir: error: this is a compiled module, and not MLIR");
}

#[test]
fn a_wrong_input_type_names_the_right_one() {
    let folder = Folder::new();
    let compile = folder
        .tenon("compile - --iree-input-type=none")
        .input(function("%y = stablehlo.abs %x : tensor<4xf32>"));
    assert_has(
        &compile.refuses(),
        &[
            "<stdin>:2:8: error: ",
            "note: the input type is 'none'",
            "=stablehlo\n",
        ],
    );
}

#[test]
fn a_file_that_ends_at_a_page_or_in_the_middle() {
    let folder = Folder::new();
    folder
        .write("page.mlir", format!("{CORE:4096}"))
        .tenon("compile page.mlir --compile-to=input")
        .succeeds();
    for length in (1..CORE.trim_end().len()).step_by(23) {
        assert_has(
            &folder
                .write("cut.mlir", &CORE[..length])
                .tenon("compile cut.mlir")
                .refuses(),
            &["cut.mlir:"],
        );
    }
}

#[test]
fn a_long_line_is_shortened() {
    let constant = format!(
        "%y = stablehlo.constant dense<\"0x{}\"> : tensor<4xf32>",
        "AB".repeat(100_000)
    );
    let error = refusal(function(&constant));
    assert!(
        error.starts_with("model.mlir:2:") && error.len() < 600,
        "{}",
        &error[..600]
    );
}

#[test]
fn a_constant_that_the_export_left_out() {
    assert_snapshot!(refusal(function("%y = stablehlo.constant dense_resource<__elided__> : tensor<4xf32>")), @r"
    model.mlir:2:8: error: the file has no data for dense_resource<__elided__> : tensor<4xf32>; export the model again with its constants
        %y = stablehlo.constant dense_resource<__elided__> : tensor<4xf32>
             ^
    ");
}
