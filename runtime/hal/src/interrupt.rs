//! Lets code that runs on the caller's thread, such as a kernel with a loop, ask whether the call
//! is still wanted.

use std::{cell::Cell, ptr::NonNull};

thread_local! {
    static QUESTION: Cell<Option<NonNull<dyn Fn() -> bool>>> = const { Cell::new(None) };
}

/// Puts back what was asked before.
struct Restore(Option<NonNull<dyn Fn() -> bool>>);

impl Drop for Restore {
    #[inline]
    fn drop(&mut self) {
        QUESTION.set(self.0);
    }
}

/// Whether the call that this thread is making has been given up. If so, its results are dropped,
/// so whoever asks may leave them unfinished.
pub fn should_stop() -> bool {
    // A call that the question itself makes is not asked about.
    let taken = Restore(QUESTION.take());
    // SAFETY: `asking` keeps the question alive for as long as it is set.
    taken
        .0
        .is_some_and(|question| unsafe { question.as_ref()() })
}

/// Runs `work`, during which `question` answers [`should_stop`]. It is for the executor.
#[doc(hidden)]
#[inline]
pub fn asking<T>(question: &dyn Fn() -> bool, work: impl FnOnce() -> T) -> T {
    // SAFETY: only the lifetime changes, and the question is taken back before this returns or
    // unwinds.
    let question =
        unsafe { std::mem::transmute::<&dyn Fn() -> bool, &'static dyn Fn() -> bool>(question) };
    let _before = Restore(QUESTION.replace(Some(question.into())));
    work()
}
