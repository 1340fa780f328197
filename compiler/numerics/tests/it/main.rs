//! Runs what the passes emit as native code, and compares it with independent references.
//!
//! `TENON_SAMPLES` sets how many random arguments each function gets, and `--nocapture` shows the
//! errors found.

mod accuracy;
mod complex;
mod integer;
mod narrow;
mod native;
mod real;
mod remainder;
mod special;
