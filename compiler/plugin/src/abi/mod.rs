//! The C boundary between the compiler and a plugin. `include/tenon_plugin.h` is generated from it.
//!
//! Only MLIR handles, bytes and plain structs cross. Each table starts with its size and grows only
//! at the end, and the host takes what lies beyond that size as zero. The host copies a table and
//! its strings before the call that gave them returns; a `data` pointer must stay good until the
//! process ends.
//!
//! The other way round, a plugin checks the size of a table of the host's before it uses a field
//! that an older host lacks. An older host ignores the fields and traits that it does not know, so
//! a plugin that depends on one checks too. The structs without a size never change.
//!
//! Every hook gets a [`TenonCall`], through which it reads options, replies and fails. It returns
//! whether it succeeded. A hook may be null unless it is marked as required.

mod bytecode;
mod host;
mod import;
mod syntax;
mod tables;

pub use bytecode::*;
pub use host::*;
pub use import::*;
pub use syntax::*;
pub use tables::*;
