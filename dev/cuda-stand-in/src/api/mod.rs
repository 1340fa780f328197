//! The driver API: its state, and the checks that every function makes.
//!
//! Each function asks of its pointers what `cuda.h` says of them, and that is what makes its
//! `unsafe` blocks sound.

mod context;
mod objects;
mod streams;
mod work;

use crate::memory::Global;
use crate::ptx::{Kernel, Launch};
use crate::settings::Settings;
use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::c_char;
use std::sync::{Arc, LazyLock, Mutex};

/// A `CUresult`.
type Code = i32;
type Outcome = Result<(), Code>;

/// Any of the API's opaque pointers. That of a context is its device's number plus one.
type Handle = usize;

const OUT_OF_MEMORY: Code = 2;
const NO_DEVICE: Code = 100;
const INVALID_DEVICE: Code = 101;
const INVALID_PTX: Code = 218;
const NOT_FOUND: Code = 500;

static STATE: LazyLock<Mutex<State>> = LazyLock::new(|| {
    let settings = Settings::from_environment();
    let contexts = (0..settings.devices).map(|_| Context::default()).collect();
    Mutex::new(State {
        settings,
        contexts,
        is_initialized: false,
        failing_calls: 0,
        last_handle: 1 << 20,
    })
});

thread_local! {
    /// The stack of current contexts.
    static CURRENT: RefCell<Vec<Handle>> = const { RefCell::new(Vec::new()) };
}

struct State {
    settings: Settings,
    contexts: Vec<Context>,
    is_initialized: bool,
    /// The calls so far of the function that is set to fail.
    failing_calls: usize,
    last_handle: Handle,
}

/// A device's primary context, and all that was made in it.
#[derive(Default)]
struct Context {
    retained: usize,
    /// After a kernel has failed, so does every call.
    fault: Option<Code>,
    global: Global,
    used_bytes: usize,
    /// Page-locked memory: the device's address for each pointer of the host.
    mapped: HashMap<usize, u64>,
    /// The functions of each module.
    modules: HashMap<Handle, Vec<Handle>>,
    functions: HashMap<Handle, Function>,
    streams: HashMap<Handle, streams::Stream>,
    events: HashMap<Handle, Option<streams::Point>>,
    graphs: HashMap<Handle, Vec<Node>>,
    /// The launches of each executable graph, in an order that its edges allow.
    executables: HashMap<Handle, Vec<Launch>>,
}

struct Function {
    kernel: Arc<Kernel>,
    dynamic_shared_limit: usize,
}

struct Node {
    handle: Handle,
    needs: Vec<Handle>,
    launch: Launch,
}

/// Stops the process, since an error code could be dropped unseen.
pub fn broken(rule: impl std::fmt::Display) -> ! {
    eprintln!("the stand-in for libcuda: {rule}");
    std::process::abort()
}

#[track_caller]
fn require(holds: bool, rule: &str) {
    if !holds {
        broken(rule);
    }
}

/// The object that a handle names.
fn live<T>(object: Option<T>, kind: &str) -> T {
    object.unwrap_or_else(|| {
        broken(format_args!(
            "that is no live {kind} of the current context"
        ))
    })
}

/// The body of any function.
fn call(name: &str, body: impl FnOnce(&mut State) -> Outcome) -> Code {
    let mut state = STATE
        .lock()
        .unwrap_or_else(|_| broken("an earlier call panicked"));
    if state.settings.log_calls {
        eprintln!("{name}");
    }
    require(
        state.is_initialized || ["cuInit", "cuDriverGetVersion"].contains(&name),
        "cuInit must come first",
    );
    if let Some((_, nth, code)) = state
        .settings
        .failure
        .clone()
        .filter(|failure| failure.0 == name)
    {
        state.failing_calls += 1;
        if state.failing_calls == nth {
            if (702..720).contains(&code) || code == 700 {
                state.context().fault = Some(code);
            }
            return code;
        }
    }
    body(&mut state).err().unwrap_or(0)
}

/// The body of a function that needs a current context in working order.
fn in_context(name: &str, body: impl FnOnce(&mut State) -> Outcome) -> Code {
    call(name, |state| {
        state.context().fault.map_or_else(|| body(state), Err)
    })
}

impl State {
    fn context(&mut self) -> &mut Context {
        let current = CURRENT.with_borrow(|stack| stack.last().copied());
        let context = &mut self.contexts
            [current.unwrap_or_else(|| broken("this thread has no current context")) - 1];
        require(
            context.retained > 0,
            "the current context has been released",
        );
        context
    }

    fn new_handle(&mut self) -> Handle {
        self.last_handle += 16;
        self.last_handle
    }
}

/// An argument that receives a result.
type Out<'a, T> = &'a mut std::mem::MaybeUninit<T>;

fn give<T>(out: Out<T>, value: T) -> Outcome {
    out.write(value);
    Ok(())
}

/// # Safety
/// `room` bytes can be written at `to`.
unsafe fn give_text(to: *mut c_char, room: usize, text: &str) {
    let bytes: Vec<_> = text.bytes().take(room - 1).chain([0]).collect();
    // SAFETY: the caller's promise.
    unsafe { to.copy_from_nonoverlapping(bytes.as_ptr().cast(), bytes.len()) }
}
