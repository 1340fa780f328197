//! Calls that take buffers and give buffers, and the donation of their arguments.

use crate::{
    Buffer, Error, ErrorKind, Function, ReadyEvent, Result, TensorView, arguments,
    buffer::{Contents, Layout},
    frame::{Frame, Observer},
    memory::Block,
    ready::Running,
};
use smallvec::SmallVec;
use std::sync::Arc;
use tenon_module::InPlace;

/// One argument of [`Function::execute`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Argument<'a> {
    /// A buffer. If the function [donates](crate::Signature::donates) this argument, the call
    /// consumes it.
    Buffer(&'a Buffer),
    /// A buffer that stays whole, even as a donated argument. The function then updates a copy.
    Kept(&'a Buffer),
    /// A tensor in the host's memory. It is never written, and the call is done with it when it
    /// returns.
    Host(TensorView<'a>),
}

impl<'a> From<&'a Buffer> for Argument<'a> {
    fn from(buffer: &'a Buffer) -> Self {
        Self::Buffer(buffer)
    }
}

impl<'a> From<TensorView<'a>> for Argument<'a> {
    fn from(tensor: TensorView<'a>) -> Self {
        Self::Host(tensor)
    }
}

impl<'a> Argument<'a> {
    fn buffer(self) -> Option<&'a Buffer> {
        match self {
            Self::Buffer(buffer) | Self::Kept(buffer) => Some(buffer),
            Self::Host(_) => None,
        }
    }

    fn type_view(self) -> TensorView<'a> {
        match self {
            Self::Buffer(buffer) | Self::Kept(buffer) => buffer.type_view(),
            Self::Host(tensor) => tensor,
        }
    }
}

/// The buffers of one call, while it reads them.
#[derive(Default)]
struct Claims<'a>(SmallVec<[Claim<'a>; 8]>);

struct Claim<'a> {
    position: usize,
    buffer: &'a Buffer,
    contents: Arc<Contents>,
    is_donated: bool,
    /// The result that may be written over it.
    overwritten_by: Option<usize>,
}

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
        self.device().make_room_for_call();
        // The frame is dropped first, which waits for whatever a failed call has started.
        let mut claims = Claims::default();
        let mut frame = self.take_frame()?;
        frame.set_sizes(self, arguments.iter().map(|argument| argument.type_view()))?;
        self.claim(arguments, &mut claims)?;
        self.bind_claimed(&mut frame, arguments, &claims)?;
        frame.begin(self)?;
        self.offer_donated(&mut frame, &mut claims);
        // SAFETY: the arguments have been checked. Those of the host are borrowed until this
        // returns, which only a device that shares the host's memory needs, and that is waited for
        // below. The frame holds the memory of the others.
        unsafe { frame.run(self, observer)? };

        let mut results = SmallVec::<[_; 4]>::new();
        for (position, tensor) in self.signature().results.iter().enumerate() {
            let (shape, memory) = frame.take_result(self, position)?;
            let donor = claims
                .0
                .iter()
                .find(|claim| claim.overwritten_by == Some(position) && memory.is_borrowed());
            let memory =
                donor.map_or_else(|| Arc::new(memory), |claim| claim.contents.memory.clone());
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
        claims.0.clear();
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

    /// Takes the contents of each buffer, and consumes the donated ones.
    fn claim<'a>(&self, arguments: &[Argument<'a>], claims: &mut Claims<'a>) -> Result<()> {
        for (position, &argument) in arguments.iter().enumerate() {
            let Some(buffer) = argument.buffer() else {
                continue;
            };
            let contents = buffer
                .contents()
                .and_then(|contents| self.device().check_holds(buffer).map(|()| contents));
            let contents = contents.map_err(|error| self.in_argument(position, error))?;
            claims.0.push(Claim {
                position,
                buffer,
                contents,
                is_donated: false,
                overwritten_by: None,
            });
        }
        // Only now, since a buffer may also be another argument of this call.
        for donation in &self.signature().donations {
            let position = donation.argument as usize;
            let Argument::Buffer(buffer) = arguments[position] else {
                continue;
            };
            match buffer.donate(&self.name) {
                Ok(()) => claims.at(position).is_donated = true,
                Err(error) => {
                    let twin = claims
                        .0
                        .iter()
                        .find(|claim| claim.is_donated && claim.buffer.is(buffer));
                    let twice = |twin: &Claim| {
                        format!("the buffer is also donated as argument {}", twin.position)
                    };
                    let error = twin.map_or(error, |twin| {
                        Error::new(ErrorKind::InvalidArgument, twice(twin))
                    });
                    return Err(self.in_argument(position, error));
                }
            }
        }
        Ok(())
    }

    fn bind_claimed(
        &self,
        frame: &mut Frame,
        arguments: &[Argument],
        claims: &Claims,
    ) -> Result<()> {
        for (position, argument) in arguments.iter().enumerate() {
            if let Argument::Host(tensor) = *argument {
                self.bind(frame, position, tensor)?;
            }
        }
        for &Claim {
            position,
            buffer,
            ref contents,
            ..
        } in &claims.0
        {
            if self.takes_as_stored(position, buffer) {
                frame.set_argument(position, buffer.region(contents));
                frame.keep_alive(&contents.memory);
                if !buffer.ready().is_trivial() {
                    frame.argument_events.push(buffer.ready().clone());
                }
            } else {
                // The two modules were compiled with different type flags.
                let region = self.stage(frame, position, buffer.copy_to_host(contents)?.view())?;
                frame.set_argument(position, region);
            }
        }
        Ok(())
    }

    fn takes_as_stored(&self, position: usize, buffer: &Buffer) -> bool {
        self.signature().arguments[position].stored.bits() == buffer.stored().bits()
    }

    /// Lets results lie in the donated buffers that nothing else can read any more.
    fn offer_donated(&self, frame: &mut Frame, claims: &mut Claims) {
        for &InPlace { argument, result } in &self.plan.in_place {
            let Some(claim) = claims.find(argument as usize) else {
                continue;
            };
            let is_ours = claim.is_donated
                && Arc::get_mut(&mut claim.contents).is_some_and(|contents| contents.is_writable);
            if is_ours && self.takes_as_stored(claim.position, claim.buffer) {
                // SAFETY: the frame keeps the memory alive, and nothing else reads it.
                frame.offer_result(result as usize, unsafe {
                    Block::alias(&claim.contents.memory)
                });
                claim.overwritten_by = Some(result as usize);
            }
        }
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
        let ready = ReadyEvent::after(Running {
            function: self.name.clone(),
            frame,
            idle_frames: self.idle_frames.clone(),
        });
        self.device().note_running(ready.clone());
        Ok(ready)
    }

    #[cold]
    fn in_argument(&self, position: usize, error: Error) -> Error {
        error.at(self.signature().describe_argument(position))
    }
}

impl<'a> Claims<'a> {
    fn find(&mut self, position: usize) -> Option<&mut Claim<'a>> {
        let found = self
            .0
            .binary_search_by_key(&position, |claim| claim.position);
        Some(&mut self.0[found.ok()?])
    }

    fn at(&mut self, position: usize) -> &mut Claim<'a> {
        self.find(position).expect("each buffer has been claimed")
    }
}

/// Claims are left only by a call that has failed.
impl Drop for Claims<'_> {
    fn drop(&mut self) {
        for claim in self.0.drain(..).filter(|claim| claim.is_donated) {
            claim
                .buffer
                .undo_donation(claim.overwritten_by.is_none().then_some(claim.contents));
        }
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
