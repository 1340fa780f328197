//! Learns whether a function's short kernels are worth sharing out.
//!
//! Cores that have no cache in common, as on different dies or sockets, pass data so slowly that a
//! chain of short kernels can take twice as long on two threads as on one. No kernel shows that by
//! itself, since it pays for where the one before left its data. And the system may move threads at
//! any time. So now and then a few whole calls are timed in each way, and the faster way is kept.
//! No result depends on it.

#[cfg(test)]
mod tests;

use std::{
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    mem,
    ops::Range,
    time::{Duration, Instant},
};

/// A kernel that takes longer on one thread is always shared out.
pub(crate) const SHORT: Duration = Duration::from_micros(250);
/// The calls before the first trial, and the fewest between two.
const LEAST_WAIT: u32 = 24;
/// Trials are so far apart that they cost one part in this many.
const WAIT_PER_LOSS: f64 = 300.0;
/// Each way gets so many calls, and so much time. The first move the data and wake the workers.
const TRIAL_CALLS: u32 = 3;
const TRIAL_TIME: Duration = Duration::from_micros(500);
/// Working alone must take at most this share of the time, or noise would decide.
const MARGIN: f64 = 0.95;
/// A trial of working alone ends, even within a call, when that has taken this many times as long.
const HOPELESS: f64 = 1.5;

/// Who runs short kernels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Way {
    #[default]
    Shared,
    Alone,
}

/// How the next call is to run.
struct Advice {
    way: Way,
    /// Whether to [record](Sharing::record) its time.
    is_timed: bool,
    /// After this long it goes on shared.
    patience: Option<Duration>,
}

/// A call that is under way, or the last one.
#[derive(Default)]
pub(crate) struct Call {
    way: Way,
    dispatches: u64,
    /// If it is timed: when it began, and when its queue last finished.
    span: Option<Range<Instant>>,
    patience: Option<Duration>,
}

/// What has been learnt about calls with the latest sizes.
#[derive(Default)]
pub(crate) struct Sharing {
    /// Their hash, since a steady call allocates nothing.
    sizes: u64,
    way: Way,
    /// The calls since the sizes changed or a trial ended.
    calls: u32,
    /// The calls that the last trial's loss adds to the wait for the next.
    extra_wait: u32,
    trial: Option<Trial>,
}

/// The present way is timed first, and then the other.
#[derive(Default)]
struct Trial {
    present: Sample,
    other: Sample,
    /// Those of its first call.
    dispatches: Option<u64>,
}

#[derive(Clone, Copy, Default)]
struct Sample {
    calls: u32,
    total: Duration,
    best: Duration,
}

impl Call {
    /// Counts a dispatch.
    #[inline]
    pub(crate) fn count(&mut self) {
        self.dispatches += 1;
    }

    /// Whether the caller is to run the next short kernel alone.
    #[inline]
    pub(crate) fn is_alone(&mut self) -> bool {
        if let (Some(span), Some(patience)) = (&self.span, self.patience)
            && span.start.elapsed() > patience
        {
            (self.way, self.patience) = (Way::Shared, None);
        }
        self.way == Way::Alone
    }

    /// Notes that all its commands so far are done.
    #[inline]
    pub(crate) fn finish(&mut self) {
        if let Some(span) = &mut self.span {
            span.end = Instant::now();
        }
    }
}

impl Sharing {
    /// Learns from the call that has ended, and makes it the next, whose arguments have these
    /// dynamic sizes.
    pub(crate) fn next_call(&mut self, call: &mut Call, sizes: &[i64]) {
        if let Some(span) = &call.span {
            self.record(span.end - span.start, call.dispatches);
        }
        let advice = self.advise(sizes);
        *call = Call {
            way: advice.way,
            dispatches: 0,
            span: advice.is_timed.then(Instant::now).map(|now| now..now),
            patience: advice.patience,
        };
    }

    fn advise(&mut self, sizes: &[i64]) -> Advice {
        let sizes = BuildHasherDefault::<DefaultHasher>::new().hash_one(sizes);
        if mem::replace(&mut self.sizes, sizes) != sizes {
            self.settle(Way::Shared);
        }
        self.calls = self.calls.saturating_add(1);
        if self.calls > LEAST_WAIT.max(self.extra_wait) {
            self.trial.get_or_insert_default();
        }
        match &self.trial {
            Some(Trial { present, .. }) if present.is_complete() => Advice {
                way: self.way.other(),
                is_timed: true,
                patience: (self.way == Way::Shared).then(|| present.best.mul_f64(HOPELESS)),
            },
            trial => Advice {
                way: self.way,
                is_timed: trial.is_some(),
                patience: None,
            },
        }
    }

    /// Takes the time of the call that was last advised, and how many kernels it ran.
    fn record(&mut self, time: Duration, dispatches: u64) {
        let Some(trial) = &mut self.trial else {
            return;
        };
        // Calls whose loops ran for different lengths cannot be compared.
        if *trial.dispatches.get_or_insert(dispatches) != dispatches {
            return self.settle(Way::Shared);
        }
        let Trial { present, other, .. } = trial;
        if !present.is_complete() {
            return present.add(time);
        }
        other.add(time);
        let is_hopeless = self.way == Way::Shared && time > present.best.mul_f64(HOPELESS);
        if !(other.is_complete() || is_hopeless) {
            return;
        }
        let (shared, alone) = match self.way {
            Way::Shared => (*present, *other),
            Way::Alone => (*other, *present),
        };
        let (way, winner, loser) = if alone.best < shared.best.mul_f64(MARGIN) {
            (Way::Alone, alone, shared)
        } else {
            (Way::Shared, shared, alone)
        };
        let lost_calls = (loser.best.div_duration_f64(winner.best) - 1.0) * f64::from(loser.calls);
        // A change may be an accident, so it is soon tried again.
        self.extra_wait = if way == self.way {
            (lost_calls * WAIT_PER_LOSS) as u32
        } else {
            0
        };
        self.settle(way);
    }

    /// Keeps to `way` until the next trial.
    fn settle(&mut self, way: Way) {
        (self.way, self.calls, self.trial) = (way, 0, None);
    }
}

impl Way {
    fn other(self) -> Self {
        match self {
            Self::Shared => Self::Alone,
            Self::Alone => Self::Shared,
        }
    }
}

impl Sample {
    fn add(&mut self, time: Duration) {
        if self.calls == 0 || time < self.best {
            self.best = time;
        }
        (self.calls, self.total) = (self.calls + 1, self.total + time);
    }

    fn is_complete(&self) -> bool {
        self.calls >= TRIAL_CALLS && self.total >= TRIAL_TIME
    }
}
