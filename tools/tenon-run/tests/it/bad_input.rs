//! Each mistake gets a message with the place and the cause, and leaves no file.

use crate::{Folder, npy};
use insta::assert_snapshot;
use std::fs;
use tenon_test_modules::{TestModule, finish};

#[test]
fn modules() {
    let folder = Folder::new();
    let good = TestModule::new(&[], &[])
        .identity("f", "f32")
        .identity("g", "f32");
    let bytes = good.bytes();
    let changed = |position: usize| [&bytes[..position], &[2], &bytes[position + 1..]].concat();
    folder.write("good.tnm", &bytes);
    folder.write("empty.tnm", "");
    folder.write("cut.tnm", &bytes[..20]);
    folder.write("newer.tnm", changed(8));
    folder.write("changed.tnm", changed(bytes.len() - 20));
    folder.write("model.mlir", "func.func @main() { return }");
    let mut foreign = good.clone();
    foreign.module.targets[0].device = "abacus".into();
    folder.write("foreign.tnm", foreign.bytes());
    folder.write(
        "dynamic.tnm",
        TestModule::new(&[], &[])
            .function("main", "?xf32 ->", &[finish(&[])])
            .bytes(),
    );
    assert_snapshot!(folder.transcript(
        1,
        &[
            "run missing.tnm",
            "run .",
            "run empty.tnm",
            "bench cut.tnm",
            "inspect newer.tnm",
            "run changed.tnm",
            "run model.mlir",
            "run good.tnm",
            "run good.tnm --function=h",
            "run good.tnm --device=local",
            "run good.tnm --device=local-task://1",
            "run good.tnm --device=local-task://first",
            "run good.tnm --threads=0",
            "run foreign.tnm",
            "run foreign.tnm --device=local-task",
            "bench dynamic.tnm",
        ]
    ));
}

#[test]
fn arguments() {
    let folder = Folder::new();
    folder.identity("2xi64/i32");
    folder.write("short.npy", npy(1, "<i8", "False", "(2,)", &[0; 9]));
    folder.write("text.npy", npy(1, "<U3", "False", "(2,)", &[0; 24]));
    folder.write("header.npy", npy(1, "<i8", "Maybe", "(2,)", &[]));
    folder.write(
        "huge.npy",
        npy(1, "<i8", "False", "(4294967296, 4294967296)", &[]),
    );
    folder.write("future.npy", npy(4, "<i8", "False", "(2,)", &[]));
    folder.write("arrays.npz", "PK\x03\x04");
    folder.write("raw.bin", [0; 17]);
    let inputs = "3xi64 2xi32 2xi64=1,2,3 2xi64= 2xi64=1,2.5 2xi64=0,4294967296 2xi8=200 2xf16=1e9 2x-1xi64 2xint 7 \
                  a.npy @missing.npy @short.npy @text.npy @header.npy @huge.npy @future.npy @arrays.npz @raw.bin \
                  2xi64=@raw.bin 3xi64=@raw.bin";
    let mut lines: Vec<_> = inputs
        .split(' ')
        .map(|input| format!("run same.tnm --output=@out.npy --input={input}"))
        .collect();
    lines.push("run same.tnm --output=@out.npy".into());
    assert_snapshot!(folder.transcript(1, &lines.iter().map(String::as_str).collect::<Vec<_>>()));
    assert!(!folder.path("out.npy").exists());
}

#[test]
fn outputs() {
    let folder = Folder::new();
    folder.identity("f32 f32");
    folder.write("flags", "same.tnm --input=f32=1 --input=f32=2");
    folder.write("old.npy", "old");
    let files = fs::read_dir(&folder.0).unwrap().count();
    assert_snapshot!(folder.transcript(
        1,
        &[
            "run @flags --output=@old.npy",
            "run @flags --output=@old.npy --output=@nowhere/new.npy",
            "run @flags --output=@old.npy --output=@/dev/full",
            "run @flags --output=@old.npy --output= --expected_output=f32=x --expected_output=f32",
            "run @flags >/dev/full",
        ]
    ));
    assert_eq!(
        (
            fs::read(folder.path("old.npy")).unwrap(),
            fs::read_dir(&folder.0).unwrap().count()
        ),
        (b"old".into(), files)
    );
}

#[test]
fn usage() {
    assert_snapshot!(Folder::new().transcript(
        2,
        &[
            "run",
            "rum add.tnm",
            "run add.tnm --inptu=4xf32",
            "run add.tnm --input=4xf32 --input=4xf32 --output=sum.npy",
            "bench add.tnm --benchmark_min_time=soon",
            "bench add.tnm --benchmark_format=jason",
        ]
    ));
}
