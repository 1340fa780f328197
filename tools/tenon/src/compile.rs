//! `tenon compile`.

use crate::{command, progress, report, say};
use clap::{ArgMatches, Args, FromArgMatches};
use std::ffi::OsStr;
use std::io::{self, IsTerminal, Write};
use std::mem::ManuallyDrop;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use tenon_driver::{Compiled, Compiler, Error, Session, Source};
use tenon_run::cli::{Failure, OutputFile, check_spares_parameters};

/// Compile a program to a module
#[derive(Args)]
pub struct CompileFlags {
    /// MLIR text, bytecode or a portable artifact; - is standard input. For one module of several
    /// functions, give each as NAME=INPUT
    #[arg(required_unless_present = "iree_hal_list_target_backends")]
    input: Vec<PathBuf>,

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
    if flags.iree_hal_list_target_backends {
        let list: String = session
            .target_backends()
            .iter()
            .map(|name| format!("  {name}\n"))
            .collect();
        let written = write!(io::stdout(), "Registered target backends:\n{list}");
        return written.map_err(|error| Failure::writing("standard output", error));
    }
    let inputs = Input::all(&flags.input)?;

    let is_module = matches
        .get_one::<String>("compile-to")
        .is_none_or(|phase| phase == "end");
    let output = match (flags.output, &inputs[..]) {
        (Some(output), _) => output,
        _ if !is_module || as_iree => "-".into(),
        (_, [only]) if only.path == Path::new("-") => "-".into(),
        (_, [only]) => only.path.with_extension("tnm"),
        _ => {
            return Err(Failure::usage(
                "a module of several sources needs a name: give one with -o",
            ));
        }
    };
    for input in &inputs {
        check_output(input.path, &output, is_module)?;
    }

    let parameters = matches.get_raw("parameters").into_iter().flatten();
    check_spares_parameters(&output, parameters.map(Path::new))?;

    let compiled = compile_inputs(&session, &inputs)?;
    check_spares_imports(&compiled, &output)?;
    let mut file = OutputFile::create(&output)?;
    write(&compiled, &mut file)?;
    session.close().map_err(report)?;
    file.commit()
}

/// A source's file, and the name of its function if it is given one.
struct Input<'a> {
    name: Option<&'a str>,
    path: &'a Path,
}

impl<'a> Input<'a> {
    /// A path may hold `=`. So an argument that stands alone is `NAME=PATH` only if it is no file,
    /// and `PATH` is one.
    fn all(arguments: &'a [PathBuf]) -> Result<Vec<Self>, Failure> {
        let is_alone = arguments.len() == 1;
        let read = |path: &'a PathBuf| {
            let is_meant = |named: &Self| {
                !is_alone
                    || (!path.exists() && (named.path.exists() || named.path == Path::new("-")))
            };
            match Self::named(path).filter(is_meant) {
                Some(named) => Ok(named),
                None if is_alone => Ok(Self { name: None, path }),
                None => Err(Failure::usage(format!(
                    "each of several sources needs a name for its function, as in decode={}",
                    path.display()
                ))),
            }
        };
        arguments.iter().map(read).collect()
    }

    fn named(argument: &'a Path) -> Option<Self> {
        let mut parts = argument
            .as_os_str()
            .as_bytes()
            .splitn(2, |&byte| byte == b'=');
        let name = str::from_utf8(parts.next()?).ok();
        Some(Self {
            name: Some(name.filter(|name| !name.contains('/'))?),
            path: Path::new(OsStr::from_bytes(parts.next()?)),
        })
    }
}

pub fn compile_file(session: &Session, path: &Path) -> Result<ManuallyDrop<Compiled>, Failure> {
    compile_inputs(session, &[Input { name: None, path }])
}

/// Compiles, and prints the warnings. The result is never freed: the process's end does that
/// faster.
fn compile_inputs(session: &Session, inputs: &[Input]) -> Result<ManuallyDrop<Compiled>, Failure> {
    let sources = inputs.iter().map(|input| open(input.path));
    let sources = sources.collect::<Result<Vec<_>, _>>()?;
    let names = inputs.iter().filter_map(|input| input.name);
    let named: Vec<_> = names.zip(&sources).collect();
    let compiled = progress::show(sources[0].name(), |progress| {
        if named.is_empty() {
            session.compile_with_progress(&sources[0], progress)
        } else {
            session.compile_all_with_progress(&named, progress)
        }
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

/// Refuses an output that would replace an imported file, or one with its weights. Not even IR
/// holds all that those do.
pub fn check_spares_imports(compiled: &Compiled, output: &Path) -> Result<(), Failure> {
    let Some(target) = output.canonicalize().ok().filter(|_| output != "-") else {
        return Ok(());
    };
    let is_target = |path: &PathBuf| path.canonicalize().is_ok_and(|path| path == target);
    if compiled.imported_files().iter().any(is_target) {
        return Err(Failure::refused(format!(
            "{}: the output would replace a file of the model",
            output.display()
        )));
    }
    Ok(())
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
