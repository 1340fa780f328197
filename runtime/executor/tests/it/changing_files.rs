//! A module's file changes while the module is in use.

use crate::{call, elements};
use std::{
    env,
    fs::{self, File, Permissions},
    io,
    os::{
        fd::AsFd,
        unix::{
            fs::{MetadataExt, PermissionsExt},
            process::CommandExt,
        },
    },
    path::Path,
    process::Command,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread,
};
use tenon_runtime::{
    ModuleFile, Runtime,
    module::{BlobId, Buffer},
};
use tenon_test_modules::*;

/// `main` returns a constant of so many bytes, all of them `value`.
fn weights(bytes: usize, value: u8) -> Vec<u8> {
    let (result, size) = (Buffer::Result(0), constant(bytes as i64));
    let body = [
        allocate(result, size),
        copy(Buffer::Constant(BlobId(1)), result, size),
        finish(&[]),
    ];
    let mut module = TestModule::new(&[], &[]).function("main", &format!("-> {bytes}xui8"), &body);
    module.blobs.push(vec![value; bytes]);
    module.bytes()
}

#[test]
fn calls_see_the_module_that_was_loaded() {
    let changes: [fn(&Path, &[u8]); 4] = [
        |path, new| fs::write(path, new).unwrap(),
        |path, _| {
            File::options()
                .write(true)
                .open(path)
                .unwrap()
                .set_len(10)
                .unwrap()
        },
        |path, new| {
            fs::write(path.with_extension("new"), new)
                .and(fs::rename(path.with_extension("new"), path))
                .unwrap()
        },
        |path, _| fs::remove_file(path).unwrap(),
    ];
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.tnm");
    // One that is copied for being small, one that is mapped, and one that gets no lease because it
    // has a writer.
    for (bytes, has_writer) in [(5000, false), (3_000_001, false), (3_000_001, true)] {
        let (old, new, expected) = (weights(bytes, 1), weights(bytes, 2), vec![1; bytes]);
        for change in changes {
            fs::write(&path, &old).unwrap();
            let _writer = has_writer.then(|| File::options().write(true).open(&path).unwrap());
            let programs = [(); 2].map(|()| {
                Runtime::new()
                    .load(ModuleFile::open(&path).unwrap())
                    .unwrap()
            });
            let check = || {
                programs.iter().for_each(|it| {
                    assert!(elements::<u8>(&call::<u8>(it, &[]).unwrap()[0]) == expected)
                })
            };
            let changed = AtomicBool::new(false);
            thread::scope(|scope| {
                scope.spawn(|| {
                    change(&path, &new);
                    changed.store(true, Relaxed);
                });
                while !changed.load(Relaxed) {
                    check();
                }
            });
            check();
            if fs::read(&path).is_ok_and(|now| now == new) {
                assert!(ModuleFile::open(&path).unwrap().bytes() == new);
            }
        }
    }
}

/// Only root can become another user. It does so in a process of its own, which keeps the file open
/// for writing and so stands for the owner too.
#[test]
fn a_call_fails_once_another_user_has_rewritten_its_weights() {
    const NAME: &str = "changing_files::a_call_fails_once_another_user_has_rewritten_its_weights";
    const NOBODY: u32 = 65534;
    const BYTES: usize = 3_000_001;
    let Some(path) = env::var_os("ANOTHERS_MODULE") else {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, weights(BYTES, 1)).unwrap();
        fs::set_permissions(&file, Permissions::from_mode(0o644)).unwrap();
        if fs::metadata(&file).unwrap().uid() == 0 {
            let mut child = Command::new("/proc/self/exe");
            child
                .args(["--exact", NAME])
                .env("ANOTHERS_MODULE", file.path());
            let output = child
                .uid(NOBODY)
                .stdin(file.reopen().unwrap())
                .output()
                .unwrap();
            let report = String::from_utf8_lossy(&output.stdout);
            assert!(report.contains("1 passed"), "{report}");
        }
        return;
    };
    let file = Arc::new(ModuleFile::open(path).unwrap());
    let program = Runtime::new().load(file.clone()).unwrap();
    assert!(elements::<u8>(&call::<u8>(&program, &[]).unwrap()[0]) == vec![1; BYTES]);
    let owners = File::from(io::stdin().as_fd().try_clone_to_owned().unwrap());
    owners.set_len(10).unwrap();
    for error in [
        call::<u8>(&program, &[]).err(),
        Runtime::new().load(file).err(),
    ] {
        assert_eq!(
            error.unwrap().to_string(),
            "another user has rewritten the module's file since it was opened: open and load it again"
        );
    }
}
