//! Running the commands in a folder of their own, and building plugins for them.

use std::ffi::OsStr;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};
use tempfile::TempDir;
use tenon_driver::{LLVM_HEADERS, LLVM_PREFIX};

/// Core IR with one kernel.
pub const CORE: &str = "func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %empty = tensor.empty() : tensor<4xf32>
  %y = linalg.add ins(%x, %x : tensor<4xf32>, tensor<4xf32>) outs(%empty : tensor<4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}
";

/// Reaches each of the probe's hooks.
pub const PROBED: &str = r#"func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %a = probe.copy %x {mode = #probe<FAST>} : (tensor<4xf32>) -> tensor<4xf32>
  %b = "tenon.custom_call"(%a) {target = "probe.copy"} : (tensor<4xf32>) -> tensor<4xf32>
  %empty = tensor.empty() : tensor<4xf32>
  %y = linalg.add ins(%b, %x : tensor<4xf32>, tensor<4xf32>) outs(%empty : tensor<4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}
"#;

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .ancestors()
        .nth(2)
        .unwrap()
}

pub fn tenon_path() -> &'static Path {
    Path::new(env!("CARGO_BIN_EXE_tenon"))
}

/// Something that `cargo test` builds beside the command.
pub fn built(name: &str) -> PathBuf {
    let path = tenon_path().with_file_name(name);
    assert!(
        path.exists(),
        "{} is missing: run `cargo test -p tenon` without choosing a target",
        path.display()
    );
    path
}

/// The flag that loads the probe plugins.
pub fn load_probe() -> String {
    format!(
        "--iree-load-plugin={}",
        built("examples/libprobe.so").display()
    )
}

/// The flag that loads the example plugin.
pub fn load_example() -> String {
    format!(
        "--iree-load-plugin={}",
        built("deps/libtenon_example.so").display()
    )
}

/// A folder to work in, which starts with `core.mlir` and `probed.mlir`.
pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        folder.write("core.mlir", CORE).write("probed.mlir", PROBED);
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> &Self {
        fs::write(self.path(name), bytes).unwrap();
        self
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    /// Removes it now. A static is never dropped.
    pub fn clear(&self) {
        fs::remove_dir_all(self.0.path()).unwrap();
    }

    /// The sorted names in a folder.
    pub fn list(&self, name: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(name)).unwrap();
        let mut names: Vec<_> = entries
            .map(|entry| entry.unwrap().file_name().into_string().unwrap())
            .collect();
        names.sort();
        names
    }

    /// The real command. Its arguments are split at spaces.
    pub fn tenon(&self, arguments: &str) -> Run {
        self.program(tenon_path(), arguments)
    }

    /// The real command, in a shell that has run `setup`, such as a `ulimit`.
    pub fn tenon_after(&self, setup: &str, arguments: &str) -> Run {
        self.program("sh", "-c")
            .arg(format!("{setup}; exec \"$0\" {arguments}"))
            .arg(tenon_path())
    }

    /// The command that links only the probe plugins.
    pub fn probe(&self, arguments: &str) -> Run {
        self.program(built("examples/probe-tenon"), arguments)
    }

    /// The command with no plugins.
    pub fn bare(&self, arguments: &str) -> Run {
        self.probe(arguments).env("PROBE_LINK", "0")
    }

    pub fn program(&self, program: impl AsRef<OsStr>, arguments: &str) -> Run {
        let mut command = Command::new(program);
        command
            .args(arguments.split_whitespace())
            .current_dir(self.0.path());
        command
            .env_remove("IREE_LOAD_PLUGINS")
            .env_remove("RUST_BACKTRACE")
            .env("COLUMNS", "120")
            .env("NO_COLOR", "1");
        command.env(
            "TENON_GUARD_PAGES",
            env::var_os("TENON_GUARD_PAGES").unwrap_or("1".into()),
        );
        Run {
            command,
            input: Vec::new(),
        }
    }

    /// Builds `fixtures/faulty.c` as `NAME.so`, with these macros.
    pub fn faulty(&self, name: &str, macros: &str) -> &Self {
        let mut run = self.program(
            llvm_tool("clang"),
            &format!("-shared -fPIC -w -o {name}.so"),
        );
        run = macros
            .split_whitespace()
            .fold(run, |run, name| run.arg(format!("-D{name}")));
        run = run
            .arg("-I")
            .arg(root().join("compiler/plugin/include"))
            .arg("-I")
            .arg(LLVM_HEADERS);
        run.arg(root().join("tools/tenon/tests/fixtures/faulty.c"))
            .succeeds();
        self
    }
}

pub fn llvm_tool(name: &str) -> PathBuf {
    Path::new(LLVM_PREFIX).join("bin").join(name)
}

#[must_use]
pub struct Run {
    pub command: Command,
    input: Vec<u8>,
}

pub struct Outcome {
    pub bytes: Vec<u8>,
    pub out: String,
    pub err: String,
}

impl Run {
    pub fn arg(mut self, argument: impl AsRef<OsStr>) -> Self {
        self.command.arg(argument);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn input(self, input: impl Into<Vec<u8>>) -> Self {
        Self {
            input: input.into(),
            ..self
        }
    }

    #[track_caller]
    pub fn succeeds(self) -> Outcome {
        self.exits(0)
    }

    /// Gives standard error.
    #[track_caller]
    pub fn refuses(self) -> String {
        self.exits(1).err
    }

    #[track_caller]
    pub fn exits(mut self, status: i32) -> Outcome {
        let mut child = self
            .command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        // A command that fails early does not read its input.
        child.stdin.take().unwrap().write_all(&self.input).ok();
        let output = child.wait_with_output().unwrap();
        let [out, err] = [&output.stdout, &output.stderr]
            .map(|bytes| String::from_utf8_lossy(bytes).into_owned());
        assert_eq!(
            output.status.code(),
            Some(status),
            "{:?}\n{out}\n{err}",
            self.command
        );
        Outcome {
            bytes: output.stdout,
            out,
            err,
        }
    }
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "'{part}' is not in:\n{text}");
    }
}

/// The tags that the probe's passes left in printed IR.
pub fn tags(ir: &str) -> Vec<&str> {
    let list = ir
        .split_once("probe.tags = [")
        .map_or("", |(_, rest)| rest.split(']').next().unwrap());
    list.split('"').skip(1).step_by(2).collect()
}
