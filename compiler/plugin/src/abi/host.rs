//! The table that the host gives to a plugin.

use super::{
    TenonBackend, TenonCustomCall, TenonDevice, TenonDialect, TenonFlag, TenonOp, TenonParserTable,
    TenonPass, TenonPipeline, TenonPlugin, TenonPrinterTable, TenonReaderTable, TenonWeight,
};
use tenon_mlir::sys::{MlirLocation, MlirStringRef};

/// One call of one hook. It is good on that thread, until the hook returns.
pub struct TenonCall {
    _opaque: (),
}

/// The program, or the value of a flag, breaks a rule.
pub const TENON_ERROR_INVALID: u32 = 0;
/// The program is valid, and cannot be compiled for this target.
pub const TENON_ERROR_UNSUPPORTED: u32 = 1;
/// The program is valid, and over a stated limit.
pub const TENON_ERROR_OVER_LIMIT: u32 = 2;
/// The plugin found a fault of its own.
pub const TENON_ERROR_BUG: u32 = 3;
/// The plugin panicked.
pub const TENON_ERROR_PANIC: u32 = 4;

/// What a plugin may ask of the host. Check `size` before using a field that an older host lacks.
#[repr(C)]
pub struct TenonHost {
    pub size: usize,
    pub parser: *const TenonParserTable,
    pub printer: *const TenonPrinterTable,
    /// Says why the hook fails, with a `TENON_ERROR_` kind and a location that may be null. Returns
    /// false.
    pub fail: unsafe extern "C" fn(
        call: *mut TenonCall,
        kind: u32,
        location: MlirLocation,
        message: MlirStringRef,
    ) -> bool,
    /// Adds text or bytes to the hook's answer.
    pub reply: unsafe extern "C" fn(call: *mut TenonCall, bytes: MlirStringRef),
    /// The value at `index` of an option of the pass, or of a flag in `activate`. Its `data` is
    /// null past the last.
    pub option: unsafe extern "C" fn(
        call: *mut TenonCall,
        name: MlirStringRef,
        index: usize,
    ) -> MlirStringRef,
    /// Whether the user gave an option, rather than leaving it at its default.
    pub option_given: unsafe extern "C" fn(call: *mut TenonCall, name: MlirStringRef) -> bool,
    /// Warns the user, from any hook or thread.
    pub warn: unsafe extern "C" fn(location: MlirLocation, message: MlirStringRef),
    pub add_plugin: unsafe extern "C" fn(call: *mut TenonCall, plugin: *const TenonPlugin),
    pub add_pass: unsafe extern "C" fn(call: *mut TenonCall, pass: *const TenonPass),
    pub add_pipeline: unsafe extern "C" fn(call: *mut TenonCall, pipeline: *const TenonPipeline),
    pub add_flag: unsafe extern "C" fn(call: *mut TenonCall, flag: *const TenonFlag),
    pub add_dialect: unsafe extern "C" fn(call: *mut TenonCall, dialect: *const TenonDialect),
    pub add_op: unsafe extern "C" fn(call: *mut TenonCall, op: *const TenonOp),
    pub add_input_type: unsafe extern "C" fn(call: *mut TenonCall, name: MlirStringRef),
    pub add_custom_call: unsafe extern "C" fn(call: *mut TenonCall, claim: *const TenonCustomCall),
    pub add_device: unsafe extern "C" fn(call: *mut TenonCall, device: *const TenonDevice),
    pub add_backend: unsafe extern "C" fn(call: *mut TenonCall, backend: *const TenonBackend),
    pub reader: *const TenonReaderTable,
    /// Adds a weight to what `import_source` makes.
    pub add_weight: unsafe extern "C" fn(call: *mut TenonCall, weight: *const TenonWeight),
}
