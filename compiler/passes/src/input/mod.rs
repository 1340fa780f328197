//! The end of the `input` phase, after a frontend's own passes.

pub mod bind;
pub mod donors;
pub mod placement;
pub mod signatures;
pub mod upstream;
