//! Runs each command at once, on the calling thread and the pool's.

use crate::{LoadedKernels, pool::Caller};
use std::{
    ffi::c_void,
    ops::Range,
    ptr,
    sync::{Arc, Mutex, PoisonError},
    time::Instant,
};
use tenon_hal::{Allocation, DeviceAddress, Dispatch, HostMemory, Queue, Result, Span};

pub(crate) type KernelFunction = unsafe extern "C" fn(
    buffers: *const *mut c_void,
    scalars: *const i64,
    tile: i64,
    scratch: *mut c_void,
);

/// A copy is split into tiles of this size. Each takes a few microseconds, ten times the cost of
/// sharing it out.
const COPY_TILE: usize = 128 << 10;

pub(crate) struct LocalQueue {
    loaded: Arc<LoadedKernels>,
    /// It counts against the cores from the first dispatch until the queue finishes.
    pub caller: Caller,
    /// One for each thread that has had a tile, the caller's first.
    scratch: Vec<HostMemory>,
    /// What each of `scratch` holds.
    scratch_bytes: usize,
    /// While tracing, what each thread has done.
    spans: Option<Vec<Mutex<Vec<Span>>>>,
}

impl LocalQueue {
    pub(crate) fn new(loaded: Arc<LoadedKernels>) -> Self {
        Self {
            caller: Caller::new(&loaded.pool),
            loaded,
            scratch: Vec::new(),
            scratch_bytes: 0,
            spans: None,
        }
    }

    #[cold]
    fn grow_scratch(&mut self, threads: usize, bytes: usize) -> Result<()> {
        if bytes > self.scratch_bytes {
            (self.scratch, self.scratch_bytes) = (Vec::new(), bytes);
        }
        while self.scratch.len() < threads {
            self.scratch.push(
                HostMemory::new(self.scratch_bytes)
                    .map_err(|error| error.at("a kernel's scratch"))?,
            );
        }
        Ok(())
    }
}

impl Queue for LocalQueue {
    unsafe fn dispatch(&mut self, dispatch: &Dispatch) -> Result<()> {
        let tiles = dispatch.grid.iter().product();
        let threads = if tiles == 1 {
            1
        } else {
            self.loaded.pool.threads()
        };
        if threads > self.scratch.len() || dispatch.scratch_bytes > self.scratch_bytes {
            self.grow_scratch(threads, dispatch.scratch_bytes)?;
        }
        let Dispatch {
            kernel,
            buffers,
            scalars,
            ..
        } = *dispatch;
        let (function, scratch) = (self.loaded.kernels[kernel], &self.scratch[..]);
        let run = move |tiles: Range<u64>, thread: usize| {
            let scratch = scratch[thread].address() as *mut c_void;
            for tile in tiles {
                // SAFETY: the caller vouches for the arguments, and no other thread has this
                // scratch.
                unsafe {
                    function(
                        buffers.as_ptr().cast(),
                        scalars.as_ptr(),
                        tile as i64,
                        scratch,
                    )
                }
            }
        };
        self.caller.enter();
        match &self.spans {
            None if threads == 1 => run(0..tiles, 0),
            None => self.caller.run(tiles, &run),
            Some(spans) => self.caller.run(tiles, &|tiles, thread| {
                let start = Instant::now();
                run(tiles.clone(), thread);
                let span = Span::new(thread, kernel, tiles, start..Instant::now());
                spans[thread]
                    .lock()
                    .unwrap_or_else(PoisonError::into_inner)
                    .push(span);
            }),
        }
        Ok(())
    }

    unsafe fn copy(&mut self, from: DeviceAddress, to: DeviceAddress, bytes: usize) -> Result<()> {
        let copy = move |Range { start, end }: Range<usize>| {
            // SAFETY: the range is within `bytes`, for which the caller vouches, and each thread
            // has its own.
            unsafe {
                ptr::copy_nonoverlapping(
                    (from as *const u8).add(start),
                    (to as *mut u8).add(start),
                    end - start,
                )
            }
        };
        if bytes < 2 * COPY_TILE {
            copy(0..bytes);
        } else {
            let edge = move |tile: u64| bytes.min(tile as usize * COPY_TILE);
            self.caller
                .run(bytes.div_ceil(COPY_TILE) as u64, &|tiles, _| {
                    copy(edge(tiles.start)..edge(tiles.end))
                });
        }
        Ok(())
    }

    unsafe fn upload(&mut self, from: &[u8], to: DeviceAddress) -> Result<()> {
        // SAFETY: the caller vouches for `to`, and nothing writes a borrowed slice.
        unsafe { self.copy(from.as_ptr() as DeviceAddress, to, from.len()) }
    }

    unsafe fn download(&mut self, from: DeviceAddress, to: &mut [u8]) -> Result<()> {
        // SAFETY: the caller vouches for `from`, and nothing else uses `to`.
        unsafe { self.copy(from, to.as_mut_ptr() as DeviceAddress, to.len()) }
    }

    fn finish(&mut self) -> Result<()> {
        self.caller.leave();
        Ok(())
    }

    fn for_each(&self, count: usize, task: &(dyn Fn(usize) + Sync)) {
        // Host functions run after the queue has finished, so it holds no seat.
        Caller::new(&self.loaded.pool).run(count as u64, &|tiles, _| {
            tiles.for_each(|tile| task(tile as usize))
        });
    }

    fn trace(&mut self, on: bool) -> Vec<Span> {
        let fresh = on.then(|| {
            (0..self.loaded.pool.threads())
                .map(|_| Mutex::default())
                .collect()
        });
        let recorded = std::mem::replace(&mut self.spans, fresh)
            .into_iter()
            .flatten();
        recorded
            .flat_map(|spans| spans.into_inner().unwrap_or_else(PoisonError::into_inner))
            .collect()
    }
}
