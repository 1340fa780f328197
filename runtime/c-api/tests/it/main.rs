//! The library as a C program meets it: its header, its example, and its answers to mistakes.

use std::{env, fs, path::Path, process::Command};
use tenon_runtime::{
    ElementType,
    module::{Buffer, Operation},
};
use tenon_test_modules::*;

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// Builds a program against the library, runs it on a module, and gives what it prints.
fn run(source: &str, module: &TestModule) -> String {
    let (folder, libraries) = (
        tempfile::tempdir().unwrap(),
        env::current_exe().unwrap().with_file_name(""),
    );
    let mut cc = Command::new("cc");
    cc.current_dir(&folder).args([
        "-std=c11",
        "-Wall",
        "-Wextra",
        "-Werror",
        "-pedantic",
        "-o",
        "program",
    ]);
    cc.arg(root().join(source))
        .arg("-I")
        .arg(root().join("include"))
        .arg("-L")
        .arg(&libraries)
        .arg("-ltenonrt");
    assert!(cc.status().unwrap().success());
    fs::write(folder.path().join("module.tnm"), module.bytes()).unwrap();
    let mut program = Command::new(folder.path().join("program"));
    let output = program
        .current_dir(&folder)
        .env("LD_LIBRARY_PATH", libraries)
        .arg("module.tnm")
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn the_example_calls_a_module() {
    assert_eq!(
        run("examples/embed.c", &TestModule::add()),
        "@main(4xf32, 4xf32) -> (4xf32) on local-task\n2 4 6 8\n"
    );
}

/// Has a function of static shape, and one of dynamic shape.
fn two_functions() -> TestModule {
    let body = [
        compute(1, Operation::Multiply, register(0), constant(8)),
        allocate(Buffer::Result(0), register(1)),
        copy(Buffer::Argument(0), Buffer::Result(0), register(1)),
        finish(&[register(0)]),
    ];
    TestModule::add().function("same", "?xi64 -> ?xi64", &body)
}

#[test]
fn mistakes_are_errors() {
    insta::assert_snapshot!(run("tests/fixtures/misuse.c", &two_functions()));
}

#[test]
fn a_million_calls_leak_nothing() {
    let mut module = two_functions();
    // So that its file is mapped.
    module.blobs.push(vec![0; 1 << 20]);
    assert_eq!(run("tests/fixtures/soak.c", &module), "nothing leaks\n");
}

#[test]
fn the_header_is_generated_from_the_source() {
    let source = root().join("src/lib.rs");
    let about = fs::read_to_string(&source).unwrap();
    let about: String = about
        .lines()
        .filter_map(|line| line.strip_prefix("//!"))
        .map(|l| format!("//{l}\n"))
        .collect();
    let config = cbindgen::Config {
        language: cbindgen::Language::C,
        style: cbindgen::Style::Type,
        documentation_style: cbindgen::DocumentationStyle::C99,
        usize_is_size_t: true,
        line_length: 120,
        pragma_once: true,
        cpp_compat: true,
        no_includes: true,
        sys_includes: ["stddef.h", "stdint.h"].map(String::from).into(),
        header: Some(about.trim_end().into()),
        enumeration: cbindgen::EnumConfig {
            rename_variants: cbindgen::RenameRule::QualifiedScreamingSnakeCase,
            ..Default::default()
        },
        ..Default::default()
    };
    let mut generated = Vec::new();
    cbindgen::Builder::new()
        .with_config(config)
        .with_src(source)
        .generate()
        .unwrap()
        .write(&mut generated);

    let header = root().join("include/tenon_runtime.h");
    if env::var_os("UPDATE_HEADER").is_some() {
        fs::write(&header, &generated).unwrap();
    }
    assert!(
        fs::read(header).unwrap() == generated,
        "the header is stale: run this test with UPDATE_HEADER=1"
    );

    let generated = String::from_utf8(generated).unwrap();
    for (number, element) in ElementType::ALL.iter().enumerate() {
        let name = format!("{element:?}").replace("Complex", "COMPLEX_");
        assert!(
            generated.contains(&format!("#define TENON_{name} {number}\n")),
            "{element} has no constant"
        );
    }
}
