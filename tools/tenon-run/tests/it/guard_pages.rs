//! `TENON_GUARD_PAGES` stops a kernel at its first stray byte, and changes no result.

use crate::Folder;
use std::{os::unix::process::ExitStatusExt, process::Command};
use tenon_runtime::module::{Address, Binding, BlobId, Buffer, Instruction};
use tenon_test_modules::*;

/// Its argument says whether to write, which binding to touch (5 is scratch), and at which byte.
fn prying() -> TestModule {
    let source = "KERNEL(pry) {
        const int *order = B(int, 0);
        volatile char *byte = (char *)(order[1] == 5 ? scratch : buffers[order[1]]) + order[2];
        if (order[0]) *byte = 1; else (void)*byte;
        B(char, 4)[tile] = 7 + tile;
    }";
    let (result, blob) = (Buffer::Result(0), Buffer::Constant(BlobId(1)));
    let sizes = [
        (Buffer::Argument(0), 12),
        (blob, 5),
        (Buffer::Arena, 64),
        (Buffer::Arena, 10),
        (result, 3),
    ];
    let mut pry = dispatch(
        0,
        &sizes.map(|(buffer, bytes)| (buffer, constant(bytes))),
        &[],
        constant(3),
    );
    if let Instruction::Dispatch { bindings, .. } = &mut pry {
        bindings[3] = Binding {
            address: Address {
                buffer: Buffer::Arena,
                offset: 64,
            },
            bytes: constant(10),
            ..bindings[4]
        };
    }
    let mut module = TestModule::new(&[&object(source, &[])], &["pry"]);
    module.blobs.push(vec![0; 5]);
    module.function(
        "main",
        "3xi32 -> 3xi8",
        &[allocate(result, constant(3)), pry, finish(&[])],
    )
}

#[test]
fn a_stray_byte_is_named() {
    let folder = Folder::new();
    folder.write("pry.tnm", prying().bytes());
    let run = |order: &str| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tenon-run"));
        command
            .current_dir(folder.path(""))
            .env("TENON_GUARD_PAGES", "1");
        command
            .args(["run", "pry.tnm", &format!("--input=3xi32={order}")])
            .output()
            .unwrap()
    };
    for order in [
        "0 0 11", "0 1 4", "0 2 63", "1 3 0", "1 3 9", "1 5 0", "1 5 255",
    ] {
        assert!(run(order).stdout.ends_with(b"3xi8=7 8 9\n"), "{order}");
    }
    for (order, message) in [
        ("0 0 12", "touches byte 12 of binding 0, which has 12"),
        ("0 0 -1", "touches byte -1 of binding 0, which has 12"),
        ("1 0 4", "writes byte 4 of binding 0, which is read-only"),
        ("0 1 5", "touches byte 5 of binding 1, which has 5"),
        ("1 1 0", "writes byte 0 of binding 1, which is read-only"),
        ("0 2 64", "touches byte 64 of binding 2, which has 64"),
        ("1 3 -1", "touches byte -1 of binding 3, which has 10"),
        ("1 3 10", "touches byte 10 of binding 3, which has 10"),
        ("1 4 3", "touches byte 3 of binding 4, which has 3"),
        (
            "1 4 100000",
            "touches byte 100000 of binding 4, which has 3",
        ),
        ("1 5 256", "touches byte 256 of its scratch, which has 256"),
        ("0 5 -1", "touches byte -1 of its scratch, which has 256"),
    ] {
        let output = run(order);
        let error = String::from_utf8_lossy(&output.stderr);
        assert!(
            error.contains(&format!("of the kernel 'pry' {message}\n")),
            "{order}: {error}"
        );
        assert_eq!(output.status.signal(), Some(libc::SIGSEGV));
    }
}
