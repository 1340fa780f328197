//! Which of a pool's cores are its callers'.
//!
//! A caller that leaves while others call is usually back at once. If a worker were woken for that
//! gap, there would be more threads than cores on its return, and one would be put aside with tiles
//! in its hands. So its seat is *kept* for a while: any caller may take it, but no worker gets its
//! core.
//!
//! Only taking and leaving need an order. What is kept decides only speed, so its races are
//! harmless.

use std::{
    iter,
    sync::atomic::{AtomicU64, Ordering::*},
    time::{Duration, Instant},
};

/// A seat is kept for this long, which covers what Python does between two calls of a model.
pub(super) const KEEP: Duration = Duration::from_micros(500);

pub(super) struct Seats {
    /// A bit for each seat that a caller has.
    taken: AtomicU64,
    /// A bit for each seat that was left among other callers. It counts only while that is free.
    kept: AtomicU64,
    /// For each seat, in microseconds after `start`.
    kept_until: Box<[AtomicU64]>,
    start: Instant,
}

impl Seats {
    /// They are the bits of one word. A caller that finds none works alone.
    pub(super) const MAX: usize = u64::BITS as usize;

    pub(super) fn new(count: usize) -> Self {
        Self {
            taken: AtomicU64::new(0),
            kept: AtomicU64::new(0),
            kept_until: (0..count).map(|_| AtomicU64::new(0)).collect(),
            start: Instant::now(),
        }
    }

    /// The first seat that no caller has, if there is one.
    #[inline]
    pub(super) fn take(&self) -> Option<usize> {
        let take_first_free = |taken: u64| {
            let seat = taken.trailing_ones() as usize;
            (seat < self.kept_until.len()).then(|| taken | 1 << seat)
        };
        let before = self.taken.fetch_update(Acquire, Relaxed, take_first_free);
        before.ok().map(|taken| taken.trailing_ones() as usize)
    }

    /// A caller that is alone reads no clock.
    #[inline]
    pub(super) fn leave(&self, seat: usize) {
        if self.occupied() != 1 << seat {
            self.keep(seat);
        }
        self.taken.fetch_and(!(1 << seat), Release);
    }

    #[cold]
    fn keep(&self, seat: usize) {
        self.free_overdue();
        self.kept_until[seat].store(self.now() + KEEP.as_micros() as u64, Relaxed);
        self.kept.fetch_or(1 << seat, Relaxed);
    }

    /// Gives up the kept seats to which nobody has come back in time.
    #[inline]
    pub(super) fn free_overdue(&self) {
        for seat in positions(self.kept.load(Relaxed) & !self.taken.load(Relaxed)) {
            if self.kept_until[seat].load(Relaxed) <= self.now() {
                self.kept.fetch_and(!(1 << seat), Relaxed);
            }
        }
    }

    /// How many seats are taken or kept.
    pub(super) fn callers(&self) -> usize {
        self.occupied().count_ones() as usize
    }

    pub(super) fn taken(&self) -> impl Iterator<Item = usize> {
        positions(self.taken.load(Relaxed))
    }

    #[inline]
    fn occupied(&self) -> u64 {
        self.taken.load(Relaxed) | self.kept.load(Relaxed)
    }

    fn now(&self) -> u64 {
        self.start.elapsed().as_micros() as u64
    }
}

/// Of the bits that are set.
fn positions(mut bits: u64) -> impl Iterator<Item = usize> {
    iter::from_fn(move || {
        let position = (bits != 0).then(|| bits.trailing_zeros() as usize)?;
        bits &= bits - 1;
        Some(position)
    })
}
