//! A loaded function, and the calls that wait for it and give tensors of the host.

use crate::{
    Device, Error, ErrorKind, Profile, Result, Signature, Tensor, TensorView,
    conversion::{Conversion, extend_signs},
    foreign_file::ForeignFiles,
    frame::{Frame, Observer},
    free_list::{BriefLock, FreeList},
    issue::Claims,
    memory::{Block, Region},
    plan::Plan,
    pool::{BlockPool, PooledBlock},
    profile::Recorder,
    program::Loaded,
    tensor::Shape,
};
use std::sync::{Arc, Weak};

/// A public function of a [`Program`](crate::Program). Several threads may call it at once.
pub struct Function {
    pub(crate) loaded: Arc<Loaded>,
    pub(crate) plan: Plan,
    pub(crate) arguments: Vec<Port>,
    pub(crate) results: Vec<Port>,
    pub(crate) shares_host_memory: bool,
    pub(crate) name: Arc<str>,
    /// Where each of the plan's constants is.
    pub(crate) constants: Vec<Region>,
    /// Those in which it reads some of them.
    pub(crate) foreign_files: ForeignFiles,
    /// For the arena and the temporaries.
    pub(crate) workspace: Arc<BlockPool>,
    /// The arena of a call that may still be running, which the next can share.
    pub(crate) running_arena: BriefLock<Weak<PooledBlock>>,
    /// One for each call that has ever run beside the others.
    pub(crate) idle_frames: Arc<FreeList<Box<Frame>>>,
    signature: Signature,
}

/// How one argument or result passes between the caller and the device.
pub(crate) struct Port {
    pub conversion: Option<Conversion>,
    pub on_host: Arc<BlockPool>,
    pub on_device: Arc<BlockPool>,
}

impl Function {
    pub(crate) fn new(
        loaded: Arc<Loaded>,
        signature: Signature,
        plan: Plan,
        constants: Vec<Region>,
    ) -> Self {
        let port = |&conversion| Port {
            conversion,
            on_host: loaded.device.new_host_pool(),
            on_device: loaded.device.new_pool(),
        };
        Self {
            arguments: plan.argument_conversions.iter().map(port).collect(),
            results: plan.result_conversions.iter().map(port).collect(),
            shares_host_memory: loaded.device.shares_host_memory(),
            name: signature.name.as_str().into(),
            workspace: loaded.device.new_pool(),
            foreign_files: ForeignFiles::default(),
            running_arena: BriefLock::default(),
            idle_frames: Arc::new(FreeList::new(usize::MAX)),
            loaded,
            plan,
            signature,
            constants,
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

    /// Calls it on tensors of the host, and waits for its results. No argument is written, donated
    /// or not.
    ///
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

    /// `prepare` sees the frame just before it runs.
    pub(crate) fn call_observed(
        &self,
        arguments: &[TensorView],
        observer: &mut impl Observer,
        prepare: impl FnOnce(&mut Frame),
    ) -> Result<Vec<Tensor>> {
        // SAFETY: tensors of the host make no claims, and are borrowed until the queue has
        // finished.
        let mut frame = unsafe { self.issue(arguments, &mut Claims::new(), observer, prepare)? };
        frame.queue.finish()?;

        let results = if self.shares_host_memory {
            let mut results = Vec::with_capacity(self.results.len());
            for position in 0..self.results.len() {
                let (shape, memory) = frame.take_result(self, position)?;
                results.push(self.deliver(position, shape, memory)?);
            }
            results
        } else {
            let on_device =
                (0..self.results.len()).map(|position| frame.take_result(self, position));
            let on_device = on_device.collect::<Result<_>>()?;
            self.download(&mut frame, on_device)?
        };
        self.put_frame(frame);
        Ok(results)
    }

    /// Runs an initializer, and gives its results, which belong to no pool.
    pub(crate) fn initialize(&self, result_bytes: &[u64]) -> Result<Vec<Block>> {
        let allocate = |&bytes: &u64| {
            Block::on_device(self.device(), bytes as usize)
                .map_err(|error| self.within("a result", error))
        };
        let results = result_bytes
            .iter()
            .map(allocate)
            .collect::<Result<Vec<_>>>()?;
        let mut frame = self.take_frame()?;
        frame.begin(self)?;
        for (position, result) in results.iter().enumerate() {
            // SAFETY: the frame is dropped before `results` is.
            frame.offer_result(position, unsafe { Block::alias(result) });
        }
        // SAFETY: it has no arguments.
        unsafe { frame.run(self, &mut ())? };
        frame.queue.finish()?;
        self.foreign_files.check_unchanged()?;
        for (position, &bytes) in result_bytes.iter().enumerate() {
            if !frame.take_result(self, position)?.1.is_borrowed() && bytes > 0 {
                return Err(self.failure(format_args!(
                    "result {position} is not allocated once, at its size"
                )));
            }
        }
        Ok(results)
    }

    #[inline]
    pub(crate) fn take_frame(&self) -> Result<Box<Frame>> {
        self.idle_frames
            .take()
            .map_or_else(|| Frame::new(self).map(Box::new), Ok)
    }

    /// Keeps a frame whose queue has finished.
    #[inline]
    pub(crate) fn put_frame(&self, mut frame: Box<Frame>) {
        frame.release();
        self.idle_frames.put(&mut Some(frame));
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
