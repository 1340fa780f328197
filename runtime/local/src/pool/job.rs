//! The tiles of one dispatch, and how threads share them out.
//!
//! Each thread, the caller's too, gets a contiguous share of the tiles and runs it in order, so that
//! consecutive kernels find their data in the same L2. Then it steals from the ends of the other
//! shares.
//!
//! A thread learns what the task is only *after* it has claimed tiles of it. So a claim is all that
//! keeps a task alive, and the caller never waits for a worker that has lost its core before
//! claiming.
//!
//! A cache line takes 50 to 200 ns to go from one core to another, and a small kernel only a few
//! microseconds. So all that passes between the caller and a worker is in the line of that worker's
//! share, and the worker fetches the task's arguments while its first claim is under way.

use std::{
    cell::UnsafeCell,
    mem,
    ops::Range,
    panic::{self, AssertUnwindSafe},
    ptr,
    sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::*},
};

/// Runs consecutive tiles, on the thread with this number. The caller's is 0.
pub(crate) type Task<'a> = dyn Fn(Range<u64>, usize) + Sync + 'a;

/// The addresses of what a task reads first, which the caller has just written. They are only
/// prefetched, so any will do.
pub(crate) type Arguments = [usize; 2];

/// Has its cache lines to itself. Processors fetch them in pairs.
#[derive(Default)]
#[repr(align(128))]
pub(super) struct Line<T>(pub T);

/// Serves one caller at a time, for one round of tiles after another.
pub(super) struct Job {
    /// One for each thread.
    shares: Box<[Line<Share>]>,
    /// The tiles of all rounds so far. It wraps around, as the counts of the shares do.
    published: Line<AtomicU64>,
    panicked: AtomicBool,
}

#[derive(Clone, Copy)]
struct Round {
    task: &'static Task<'static>,
    first_tile: u64,
}

#[derive(Default)]
struct Share {
    /// The unclaimed tiles: the first in the low half, and the end in the high half.
    tiles: AtomicU64,
    /// The tiles that this share's thread has finished, of any share and in all rounds so far. Only
    /// that thread writes it.
    finished: AtomicU64,
    round: UnsafeCell<Option<Round>>,
    /// Where the task and its [`Arguments`] are. Unlike `round`, these are read before a claim.
    addresses: [AtomicUsize; 3],
}

// SAFETY: `round` is written only by `publish`, while no tile is unclaimed or running, and read only
// by a thread that has claimed a tile of this share and not yet reported it.
unsafe impl Sync for Share {}

impl Job {
    pub(super) fn new(threads: usize) -> Self {
        Self {
            shares: (0..threads).map(|_| Line::default()).collect(),
            published: Line::default(),
            panicked: AtomicBool::new(false),
        }
    }

    /// Shares out `tiles`, whose number fits 32 bits, among the first `sharers` threads.
    ///
    /// # Safety
    ///
    /// Until the job [is done](Self::is_done), `task` lives and nobody publishes again.
    pub(super) unsafe fn publish(
        &self,
        task: &Task,
        [one, other]: Arguments,
        tiles: Range<u64>,
        sharers: usize,
    ) {
        let (first_tile, count) = (tiles.start, tiles.end - tiles.start);
        let addresses = [ptr::from_ref(task).addr(), one, other];
        add(&self.published.0, count);
        let edge = |share: usize| (count * share as u64).div_ceil(sharers as u64);
        // The caller's own share comes last, since it has no way to go.
        for index in (1..sharers).chain([0]) {
            let Line(share) = &self.shares[index];
            // SAFETY: the caller's promises, for this round and for the last.
            unsafe {
                let task = mem::transmute::<&Task, &'static Task>(task);
                *share.round.get() = Some(Round { task, first_tile });
            }
            for (place, address) in share.addresses.iter().zip(addresses) {
                place.store(address, Relaxed);
            }
            share
                .tiles
                .store(edge(index) | edge(index + 1) << 32, Release);
        }
    }

    pub(super) fn has_tiles(&self, thread: usize) -> bool {
        let tiles = self.shares[thread].0.tiles.load(Relaxed);
        tiles as u32 != (tiles >> 32) as u32
    }

    /// Runs tiles while there are any to claim and it `may_claim`.
    pub(super) fn work(&self, thread: usize, mut may_claim: impl FnMut() -> bool) {
        let Line(own) = &self.shares[thread];
        for owner in (thread..self.shares.len()).chain(0..thread) {
            let Line(share) = &self.shares[owner];
            while self.has_tiles(owner)
                && may_claim()
                && let Some(claimed) = share.claim(owner == thread)
            {
                // SAFETY: the claim saw the tiles that were published after the round, and it has not
                // been reported.
                let round = unsafe { *share.round.get() };
                let Round { task, first_tile } = round.expect("tiles come with their round");
                let tiles = first_tile + claimed.start..first_tile + claimed.end;
                if panic::catch_unwind(AssertUnwindSafe(|| task(tiles, thread))).is_err() {
                    self.panicked.store(true, Relaxed);
                }
                add(&own.finished, claimed.end - claimed.start);
            }
        }
    }

    /// As [`Self::work`], for a worker, whose cache has nothing of the task yet.
    pub(super) fn help(&self, worker: usize, may_claim: impl FnMut() -> bool) {
        if self.has_tiles(worker) {
            for address in &self.shares[worker].0.addresses {
                prefetch(address.load(Relaxed));
            }
        }
        self.work(worker, may_claim);
    }

    /// Whether all tiles have been reported. Only the caller asks.
    pub(super) fn is_done(&self) -> bool {
        let finished = self
            .shares
            .iter()
            .map(|share| share.0.finished.load(Acquire));
        finished.fold(0, u64::wrapping_add) == self.published.0.load(Relaxed)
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

/// Adds to a count that only one thread writes at a time, which needs no locked instruction.
fn add(count: &AtomicU64, more: u64) {
    count.store(count.load(Relaxed).wrapping_add(more), Release);
}

/// Asks for the 64 bytes from `address` on, which may be in two lines.
fn prefetch(address: usize) {
    for address in [address, address.wrapping_add(63)] {
        // SAFETY: a prefetch changes nothing that a program can see, and never faults.
        #[cfg(target_arch = "x86_64")]
        unsafe {
            std::arch::asm!("prefetcht0 [{}]", in(reg) address, options(nostack, readonly))
        };
        // SAFETY: the same.
        #[cfg(target_arch = "aarch64")]
        unsafe {
            std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly))
        };
    }
}
