//! A stand-in for `libcuda`, so that the CUDA backend and its driver are tested where there is no
//! GPU.
//!
//! It shares no code with either. `api` has the driver API's functions, and aborts on a call that
//! breaks their documented rules. `ptx` interprets kernels. Where the documentation leaves a
//! choice, both take the one that is worst for a careless caller: work runs as late as it may, new
//! memory holds NaNs, and blocks run in reverse.
//!
//! `docs/internals/gpu-backends.md` says how to use it.

mod api;
mod memory;
mod ptx;
mod settings;
