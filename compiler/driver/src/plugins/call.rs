//! One call of a plugin's hook, and the host's table that the hook calls back through.

use super::record::{Declaration, Origin, WeightRecord};
use crate::Diagnostic;
use std::sync::{Arc, LazyLock};
use std::{fmt, ptr, slice};
use tenon_mlir::sys::{MlirLocation, MlirStringRef};
use tenon_mlir::{ErrorKind, Loc, from_string_ref, string_ref};
use tenon_plugin::abi::{self, TenonCall, TenonHost};

/// The plugin that a hook belongs to.
#[derive(Debug)]
pub struct Owner {
    pub id: String,
    pub origin: Origin,
}

/// An option of a pass, or a flag of a plugin.
pub struct OptionValue {
    pub name: String,
    pub values: Vec<String>,
    pub given: bool,
}

/// What a hook has said.
#[derive(Default)]
pub struct Answer {
    pub replies: Vec<Vec<u8>>,
    pub declarations: Vec<Declaration>,
    pub weights: Vec<WeightRecord>,
}

/// A `TENON_ERROR_` kind, and what came with it.
type Cause = (u32, Option<Loc>, String);

/// The failure of a hook.
pub struct Fault {
    owner: Arc<Owner>,
    hook: String,
    /// `None` if the hook did not say why.
    cause: Option<Cause>,
    /// What it said after that.
    later_causes: Vec<Cause>,
}

/// What stands behind a `TenonCall`.
struct Call<'a> {
    options: &'a [OptionValue],
    answer: Answer,
    causes: Vec<Cause>,
}

impl Owner {
    /// Calls a hook, which `hook` describes in messages.
    pub fn call(
        self: &Arc<Self>,
        hook: impl fmt::Display,
        options: &[OptionValue],
        invoke: impl FnOnce(*mut TenonCall) -> bool,
    ) -> Result<Answer, Fault> {
        let mut call = Call {
            options,
            answer: Answer::default(),
            causes: Vec::new(),
        };
        let succeeded = invoke((&raw mut call).cast());
        if succeeded && call.causes.is_empty() {
            return Ok(call.answer);
        }
        let mut causes = call.causes.into_iter();
        let mut fault = self.fault_with(hook, causes.next());
        fault.later_causes.extend(causes);
        Err(fault)
    }

    /// A failure that the host found in what a hook gave it.
    pub fn fault(self: &Arc<Self>, hook: impl fmt::Display, message: impl Into<String>) -> Fault {
        self.fault_with(hook, Some((abi::TENON_ERROR_INVALID, None, message.into())))
    }

    /// The same, where no input could be to blame.
    pub fn bug(self: &Arc<Self>, hook: impl fmt::Display, message: impl Into<String>) -> Fault {
        self.fault_with(hook, Some((abi::TENON_ERROR_BUG, None, message.into())))
    }

    fn fault_with(self: &Arc<Self>, hook: impl fmt::Display, cause: Option<Cause>) -> Fault {
        Fault {
            owner: self.clone(),
            hook: hook.to_string(),
            cause,
            later_causes: Vec::new(),
        }
    }
}

impl Answer {
    pub fn texts(&self) -> Vec<String> {
        self.replies
            .iter()
            .map(|reply| String::from_utf8_lossy(reply).into())
            .collect()
    }

    /// Its replies as one pass pipeline.
    pub fn pipeline(&self) -> String {
        self.texts()
            .into_iter()
            .filter(|text| !text.is_empty())
            .collect::<Vec<_>>()
            .join(",")
    }

    pub fn bytes(mut self) -> Vec<u8> {
        if self.replies.len() == 1 {
            self.replies.swap_remove(0)
        } else {
            self.replies.concat()
        }
    }
}

impl Fault {
    pub fn panicked(&self) -> bool {
        matches!(self.cause, Some((abi::TENON_ERROR_PANIC, ..)))
    }

    /// One for each time that the hook said why it fails.
    pub fn split(mut self) -> impl Iterator<Item = Self> {
        let causes = std::mem::take(&mut self.later_causes).into_iter();
        let later: Vec<_> = causes
            .map(|cause| self.owner.fault_with(&self.hook, Some(cause)))
            .collect();
        std::iter::once(self).chain(later)
    }

    pub fn is_silent(&self) -> bool {
        self.cause.is_none()
    }

    /// A bug in a loaded library is not one in Tenon.
    pub fn kind(&self) -> ErrorKind {
        match self.cause.as_ref().map(|cause| cause.0) {
            Some(abi::TENON_ERROR_UNSUPPORTED) => ErrorKind::Unsupported,
            Some(abi::TENON_ERROR_OVER_LIMIT) => ErrorKind::OverLimit,
            Some(abi::TENON_ERROR_BUG | abi::TENON_ERROR_PANIC) if !self.is_loaded() => {
                ErrorKind::Bug
            }
            _ => ErrorKind::Invalid,
        }
    }

    /// Makes it a failure about this place in the program, unless it has a place already.
    pub fn located(mut self, loc: Loc) -> Self {
        if let Some(cause) = &mut self.cause {
            cause.1.get_or_insert(loc);
        }
        self
    }

    /// Reports it to the context, at its own location or else at `fallback`.
    pub fn emit(self, fallback: Loc) {
        let error = self.into_error(fallback);
        tenon_bridge::emit_error(error.kind, error.loc, &error.message);
    }

    pub fn into_error(self, fallback: Loc) -> tenon_mlir::Error {
        let loc = self
            .cause
            .as_ref()
            .and_then(|cause| cause.1)
            .unwrap_or(fallback);
        tenon_mlir::Error {
            kind: self.kind(),
            loc,
            message: self.to_string(),
        }
    }

