//! The `stream` phase: the host program on buffers.

pub mod alternate;
pub mod arena;
pub mod bufferize;
pub mod exchanges;

mod lifetime;
mod moves;
mod rooms;

pub use lifetime::{Lifetimes, origin, updates};

/// Attributes of a public function once it takes buffers: its signature as callers see it, and as
/// it is stored.
pub const DECLARED_TYPE: &str = "tenon.declared_type";
pub const STORED_TYPE: &str = "tenon.stored_type";
/// The attribute of a function that gives the size of its arena.
pub const ARENA_BYTES: &str = "tenon.arena_bytes";
