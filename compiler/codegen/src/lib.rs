//! What backends share: turning a kernel on tensors into loops over flat buffers.
//!
//! A kernel goes through three layers, each of which knows only those before it:
//!
//! - `formula` says what each output element is, as a term over loop counters and loads. Fusion
//!   ends here.
//! - `emit` builds the IR of a term, at any number of lanes, in the outermost loop where that can
//!   be done.
//! - `schedule` chooses loops, vectors and tiles from the terms and the target's description.

pub mod emit;
pub mod formula;

mod lower;
mod schedule;

pub use schedule::{cost, serial};

use tenon_mlir::Pass;

/// The passes to register.
pub const PASSES: &[Pass] = &[lower::PASS];
