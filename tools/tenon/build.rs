//! Records where MLIR's shared library is, since `cargo install --git` does not read `.cargo/config.toml`.

use std::{env, path::PathBuf, process::Command};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-env-changed=MLIR_SYS_220_PREFIX");
    let bin = env::var_os("MLIR_SYS_220_PREFIX").map(|prefix| PathBuf::from(prefix).join("bin")).unwrap_or_default();
    let libraries = String::from_utf8(Command::new(bin.join("llvm-config")).arg("--libdir").output()?.stdout)?;
    println!("cargo::rustc-link-arg=-Wl,-rpath,{}", libraries.trim());
    Ok(())
}
