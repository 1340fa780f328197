//! A full disk, a closed pipe or a signal leaves nothing half-written, under the output's name or
//! beside it.

use crate::harness::*;
use std::io::{self, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};

/// Each way to write files, and the first file that it writes.
const WRITERS: [(&str, &str); 7] = [
    ("compile core.mlir -o out/file", "file"),
    ("compile core.mlir --compile-to=input -o out/file", "file"),
    ("opt core.mlir -o out/file", "file"),
    ("opt core.mlir --emit-bytecode -o out/file", "file"),
    (
        "compile core.mlir --dump-compilation-phases-to=out",
        "core.1.input.mlir",
    ),
    (
        "compile core.mlir --iree-hal-dump-executable-files-to=out",
        "map_0.mlir",
    ),
    (
        "compile core.mlir --iree-hal-target-device=vulkan --iree-hal-dump-executable-files-to=out",
        "map_0.mlir",
    ),
];

/// A folder in which every output is longer than the 512 bytes of `ulimit -f 1`, and `out` holds an
/// earlier `file`.
fn folder_with(file: &str) -> Folder {
    let folder = Folder::new();
    std::fs::create_dir(folder.path("out")).unwrap();
    let padded = format!(
        "module attributes {{test.padding = \"{}\"}} {{ {CORE} }}",
        "x".repeat(1000)
    );
    folder
        .write("core.mlir", padded)
        .write(&format!("out/{file}"), "earlier");
    folder
}

#[track_caller]
fn assert_untouched(folder: &Folder, file: &str) {
    assert_eq!(folder.list(""), ["core.mlir", "out", "probed.mlir"]);
    assert_eq!(folder.list("out"), [file]);
    assert_eq!(folder.read(&format!("out/{file}")), b"earlier");
}

#[test]
fn a_disk_that_fills_up_is_named_and_the_earlier_file_stays() {
    for (arguments, file) in WRITERS {
        let folder = folder_with(file);
        let error = folder
            .tenon_after("trap '' XFSZ; ulimit -f 1", arguments)
            .refuses();
        assert_has(
            &error,
            &[&format!("cannot write out/{file}: File too large")],
        );
        assert_untouched(&folder, file);
    }
    assert_has(
        &Folder::new()
            .tenon("compile core.mlir -o /dev/full")
            .refuses(),
        &["/dev/full: No space left"],
    );
}

/// The kernel sends `SIGXFSZ` in the middle of the write. As with `SIGKILL`, no code of the process
/// runs after it.
#[test]
fn a_kill_in_the_middle_of_a_write_leaves_nothing() {
    for (arguments, file) in WRITERS {
        let folder = folder_with(file);
        let output = folder
            .tenon_after("ulimit -c 0; ulimit -f 1", arguments)
            .command
            .output()
            .unwrap();
        assert!(output.status.signal().is_some(), "{arguments}: {output:?}");
        assert_untouched(&folder, file);
    }
}

/// `opt` has its output open while it prints IR, and waits there until that is read.
#[test]
fn ctrl_c_and_a_kill_end_it_and_leave_nothing() {
    for (name, number) in [("INT", 2), ("KILL", 9), ("TERM", 15)] {
        let folder = folder_with("file");
        let long = format!(
            "module attributes {{test.padding = \"{}\"}} {{}}",
            "x".repeat(1 << 21)
        );
        let mut run = folder.program("env", "--default-signal").arg(tenon_path());
        run.command
            .args("opt --cse --mlir-print-ir-after-all -o out/file".split(' '));
        let mut child = run
            .command
            .stdin(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        child
            .stdin
            .take()
            .unwrap()
            .write_all(long.as_bytes())
            .unwrap();
        io::Read::read_exact(child.stderr.as_mut().unwrap(), &mut [0]).unwrap();
        Command::new("sh")
            .arg("-c")
            .arg(format!("kill -s {name} {}", child.id()))
            .status()
            .unwrap();
        assert_eq!(child.wait().unwrap().signal(), Some(number));
        assert_untouched(&folder, "file");
    }
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    let folder = Folder::new();
    let closed = || io::pipe().unwrap().1;
    for arguments in [
        "compile core.mlir -o -",
        "compile core.mlir --compile-to=input",
        "opt core.mlir",
        "plugins",
    ] {
        let output = folder
            .tenon(arguments)
            .command
            .stdout(closed())
            .output()
            .unwrap();
        assert_eq!(
            (
                output.status.code(),
                &*String::from_utf8_lossy(&output.stderr)
            ),
            (Some(1), ""),
            "{arguments}"
        );
    }
}
