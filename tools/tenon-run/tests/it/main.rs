mod archives;
mod bad_input;
mod commands;
mod drivers;
mod faults;
mod flags;
mod guard_pages;
mod output_files;
mod parameters;
mod sequences;
mod tensors;

use std::{fs, path::PathBuf, process::Command};
use tempfile::TempDir;
use tenon_test_modules::TestModule;

/// A folder in which `tenon-run` is called. It starts with `add.tnm`.
struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        folder.write("add.tnm", TestModule::add().bytes());
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.path(name), bytes).unwrap();
    }

    /// Writes `same.tnm`, whose function returns its arguments.
    fn identity(&self, types: &str) {
        self.write(
            "same.tnm",
            TestModule::new(&[], &[]).identity("main", types).bytes(),
        );
    }

    /// Runs a line of shell after `tenon-run`, and gives the status and both outputs.
    fn call(&self, line: &str) -> (i32, String) {
        let mut shell = Command::new("sh");
        shell.current_dir(&self.0).args([
            "-c",
            &format!("exec 2>&1; \"$0\" {line}"),
            env!("CARGO_BIN_EXE_tenon-run"),
        ]);
        let output = shell.output().unwrap();
        (
            output.status.code().unwrap(),
            String::from_utf8(output.stdout).unwrap(),
        )
    }

    /// Each line and what it prints. All must end with `status`.
    #[track_caller]
    fn transcript(&self, status: i32, lines: &[&str]) -> String {
        let mut transcript = String::new();
        for line in lines {
            let (found, output) = self.call(line);
            assert_eq!(found, status, "{line}\n{output}");
            transcript += &format!("$ {line}\n{output}");
        }
        transcript
    }
}

/// A `.npy` file with this header.
fn npy(version: u8, descr: &str, fortran_order: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header = format!(
        "{{'descr': '{descr}', 'fortran_order': {fortran_order}, 'shape': {shape}, }}   \n"
    );
    let length = &header.len().to_le_bytes()[..if version == 1 { 2 } else { 4 }];
    [
        b"\x93NUMPY",
        &[version, 0][..],
        length,
        header.as_bytes(),
        data,
    ]
    .concat()
}
