//! The kernel ABI of the `vulkan` device.
//!
//! A kernel has no descriptors. Its push constants are 64-bit words: two fixed ones, and then its
//! parameters.

/// The name of the device that runs SPIR-V.
pub const DEVICE: &str = "vulkan";
pub const ARCHITECTURE: &str = "vulkan1.2";

/// The word whose low half is added to the workgroup's ID, so that several dispatches make up one
/// large grid. Its high half is [`PROBE_TRIPS`].
pub const FIRST_WORKGROUP: usize = 0;
/// The word with the address of a `u32`, in which a kernel says that the device has cut its loops
/// short.
pub const FAULT: usize = 1;
/// The first parameter; or, if they are more than [`DIRECT_PARAMETERS`], the address of an array of
/// them all.
pub const PARAMETERS: usize = 2;
/// Every device has room for 128 bytes of push constants.
pub const DIRECT_PARAMETERS: usize = 16 - PARAMETERS;

/// The ID of a `u32` specialisation constant. Unless it is zero, a kernel with loops ends with one
/// more, of [`PROBE_TRIPS`] trips, and stores the constant at [`FAULT`] if that loop ends early.
pub const FAULT_CODE: u32 = 0;
/// It is passed at run time, so that no shader compiler can unroll that loop.
pub const PROBE_TRIPS: u32 = 2;

/// The ID of a boolean specialisation constant, which says that the pipeline requires full
/// subgroups. Only then does a kernel shuffle.
pub const FULL_SUBGROUPS: u32 = 1;
