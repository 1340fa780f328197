//! Several arrays in one file, and flag files, as IREE's tools read and write them.

use crate::{Folder, npy};
use insta::assert_snapshot;
use std::fs;

fn floats(values: &[f32]) -> Vec<u8> {
    values
        .iter()
        .flat_map(|value| value.to_le_bytes())
        .collect()
}

/// `same.tnm` returns its two arguments. `a.npy` and `a.bin` each hold `1 2` and then `3 4`.
fn folder() -> Folder {
    let folder = Folder::new();
    folder.identity("2xf32 2xf32");
    folder.write(
        "a.npy",
        [[1.0, 2.0], [3.0, 4.0]]
            .map(|row| npy(1, "<f4", "False", "(2,)", &floats(&row)))
            .concat(),
    );
    folder.write("a.bin", floats(&[1.0, 2.0, 3.0, 4.0]));
    folder
}

/// The results that a call prints.
#[track_caller]
fn results(folder: &Folder, flags: &str) -> Vec<String> {
    let transcript = folder.transcript(0, &[&format!("run {flags}")]);
    transcript
        .lines()
        .filter_map(|line| line.strip_prefix("2xf32="))
        .map(String::from)
        .collect()
}

#[test]
fn inputs_go_on_where_the_last_one_stopped() {
    let folder = folder();
    for inputs in [
        "--input=@a.npy --input=+a.npy",
        "--input=+a.npy --input=+a.npy",
        "'--input=*a.npy'",
        "--input=@a.npy '--input=*a.npy'",
        "--input=2xf32=@a.bin --input=2xf32=+a.bin",
        "--input=2xf32=+a.npy --input=2xf32=+a.npy",
        "'--input=*-' < a.npy",
        "'--input=2xf32=+1 +2' '--input=2xf32=+3e+0,4'",
    ] {
        assert_eq!(
            results(&folder, &format!("same.tnm {inputs}")),
            ["1 2", "3 4"],
            "{inputs}"
        );
    }
    assert_eq!(
        results(&folder, "same.tnm --input=+a.npy --input=@a.npy"),
        ["1 2", "1 2"]
    );
}

#[test]
fn outputs_are_appended() {
    let folder = folder();
    let run =
        |flags: &str| folder.transcript(0, &[&format!("run same.tnm '--input=*a.npy' {flags}")]);
    run("--output=+o.bin --output=+./o.bin");
    run("--output= --output=+o.bin");
    assert_eq!(
        fs::read(folder.path("o.bin")).unwrap(),
        floats(&[1.0, 2.0, 3.0, 4.0, 3.0, 4.0])
    );
    run("--output=+o.bin --output=@o.bin");
    assert_eq!(fs::read(folder.path("o.bin")).unwrap(), floats(&[3.0, 4.0]));

    folder.write("o.npy", "replaced");
    run("--output=@o.npy --output=+o.npy");
    assert_eq!(
        results(&folder, "same.tnm '--input=*o.npy'"),
        ["1 2", "3 4"]
    );
    assert!(run("'--expected_output=*o.npy'").contains("[SUCCESS]"));

    // Nothing is appended unless all can be written.
    folder.transcript(
        1,
        &["run same.tnm '--input=*a.npy' --output=+o.bin --output=+missing/o.bin"],
    );
    assert_eq!(fs::read(folder.path("o.bin")).unwrap(), floats(&[3.0, 4.0]));
}

#[test]
fn a_file_that_runs_out_is_named() {
    let lines = [
        "run same.tnm '--input=*a.npy' --input=+a.npy",
        "run same.tnm --input=3xf32=@a.bin --input=2xf32=+a.bin",
        "run same.tnm --input=2xf32=+missing.bin",
        "run same.tnm --input=2xf32 '--input=*a.npy'",
        "run same.tnm '--input=*a.npy' '--expected_output=(ignored)' '--expected_output=*a.npy'",
    ];
    assert_snapshot!(folder().transcript(1, &lines));
}

#[test]
fn flag_files_are_read_as_iree_or_a_shell_writes_them() {
    let folder = folder();
    fs::copy(folder.path("same.tnm"), folder.path("my model.tnm")).unwrap();
    // A file's name among the elements is still an element.
    folder.write("2", "");
    for text in [
        "// It's IREE's way.\n--module=my model.tnm\n  --input=2xf32=1 2  \n\n# Another.\n--input = 2xf32=[3, -4]",
        "--module=same.tnm\r\n--input=\"2xf32=1 2\"\r\n--input=2xf32=3 -4 # A comment.\r\n",
        "--input='2xf32=1 2' same.tnm --input '2xf32=3\n-4'",
        "--input=+a.npy same.tnm\n--input=2xf32=3,-4 --threads=1\n",
        "same.tnm --input=2xf32=1\\ \\\n2\n--input=2xf32=3,-4 -threads \\\n 1",
        &format!(
            "/{}\n--input=2xf32=1 2\n--input=2xf32=3 -4",
            folder.path("same.tnm").display()
        ),
    ] {
        folder.write("flags", text);
        assert_eq!(
            results(&folder, "--flagfile=flags"),
            ["1 2", "3 -4"],
            "{text}"
        );
    }
}
