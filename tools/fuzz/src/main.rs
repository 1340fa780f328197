//! The differential tester. It compiles random StableHLO at `O0` and at `O3`, compares the results, and shrinks each
//! program on which they disagree. `docs/fuzzing.md` is its manual.

mod generate;
mod program;
mod shrink;
mod tensor;
mod trial;

use clap::Parser;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::time::{Instant, SystemTime};
use std::{env, fs, io};
use trial::Trial;

/// Compare optimised with unoptimised code on random programs
#[derive(Parser)]
struct Options {
    /// The first program's seed; the next ones count up [default: from the clock]
    #[arg(long)]
    seed: Option<u64>,
    /// Stop after this many programs
    #[arg(long, default_value_t = 100, conflicts_with = "seconds")]
    cases: u64,
    /// Start no program after this long
    #[arg(long)]
    seconds: Option<u64>,
    /// Where each failure is kept, in a folder named for its seed
    #[arg(long, default_value = "target/fuzz", value_name = "DIR")]
    keep: PathBuf,
    /// Keep failures as they were generated
    #[arg(long)]
    no_shrink: bool,
    /// Compare JAX functions with XLA instead, using $PYTHON or python3
    #[arg(long)]
    jax: bool,
    /// Print the programs, and run nothing
    #[arg(long, conflicts_with = "jax")]
    print: bool,
    /// The compiler [default: the one beside this program]
    #[arg(long, value_name = "PATH")]
    tenon: Option<PathBuf>,
    /// A device for the optimised code, such as local or vulkan://1 [default: all that are present]
    #[arg(long, value_name = "DEVICE", conflicts_with = "jax")]
    device: Vec<String>,
    /// A flag for the optimised compilation, such as another backend
    #[arg(long, value_name = "FLAG", allow_hyphen_values = true)]
    compile_flag: Vec<String>,
    /// Change a number in the optimised target's description, such as vector_bytes=64
    #[arg(long, value_name = "NAME=N", value_parser = figure, value_delimiter = ',', conflicts_with = "jax")]
    figure: Vec<(String, u32)>,
}

fn figure(text: &str) -> Result<(String, u32), &'static str> {
    let parsed = text.split_once('=').and_then(|(name, value)| Some((name.into(), value.parse().ok()?)));
    parsed.ok_or("expected a name, '=' and a number")
}

fn main() -> ExitCode {
    match fuzz(&Options::parse()) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

/// Whether every program passed.
fn fuzz(options: &Options) -> io::Result<bool> {
    let first = options.seed.unwrap_or_else(|| SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64);
    let tenon = match &options.tenon {
        Some(path) => std::path::absolute(path)?,
        None => env::current_exe()?.with_file_name("tenon"),
    };
    if options.jax {
        return against_xla(&tenon);
    }
    let devices = if options.print { Vec::new() } else { devices(options, &tenon)? };
    let trial = Trial { tenon, devices, flags: options.compile_flag.clone(), figures: options.figure.clone() };
    let (start, mut tried, mut failed) = (Instant::now(), 0, 0);
    while options.seconds.map_or(tried < options.cases, |seconds| start.elapsed().as_secs() < seconds) {
        let seed = first.wrapping_add(tried);
        tried += 1;
        if options.print {
            println!("// seed {seed}\n{}// -----", generate::program(seed, usize::MAX));
        } else if !try_seed(seed, &trial, options)? {
            failed += 1;
        }
    }
    if !options.print {
        println!("{} passed, {failed} failed, from seed {first}", tried - failed);
    }
    Ok(failed == 0)
}

/// `None` leaves the choice to the compiler's flags.
fn devices(options: &Options, tenon: &Path) -> io::Result<Vec<Option<String>>> {
    if !options.device.is_empty() {
        return Ok(options.device.iter().map(|name| (name != "local").then(|| name.clone())).collect());
    }
    if !options.compile_flag.is_empty() || !options.figure.is_empty() {
        return Ok(vec![None]);
    }
    let list = Command::new(tenon).args(["run", "--list_devices"]).output();
    let list = list.map_err(|error| io::Error::other(format!("cannot run {}: {error}", tenon.display())))?.stdout;
    let list = String::from_utf8_lossy(&list);
    let names = list.lines().filter_map(|line| line.split(' ').next()).filter(|name| !name.starts_with("local"));
    Ok([None].into_iter().chain(names.map(|name| Some(name.into()))).collect())
}

/// Hands the command line to the Python half, which takes the same flags.
fn against_xla(tenon: &Path) -> io::Result<bool> {
    let python = env::var_os("PYTHON").unwrap_or_else(|| "python3".into());
    let mut command = Command::new(&python);
    command.args(["-B", concat!(env!("CARGO_MANIFEST_DIR"), "/against_xla.py"), "--tenon"]).arg(tenon);
    let status = command.args(env::args_os().skip(1).filter(|flag| flag != "--jax")).status();
    Ok(status.map_err(|error| io::Error::other(format!("cannot run {}: {error}", python.display())))?.success())
}

/// Whether the program of this seed passes. If not, it is reported and kept.
fn try_seed(seed: u64, trial: &Trial, options: &Options) -> io::Result<bool> {
    let attempt = |program: &_| trial.run(program, tempfile::tempdir()?.path());
    let mut program = generate::program(seed, usize::MAX);
    let Some(failure) = attempt(&program)? else { return Ok(true) };
    if !options.no_shrink {
        let fails = |program: &_| matches!(attempt(program), Ok(Some(other)) if other.stage == failure.stage);
        let smaller = [3, 9, 33].into_iter().map(|cap| generate::program(seed, cap)).find(fails);
        program = shrink::shrink(smaller.unwrap_or(program), fails);
    }
    let folder = options.keep.join(seed.to_string());
    fs::create_dir_all(&folder)?;
    let failure = trial.run(&program, &folder)?.unwrap_or(failure);
    println!("{}: {}: {}", folder.join("program.mlir").display(), failure.stage, failure.detail);
    Ok(false)
}
