//! The `stablehlo` and `chlo` dialects.
//!
//! Attributes have the names of StableHLO's generic form. Those that the dialects define live in
//! the IR as text, and the plain structs and enums here read them from an op, with the
//! specification's defaults for what is left out.

mod attrs;
mod bytecode;
mod definition;
mod syntax;
mod table;
mod verify;

pub use attrs::*;
pub use bytecode::{NEWEST_VERSION, OLDEST_VERSION};
pub use definition::dialects;
pub use table::{AttrDef, OPS, OpDef, Slot};
