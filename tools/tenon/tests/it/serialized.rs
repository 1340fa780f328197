//! Sources that are not text, through the library: other versions, damaged files and other formats.

use crate::embedding::session;
use crate::harness::*;
use insta::assert_snapshot;
use tenon_driver::{ErrorKind, OptRequest, Source};

fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(
        root()
            .join("lit-tests/plugins/stablehlo/bytecode/Inputs")
            .join(name),
    )
    .unwrap()
}

fn refusal(bytes: impl Into<Vec<u8>>) -> String {
    let error = session(&[])
        .compile(&Source::from_bytes("model", bytes))
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Invalid);
    error.to_string()
}

fn replaced(bytes: &[u8], old: &[u8], new: &[u8]) -> Vec<u8> {
    let at = bytes
        .windows(old.len())
        .position(|window| window == old)
        .unwrap();
    [&bytes[..at], new, &bytes[at + old.len()..]].concat()
}

#[test]
fn a_newer_artifact_gives_both_versions() {
    let artifact = fixture("recent-1.17.0.vhlo");
    assert_snapshot!(refusal(replaced(&artifact, b"1.17.0", b"1.21.0")), @"model: error: this is a portable artifact of StableHLO 1.21.0, and this build reads versions 0.9.0 to 1.20.0; write it for 1.20.0 with serialize_portable_artifact, or as text");
    assert_has(
        &refusal(replaced(&artifact, b"R\x0d", b"R\x0f")),
        &["bytecode of version 7", "up to version 6"],
    );
    assert_has(
        &refusal(replaced(&artifact, b"dot_general_v2", b"dot_general_v9")),
        &["unknown op 'vhlo.dot_general_v9'"],
    );
    let patched = Source::from_bytes("model", replaced(&artifact, b"1.17.0", b"1.20.7"));
    assert!(session(&[]).compile(&patched).is_ok());
}

#[test]
fn an_artifact_needs_its_plugin() {
    let source = Source::from_bytes("model", fixture("portable-1.0.0.vhlo"));
    let error = session(&["--iree-plugin=-input_stablehlo"])
        .compile(&source)
        .unwrap_err();
    assert_has(
        &error.to_string(),
        &["belongs to the plugin 'input_stablehlo', which is not active"],
    );
}

#[test]
fn a_file_that_is_cut_short() {
    let artifact = fixture("portable-1.0.0.vhlo");
    for length in (4..artifact.len()).step_by(97) {
        assert_has(
            &refusal(&artifact[..length]),
            &["model: error: the bytecode is damaged at byte "],
        );
    }
}

/// A signal would end the whole test.
#[test]
fn a_damaged_file_is_read_or_refused() {
    const TRIALS: usize = 400;
    let (session, mut random) = (
        session(&["--mlir-disable-threading"]),
        fastrand::Rng::with_seed(7),
    );
    let files = [
        "portable-1.0.0.vhlo",
        "portable.mlirbc",
        "recent-1.17.0.vhlo",
        "recent.mlirbc",
    ]
    .map(fixture);
    let mut refused = 0;
    for trial in 0..TRIALS {
        let mut bytes = files[trial % files.len()].clone();
        for _ in 0..random.usize(1..=3) {
            let at = random.usize(4..bytes.len());
            bytes[at] = match random.u8(..4) {
                // The start of a huge number, another small one, a flipped bit.
                0 => 0,
                1 => random.u8(..) | 1,
                _ => bytes[at] ^ 1 << random.u8(..8),
            };
        }
        match session.optimize(&Source::from_bytes("model", bytes), &OptRequest::default()) {
            Ok(read) => drop(read.to_bytes().unwrap()),
            Err(error) => {
                assert_ne!(error.kind(), ErrorKind::Bug, "in trial {trial}: {error}");
                refused += 1;
            }
        }
    }
    assert!(refused > TRIALS / 2);
}

#[test]
fn other_formats_are_named() {
    let exported = [
        &b"\x28\0\0\0\0\0\0\0\x10\0\0\0"[..],
        &fixture("recent-1.17.0.vhlo"),
    ]
    .concat();
    let files: [&[u8]; _] = [
        b"\x08\x0a\x12\x07pytorch\x1a\x052.5.0",
        b"\x08\x07\x3a\x20\x0a\x0e\x0a\x01x",
        b"PK\x03\x04\x2d\0\0\0\0\0module.fb",
        b"\x10\x20\0\0\x24\0\0\0IREE\0\0\0\0",
        b"PK\x03\x04\0\0\x08\x08\0\0model/data.pkl",
        b"\x80\x04\x95\x10\0\0\0\0\0\0\0",
        b"\x1c\0\0\0TFL3\x14\0\x20\0",
        b"\x08\x01\x12\xa0\x03\x0a",
        b"\x40\0\0\0\0\0\0\0{\"w\":",
        b"PK\x03\x04\x14\0\0\0\0\0w.npy",
        b"GGUF\x03\0\0\0",
        b"HloModule jit_f, entry_computation_layout",
        &exported,
    ];
    assert_snapshot!(files.map(refusal).join("\n"));
    assert!(
        session(&[])
            .compile(&Source::from_bytes("model", format!("//  IREE\n{CORE}")))
            .is_ok()
    );
}
