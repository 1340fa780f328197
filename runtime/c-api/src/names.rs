//! The names of arguments, of results and of their sizes.

use crate::{TenonError, TenonFunction, c_string, guard, required, text};
use std::{
    ffi::{CString, c_char},
    mem::MaybeUninit,
    ptr,
};
use tenon_runtime::{Function, Result, TensorType};

/// What the source calls an argument or a result.
#[repr(C)]
pub struct TenonNames {
    /// Null if it has no name.
    pub name: *const c_char,
    /// One for each dimension, such as "batch". Each may be null.
    pub sizes: *const *const c_char,
}

/// Finds an argument's position by its name.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_function_argument_position(
    function: Option<&TenonFunction>,
    name: *const c_char,
    position: Option<&mut MaybeUninit<usize>>,
) -> *mut TenonError {
    // SAFETY: the name is a string.
    unsafe { find(function, name, position, Function::argument_position) }
}

/// Finds a result's position by its name.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_function_result_position(
    function: Option<&TenonFunction>,
    name: *const c_char,
    position: Option<&mut MaybeUninit<usize>>,
) -> *mut TenonError {
    // SAFETY: the name is a string.
    unsafe { find(function, name, position, Function::result_position) }
}

/// # Safety
/// `name` is null or a string.
unsafe fn find(
    function: Option<&TenonFunction>,
    name: *const c_char,
    position: Option<&mut MaybeUninit<usize>>,
    position_of: fn(&Function, &str) -> Result<usize>,
) -> *mut TenonError {
    guard(|| {
        // SAFETY: the caller's promise.
        let name = required(unsafe { text(name) }, "name")?.to_string_lossy();
        let function = required(function, "function")?.function();
        required(position, "position")?.write(position_of(function, &name)?);
        Ok(())
    })
}

/// A `TenonNames` for each of some tensors, and what those point to.
#[derive(Default)]
pub(crate) struct NameTable {
    pub names: Vec<TenonNames>,
    sizes: Vec<Vec<*const c_char>>,
    strings: Vec<CString>,
}

impl NameTable {
    pub fn new<'a>(tensors: impl Iterator<Item = &'a TensorType>) -> Self {
        let mut table = Self::default();
        for tensor in tensors {
            let name = table.keep(tensor.name.as_deref());
            let sizes: Vec<_> = (0..tensor.shape.len())
                .map(|dimension| table.keep(tensor.size_name(dimension)))
                .collect();
            let sizes = table.sizes.push_mut(sizes).as_ptr();
            table.names.push(TenonNames { name, sizes });
        }
        table
    }

    fn keep(&mut self, name: Option<&str>) -> *const c_char {
        name.map_or(ptr::null(), |name| {
            self.strings.push_mut(c_string(name)).as_ptr()
        })
    }
}