    pub fn diagnostic(&self) -> Diagnostic {
        Diagnostic::error(self.kind(), self.to_string())
    }

    fn is_loaded(&self) -> bool {
        matches!(self.owner.origin, Origin::Loaded(_))
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (owner, hook) = (&self.owner, &self.hook);
        match &self.cause {
            None => write!(f, "{owner} failed in {hook}, and did not say why"),
            Some((abi::TENON_ERROR_PANIC, _, message)) => {
                write!(f, "{owner} panicked in {hook}: {message}")
            }
            Some((abi::TENON_ERROR_BUG, _, message)) => {
                write!(f, "{owner} failed a check in {hook}: {message}")
            }
            // To the user, a linked plugin that refuses a program is just the compiler.
            Some((_, Some(_), message)) if !self.is_loaded() => f.write_str(message),
            Some((_, _, message)) => write!(f, "{message} ({owner}, in {hook})"),
        }
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.origin == Origin::Core {
            f.write_str("the compiler")
        } else {
            write!(f, "plugin '{}'", self.id)
        }
    }
}

/// The host's table. Its functions trust a plugin to pass the call that it was given, and live
/// strings and tables.
pub fn host_table() -> *const TenonHost {
    struct Shared(TenonHost);
    // SAFETY: the table is never changed, and points only to static tables and code.
    unsafe impl Send for Shared {}
    // SAFETY: as above.
    unsafe impl Sync for Shared {}

    /// A function that reads a table or a name, and stages it.
    macro_rules! staging {
        ($read:ident($given:ty)) => {{
            unsafe extern "C" fn stage(call: *mut TenonCall, given: $given) {
                // SAFETY: see `host_table`.
                let (call, declaration) = unsafe { (open(call), Declaration::$read(given)) };
                match declaration {
                    Ok(declaration) => call.answer.declarations.push(declaration),
                    Err(message) => call.causes.push((abi::TENON_ERROR_INVALID, None, message)),
                }
            }
            stage
        }};
    }

    static TABLE: LazyLock<Shared> = LazyLock::new(|| {
        Shared(TenonHost {
            size: size_of::<TenonHost>(),
            parser: tenon_bridge::parser_table(),
            printer: tenon_bridge::printer_table(),
            fail,
            reply,
            option,
            option_given,
            warn,
            add_plugin: staging!(plugin(*const abi::TenonPlugin)),
            add_pass: staging!(pass(*const abi::TenonPass)),
            add_pipeline: staging!(pipeline(*const abi::TenonPipeline)),
            add_flag: staging!(flag(*const abi::TenonFlag)),
            add_dialect: staging!(dialect(*const abi::TenonDialect)),
            add_op: staging!(op(*const abi::TenonOp)),
            add_input_type: staging!(input_type(MlirStringRef)),
            add_custom_call: staging!(custom_call(*const abi::TenonCustomCall)),
            add_device: staging!(device(*const abi::TenonDevice)),
            add_backend: staging!(backend(*const abi::TenonBackend)),
            reader: tenon_bridge::reader_table(),
            add_weight,
        })
    });
    &TABLE.0
}

unsafe fn open<'a>(call: *mut TenonCall) -> &'a mut Call<'a> {
    // SAFETY: `Owner::call` made the pointer, and does not touch the call until the hook returns.
    unsafe { &mut *call.cast() }
}

unsafe extern "C" fn fail(
    call: *mut TenonCall,
    kind: u32,
    location: MlirLocation,
    message: MlirStringRef,
) -> bool {
    // SAFETY: see `host_table`.
    unsafe {
        let loc = (!location.ptr.is_null()).then(|| Loc::from_raw(location));
        open(call)
            .causes
            .push((kind, loc, from_string_ref(message).into()));
    }
    false
}

unsafe extern "C" fn reply(call: *mut TenonCall, bytes: MlirStringRef) {
    // SAFETY: see `host_table`.
    unsafe {
        let bytes = if bytes.length == 0 {
            &[]
        } else {
            slice::from_raw_parts(bytes.data.cast(), bytes.length)
        };
        open(call).answer.replies.push(bytes.to_vec());
    }
}

unsafe extern "C" fn add_weight(call: *mut TenonCall, weight: *const abi::TenonWeight) {
    // SAFETY: see `host_table`.
    let (call, weight) = unsafe { (open(call), WeightRecord::read(weight)) };
    match weight {
        Ok(weight) => call.answer.weights.push(weight),
        Err(message) => call.causes.push((abi::TENON_ERROR_INVALID, None, message)),
    }
}

unsafe fn find_option<'a>(call: *mut TenonCall, name: MlirStringRef) -> Option<&'a OptionValue> {
    // SAFETY: see `host_table`.
    let (call, name) = unsafe { (open(call), from_string_ref(name)) };
    call.options.iter().find(|option| option.name == name)
}

unsafe extern "C" fn option(
    call: *mut TenonCall,
    name: MlirStringRef,
    index: usize,
) -> MlirStringRef {
    // SAFETY: see `host_table`.
    let value = unsafe { find_option(call, name) }.and_then(|option| option.values.get(index));
    value.map_or(
        MlirStringRef {
            data: ptr::null(),
            length: 0,
        },
        |value| string_ref(value),
    )
}

unsafe extern "C" fn option_given(call: *mut TenonCall, name: MlirStringRef) -> bool {
    // SAFETY: see `host_table`.
    unsafe { find_option(call, name) }.is_some_and(|option| option.given)
}

unsafe extern "C" fn warn(location: MlirLocation, message: MlirStringRef) {
    if !location.ptr.is_null() {
        // SAFETY: see `host_table`.
        unsafe { tenon_bridge::emit_warning(Loc::from_raw(location), from_string_ref(message)) }
    }
}
