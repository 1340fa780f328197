//! The compiler's log of its decisions, which `TENON_LOG` sends to standard error.

use std::{env, io};
use tenon_run::cli::Failure;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

const VARIABLE: &str = "TENON_LOG";

/// Starts the log, if the environment asks for it.
pub fn start() -> Result<(), Failure> {
    let Some(setting) = env::var_os(VARIABLE).filter(|setting| !setting.is_empty()) else {
        return Ok(());
    };
    let setting = setting.to_string_lossy();
    let filter: Targets = setting.parse().map_err(|error| {
        Failure::usage(format!(
            "{VARIABLE} takes LEVEL or MODULE=LEVEL, not '{setting}': {error}"
        ))
    })?;
    let lines = tracing_subscriber::fmt::layer()
        .without_time()
        .with_writer(io::stderr);
    // A program that calls this crate may have a subscriber of its own, which then stays.
    tracing_subscriber::registry()
        .with(lines)
        .with(filter)
        .try_init()
        .ok();
    Ok(())
}
