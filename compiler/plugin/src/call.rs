//! The plugin's side of one call from the host: replies, failures and panics.

use crate::abi::{self, TenonCall, TenonHost};
use std::backtrace::{Backtrace, BacktraceStatus};
use std::cell::{Cell, RefCell};
use std::panic::{self, AssertUnwindSafe};
use std::ptr;
use std::sync::Once;
use std::sync::atomic::{AtomicPtr, Ordering};
use tenon_mlir::sys::{MlirLocation, MlirOperation, MlirStringRef};
use tenon_mlir::{Error, ErrorKind, Loc, Op, Rights, from_string_ref, hook_on, string_ref};

/// Calls a function of the host's table.
macro_rules! host {
    ($function:ident($($argument:expr),* $(,)?)) => {
        // SAFETY: a `Call` is used only during its hook, and the host copies what the arguments
        // point to.
        unsafe { ($crate::call::host().$function)($($argument),*) }
    };
}

/// Each library has its own copy of this pointer to the one table.
static HOST: AtomicPtr<TenonHost> = AtomicPtr::new(ptr::null_mut());

/// # Safety
/// `host` is good until the process ends.
pub(crate) unsafe fn connect(host: *const TenonHost) {
    HOST.store(host.cast_mut(), Ordering::Release);
}

pub(crate) fn host() -> &'static TenonHost {
    // SAFETY: the promise made to `connect`.
    unsafe { HOST.load(Ordering::Acquire).as_ref() }.expect("the plugin has been registered")
}

/// Warns the user about a place in the program.
pub fn warn(at: impl Into<Loc>, message: &str) {
    let at = at.into();
    host!(warn(at.raw(), string_ref(message)));
}

/// Why a hook failed.
pub(crate) enum Failure {
    Plain(String),
    Located(Error),
    /// The host has been told why.
    Reported,
}

impl From<String> for Failure {
    fn from(message: String) -> Self {
        Self::Plain(message)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Located(error)
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Call(pub *mut TenonCall);

impl Call {
    /// Runs the body of a hook, and tells the host how it ended.
    pub fn guard(self, body: impl FnOnce(Self) -> Result<(), Failure>) -> bool {
        let nowhere = MlirLocation { ptr: ptr::null() };
        let (kind, location, message) = match catch_panic(|| body(self)) {
            Ok(Ok(())) => return true,
            Ok(Err(Failure::Reported)) => return false,
            Ok(Err(Failure::Plain(message))) => (abi::TENON_ERROR_INVALID, nowhere, message),
            Ok(Err(Failure::Located(error))) => {
                (kind_code(error.kind), error.loc.raw(), error.message)
            }
            Err(message) => (abi::TENON_ERROR_PANIC, nowhere, message),
        };
        host!(fail(self.0, kind, location, string_ref(&message)))
    }

    /// The same for a hook that is given an op. The handles that `body` makes expire when it ends.
    ///
    /// # Safety
    /// `op` is live and not null.
    pub unsafe fn guard_on(
        self,
        op: MlirOperation,
        rights: Rights,
        body: impl FnOnce(Self, Op) -> Result<(), Failure>,
    ) -> bool {
        // SAFETY: the caller's promise.
        self.guard(|call| unsafe { hook_on(op, rights, |op| body(call, op)) })
    }

    pub fn reply(self, bytes: impl AsRef<[u8]>) {
        host!(reply(self.0, bytes_ref(bytes.as_ref())));
    }

    /// Gives one reason for [`Failure::Reported`].
    pub fn fail(self, kind: ErrorKind, message: &str) {
        let nowhere = MlirLocation { ptr: ptr::null() };
        host!(fail(self.0, kind_code(kind), nowhere, string_ref(message)));
    }

    /// The values of an option.
    pub fn option(self, name: &str) -> Vec<String> {
        let values = (0..).map(|index| host!(option(self.0, string_ref(name), index)));
        // SAFETY: the host keeps the values until the hook returns.
        values
            .take_while(|value| !value.data.is_null())
            .map(|value| unsafe { from_string_ref(value) }.into())
            .collect()
    }

    pub fn option_given(self, name: &str) -> bool {
        host!(option_given(self.0, string_ref(name)))
    }
}

/// Lends bytes to the host, for as long as they live.
pub(crate) fn bytes_ref(bytes: &[u8]) -> MlirStringRef {
    MlirStringRef {
        data: bytes.as_ptr().cast(),
        length: bytes.len(),
    }
}

fn kind_code(kind: ErrorKind) -> u32 {
    match kind {
        ErrorKind::Invalid => abi::TENON_ERROR_INVALID,
        ErrorKind::Unsupported => abi::TENON_ERROR_UNSUPPORTED,
        ErrorKind::OverLimit => abi::TENON_ERROR_OVER_LIMIT,
        ErrorKind::Bug => abi::TENON_ERROR_BUG,
    }
}

thread_local! {
    static CATCHING: Cell<bool> = const { Cell::new(false) };
    static PANIC_PLACE: RefCell<String> = const { RefCell::new(String::new()) };
}

/// Runs `body`, and turns a panic into its message and place, without printing. `RUST_BACKTRACE`
/// adds a backtrace.
pub fn catch_panic<T>(body: impl FnOnce() -> T) -> Result<T, String> {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| {
        let previous = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !CATCHING.get() {
                return previous(info);
            }
            let mut place = info
                .location()
                .map(|at| format!(" ({}:{})", at.file(), at.line()))
                .unwrap_or_default();
            let backtrace = Backtrace::capture();
            if backtrace.status() == BacktraceStatus::Captured {
                place += &format!("\n{backtrace}");
            }
            PANIC_PLACE.set(place);
        }));
    });

    let outer = CATCHING.replace(true);
    let result = panic::catch_unwind(AssertUnwindSafe(body));
    CATCHING.set(outer);
    result.map_err(|payload| {
        let text = panic_message::get_panic_message(&payload);
        format!("{}{}", text.unwrap_or("no message"), PANIC_PLACE.take())
    })
}
