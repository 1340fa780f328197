//! Makes the shared link to MLIR possible, and refuses a static one.
//!
//! mlir-sys links `libMLIR-C.so`, which distributions do not ship. A linker script of that name
//! stands in for it.

use std::{env, fs, path::PathBuf, process::Command};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-env-changed=MLIR_SYS_LINK_SHARED");
    println!("cargo::rerun-if-env-changed=MLIR_SYS_220_PREFIX");
    if env::var("MLIR_SYS_LINK_SHARED").as_deref() != Ok("1") {
        println!(
            "cargo::error=Tenon links MLIR shared, so that plugins use the compiler's copy: set \
             MLIR_SYS_LINK_SHARED=1 in the environment, or under [env] in .cargo/config.toml"
        );
        return Ok(());
    }

    let bin = env::var_os("MLIR_SYS_220_PREFIX")
        .map(|prefix| PathBuf::from(prefix).join("bin"))
        .unwrap_or_default();
    let libdir = String::from_utf8(
        Command::new(bin.join("llvm-config"))
            .arg("--libdir")
            .output()?
            .stdout,
    )?;
    let mut archives = Vec::new();
    for entry in fs::read_dir(libdir.trim())? {
        let path = entry?.path();
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        if name.starts_with("libMLIRCAPI")
            && name.ends_with(".a")
            && !name.contains("ExecutionEngine")
        {
            archives.push(format!("\"{}\"", path.display()));
        }
    }
    archives.sort();

    let out = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(
        out.join("libMLIR-C.so"),
        format!("GROUP({} -lMLIR -lLLVM)\n", archives.join("\n")),
    )?;
    println!("cargo::rustc-link-search={}", out.display());
    Ok(())
}
