//! The interpreter of host programs, and the state of one call.
//!
//! A frame is kept from call to call with its queue and its small blocks, so a steady call
//! allocates nothing. Its large blocks go back to the device between calls.

use crate::{
    Activity, Error, Function, ReadyEvent, Result, TensorView, arguments,
    memory::{Block, Region},
    plan::{DispatchStep, Place, Step, Value},
    pool::{MIN_SHARED_BYTES, PooledBlock},
    tensor::Shape,
    transfers::{Transfers, access},
};
use std::{mem, sync::Arc};
use tenon_hal::{DeviceAddress, Dispatch, Extent, Queue, waves::Access};
use tenon_module::Operation;

pub(crate) struct Frame {
    /// From a call's first exchange to its end. It comes first, so that it is dropped before the
    /// memory of its messages.
    pub transfers: Option<Box<Transfers>>,
    pub queue: Box<dyn Queue>,
    pub registers: Vec<i64>,
    /// The events of the calls that compute this one's arguments. If one of those fails, this call
    /// has garbage, and so fails too.
    pub argument_events: Vec<ReadyEvent>,
    /// Where each buffer is during this call.
    buffers: Vec<Region>,
    results: Vec<Option<PooledBlock>>,
    /// The caller's memory, by the position of its result.
    offered: Vec<Option<Block>>,
    temporaries: Vec<Option<PooledBlock>>,
    /// The copies of this call's arguments.
    held: Vec<PooledBlock>,
    /// The memory of this call's buffers.
    kept_alive: Vec<Arc<PooledBlock>>,
    /// The dynamic sizes of the results that have not been taken, last first.
    result_sizes: Vec<i64>,
    // The arguments of one dispatch.
    addresses: Vec<DeviceAddress>,
    extents: Vec<Extent>,
    scalars: Vec<i64>,
    arena: Option<Arc<PooledBlock>>,
}

/// Sees the steps that do work on tensors.
pub(crate) trait Observer {
    fn start(&mut self, _queue: &mut dyn Queue) -> Result<()> {
        Ok(())
    }

    fn step_done(
        &mut self,
        _queue: &mut dyn Queue,
        _activity: impl FnOnce() -> Activity,
    ) -> Result<()> {
        Ok(())
    }

    /// The memory of the step whose end is reported next.
    fn touched(&mut self, _accesses: impl Iterator<Item = Access>) {}

    /// Whether each step is to be complete before the next starts.
    fn times_steps(&self) -> bool {
        false
    }

    /// The host has waited for all steps so far.
    fn waited(&mut self) {}

    /// Every trip of a loop ends with a jump.
    fn jumped(&mut self) -> Result<()> {
        Ok(())
    }

    fn stop(&mut self, _queue: &mut dyn Queue) {}
}

impl Observer for () {}

impl Frame {
    pub(crate) fn new(function: &Function) -> Result<Self> {
        let (plan, loaded) = (&function.plan, &function.loaded);
        let mut buffers = vec![Region::default(); plan.buffers.arena + 1];
        buffers.extend(&function.constants);
        Ok(Self {
            transfers: None,
            queue: loaded.executable.clone().queue()?,
            registers: plan.registers.clone(),
            buffers,
            results: (plan.buffers.results..plan.buffers.temporaries)
                .map(|_| None)
                .collect(),
            offered: Vec::new(),
            temporaries: (plan.buffers.temporaries..plan.buffers.arena)
                .map(|_| None)
                .collect(),
            held: Vec::new(),
            argument_events: Vec::new(),
            result_sizes: Vec::new(),
            addresses: Vec::new(),
            extents: Vec::new(),
            scalars: Vec::new(),
            arena: None,
            kept_alive: Vec::new(),
        })
    }

