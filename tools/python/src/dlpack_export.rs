//! A buffer's elements as a capsule of DLPack.

use crate::dlpack::{Managed, TYPE_CODES, Tensor, Versioned};
use pyo3::{exceptions::PyBufferError, ffi, prelude::*};
use std::ffi::{CStr, c_void};
use tenon_runtime::{BufferView, TensorView};

/// `kDLCPU`, and its only device.
pub const HOST: (i32, i32) = (1, 0);

/// The first version that has the 8-bit floats.
const VERSION: (u32, u32) = (1, 1);
const READ_ONLY: u64 = 1;
const IS_COPIED: u64 = 2;

pub enum Elements {
    /// The buffer's own. Only the versioned protocol can say that they must not be written.
    Shared(BufferView),
    Copy(tenon_runtime::Tensor),
}

/// What a managed tensor points to. It holds no object of Python, so any thread may free it.
struct Context {
    _elements: Elements,
    _shape: Vec<i64>,
    _strides: Vec<i64>,
}

/// One of the two kinds of managed tensor.
trait Protocol: Sized {
    /// A consumer renames the capsule when it takes the tensor over.
    const CAPSULE_NAME: &CStr;

    fn context(&self) -> *mut c_void;
}

impl Protocol for Managed {
    const CAPSULE_NAME: &CStr = c"dltensor";

    fn context(&self) -> *mut c_void {
        self.manager
    }
}

impl Protocol for Versioned {
    const CAPSULE_NAME: &CStr = c"dltensor_versioned";

    fn context(&self) -> *mut c_void {
        self.manager
    }
}

pub fn capsule(py: Python, elements: Elements, is_versioned: bool) -> PyResult<Bound<PyAny>> {
    let (view, flags) = match &elements {
        Elements::Shared(mapping) => (mapping.view(), READ_ONLY),
        Elements::Copy(tensor) => (tensor.view(), IS_COPIED),
    };
    let shape: Vec<_> = view.shape().iter().map(|&size| size as i64).collect();
    let mut strides = vec![1i64; shape.len()];
    for dimension in (1..shape.len()).rev() {
        strides[dimension - 1] = strides[dimension].saturating_mul(shape[dimension]);
    }
    let tensor = Tensor {
        data: view.bytes().as_ptr().cast_mut(),
        device_type: HOST.0,
        device_id: HOST.1,
        rank: shape.len() as i32,
        code: type_code(view)?,
        bits: (view.element().bytes() * 8) as u8,
        lanes: 1,
        shape: shape.as_ptr(),
        strides: strides.as_ptr(),
        byte_offset: 0,
    };
    let context = Context {
        _elements: elements,
        _shape: shape,
        _strides: strides,
    };
    let manager = Box::into_raw(Box::new(context)).cast();
    if is_versioned {
        let (major, minor) = VERSION;
        wrap(
            py,
            Versioned {
                major,
                minor,
                manager,
                deleter: Some(delete),
                flags,
                tensor,
            },
        )
    } else {
        wrap(
            py,
            Managed {
                tensor,
                manager,
                deleter: Some(delete),
            },
        )
    }
}

fn type_code(view: TensorView) -> PyResult<u8> {
    let element = view.element();
    let found = TYPE_CODES
        .iter()
        .find(|(_, elements)| elements.contains(&element));
    let lack = || format!("DLPack has no type for {element}: use numpy.asarray");
    found
        .map(|&(code, _)| code)
        .ok_or_else(|| PyBufferError::new_err(lack()))
}

fn wrap<P: Protocol>(py: Python, managed: P) -> PyResult<Bound<PyAny>> {
    let managed = Box::into_raw(Box::new(managed));
    // SAFETY: the name is static. The capsule owns the tensor, and if there is none we still do.
    unsafe {
        let capsule = ffi::PyCapsule_New(
            managed.cast(),
            P::CAPSULE_NAME.as_ptr(),
            Some(delete_unused::<P>),
        );
        Bound::from_owned_ptr_or_err(py, capsule).inspect_err(|_| delete(managed))
    }
}

/// # Safety
///
/// The tensor comes from [`capsule`], and is not used again.
unsafe extern "C" fn delete<P: Protocol>(managed: *mut P) {
    // SAFETY: both are boxes that `capsule` gave up.
    unsafe {
        let managed = Box::from_raw(managed);
        drop(Box::from_raw(managed.context().cast::<Context>()));
    }
}

/// # Safety
///
/// Python calls it, as it destroys a capsule of [`wrap`].
unsafe extern "C" fn delete_unused<P: Protocol>(capsule: *mut ffi::PyObject) {
    let name = P::CAPSULE_NAME.as_ptr();
    // SAFETY: a capsule that still has this name still owns its tensor.
    unsafe {
        if ffi::PyCapsule_IsValid(capsule, name) != 0 {
            delete(ffi::PyCapsule_GetPointer(capsule, name).cast::<P>());
        }
    }
}
