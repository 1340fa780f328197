//! A mutation fuzzer for everything that Tenon reads. `docs/internals/fuzzing.md` is its manual.
//!
//! This process mutates inputs, and a worker process feeds them to the parser, so that a crash or a
//! hang is a finding and not the end. An input that gets a new kind of message is mutated further.

mod campaign;
mod mutate;
mod parsers;
mod worker;

use campaign::Campaign;
use clap::Parser as _;
use parsers::{Outcome, ParserName};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::SystemTime;
use std::{fs, io};
use worker::Worker;

/// Look for inputs that crash or hang a parser
#[derive(clap::Parser)]
struct Options {
    #[arg(long)]
    parser: ParserName,
    /// The seed of the mutations [default: from the clock]
    #[arg(long)]
    seed: Option<u64>,
    /// Stop after this many inputs
    #[arg(long, default_value_t = 1000, conflicts_with = "seconds")]
    cases: u64,
    /// Stop after this long
    #[arg(long)]
    seconds: Option<u64>,
    /// Also start from the files in this folder
    #[arg(long, value_name = "DIR")]
    corpus: Vec<PathBuf>,
    /// Where the inputs that fail are kept
    #[arg(long, default_value = "target/fuzz", value_name = "DIR")]
    keep: PathBuf,
    /// Try these files as they are
    #[arg(long, value_name = "FILE", num_args = 1..)]
    replay: Vec<PathBuf>,
    /// Be the worker
    #[arg(long, hide = true)]
    worker: bool,
}

fn main() -> ExitCode {
    let options = Options::parse();
    let passed = match &options {
        Options { worker: true, .. } => worker::serve(options.parser).map(|()| true),
        Options { replay, .. } if replay.is_empty() => fuzz(&options),
        _ => replay(&options),
    };
    if passed
        .inspect_err(|error| eprintln!("error: {error}"))
        .unwrap_or(false)
    {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}

/// Whether nothing was found.
fn fuzz(options: &Options) -> io::Result<bool> {
    let seed = options.seed.unwrap_or_else(|| {
        SystemTime::UNIX_EPOCH
            .elapsed()
            .unwrap_or_default()
            .as_millis() as u64
    });
    let mut campaign = Campaign::new(options.parser, seed, &options.corpus, &options.keep)?;
    loop {
        let left = match options.seconds {
            Some(seconds) if campaign.elapsed().as_secs() < seconds => u64::MAX,
            Some(_) => 0,
            None => options.cases - campaign.executions(),
        };
        if left == 0 {
            return Ok(campaign.finish());
        }
        campaign.try_batch(left)?;
    }
}

/// Whether each file is accepted or refused.
fn replay(options: &Options) -> io::Result<bool> {
    let inputs = options
        .replay
        .iter()
        .map(fs::read)
        .collect::<io::Result<Vec<_>>>()?;
    let outcomes = Worker::new(options.parser)?.try_all(&inputs)?;
    for (path, outcome) in options.replay.iter().zip(&outcomes) {
        println!("{}: {outcome}", path.display());
    }
    Ok(!outcomes
        .iter()
        .any(|outcome| matches!(outcome, Outcome::Failed(_))))
}
