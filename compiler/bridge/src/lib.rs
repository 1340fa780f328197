//! What MLIR's C API lacks, in a little C++ under safe wrappers: dialects and passes that are given
//! by callbacks, the parser and printer of custom syntax, the reader of bytecode, and diagnostics
//! that carry a kind.
//!
//! Only the host links this crate, because MLIR's registries are global. It knows no dialect by
//! name.

/// Calls a function of MLIR's C API or of the C++ side.
macro_rules! ffi {
    ($function:ident($($argument:expr),* $(,)?)) => {
        // SAFETY: handles are live, and strings and tables outlive the call or are `'static` where
        // MLIR keeps them.
        unsafe { $function($($argument),*) }
    };
}

mod booleans;
mod bytecode;
mod context;
mod crash;
mod diagnostic;
mod dialect;
mod module;
mod parts;
mod pass;
mod stack;

pub use bytecode::{Bytecode, Decoded, reader_table};
pub use context::{Context, add_registry_callback, is_upstream_dialect};
pub use crash::report_crashes;
pub use diagnostic::{Expectations, Report, Severity, emit_error, emit_warning};
pub use dialect::{DialectHooks, OpHooks, parser_table, printer_table};
pub use module::{Module, Printing, free_resource, is_registered, resource_bytes};
pub use parts::{location_attr, parts};
pub use pass::{PassHooks, PassManager, Timer, has_pass, list_passes, register_pass};
pub use stack::on_large_stack;

/// Where the LLVM and MLIR that this was built against are installed.
pub const LLVM_PREFIX: &str = env!("TENON_LLVM_PREFIX");
pub const LLVM_HEADERS: &str = env!("TENON_LLVM_HEADERS");
pub const LLVM_LIBRARIES: &str = env!("TENON_LLVM_LIBRARIES");
