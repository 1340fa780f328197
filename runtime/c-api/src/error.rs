//! Errors as values, and the guard that keeps panics and null pointers from doing harm.

use crate::c_string;
use std::{
    ffi::{CStr, CString, c_char},
    mem::MaybeUninit,
    panic::{self, AssertUnwindSafe},
    ptr, slice,
};
use tenon_runtime::{Error, ErrorKind};

/// Why a function failed.
pub struct TenonError {
    pub(crate) cause: TenonCause,
    pub(crate) message: CString,
}

/// The kinds of failure.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TenonCause {
    /// The number or the element types of the tensors are not the signature's.
    ArgumentType = 1,
    /// A shape or a value does not fit, a name is unknown, or a pointer is null.
    InvalidArgument,
    /// A result does not fit its buffer, whose `bytes` now says what it takes.
    BufferTooSmall,
    /// The module cannot be read, is damaged, or breaks a rule.
    InvalidModule,
    /// A driver, a device or a feature is missing here.
    Unavailable,
    /// The host or the device has too little memory.
    OutOfMemory,
    /// The program stopped itself, as with an assertion, or a host function failed.
    Program,
    /// The device or its driver failed.
    Device,
    /// A bug in Tenon.
    Bug,
}

/// Makes the error that a host function returns. `message` is copied, and may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_error_new(message: *const c_char) -> *mut TenonError {
    // SAFETY: it is a string.
    let message = unsafe { text(message) }.unwrap_or(c"it gave no reason");
    Box::into_raw(Box::new(TenonError::new(
        TenonCause::Program,
        message.to_string_lossy(),
    )))
}

/// What a program may act on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_error_cause(error: &TenonError) -> TenonCause {
    error.cause
}

/// The cause in words, which may change between releases.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_error_message(error: &TenonError) -> *const c_char {
    error.message.as_ptr()
}

/// `error` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_error_free(error: Option<Box<TenonError>>) {
    drop(error);
}

pub(crate) type Outcome<T = ()> = Result<T, TenonError>;

impl TenonError {
    pub(crate) fn new(cause: TenonCause, message: impl ToString) -> Self {
        Self {
            cause,
            message: c_string(message),
        }
    }

    pub(crate) fn invalid(message: impl ToString) -> Self {
        Self::new(TenonCause::InvalidArgument, message)
    }
}

impl From<Error> for TenonError {
    fn from(error: Error) -> Self {
        let cause = match error.kind() {
            ErrorKind::ArgumentType => TenonCause::ArgumentType,
            ErrorKind::InvalidArgument => TenonCause::InvalidArgument,
            ErrorKind::InvalidModule => TenonCause::InvalidModule,
            ErrorKind::Unavailable => TenonCause::Unavailable,
            ErrorKind::OutOfMemory => TenonCause::OutOfMemory,
            ErrorKind::Program => TenonCause::Program,
            _ => TenonCause::Device,
        };
        Self::new(cause, error)
    }
}

/// Runs the body of a function that can fail.
pub(crate) fn guard(body: impl FnOnce() -> Outcome) -> *mut TenonError {
    let outcome = panic::catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|payload| {
        let text = panic_message::get_panic_message(&payload);
        Err(TenonError {
            cause: TenonCause::Bug,
            message: c_string(format_args!("Tenon panicked: {}", text.unwrap_or_default())),
        })
    });
    outcome
        .err()
        .map_or(ptr::null_mut(), |error| Box::into_raw(Box::new(error)))
}

/// Makes an object for the caller, who gets null after a failure.
pub(crate) fn create<T>(
    place: Option<&mut MaybeUninit<*mut T>>,
    name: &str,
    make: impl FnOnce() -> Outcome<T>,
) -> *mut TenonError {
    guard(|| {
        let place = required(place, name)?.write(ptr::null_mut());
        *place = Box::into_raw(Box::new(make()?));
        Ok(())
    })
}

pub(crate) fn required<T>(pointer: Option<T>, name: &str) -> Outcome<T> {
    pointer.ok_or_else(|| TenonError::invalid(format_args!("'{name}' is null")))
}

/// # Safety
/// Unless it is null or `count` is zero, it points to so many items, which live for `'a`.
pub(crate) unsafe fn items<'a, T>(pointer: *const T, count: usize, name: &str) -> Outcome<&'a [T]> {
    if count == 0 {
        return Ok(&[]);
    }
    check_items(pointer, count, name)?;
    // SAFETY: the caller's promise.
    Ok(unsafe { slice::from_raw_parts(pointer, count) })
}

/// # Safety
/// As for [`items`], and nothing else uses them.
pub(crate) unsafe fn items_mut<'a, T>(
    pointer: *mut T,
    count: usize,
    name: &str,
) -> Outcome<&'a mut [T]> {
    if count == 0 {
        return Ok(&mut []);
    }
    check_items(pointer, count, name)?;
    // SAFETY: the caller's promise.
    Ok(unsafe { slice::from_raw_parts_mut(pointer, count) })
}

fn check_items<T>(pointer: *const T, count: usize, name: &str) -> Outcome {
    required((!pointer.is_null()).then_some(()), name)?;
    let too_long = || TenonError::invalid(format_args!("'{name}' cannot have {count} items"));
    std::alloc::Layout::array::<T>(count)
        .map(drop)
        .map_err(|_| too_long())
}

/// # Safety
/// It is null, or a string that lives for `'a`.
pub(crate) unsafe fn text<'a>(pointer: *const c_char) -> Option<&'a CStr> {
    // SAFETY: the caller's promise.
    (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) })
}
