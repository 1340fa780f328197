//! One run of the fuzzer: the inputs that it starts from, and what it has found.

use crate::parsers::{Outcome, ParserName, files_below};
use crate::worker::Worker;
use fastrand::Rng;
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, io, mem};

/// The inputs that go to the worker at once.
const BATCH: u64 = 64;
/// Larger inputs are slow, and reach nothing more.
const LARGEST_INPUT: usize = 256 << 10;
/// A message that quotes its input is always new, so the growth of the corpus needs an end.
const MOST_DISCOVERIES: usize = 4096;
/// The inputs that are kept of each cause. All crashes with one signal look alike.
const KEPT_OF_A_CAUSE: usize = 20;

pub struct Campaign {
    name: ParserName,
    seed: u64,
    random: Rng,
    worker: Worker,
    samples: Vec<Vec<u8>>,
    /// The first input that got each kind of message.
    discoveries: Vec<Vec<u8>>,
    messages: HashSet<String>,
    /// How often each cause was seen.
    failures: HashMap<String, usize>,
    keep: PathBuf,
    executions: u64,
    accepted: u64,
    start: Instant,
}

impl Campaign {
    pub fn new(name: ParserName, seed: u64, folders: &[PathBuf], keep: &Path) -> io::Result<Self> {
        let mut samples = name.parser().samples()?;
        for folder in folders {
            samples.extend(files_below(folder, &[])?);
        }
        samples.retain(|sample| sample.len() <= LARGEST_INPUT);
        if samples.is_empty() {
            return Err(io::Error::other("there is no sample to start from"));
        }
        Ok(Self {
            name,
            seed,
            random: Rng::with_seed(seed),
            worker: Worker::new(name)?,
            samples,
            discoveries: Vec::new(),
            messages: HashSet::new(),
            failures: HashMap::new(),
            keep: keep.into(),
            executions: 0,
            accepted: 0,
            start: Instant::now(),
        })
    }

    pub fn elapsed(&self) -> Duration {
        self.start.elapsed()
    }

    pub fn executions(&self) -> u64 {
        self.executions
    }

    /// Tries at most `limit` inputs.
    pub fn try_batch(&mut self, limit: u64) -> io::Result<()> {
        let inputs: Vec<_> = (0..limit.min(BATCH)).map(|_| self.next_input()).collect();
        let outcomes = self.worker.try_all(&inputs)?;
        for (input, outcome) in inputs.into_iter().zip(outcomes) {
            self.executions += 1;
            self.accepted += u64::from(matches!(outcome, Outcome::Accepted(_)));
            match outcome {
                Outcome::Failed(cause) => self.keep_failure(&input, &cause)?,
                Outcome::Accepted(message) | Outcome::Refused(message) => {
                    if self.messages.insert(kind_of(&message))
                        && self.discoveries.len() < MOST_DISCOVERIES
                    {
                        self.discoveries.push(input);
                    }
                }
            }
        }
        Ok(())
    }

    /// Prints the totals, and says whether nothing was found.
    pub fn finish(self) -> bool {
        let Self {
            name,
            seed,
            executions,
            accepted,
            worker,
            ..
        } = self;
        // A child's time counts once it has ended.
        drop(worker);
        let (failed, kinds) = (self.failures.values().sum::<usize>(), self.messages.len());
        let (wall, cpu) = (self.start.elapsed().as_secs_f64(), cpu_seconds());
        println!(
            "{name}: {executions} executions, {accepted} accepted, {failed} failed, {kinds} kinds of message; \
             {wall:.0} s, {cpu:.0} s of CPU; seed {seed}"
        );
        failed == 0
    }

    fn next_input(&mut self) -> Vec<u8> {
        let mut pick = || {
            let is_discovery = !self.discoveries.is_empty() && self.random.u8(..4) == 0;
            let pool = if is_discovery {
                &self.discoveries
            } else {
                &self.samples
            };
            &pool[self.random.usize(..pool.len())]
        };
        let (mut input, donor) = (pick().clone(), pick());
        // Most parsers stop at the first mistake, so most inputs get one.
        for _ in 0..[1, 1, 1, 1, 2, 2, 3, 6][self.random.usize(..8)] {
            self.name
                .parser()
                .mutate(&mut input, donor, &mut self.random);
            input.truncate(LARGEST_INPUT);
        }
        input
    }

    fn keep_failure(&mut self, input: &[u8], cause: &str) -> io::Result<()> {
        let seen = self.failures.entry(kind_of(cause)).or_default();
        *seen += 1;
        if *seen <= KEPT_OF_A_CAUSE {
            let path = self
                .keep
                .join(format!("{}-{}-{}", self.name, self.seed, self.executions));
            fs::create_dir_all(&self.keep)?;
            fs::write(&path, input)?;
            println!("{}: {cause}", path.display());
        }
        Ok(())
    }
}

/// The plain words of a message, without the numbers, names and types that it quotes.
fn kind_of(message: &str) -> String {
    let is_plain = |word: &&str| {
        word.trim_end_matches([',', ':', ';'])
            .bytes()
            .all(|byte| byte.is_ascii_alphabetic())
    };
    message
        .split('\'')
        .step_by(2)
        .flat_map(str::split_whitespace)
        .filter(is_plain)
        .take(12)
        .collect()
}

/// Of this process, and of its children that have ended.
fn cpu_seconds() -> f64 {
    let times = [libc::RUSAGE_SELF, libc::RUSAGE_CHILDREN].map(|whose| {
        // SAFETY: all zeros are a valid `rusage`.
        let mut usage: libc::rusage = unsafe { mem::zeroed() };
        // SAFETY: the call only fills `usage`.
        unsafe { libc::getrusage(whose, &mut usage) };
        [usage.ru_utime, usage.ru_stime]
    });
    times
        .as_flattened()
        .iter()
        .map(|time| time.tv_sec as f64 + time.tv_usec as f64 * 1e-6)
        .sum()
}
