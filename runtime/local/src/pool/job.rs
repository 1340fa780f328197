//! The tiles of one dispatch, and how threads share them out.
//!
//! Each thread, the caller's too, gets a contiguous share of the tiles and runs it in order, so that
//! consecutive kernels find their data in the same L2. Then it steals from the ends of the other
//! shares.
//!
//! A thread learns what the task is only *after* it has claimed tiles of it. So a claim is all that
//! keeps a task alive, and the caller never waits for a worker that has lost its core before
//! claiming.

use std::{
    cell::UnsafeCell,
    mem,
    ops::Range,
    panic::{self, AssertUnwindSafe},
    sync::atomic::{AtomicBool, AtomicU64, Ordering::*},
};

/// Runs consecutive tiles, on the thread with this number. The caller's is 0.
pub(crate) type Task<'a> = dyn Fn(Range<u64>, usize) + Sync + 'a;

/// Has its cache lines to itself. Processors fetch them in pairs.
#[derive(Default)]
#[repr(align(128))]
pub(super) struct Line<T>(pub T);

/// Serves one caller at a time, for one round of tiles after another.
pub(super) struct Job {
    /// One for each thread.
    shares: Box<[Line<Share>]>,
    round: Line<UnsafeCell<Option<Round>>>,
    /// The tiles of this round that workers have finished.
    finished: Line<AtomicU64>,
    panicked: AtomicBool,
}

// SAFETY: `round` is written only by `publish`, while no tile is unclaimed or running, and read only
// by a thread that has claimed a tile and not yet reported it.
unsafe impl Sync for Job {}

#[derive(Clone, Copy)]
struct Round {
    task: &'static Task<'static>,
    first_tile: u64,
}

#[derive(Default)]
struct Share {
    /// The unclaimed tiles: the first in the low half, and the end in the high half.
    tiles: AtomicU64,
}

impl Job {
    pub(super) fn new(threads: usize) -> Self {
        Self {
            shares: (0..threads).map(|_| Line::default()).collect(),
            round: Line::default(),
            finished: Line::default(),
            panicked: AtomicBool::new(false),
        }
    }

    /// Shares out `tiles`, which fit 32 bits, among the first `sharers` threads.
    ///
    /// # Safety
    ///
    /// Until all these tiles have been reported, `task` lives and nobody publishes again.
    pub(super) unsafe fn publish(&self, task: &Task, first_tile: u64, tiles: u64, sharers: usize) {
        // SAFETY: the caller's promises, for this round and for the last.
        unsafe {
            let task = mem::transmute::<&Task, &'static Task>(task);
            *self.round.0.get() = Some(Round { task, first_tile });
        }
        self.finished.0.store(0, Relaxed);
        let edge = |share: usize| (tiles * share as u64).div_ceil(sharers as u64);
        for (index, Line(share)) in self.shares[..sharers].iter().enumerate() {
            share
                .tiles
                .store(edge(index) | edge(index + 1) << 32, Release);
        }
    }

    pub(super) fn has_tiles(&self, thread: usize) -> bool {
        let tiles = self.shares[thread].0.tiles.load(Relaxed);
        tiles as u32 != (tiles >> 32) as u32
    }

    /// Runs tiles while there are any to claim and it `may_claim`, and says how many.
    pub(super) fn work(&self, thread: usize, mut may_claim: impl FnMut() -> bool) -> u64 {
        let mut done = 0;
        for owner in (thread..self.shares.len()).chain(0..thread) {
            while self.has_tiles(owner)
                && may_claim()
                && let Some(tiles) = self.shares[owner].0.claim(owner == thread)
            {
                done += tiles.end - tiles.start;
                // SAFETY: the claim saw the share that was published after the round, and it has not
                // been reported.
                let Some(Round { task, first_tile }) = (unsafe { *self.round.0.get() }) else {
                    continue;
                };
                let tiles = first_tile + tiles.start..first_tile + tiles.end;
                if panic::catch_unwind(AssertUnwindSafe(|| task(tiles, thread))).is_err() {
                    self.panicked.store(true, Relaxed);
                }
            }
        }
        done
    }

    /// As [`Self::work`], for a worker, which reports what it has done.
    pub(super) fn help(&self, worker: usize, may_claim: impl FnMut() -> bool) {
        if let done @ 1.. = self.work(worker, may_claim) {
            self.finished.0.fetch_add(done, Release);
        }
    }

    pub(super) fn finished_by_workers(&self) -> u64 {
        self.finished.0.load(Acquire)
    }

    /// Whether a task has panicked since this was last asked.
    pub(super) fn take_panic(&self) -> bool {
        self.panicked.load(Relaxed) && self.panicked.swap(false, Relaxed)
    }
}

impl Share {
    /// The owner takes an eighth of what is left from the front, and a thief a quarter from the
    /// back. Many small tiles then cost few atomic operations, and the last ones are still balanced
    /// singly.
    fn claim(&self, owner: bool) -> Option<Range<u64>> {
        let mut seen = self.tiles.load(Relaxed);
        loop {
            let (start, end) = (u64::from(seen as u32), seen >> 32);
            if start == end {
                return None;
            }
            let count = ((end - start) / if owner { 8 } else { 4 }).max(1);
            let (claimed, left) = if owner {
                (start..start + count, seen + count)
            } else {
                (end - count..end, seen - (count << 32))
            };
            match self
                .tiles
                .compare_exchange_weak(seen, left, Acquire, Relaxed)
            {
                Ok(_) => return Some(claimed),
                Err(now) => seen = now,
            }
        }
    }
}
