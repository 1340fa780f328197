//! The weights of a module that does not hold them.

use crate::{
    LentBytes, TenonDestructor, TenonError, TenonTensor, UserData, as_path, create, guard,
    required, text,
};
use std::{
    ffi::{c_char, c_void},
    mem::MaybeUninit,
};
use tenon_runtime::Parameters;

/// Named tensors for a module that was compiled with `--external-parameters`. A module takes those
/// that it names, and leaves the others.
pub struct TenonParameters {
    pub(crate) parameters: Parameters,
}

/// Makes a set with no tensors.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_parameters_new(
    parameters: Option<&mut MaybeUninit<*mut TenonParameters>>,
) -> *mut TenonError {
    create(parameters, "parameters", || {
        Ok(TenonParameters {
            parameters: Parameters::new(),
        })
    })
}

/// Adds the tensors of a safetensors file, of the ".json" index of a sharded one, or of a folder
/// with either.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_parameters_add_path(
    parameters: Option<&mut TenonParameters>,
    path: *const c_char,
) -> *mut TenonError {
    guard(|| {
        // SAFETY: it is a string.
        let path = as_path(required(unsafe { text(path) }, "path")?);
        Ok(required(parameters, "parameters")?
            .parameters
            .add_path(path)?)
    })
}

/// Adds a tensor in the caller's memory, which must stay as it is until `destructor` is called. It
/// takes the place of any other of that name, in a file too.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_parameters_insert(
    parameters: Option<&mut TenonParameters>,
    name: *const c_char,
    tensor: Option<&TenonTensor>,
    user_data: *mut c_void,
    destructor: TenonDestructor,
) -> *mut TenonError {
    // SAFETY: the caller's promise.
    let owner = unsafe { UserData::new(user_data, destructor) };
    // SAFETY: the name is a string, the tensor's pointers have as many items as it says, and its
    // data stays.
    guard(|| unsafe {
        let parameters = &mut required(parameters, "parameters")?.parameters;
        let name = required(text(name), "name")?.to_string_lossy();
        let tensor = required(tensor, "tensor")?.view(format_args!("the parameter {name}"))?;
        let bytes = LentBytes::new(tensor, owner);
        Ok(parameters.insert(name, tensor.element(), tensor.shape(), bytes)?)
    })
}

/// A program keeps what it needs, so they may be freed once it is loaded. `parameters` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_parameters_free(parameters: Option<Box<TenonParameters>>) {
    drop(parameters);
}
