//! Whether a call lets go of the interpreter.
//!
//! While another thread waits for the GIL, letting go of it wakes that thread, which takes longer
//! than a brief call does. Two threads would then make fewer calls than one. So a function whose
//! last call was brief keeps the GIL, as NumPy does for small arrays.

use crate::signals;
use pyo3::prelude::*;
use std::{
    cell::Cell,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::{Duration, Instant},
};
use tenon_runtime::{Function, Result};

/// About what it costs to hand the GIL to a sleeping thread and to get it back.
const BRIEF: Duration = Duration::from_micros(20);
/// A loop may make a call long after all. It then lets other threads run as often as Python does.
const SWITCH_INTERVAL: Duration = Duration::from_millis(5);

/// What the calls of one function have shown.
pub struct Pace {
    /// One call says nothing of the next if sizes are dynamic, or if it may wait for a device.
    is_steady: bool,
    was_brief: AtomicBool,
}

impl Pace {
    pub fn of(function: &Function) -> Self {
        let mut sizes = function
            .signature()
            .arguments
            .iter()
            .flat_map(|it| &it.shape);
        Self {
            is_steady: function.device().shares_host_memory() && sizes.all(Option::is_some),
            was_brief: AtomicBool::new(false),
        }
    }

    /// Makes a call that Ctrl-C can end.
    #[inline]
    pub fn call<T: Send>(
        &self,
        py: Python,
        call: impl Send + FnOnce(&dyn Fn() -> bool) -> Result<T>,
    ) -> PyResult<T> {
        if !self.was_brief.load(Relaxed) {
            return py.detach(|| self.timed(Instant::now(), || signals::watch(call)));
        }
        let start = Instant::now();
        let last_switch = Cell::new(start);
        let switch_threads = || {
            if last_switch.get().elapsed() > SWITCH_INTERVAL {
                py.detach(|| {});
                last_switch.set(Instant::now());
            }
        };
        self.timed(start, || {
            signals::watch(|should_stop| {
                call(&|| {
                    switch_threads();
                    should_stop()
                })
            })
        })
    }

    #[inline]
    fn timed<T>(&self, start: Instant, call: impl FnOnce() -> T) -> T {
        let outcome = call();
        self.was_brief
            .store(self.is_steady && start.elapsed() < BRIEF, Relaxed);
        outcome
    }
}
