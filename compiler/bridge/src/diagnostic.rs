//! Emitting diagnostics with a kind, collecting them, and comparing them with a test's
//! expectations.

use crate::Context;
use std::ffi::{CStr, c_void};
use std::marker::PhantomData;
use std::sync::{Mutex, PoisonError};
use tenon_mlir::sys::*;
use tenon_mlir::{ErrorKind, Loc, collect_text, string_ref};

unsafe extern "C" {
    fn tenon_bridge_emit(location: MlirLocation, is_error: bool, kind: u32, message: MlirStringRef);
    fn tenon_bridge_diagnostic_kind(diagnostic: MlirDiagnostic) -> u32;
    fn tenon_bridge_expect(
        context: MlirContext,
        name: MlirStringRef,
        text: MlirStringRef,
    ) -> *mut c_void;
    fn tenon_bridge_check(
        expectations: *mut c_void,
        write: MlirStringCallback,
        data: *mut c_void,
    ) -> bool;
}

/// A kind crosses as its position here.
const KINDS: [ErrorKind; 4] = [
    ErrorKind::Invalid,
    ErrorKind::Unsupported,
    ErrorKind::OverLimit,
    ErrorKind::Bug,
];

/// How much a diagnostic weighs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    /// MLIR's own errors have the kind `Invalid`.
    Error(ErrorKind),
    Warning,
    Remark,
    Note,
}

/// A diagnostic as MLIR gave it.
#[derive(Clone, Debug)]
pub struct Report {
    pub severity: Severity,
    pub loc: Loc,
    pub message: String,
    pub notes: Vec<Report>,
}

/// Reports an error to the location's context.
pub fn emit_error(kind: ErrorKind, loc: Loc, message: &str) {
    let kind = KINDS
        .iter()
        .position(|&candidate| candidate == kind)
        .unwrap_or_default();
    ffi!(tenon_bridge_emit(
        loc.raw(),
        true,
        kind as u32,
        string_ref(message)
    ));
}

/// The same for a warning.
pub fn emit_warning(loc: Loc, message: &str) {
    ffi!(tenon_bridge_emit(loc.raw(), false, 0, string_ref(message)));
}

#[derive(Default)]
pub(crate) struct Collected(Mutex<Vec<Report>>);

impl Collected {
    /// The box must outlive the context.
    pub fn attach(context: MlirContext) -> Box<Self> {
        unsafe extern "C" fn collect(
            diagnostic: MlirDiagnostic,
            data: *mut c_void,
        ) -> MlirLogicalResult {
            // SAFETY: `data` is the box below.
            let collected = unsafe { &*data.cast::<Collected>() };
            collected
                .0
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .push(read(diagnostic));
            MlirLogicalResult { value: 1 }
        }
        let collected = Box::<Self>::default();
        let data = (&raw const *collected).cast_mut().cast();
        ffi!(mlirContextAttachDiagnosticHandler(
            context,
            Some(collect),
            data,
            None
        ));
        collected
    }

    pub fn take(&self) -> Vec<Report> {
        std::mem::take(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

#[allow(non_upper_case_globals, reason = "the C API's names")]
fn read(diagnostic: MlirDiagnostic) -> Report {
    let kind = KINDS.get(ffi!(tenon_bridge_diagnostic_kind(diagnostic)) as usize);
    let location = ffi!(mlirDiagnosticGetLocation(diagnostic));
    let notes = 0..ffi!(mlirDiagnosticGetNumNotes(diagnostic));
    Report {
        severity: match ffi!(mlirDiagnosticGetSeverity(diagnostic)) {
            MlirDiagnosticSeverity_MlirDiagnosticError => {
                Severity::Error(*kind.unwrap_or(&ErrorKind::Invalid))
            }
            MlirDiagnosticSeverity_MlirDiagnosticWarning => Severity::Warning,
            MlirDiagnosticSeverity_MlirDiagnosticNote => Severity::Note,
            _ => Severity::Remark,
        },
        // SAFETY: every diagnostic has a location.
        loc: unsafe { Loc::from_raw(location) },
        message: collect_text(|write, data| ffi!(mlirDiagnosticPrint(diagnostic, write, data))),
        notes: notes
            .map(|at| read(ffi!(mlirDiagnosticGetNote(diagnostic, at))))
            .collect(),
    }
}

/// While it lives, diagnostics are compared with the `expected-error` comments of a source and not
/// collected.
#[must_use]
pub struct Expectations<'a>(*mut c_void, PhantomData<&'a Context>);

impl<'a> Expectations<'a> {
    /// `text` is the source that holds the comments.
    pub fn new(context: &'a Context, name: &str, text: &'a CStr) -> Self {
        let text = MlirStringRef {
            data: text.as_ptr(),
            length: text.count_bytes(),
        };
        Self(
            ffi!(tenon_bridge_expect(
                context.ctx().raw(),
                string_ref(name),
                text
            )),
            PhantomData,
        )
    }

    /// Gives what differed, if anything did.
    pub fn check(self) -> Result<(), String> {
        let mut same = false;
        let report =
            collect_text(|write, data| same = ffi!(tenon_bridge_check(self.0, write, data)));
        if same { Ok(()) } else { Err(report) }
    }
}
