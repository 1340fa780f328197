//! Calls that give buffers, and need not wait for the device.

use crate::{
    Argument, Buffer, Function, ReadyEvent, Result, TensorView, arguments,
    buffer::{Contents, Layout},
    frame::{Frame, Observer},
    issue::Claims,
    ready::Running,
};
use smallvec::SmallVec;
use std::sync::Arc;

impl Function {
    /// Calls it on buffers, and gives buffers. On a GPU it returns once the work is started, and
    /// the results can be the arguments of further calls at once.
    ///
    /// After a failure, a buffer that was to be donated is whole again, unless the function may
    /// have begun to update it. Then it says that it is lost.
    pub fn execute(&self, arguments: &[Argument]) -> Result<Vec<Buffer>> {
        self.execute_observed(arguments, &mut ())
    }

    pub(crate) fn execute_observed(
        &self,
        arguments: &[Argument],
        observer: &mut impl Observer,
    ) -> Result<Vec<Buffer>> {
        let mut claims = Claims::new();
        // SAFETY: the arguments of the host are borrowed until this returns, which only a device
        // that shares the host's memory needs, and `start` waits for that.
        let mut frame = unsafe { self.issue(arguments, &mut claims, observer, |_| {})? };

        let mut results = SmallVec::<[_; 4]>::new();
        let donors = claims.donors(self.results.len());
        for (position, (tensor, donor)) in self.signature().results.iter().zip(donors).enumerate() {
            let (shape, memory) = frame.take_result(self, position)?;
            let donor = donor.filter(|_| memory.is_borrowed());
            let memory = donor.map_or_else(|| Arc::new(memory), Arc::clone);
            frame.keep_alive(&memory);
            results.push((
                Layout {
                    declared: tensor.declared,
                    stored: tensor.stored,
                    shape,
                },
                memory,
            ));
        }
        let ready = self.start(frame)?;
        claims.settle();
        let buffer = |(layout, memory)| {
            Buffer::new(
                self.device(),
                layout,
                Contents {
                    memory,
                    is_writable: true,
                },
                ready.clone(),
            )
        };
        Ok(results.into_iter().map(buffer).collect())
    }

    /// Sets the device going on a frame's commands.
    fn start(&self, mut frame: Box<Frame>) -> Result<ReadyEvent> {
        if self.shares_host_memory {
            frame.queue.finish()?;
            self.put_frame(frame);
            return Ok(ReadyEvent::default());
        }
        frame.queue.start()?;
        frame.pass_on_arena(self);
        let call = Running {
            function: self.name.clone(),
            frame,
            idle_frames: self.idle_frames.clone(),
        };
        let ready = ReadyEvent::after(call, self.device().process());
        self.device().note_running(ready.clone());
        Ok(ready)
    }
}

/// Arguments that have been checked and copied to the device, by [`Function::upload`].
pub struct DeviceArguments<'f> {
    function: &'f Function,
    buffers: Vec<Buffer>,
}

/// Complete results that are still on the device.
pub struct DeviceResults(Vec<Buffer>);

impl Function {
    /// Copies arguments to the device, for any number of calls.
    pub fn upload(&self, tensors: &[TensorView]) -> Result<DeviceArguments<'_>> {
        arguments::check(self.signature(), tensors.iter().copied(), |_| {})?;
        let upload = |(position, &tensor): (usize, &TensorView)| {
            let (copy, size) = self.stored(position, tensor)?;
            let bytes = copy
                .as_ref()
                .map_or(tensor.bytes(), |copy| &copy.bytes()[..size]);
            self.device().buffer_stored_as(
                tensor,
                self.signature().arguments[position].stored,
                bytes,
            )
        };
        let buffers = tensors
            .iter()
            .enumerate()
            .map(upload)
            .collect::<Result<_>>()?;
        Ok(DeviceArguments {
            function: self,
            buffers,
        })
    }
}

impl DeviceArguments<'_> {
    /// Calls the function that they were uploaded for, and waits for the device.
    pub fn call(&self) -> Result<DeviceResults> {
        let arguments: Vec<_> = self.buffers.iter().map(Argument::Kept).collect();
        let results = self.function.execute(&arguments)?;
        results
            .iter()
            .try_for_each(|result| result.ready().wait())?;
        Ok(DeviceResults(results))
    }
}

impl DeviceResults {
    /// Brings them to the host.
    pub fn download(self) -> Result<Vec<crate::Tensor>> {
        self.0.iter().map(Buffer::to_host).collect()
    }
}
