//! DLPack's tensors as NumPy arrays. NumPy's own `from_dlpack` refuses bfloat16 and the 8-bit
//! floats.

use crate::arrays::{self, Layout};
use pyo3::{exceptions::PyBufferError, prelude::*, types::PyCapsule};
use std::{ffi::c_void, slice};
use tenon_runtime::ElementType::{self, *};

/// `DLTensor`.
#[repr(C)]
pub struct Tensor {
    pub data: *mut u8,
    pub device_type: i32,
    pub device_id: i32,
    pub rank: i32,
    pub code: u8,
    pub bits: u8,
    pub lanes: u16,
    pub shape: *const i64,
    /// In elements, or null for a dense tensor.
    pub strides: *const i64,
    pub byte_offset: u64,
}

/// `DLManagedTensor`, of the protocol before version 1.
#[repr(C)]
pub struct Managed {
    pub tensor: Tensor,
    pub manager: *mut c_void,
    pub deleter: Option<unsafe extern "C" fn(*mut Self)>,
}

/// `DLManagedTensorVersioned`.
#[repr(C)]
pub struct Versioned {
    pub major: u32,
    pub minor: u32,
    pub manager: *mut c_void,
    pub deleter: Option<unsafe extern "C" fn(*mut Self)>,
    pub flags: u64,
    pub tensor: Tensor,
}

/// The types of each `DLDataTypeCode`. DLPack packs those of fewer than eight bits, so they have
/// none.
pub const TYPE_CODES: &[(u8, &[ElementType])] = &[
    (0, &[I8, I16, I32, I64]),
    (1, &[U8, U16, U32, U64]),
    (2, &[F16, F32, F64]),
    (4, &[BF16]),
    (5, &[ComplexF32, ComplexF64]),
    (6, &[I1]),
    (7, &[F8E3M4]),
    (8, &[F8E4M3]),
    (9, &[F8E4M3B11FNUZ]),
    (10, &[F8E4M3FN]),
    (11, &[F8E4M3FNUZ]),
    (12, &[F8E5M2]),
    (13, &[F8E5M2FNUZ]),
    (14, &[F8E8M0FNU]),
];

/// The device types of memory that the processor reads: its own, and that which CUDA or ROCm has
/// pinned.
const HOST_DEVICES: [i32; 3] = [1, 3, 11];

/// A read-only view of what `__dlpack__` gave. The capsule is not marked as used, so it frees the
/// tensor in the end.
#[pyfunction]
pub fn from_dlpack<'py>(capsule: Bound<'py, PyCapsule>) -> PyResult<Bound<'py, PyAny>> {
    let refuse = |why: String| Err(PyBufferError::new_err(why));
    let tensor = if capsule.is_valid_checked(Some(c"dltensor")) {
        capsule
            .pointer_checked(Some(c"dltensor"))?
            .cast::<Tensor>()
            .as_ptr()
    } else {
        let versioned = capsule
            .pointer_checked(Some(c"dltensor_versioned"))?
            .cast::<Versioned>()
            .as_ptr();
        // SAFETY: every version starts with its number, and the first has this layout.
        match unsafe { (*versioned).major } {
            // SAFETY: as above.
            1 => unsafe { &raw mut (*versioned).tensor },
            major => {
                return refuse(format!(
                    "its DLPack has version {major}, and Tenon reads version 1"
                ));
            }
        }
    };
    // SAFETY: a capsule of either name holds such a tensor for as long as it lives.
    let tensor = unsafe { &*tensor };
    if !HOST_DEVICES.contains(&tensor.device_type) {
        return refuse("it is not in the host's memory: copy it there first".into());
    }
    let Some(element) = element(tensor.code, tensor.bits).filter(|_| tensor.lanes == 1) else {
        return refuse(format!(
            "Tenon has no type for DLPack's code {} with {} bits",
            tensor.code, tensor.bits
        ));
    };
    let read = |list: *const i64, scale: usize| -> Vec<isize> {
        let list = if tensor.rank > 0 {
            // SAFETY: DLPack's lists have an entry for each dimension.
            unsafe { slice::from_raw_parts(list, tensor.rank as usize) }
        } else {
            &[]
        };
        list.iter()
            .map(|&entry| (entry as isize).wrapping_mul(scale as isize))
            .collect()
    };
    let (shape, strides) = (
        read(tensor.shape, 1),
        (!tensor.strides.is_null()).then(|| read(tensor.strides, element.bytes())),
    );
    let data = tensor.data.wrapping_add(tensor.byte_offset as usize);
    let layout = Layout {
        data,
        shape: &shape,
        strides: strides.as_deref(),
        writable: false,
    };
    // SAFETY: the layout is the tensor's, and the capsule keeps that alive.
    unsafe {
        arrays::view(
            &layout,
            &arrays::dtype(capsule.py(), element)?,
            capsule.into_any(),
        )
    }
}

/// The type of a `DLDataTypeCode` and a width.
fn element(code: u8, bits: u8) -> Option<ElementType> {
    let (_, candidates) = TYPE_CODES.iter().find(|&&(other, _)| other == code)?;
    candidates
        .iter()
        .copied()
        .find(|element| element.bytes() * 8 == usize::from(bits))
}
