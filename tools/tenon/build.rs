//! Records where MLIR's shared library is, since `cargo install --git` does not read
//! `.cargo/config.toml`, and lists the source of `tenon-plugin` for `src/api_source.rs`.

use std::path::{Path, PathBuf};
use std::{env, fs, io, process::Command};

/// What it takes to build `tenon-plugin`, from the root of the checkout. The crates' tests are left
/// out.
const API_SOURCE: [&str; 7] = [
    "Cargo.lock",
    "Cargo.toml",
    "LICENSE",
    "compiler/ir",
    "compiler/mlir",
    "compiler/plugin",
    "runtime/module",
];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-env-changed=MLIR_SYS_220_PREFIX");
    let bin = env::var_os("MLIR_SYS_220_PREFIX")
        .map(|prefix| PathBuf::from(prefix).join("bin"))
        .unwrap_or_default();
    let libraries = String::from_utf8(
        Command::new(bin.join("llvm-config"))
            .arg("--libdir")
            .output()?
            .stdout,
    )?;
    println!("cargo::rustc-link-arg=-Wl,-rpath,{}", libraries.trim());

    let mut entries = Vec::new();
    for name in API_SOURCE {
        println!("cargo::rerun-if-changed=../../{name}");
        list(Path::new(name), &mut entries)?;
    }
    entries.sort();
    fs::write(
        PathBuf::from(env::var("OUT_DIR")?).join("api_source.rs"),
        format!("&[\n{}]\n", entries.concat()),
    )?;
    Ok(())
}

/// Adds `(name, bytes),` for each file at or below `name`. It must not say where the checkout is:
/// Cargo keeps this script's output when a checkout moves, or shares its target folder with
/// another.
fn list(name: &Path, entries: &mut Vec<String>) -> io::Result<()> {
    let path = Path::new("../..").join(name);
    if path.is_dir() && !name.ends_with("tests") {
        fs::read_dir(path)?.try_for_each(|entry| list(&name.join(entry?.file_name()), entries))?;
    } else if name.extension().is_none_or(|end| {
        ["h", "lock", "rs", "toml"]
            .iter()
            .any(|watched| end == *watched)
    }) && path.is_file()
    {
        entries.push(format!(
            "({name:?}, include_bytes!(concat!(env!(\"CARGO_MANIFEST_DIR\"), '/', {path:?}))),\n"
        ));
    }
    Ok(())
}
