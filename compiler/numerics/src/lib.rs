//! Passes that leave only the arithmetic which every target has. `docs/numerics.md` gives their
//! accuracy.
//!
//! Every formula works on scalars and on vectors of one dimension, and names no target.

mod coefficients;
mod complex;
mod division;
mod float;
mod math;
mod narrow;
mod pair;
mod polynomial;
mod remainder;
pub mod special;
mod zero_choices;

use tenon_mlir::Pass;

/// The passes of this crate, in the order in which a pipeline runs them.
pub const PASSES: &[Pass] = &[
    complex::PASS,
    division::PASS,
    zero_choices::PASS,
    narrow::PASS,
    math::PASS,
    remainder::PASS,
];
