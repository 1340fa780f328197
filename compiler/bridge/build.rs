//! Compiles the bridge with the clang that belongs to MLIR.
//!
//! It cannot be g++: MLIR derives the ids of traits from type names as the compiler spells them.

use std::{env, fs, path::PathBuf, process::Command};

const SOURCES: [&str; 7] = [
    "bytecode", "context", "dialect", "parts", "pass", "stack", "syntax",
];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=cpp");
    println!("cargo::rerun-if-changed=../plugin/include");
    println!("cargo::rerun-if-env-changed=MLIR_SYS_220_PREFIX");
    let bin = env::var_os("MLIR_SYS_220_PREFIX")
        .map(|prefix| PathBuf::from(prefix).join("bin"))
        .unwrap_or_default();
    let ask = |question: &str| -> Result<String, Box<dyn std::error::Error>> {
        Ok(String::from_utf8(
            Command::new(bin.join("llvm-config"))
                .arg(question)
                .output()?
                .stdout,
        )?
        .trim()
        .into())
    };
    let (prefix, headers) = (ask("--prefix")?, ask("--includedir")?);
    let clang = PathBuf::from(ask("--bindir")?).join("clang++");
    if !clang.exists() {
        println!(
            "cargo::error={} is missing: install the clang of that LLVM (Debian: clang-22)",
            clang.display()
        );
        return Ok(());
    }
    println!("cargo::rustc-env=TENON_LLVM_PREFIX={prefix}");
    println!("cargo::rustc-env=TENON_LLVM_HEADERS={headers}");
    println!("cargo::rustc-env=TENON_LLVM_LIBRARIES={}", ask("--libdir")?);

    // MLIR's headers take most of the time, so the files are compiled as one.
    let unit = PathBuf::from(env::var("OUT_DIR")?).join("bridge.cpp");
    fs::write(
        &unit,
        SOURCES
            .map(|name| format!("#include \"{name}.cpp\"\n"))
            .concat(),
    )?;
    let mut build = cc::Build::new();
    build
        .cpp(true)
        .compiler(clang)
        .std("c++17")
        .debug(false)
        .opt_level(2)
        .flag("-fno-exceptions");
    build
        .flag("-isystem")
        .flag(headers)
        .include("cpp")
        .include("../plugin/include")
        .flag("-Wno-unused-parameter");
    if ask("--assertion-mode")? != "ON" {
        build.define("NDEBUG", None);
    }
    if ask("--has-rtti")? != "YES" {
        build.flag("-fno-rtti");
    }
    build.file(unit).compile("tenon_bridge");
    Ok(())
}
