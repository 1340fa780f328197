//! What every later release must keep: the modules and the C headers of the first.
//!
//! Its Rust programs are in `fixtures/version-1/programs`, which Cargo builds as an example.

#[cfg(target_arch = "x86_64")]
mod assembled;
mod headers;
#[cfg(target_arch = "x86_64")]
mod modules;
