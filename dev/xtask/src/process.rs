//! Runs other programs, from the root of the checkout.

use crate::{Mlir, Result, root};
use std::{
    env,
    ffi::OsStr,
    io::{BufRead, BufReader},
    path::Path,
    process::{Command, Stdio},
};

pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command
        .current_dir(root())
        .env("PYTHONDONTWRITEBYTECODE", "1");
    command
}

/// Cargo, with the environment that it has when a user calls it.
pub fn cargo(mlir: &Mlir) -> Command {
    in_users_environment(
        mlir,
        command(env::var_os("CARGO").unwrap_or("cargo".into())),
    )
}

/// The same for a program that calls Cargo.
pub fn in_users_environment(mlir: &Mlir, mut cargo: Command) -> Command {
    // `cargo run` gave these to xtask. Build scripts that watch them would run again.
    for (name, _) in env::vars_os() {
        if name.to_str().is_some_and(|name| {
            name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_")
        }) {
            cargo.env_remove(name);
        }
    }
    // Its configuration may have changed since.
    for (name, _) in mlir.variables() {
        cargo.env_remove(name);
    }
    cargo
}

pub trait Run {
    /// Shows the command, runs it, and fails if it does.
    fn run(&mut self) -> Result;

    /// The same, and `watch` sees each line of standard output as it is passed on.
    fn run_watching(&mut self, watch: impl FnMut(&str)) -> Result;

    /// What it prints, if it exists and succeeds.
    fn ask(&mut self) -> Option<String>;
}

impl Run for Command {
    fn run(&mut self) -> Result {
        let line = announce(self);
        check(&line, self.status())
    }

    fn run_watching(&mut self, mut watch: impl FnMut(&str)) -> Result {
        let line = announce(self);
        let status = self.stdout(Stdio::piped()).spawn().and_then(|mut child| {
            for bytes in child
                .stdout
                .take()
                .into_iter()
                .flat_map(|output| BufReader::new(output).split(b'\n'))
            {
                let text = String::from_utf8_lossy(&bytes?).into_owned();
                println!("{text}");
                watch(&text);
            }
            child.wait()
        });
        check(&line, status)
    }

    fn ask(&mut self) -> Option<String> {
        let output = self
            .stdin(Stdio::null())
            .output()
            .ok()
            .filter(|output| output.status.success())?;
        Some(String::from_utf8_lossy(&output.stdout).trim().into())
    }
}

fn announce(command: &Command) -> String {
    let program = Path::new(command.get_program());
    let program = program
        .strip_prefix(root())
        .ok()
        .map(Path::as_os_str)
        .or(program.file_name());
    let line = program
        .into_iter()
        .chain(command.get_args())
        .map(OsStr::to_string_lossy)
        .collect::<Vec<_>>()
        .join(" ");
    eprintln!("$ {line}");
    line
}

fn check(line: &str, status: std::io::Result<std::process::ExitStatus>) -> Result {
    match status {
        Ok(status) if status.success() => Ok(()),
        Ok(status) => Err(format!("`{line}` failed ({status})")),
        Err(error) => Err(format!("cannot run `{line}`: {error}")),
    }
}
