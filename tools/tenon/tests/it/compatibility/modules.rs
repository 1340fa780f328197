//! The modules in `fixtures/version-1`, which are never made again.
//!
//! Beside each is its source. A comment `COMPILE:` there gives further flags that it was compiled
//! with, and each `CALL:` those of a run. Comments that are indented by three spaces continue
//! either.

use super::assembled::assemble;
use crate::harness::{Folder, Run, assert_has, root};
use std::collections::BTreeSet;
use std::fmt::Debug;
use std::fs;
use std::path::{Path, PathBuf};
use tenon_module::{
    Access, Buffer, ElementType, Instruction, LocalExecutable, ModuleFile, Operation,
};
use tenon_test_modules::object;

const GENERIC: &str =
    "--iree-llvmcpu-target-triple=x86_64-unknown-linux-gnu --iree-llvmcpu-target-cpu=x86-64";

fn fixture(name: &str) -> PathBuf {
    root()
        .join("tools/tenon/tests/fixtures/version-1")
        .join(name)
}

/// A folder with the file that `parameters.mlir` names.
fn folder_with_parameters() -> Folder {
    const NAME: &str = "parameters.safetensors";
    let folder = Folder::new();
    folder.write(NAME, fs::read(fixture(NAME)).unwrap());
    folder
}

fn sources() -> Vec<PathBuf> {
    let files = fs::read_dir(fixture(""))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    files
        .filter(|path| {
            path.extension()
                .is_some_and(|end| end == "mlir" || end == "c")
        })
        .collect()
}

fn modules() -> Vec<ModuleFile> {
    sources()
        .iter()
        .map(|source| ModuleFile::open(source.with_extension("tnm")).unwrap())
        .collect()
}

/// What follows each `// NAME:` in a source.
fn directives(source: &Path, name: &str) -> Vec<String> {
    let (text, start) = (
        fs::read_to_string(source).unwrap().replace("\n//   ", " "),
        format!("// {name}:"),
    );
    text.lines()
        .filter_map(|line| line.strip_prefix(&start))
        .map(String::from)
        .collect()
}

/// Makes each call that a source lists. `tenon` gives the command.
fn call_all(source: &Path, device: &str, tenon: impl Fn(&Folder, &str) -> Run) {
    let (folder, calls) = (folder_with_parameters(), directives(source, "CALL"));
    assert!(!calls.is_empty(), "{} has no call", source.display());
    for call in calls {
        folder.write("call", call);
        let run = tenon(&folder, &format!("run --device={device} @call"))
            .arg(source.with_extension("tnm"));
        assert_has(&run.succeeds().out, &["[SUCCESS]"]);
    }
}

#[test]
fn every_module_runs_on_the_processor() {
    sources()
        .iter()
        .for_each(|source| call_all(source, "local-task", Folder::tenon));
    let folder = Folder::new();
    let disagreeing =
        folder.tenon("run --function=repeat --input=2xi32 --input=3xi32 --input=i32=1");
    assert_has(
        &disagreeing.arg(fixture("targets.tnm")).refuses(),
        &["sizes 2 and 3 must be equal"],
    );
}

#[test]
fn a_module_runs_on_vulkan() {
    call_all(&fixture("targets.mlir"), "vulkan", Folder::on_lavapipe);
}

#[test]
fn a_module_runs_on_cuda() {
    call_all(&fixture("targets.mlir"), "cuda", |folder, arguments| {
        folder.on_stand_in("", arguments)
    });
}

/// Costs and source lines change no result, so running would not show them out of place.
#[test]
fn an_index_decodes_to_what_was_written() {
    assert_eq!(
        *ModuleFile::open(fixture("assembled.tnm")).unwrap().module(),
        assemble(&[]).module
    );
}

/// The name of a value's variant.
fn variant(value: &impl Debug) -> String {
    format!("{value:?}")
        .chars()
        .take_while(char::is_ascii_alphanumeric)
        .collect()
}

/// The names of all the variants of an enumeration, as its decoder knows them. Zeros are valid for
/// any field.
macro_rules! variants {
    ($enumeration:ty) => {
        (0..0x80).map_while(|number| {
            let bytes = [&[number][..], &[0; 64]].concat();
            postcard::from_bytes::<$enumeration>(&bytes)
                .ok()
                .as_ref()
                .map(variant)
        })
    };
}

