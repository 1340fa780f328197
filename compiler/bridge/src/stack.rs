//! Large stacks. MLIR's parser, verifier, printer and destructors recurse over the nesting of their
//! input, and so do passes. Only the part of a stack that is used takes memory.

use std::ffi::c_void;
use std::panic::{self, AssertUnwindSafe};
use tenon_mlir::sys::MlirContext;
use tenon_plugin::Settings;

unsafe extern "C" {
    fn tenon_bridge_on_large_stack(
        bytes: usize,
        body: unsafe extern "C" fn(*mut c_void),
        data: *mut c_void,
    );
    fn tenon_bridge_create_threads(context: MlirContext, stack_bytes: usize) -> *mut c_void;
    fn tenon_bridge_destroy_threads(threads: *mut c_void);
}

/// The caller's thread works on the whole program, and the others each on one kernel.
const STACK_BYTES: usize = 4 * Settings::STACK_BYTES;

/// Runs `body` on this thread, and on a large stack whatever the size of the thread's own.
pub fn on_large_stack<T>(body: impl FnOnce() -> T) -> T {
    unsafe extern "C" fn call(data: *mut c_void) {
        // SAFETY: `data` is `run` below.
        let run = unsafe { &mut *data.cast::<&mut dyn FnMut()>() };
        run();
    }
    let (mut body, mut outcome) = (Some(body), None);
    // A panic cannot unwind from one stack to another.
    let mut run: &mut dyn FnMut() =
        &mut || outcome = body.take().map(AssertUnwindSafe).map(panic::catch_unwind);
    ffi!(tenon_bridge_on_large_stack(
        STACK_BYTES,
        call,
        (&raw mut run).cast()
    ));
    outcome
        .expect("the bridge calls the body")
        .unwrap_or_else(|panic| panic::resume_unwind(panic))
}

/// The threads of a context, which they must outlive.
pub(crate) struct Threads(*mut c_void);

impl Threads {
    pub fn attach(context: MlirContext) -> Self {
        Self(ffi!(tenon_bridge_create_threads(
            context,
            Settings::STACK_BYTES
        )))
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        ffi!(tenon_bridge_destroy_threads(self.0));
    }
}
