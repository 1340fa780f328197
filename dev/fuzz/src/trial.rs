//! Compiling and running one program in one way, through the command line, so that a crash ends
//! only that trial.

use crate::judge;
use crate::program::Program;
use crate::reference::{Array, Latitude};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

/// A command that takes this long has hung.
const PATIENCE: Duration = Duration::from_secs(60);

/// Makes the runtime put an unreadable page beside each buffer, so that an access out of bounds is
/// a crash.
const GUARD_PAGES: &str = "TENON_GUARD_PAGES";

pub const UNOPTIMIZED: &str = "--iree-opt-level=O0";

/// Part of the error for a loop that is too long for lavapipe, which `docs/using/vulkan.md`
/// describes.
const LAVAPIPE_LIMIT: &str = "after which lavapipe ends";

/// One way to compile and run. With no device, flags or figures, it is what a user gets by default.
#[derive(Clone)]
pub struct Trial {
    pub tenon: PathBuf,
    pub device: Option<String>,
    pub flags: Vec<String>,
    /// Numbers to change in the description of the target.
    pub figures: Vec<(String, u32)>,
}

pub struct Failure {
    /// What kind of failure it is. Shrinking keeps this the same.
    pub stage: String,
    pub detail: String,
}

pub enum Outcome {
    Passed,
    /// The device cannot run so long a loop, and says so.
    BeyondDevice,
    Failed(Failure),
}

impl Trial {
    pub fn latitude(&self) -> Latitude {
        let is_vulkan = self
            .device
            .iter()
            .chain(&self.flags)
            .any(|setting| setting.contains("vulkan"));
        Latitude {
            flushes_subnormals: is_vulkan,
            scatters_in_order: self.is_unoptimized(),
            running_sums: false,
        }
    }

    fn is_unoptimized(&self) -> bool {
        self.flags.iter().any(|flag| flag == UNOPTIMIZED)
    }

    /// Leaves the program, its inputs and its results in `folder`.
    pub fn run(&self, program: &Program, allowed: &[Array], folder: &Path) -> io::Result<Outcome> {
        fs::write(folder.join("program.mlir"), program.to_string())?;
        for (index, (_, data)) in program.arguments.iter().enumerate() {
            fs::write(folder.join(format!("input{index}.bin")), data.bytes())?;
        }
        let failed = |stage: &str, detail| {
            Outcome::Failed(Failure {
                stage: stage.to_owned() + &self.place(),
                detail,
            })
        };
        for arguments in self.commands(program) {
            if arguments[1] == "altered.mlir" {
                let described = fs::read_to_string(folder.join("described.mlir"))?;
                fs::write(
                    folder.join("altered.mlir"),
                    with_figures(described, &self.figures)?,
                )?;
            }
            match self.execute(&arguments, folder)? {
                Some(failure) if failure.detail.contains(LAVAPIPE_LIMIT) => {
                    return Ok(Outcome::BeyondDevice);
                }
                Some(failure) => return Ok(failed(&failure.stage, failure.detail)),
                None => {}
            }
        }
        Ok(judge::first_fault(allowed, folder)?
            .map_or(Outcome::Passed, |fault| failed("wrong result", fault)))
    }

    /// Writes `repro.sh`, which repeats [`Self::run`] and fails as long as the fault is there.
    pub fn write_script(
        &self,
        program: &Program,
        allowed: &[Array],
        folder: &Path,
    ) -> io::Result<()> {
        judge::save(allowed, folder)?;
        let quoted = |word: &str| {
            shlex::try_quote(word)
                .map(String::from)
                .map_err(io::Error::other)
        };
        let mut script =
            format!("#!/bin/sh\nset -e\ncd \"$(dirname \"$0\")\"\nexport {GUARD_PAGES}=1\n");
        script += &format!(
            "[ -n \"$TENON\" ] || TENON={}\n",
            quoted(&self.tenon.to_string_lossy())?
        );
        for arguments in self.commands(program) {
            let words = arguments
                .iter()
                .map(|word| quoted(word))
                .collect::<io::Result<Vec<_>>>()?;
            script += &format!("\"$TENON\" {}\n", words.join(" "));
        }
        script += &format!(
            "{} --judge .\n",
            quoted(&std::env::current_exe()?.to_string_lossy())?
        );
        fs::write(folder.join("repro.sh"), script)
    }

