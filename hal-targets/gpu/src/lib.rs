//! The code generator that GPU backends share. `docs/backends.md` says what it gives them.

mod kernel;
mod target;

pub use kernel::{Binding, GpuKernel};
pub use target::Gpu;
