//! What an importer gets and gives.

use tenon_mlir::sys::MlirStringRef;

/// A source as it was given. It is good until the hook returns.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct TenonSource {
    pub size: usize,
    pub bytes: MlirStringRef,
    /// The file that holds exactly these bytes, or empty. It need not be UTF-8.
    pub path: MlirStringRef,
    /// Whether `--iree-input-type` names one of the plugin's input types.
    pub is_requested: bool,
}

/// It is `length` bytes of the source, from `offset`.
pub const TENON_WEIGHT_IN_SOURCE: u32 = 0;
/// It is `length` bytes of the file `path`, from `offset`.
pub const TENON_WEIGHT_IN_FILE: u32 = 1;
/// It is `bytes`, which the host copies.
pub const TENON_WEIGHT_IN_MEMORY: u32 = 2;

/// The elements of each argument that has the attribute `tenon.weight = "NAME"`: row-major and
/// little-endian, with a byte for each element of fewer than eight bits.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct TenonWeight {
    pub size: usize,
    pub name: MlirStringRef,
    /// A `TENON_WEIGHT_` value, which says which of the next fields are read.
    pub kind: u32,
    /// It need not be UTF-8.
    pub path: MlirStringRef,
    pub offset: u64,
    pub length: u64,
    pub bytes: MlirStringRef,
}
