//! `--load-driver`.

use crate::Folder;
use insta::assert_snapshot;
use std::process::Command;
use tenon_runtime::{ModuleFile, Runtime, TensorView};

fn build(folder: &Folder, name: &str, flags: &[&str]) {
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/driver.c");
    let include = concat!(
        "-I",
        env!("CARGO_MANIFEST_DIR"),
        "/../../runtime/hal/include"
    );
    let status = Command::new("cc")
        .args(["-shared", "-fPIC", include, source, "-o"])
        .arg(folder.path(name))
        .args(flags)
        .status();
    assert!(status.unwrap().success());
}

#[test]
fn drivers_in_rust_and_in_c_run_modules() {
    let folder = Folder::new();
    folder.identity("3xi8");
    build(&folder, "c.so", &[]);
    build(
        &folder,
        "optional.so",
        &["-DABSENT", "-DCHANGE=optional=true"],
    );
    // Cargo builds a dependency's library beside the test.
    let example = std::env::current_exe()
        .unwrap()
        .with_file_name("libtenon_example_driver.so");
    std::os::unix::fs::symlink(example, folder.path("rust.so")).unwrap();
    assert_snapshot!(folder.transcript(
        0,
        &[
            "run --load-driver=rust.so --load-driver=c.so --load-driver=./c.so --list_drivers",
            "run --load-driver=c.so --list_devices=abacus",
            "run --load-driver=rust.so --device=staged add.tnm --input=4xf32=1,2,3,4 --input=4xf32=1",
            "run --load-driver=c.so --device=abacus same.tnm --input=3xi8=1,2,3",
            "run --load-driver=optional.so same.tnm --input=3xi8=4",
        ]
    ));
    folder.transcript(
        0,
        &["bench --load-driver=rust.so --device=staged add.tnm --benchmark_min_time=9x --profile"],
    );
    assert_eq!(
        folder.call("run --load-driver=c.so --device=abacus add.tnm --input=4xf32 --input=4xf32"),
        (1, "error: an abacus runs no kernels\n".into())
    );
    assert_eq!(
        folder.call("run --load-driver=optional.so --device=abacus add.tnm"),
        (
            1,
            "error: the driver 'abacus' is unavailable: no abacus is plugged in\n".into()
        )
    );
}

#[test]
fn a_driver_in_c_starts_calls_if_its_table_has_room_for_that() {
    let folder = Folder::new();
    folder.identity("3xi8");
    let first_release = "-DCHANGE=size=offsetof(TenonDriver,start)";
    for (name, flags, starts) in [
        ("new.so", &[][..], true),
        ("old.so", &[first_release], false),
    ] {
        build(&folder, name, flags);
        let mut runtime = Runtime::new();
        // SAFETY: the library keeps to the header.
        unsafe { runtime.drivers.load(&folder.path(name)) }.unwrap();
        let device = runtime.open("abacus").unwrap();
        let tensor = TensorView::from_slice(&[3], &[1i8, 2, 3]).unwrap();
        assert_eq!(
            device.buffer(tensor).is_ok(),
            starts,
            "before a module is loaded"
        );

        let program = device
            .load(ModuleFile::open(folder.path("same.tnm")).unwrap())
            .unwrap();
        let argument = device.buffer(tensor).unwrap();
        let results = program
            .default_function()
            .unwrap()
            .execute(&[(&argument).into()])
            .unwrap();
        assert_eq!(results[0].ready().is_ready(), !starts);
        assert_eq!(results[0].to_host().unwrap().view().bytes(), [1, 2, 3]);
    }
}

#[test]
fn every_faulty_library_is_reported() {
    let folder = Folder::new();
    let faults = [
        ("no_entry", "-Dtenon_get_driver_info=other"),
        ("null_info", "-DNULL_INFO"),
        ("other_abi", "-DOTHER_ABI"),
        ("short", "-DCHANGE=size=8"),
        ("null_function", "-DCHANGE=finish=0"),
        ("null_name", "-DCHANGE=name=0"),
        ("twice", "-DCHANGE=name=\"local-task\""),
        ("absent", "-DABSENT"),
        // Had it left its driver behind, the good one after it would clash.
        ("fails", "-DFAILS"),
        ("good", "-DGOOD"),
    ];
    faults
        .iter()
        .for_each(|(name, flag)| build(&folder, &format!("{name}.so"), &[flag]));
    folder.write(
        "flags",
        faults
            .map(|(name, _)| format!("--load-driver={name}.so\n"))
            .concat(),
    );
    assert_snapshot!(folder.transcript(1, &["run @flags add.tnm"]));
    for path in ["missing.so", "add.tnm"] {
        let (status, message) = folder.call(&format!("run --load-driver={path} add.tnm"));
        assert!(
            status == 1 && message.starts_with(&format!("error: {path}: it cannot be loaded")),
            "{message}"
        );
    }
}
