//! Streams and events. Nothing runs until it is waited for, and then nothing that came after it.

use super::*;
use crate::memory::Fault;
use std::collections::VecDeque;

const NOT_READY: Code = 600;

#[derive(Default)]
pub struct Stream {
    pub waiting: VecDeque<Launch>,
    /// How many launches have run.
    done: usize,
}

/// The first so many launches of a stream. An event has the one that was last recorded.
#[derive(Clone, Copy)]
pub struct Point {
    stream: Handle,
    launches: usize,
}

impl Context {
    fn end_of(&self, stream: Handle) -> Point {
        let Stream { waiting, done } = live(self.streams.get(&stream), "stream");
        Point {
            stream,
            launches: done + waiting.len(),
        }
    }

    /// The point of an event, unless that has been reached. One that was never recorded is complete,
    /// and so is a stream that has been destroyed.
    fn pending(&self, event: Handle) -> Option<Point> {
        let point = (*live(self.events.get(&event), "event"))?;
        (self.streams.get(&point.stream)?.done < point.launches).then_some(point)
    }
}

impl State {
    fn run_until(&mut self, point: Point) -> Outcome {
        let (counted, context) = (self.settings.log_traffic, self.context());
        let stream = live(context.streams.get_mut(&point.stream), "stream");
        let count = point.launches - stream.done;
        stream.done = point.launches;
        for launch in stream.waiting.drain(..count) {
            match launch.run(&mut context.global, counted) {
                Ok(None) => {}
                Ok(Some(traffic)) => {
                    eprintln!(
                        "{}: {} blocks of {}, {traffic}",
                        launch.kernel.name, launch.grid[0], launch.block[0]
                    );
                }
                Err(Fault(code, why)) => {
                    eprintln!("the stand-in for libcuda: {why}");
                    return Err(*context.fault.insert(code));
                }
            }
        }
        Ok(())
    }
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamCreate(stream: Out<Handle>, flags: u32) -> Code {
    in_context("cuStreamCreate", |state| {
        require(flags <= 1, "unknown flags for a stream");
        let handle = state.new_handle();
        state.context().streams.insert(handle, Stream::default());
        give(stream, handle)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamDestroy_v2(stream: Handle) -> Code {
    in_context("cuStreamDestroy", |state| {
        let left = live(state.context().streams.remove(&stream), "stream").waiting;
        require(
            left.is_empty(),
            "a stream was destroyed with work that no one has waited for",
        );
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamSynchronize(stream: Handle) -> Code {
    in_context("cuStreamSynchronize", |state| {
        let end = state.context().end_of(stream);
        state.run_until(end)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuEventCreate(event: Out<Handle>, flags: u32) -> Code {
    in_context("cuEventCreate", |state| {
        require(flags == 2, "only CU_EVENT_DISABLE_TIMING is imitated");
        let handle = state.new_handle();
        state.context().events.insert(handle, None);
        give(event, handle)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuEventDestroy_v2(event: Handle) -> Code {
    in_context("cuEventDestroy", |state| {
        live(state.context().events.remove(&event), "event");
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuEventRecord(event: Handle, stream: Handle) -> Code {
    in_context("cuEventRecord", |state| {
        let context = state.context();
        let end = context.end_of(stream);
        *live(context.events.get_mut(&event), "event") = Some(end);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuEventSynchronize(event: Handle) -> Code {
    in_context("cuEventSynchronize", |state| {
        state
            .context()
            .pending(event)
            .map_or(Ok(()), |point| state.run_until(point))
    })
}

/// After each "not yet" one launch runs, so that a caller who only asks gets there in the end.
#[unsafe(no_mangle)]
extern "C" fn cuEventQuery(event: Handle) -> Code {
    in_context("cuEventQuery", |state| {
        let Some(Point { stream, .. }) = state.context().pending(event) else {
            return Ok(());
        };
        let launches = state.context().streams[&stream].done + 1;
        state.run_until(Point { stream, launches })?;
        Err(NOT_READY)
    })
}
