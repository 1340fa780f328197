//! Finds MLIR 22 or installs it, and tells Cargo where it is.

use crate::{
    Result, apt,
    process::{Run, command},
    root,
};
use std::{
    env, fs,
    path::{Path, PathBuf},
};

/// What `.cargo/debian.toml` says.
const DEBIAN_PREFIX: &str = "/usr/lib/llvm-22";

const PACKAGES: [&str; 11] = [
    "libmlir-22-dev",
    "mlir-22-tools",
    "llvm-22-dev",
    "llvm-22-tools",
    "libclang-22-dev",
    "libpolly-22-dev",
    "lld-22",
    "clang-22",
    "libzstd-dev",
    "zlib1g-dev",
    "libxml2-dev",
];

/// An installation that has all that the build and the tests use.
#[derive(Debug, PartialEq)]
pub struct Mlir {
    pub prefix: PathBuf,
    libraries: PathBuf,
}

impl Mlir {
    pub fn set_up() -> Result<Self> {
        let named = env::var_os("MLIR_SYS_220_PREFIX").map(PathBuf::from);
        let mut candidates: Vec<_> = named
            .iter()
            .map(|prefix| prefix.join("bin/llvm-config"))
            .collect();
        candidates.extend([
            "llvm-config-22".into(),
            "llvm-config".into(),
            Path::new(DEBIAN_PREFIX).join("bin/llvm-config"),
        ]);
        let mlir = Self::find(&candidates).or_else(|_| {
            let installed = apt::install("MLIR 22", &PACKAGES);
            Self::find(&candidates)
                .map_err(|lacks| advice(lacks.into_iter().chain(installed.err())))
        })?;
        eprintln!("Using MLIR 22 in {}", mlir.prefix.display());
        mlir.configure(&root().join(".cargo/local.toml"))?;
        Ok(mlir)
    }

