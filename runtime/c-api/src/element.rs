//! The types of elements, by their numbers in a module file.

use crate::c_string;
use std::{
    ffi::{CString, c_char},
    ptr,
    sync::LazyLock,
};
use tenon_runtime::ElementType;

/// One of the constants `TENON_I1` to `TENON_COMPLEX_F64`. An element of fewer than eight bits
/// takes a whole byte.
pub type TenonElement = u32;

pub const TENON_I1: TenonElement = 0;
pub const TENON_I2: TenonElement = 1;
pub const TENON_I4: TenonElement = 2;
pub const TENON_I8: TenonElement = 3;
pub const TENON_I16: TenonElement = 4;
pub const TENON_I32: TenonElement = 5;
pub const TENON_I64: TenonElement = 6;
pub const TENON_U2: TenonElement = 7;
pub const TENON_U4: TenonElement = 8;
pub const TENON_U8: TenonElement = 9;
pub const TENON_U16: TenonElement = 10;
pub const TENON_U32: TenonElement = 11;
pub const TENON_U64: TenonElement = 12;
pub const TENON_F4E2M1FN: TenonElement = 13;
pub const TENON_F6E2M3FN: TenonElement = 14;
pub const TENON_F6E3M2FN: TenonElement = 15;
pub const TENON_F8E3M4: TenonElement = 16;
pub const TENON_F8E4M3: TenonElement = 17;
pub const TENON_F8E4M3FN: TenonElement = 18;
pub const TENON_F8E4M3FNUZ: TenonElement = 19;
pub const TENON_F8E4M3B11FNUZ: TenonElement = 20;
pub const TENON_F8E5M2: TenonElement = 21;
pub const TENON_F8E5M2FNUZ: TenonElement = 22;
pub const TENON_F8E8M0FNU: TenonElement = 23;
pub const TENON_F16: TenonElement = 24;
pub const TENON_BF16: TenonElement = 25;
pub const TENON_F32: TenonElement = 26;
pub const TENON_F64: TenonElement = 27;
pub const TENON_COMPLEX_F32: TenonElement = 28;
pub const TENON_COMPLEX_F64: TenonElement = 29;

/// MLIR's name for the type, such as "f32". Null if there is no such type.
#[unsafe(no_mangle)]
pub extern "C" fn tenon_element_name(element: TenonElement) -> *const c_char {
    static NAMES: LazyLock<Vec<CString>> =
        LazyLock::new(|| ElementType::ALL.iter().map(c_string).collect());
    NAMES
        .get(element as usize)
        .map_or(ptr::null(), |name| name.as_ptr())
}

/// The room that one element takes. Zero if there is no such type.
#[unsafe(no_mangle)]
pub extern "C" fn tenon_element_bytes(element: TenonElement) -> usize {
    ElementType::ALL
        .get(element as usize)
        .map_or(0, |element| element.bytes())
}
