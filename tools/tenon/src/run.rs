//! `tenon run`, `bench` and `inspect`: those of `tenon-run`, which here also take a source and
//! compile it first.

use crate::{command, compile, report};
use clap::{ArgMatches, FromArgMatches};
use std::path::Path;
use tenon_driver::Compiler;
use tenon_run::cli::Failure;
use tenon_run::{BenchFlags, InspectFlags, RunFlags, Tool};

pub fn run(
    compiler: &'static Compiler,
    subcommand: &str,
    matches: &ArgMatches,
) -> Result<(), Failure> {
    let tool =
        Tool::new().with_compiler(|source| compile_first(compiler, subcommand, matches, source));
    match subcommand {
        "run" => tool.run(&RunFlags::from_arg_matches(matches)?),
        "bench" => tool.bench(&BenchFlags::from_arg_matches(matches)?),
        _ => tool.inspect(&InspectFlags::from_arg_matches(matches)?),
    }
}

fn compile_first(
    compiler: &'static Compiler,
    subcommand: &str,
    matches: &ArgMatches,
    source: &Path,
) -> Result<Vec<u8>, Failure> {
    let mut flags = command::flags(compiler, matches)?;
    // The module is loaded with the same files.
    if subcommand != "inspect" && matches.contains_id("parameters") {
        flags.set("external-parameters", "true").map_err(report)?;
    }
    // Where no flag names a target, `--device` does, if a plugin has a device of that name.
    let device = matches
        .try_get_one::<String>("device")
        .ok()
        .flatten()
        .and_then(|device| device.split("://").next());
    if let Some(device) = device.filter(|device| {
        compiler
            .plugins()
            .iter()
            .any(|plugin| plugin.devices().contains(device))
    }) && !["iree-hal-target-device", "iree-hal-target-backends"]
        .iter()
        .any(|flag| matches.contains_id(flag))
    {
        flags
            .set("iree-hal-target-device", device)
            .map_err(report)?;
    }
    let session = command::session(compiler, flags)?;
    let module = tenon_driver::report_crashes(|| {
        compile::compile_file(&session, source)?
            .to_bytes()
            .map_err(report)
    })?;
    session.close().map_err(report).map(|()| module)
}
