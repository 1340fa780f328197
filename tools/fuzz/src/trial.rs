//! Compiling and running one program in each way, through the command line, so that a crash ends only that trial.

use crate::program::Program;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

/// A command that takes this long has hung.
const PATIENCE: Duration = Duration::from_secs(30);

/// Makes the runtime put an unreadable page beside each buffer, so that an access out of bounds is a crash.
const GUARD_PAGES: &str = "TENON_GUARD_PAGES";

pub struct Trial {
    pub tenon: PathBuf,
    /// Where the optimised code runs. `None` is the compiler's default.
    pub devices: Vec<Option<String>>,
    /// More flags for the optimised compilation.
    pub flags: Vec<String>,
    /// Numbers to change in the description of its target.
    pub figures: Vec<(String, u32)>,
}

/// One way to compile and run. The default is the oracle: `O0` on the processor.
#[derive(Default)]
struct Variant<'a> {
    optimized: bool,
    device: Option<&'a str>,
    flags: &'a [String],
    figures: &'a [(String, u32)],
}

impl Variant<'_> {
    fn place(&self) -> String {
        self.device.map(|device| format!(" on {device}")).unwrap_or_default()
    }
}

pub struct Failure {
    /// Shrinking keeps this the same.
    pub stage: String,
    pub detail: String,
}

impl Trial {
    /// Leaves the program, its inputs and outputs, and the commands as `repro.sh`, in `folder`.
    pub fn run(&self, program: &Program, folder: &Path) -> io::Result<Option<Failure>> {
        fs::write(folder.join("program.mlir"), program.to_string())?;
        let mut inputs = Vec::new();
        for (index, argument) in program.arguments.iter().enumerate() {
            fs::write(folder.join(format!("input{index}.bin")), argument.data())?;
            inputs.push(format!("--input={}=@input{index}.bin", argument.layout()));
        }
        let mut script = File::create(folder.join("repro.sh"))?;
        writeln!(script, "export {GUARD_PAGES}=1")?;
        if let Some(failure) = self.evaluate(program, &inputs, &Variant::default(), &mut script, folder)? {
            return Ok(Some(failure));
        }
        for device in &self.devices {
            let variant =
                Variant { optimized: true, device: device.as_deref(), flags: &self.flags, figures: &self.figures };
            if let Some(failure) = self.evaluate(program, &inputs, &variant, &mut script, folder)? {
                return Ok(Some(failure));
            }
            for (index, result) in program.results.iter().enumerate() {
                let read = |level| fs::read(folder.join(format!("{level}-{index}.bin")));
                if let Some(detail) = result.disagreement(&read("O0")?, &read("O3")?) {
                    return Ok(Some(Failure { stage: format!("results differ{}", variant.place()), detail }));
                }
            }
        }
        Ok(None)
    }

    /// Compiles and runs it one way, and leaves each result as `LEVEL-INDEX.bin`.
    fn evaluate(
        &self,
        program: &Program,
        inputs: &[String],
        variant: &Variant,
        script: &mut File,
        folder: &Path,
    ) -> io::Result<Option<Failure>> {
        let level = if variant.optimized { "O3" } else { "O0" };
        let words = |line: &str| line.split(' ').map(String::from).collect::<Vec<_>>();
        let mut options = format!("--iree-opt-level={level} --iree-input-demote-i64-to-i32=false");
        let mut run = format!("run {level}.tnm");
        if let Some(device) = variant.device {
            options += &format!(" --iree-hal-target-device={}", device.split_once("://").map_or(device, |name| name.0));
            run += &format!(" --device={device}");
        }
        let compile = |files: &str| [&words(&format!("compile {files} {options}")), variant.flags].concat();
        let mut commands = if variant.figures.is_empty() {
            vec![compile(&format!("program.mlir -o {level}.tnm"))]
        } else {
            vec![
                compile("program.mlir --compile-to=global-optimization -o described.mlir"),
                compile(&format!("altered.mlir --compile-from=global-optimization -o {level}.tnm")),
            ]
        };
        let outputs = (0..program.results.len()).map(|index| format!("--output=@{level}-{index}.bin")).collect();
        commands.push([words(&run), inputs.to_vec(), outputs].concat());
        for arguments in commands {
            if arguments[1] == "altered.mlir" {
                let described = fs::read_to_string(folder.join("described.mlir"))?;
                fs::write(folder.join("altered.mlir"), with_figures(described, variant.figures)?)?;
            }
            writeln!(script, "{} {}", self.tenon.display(), arguments.join(" "))?;
            if let Some(detail) = self.command(&arguments, folder)? {
                return Ok(Some(Failure { stage: format!("{} at {level}{}", arguments[0], variant.place()), detail }));
            }
        }
        Ok(None)
    }

    /// What went wrong, if anything did.
    fn command(&self, arguments: &[String], folder: &Path) -> io::Result<Option<String>> {
        let (log, start) = (folder.join("stderr.txt"), Instant::now());
        let mut command = Command::new(&self.tenon);
        command.args(arguments).current_dir(folder).env(GUARD_PAGES, "1");
        command.stdout(Stdio::null()).stderr(File::create(&log)?);
        let cannot_start = |error| io::Error::other(format!("cannot run {}: {error}", self.tenon.display()));
        let mut child = command.spawn().map_err(cannot_start)?;
        while child.try_wait()?.is_none() {
            if start.elapsed() > PATIENCE {
                child.kill()?;
                child.wait()?;
                return Ok(Some(format!("no answer in {} s", PATIENCE.as_secs())));
            }
            std::thread::sleep(Duration::from_millis(2));
        }
        let (status, log) = (child.wait()?, String::from_utf8_lossy(&fs::read(log)?).into_owned());
        let message = log.lines().find(|line| line.contains("error")).or(log.lines().next()).unwrap_or_default();
        Ok((!status.success()).then(|| format!("{status}: {message:.200}")))
    }
}

/// The module with these numbers in its target's description.
fn with_figures(mut module: String, figures: &[(String, u32)]) -> io::Result<String> {
    for (name, value) in figures {
        let key = format!("{name} = ");
        let at = module.match_indices(&key).map(|(at, _)| at).find(|&at| module[..at].ends_with([' ', '{']));
        let start = at.ok_or_else(|| io::Error::other(format!("the target has no figure '{name}'")))? + key.len();
        let digits = module[start..].bytes().take_while(u8::is_ascii_digit).count();
        module.replace_range(start..start + digits, &value.to_string());
    }
    Ok(module)
}
