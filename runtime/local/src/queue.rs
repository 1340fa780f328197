//! Runs commands on the calling thread and the pool's: at once, or in
//! [waves](tenon_hal::waves) if they would leave threads idle.

use crate::{
    LoadedKernels,
    pool::Caller,
    sharing::{Call, SHORT, Sharing},
    timing::Timing,
};
use std::{
    ffi::c_void,
    ops::Range,
    ptr,
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};
use tenon_hal::{
    Allocation, DeviceAddress, Dispatch, HostMemory, Queue, Result, Span,
    waves::{Access, Cost, HANDOVER, Waves, are_worth_joining},
};

pub(crate) type KernelFunction = unsafe extern "C" fn(
    buffers: *const *mut c_void,
    scalars: *const i64,
    tile: i64,
    scratch: *mut c_void,
);

/// A copy is split into tiles of this size. Each takes a few microseconds, ten times the cost of
/// sharing it out.
const COPY_TILE: usize = 128 << 10;
const COPY_TILE_TIME: Duration = Duration::from_micros(4);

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
    /// One for each kernel; or none, if all must run at once.
    timings: Vec<Timing>,
    /// From the first short kernel that could be shared out. Other functions have nothing to learn.
    sharing: Option<Sharing>,
    call: Call,
    held: Waves<Held>,
    /// The arguments of the dispatches that are held.
    held_buffers: Vec<DeviceAddress>,
    held_scalars: Vec<i64>,
}

/// A dispatch that has yet to run.
struct Held {
    function: KernelFunction,
    cost: Cost,
    /// Where its arguments start, among all that are held.
    first_buffer: usize,
    first_scalar: usize,
}

impl LocalQueue {
    pub(crate) fn new(loaded: Arc<LoadedKernels>) -> Self {
        let may_hold = loaded.pool.threads() > 1 && !loaded.may_stop;
        Self {
            timings: vec![Timing::default(); if may_hold { loaded.kernels.len() } else { 0 }],
            sharing: None,
            call: Call::default(),
            held: Waves::new(loaded.pool.threads()),
            held_buffers: Vec::new(),
            held_scalars: Vec::new(),
            caller: Caller::new(&loaded.pool),
            loaded,
            scratch: Vec::new(),
            scratch_bytes: 0,
            spans: None,
        }
    }

