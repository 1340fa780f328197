//! The compiler's and the runtime's errors as the exceptions of `tenon/_errors.py`.

use crate::host_function;
use pyo3::{
    exceptions::{PyException, PyMemoryError, PyTypeError, PyValueError},
    import_exception,
    prelude::*,
};
use tenon_driver::{Diagnostic, Place, Severity};
use tenon_runtime::ErrorKind;

import_exception!(tenon._errors, DeviceError);
import_exception!(tenon._errors, ExecutionError);
import_exception!(tenon._errors, ModuleError);

#[cold]
pub fn from_runtime(error: tenon_runtime::Error) -> PyErr {
    let message = error.to_string();
    match error.kind() {
        ErrorKind::ArgumentType => PyTypeError::new_err(message),
        ErrorKind::InvalidArgument => PyValueError::new_err(message),
        ErrorKind::OutOfMemory => PyMemoryError::new_err(message),
        ErrorKind::InvalidModule => ModuleError::new_err(message),
        ErrorKind::Program => match host_function::take_exception() {
            Some(cause) => Python::attach(|py| from_host_function(py, message, cause)),
            None => ExecutionError::new_err(message),
        },
        _ => DeviceError::new_err(message),
    }
}

fn from_host_function(py: Python, message: String, cause: PyErr) -> PyErr {
    // Ctrl-C and `sys.exit` are no failures, and must not be caught as such.
    if !cause.is_instance_of::<PyException>(py) {
        return cause;
    }
    let error = ExecutionError::new_err(message);
    error.set_cause(py, Some(cause));
    error
}

pub fn from_compiler(py: Python, error: &tenon_driver::Error) -> PyErr {
    let kind = format!("{:?}", error.kind()).to_lowercase();
    compile_error(py, &error.to_string(), &kind, &error.diagnostics)
}

pub fn compile_error(py: Python, message: &str, kind: &str, all: &[Diagnostic]) -> PyErr {
    let exception = || class(py, "CompileError")?.call1((message, kind, diagnostics(py, all)?));
    exception().map_or_else(|failure| failure, PyErr::from_value)
}

/// A `tenon.Diagnostic` for each.
pub fn diagnostics<'py>(py: Python<'py>, all: &[Diagnostic]) -> PyResult<Vec<Bound<'py, PyAny>>> {
    let place = |place: &Option<Place>| {
        place
            .as_ref()
            .map(|place| class(py, "Place")?.call1((&place.file, place.line, place.column)))
            .transpose()
    };
    let convert = |one: &Diagnostic| {
        let severity = match one.severity {
            Severity::Error(_) => "error",
            Severity::Warning => "warning",
            Severity::Remark => "remark",
            Severity::Note => "note",
        };
        let fields = (
            severity,
            &one.message,
            place(&one.place)?,
            place(&one.origin)?,
            one.to_string(),
        );
        class(py, "Diagnostic")?.call1(fields)
    };
    all.iter().map(convert).collect()
}

fn class<'py>(py: Python<'py>, name: &str) -> PyResult<Bound<'py, PyAny>> {
    py.import("tenon._errors")?.getattr(name)
}
