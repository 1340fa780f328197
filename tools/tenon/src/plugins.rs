//! `tenon plugins`.

use crate::authoring;
use clap::{ArgMatches, Args, FromArgMatches, Subcommand};
use std::io::{self, Write};
use std::path::PathBuf;
use tenon_driver::{Compiler, PluginInfo, Policy};
use tenon_run::cli::Failure;

/// List the plugins, or start a new one
#[derive(Args)]
pub struct PluginsFlags {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Subcommand)]
enum Action {
    /// Write a crate for a new plugin, which builds as it is
    New {
        /// A new or empty folder; its name becomes the plugin's id
        #[arg(value_name = "DIR")]
        folder: PathBuf,

        /// A checkout of Tenon to depend on [default: the one that this program lies in, or else a
        /// copy of the API]
        #[arg(long, value_name = "DIR")]
        source: Option<PathBuf>,
    },
    /// Print the flags that compile and link a plugin in C
    CFlags,
}

pub fn plugins(compiler: &'static Compiler, matches: &ArgMatches) -> Result<(), Failure> {
    let text = match PluginsFlags::from_arg_matches(matches)?.action {
        None => list(compiler),
        Some(Action::New { folder, source }) => authoring::new_crate(&folder, source.as_deref())?,
        Some(Action::CFlags) => authoring::c_flags()?,
    };
    io::stdout()
        .write_all(text.as_bytes())
        .map_err(|error| Failure::writing("standard output", error))
}

fn list(compiler: &Compiler) -> String {
    let mut plugins = compiler.plugins().to_vec();
    if plugins.is_empty() {
        return "No plugins are built in or loaded.\n".into();
    }
    plugins.sort_by_key(|plugin| plugin.id());
    plugins
        .into_iter()
        .map(describe)
        .collect::<Vec<_>>()
        .join("\n")
}

fn describe(plugin: &PluginInfo) -> String {
    let policy = match plugin.policy() {
        Policy::Default => "on by default".to_owned(),
        _ => format!("on with --iree-plugin={}", plugin.id()),
    };
    let flags: Vec<_> = plugin
        .flags()
        .iter()
        .map(|flag| format!("--{}", flag.name))
        .collect();
    let provided = [
        ("input types", plugin.input_types()),
        ("dialects", plugin.dialects()),
        ("custom calls", plugin.custom_calls()),
        ("devices", plugin.devices()),
        ("backends", plugin.backends()),
        ("passes", plugin.passes().map(|pass| pass.0).collect()),
        ("flags", flags.iter().map(String::as_str).collect()),
    ];
    let lines = provided.into_iter().filter(|(_, names)| !names.is_empty());
    let lines: String = lines
        .map(|(kind, names)| format!("  {kind:13} {}\n", names.join(", ")))
        .collect();
    format!(
        "{} {} ({}; {policy})\n{lines}",
        plugin.id(),
        plugin.version(),
        plugin.origin()
    )
}
