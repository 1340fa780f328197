//! `tenon opt`.

use crate::{command, compile, report, say};
use clap::{ArgMatches, Args, Command, FromArgMatches};
use std::ffi::OsString;
use std::io::Write;
use std::mem::ManuallyDrop;
use std::path::PathBuf;
use tenon_driver::{Compiler, OptRequest};
use tenon_run::cli::{Failure, OutputFile, flag_takes_value, split_flag};

/// Run passes on IR, as mlir-opt does
#[derive(Args)]
pub struct OptFlags {
    /// MLIR text or bytecode
    #[arg(default_value = "-")]
    input: PathBuf,

    /// The output
    #[arg(short, value_name = "FILE", default_value = "-")]
    output: PathBuf,

    /// The passes as one text, such as 'builtin.module(func.func(cse))'
    #[arg(short, long, value_name = "PIPELINE")]
    pass_pipeline: Option<String>,

    /// Treat each part between lines '// -----' as a file of its own
    #[arg(long)]
    split_input_file: bool,

    /// Check the diagnostics against the expected-error comments
    #[arg(long)]
    verify_diagnostics: bool,

    /// Accept ops of unknown dialects, in generic syntax
    #[arg(long)]
    allow_unregistered_dialect: bool,

    /// Write bytecode
    #[arg(long)]
    emit_bytecode: bool,

    /// List every pass, MLIR's own too
    #[arg(long)]
    list_passes: bool,
}

/// Takes the flags that name passes out of the arguments, and gives them in order as pipeline text.
///
/// MLIR's registry can be asked for a name and cannot be listed, so clap cannot know them all.
pub fn take_passes(
    compiler: &Compiler,
    command: &Command,
    arguments: &mut Vec<OsString>,
) -> Result<Vec<String>, Failure> {
    let mut rest = tenon_run::cli::expand(std::mem::take(arguments), |name| {
        flag_takes_value(command, name)
    })?
    .into_iter();
    let mut passes = Vec::new();
    while let Some(argument) = rest.next() {
        match split_flag(&argument) {
            Some((name, options)) if compiler.has_pass(name) => passes.push(match options {
                Some(options) => format!("{name}{{{}}}", options.to_string_lossy()),
                None => name.to_owned(),
            }),
            flag => {
                let has_value =
                    matches!(flag, Some((name, None)) if flag_takes_value(command, name));
                let kept = if argument == "--" {
                    usize::MAX
                } else {
                    has_value.into()
                };
                arguments.push(argument);
                arguments.extend(rest.by_ref().take(kept));
            }
        }
    }
    Ok(passes)
}

pub fn opt(
    compiler: &'static Compiler,
    matches: &ArgMatches,
    passes: &[String],
) -> Result<(), Failure> {
    let flags = OptFlags::from_arg_matches(matches)?;
    if flags.list_passes {
        compiler.print_passes();
        return Ok(());
    }
    if flags.pass_pipeline.is_some() && !passes.is_empty() {
        return Err(Failure::usage(
            "give the passes either with --pass-pipeline or as flags, not both ways",
        ));
    }
    let mut request = OptRequest::default();
    request.pipeline = flags.pass_pipeline.unwrap_or_else(|| passes.join(","));
    request.verify_diagnostics = flags.verify_diagnostics;
    request.allow_unregistered_dialects = flags.allow_unregistered_dialect;
    request.emit_bytecode = flags.emit_bytecode;
    let session = command::session(compiler, command::flags(compiler, matches)?)?;
    let source = compile::open(&flags.input)?;
    let parts = if flags.split_input_file {
        source.split()
    } else {
        vec![source]
    };

    let (mut file, mut failure) = (OutputFile::create(&flags.output)?, None);
    for (position, part) in parts.iter().enumerate() {
        if position > 0 && !flags.emit_bytecode {
            writeln!(file, "\n// -----").map_err(|error| file.failure(error))?;
        }
        match session.optimize(part, &request).map(ManuallyDrop::new) {
            Ok(compiled) => {
                compiled.warnings().iter().for_each(say);
                compile::check_spares_imports(&compiled, &flags.output)?;
                compile::write(&compiled, &mut file)?;
                if position + 1 < parts.len() {
                    drop(ManuallyDrop::into_inner(compiled));
                }
            }
            Err(error) => {
                failure = [failure, Some(report(error))]
                    .into_iter()
                    .flatten()
                    .max_by_key(Failure::status)
            }
        }
    }
    session.close().map_err(report)?;
    failure.map_or_else(|| file.commit(), Err)
}
