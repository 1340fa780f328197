//! `tenon plugins`.

use clap::{ArgMatches, Args};
use std::io::{self, Write};
use tenon_cli::Failure;
use tenon_driver::{Compiler, PluginInfo, Policy};

/// List the plugins, or start a new one
#[derive(Args)]
pub struct PluginsFlags {}

pub fn plugins(compiler: &'static Compiler, _: &ArgMatches) -> Result<(), Failure> {
    let mut plugins = compiler.plugins().to_vec();
    plugins.sort_by_key(|plugin| plugin.id());
    let list = plugins.into_iter().map(describe).collect::<Vec<_>>().join("\n");
    let text = if list.is_empty() { "No plugins are built in or loaded.\n" } else { &list };
    io::stdout().write_all(text.as_bytes()).map_err(|error| Failure::writing("standard output", error))
}

fn describe(plugin: &PluginInfo) -> String {
    let policy = match plugin.policy() {
        Policy::Default => "on by default".to_owned(),
        Policy::Explicit => format!("on with --iree-plugin={}", plugin.id()),
    };
    let flags: Vec<_> = plugin.flags().iter().map(|flag| format!("--{}", flag.name)).collect();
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
    let lines: String = lines.map(|(kind, names)| format!("  {kind:13} {}\n", names.join(", "))).collect();
    format!("{} {} ({}; {policy})\n{lines}", plugin.id(), plugin.version(), plugin.origin())
}
