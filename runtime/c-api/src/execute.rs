//! Calls that take device buffers and give device buffers.

use crate::{
    List, Outcome, TenonCause, TenonDeviceBuffer, TenonError, TenonFunction, TenonTensor, guard,
    items, items_mut, required,
};
use std::{ffi::c_int, mem::MaybeUninit, ptr};
use tenon_runtime::Argument;

/// One argument of `tenon_function_execute`. It has either a buffer or a tensor, and the other is
/// null.
#[repr(C)]
pub struct TenonArgument {
    /// If the signature donates this argument, the call consumes the buffer.
    pub buffer: *const TenonDeviceBuffer,
    /// It is never written, and the call is done with it when it returns.
    pub tensor: *const TenonTensor,
    /// Unless it is 0, the buffer stays whole even as a donated argument. The function then updates
    /// a copy.
    pub keep: c_int,
}

/// Calls a function, and gives a new buffer for each result. On a GPU it returns once the work is
/// started, and the results can be the arguments of further calls at once.
///
/// After an error the results are null. A buffer that was to be donated is then whole, unless the
/// function may have begun to update it: any use of that one fails, and says that it is lost.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_function_execute(
    function: Option<&TenonFunction>,
    arguments: *const TenonArgument,
    argument_count: usize,
    results: *mut *mut TenonDeviceBuffer,
    result_count: usize,
) -> *mut TenonError {
    // SAFETY: each pointer has as many items as its count says, here and in the structs.
    guard(|| unsafe {
        let results = items_mut(results.cast::<MaybeUninit<_>>(), result_count, "results")?;
        results.fill(MaybeUninit::new(ptr::null_mut()));
        let function = required(function, "function")?.function();
        let signature = function.signature();
        if result_count != signature.results.len() {
            let (name, count) = (&signature.name, signature.results.len());
            let why = format_args!(
                "@{name} needs a place for each result, {count}, and got {result_count}\n  signature: {signature}"
            );
            return Err(TenonError::new(TenonCause::ArgumentType, why));
        }
        let arguments = items(arguments, argument_count, "arguments")?.iter();
        let arguments = arguments
            .enumerate()
            .map(|(position, argument)| argument.read(position))
            .collect::<Outcome<List<_>>>()?;
        for (place, buffer) in results.iter_mut().zip(function.execute(&arguments)?) {
            place.write(Box::into_raw(Box::new(TenonDeviceBuffer::from(buffer))));
        }
        Ok(())
    })
}

impl TenonArgument {
    /// # Safety
    /// Each of its pointers is null or valid.
    unsafe fn read(&self, position: usize) -> Outcome<Argument<'_>> {
        // SAFETY: the caller's promise.
        match unsafe { (self.buffer.as_ref(), self.tensor.as_ref()) } {
            (Some(given), None) if self.keep != 0 => Ok(Argument::Kept(&given.buffer)),
            (Some(given), None) => Ok(Argument::Buffer(&given.buffer)),
            (None, Some(tensor)) => {
                // SAFETY: as above.
                unsafe { tensor.view(format_args!("argument {position}")) }.map(Argument::Host)
            }
            _ => Err(TenonError::invalid(format_args!(
                "argument {position} must have either a buffer or a tensor"
            ))),
        }
    }
}