    fn place(&self) -> String {
        let level = if self.is_unoptimized() { " at O0" } else { "" };
        level.to_owned()
            + &self
                .device
                .as_ref()
                .map(|device| format!(" on {device}"))
                .unwrap_or_default()
    }

    /// The arguments of each call of `tenon`.
    fn commands(&self, program: &Program) -> Vec<Vec<String>> {
        let words = |line: &str| line.split(' ').map(String::from).collect::<Vec<_>>();
        let (mut flags, mut run) = (self.flags.clone(), words("run program.tnm"));
        if let Some(device) = &self.device {
            let driver = device
                .split_once("://")
                .map_or(device.as_str(), |(driver, _)| driver);
            flags.push(format!("--iree-hal-target-device={driver}"));
            run.push(format!("--device={device}"));
        }
        for (index, (argument, _)) in program.arguments.iter().enumerate() {
            run.push(format!("--input={}=@input{index}.bin", argument.layout()));
        }
        run.extend(
            (0..program.results.len())
                .map(|index| format!("--output=@{}", judge::result_file(index))),
        );
        let compile = |files: &str| [words(&format!("compile {files}")), flags.clone()].concat();
        if self.figures.is_empty() {
            return vec![compile("program.mlir -o program.tnm"), run];
        }
        vec![
            compile("program.mlir --compile-to=global-optimization -o described.mlir"),
            compile("altered.mlir --compile-from=global-optimization -o program.tnm"),
            run,
        ]
    }

    /// What went wrong, if anything did.
    fn execute(&self, arguments: &[String], folder: &Path) -> io::Result<Option<Failure>> {
        let (log, start) = (folder.join("stderr.txt"), Instant::now());
        let mut command = Command::new(&self.tenon);
        command
            .args(arguments)
            .current_dir(folder)
            .env(GUARD_PAGES, "1");
        command.stdout(Stdio::null()).stderr(File::create(&log)?);
        let cannot_start =
            |error| io::Error::other(format!("cannot run {}: {error}", self.tenon.display()));
        let mut child = command.spawn().map_err(cannot_start)?;
        while child.try_wait()?.is_none() {
            if start.elapsed() > PATIENCE {
                child.kill()?;
                child.wait()?;
                let detail = format!("no answer in {} s", PATIENCE.as_secs());
                return Ok(Some(Failure {
                    stage: format!("{} hangs", arguments[0]),
                    detail,
                }));
            }
            std::thread::sleep(Duration::from_millis(2));
        }
        let (status, log) = (
            child.wait()?,
            String::from_utf8_lossy(&fs::read(log)?).into_owned(),
        );
        let message = log
            .lines()
            .find(|line| line.contains("error"))
            .or(log.lines().next())
            .unwrap_or_default();
        let failure = Failure {
            stage: format!("{} ({status})", arguments[0]),
            detail: format!("{message:.300}"),
        };
        Ok((!status.success()).then_some(failure))
    }
}

/// The module with these numbers in its target's description.
fn with_figures(mut module: String, figures: &[(String, u32)]) -> io::Result<String> {
    for (name, value) in figures {
        let key = format!("{name} = ");
        let at = module
            .match_indices(&key)
            .map(|(at, _)| at)
            .find(|&at| module[..at].ends_with([' ', '{']));
        let start = at
            .ok_or_else(|| io::Error::other(format!("the target has no figure '{name}'")))?
            + key.len();
        let digits = module[start..]
            .bytes()
            .take_while(u8::is_ascii_digit)
            .count();
        module.replace_range(start..start + digits, &value.to_string());
    }
    Ok(module)
}
