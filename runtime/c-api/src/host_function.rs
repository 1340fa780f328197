//! The caller's own functions, which a program reaches by a `custom_call`.

use crate::{
    List, TenonDestructor, TenonElement, TenonError, TenonRuntime, TenonTensor, UserData, guard,
    required, text,
};
use std::ffi::{c_char, c_void};
use tenon_runtime::{HostCall, HostError, TensorViewMut};

/// A result of a host function: dense, row-major and at first all zeros.
#[repr(C)]
pub struct TenonHostResult {
    pub element: TenonElement,
    pub rank: usize,
    pub shape: *const i64,
    pub data: *mut c_void,
    pub bytes: usize,
}

/// One call of a host function. All that it points to is in the host's memory, whichever device the
/// program runs on, and lives until the function returns.
#[repr(C)]
pub struct TenonHostCall {
    pub arguments: *const TenonTensor,
    pub argument_count: usize,
    pub results: *const TenonHostResult,
    pub result_count: usize,
    /// The `backend_config` of the `custom_call`. It does not end with a zero.
    pub config: *const c_char,
    pub config_bytes: usize,
}

/// Fills in the results and returns null, or returns an error, which the library frees. It runs on
/// the thread that called the program, so on several at once if they do. It must return: no
/// `longjmp` and no exception may leave it.
pub type TenonHostFunction = Option<
    unsafe extern "C" fn(user_data: *mut c_void, call: *const TenonHostCall) -> *mut TenonError,
>;

/// Makes `function` the target of each `custom_call` of this name, in the programs that are loaded
/// from now on. `destructor` is called once neither the runtime nor its devices, programs and
/// buffers can reach the function.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_runtime_register(
    runtime: Option<&TenonRuntime>,
    name: *const c_char,
    function: TenonHostFunction,
    user_data: *mut c_void,
    destructor: TenonDestructor,
) -> *mut TenonError {
    // SAFETY: the destructor is for that data, and the name is a string.
    let (user_data, name) = unsafe { (UserData::new(user_data, destructor), text(name)) };
    guard(|| {
        let runtime = &required(runtime, "runtime")?.runtime;
        let (name, function) = (required(name, "name")?, required(function, "function")?);
        runtime.register(&name.to_string_lossy(), move |call| {
            // SAFETY: the function takes this data, and gives null or an error that is ours now.
            with_call(call, |call| unsafe {
                let error = function(user_data.pointer(), call);
                (!error.is_null()).then(|| Box::from_raw(error))
            })
        });
        Ok(())
    })
}

/// Shows a call to `function` as C's structs.
fn with_call(
    call: HostCall,
    function: impl FnOnce(&TenonHostCall) -> Option<Box<TenonError>>,
) -> Result<(), HostError> {
    let result = |tensor: &mut TensorViewMut| TenonHostResult {
        element: tensor.element() as TenonElement,
        rank: tensor.shape().len(),
        shape: tensor.shape().as_ptr().cast(),
        bytes: tensor.bytes_mut().len(),
        data: tensor.bytes_mut().as_mut_ptr().cast(),
    };
    let arguments: List<TenonTensor> = call.arguments.iter().map(|&view| view.into()).collect();
    let results: List<_> = call.results.iter_mut().map(result).collect();
    let error = function(&TenonHostCall {
        arguments: arguments.as_ptr(),
        argument_count: arguments.len(),
        results: results.as_ptr(),
        result_count: results.len(),
        config: call.config.as_ptr().cast(),
        config_bytes: call.config.len(),
    });
    error.map_or(Ok(()), |error| Err(error.message.to_string_lossy().into()))
}
