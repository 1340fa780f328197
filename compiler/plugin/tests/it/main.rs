//! The C header and the ABI hash follow from the Rust tables.

mod versions;

use std::{env, fs, path::Path};
use tenon_plugin::abi::TENON_ABI_HASH;

const PROLOGUE: &str = r#"
/* A string literal, as an MlirStringRef in an initialiser. */
#define TENON_STRING(text) {text, sizeof(text) - 1}"#;

const EPILOGUE: &str = r#"
#ifdef __cplusplus
extern "C"
#endif
/* The entry point, which a plugin defines. */
__attribute__((visibility("default"))) const TenonPluginInfo *tenon_get_plugin_info(void);"#;

#[test]
fn the_header_is_generated_from_the_tables() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let source = root.join("src/abi/mod.rs");
    let about = fs::read_to_string(&source).unwrap();
    let about: String = about
        .lines()
        .filter_map(|line| line.strip_prefix("//!"))
        .map(|l| format!("//{l}\n"))
        .collect();

    let config = cbindgen::Config {
        language: cbindgen::Language::C,
        style: cbindgen::Style::Both,
        documentation_style: cbindgen::DocumentationStyle::C99,
        usize_is_size_t: true,
        line_length: 120,
        pragma_once: true,
        no_includes: true,
        sys_includes: ["mlir-c/IR.h", "stdbool.h", "stddef.h", "stdint.h"]
            .map(String::from)
            .into(),
        header: Some(about.trim_end().into()),
        after_includes: Some(PROLOGUE.into()),
        trailer: Some(EPILOGUE.into()),
        export: cbindgen::ExportConfig {
            include: vec!["TenonPluginInfo".into()],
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

    let header = root.join("include/tenon_plugin.h");
    if env::var_os("UPDATE_HEADER").is_some() {
        fs::write(&header, &generated).unwrap();
    }
    assert!(
        fs::read(header).unwrap() == generated,
        "the header is stale: run this test with UPDATE_HEADER=1"
    );
}

/// The hash is FNV-1a of the boundary's revision and MLIR's major version, and of nothing else.
#[test]
fn the_hash_names_the_revision_and_mlir() {
    let mix = |hash: u64, byte: u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    assert_eq!(
        TENON_ABI_HASH,
        "tenon-plugin 1 mlir 22"
            .bytes()
            .fold(0xcbf2_9ce4_8422_2325, mix)
    );
}
