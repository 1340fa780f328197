//! A short run of each fuzzer, from a fixed seed.

use std::process::Command;

/// Some inputs must get through the parser, or the run says little.
fn fuzz(parser: &str, cases: u32) {
    let keep = tempfile::tempdir().unwrap();
    let mut fuzzer = Command::new(env!("CARGO_BIN_EXE_tenon-fuzz-parsers"));
    fuzzer
        .args([
            "--parser",
            parser,
            "--seed=1",
            &format!("--cases={cases}"),
            "--keep",
        ])
        .arg(keep.path());
    let output = fuzzer.output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(
        output.status.success(),
        "{report}{}",
        String::from_utf8_lossy(&output.stderr)
    );
    assert!(
        report.contains(&format!(" {cases} executions")) && !report.contains(" 0 accepted"),
        "{report}"
    );
}

#[test]
fn text() {
    fuzz("text", 100);
}

#[test]
fn bytecode() {
    fuzz("bytecode", 100);
}

#[test]
fn onnx() {
    fuzz("onnx", 2000);
}

#[test]
fn module() {
    fuzz("module", 300);
}

#[test]
fn array() {
    fuzz("array", 2000);
}

#[test]
fn input() {
    fuzz("input", 2000);
}

#[test]
fn flags() {
    fuzz("flags", 500);
}
