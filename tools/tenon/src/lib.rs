//! The `tenon` command as a library, so that another crate can make one with more plugins linked
//! in:
//!
//! ```no_run
//! # mod my_plugin { pub const LIBRARY: tenon::Library = tenon::BUILT_IN[0]; }
//! fn main() -> std::process::ExitCode {
//!     tenon::main(&[tenon::BUILT_IN, &[my_plugin::LIBRARY]].concat())
//! }
//! ```
//!
//! # Stability
//!
//! The names that the manual shows stay, as `docs/compatibility.md` promises. Any other public item
//! may change in a later release.

mod api_source;
mod authoring;
mod command;
mod compile;
#[cfg(test)]
mod flag_list;
mod logging;
mod opt;
mod plugins;
mod progress;
mod run;
mod startup;

pub use tenon_driver::Library;

use clap::FromArgMatches;
use std::env;
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;
use tenon_driver::{Error, ErrorKind, report_crashes};
use tenon_run::cli::{CompletionsFlags, Failure};

/// The plugins that Cargo's features chose.
pub const BUILT_IN: &[Library] = &[
    #[cfg(feature = "hal_target_local")]
    tenon_hal_target_local::LIBRARY,
    #[cfg(feature = "hal_target_llvm_cpu")]
    tenon_hal_target_llvm_cpu::LIBRARY,
    #[cfg(feature = "hal_target_vulkan_spirv")]
    tenon_hal_target_vulkan_spirv::LIBRARY,
    #[cfg(feature = "hal_target_cuda")]
    tenon_hal_target_cuda::LIBRARY,
    #[cfg(feature = "hal_target_gpu")]
    tenon_hal_target_gpu::LIBRARY,
    #[cfg(feature = "input_onnx")]
    tenon_input_onnx::LIBRARY,
    #[cfg(feature = "input_stablehlo")]
    tenon_input_stablehlo::LIBRARY,
    #[cfg(feature = "input_tosa")]
    tenon_input_tosa::LIBRARY,
];

/// Called through a link with one of these names, the command acts as that subcommand.
const LINK_NAMES: [(&str, &str); 4] = [
    ("iree-compile", "compile"),
    ("iree-opt", "opt"),
    ("iree-run-module", "run"),
    ("iree-benchmark-module", "bench"),
];

/// Runs the command on this process's arguments, with these plugins.
pub fn main(libraries: &[Library]) -> ExitCode {
    main_with_arguments(libraries, env::args_os().collect())
}

/// The same on other arguments, of which the first is the program's name.
pub fn main_with_arguments(libraries: &[Library], arguments: Vec<OsString>) -> ExitCode {
    match tenon_plugin::catch_panic(|| dispatch(libraries, arguments)) {
        Ok(Ok(())) => ExitCode::SUCCESS,
        Ok(Err(failure)) => failure.report(),
        Err(panic) => {
            say(format_args!(
                "error: Tenon panicked: {panic}\nnote: this is a bug in Tenon; please report it"
            ));
            ExitCode::from(101)
        }
    }
}

fn dispatch(libraries: &[Library], mut arguments: Vec<OsString>) -> Result<(), Failure> {
    let name = arguments
        .first()
        .and_then(|path| Path::new(path).file_name());
    let link = LINK_NAMES
        .into_iter()
        .find(|(link, _)| name.is_some_and(|name| name == *link));
    arguments.splice(
        ..arguments.len().min(1),
        ["tenon"]
            .into_iter()
            .chain(link.map(|link| link.1))
            .map(OsString::from),
    );

    logging::start()?;
    let compiler = startup::start(libraries, &arguments)?;
    let command = command::command(compiler.flag_infos(), compiler.passes());
    // The subcommand may itself come from a flag file.
    let start =
        tenon_run::cli::expand(arguments.iter().take(2).cloned(), |_| false).unwrap_or_default();
    let is_opt = start.get(1).is_some_and(|subcommand| subcommand == "opt");
    let passes = if is_opt {
        opt::take_passes(compiler, &command, &mut arguments)?
    } else {
        Vec::new()
    };
    match tenon_run::cli::parse(command.clone(), arguments)?.subcommand() {
        Some(("compile", matches)) => {
            report_crashes(|| compile::compile(compiler, matches, link.is_some()))
        }
        Some(("opt", matches)) => report_crashes(|| opt::opt(compiler, matches, &passes)),
        Some(("plugins", matches)) => plugins::plugins(compiler, matches),
        Some(("completions", matches)) => {
            CompletionsFlags::from_arg_matches(matches)?.print(command)
        }
        Some((name, matches)) => run::run(compiler, name, matches),
        None => unreachable!("clap requires a subcommand"),
    }
}

/// Writes a line to standard error. With that closed, there is nowhere left to complain.
fn say(line: impl std::fmt::Display) {
    let _ = writeln!(io::stderr(), "{line}");
}

/// Prints the compiler's diagnostics.
fn report(error: Error) -> Failure {
    say(&error);
    Failure::silent(if error.kind() == ErrorKind::Bug {
        101
    } else {
        1
    })
}
