//! A plugin that uses IR after it is freed panics, whether it has its own copy of `tenon-mlir` or
//! the compiler's.

use crate::harness::*;

const PROGRAM: &str = "
func.func @main(%start: index, %end: index) {
  %unused = scf.for %i = %start to %end step %end iter_args(%sum = %end) -> index {
    %next = arith.addi %sum, %sum : index
    scf.yield %next : index
  }
  return
}
func.func private @declared()";

/// Checks that the loaded plugin and the linked one both fail with `message`.
#[track_caller]
fn panics(folder: &Folder, arguments: &str, message: &str) {
    assert_has(
        &folder.bare(arguments).arg(load_probe()).refuses(),
        &["panicked", message],
    );
    assert_has(
        &folder.probe(arguments).exits(101).err,
        &["panicked", message],
    );
}

#[test]
fn what_is_freed_cannot_be_used() {
    let folder = Folder::new();
    folder
        .write("loop.mlir", PROGRAM)
        .probe("opt loop.mlir --probe-misuse=case=none")
        .succeeds();
    for (case, kind) in [
        ("op", "an op"),
        ("twice", "an op"),
        ("nested", "an op"),
        ("builder", "an op"),
        ("result", "a value"),
        ("operand", "a value"),
        ("argument", "a value"),
        ("erased-argument", "a value"),
        ("folded", "a value"),
        ("block", "a block"),
        ("region", "a region"),
        ("given-region", "a region"),
        ("uses", "an op among the uses of a value"),
        ("moved-operands", "an operand among the uses of a value"),
    ] {
        let message = format!("{kind} is used after it was erased");
        panics(
            &folder,
            &format!("opt loop.mlir --probe-misuse=case={case}"),
            &message,
        );
    }
}

#[test]
fn a_handle_does_not_outlive_its_pass() {
    // In between, MLIR erases the op.
    let arguments = "opt loop.mlir --pass-pipeline=builtin.module(probe-misuse{case=keep},cse,probe-misuse{case=kept})";
    panics(
        Folder::new().write("loop.mlir", PROGRAM),
        arguments,
        "an op is used after the end of the pass",
    );
}

#[test]
fn a_pass_cannot_free_what_others_point_to() {
    let folder = Folder::new();
    folder.write(
        "loop.mlir",
        PROGRAM.replace("func.func private @declared()", "module {}"),
    );
    for (case, message) in [
        (
            "root",
            "only what is inside its op, and this func.func is not",
        ),
        (
            "around",
            "only what is inside its op, and this builtin.module is not",
        ),
        (
            "moved-in",
            "only what is inside its op, and this builtin.module is not",
        ),
        ("escaped", "a value inside scf.for is still used outside it"),
        ("owned-region", "the region belongs to an op already"),
    ] {
        let pipeline = format!("builtin.module(func.func(probe-misuse{{case={case}}}))");
        panics(
            &folder,
            &format!("opt loop.mlir --pass-pipeline={pipeline}"),
            message,
        );
    }
}

#[test]
fn other_hooks_cannot_free_what_their_callers_hold() {
    let folder = Folder::new();
    for (erased, message) in [
        ("next", "cannot erase this tenon.custom_call"),
        ("parent", "cannot erase this func.func"),
    ] {
        let call = format!(
            "\"tenon.custom_call\"() {{target = \"probe.misuse\", erase = \"{erased}\"}} : () -> ()"
        );
        folder.write(
            "calls.mlir",
            format!("func.func @main() {{\n{call}\n{call}\nreturn\n}}"),
        );
        panics(
            &folder,
            "compile calls.mlir --compile-to=input --iree-hal-target-device=bench",
            message,
        );
    }
    folder.write("marker.mlir", "\"everywhere.marker\"() {erase} : () -> ()");
    panics(
        &folder,
        "opt marker.mlir",
        "a verifier cannot erase anything",
    );
}
