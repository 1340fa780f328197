//! `cargo xtask aarch64`: the tests that run compiled code, for NEON and under an emulator.

use crate::{
    Mlir, Result, apt,
    process::{Run, cargo, command},
    target, test,
};
use clap::Args;
use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{self, Path, PathBuf},
};

const TRIPLE: &str = "aarch64-unknown-linux-gnu";
/// Where Debian's cross packages put the C library.
const LIBRARIES: &str = "/usr/aarch64-linux-gnu";

#[derive(Args)]
pub struct Flags {
    /// The processor to compile for
    #[arg(long, value_name = "NAME", default_value = "generic")]
    cpu: String,
    /// A tenon-run for AArch64, in place of building one
    #[arg(long, value_name = "FILE")]
    runner: Option<PathBuf>,
}

pub fn run(mlir: &Mlir, flags: &Flags) -> Result {
    apt::install(
        "The tools for AArch64",
        &[
            "gcc-aarch64-linux-gnu",
            "libc6-dev-arm64-cross",
            "qemu-user",
        ],
    )?;
    let packages = ["--package=tenon", "--package=tenon-run"];
    cargo(mlir).arg("build").args(packages).run()?;
    let runner = emulated(
        &flags
            .runner
            .clone()
            .map_or_else(|| build_runner(mlir), Ok)?,
    )?;
    let compile_flags = format!(
        "--iree-llvmcpu-target-triple={TRIPLE} --iree-llvmcpu-target-cpu={}",
        flags.cpu
    );

    let mut lit = test::lit(mlir, &compile_flags, "")?;
    lit.arg("-Dend_to_end")
        .arg(format!("-Drunner={}", runner.display()));
    let mut schedules = cargo(mlir);
    schedules
        .args(["test", "--quiet", "--test=it"])
        .args(packages)
        .args([
            "--",
            "attention::",
            "rewrites::",
            "schedules::",
            "--skip=gpu_",
        ]);
    schedules
        .env("TENON_CROSS_FLAGS", &compile_flags)
        .env("TENON_CROSS_RUNNER", &runner);
    lit.run().and(schedules.run())
}

fn build_runner(mlir: &Mlir) -> Result<PathBuf> {
    let standard_library = command("rustc")
        .args(["--print=target-libdir", "--target", TRIPLE])
        .ask();
    if !standard_library.is_some_and(|folder| Path::new(&folder).exists()) {
        command("rustup").args(["target", "add", TRIPLE]).run()?;
    }
    let mut build = cargo(mlir);
    build.env(
        "CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER",
        "aarch64-linux-gnu-gcc",
    );
    build
        .args([
            "build",
            "--package=tenon-run",
            "--no-default-features",
            "--target",
            TRIPLE,
        ])
        .run()?;
    Ok(target().join(TRIPLE).join("debug/tenon-run"))
}

/// Writes a script that runs a program under the emulator.
fn emulated(program: &Path) -> Result<PathBuf> {
    let script = target().join("tenon-run-aarch64");
    let write = || {
        let program = path::absolute(program)?
            .display()
            .to_string()
            .replace('\'', r"'\''");
        fs::write(
            &script,
            format!("#!/bin/sh\nexec qemu-aarch64 -L {LIBRARIES} '{program}' \"$@\"\n"),
        )?;
        fs::set_permissions(&script, fs::Permissions::from_mode(0o755))
    };
    write().map_err(|error| format!("cannot write {}: {error}", script.display()))?;
    Ok(script)
}
