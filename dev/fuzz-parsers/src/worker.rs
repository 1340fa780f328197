//! The process that feeds inputs to a parser, under caps on memory and time, and its handle.
//!
//! The two ends share a socket. A batch is a count and that many inputs, each after its length. The
//! answer to each input is a line.

use crate::parsers::{Outcome, ParserName};
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::{net::UnixStream, process::ExitStatusExt};
use std::process::{Child, Command, Stdio};
use std::{env, ptr, thread};
use tempfile::TempDir;

/// An input that takes this much of the processor's time is a hang.
const CPU_SECONDS: i64 = 10;
/// And so is one that waits this long.
const WALL_SECONDS: u32 = 300;
/// As much as the `tenon` command has.
const STACK_BYTES: usize = 256 << 20;
/// The file in the worker's folder that takes its standard error.
const LOG: &str = "worker.log";

/// A worker, which is started again whenever it dies.
pub struct Worker {
    name: ParserName,
    folder: TempDir,
    running: Option<(Child, BufReader<UnixStream>)>,
}

impl Worker {
    pub fn new(name: ParserName) -> io::Result<Self> {
        Ok(Self {
            name,
            folder: tempfile::tempdir()?,
            running: None,
        })
    }

    /// The outcome of each input.
    pub fn try_all(&mut self, inputs: &[Vec<u8>]) -> io::Result<Vec<Outcome>> {
        let mut outcomes = Vec::new();
        while outcomes.len() < inputs.len() {
            let (mut child, mut channel) = self.running.take().map_or_else(|| self.start(), Ok)?;
            let left = &inputs[outcomes.len()..];
            let mut batch = left.len().to_le_bytes().to_vec();
            for input in left {
                batch.extend(input.len().to_le_bytes());
                batch.extend_from_slice(input);
            }
            channel.get_mut().write_all(&batch)?;
            outcomes.extend(
                (&mut channel)
                    .lines()
                    .take(left.len())
                    .map_while(|line| decode(&line.ok()?)),
            );
            if outcomes.len() == inputs.len() {
                self.running = Some((child, channel));
            } else {
                outcomes.push(Outcome::Failed(self.cause_of_death(&mut child)?));
            }
        }
        Ok(outcomes)
    }

    fn start(&self) -> io::Result<(Child, BufReader<UnixStream>)> {
        let (ours, theirs) = UnixStream::pair()?;
        let mut child = Command::new(env::current_exe()?)
            .args(["--worker", "--parser", &self.name.to_string()])
            .current_dir(&self.folder)
            .env_remove("RUST_BACKTRACE")
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .stderr(File::create(self.folder.path().join(LOG))?)
            .spawn()?;
        let mut channel = BufReader::new(ours);
        match channel.skip_until(b'\n')? {
            0 => Err(io::Error::other(format!(
                "the worker did not start: {}",
                self.cause_of_death(&mut child)?
            ))),
            _ => Ok((child, channel)),
        }
    }

    /// How it ended, and its last words.
    fn cause_of_death(&self, child: &mut Child) -> io::Result<String> {
        let status = child.wait()?;
        if matches!(status.signal(), Some(libc::SIGPROF | libc::SIGALRM)) {
            return Ok("it hangs".into());
        }
        let log = fs::read(self.folder.path().join(LOG))?;
        let log = String::from_utf8_lossy(&log);
        let lines: Vec<_> = log
            .lines()
            .filter(|line| !line.is_empty() && !line.starts_with("note:"))
            .collect();
        Ok(format!(
            "{status} {}",
            lines[lines.len().saturating_sub(2)..].join(" ")
        ))
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        if let Some((mut child, channel)) = self.running.take() {
            drop(channel);
            let _ = child.wait();
        }
    }
}

/// The worker's side. It ends when the socket on its standard input closes.
pub fn serve(name: ParserName) -> io::Result<()> {
    let channel = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let nothing = File::open("/dev/null")?;
    // SAFETY: both descriptors are open. An input that names standard input now reads nothing.
    unsafe { libc::dup2(nothing.as_raw_fd(), libc::STDIN_FILENO) };
    for (resource, bytes) in [
        (libc::RLIMIT_DATA, STACK_BYTES + name.parser().memory()),
        (libc::RLIMIT_CORE, 0),
    ] {
        // SAFETY: the call only reads the limit.
        unsafe {
            libc::setrlimit(
                resource,
                &libc::rlimit {
                    rlim_cur: bytes as u64,
                    rlim_max: bytes as u64,
                },
            )
        };
    }
    let thread = thread::Builder::new()
        .stack_size(STACK_BYTES)
        .spawn(move || answer(name, &channel))?;
    thread
        .join()
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

fn answer(name: ParserName, mut channel: &UnixStream) -> io::Result<()> {
    let (read, mut batches) = (name.parser().start()?, BufReader::new(channel));
    channel.write_all(b"ready\n")?;
    while let Ok(count) = read_length(&mut batches) {
        let mut inputs = vec![Vec::new(); count];
        for input in &mut inputs {
            input.resize(read_length(&mut batches)?, 0);
            batches.read_exact(input)?;
        }
        for input in inputs {
            restart_timers();
            channel.write_all(encode(&read(&input)?).as_bytes())?;
        }
    }
    Ok(())
}

fn read_length(channel: &mut impl Read) -> io::Result<usize> {
    let mut bytes = [0; size_of::<usize>()];
    channel
        .read_exact(&mut bytes)
        .map(|()| usize::from_le_bytes(bytes))
}

/// The signal of either timer ends the process.
fn restart_timers() {
    let after = |tv_sec| libc::timeval { tv_sec, tv_usec: 0 };
    let timer = libc::itimerval {
        it_interval: after(0),
        it_value: after(CPU_SECONDS),
    };
    // SAFETY: the calls only read their arguments.
    unsafe {
        libc::setitimer(libc::ITIMER_PROF, &timer, ptr::null_mut());
        libc::alarm(WALL_SECONDS);
    }
}

fn encode(outcome: &Outcome) -> String {
    let (sign, text) = match outcome {
        Outcome::Accepted(text) => ('+', text),
        Outcome::Refused(text) => ('-', text),
        Outcome::Failed(text) => ('!', text),
    };
    format!(
        "{sign}{}\n",
        text.chars()
            .take(300)
            .collect::<String>()
            .replace(char::is_control, " ")
    )
}

fn decode(line: &str) -> Option<Outcome> {
    Some(match line.split_at_checked(1)? {
        ("+", text) => Outcome::Accepted(text.into()),
        ("-", text) => Outcome::Refused(text.into()),
        (_, text) => Outcome::Failed(text.into()),
    })
}
