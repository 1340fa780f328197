//! The `completions` subcommand.

use crate::cli::Failure;
use clap::{Args, Command};
use clap_complete::Shell;
use std::io::{self, Write};

/// Print a script that completes this command in a shell
#[derive(Args, Debug)]
#[command(after_help = "In bash, for example: source <(tenon completions bash)")]
pub struct CompletionsFlags {
    shell: Shell,
}

impl CompletionsFlags {
    /// Writes the script for `command` to standard output.
    pub fn print(&self, mut command: Command) -> Result<(), Failure> {
        // The generator panics if it cannot write.
        let (name, mut script) = (command.get_name().to_owned(), Vec::new());
        clap_complete::generate(self.shell, &mut command, &name, &mut script);
        // Its script for bash spells a hyphen in the name in two ways, and then finds no
        // subcommand.
        let script = String::from_utf8_lossy(&script)
            .replace(&name.replace('-', "__subcmd__"), &name.replace('-', "__"));
        io::stdout()
            .write_all(script.as_bytes())
            .map_err(|error| Failure::writing("standard output", error))
    }
}
