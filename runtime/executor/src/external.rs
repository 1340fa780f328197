//! Calls a routine of the host on tensors of the device.

use crate::{
    Function, Result,
    frame::Frame,
    memory::{Block, Region},
    plan::ExternalStep,
    tensor::Shape,
};
use smallvec::SmallVec;
use std::slice;
use tenon_routines::Tensor;

/// No routine has more tensors than fit without an allocation.
type Few<T> = SmallVec<[T; 5]>;

/// From this size on, a trial allocation costs little beside the routine, and may well fail.
const LARGE_WORKSPACE: usize = 16 << 20;

impl Frame {
    pub(crate) fn call_external(&mut self, function: &Function, step: &ExternalStep) -> Result<()> {
        let failure = |why: &str| function.failure(format_args!("{}: {why}", step.name));
        let (mut shapes, mut on_device) = (Few::<Shape>::new(), Few::<Region>::new());
        for tensor in &step.tensors {
            let shape = tensor
                .shape
                .iter()
                .map(|&size| self.size(function, size).map(|size| size as u64));
            let shape: Shape = shape.collect::<Result<_>>()?;
            let bytes = tensor
                .element
                .tensor_bytes(&shape)
                .ok_or_else(|| failure("a tensor is too large"))?;
            on_device.push(Region {
                address: self.locate(function, tensor.place, bytes)?,
                bytes: bytes as u64,
            });
            shapes.push(shape);
        }
        for (position, result) in on_device.iter().enumerate().skip(step.arguments) {
            if on_device[..position]
                .iter()
                .any(|other| overlap(other, result))
            {
                return Err(failure("a result overlaps another tensor"));
            }
        }

        let (mut on_host, mut copies) = (on_device.clone(), Few::<Block>::new());
        let mut started = Ok(());
        if !function.shares_host_memory {
            copies = on_device
                .iter()
                .map(|region| Block::on_host(region.bytes as usize))
                .collect::<Result<_>>()?;
            on_host = copies
                .iter()
                .map(|copy| copy.region(copy.capacity()))
                .collect();
            started = copies
                .iter_mut()
                .zip(&on_device)
                .take(step.arguments)
                .try_for_each(|(copy, region)| {
                    // SAFETY: the range is within its buffer, and the copy is left alone until the
                    // queue has finished.
                    unsafe { self.queue.start_download(region.address, copy.bytes_mut()) }
                });
        }
        started.and(self.queue.finish())?;

        let (mut arguments, mut results) = (Few::new(), Few::new());
        for (position, (tensor, shape)) in step.tensors.iter().zip(&shapes).enumerate() {
            let (element, Region { address, bytes }) = (tensor.element, on_host[position]);
            if position < step.arguments {
                // SAFETY: this is initialised memory of the host, which no result overlaps and the
                // queue is done with.
                let bytes = unsafe { slice::from_raw_parts(address as *const u8, bytes as usize) };
                arguments.push(Tensor {
                    element,
                    shape,
                    bytes,
                });
            } else {
                // SAFETY: as above, and validation says that it may be written.
                let bytes =
                    unsafe { slice::from_raw_parts_mut(address as *mut u8, bytes as usize) };
                results.push(Tensor {
                    element,
                    shape,
                    bytes,
                });
            }
        }
        // A routine's own allocations cannot fail but by ending the process, so it is first seen
        // that they would fit.
        if let bytes @ LARGE_WORKSPACE.. = step.routine.workspace_bytes(&arguments, &results) {
            Block::on_host(bytes).map_err(|error| {
                function.within(format_args!("the workspace of {}", step.name), error)
            })?;
        }
        let for_each = |count, task: &(dyn Fn(usize) + Sync)| self.queue.for_each(count, task);
        step.routine
            .call(&arguments, &mut results, &for_each)
            .map_err(|why| failure(&why))?;

        for (copy, region) in copies.iter().zip(&on_device).skip(step.arguments) {
            // SAFETY: the range is within a buffer that may be written.
            unsafe { self.queue.upload(copy.bytes(), region.address)? };
        }
        Ok(())
    }
}

fn overlap(a: &Region, b: &Region) -> bool {
    a.address.max(b.address) < (a.address + a.bytes).min(b.address + b.bytes)
}
