//! A GPU's driver does not survive a `fork`: its threads are gone, and the child would wait for
//! them for ever.

use std::{
    process,
    sync::atomic::{AtomicU32, Ordering::Relaxed},
};
use tenon_hal::{Error, ErrorKind, Result};

/// The process that has used a GPU's library, or zero.
static USER: AtomicU32 = AtomicU32::new(0);

/// Whether this process is a child of one that has used a GPU. It then frees none of the library's
/// objects.
pub fn has_forked() -> bool {
    ![0, process::id()].contains(&USER.load(Relaxed))
}

/// Comes before each use of a GPU's library, and refuses one after a `fork`.
pub fn check_process() -> Result<()> {
    let this_process = process::id();
    if USER.load(Relaxed) == this_process
        || USER
            .compare_exchange(0, this_process, Relaxed, Relaxed)
            .err()
            .is_none_or(|user| user == this_process)
    {
        return Ok(());
    }
    let why = "a GPU cannot be used after a fork from a process that has used one: start the process afresh, as the \
               method 'spawn' of Python's multiprocessing does";
    Err(Error::new(ErrorKind::Unavailable, why))
}
