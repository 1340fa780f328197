//! The recordings of the runs that a queue has seen lately.

use crate::Run;
use rustc_hash::FxHashMap;

pub(crate) struct Recordings<R> {
    kept: FxHashMap<Run, Kept<R>>,
    /// The commands in `kept`.
    commands: usize,
    clock: u64,
}

struct Kept<R> {
    recording: Option<R>,
    last_used: u64,
}

impl<R> Default for Recordings<R> {
    fn default() -> Self {
        Self {
            kept: FxHashMap::default(),
            commands: 0,
            clock: 0,
        }
    }
}

impl<R> Recordings<R> {
    /// Room for a loop that generates a few hundred tokens, with a run for each.
    const RUNS: usize = 512;
    const COMMANDS: usize = 1 << 17;

    /// Gives `submit` the place of the run's recording.
    pub(crate) fn with<T>(&mut self, run: &Run, submit: impl FnOnce(&mut Option<R>) -> T) -> T {
        self.clock += 1;
        let kept = match self.kept.get_mut(run) {
            Some(kept) => kept,
            None => {
                self.commands += run.len();
                self.kept.entry(run.clone()).or_insert(Kept {
                    recording: None,
                    last_used: 0,
                })
            }
        };
        kept.last_used = self.clock;
        submit(&mut kept.recording)
    }

    pub(crate) fn is_full(&self) -> bool {
        self.kept.len() >= Self::RUNS || self.commands >= Self::COMMANDS
    }

    /// Drops the half that has gone unused the longest. The stream is idle.
    pub(crate) fn trim(&mut self) {
        let mut times: Vec<_> = self.kept.values().map(|kept| kept.last_used).collect();
        times.sort_unstable();
        self.kept
            .retain(|_, kept| kept.last_used > times[times.len() / 2]);
        self.commands = self.kept.keys().map(Run::len).sum();
    }
}
