//! A line on the terminal that says how far a slow compilation is.

use std::io::{self, IsTerminal, Write};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};
use tenon_driver::Phase;

/// A quicker compilation shows nothing.
const DELAY: Duration = Duration::from_secs(1);
const TICK: Duration = Duration::from_millis(100);
const CLEAR_LINE: &str = "\r\x1b[K";

/// Runs `work`, which says when each phase starts. The line is gone when it returns.
pub fn show<T>(name: &str, work: impl FnOnce(&dyn Fn(Phase)) -> T) -> T {
    if !io::stderr().is_terminal() || std::env::var_os("TERM").is_some_and(|term| term == "dumb") {
        return work(&|_| {});
    }
    let name = name.rsplit('/').next().unwrap_or(name);
    let (sender, phases) = mpsc::channel::<Phase>();
    thread::scope(|scope| {
        scope.spawn(move || {
            let (start, mut step, mut shown) = (Instant::now(), "reading".to_owned(), false);
            loop {
                match phases.recv_timeout(TICK) {
                    Ok(phase) => {
                        step = format!("{phase}, {} of {}", phase as usize + 1, Phase::ALL.len())
                    }
                    Err(RecvTimeoutError::Timeout) => {}
                    Err(RecvTimeoutError::Disconnected) => break,
                }
                if start.elapsed() > DELAY {
                    shown = true;
                    let seconds = start.elapsed().as_secs_f32();
                    let _ = write!(
                        io::stderr(),
                        "{CLEAR_LINE}Compiling {name}: {step} ({seconds:.1} s)"
                    );
                }
            }
            if shown {
                let _ = write!(io::stderr(), "{CLEAR_LINE}");
            }
        });
        let tell = move |phase| sender.send(phase).unwrap_or_default();
        work(&tell)
    })
}
