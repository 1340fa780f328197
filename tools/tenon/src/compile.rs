//! `tenon compile`.

use crate::{command, progress, report, say};
use clap::{ArgMatches, Args, FromArgMatches};
use std::io::{self, IsTerminal, Write};
use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};
use tenon_driver::{Compiled, Compiler, Error, Session, Source};
use tenon_run::cli::{Failure, OutputFile};

/// Compile a program to a module
#[derive(Args)]
pub struct CompileFlags {
    /// MLIR text, bytecode or a portable artifact; - is standard input
    #[arg(required_unless_present = "iree_hal_list_target_backends")]
    input: Option<PathBuf>,

    /// The output [default: INPUT with the ending .tnm; standard output for IR]
    #[arg(short, value_name = "FILE")]
    output: Option<PathBuf>,

    /// List the backends, and compile nothing
    #[arg(long)]
    iree_hal_list_target_backends: bool,
}

/// `as_iree` sends a module to standard output by default, as `iree-compile` does.
pub fn compile(
    compiler: &'static Compiler,
    matches: &ArgMatches,
    as_iree: bool,
) -> Result<(), Failure> {
    let flags = CompileFlags::from_arg_matches(matches)?;
    let session = command::session(compiler, command::flags(compiler, matches)?)?;
    let Some(input) = flags.input.filter(|_| !flags.iree_hal_list_target_backends) else {
        let list: String = session
            .target_backends()
            .iter()
            .map(|name| format!("  {name}\n"))
            .collect();
        let written = write!(io::stdout(), "Registered target backends:\n{list}");
        return written.map_err(|error| Failure::writing("standard output", error));
    };

    let is_module = matches
        .get_one::<String>("compile-to")
        .is_none_or(|phase| phase == "end");
    let beside_input = is_module && !as_iree && input != Path::new("-");
    let output = flags.output.unwrap_or_else(|| {
        if beside_input {
            input.with_extension("tnm")
        } else {
            "-".into()
        }
    });
    check_output(&input, &output, is_module)?;

    let compiled = compile_file(&session, &input)?;
    let mut file = OutputFile::create(&output)?;
    write(&compiled, &mut file)?;
    session.close().map_err(report)?;
    file.commit()
}

/// Compiles, and prints the warnings. The result is never freed: the process's end does that
/// faster.
pub fn compile_file(session: &Session, input: &Path) -> Result<ManuallyDrop<Compiled>, Failure> {
    let source = open(input)?;
    let compiled = progress::show(source.name(), |progress| {
        session.compile_with_progress(&source, progress)
    });
    let compiled = ManuallyDrop::new(compiled.map_err(report)?);
    compiled.warnings().iter().for_each(say);
    Ok(compiled)
}

pub fn open(input: &Path) -> Result<Source, Failure> {
    if input == Path::new("-") {
        Source::read("<stdin>", io::stdin())
    } else {
        Source::open(input)
    }
    .map_err(report)
}

pub fn write(compiled: &Compiled, file: &mut OutputFile) -> Result<(), Failure> {
    compiled.write(&mut *file).map_err(|error| {
        error
            .downcast::<Error>()
            .map_or_else(|other| file.failure(other), report)
    })
}

/// Refuses before the work is done what would fail, or do harm, after it.
fn check_output(input: &Path, output: &Path, is_module: bool) -> Result<(), Failure> {
    if output == Path::new("-") {
        let refusal = || {
            Failure::usage(
                "a module is binary, and standard output is a terminal: name a file with -o",
            )
        };
        return if is_module && io::stdout().is_terminal() {
            Err(refusal())
        } else {
            Ok(())
        };
    }
    if is_module
        && input
            .canonicalize()
            .is_ok_and(|input| output.canonicalize().is_ok_and(|output| input == output))
    {
        return Err(Failure::refused(format!(
            "{}: the module would replace its own source",
            output.display()
        )));
    }
    // A missing input is the better thing to hear about.
    let folder = output
        .parent()
        .filter(|folder| !folder.as_os_str().is_empty() && input.exists());
    folder
        .map(Path::metadata)
        .transpose()
        .map(drop)
        .map_err(|error| Failure::writing(output.display(), error))
}
