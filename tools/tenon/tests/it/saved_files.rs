//! A file gives the same module however it was saved, and wherever it lies.

use crate::embedding::session;
use crate::harness::*;
use insta::assert_snapshot;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use tenon_driver::Source;

const PROGRAM: &str = r#"// Größe: 4
func.func public @"größe"(%x: tensor<4xf32> loc("入力")) -> tensor<4xf32> {
  %y = stablehlo.negate %x : tensor<4xf32> loc("réseau.py":7:3)
  return %y : tensor<4xf32>
}
"#;

/// The same text as editors and shells save it.
fn spellings(text: &str) -> Vec<(&'static str, Vec<u8>)> {
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    vec![
        ("CRLF", text.replace('\n', "\r\n").into()),
        ("a byte order mark", format!("\u{feff}{text}").into()),
        (
            "UTF-16LE",
            windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        ),
        (
            "UTF-16BE",
            windows.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        ),
        ("no final newline", text.trim_end().into()),
    ]
}

#[test]
fn a_program_gives_the_same_module_however_it_was_saved() {
    let (folder, session) = (Folder::new(), session(&[]));
    let compile = |source: Source| session.compile(&source).unwrap().to_bytes().unwrap();
    let clean = compile(Source::from_bytes("model.mlir", PROGRAM));
    let mut files = spellings(PROGRAM);
    files.push(("in a module", format!("module {{ {PROGRAM} }}").into()));
    for (how, bytes) in files {
        assert!(
            compile(Source::open(folder.write("model.mlir", &bytes).path("model.mlir")).unwrap())
                == clean,
            "{how}"
        );
        assert!(
            compile(Source::read("model.mlir", &*bytes).unwrap()) == clean,
            "{how}"
        );
    }
}

#[test]
fn standard_input_and_generic_syntax_give_the_same_result() {
    let folder = Folder::new();
    let generic = folder
        .tenon("opt --mlir-print-op-generic")
        .input(PROGRAM)
        .succeeds()
        .out;
    assert_has(&generic, &["\"stablehlo.negate\"("]);
    for bytes in [generic.into(), spellings(PROGRAM).swap_remove(2).1] {
        let run = folder
            .tenon("run - --function=größe --input=4xf32=1,2,3,4")
            .input(bytes)
            .succeeds();
        assert_has(&run.out, &["4xf32=-1 -2 -3 -4"]);
    }
}

#[test]
fn an_error_has_the_same_place_however_it_was_saved() {
    let (text, session) = (PROGRAM.replace("negate %x", "negate %z"), session(&[]));
    let error = |bytes| {
        session
            .compile(&Source::from_bytes("model.mlir", bytes))
            .unwrap_err()
            .to_string()
    };
    let clean = error(text.clone().into_bytes());
    assert_has(&clean, &["model.mlir:3:25: error: ", "réseau.py"]);
    for (how, bytes) in spellings(&text) {
        assert_eq!(error(bytes), clean, "{how}");
    }
}

#[test]
fn a_file_of_flags_gives_the_same_result_however_it_was_saved() {
    let folder = Folder::new();
    folder.write("mon modèle.mlir", PROGRAM);
    let clean = folder
        .tenon("compile --compile-to=input")
        .arg("mon modèle.mlir")
        .succeeds()
        .out;
    for (how, bytes) in spellings("# Größe\n'mon modèle.mlir'\n--compile-to=input\n") {
        assert_eq!(
            folder
                .write("flags", bytes)
                .tenon("compile @flags")
                .succeeds()
                .out,
            clean,
            "{how}"
        );
    }
}

#[test]
fn a_path_is_any_bytes() {
    let folder = Folder::new();
    let path = |before: &str, after: &str| {
        OsStr::from_bytes(
            &[
                before.as_bytes(),
                b"caf\xe9, d\xc3\xa9j\xc3\xa0 vu/",
                after.as_bytes(),
            ]
            .concat(),
        )
        .to_owned()
    };
    let within = |name: &str| folder.path("").join(path("", name));
    fs::create_dir(within("")).unwrap();
    fs::write(within("model.mlir"), PROGRAM).unwrap();
    fs::write(
        within("x.bin"),
        [1f32, 2.0, 3.0, 4.0].map(f32::to_le_bytes).concat(),
    )
    .unwrap();

    let compile = folder
        .tenon("compile")
        .arg(path("", "model.mlir"))
        .arg(path("--bind=0=4xf32=@", "x.bin"));
    compile
        .arg(path("--dump-compilation-phases-to=", "phases"))
        .succeeds();
    assert_has(
        &folder
            .tenon("run")
            .arg(path("", "model.tnm"))
            .succeeds()
            .out,
        &["4xf32=-1 -2 -3 -4"],
    );
    assert!(within("phases/model.1.input.mlir").exists());

    folder
        .tenon("compile core.mlir")
        .arg(path("--iree-hal-dump-executable-files-to=", "files"))
        .succeeds();
    assert!(within("files/map_0.s").exists());
}

#[test]
fn text_whose_encoding_cannot_be_known_is_refused() {
    let error = |bytes: Vec<u8>| {
        session(&[])
            .compile(&Source::from_bytes("model", bytes))
            .unwrap_err()
            .to_string()
    };
    assert_snapshot!(error(PROGRAM.encode_utf16().flat_map(u16::to_le_bytes).collect()), @"model: error: this is UTF-16 without a byte order mark, and not MLIR: save it as UTF-8");
    let latin = error(b"func.func @\"gr\xf6\xdfe\"() { return }".into());
    assert_has(
        &latin,
        &["model:1:1: error: this name is not UTF-8; save the file as UTF-8"],
    );
}

#[test]
fn an_elided_constant_is_refused_with_that_cause() {
    let window = r#""stablehlo.convolution"(%x, %x) <{padding = ELIDED : tensor<1x2xi64>, batch_group_count = 1, feature_group_count = 1,
        dimension_numbers = #stablehlo.conv<[b, 0, f]x[0, i, o]->[b, 0, f]>}> : (!t, !t) -> !t"#;
    let constant = "stablehlo.constant ELIDED : !t";
    let cases = [
        (constant, "dense_resource<__elided__>"),
        (constant, "dense_resource<weights>"),
        (constant, r#"dense<"0x0000803F0000004000">"#),
        (constant, r#"dense<"0x0000803F...">"#),
        (constant, "dense<...>"),
        (constant, "dense<[[[1.0, 2.0], ...]]>"),
        (constant, r#"opaque<"elided_large_const", "0xDEADBEEF">"#),
        ("arith.constant ELIDED : !t", "dense_resource<__elided__>"),
        (
            r#""tosa.const"() <{values = ELIDED : !t}> : () -> !t"#,
            "dense_resource<__elided__>",
        ),
        (window, "dense_resource<__elided__>"),
    ];
    let session = session(&[]);
    for (op, elided) in cases {
        let op = op.replace("ELIDED", elided);
        let text = format!(
            "!t = tensor<2x2x2xf32>\nfunc.func @main(%x: !t) -> !t {{\n%y = {op}\nreturn %y : !t\n}}"
        );
        let error = session
            .compile(&Source::from_bytes("dump.mlir", text))
            .unwrap_err()
            .to_string();
        assert_has(
            &error,
            &["dump.mlir:3:", "export the model again with its constants"],
        );
    }
}
