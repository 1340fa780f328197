//! Calls that put their results into the caller's memory.

use crate::{
    Element, ElementType, Error, ErrorKind, Function, Result, TensorView, memory::Block,
    tensor::Shape,
};
use std::slice;

/// The caller's memory for one result of [`Function::call_into`].
///
/// On the CPU, kernels write straight into memory that starts at a multiple of 64 bytes. Other
/// memory gets a copy.
pub struct ResultBuffer<'a> {
    memory: &'a mut [u8],
    /// The type of the last result, and its size.
    held: Option<(ElementType, Shape, usize)>,
}

impl<'a> ResultBuffer<'a> {
    /// Room for a result of any type.
    pub fn new(memory: &'a mut [u8]) -> Self {
        Self { memory, held: None }
    }

    /// The same, on the bytes of a slice. The result's type is not held against `T`.
    pub fn from_slice<T: Element>(elements: &'a mut [T]) -> Self {
        // SAFETY: an `Element` has no padding, and any bits are a value of it.
        Self::new(unsafe {
            slice::from_raw_parts_mut(elements.as_mut_ptr().cast(), size_of_val(elements))
        })
    }

    /// The shape and the bytes of the last call's result, even if it did not fit.
    pub fn needed(&self) -> Option<(&[u64], usize)> {
        self.held
            .as_ref()
            .map(|(_, shape, size)| (&shape[..], *size))
    }

    /// The result, after a call that has succeeded.
    pub fn view(&self) -> Option<TensorView<'_>> {
        let (element, shape, size) = self.held.as_ref()?;
        TensorView::new(*element, shape, self.memory.get(..*size)?).ok()
    }
}

impl Function {
    /// As [`Self::call`], with a buffer for each result. One may be larger than its result.
    ///
    /// If one is too small, the error's kind is [`ErrorKind::InvalidArgument`], and
    /// [`ResultBuffer::needed`] says what would do. After any error the buffers may hold anything.
    pub fn call_into(&self, arguments: &[TensorView], buffers: &mut [ResultBuffer]) -> Result<()> {
        let signature = self.signature();
        buffers.iter_mut().for_each(|buffer| buffer.held = None);
        if buffers.len() != signature.results.len() {
            let (name, count, given) = (&signature.name, signature.results.len(), buffers.len());
            let message = format_args!(
                "@{name} needs a buffer for each result, {count}, and got {given}\n  signature: {signature}"
            );
            return Err(Error::new(ErrorKind::ArgumentType, message));
        }
        let results = self.call_observed(arguments, &mut (), |frame| {
            for (position, (buffer, port)) in buffers.iter_mut().zip(&self.results).enumerate() {
                let is_aligned = buffer
                    .memory
                    .as_ptr()
                    .addr()
                    .is_multiple_of(tenon_hal::ALIGNMENT);
                if self.shares_host_memory && is_aligned && port.conversion.is_none() {
                    // SAFETY: the frame lets go of the block when the call ends, and a result that
                    // holds it is dropped below. The memory is not used in between.
                    frame.offer_result(position, unsafe { Block::borrowed(buffer.memory) });
                }
            }
        })?;
        let mut outcome = Ok(());
        for (position, (result, buffer)) in results.into_iter().zip(buffers).enumerate() {
            let (view, room) = (result.view(), buffer.memory.len());
            buffer.held = Some((view.element(), view.shape().into(), result.size));
            if result.size > room {
                let (name, size) = (&signature.name, result.size);
                let which = signature.results[position].describe("result", position);
                let message = format_args!(
                    "{which} of @{name} is {view} and takes {size} bytes, and its buffer has {room}"
                );
                outcome = outcome.and(Err(Error::new(ErrorKind::InvalidArgument, message)));
            } else if view.bytes().as_ptr() != buffer.memory.as_ptr() {
                buffer.memory[..result.size].copy_from_slice(view.bytes());
            }
        }
        outcome
    }
}
