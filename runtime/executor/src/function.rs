//! Calls of one function: from the caller's arguments, through a frame, to the caller's results.

use crate::{
    Device, DeviceArguments, Error, ErrorKind, Profile, Result, Signature, Tensor, TensorView,
    arguments,
    conversion::{Conversion, extend_signs},
    frame::{Frame, Observer},
    free_list::FreeList,
    memory::{Block, BlockPool, PooledBlock},
    plan::Plan,
    profile::Recorder,
    program::Loaded,
    tensor::Shape,
};
use std::sync::Arc;

/// A public function of a [`Program`](crate::Program). Several threads may call it at once.
pub struct Function {
    pub(crate) loaded: Arc<Loaded>,
    pub(crate) plan: Plan,
    pub(crate) arguments: Vec<Port>,
    pub(crate) results: Vec<Port>,
    pub(crate) shares_host_memory: bool,
    signature: Signature,
    /// One for each call that has ever run beside the others.
    idle: FreeList<Box<Frame>>,
}

/// How one argument or result passes between the caller and the device.
pub(crate) struct Port {
    pub conversion: Option<Conversion>,
    pub on_host: Arc<BlockPool>,
    pub on_device: Arc<BlockPool>,
}

/// Complete results that are still on the device, in their stored types.
pub struct DeviceResults<'f> {
    function: &'f Function,
    results: Vec<(Shape, PooledBlock)>,
}

impl Function {
    pub(crate) fn new(loaded: Arc<Loaded>, signature: Signature, plan: Plan) -> Self {
        let port = |&conversion| Port {
            conversion,
            on_host: Arc::default(),
            on_device: Arc::default(),
        };
        Self {
            arguments: plan.argument_conversions.iter().map(port).collect(),
            results: plan.result_conversions.iter().map(port).collect(),
            shares_host_memory: loaded.device.shares_host_memory(),
            loaded,
            plan,
            signature,
            idle: FreeList::new(usize::MAX),
        }
    }

    /// Its name, and the types of its arguments and results.
    pub fn signature(&self) -> &Signature {
        &self.signature
    }

    /// The device that runs it.
    pub fn device(&self) -> &Device {
        &self.loaded.device
    }

    /// Arguments and results have the declared types. The memory of a result that is dropped serves
    /// a later call.
    pub fn call(&self, arguments: &[TensorView]) -> Result<Vec<Tensor>> {
        self.call_observed(arguments, &mut (), |_| {})
    }

    /// As [`Self::call`], and adds the time of each step to `profile`. The device is waited for
    /// after each.
    pub fn profile(&self, arguments: &[TensorView], profile: &mut Profile) -> Result<Vec<Tensor>> {
        self.call_observed(arguments, &mut Recorder::new(profile), |_| {})
    }