    #[cold]
    fn grow_scratch(&mut self, threads: usize, bytes: usize) -> Result<()> {
        // What is held needs the scratch that there is, which is lost if more cannot be had.
        self.run_held();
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

    #[inline]
    fn has_scratch(&self, threads: usize, bytes: usize) -> bool {
        threads <= self.scratch.len() && bytes <= self.scratch_bytes
    }

    /// # Safety
    ///
    /// As for [`Queue::dispatch`], `wave` is its place, and every thread has its scratch.
    unsafe fn hold(&mut self, dispatch: &Dispatch, wave: usize, cost: Cost) {
        let held = Held {
            function: self.loaded.kernels[dispatch.kernel],
            cost,
            first_buffer: self.held_buffers.len(),
            first_scalar: self.held_scalars.len(),
        };
        self.held_buffers.extend(dispatch.buffers);
        self.held_scalars.extend(dispatch.scalars);
        let accesses = Access::of_bindings(dispatch.buffers, dispatch.extents);
        if self.held.hold(wave, held, cost, accesses) {
            self.run_held();
        }
    }

    #[inline]
    fn run_held(&mut self) {
        if !self.held.is_empty() {
            self.run_waves();
        }
    }

    fn run_waves(&mut self) {
        let (buffers, scalars, scratch) = (&self.held_buffers, &self.held_scalars, &self.scratch);
        // The tiles of some dispatches are numbered one after another.
        let mut run_together = |dispatches: &[Held]| {
            let all = dispatches.iter().map(|held| held.cost.tiles).sum();
            self.caller.run(all, &|tiles, thread| {
                let mut first = 0;
                for held in dispatches {
                    let end = first + held.cost.tiles;
                    for tile in tiles.start.max(first)..tiles.end.min(end) {
                        // SAFETY: whoever gave the dispatch vouches for its arguments until the
                        // queue has finished. Nothing in its wave conflicts with it, and no other
                        // thread has this scratch.
                        unsafe {
                            (held.function)(
                                buffers[held.first_buffer..].as_ptr().cast(),
                                scalars[held.first_scalar..].as_ptr(),
                                (tile - first) as i64,
                                scratch[thread].address() as *mut c_void,
                            )
                        }
                    }
                    first = end;
                }
            });
        };
        self.held.drain(|wave| {
            if are_worth_joining(wave.iter().map(|held| held.cost)) {
                run_together(wave);
            } else {
                wave.chunks(1).for_each(&mut run_together);
            }
        });
        self.held_buffers.clear();
        self.held_scalars.clear();
    }

    /// Whether the caller is to keep work to itself that takes so long on one thread.
    #[inline]
    fn keeps(&mut self, time: Duration) -> bool {
        if time >= SHORT {
            return false;
        }
        self.sharing.get_or_insert_default();
        self.call.is_alone()
    }

    /// Runs it on the caller's thread alone if `sharers` is 1, and else on the pool.
    ///
    /// # Safety
    ///
    /// As for [`Queue::dispatch`], and it conflicts with nothing that is held.
    #[inline]
    unsafe fn run_now(&mut self, dispatch: &Dispatch, tiles: u64, sharers: usize) -> Result<()> {
        // Any thread may steal a tile.
        let threads = if sharers == 1 {
            1
        } else {
            self.loaded.pool.threads()
        };
        if !self.has_scratch(threads, dispatch.scratch_bytes) {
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
}

impl Queue for LocalQueue {
    fn begin_call(&mut self, sizes: &[i64]) {
        if let Some(sharing) = &mut self.sharing {
            sharing.next_call(&mut self.call, sizes);
        }
    }

    unsafe fn dispatch(&mut self, dispatch: &Dispatch) -> Result<()> {
        let tiles = dispatch.grid[0] * dispatch.grid[1] * dispatch.grid[2];
        let threads = self.loaded.pool.threads();
        let sharers = tiles.min(threads as u64) as usize;
        self.call.count();
        let Some(timing) = self
            .timings
            .get_mut(dispatch.kernel)
            .filter(|_| self.spans.is_none())
        else {
            // SAFETY: the caller keeps the same contract, and nothing is held.
            return unsafe { self.run_now(dispatch, tiles, sharers) };
        };
        let (is_due, time) = (timing.next_run(), timing.estimate(tiles));
        // Any other kernel stays on the caller's thread in either way.
        let may_move = tiles > 1 || time >= HANDOVER;
        let is_kept = may_move && !time.is_zero() && self.keeps(time);
        let sharers = if is_kept { 1 } else { sharers };
        if is_due || is_kept {
            self.run_held();
            let start = is_due.then(Instant::now);
            // SAFETY: as above.
            unsafe { self.run_now(dispatch, tiles, sharers)? };
            if let Some(start) = start {
                self.timings[dispatch.kernel].record(start.elapsed() * sharers as u32, tiles);
            }
            return Ok(());
        }
        let (cost, accesses) = (
            Cost { tiles, time },
            Access::of_bindings(dispatch.buffers, dispatch.extents),
        );
        match self.held.place(cost, accesses) {
            // SAFETY: the caller keeps the same contract, and a dispatch with no place has no
            // conflict.
            None => unsafe { self.run_now(dispatch, tiles, sharers) },
            Some(wave) if self.has_scratch(threads, dispatch.scratch_bytes) => {
                // SAFETY: the caller keeps the same contract.
                unsafe { self.hold(dispatch, wave, cost) };
                Ok(())
            }
            Some(_) => {
                self.grow_scratch(threads, dispatch.scratch_bytes)?;
                // SAFETY: the caller keeps the same contract, and nothing is held any more.
                unsafe { self.run_now(dispatch, tiles, sharers) }
            }
        }
    }

    unsafe fn copy(&mut self, from: DeviceAddress, to: DeviceAddress, bytes: usize) -> Result<()> {
        if self
            .held
            .first_free(Access::of_copy(from, to, bytes as u64).into_iter())
            > 0
        {
            self.run_held();
        }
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
        let time = COPY_TILE_TIME * (bytes / COPY_TILE).try_into().unwrap_or(u32::MAX);
        if bytes < 2 * COPY_TILE || self.keeps(time) {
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
        self.run_held();
        // SAFETY: the caller vouches for `from`, and nothing else uses `to`.
        unsafe { self.copy(from, to.as_mut_ptr() as DeviceAddress, to.len()) }
    }

    fn finish(&mut self) -> Result<()> {
        self.run_held();
        self.caller.leave();
        self.call.finish();
        Ok(())
    }

    fn for_each(&self, count: usize, task: &(dyn Fn(usize) + Sync)) {
        // Host functions run after the queue has finished, so it holds no seat.
        Caller::new(&self.loaded.pool).run(count as u64, &|tiles, _| {
            tiles.for_each(|tile| task(tile as usize))
        });
    }

    fn trace(&mut self, on: bool) -> Vec<Span> {
        self.run_held();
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
