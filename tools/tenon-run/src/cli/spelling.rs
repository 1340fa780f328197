//! Rewrites the spellings that LLVM's and IREE's tools accept into those that clap does.

use crate::cli::{Failure, expand, flag_file::split_flag};
use clap::{Arg, ArgAction, ArgMatches, Command};
use std::ffi::{OsStr, OsString};

/// Parses a command line, the program's name included.
///
/// Flag files are expanded. A long flag takes one dash or two, a separate value may start with a
/// dash, a switch takes `=true` and `=false`, and of a flag that does not repeat the last value
/// counts.
pub fn parse(
    command: Command,
    arguments: impl IntoIterator<Item = OsString>,
) -> Result<ArgMatches, Failure> {
    let command = command.args_override_self(true);
    let mut arguments = arguments.into_iter();
    let mut normal: Vec<OsString> = arguments.next().into_iter().collect();
    let mut arguments = expand(arguments, |name| flag_takes_value(&command, name))?.into_iter();
    let mut scopes = vec![&command];
    while let Some(argument) = arguments.next() {
        if argument == "--" {
            normal.push(argument);
            normal.extend(arguments);
            break;
        }
        let Some((name, value)) = split_flag(&argument) else {
            scopes.extend(scopes[scopes.len() - 1].find_subcommand(&argument));
            normal.push(argument);
            continue;
        };
        let Some(flag) = scopes.iter().rev().find_map(|scope| find(scope, name)) else {
            normal.push(spell(name, value));
            continue;
        };
        match value {
            None if takes_value(flag) => normal.push(spell(name, arguments.next().as_deref())),
            Some(value) if matches!(flag.get_action(), ArgAction::SetTrue) => {
                let switch = spell(name, None);
                normal.retain(|earlier| *earlier != switch);
                normal.extend(truth(name, value)?.then_some(switch));
            }
            _ => normal.push(spell(name, value)),
        }
    }
    Ok(command.try_get_matches_from(normal)?)
}

fn find<'c>(command: &'c Command, name: &str) -> Option<&'c Arg> {
    command.get_arguments().find(|flag| {
        flag.get_long() == Some(name)
            || flag
                .get_all_aliases()
                .is_some_and(|aliases| aliases.contains(&name))
            || flag
                .get_short()
                .is_some_and(|short| name.chars().eq([short]))
    })
}

fn takes_value(flag: &Arg) -> bool {
    flag.get_action().takes_values()
        && !flag.is_require_equals_set()
        && flag
            .get_num_args()
            .is_none_or(|count| count.min_values() > 0)
}

/// Whether the argument after the flag with this name, of the command or of any subcommand, is its
/// value.
pub fn flag_takes_value(command: &Command, name: &str) -> bool {
    find(command, name).is_some_and(takes_value)
        || command
            .get_subcommands()
            .any(|sub| flag_takes_value(sub, name))
}

fn spell(name: &str, value: Option<&OsStr>) -> OsString {
    let mut flag = OsString::from(format!(
        "{}{name}",
        if name.chars().count() == 1 { "-" } else { "--" }
    ));
    if let Some(value) = value {
        flag.push("=");
        flag.push(value);
    }
    flag
}

fn truth(name: &str, value: &OsStr) -> Result<bool, Failure> {
    match value.to_ascii_lowercase().to_str() {
        Some("true" | "1") => Ok(true),
        Some("false" | "0") => Ok(false),
        _ => Err(Failure::usage(format!(
            "--{name} takes true or false, not '{}'",
            value.display()
        ))),
    }
}