    /// Copies arguments to the device, for any number of calls.
    pub fn upload(&self, arguments: &[TensorView]) -> Result<DeviceArguments<'_>> {
        let mut sizes = Vec::new();
        arguments::check(&self.signature, arguments, |size| sizes.push(size))?;
        let blocks = self.with_frame(|frame| {
            let upload = |(position, &argument): (usize, &TensorView)| {
                let (copy, size) = self.stored(position, argument)?;
                let bytes = copy
                    .as_ref()
                    .map_or(argument.bytes(), |copy| &copy.bytes()[..size]);
                let block = Block::upload(self.device(), &mut *frame.queue, bytes)?;
                let region = block.region(size);
                Ok((block, region))
            };
            arguments.iter().enumerate().map(upload).collect()
        })?;
        Ok(DeviceArguments {
            function: self,
            blocks,
            sizes,
        })
    }

    /// `prepare` sees the frame just before it runs.
    pub(crate) fn call_observed(
        &self,
        arguments: &[TensorView],
        observer: &mut impl Observer,
        prepare: impl FnOnce(&mut Frame),
    ) -> Result<Vec<Tensor>> {
        self.with_frame(|frame| {
            let mut registers = frame.registers[..self.plan.argument_sizes].iter_mut();
            arguments::check(&self.signature, arguments, |size| {
                registers.next().into_iter().for_each(|r| *r = size)
            })?;
            self.bind(frame, arguments)?;
            prepare(frame);
            // SAFETY: the arguments have been checked, and are borrowed until `with_frame` has
            // waited for the queue.
            unsafe { frame.run(self, observer)? };
            if !self.shares_host_memory {
                let results =
                    (0..self.results.len()).map(|position| frame.take_result(self, position));
                let results = results.collect::<Result<_>>()?;
                return self.download(frame, results);
            }
            let mut results = Vec::with_capacity(self.results.len());
            for position in 0..self.results.len() {
                let (shape, memory) = frame.take_result(self, position)?;
                results.push(self.deliver(position, shape, memory)?);
            }
            Ok(results)
        })
    }

    fn with_frame<T>(&self, work: impl FnOnce(&mut Frame) -> Result<T>) -> Result<T> {
        let mut frame = self
            .idle
            .take()
            .map_or_else(|| Frame::new(self).map(Box::new), Ok)?;
        let outcome = work(&mut frame);
        // After a failure the frame is dropped, which waits for its queue.
        if outcome.is_ok() {
            frame.release();
            self.idle.put(&mut Some(frame));
        }
        outcome
    }

    /// Brings all complete results to the host, with one wait for the device.
    fn download(
        &self,
        frame: &mut Frame,
        results: Vec<(Shape, PooledBlock)>,
    ) -> Result<Vec<Tensor>> {
        let mut copies = Vec::with_capacity(results.len());
        let started = results
            .iter()
            .enumerate()
            .try_for_each(|(position, (shape, memory))| {
                let (stored, size) = self.result_bytes(position, shape);
                let fresh = || Block::on_host(stored.max(size));
                let copy = (!memory.is_on_host())
                    .then(|| self.results[position].on_host.take(stored, fresh));
                let Some(copy) = copies.push_mut(copy.transpose()?) else {
                    return Ok(());
                };
                // SAFETY: `take_result` found that many bytes in the block. Both are left alone
                // until the wait below.
                unsafe {
                    frame.queue.start_download(
                        memory.region(stored).address,
                        &mut copy.bytes_mut()[..stored],
                    )
                }
            });
        started.and(frame.queue.finish())?;
        let results = results.into_iter().zip(copies).enumerate();
        results
            .map(|(position, ((shape, memory), copy))| {
                self.deliver(position, shape, copy.unwrap_or(memory))
            })
            .collect()
    }

    /// The size of a result in its stored type, and in its declared one.
    fn result_bytes(&self, position: usize, shape: &Shape) -> (usize, usize) {
        let tensor = &self.signature.results[position];
        let count = shape
            .iter()
            .fold(1usize, |count, &size| count.wrapping_mul(size as usize));
        (
            count * tensor.stored.bytes(),
            count * tensor.declared.bytes(),
        )
    }

    /// Gives a result on the host its declared type.
    fn deliver(&self, position: usize, shape: Shape, mut memory: PooledBlock) -> Result<Tensor> {
        let (port, tensor) = (&self.results[position], &self.signature.results[position]);
        let (stored, size) = self.result_bytes(position, &shape);
        if let Some(conversion) = port.conversion {
            let mut copy = port
                .on_host
                .take(size, || Block::on_host(stored.max(size)))?;
            (conversion.load)(&memory.bytes()[..stored], &mut copy.bytes_mut()[..size]);
            memory = copy;
        }
        extend_signs(tensor.declared, &mut memory.bytes_mut()[..size]);
        Ok(Tensor {
            element: tensor.declared,
            shape,
            size,
            memory,
        })
    }

    /// Names this function and a part of it before the cause.
    #[cold]
    pub(crate) fn within(&self, part: impl std::fmt::Display, error: Error) -> Error {
        error.at(format_args!("@{}: {part}", self.signature.name))
    }

    /// An error of the host program itself.
    #[cold]
    pub(crate) fn failure(&self, why: impl std::fmt::Display) -> Error {
        Error::new(
            ErrorKind::Program,
            format_args!("@{}: {why}", self.signature.name),
        )
    }
}

impl<'f> DeviceArguments<'f> {
    /// Calls the function that they were uploaded for, and waits for the device.
    pub fn call(&self) -> Result<DeviceResults<'f>> {
        let function = self.function;
        function.with_frame(|frame| {
            frame.registers[..self.sizes.len()].copy_from_slice(&self.sizes);
            self.blocks
                .iter()
                .enumerate()
                .for_each(|(position, (_, region))| frame.set_argument(position, *region));
            // SAFETY: `upload` checked the arguments, and they are borrowed until `with_frame` has
            // waited.
            unsafe { frame.run(function, &mut ())? };
            let results =
                (0..function.results.len()).map(|position| frame.take_result(function, position));
            Ok(DeviceResults {
                function,
                results: results.collect::<Result<_>>()?,
            })
        })
    }
}

impl DeviceResults<'_> {
    /// Brings them to the host, in their declared types.
    pub fn download(self) -> Result<Vec<Tensor>> {
        let Self { function, results } = self;
        function.with_frame(|frame| function.download(frame, results))
    }
}
