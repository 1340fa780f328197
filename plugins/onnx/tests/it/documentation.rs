//! The list of ops in `docs/using/onnx-ops.md` is the op tables'. `INSTA_UPDATE=always` rewrites
//! it.

use std::{env, fs};
use tenon_input_onnx::{Definition, supported_ops};

const START: &str = "<!-- From the op tables: plugins/onnx/src/ops -->\n";

#[test]
fn the_page_lists_the_ops_of_the_tables() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/using/onnx-ops.md");
    let page = fs::read_to_string(path).unwrap();
    let (prose, listed) = page
        .split_once(START)
        .expect("the page marks where its list starts");
    let expected: String = supported_ops()
        .iter()
        .map(|(domain, ops)| section(domain, ops))
        .collect();
    if env::var("INSTA_UPDATE").is_ok_and(|mode| mode == "always") {
        return fs::write(path, [prose, START, &expected].concat()).unwrap();
    }
    assert!(
        listed == expected,
        "docs/using/onnx-ops.md is out of date; run this test with INSTA_UPDATE=always"
    );
}

/// The ops that start with one letter share a row.
fn section(domain: &str, ops: &[Definition]) -> String {
    let mut names: Vec<_> = ops.iter().map(|op| op.name).collect();
    names.sort_by_key(|name| name.to_lowercase());
    let row = |names: &[&str]| format!("| {} | `{}` |\n", &names[0][..1], names.join("`, `"));
    let rows: String = names.chunk_by(|a, b| a[..1] == b[..1]).map(row).collect();
    let domain = if domain.is_empty() { "ai.onnx" } else { domain };
    format!("\n## `{domain}`\n\n| | ops |\n|---|---|\n{rows}")
}
