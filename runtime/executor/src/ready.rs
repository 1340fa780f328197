//! Calls that have been started on a device and may still be running.

use crate::{Result, frame::Frame, free_list::FreeList};
use std::{
    fmt, mem,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

/// Says when a [`Buffer`](crate::Buffer) is ready. All results of a call have the same one.
///
/// On the CPU a call runs before it returns, so its results are ready at once.
#[derive(Clone, Default)]
pub struct ReadyEvent(Option<Arc<Mutex<Progress>>>);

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
    pub(crate) fn after(call: Running) -> Self {
        Self(Some(Arc::new(Mutex::new(Progress::Running(call)))))
    }

    /// Whether [`Self::wait`] would return at once.
    pub fn is_ready(&self) -> bool {
        let Some(progress) = &self.0 else { return true };
        // Whoever has the lock for long is waiting.
        match progress.try_lock().as_deref_mut() {
            Ok(Progress::Running(call)) => call.frame.queue.is_finished(),
            Ok(Progress::Ended(_)) => true,
            Err(_) => false,
        }
    }

    /// Waits for the call. It fails if that did, or one whose results that took.
    pub fn wait(&self) -> Result<()> {
        let Some(mut progress) = self.progress() else {
            return Ok(());
        };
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

    fn progress(&self) -> Option<MutexGuard<'_, Progress>> {
        Some(
            self.0
                .as_ref()?
                .lock()
                .unwrap_or_else(PoisonError::into_inner),
        )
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
