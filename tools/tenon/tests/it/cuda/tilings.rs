//! The table of tilings, and the flag that takes a product's alternatives.

use super::tensor_cores::Program;
use crate::harness::{Folder, assert_has};

const COMPILE: &str = "compile model.mlir --iree-hal-target-device=cuda --explain";

fn product(rows: usize) -> Folder {
    let folder = Folder::new();
    let program =
        "func.func @main(%x: tensor<ROWSx512xf32>, %w: tensor<512x64xf32>) -> tensor<ROWSx64xf32> {
      %y = stablehlo.dot %x, %w : (tensor<ROWSx512xf32>, tensor<512x64xf32>) -> tensor<ROWSx64xf32>
      return %y : tensor<ROWSx64xf32>
    }";
    folder.write("model.mlir", program.replace("ROWS", &rows.to_string()));
    folder
}

/// The row of the table that would give the product the tiling that it gets under these flags.
fn row(folder: &Folder, flags: &str) -> String {
    let remarks = folder.tenon(&format!("{COMPILE} {flags}")).succeeds().err;
    let row = remarks.lines().find_map(|line| line.strip_prefix("  row "));
    row.unwrap().trim().into()
}

#[test]
fn a_row_gives_its_tiling_to_its_class_on_its_target() {
    let folder = product(128);
    let [default, third] = ["", "--gpu-tiling-rank=2"].map(|flags| row(&folder, flags));
    assert_ne!(default, third);
    assert!(
        third.starts_with("cuda sm_80/108 | f32 1x128x64x512 | "),
        "{third}"
    );

    let table = format!("\u{feff}# As Windows saves it.\r\n\r\n{third} | a GPU\r\n");
    let with_table = |folder: &Folder, flags: &str| {
        folder.write("my {table}.txt", &table);
        let run = folder.tenon(&format!("{COMPILE} {flags}"));
        run.arg("--gpu-tilings=my {table}.txt").succeeds().err
    };
    assert_has(
        &with_table(&folder, ""),
        &[&third, "was measured to be the fastest"],
    );
    assert_has(&with_table(&product(100), ""), &[&third]);
    assert_has(&with_table(&product(256), ""), &["has the lowest estimate"]);
    assert_has(
        &with_table(&folder, "--iree-cuda-target=h100"),
        &["has the lowest estimate"],
    );
}

#[test]
fn a_row_that_does_not_fit_is_passed_over() {
    let folder = product(128);
    folder.write(
        "table",
        "cuda sm_80/108 | f32 1x128x64x512 | 4096x4096 a workgroup",
    );
    assert_eq!(row(&folder, "--gpu-tilings=table"), row(&folder, ""));
}

/// The depths end within a slab, within a slice's share, and before the last slice's.
#[test]
fn slices_of_any_number_give_the_same_sums() {
    let mut program = Program::new("f32");
    for (spellings, sizes) in [
        (["mk", "kn"], [1, 20, 328, 36]),
        (["mk", "nk"], [1, 33, 261, 9]),
        (["km", "kn"], [1, 12, 130, 40]),
        (["mK", "nK"], [1, 9, 3, 17]),
        (["bmk", "bkn"], [2, 8, 1280, 8]),
    ] {
        program.product(spellings, sizes, false);
    }
    let folder = program.folder();
    let remarks = folder.tenon(COMPILE).succeeds().err;
    let rows = remarks.lines().filter_map(|it| it.strip_prefix("  row "));
    let classes: Vec<_> = rows.map(|row| row.rsplit_once(" | ").unwrap().0).collect();
    for tiling in [
        "16x16 a workgroup, 4x4 in each of 256 threads, slabs of depth 128 in 16 slices",
        "16x32 a workgroup, 4x8 in each of 128 threads, slabs of depth 32 in 8 slices",
        "8x8 a workgroup, 2x2 in each of 32 threads, slabs of depth 16 in 2 slices",
        "32x32 a workgroup, 8x4 in each of 128 threads, slabs of depth 16 in 4 slices",
    ] {
        let row = |class: &&str| format!("{class} | {tiling}\n");
        folder.write("table", classes.iter().map(row).collect::<String>());
        let compile = folder.tenon(&format!("{COMPILE} --gpu-tilings=table"));
        let remarks = compile.succeeds().err;
        assert_eq!(remarks.matches("was measured").count(), 5, "{tiling}");
        program.run(&folder, |folder, run| folder.on_stand_in("", run));
    }
}

#[test]
fn faults_are_named() {
    let folder = product(128);
    folder.write("table", "# A comment\ncuda sm_80/108 | f32\n");
    for (flag, message) in [
        ("--gpu-tilings=table", "table:2: a row of tilings is"),
        (
            "--gpu-tilings=missing",
            "cannot read the tilings in missing",
        ),
        ("--gpu-tiling-rank=first", "takes a number from 0 up"),
    ] {
        assert_has(
            &folder.tenon(&format!("{COMPILE} {flag}")).refuses(),
            &[message],
        );
    }
}
