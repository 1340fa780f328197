//! The list of ops in `docs/using/stablehlo.md` is the op table's. `INSTA_UPDATE=always` rewrites
//! it.

use std::collections::BTreeMap;
use std::{env, fs};
use tenon_input_stablehlo::dialect::{OPS, OpDef, Slot};

const START: &str = "<!-- From the op table: plugins/stablehlo/src/dialect/table -->\n";

#[test]
fn the_page_lists_the_ops_of_the_table() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/using/stablehlo.md");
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
        "docs/using/stablehlo.md is out of date; run this test with INSTA_UPDATE=always"
    );
}

/// Ops that are declared alike share a row.
fn section(dialect: &str) -> String {
    let mut names = BTreeMap::<String, Vec<String>>::new();
    for def in OPS.iter().filter(|def| def.dialect() == dialect) {
        names
            .entry(cells(def))
            .or_default()
            .push(format!("`{}`", &def.name[dialect.len() + 1..]));
    }
    let mut rows: Vec<_> = names
        .iter()
        .map(|(cells, names)| format!("| {} | {cells} |\n", names.join(", ")))
        .collect();
    rows.sort();
    format!(
        "\n### `{dialect}`\n\n| op | operands | results | attributes |\n|---|---|---|---|\n{}",
        rows.concat()
    )
}

fn cells(def: &OpDef) -> String {
    let slots = |slots: &[Slot]| {
        let groups = slots
            .chunk_by(|a, b| a.letters() == b.letters())
            .map(|group| {
                let names = group
                    .iter()
                    .map(|slot| [slot.name, if slot.variadic { "..." } else { "" }].concat());
                format!(
                    "{} `{}`",
                    names.collect::<Vec<_>>().join(", "),
                    group[0].letters()
                )
            });
        groups.collect::<Vec<_>>().join("; ")
    };
    let attrs = def
        .attrs
        .iter()
        .map(|attr| [attr.name, if attr.required { "" } else { "?" }].concat());
    [
        slots(&def.operands),
        slots(&def.results),
        attrs.collect::<Vec<_>>().join(", "),
    ]
    .join(" | ")
}
