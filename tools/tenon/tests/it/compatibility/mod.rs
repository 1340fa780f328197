//! What every later release must keep: the modules and the C headers of the first.

#[cfg(target_arch = "x86_64")]
mod assembled;
mod headers;
#[cfg(target_arch = "x86_64")]
mod modules;
