//! Calls that the caller may give up.

use crate::{
    Activity, Argument, Buffer, Error, ErrorKind, Function, Result, Tensor, TensorView,
    frame::Observer,
};
use std::cell::Cell;
use tenon_hal::Queue;

impl Function {
    /// As [`Self::call`], but fails with [`ErrorKind::Interrupted`] once `should_stop` gives true.
    ///
    /// It is asked on this thread: after each kernel, on each trip of a loop, and every few
    /// thousand trips of a loop that is one kernel of the `llvm-cpu` backend. So it should be
    /// quick. If it panics there, the process aborts.
    pub fn call_interruptible(
        &self,
        arguments: &[TensorView],
        should_stop: &dyn Fn() -> bool,
    ) -> Result<Vec<Tensor>> {
        asking(should_stop, || {
            self.call_observed(arguments, &mut Watch(self), |_| {})
        })
    }

    /// As [`Self::execute`], and asks `should_stop` as [`Self::call_interruptible`] does.
    pub fn execute_interruptible(
        &self,
        arguments: &[Argument],
        should_stop: &dyn Fn() -> bool,
    ) -> Result<Vec<Buffer>> {
        asking(should_stop, || {
            self.execute_observed(arguments, &mut Watch(self))
        })
    }
}

fn asking<T>(should_stop: &dyn Fn() -> bool, call: impl FnOnce() -> T) -> T {
    // A kernel that was told to stop has left its results unfinished, so the answer must not change
    // again.
    let stopped = Cell::new(false);
    let question = || {
        stopped.set(stopped.get() || should_stop());
        stopped.get()
    };
    tenon_hal::asking(&question, call)
}

struct Watch<'a>(&'a Function);

impl Observer for Watch<'_> {
    fn step_done(&mut self, _: &mut dyn Queue, _: impl FnOnce() -> Activity) -> Result<()> {
        self.jumped()
    }

    fn jumped(&mut self) -> Result<()> {
        if !tenon_hal::should_stop() {
            return Ok(());
        }
        Err(Error::new(
            ErrorKind::Interrupted,
            format_args!("@{}: the call was interrupted", self.0.signature().name),
        ))
    }
}
