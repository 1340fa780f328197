//! What the layers of the workspace must not know of each other.

use crate::harness::root;
use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

/// Every file below a folder of the workspace.
fn files(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(root().join(folder))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    entries
        .flat_map(|path| {
            if path.is_dir() {
                files(&path)
            } else {
                vec![path]
            }
        })
        .collect()
}

/// The names of the crates below a folder.
fn crates(folder: &str) -> Vec<String> {
    let manifests = files(folder.as_ref())
        .into_iter()
        .filter(|path| path.ends_with("Cargo.toml"));
    let name = |text: String| {
        text.split_once("name = \"")
            .unwrap()
            .1
            .split('"')
            .next()
            .unwrap()
            .to_owned()
    };
    manifests
        .map(|path| name(fs::read_to_string(path).unwrap()))
        .collect()
}

/// All that these crates need to build, with every feature on.
fn dependencies(crates: &[String]) -> BTreeSet<String> {
    assert!(!crates.is_empty());
    let mut cargo = std::process::Command::new(env!("CARGO"));
    cargo.current_dir(root()).args([
        "tree",
        "--offline",
        "--all-features",
        "--edges=normal,build",
        "--prefix=none",
    ]);
    let output = cargo
        .args(crates.iter().map(|name| format!("--package={name}")))
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout)
        .unwrap()
        .lines()
        .filter_map(|line| Some(line.split_once(' ')?.0.into()))
        .collect()
}

#[test]
fn the_runtime_needs_neither_mlir_nor_llvm() {
    let needed = dependencies(&[crates("runtime"), crates("tools/tenon-run")].concat());
    assert!(needed.contains("tenon-module"));
    let is_banned = |name: &&String| {
        ["melior", "mlir", "llvm", "tblgen"]
            .iter()
            .any(|word| name.contains(word))
    };
    assert_eq!(needed.iter().find(is_banned), None);
}

#[test]
fn the_compiler_depends_on_no_plugin_and_no_plugin_on_the_host() {
    let plugins = [crates("plugins"), crates("hal-targets")].concat();
    let needed = dependencies(&crates("compiler"));
    assert_eq!(plugins.iter().find(|plugin| needed.contains(*plugin)), None);
    let needed = dependencies(&plugins);
    assert_eq!(
        ["tenon", "tenon-bridge", "tenon-driver"]
            .into_iter()
            .find(|host| needed.contains(*host)),
        None
    );
}

#[test]
fn the_compiler_names_no_frontend_and_no_backend() {
    let names = [
        "stablehlo",
        "chlo",
        "tosa",
        "llvm-cpu",
        "llvmcpu",
        "llvm_cpu",
        "vulkan",
        "cuda",
        "hal_target_",
    ];
    for path in files("compiler".as_ref())
        .iter()
        .filter(|path| !path.iter().any(|part| part == "tests"))
    {
        let text = fs::read_to_string(path).unwrap().to_lowercase();
        let code = text
            .lines()
            .filter(|line| !line.trim_start().starts_with("//"));
        let named = code
            .into_iter()
            .find(|line| names.iter().any(|name| line.contains(name)));
        assert_eq!(named, None, "in {}", path.display());
    }
}
