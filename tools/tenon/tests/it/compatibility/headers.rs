//! Each C header against its declarations in the first release, which are in `fixtures/version-1`.
//!
//! With `FREEZE_HEADERS=1`, what the headers have gained joins those. That cannot hide a break.

use crate::harness::root;
use std::fs;

const HEADERS: [&str; 3] = [
    "compiler/plugin/include/tenon_plugin.h",
    "runtime/c-api/include/tenon_runtime.h",
    "runtime/hal/include/tenon_driver.h",
];

/// A header's macros and declarations, each on one line and without comments. Its version may count
/// up, and is left out.
fn declarations(header: &str) -> Vec<String> {
    let parts = header
        .split("/*")
        .map(|part| part.split_once("*/").map_or(part, |(_, after)| after));
    let (mut found, mut open) = (Vec::new(), String::new());
    for line in parts
        .collect::<String>()
        .lines()
        .map(|line| line.split("//").next().unwrap().trim())
    {
        if line.starts_with("#define") && !line.contains("TENON_API_VERSION") {
            found.push(line.to_owned());
        } else if !line.starts_with('#')
            && !line.starts_with("extern \"C\"")
            && (line != "}" || !open.is_empty())
        {
            open += &format!("{line} ");
            if line.ends_with(';') && open.matches('{').count() == open.matches('}').count() {
                found.push(
                    std::mem::take(&mut open)
                        .split_whitespace()
                        .collect::<Vec<_>>()
                        .join(" "),
                );
            }
        }
    }
    found
}

/// An enumeration may grow at its end, and so may a struct that gives its size. The first release's
/// header says the same of `TenonSignature`, which only the library allocates.
fn keeps(new: &str, old: &str) -> bool {
    let may_grow =
        old.contains("enum ") || old.contains(" size_t size;") || old.ends_with(" TenonSignature;");
    let parts = old.rsplit_once('}').filter(|_| may_grow);
    parts.map_or(new == old, |(start, end)| {
        new.starts_with(start) && new.ends_with(&format!("}}{end}"))
    })
}

#[test]
fn every_declaration_is_kept() {
    for header in HEADERS.map(|path| root().join(path)) {
        let today = declarations(&fs::read_to_string(&header).unwrap());
        let frozen = root()
            .join("tools/tenon/tests/fixtures/version-1")
            .join(header.file_name().unwrap());
        let frozen = frozen.with_extension("txt");
        for old in fs::read_to_string(&frozen).unwrap().lines() {
            assert!(
                today.iter().any(|new| keeps(new, old)),
                "{} no longer has:\n{old}",
                header.display()
            );
        }
        if std::env::var_os("FREEZE_HEADERS").is_some() {
            fs::write(&frozen, today.join("\n") + "\n").unwrap();
        }
        assert!(fs::read_to_string(&frozen).unwrap().lines().count() >= 10);
    }
}

#[test]
fn only_growth_at_the_end_of_a_sized_struct_is_no_break() {
    let table = |fields: &str| {
        declarations(&format!(
            "/* A. */\ntypedef struct T {{\n{fields} // B.\n}} T;"
        ))
        .concat()
    };
    let sized = table("size_t size;\nint a;");
    assert!(keeps(&table("size_t size;\nint a;\nint b;"), &sized));
    assert!(!keeps(&table("size_t size;\nint b;\nint a;"), &sized));
    assert!(!keeps(&table("size_t size;\nlong a;"), &sized));
    assert!(!keeps(&table("int a;\nint b;"), &table("int a;")));
}
