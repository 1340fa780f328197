//! Calls, on the caller's buffers.

use crate::{
    Outcome, TenonCause, TenonElement, TenonError, TenonFunction, guard, items, items_mut, required,
};
use smallvec::SmallVec;
use std::{ffi::c_void, fmt::Display, ops::Range};
use tenon_runtime::{ElementType, Error, ResultBuffer, TensorView};

/// Most calls have no more tensors than this, and then allocate nothing here.
pub(crate) type List<T> = SmallVec<[T; 8]>;

/// A tensor in the host's memory: dense and row-major. On the CPU an argument is read where it
/// lies, if that is aligned for its elements.
#[repr(C)]
pub struct TenonTensor {
    pub element: TenonElement,
    pub rank: usize,
    pub shape: *const i64,
    pub data: *const c_void,
    /// What `data` holds, which must be just what the type takes.
    pub bytes: usize,
}

/// The place for a result. On the CPU, kernels write straight into one that starts at a multiple of
/// 64 bytes.
#[repr(C)]
pub struct TenonBuffer {
    pub data: *mut c_void,
    /// The bytes that `data` has room for.
    pub capacity: usize,
    /// Null, or room for the result's rank. The call sets it.
    pub shape: *mut i64,
    /// The call sets it to what the result takes.
    pub bytes: usize,
}

/// Calls a function, and waits until its results are in the buffers. A buffer overlaps no other,
/// and no argument. No argument is written, donated or not.
///
/// After `TENON_CAUSE_BUFFER_TOO_SMALL` every `shape` and `bytes` is set, so the call can be made
/// again with more room. After any error the buffers' data may be anything.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_function_call(
    function: Option<&TenonFunction>,
    arguments: *const TenonTensor,
    argument_count: usize,
    results: *mut TenonBuffer,
    result_count: usize,
) -> *mut TenonError {
    // SAFETY: each pointer has as many items as its count says, here and in the structs.
    guard(|| unsafe {
        let function = required(function, "function")?.function();
        let (arguments, results) = (
            items(arguments, argument_count, "arguments")?,
            items_mut(results, result_count, "results")?,
        );
        check_apart(arguments, results)?;
        let views = arguments
            .iter()
            .enumerate()
            .map(|(position, argument)| argument.view(format_args!("argument {position}")));
        let views = views.collect::<Outcome<List<_>>>()?;
        let buffers = results
            .iter()
            .map(|it| items_mut(it.data.cast(), it.capacity, "data").map(ResultBuffer::new));
        let mut buffers = buffers.collect::<Outcome<List<_>>>()?;

        let mut outcome = function
            .call_into(&views, &mut buffers)
            .map_err(TenonError::from);
        for (result, (shape, bytes)) in results
            .iter_mut()
            .zip(buffers.iter().map_while(ResultBuffer::needed))
        {
            result.bytes = bytes;
            if !result.shape.is_null() {
                result.shape.copy_from(shape.as_ptr().cast(), shape.len());
            }
            if let Err(error) = &mut outcome {
                error.cause = TenonCause::BufferTooSmall;
            }
        }
        outcome
    })
}

impl TenonTensor {
    /// An error starts with `name`.
    ///
    /// # Safety
    /// Its pointers have as many items as it says.
    #[inline]
    pub(crate) unsafe fn view(&self, name: impl Display) -> Outcome<TensorView<'_>> {
        let invalid = |why: &str| TenonError::invalid(format_args!("{name}: {why}"));
        let element = ElementType::ALL
            .get(self.element as usize)
            .ok_or_else(|| invalid("there is no such element type"))?;
        // SAFETY: the caller's promise. A size is as wide as a `u64`.
        let (shape, data) = unsafe {
            (
                items(self.shape.cast::<u64>(), self.rank, "shape")?,
                items(self.data.cast(), self.bytes, "data")?,
            )
        };
        if shape.iter().any(|&size| (size as i64) < 0) {
            return Err(invalid("a size is negative"));
        }
        Ok(TensorView::new(*element, shape, data).map_err(|error: Error| error.at(&name))?)
    }
}

impl From<TensorView<'_>> for TenonTensor {
    fn from(view: TensorView) -> Self {
        Self {
            element: view.element() as TenonElement,
            rank: view.shape().len(),
            shape: view.shape().as_ptr().cast(),
            data: view.bytes().as_ptr().cast(),
            bytes: view.bytes().len(),
        }
    }
}

fn check_apart(arguments: &[TenonTensor], results: &[TenonBuffer]) -> Outcome {
    let range = |start: usize, bytes: usize| start..start.saturating_add(bytes);
    for (position, result) in results.iter().enumerate() {
        let memory = range(result.data.addr(), result.capacity);
        let overlaps =
            |other: Range<usize>| memory.start.max(other.start) < memory.end.min(other.end);
        let argument = arguments
            .iter()
            .position(|it| overlaps(range(it.data.addr(), it.bytes)));
        let earlier = || {
            results[..position]
                .iter()
                .position(|it| overlaps(range(it.data.addr(), it.capacity)))
        };
        if let Some((what, other)) = argument
            .map(|at| ("argument", at))
            .or_else(|| earlier().map(|at| ("that of result", at)))
        {
            return Err(TenonError::invalid(format_args!(
                "the buffer of result {position} overlaps {what} {other}"
            )));
        }
    }
    Ok(())
}