    /// Checks the types of a call's arguments, and notes their dynamic sizes.
    #[inline]
    pub(crate) fn set_sizes<'a>(
        &mut self,
        function: &Function,
        arguments: impl ExactSizeIterator<Item = TensorView<'a>>,
    ) -> Result<()> {
        let mut registers = self.registers[..function.plan.argument_sizes].iter_mut();
        arguments::check(function.signature(), arguments, |size| {
            if let Some(register) = registers.next() {
                *register = size;
            }
        })
    }

    /// Gives it an arena for the next run.
    #[inline]
    pub(crate) fn begin(&mut self, function: &Function) -> Result<()> {
        if self.arena.is_some() {
            return Ok(());
        }
        let bytes = function.plan.arena_bytes as usize;
        let passed_on = function
            .running_arena
            .lock()
            .and_then(|mut arena| mem::take(&mut *arena).upgrade());
        let pooled = || {
            function
                .workspace
                .take(bytes, || Block::on_device(function.device(), bytes))
                .map(Arc::new)
        };
        let arena = passed_on
            .map_or_else(pooled, Ok)
            .map_err(|error| function.within("the arena", error))?;
        self.buffers[function.plan.buffers.arena] = arena.region(bytes);
        self.arena = Some(arena);
        Ok(())
    }

    /// Lets the function's next call use a large arena while this one still runs. All commands of
    /// this one have been started, so those of the next run after them.
    pub(crate) fn pass_on_arena(&self, function: &Function) {
        if let Some(arena) = self.arena.as_ref().filter(|arena| is_large(arena))
            && let Some(mut slot) = function.running_arena.lock()
        {
            *slot = Arc::downgrade(arena);
        }
    }

    /// Fails if an argument is garbage. The host asks this before it acts on anything that the
    /// device has computed.
    pub(crate) fn wait_for_arguments(&mut self) -> Result<()> {
        self.argument_events
            .drain(..)
            .try_for_each(|event| event.wait())
    }

    /// Keeps a buffer's memory until [`Self::release`].
    pub(crate) fn keep_alive(&mut self, memory: &Arc<PooledBlock>) {
        self.kept_alive.push(memory.clone());
    }

    #[inline]
    pub(crate) fn set_argument(&mut self, position: usize, region: Region) {
        self.buffers[position] = region;
    }

    /// Lets a result of the next run lie in `block`, if it fits.
    pub(crate) fn offer_result(&mut self, position: usize, block: Block) {
        self.offered.resize_with(self.results.len(), || None);
        self.offered[position] = Some(block);
    }

    /// Keeps the first `bytes` of a block until [`Self::release`].
    pub(crate) fn hold(&mut self, block: PooledBlock, bytes: usize) -> Region {
        let region = block.region(bytes);
        self.held.push(block);
        region
    }

    /// Lets go of what belonged to the call that has ended.
    #[inline]
    pub(crate) fn release(&mut self) {
        self.held.clear();
        self.offered.clear();
        self.kept_alive.clear();
        self.argument_events.clear();
        self.arena.take_if(|arena| is_large(arena));
        for temporary in &mut self.temporaries {
            temporary.take_if(|block| is_large(block));
        }
    }

    /// Runs the program to its end. Its last commands may still be in the queue.
    ///
    /// # Safety
    ///
    /// The frame was made for `function`, and has begun. Its arguments and their sizes have been
    /// set and fit the signature, and their memory stays until the queue has finished, as it does
    /// when the frame is dropped.
    pub(crate) unsafe fn run(
        &mut self,
        function: &Function,
        observer: &mut impl Observer,
    ) -> Result<()> {
        let outcome = self.run_steps(function, observer);
        match self.transfers.take() {
            Some(transfers) => transfers.end(&mut *self.queue, outcome),
            None => outcome,
        }
    }

    #[inline]
    fn run_steps(&mut self, function: &Function, observer: &mut impl Observer) -> Result<()> {
        let plan = &function.plan;
        self.buffers[plan.buffers.results..plan.buffers.arena].fill(Region::default());
        self.queue
            .begin_call(&self.registers[..plan.argument_sizes]);
        observer.start(&mut *self.queue)?;
        let mut next = 0;
        loop {
            let step = &plan.steps[next];
            next += 1;
            match *step {
                Step::Allocate { buffer, bytes } => {
                    self.allocate(function, buffer, self.size(function, bytes)?)?
                }
                Step::Dispatch(ref dispatch) => {
                    self.dispatch(function, dispatch)?;
                    observer.touched(Access::of_bindings(&self.addresses, &self.extents));
                    observer.step_done(&mut *self.queue, || Activity::Kernel(dispatch.kernel))?;
                }
                Step::Copy { from, to, bytes } => {
                    let bytes = self.size(function, bytes)?;
                    let (from, to) = (
                        self.locate(function, from, bytes)?,
                        self.locate(function, to, bytes)?,
                    );
                    self.copy(function, from, to, bytes)?;
                    observer.touched(Access::of_copy(from, to, bytes as u64).into_iter());
                    observer.step_done(&mut *self.queue, || Activity::Copy {
                        bytes: bytes as u64,
                    })?;
                }
                Step::Read {
                    result,
                    from,
                    bytes,
                } => {
                    self.registers[result] = self.read(function, from, bytes)?;
                    observer.waited();
                }
                Step::Move { result, value } => self.registers[result] = self.registers[value],
                Step::Compute {
                    result,
                    operation,
                    left,
                    right,
                } => {
                    let value = compute(operation, self.registers[left], self.registers[right]);
                    self.registers[result] =
                        value.ok_or_else(|| function.failure("a size is divided by zero"))?;
                }
                Step::Jump { to } => {
                    observer.jumped()?;
                    next = to;
                }
                Step::JumpIfZero { value, to } if self.registers[value] == 0 => next = to,
                Step::Assert {
                    value,
                    ref message,
                    ref arguments,
                } if self.registers[value] == 0 => {
                    return Err(function.failure(self.fill_in(message, arguments)));
                }
                Step::JumpIfZero { .. } | Step::Assert { .. } => {}
                Step::External(ref external) => {
                    self.call_external(function, external)?;
                    observer.waited();
                    observer.step_done(&mut *self.queue, || {
                        Activity::External(external.name.clone())
                    })?;
                }
                Step::Exchange(ref exchange) => {
                    self.start_exchange(function, exchange)?;
                    if observer.times_steps() {
                        self.finish_transfers()?;
                    }
                    observer.waited();
                    observer.step_done(&mut *self.queue, || {
                        Activity::External(exchange.name.clone())
                    })?;
                }
                Step::WriteRank { place, rank } => self.write_rank(function, place, rank)?,
                Step::Return { ref sizes } => {
                    self.result_sizes.clear();
                    self.result_sizes
                        .extend(sizes.iter().rev().map(|&size| self.registers[size]));
                    observer.stop(&mut *self.queue);
                    return Ok(());
                }
            }
        }
    }

    /// The shape and the memory of the next result, after [`Self::run`].
    pub(crate) fn take_result(
        &mut self,
        function: &Function,
        position: usize,
    ) -> Result<(Shape, PooledBlock)> {
        let tensor = &function.signature().results[position];
        let mut shape = Shape::new();
        for size in &tensor.shape {
            let size =
                size.map_or_else(|| self.result_sizes.pop().unwrap_or(0), |size| size as i64);
            let negative =
                |_| function.failure(format_args!("result {position} has a size of {size}"));
            shape.push(u64::try_from(size).map_err(negative)?);
        }
        let held = self.buffers[function.plan.buffers.results + position].bytes;
        if tensor
            .stored
            .tensor_bytes(&shape)
            .is_none_or(|bytes| bytes as u64 > held)
        {
            return Err(function.failure(format_args!(
                "result {position} has {held} bytes, too few for {shape:?}"
            )));
        }
        let memory = self.results[position]
            .take()
            .map_or_else(|| Block::on_host(0).map(PooledBlock::from), Ok)?;
        Ok((shape, memory))
    }

    /// The value of a register that holds a size.
    #[inline(always)]
    pub(crate) fn size(&self, function: &Function, value: Value) -> Result<usize> {
        let size = self.registers[value];
        usize::try_from(size).map_err(|_| negative_size(function, size))
    }

    /// The address of a range, if it lies within its buffer.
    #[inline(always)]
    pub(crate) fn locate(
        &self,
        function: &Function,
        place: Place,
        bytes: usize,
    ) -> Result<DeviceAddress> {
        let (offset, region) = (place.offset, self.buffers[place.buffer]);
        if bytes == 0 {
            return Ok(function.loaded.nothing.region(0).address);
        }
        if offset.saturating_add(bytes as u64) > region.bytes {
            return Err(beyond_buffer(function, place, bytes, region.bytes));
        }
        Ok(region.address + offset)
    }

    fn allocate(&mut self, function: &Function, buffer: usize, bytes: usize) -> Result<()> {
        let table = function.plan.buffers;
        // Its old memory may be freed.
        if self.transfers.is_some() {
            let Region { address, bytes } = self.buffers[buffer];
            self.wait_for_transfers([access(address, bytes as usize, true)].into_iter())?;
        }
        let fresh = || {
            Block::on_device(function.device(), bytes)
                .map_err(|error| function.within(table.describe(buffer), error))
        };
        self.buffers[buffer] = if let Some(position) = buffer.checked_sub(table.temporaries) {
            let slot = &mut self.temporaries[position];
            if slot.as_ref().is_some_and(|block| block.capacity() < bytes) {
                self.queue.finish()?;
                *slot = None;
            }
            let block = match slot {
                Some(block) => block,
                None => slot.insert(function.workspace.take(bytes, fresh)?),
            };
            block.middle(bytes)
        } else {
            let position = buffer - table.results;
            if self.results[position].is_some() {
                self.queue.finish()?;
                self.results[position] = None;
            }
            let offered = self
                .offered
                .get_mut(position)
                .and_then(|block| block.take_if(|it| bytes <= it.capacity()));
            let kept = || function.results[position].on_device.take(bytes, fresh);
            self.results[position]
                .insert(offered.map(PooledBlock::from).map_or_else(kept, Ok)?)
                .region(bytes)
        };
        Ok(())
    }

    fn dispatch(&mut self, function: &Function, step: &DispatchStep) -> Result<()> {
        self.addresses.clear();
        self.extents.clear();
        let [x, y, z] = step.grid;
        let (x, y, z) = (
            self.size(function, x)? as u64,
            self.size(function, y)? as u64,
            self.size(function, z)? as u64,
        );
        if x == 0 || y == 0 || z == 0 {
            return Ok(());
        }
        let tiles = (x as i64).checked_mul(y as i64);
        if tiles
            .and_then(|tiles| tiles.checked_mul(z as i64))
            .is_none()
        {
            return Err(too_many_tiles(function, [x, y, z]));
        }
        for binding in &step.bindings {
            let bytes = self.size(function, binding.bytes)?;
            self.addresses
                .push(self.locate(function, binding.place, bytes)?);
            self.extents.push(Extent {
                bytes: bytes as u64,
                written: binding.written,
            });
        }
        if let Some(transfers) = &mut self.transfers {
            let accesses = Access::of_bindings(&self.addresses, &self.extents);
            transfers.make_way(&mut *self.queue, accesses)?;
        }
        self.scalars.clear();
        self.scalars
            .extend(step.scalars.iter().map(|&scalar| self.registers[scalar]));
        let mut dispatch = Dispatch::default();
        (dispatch.kernel, dispatch.grid, dispatch.scratch_bytes) = (
            step.kernel,
            [x, y, z],
            self.size(function, step.scratch_bytes)?,
        );
        (dispatch.buffers, dispatch.extents, dispatch.scalars) =
            (&self.addresses, &self.extents, &self.scalars);
        // SAFETY: every range is within its buffer, which stays until the queue has finished.
        // Validation keeps written bindings off arguments and constants, and the module is trusted
        // to call its kernels rightly.
        unsafe { self.queue.dispatch(&dispatch) }
    }

    /// Both ends have been [located](Self::locate).
    fn copy(
        &mut self,
        function: &Function,
        from: DeviceAddress,
        to: DeviceAddress,
        bytes: usize,
    ) -> Result<()> {
        self.wait_for_transfers(Access::of_copy(from, to, bytes as u64).into_iter())?;
        match from.abs_diff(to) {
            0 => Ok(()),
            distance if distance < bytes as u64 => {
                Err(function.failure("the two ends of a copy overlap"))
            }
            // SAFETY: the ranges are apart and within their buffers, and validation says that `to`
            // may be written.
            _ => unsafe { self.queue.copy(from, to, bytes) },
        }
    }

    fn read(&mut self, function: &Function, from: Place, bytes: usize) -> Result<i64> {
        self.wait_for_arguments()?;
        let (from, mut word) = (self.locate(function, from, bytes)?, [0; 8]);
        self.wait_for_transfers([access(from, bytes, false)].into_iter())?;
        // SAFETY: the range is within its buffer.
        unsafe { self.queue.download(from, &mut word[8 - bytes..])? };
        Ok(i64::from_le_bytes(word) >> (64 - 8 * bytes))
    }

    #[cold]
    fn fill_in(&self, message: &str, arguments: &[Value]) -> String {
        arguments
            .iter()
            .enumerate()
            .fold(message.into(), |message, (position, &argument)| {
                message.replace(
                    &format!("{{{position}}}"),
                    &self.registers[argument].to_string(),
                )
            })
    }
}

