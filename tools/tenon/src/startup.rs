//! Starting the compiler before the command line is parsed, so that a loaded plugin can add flags
//! to it.

use crate::command::command;
use crate::{Library, report, say};
use std::ffi::OsString;
use tenon_driver::{Compiler, Setup, core_flags};
use tenon_run::cli::{Failure, flag_takes_value, split_flag};

pub fn start(libraries: &[Library], arguments: &[OsString]) -> Result<&'static Compiler, Failure> {
    let command = command(&core_flags(), []);
    let subcommands = command
        .get_subcommands()
        .flat_map(|subcommand| subcommand.get_arguments());
    let reserved = subcommands
        .flat_map(|flag| flag.get_long().into_iter().chain([flag.get_id().as_str()]))
        .chain(["flagfile", "help", "version", "o", "h", "V"]);
    let mut setup = Setup::new()
        .read_environment(true)
        .default_device("local")
        .reserve_flags(reserved);
    setup = libraries.iter().copied().fold(setup, Setup::link);

    // A flag file that cannot be read is reported by the real parse, which knows the plugins' flags
    // too.
    let expanded = tenon_run::cli::expand(arguments.iter().cloned(), |name| {
        flag_takes_value(&command, name)
    });
    let expanded = expanded.unwrap_or_else(|_| arguments.to_vec());
    let mut rest = expanded.iter().skip(1);
    while let Some(argument) = rest.next().filter(|argument| *argument != "--") {
        let Some((name, value)) =
            split_flag(argument).filter(|(name, _)| flag_takes_value(&command, name))
        else {
            continue;
        };
        let value = value
            .or_else(|| rest.next().map(OsString::as_os_str))
            .unwrap_or_default();
        setup = match name {
            "iree-load-plugin" => setup.load(value),
            "load-pass-plugin" => setup.load_pass_plugin(value),
            "load-dialect-plugin" => setup.load_dialect_plugin(value),
            _ => setup,
        };
    }

    let compiler = setup.start().map_err(report)?;
    compiler.warnings().iter().for_each(say);
    Ok(compiler)
}
