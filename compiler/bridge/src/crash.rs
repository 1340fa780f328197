//! Ending with a message when C++ code crashes or aborts, where a panic cannot be caught.

use crate::pass::current_pass;
use std::ffi::c_int;

const FATAL: [c_int; 6] = [
    libc::SIGABRT,
    libc::SIGBUS,
    libc::SIGFPE,
    libc::SIGILL,
    libc::SIGSEGV,
    libc::SIGTRAP,
];

/// While `body` runs, a fatal signal says that it is a bug, names the running pass, and exits with
/// 101 as a panic does.
///
/// This takes over signals for the whole process, so it is for a tool's `main` and not for a
/// library.
pub fn report_crashes<T>(body: impl FnOnce() -> T) -> T {
    // SAFETY: all zeros are a valid `sigaction`.
    let mut handler: libc::sigaction = unsafe { std::mem::zeroed() };
    handler.sa_sigaction = report as extern "C" fn(c_int) as usize;
    handler.sa_flags = libc::SA_ONSTACK;
    let earlier = FATAL.map(|signal| (signal, replace(signal, handler)));
    let result = body();
    for (signal, action) in earlier {
        replace(signal, action);
    }
    result
}

fn replace(signal: c_int, action: libc::sigaction) -> libc::sigaction {
    let mut earlier = action;
    // SAFETY: the action is `report`, which calls only what a handler may, or one that was
    // installed before.
    unsafe { libc::sigaction(signal, &action, &mut earlier) };
    earlier
}

extern "C" fn report(signal: c_int) {
    let what = if signal == libc::SIGABRT {
        "error: the compiler aborted"
    } else {
        "error: the compiler crashed"
    };
    let [open, name, close] = current_pass().map_or([""; 3], |name| [" in the pass '", name, "'"]);
    let note =
        "\nnote: this is a bug in Tenon or in a plugin, not in your program; please report it\n";
    // SAFETY: both functions are safe in a signal handler, and the strings are live.
    unsafe {
        for part in [what, open, name, close, note] {
            libc::write(libc::STDERR_FILENO, part.as_ptr().cast(), part.len());
        }
        libc::_exit(101);
    }
}