#[track_caller]
fn assert_covers(held: &BTreeSet<String>, all: impl Iterator<Item = String>, at_least: usize) {
    let all: Vec<_> = all.collect();
    assert!(all.len() >= at_least, "only {all:?} are listed");
    let lacking: Vec<_> = all.iter().filter(|name| !held.contains(*name)).collect();
    assert!(
        lacking.is_empty(),
        "no module holds {lacking:?}: add a source, and make its module"
    );
}

/// The words in backticks in one column of the tables of a page's section.
fn documented(page: &str, heading: &str, column: usize) -> Vec<String> {
    let text = fs::read_to_string(root().join("docs").join(page)).unwrap();
    let section = text
        .split_once(heading)
        .unwrap()
        .1
        .split("\n#")
        .next()
        .unwrap();
    let cells = section
        .lines()
        .filter_map(|line| line.strip_prefix('|')?.split('|').nth(column));
    let spans = cells.flat_map(|cell| cell.split('`').skip(1).step_by(2));
    // Of a prototype, only the name.
    let words = spans.flat_map(|span| {
        span.split_once('(')
            .map_or(span, |(start, _)| start.rsplit(' ').next().unwrap())
            .split(' ')
    });
    words
        .filter(|word| !word.contains('*'))
        .map(String::from)
        .collect()
}

#[test]
fn the_modules_hold_all_that_the_format_has() {
    let [
        mut instructions,
        mut operations,
        mut buffers,
        mut elements,
        mut routines,
        mut symbols,
    ] = [const { BTreeSet::new() }; 6];
    for file in modules() {
        let (signatures, target) = (&file.module().signatures, &file.module().targets[0]);
        elements.extend(
            signatures
                .iter()
                .flat_map(|it| &it.arguments)
                .map(|tensor| variant(&tensor.stored)),
        );
        for object in LocalExecutable::decode(file.blob(target.executable))
            .unwrap()
            .objects
        {
            symbols.extend(
                String::from_utf8_lossy(object)
                    .split('\0')
                    .map(String::from),
            );
        }
        for instruction in target
            .functions
            .iter()
            .flat_map(|function| &function.instructions)
        {
            instructions.insert(variant(instruction));
            match instruction {
                Instruction::Compute { operation, .. } => _ = operations.insert(variant(operation)),
                Instruction::External { name, .. } => _ = routines.insert(name.clone()),
                Instruction::Dispatch { bindings, .. } => {
                    buffers.extend(
                        bindings
                            .iter()
                            .map(|binding| variant(&binding.address.buffer)),
                    );
                    buffers.extend(bindings.iter().map(|binding| variant(&binding.access)));
                }
                _ => {}
            }
        }
    }
    assert_covers(&instructions, variants!(Instruction), 11);
    assert_covers(&operations, variants!(Operation), 18);
    assert_covers(&buffers, variants!(Buffer).chain(variants!(Access)), 8);
    assert_covers(&elements, variants!(ElementType), 30);
    let families = [
        "## Fourier transforms",
        "## Linear algebra",
        "## Routines with indices",
    ];
    assert_covers(
        &routines,
        families
            .iter()
            .flat_map(|family| documented("extending/external-routines.md", family, 0)),
        21,
    );
    // A table of strings may hold a name only as the end of another.
    let imports = documented("extending/runtime.md", "### Imports", 1);
    let held = imports
        .iter()
        .filter(|name| symbols.iter().any(|symbol| symbol.ends_with(*name)))
        .cloned()
        .collect();
    assert_covers(&held, imports.into_iter(), 90);
}

#[test]
#[ignore = "it writes into the checkout"]
fn make_the_missing_modules() {
    for source in sources()
        .iter()
        .filter(|source| !source.with_extension("tnm").exists())
    {
        let text = fs::read_to_string(source).unwrap();
        let module = if source.ends_with("assembled.c") {
            let flags = ["-march=x86-64", "-fno-builtin", "-w", "-DADDRESSES"];
            assemble(&[&object(&text, &flags[..3]), &object(&text, &flags)]).bytes()
        } else {
            // A module names its source, and must not name the checkout.
            let (folder, name) = (
                folder_with_parameters(),
                source.file_name().unwrap().to_str().unwrap(),
            );
            let flags = directives(source, "COMPILE").concat();
            folder
                .write(name, text)
                .tenon(&format!("compile {name} {GENERIC} {flags} -o -"))
                .succeeds()
                .bytes
        };
        fs::write(source.with_extension("tnm"), module).unwrap();
    }
}
