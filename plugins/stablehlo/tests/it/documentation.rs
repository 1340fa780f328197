//! The list of ops in `docs/using/stablehlo-ops.md` is the op table's. `INSTA_UPDATE=always`
//! rewrites it.

use std::collections::BTreeMap;
use std::{env, fs};
use tenon_input_stablehlo::dialect::{OPS, Slot};

const START: &str = "<!-- From the op table: plugins/stablehlo/src/dialect/table -->\n";

#[test]
fn the_page_lists_the_ops_of_the_table() {
    let path = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../../docs/using/stablehlo-ops.md"
    );
    let page = fs::read_to_string(path).unwrap();
    let (prose, listed) = page
        .split_once(START)
        .expect("the page marks where its list starts");
    let expected = ["stablehlo", "chlo", "sdy"].map(section).concat();
    if env::var("INSTA_UPDATE").is_ok_and(|mode| mode == "always") {
        return fs::write(path, [prose, START, &expected].concat()).unwrap();
    }
    assert!(
        listed == expected,
        "docs/using/stablehlo-ops.md is out of date; run this test with INSTA_UPDATE=always"
    );
}

/// Ops that take and give the same types share a row.
fn section(dialect: &str) -> String {
    let mut names = BTreeMap::<String, Vec<String>>::new();
    for def in OPS.iter().filter(|def| def.dialect() == dialect) {
        names
            .entry(format!("{} | {}", cell(&def.operands), cell(&def.results)))
            .or_default()
            .push(format!("`{}`", &def.name[dialect.len() + 1..]));
    }
    let mut rows: Vec<_> = names
        .iter()
        .map(|(cells, names)| format!("| {} | {cells} |\n", names.join(", ")))
        .collect();
    rows.sort();
    format!(
        "\n## `{dialect}`\n\n| ops | operands | results |\n|---|---|---|\n{}",
        rows.concat()
    )
}

/// The types of an op's operands or results, with their names if the types differ.
fn cell(slots: &[Slot]) -> String {
    let groups: Vec<_> = slots.chunk_by(|a, b| a.letters() == b.letters()).collect();
    if let [group] = groups[..] {
        return format!("`{}`", group[0].letters());
    }
    let named = groups.iter().map(|group| {
        let names: Vec<_> = group.iter().map(|slot| slot.name).collect();
        format!("{} `{}`", names.join(", "), group[0].letters())
    });
    named.collect::<Vec<_>>().join("; ")
}
