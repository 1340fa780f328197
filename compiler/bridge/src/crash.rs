//! Ending with a message when C++ code crashes or aborts, where a panic cannot be caught.

use crate::pass::current_pass;
use std::ffi::c_int;

/// Makes a fatal signal say that it is a bug, name the running pass, and exit with 101 as a panic does.
///
/// This takes over signals for the whole process, so it is for a tool's `main` and not for a library.
pub fn report_crashes() {
    for signal in [libc::SIGABRT, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGSEGV, libc::SIGTRAP] {
        // SAFETY: all zeros are a valid `sigaction`, and the handler calls only what a handler may.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            action.sa_sigaction = report as extern "C" fn(c_int) as usize;
            action.sa_flags = libc::SA_ONSTACK;
            libc::sigaction(signal, &action, std::ptr::null_mut());
        }
    }
}

extern "C" fn report(signal: c_int) {
    let what = if signal == libc::SIGABRT { "error: the compiler aborted" } else { "error: the compiler crashed" };
    let [open, name, close] = current_pass().map_or([""; 3], |name| [" in the pass '", name, "'"]);
    let note = "\nnote: this is a bug in Tenon or in a plugin, not in your program; please report it\n";
    // SAFETY: both functions are safe in a signal handler, and the strings are live.
    unsafe {
        for part in [what, open, name, close, note] {
            libc::write(libc::STDERR_FILENO, part.as_ptr().cast(), part.len());
        }
        libc::_exit(101);
    }
}
