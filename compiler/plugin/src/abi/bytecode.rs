//! MLIR's reader of bytecode, which its C API lacks.

use tenon_mlir::sys::{MlirAttribute, MlirContext, MlirStringRef, MlirType};

/// The reader, standing at the start of an entry that a dialect has encoded in its own way.
pub struct TenonReader {
    _opaque: (),
}

pub const TENON_ENTRY_ATTRIBUTE: u32 = 0;
/// The hook gives it as a type attribute.
pub const TENON_ENTRY_TYPE: u32 = 1;
/// An op's properties. The hook gives them as a dictionary of attributes.
pub const TENON_ENTRY_PROPERTIES: u32 = 2;

/// What the reader stands at.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct TenonEntry {
    pub size: usize,
    /// A `TENON_ENTRY_` value.
    pub kind: u32,
    pub context: MlirContext,
    /// For properties, the op's name.
    pub op: MlirStringRef,
    /// For properties, their length in varints. It tells the versions of an op apart.
    pub length: usize,
}

/// Each function reads one item, and returns whether it could. After a failure the hook must return
/// false without calling `fail`: either the reader has reported an error, or it will call the hook
/// again for the same entry.
#[repr(C)]
pub struct TenonReaderTable {
    pub size: usize,
    pub varint: unsafe extern "C" fn(reader: *mut TenonReader, value: *mut u64) -> bool,
    /// An integer or a float of 1 to 64 bits.
    pub bits: unsafe extern "C" fn(reader: *mut TenonReader, width: u32, value: *mut u64) -> bool,
    /// The bytes are good until the hook returns.
    pub string: unsafe extern "C" fn(reader: *mut TenonReader, value: *mut MlirStringRef) -> bool,
    pub blob: unsafe extern "C" fn(reader: *mut TenonReader, value: *mut MlirStringRef) -> bool,
    /// An optional attribute may be null.
    pub attribute: unsafe extern "C" fn(
        reader: *mut TenonReader,
        optional: bool,
        value: *mut MlirAttribute,
    ) -> bool,
    pub type_: unsafe extern "C" fn(reader: *mut TenonReader, value: *mut MlirType) -> bool,
}
