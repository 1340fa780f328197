//! What a function takes and returns.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Signature {
    pub name: String,
    pub arguments: Vec<TensorType>,
    pub results: Vec<TensorType>,
}

/// A dense, row-major tensor.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TensorType {
    /// `None` is a size known only at run time.
    pub shape: Vec<Option<u64>>,
    /// The type that callers pass and get.
    pub declared: ElementType,
    /// The type that kernels read and write. Where a type flag made it differ, the runtime converts.
    pub stored: ElementType,
}

/// A type of fewer than eight bits takes a whole byte. Kernels read its low bits and write the others as zero;
/// callers see signed integers extended to the byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum ElementType {
    I1,
    I2,
    I4,
    I8,
    I16,
    I32,
    I64,
    U2,
    U4,
    U8,
    U16,
    U32,
    U64,
    F4E2M1FN,
    F6E2M3FN,
    F6E3M2FN,
    F8E3M4,
    F8E4M3,
    F8E4M3FN,
    F8E4M3FNUZ,
    F8E4M3B11FNUZ,
    F8E5M2,
    F8E5M2FNUZ,
    F8E8M0FNU,
    F16,
    BF16,
    F32,
    F64,
    ComplexF32,
    ComplexF64,
}