/// After a failure, commands may still be using the frame's memory and the caller's.
impl Drop for Frame {
    fn drop(&mut self) {
        let _ = self.queue.finish();
    }
}

// A loop of small kernels spends half of its time on checks, so their messages are made elsewhere.

#[cold]
fn negative_size(function: &Function, size: i64) -> Error {
    function.failure(format_args!("a size is {size}"))
}

#[cold]
fn too_many_tiles(function: &Function, grid: [u64; 3]) -> Error {
    function.failure(format_args!("a grid of {grid:?} has too many tiles"))
}

#[cold]
fn beyond_buffer(function: &Function, place: Place, bytes: usize, held: u64) -> Error {
    let (name, offset) = (function.plan.buffers.describe(place.buffer), place.offset);
    function.failure(format_args!(
        "sizes disagree: {bytes} bytes at offset {offset} of {name}, which has {held}"
    ))
}

/// Whether a block is worth giving back between calls.
fn is_large(block: &Block) -> bool {
    block.capacity() >= MIN_SHARED_BYTES
}

/// `None` for a division by zero.
#[inline]
fn compute(operation: Operation, left: i64, right: i64) -> Option<i64> {
    let (unsigned_left, unsigned_right) = (left as u64, right as u64);
    Some(match operation {
        Operation::Add => left.wrapping_add(right),
        Operation::Subtract => left.wrapping_sub(right),
        Operation::Multiply => left.wrapping_mul(right),
        Operation::Divide => (right != 0).then(|| left.wrapping_div(right))?,
        Operation::Remainder => (right != 0).then(|| left.wrapping_rem(right))?,
        Operation::DivideUnsigned => unsigned_left.checked_div(unsigned_right)? as i64,
        Operation::RemainderUnsigned => unsigned_left.checked_rem(unsigned_right)? as i64,
        Operation::Minimum => left.min(right),
        Operation::Maximum => left.max(right),
        Operation::And => left & right,
        Operation::Or => left | right,
        Operation::Xor => left ^ right,
        Operation::ShiftLeft => left.wrapping_shl(right as u32),
        Operation::ShiftRight => left.wrapping_shr(right as u32),
        Operation::ShiftRightUnsigned => unsigned_left.wrapping_shr(right as u32) as i64,
        Operation::Equal => (left == right).into(),
        Operation::Less => (left < right).into(),
        Operation::LessUnsigned => (unsigned_left < unsigned_right).into(),
    })
}
