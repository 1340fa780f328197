//! Calls that have been started on a device and may still be running.

use crate::{Error, ErrorKind, Result, frame::Frame, free_list::FreeList};
use std::{
    fmt, mem, process,
    sync::{Arc, Mutex, MutexGuard, PoisonError, TryLockError},
};

/// Says when a [`Buffer`](crate::Buffer) is ready. All results of a call have the same one.
///
/// On the CPU a call runs before it returns, so its results are ready at once.
#[derive(Clone, Default)]
pub struct ReadyEvent(Option<Arc<Call>>);

struct Call {
    /// Whoever has the lock for long is waiting.
    progress: Mutex<Progress>,
    /// The one that has started it.
    process: u32,
}

enum Progress {
    Running(Running),
    Ended(Result<()>),
}

pub(crate) struct Running {
    pub function: Arc<str>,
    /// It holds all the memory that the call uses.
    pub frame: Box<Frame>,
    /// Where the frame goes afterwards.
    pub idle_frames: Arc<FreeList<Box<Frame>>>,
}

impl ReadyEvent {
    pub(crate) fn after(call: Running, process: u32) -> Self {
        let progress = Mutex::new(Progress::Running(call));
        Self(Some(Arc::new(Call { progress, process })))
    }

    /// Whether [`Self::wait`] would return at once.
    pub fn is_ready(&self) -> bool {
        let Some(call) = &self.0 else { return true };
        match call.progress.try_lock().as_deref_mut() {
            Ok(Progress::Running(call)) => call.frame.queue.is_finished(),
            Ok(Progress::Ended(_)) => true,
            Err(_) => call.has_forked(),
        }
    }

    /// Waits for the call. It fails if that did, or one whose results that took.
    pub fn wait(&self) -> Result<()> {
        let Some(call) = &self.0 else { return Ok(()) };
        let mut progress = call.progress()?;
        let outcome = match mem::replace(&mut *progress, Progress::Ended(Ok(()))) {
            Progress::Running(call) => call.finish(),
            Progress::Ended(outcome) => outcome,
        };
        *progress = Progress::Ended(outcome.clone());
        outcome
    }

    /// Whether there is no call behind it, so that it can neither wait nor fail.
    pub(crate) fn is_trivial(&self) -> bool {
        self.0.is_none()
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        self.0.as_ref().map(Arc::as_ptr) == other.0.as_ref().map(Arc::as_ptr)
    }
}

impl Call {
    /// A lock that another thread held during a `fork` stays taken in the child.
    fn progress(&self) -> Result<MutexGuard<'_, Progress>> {
        match self.progress.try_lock() {
            Ok(progress) => Ok(progress),
            Err(TryLockError::WouldBlock) if self.has_forked() => Err(Error::new(
                ErrorKind::Unavailable,
                "the buffer's call was started before a fork, and cannot be waited for after it",
            )),
            Err(_) => Ok(self.progress.lock().unwrap_or_else(PoisonError::into_inner)),
        }
    }

    fn has_forked(&self) -> bool {
        process::id() != self.process
    }
}

impl Running {
    fn finish(mut self) -> Result<()> {
        let outcome = self
            .frame
            .queue
            .finish()
            .map_err(|error| error.at(format_args!("@{}", self.function)));
        let outcome = self.frame.wait_for_arguments().and(outcome);
        if outcome.is_ok() {
            self.frame.release();
            self.idle_frames.put(&mut Some(self.frame));
        }
        outcome
    }
}

impl fmt::Debug for ReadyEvent {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("ReadyEvent")
            .field("is_ready", &self.is_ready())
            .finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lock_that_stays_taken_after_a_fork_hangs_nothing() {
        let call = Arc::new(Call {
            progress: Mutex::new(Progress::Ended(Ok(()))),
            process: process::id() + 1,
        });
        let event = ReadyEvent(Some(call.clone()));
        event.wait().unwrap();
        mem::forget(call.progress.lock());
        assert!(event.is_ready());
        assert_eq!(event.wait().unwrap_err().kind(), ErrorKind::Unavailable);
    }
}