    /// What the build scripts read.
    pub fn variables(&self) -> [(&'static str, &Path); 3] {
        [
            ("MLIR_SYS_220_PREFIX", &self.prefix),
            ("TABLEGEN_220_PREFIX", &self.prefix),
            ("LIBCLANG_PATH", &self.libraries),
        ]
    }

    /// The first that is complete, or else what each LLVM 22 among them lacks.
    fn find(candidates: &[PathBuf]) -> std::result::Result<Self, Vec<String>> {
        let mut lacks = Vec::new();
        for llvm_config in candidates {
            let answer = command(llvm_config)
                .args(["--version", "--prefix", "--libdir", "--includedir"])
                .ask();
            let answer = answer.unwrap_or_default();
            let [version, prefix, libraries, headers] = answer.lines().collect::<Vec<_>>()[..]
            else {
                continue;
            };
            if !version.starts_with("22.") {
                continue;
            }
            let needed = [
                (
                    libraries,
                    &["libMLIR.so", "libLLVM.so", "libMLIRCAPIIR.a", "libclang.so"][..],
                ),
                (headers, &["mlir-c/IR.h"]),
                (
                    prefix,
                    &[
                        "bin/clang++",
                        "bin/FileCheck",
                        "bin/not",
                        "bin/split-file",
                        "bin/mlir-opt",
                    ],
                ),
            ];
            let mut files = needed
                .iter()
                .flat_map(|(folder, files)| files.iter().map(|file| Path::new(*folder).join(file)));
            match files.find(|file| !file.exists()) {
                None => {
                    return Ok(Self {
                        prefix: prefix.into(),
                        libraries: libraries.into(),
                    });
                }
                Some(file) => lacks.push(format!("{} is missing", file.display())),
            }
        }
        lacks.dedup();
        Err(lacks)
    }

    /// Writes the file that overrides Debian's place, or removes it.
    fn configure(&self, file: &Path) -> Result {
        let wanted = (self.prefix != Path::new(DEBIAN_PREFIX)).then(|| {
            let variables = self
                .variables()
                .map(|(name, path)| format!("{name} = {path:?}\n"))
                .concat();
            let rpath = format!("-Clink-arg=-Wl,-rpath,{}", self.libraries.display());
            format!(
                "# Written by `cargo xtask setup`.\n[env]\n{variables}\n\
                 [target.'cfg(target_os = \"linux\")']\nrustflags = {rpath:?}\n\n\
                 [build]\nrustdocflags = {rpath:?}\n"
            )
        });
        match wanted {
            _ if fs::read_to_string(file).ok() == wanted => Ok(()),
            Some(text) => fs::write(file, text),
            None => fs::remove_file(file),
        }
        .map_err(|error| format!("cannot update {}: {error}", file.display()))
    }
}

fn advice(causes: impl Iterator<Item = String>) -> String {
    format!(
        "Tenon needs MLIR 22, and it is neither here nor could be installed.\n{}\
         On Debian or Ubuntu, install these, from https://apt.llvm.org if the system's sources lack them:\n  {}\n\
         Elsewhere, install LLVM, MLIR and Clang 22 with their shared libraries, headers and test tools. Then put their \
         llvm-config on the PATH, or set MLIR_SYS_220_PREFIX to the folder that holds bin/llvm-config.",
        causes
            .map(|cause| format!("  {cause}\n"))
            .collect::<String>(),
        PACKAGES.join(" ")
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::os::unix::fs::PermissionsExt;

    /// Makes a stand-in for an installation, and returns its `llvm-config`.
    fn install(prefix: &Path, version: &str, files: &str) -> PathBuf {
        for file in files
            .split_whitespace()
            .chain(["bin/llvm-config"])
            .map(|file| prefix.join(file))
        {
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(
                file,
                format!(
                    "#!/bin/sh\nprintf '%s\\n' {version} {0} {0}/lib {0}/include\n",
                    prefix.display()
                ),
            )
            .unwrap();
        }
        fs::set_permissions(
            prefix.join("bin/llvm-config"),
            fs::Permissions::from_mode(0o755),
        )
        .unwrap();
        prefix.join("bin/llvm-config")
    }

    /// A build script runs again when a variable that it watches differs, and all that stands on it
    /// is built again. `cargo test` gives this process the variables that `cargo run` gives xtask.
    #[test]
    fn build_scripts_see_what_they_see_under_plain_cargo() {
        let mlir = Mlir {
            prefix: "/opt/llvm".into(),
            libraries: "/opt/llvm/lib".into(),
        };
        let cargo = crate::process::cargo(&mlir);
        let (added, removed): (Vec<_>, Vec<_>) =
            cargo.get_envs().partition(|(_, value)| value.is_some());
        assert_eq!(
            added,
            [("PYTHONDONTWRITEBYTECODE".as_ref(), Some("1".as_ref()))]
        );
        let from_cargo = ["CARGO_MANIFEST_DIR", "CARGO_PKG_NAME", "CARGO_PKG_VERSION"];
        let configured = mlir.variables().map(|(name, _)| name);
        for name in from_cargo.into_iter().chain(configured) {
            assert!(removed.contains(&(name.as_ref(), None)), "{name} is kept");
        }
    }

    #[test]
    fn the_manual_names_the_same_packages() {
        let page = fs::read_to_string(root().join("docs/using/installing.md")).unwrap();
        let shown = page
            .split_once("sudo apt install ")
            .unwrap()
            .1
            .split("```")
            .next()
            .unwrap();
        assert_eq!(
            shown
                .split_whitespace()
                .filter(|word| *word != "\\")
                .collect::<Vec<_>>(),
            PACKAGES
        );
    }

    #[test]
    fn the_first_complete_installation_is_found_and_configured() {
        let all = "lib/libMLIR.so lib/libLLVM.so lib/libMLIRCAPIIR.a lib/libclang.so include/mlir-c/IR.h bin/clang++ \
                   bin/FileCheck bin/not bin/split-file bin/mlir-opt";
        let folder = tempfile::tempdir().unwrap();
        let at = |name| folder.path().join(name);
        let candidates = [
            at("absent"),
            install(&at("old"), "21.1.0", all),
            install(&at("bare"), "22.1.0", ""),
            install(&at("good"), "22.1.8", all),
        ];
        assert_eq!(
            Mlir::find(&candidates[..3]),
            Err(vec![format!(
                "{} is missing",
                at("bare/lib/libMLIR.so").display()
            )])
        );

        Mlir::find(&candidates)
            .unwrap()
            .configure(&at("local.toml"))
            .unwrap();
        let text = fs::read_to_string(at("local.toml")).unwrap();
        assert!(
            text.contains(&format!("MLIR_SYS_220_PREFIX = {:?}\n", at("good"))),
            "{text}"
        );
        assert!(
            text.contains(&format!("-rpath,{}\"", at("good/lib").display())),
            "{text}"
        );

        Mlir {
            prefix: DEBIAN_PREFIX.into(),
            libraries: PathBuf::new(),
        }
        .configure(&at("local.toml"))
        .unwrap();
        assert!(!at("local.toml").exists());
    }
}
