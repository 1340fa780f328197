//! A pool of threads that shares out the tiles of one job at a time.
//!
//! Waking a sleeping thread costs about 5 µs, more than many kernels take, so workers spin for a
//! while before they sleep. Each thread, the caller's too, gets a contiguous share of the tiles and
//! runs it in order, so that consecutive kernels find their data in the same L2. Then it steals
//! from the ends of the other shares.
//!
//! A thread learns what the job is only *after* it has claimed tiles of it. So a claim is all that
//! keeps a job alive, and the caller never waits for a worker that is asleep, was never started, or
//! has lost its core before claiming.

use std::{
    cell::UnsafeCell,
    hint,
    ops::Range,
    panic::{self, AssertUnwindSafe},
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, AtomicU64, Ordering::*, fence},
    },
    thread::{self, Thread},
    time::{Duration, Instant},
};

/// Runs consecutive tiles, on the thread with this number. The caller's is 0.
pub(crate) type Task<'a> = dyn Fn(Range<u64>, usize) + Sync + 'a;

/// A waiting thread spins for this long, which covers the gaps between the kernels of a model.
const SPIN: Duration = Duration::from_micros(100);
/// Then it offers its core to others between looks, and after this long a worker sleeps.
const STAY_AWAKE: Duration = Duration::from_millis(2);
/// That of a main thread, so that a kernel which runs there runs anywhere.
const STACK_BYTES: usize = 8 << 20;
/// A share's bounds are 32 bits wide. A larger job takes several rounds.
const ROUND_TILES: u64 = u32::MAX as u64;

pub(crate) struct Pool {
    shared: Arc<Shared>,
    /// Started by the first job that can use them. Worker `n` has share `n + 1`.
    workers: OnceLock<Vec<Thread>>,
    /// Whether a caller has the workers.
    busy: Line<AtomicBool>,
}

/// Has its cache lines to itself. Processors fetch them in pairs.
#[derive(Default)]
#[repr(align(128))]
struct Line<T>(T);

struct Shared {
    shares: Box<[Line<Share>]>,
    job: Line<UnsafeCell<Option<Job>>>,
    /// The tiles of this round that workers have finished.
    finished: Line<AtomicU64>,
    panicked: AtomicBool,
    stopping: AtomicBool,
}

// SAFETY: `job` is written only by the caller that holds `busy`, while no tile is unclaimed or
// running, and read only by a thread that has claimed a tile and not yet reported it.
unsafe impl Sync for Shared {}

#[derive(Clone, Copy)]
struct Job {
    task: &'static Task<'static>,
    first_tile: u64,
}

#[derive(Default)]
struct Share {
    /// The unclaimed tiles: the first in the low half, and the end in the high half.
    tiles: AtomicU64,
    asleep: AtomicBool,
}

impl Pool {
    pub(crate) fn new(threads: usize) -> Self {
        let shared = Shared {
            shares: (0..threads).map(|_| Line::default()).collect(),
            job: Line::default(),
            finished: Line::default(),
            panicked: AtomicBool::new(false),
            stopping: AtomicBool::new(false),
        };
        Self {
            shared: Arc::new(shared),
            workers: OnceLock::new(),
            busy: Line::default(),
        }
    }

    /// The workers and the caller.
    pub(crate) fn threads(&self) -> usize {
        self.shared.shares.len()
    }

    /// Runs `task` on ranges that cover `0..tiles` once. While another caller has the workers, this
    /// one works alone.
    pub(crate) fn run(&self, tiles: u64, task: &Task) {
        if tiles <= 1 || self.threads() == 1 || self.busy.0.swap(true, Acquire) {
            return task(0..tiles, 0);
        }
        // SAFETY: `round` returns only when no thread uses the job any more, and it does not
        // unwind.
        let task = unsafe { std::mem::transmute::<&Task, &'static Task>(task) };
        let mut first_tile = 0;
        while first_tile < tiles {
            self.round(
                Job { task, first_tile },
                ROUND_TILES.min(tiles - first_tile),
            );
            first_tile += ROUND_TILES;
        }
        let panicked =
            self.shared.panicked.load(Relaxed) && self.shared.panicked.swap(false, Relaxed);
        self.busy.0.store(false, Release);
        assert!(!panicked, "a task of the thread pool panicked");
    }

    fn round(&self, job: Job, tiles: u64) {
        let (shared, workers) = (
            &*self.shared,
            self.workers.get_or_init(|| self.start_workers()),
        );
        // SAFETY: this caller holds `busy`, and every tile of the last round has been reported.
        unsafe { *shared.job.0.get() = Some(job) };
        shared.finished.0.store(0, Relaxed);
        let shares = &shared.shares[..shared.shares.len().min(tiles as usize)];
        let edge = |share: usize| (tiles * share as u64).div_ceil(shares.len() as u64);
        for (index, Line(share)) in shares.iter().enumerate() {
            share
                .tiles
                .store(edge(index) | edge(index + 1) << 32, Release);
        }
        // With the fence in `sleep`: either the worker sees its tiles, or this sees that it sleeps.
        fence(SeqCst);
        for (Line(share), worker) in shares[1..].iter().zip(workers) {
            if share.asleep.load(Relaxed) {
                worker.unpark();
            }
        }
        let others = tiles - shared.work(0);
        while !wait_for(|| shared.finished.0.load(Acquire) == others) {}
    }

    /// If the system refuses a thread, the others steal its share.
    fn start_workers(&self) -> Vec<Thread> {
        let start = |index| {
            let shared = self.shared.clone();
            let builder = thread::Builder::new()
                .name(format!("tenon-{index}"))
                .stack_size(STACK_BYTES);
            builder
                .spawn(move || shared.serve(index))
                .ok()
                .map(|handle| handle.thread().clone())
        };
        (1..self.threads()).map_while(start).collect()
    }
}

/// The workers are not joined: in the child of a `fork` they do not exist.
impl Drop for Pool {
    fn drop(&mut self) {
        self.shared.stopping.store(true, SeqCst);
        self.workers
            .get()
            .into_iter()
            .flatten()
            .for_each(Thread::unpark);
    }
}

impl Shared {
    /// The life of a worker.
    fn serve(&self, thread: usize) {
        let share = &self.shares[thread].0;
        while !self.stopping.load(SeqCst) {
            if !wait_for(|| share.has_tiles()) {
                share.sleep();
            } else if let done @ 1.. = self.work(thread) {
                self.finished.0.fetch_add(done, Release);
            }
        }
    }

    /// Runs tiles until none is left to claim, and says how many.
    fn work(&self, thread: usize) -> u64 {
        let mut done = 0;
        for owner in (thread..self.shares.len()).chain(0..thread) {
            while let Some(tiles) = self.shares[owner].0.claim(owner == thread) {
                done += tiles.end - tiles.start;
                // SAFETY: the claim saw the share that was published after the job, and it has not
                // been reported.
                let Some(Job { task, first_tile }) = (unsafe { *self.job.0.get() }) else {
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
}

impl Share {
    fn has_tiles(&self) -> bool {
        let tiles = self.tiles.load(Relaxed);
        tiles as u32 != (tiles >> 32) as u32
    }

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

    fn sleep(&self) {
        self.asleep.store(true, Relaxed);
        fence(SeqCst);
        if !self.has_tiles() {
            thread::park();
        }
        self.asleep.store(false, Relaxed);
    }
}

/// Waits until `ready`, or for [`STAY_AWAKE`], and says which.
fn wait_for(ready: impl Fn() -> bool) -> bool {
    let mut since = None;
    loop {
        for _ in 0..64 {
            if ready() {
                return true;
            }
            hint::spin_loop();
        }
        match since.get_or_insert_with(Instant::now).elapsed() {
            waited if waited > STAY_AWAKE => return false,
            waited if waited > SPIN => thread::yield_now(),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::sync::Barrier;

    fn assert_each_tile_runs_once(pool: &Pool, tiles: u64) {
        let counts: Vec<_> = (0..tiles).map(|_| AtomicU64::new(0)).collect();
        let in_use: Vec<_> = (0..pool.threads())
            .map(|_| AtomicBool::new(false))
            .collect();
        pool.run(tiles, &|tiles, thread| {
            assert!(!in_use[thread].swap(true, SeqCst));
            tiles.for_each(|tile| _ = counts[tile as usize].fetch_add(1, Relaxed));
            in_use[thread].store(false, SeqCst);
        });
        assert!(counts.iter().all(|count| count.load(Relaxed) == 1));
    }

    #[test]
    fn every_tile_runs_once_for_several_callers() {
        for threads in [1, 2, 3, 16] {
            let pool = Pool::new(threads);
            thread::scope(|scope| {
                for _ in 0..3 {
                    scope.spawn(|| {
                        (0..3000).for_each(|job| assert_each_tile_runs_once(&pool, job * job % 211))
                    });
                }
            });
        }
    }

    #[test]
    fn sleeping_workers_wake_and_take_part() {
        let (pool, barrier) = (Pool::new(4), Barrier::new(4));
        for _ in 0..3 {
            pool.run(4, &|_, _| _ = barrier.wait());
            while !pool.shared.shares[1..]
                .iter()
                .all(|share| share.0.asleep.load(Relaxed))
            {
                thread::sleep(STAY_AWAKE);
            }
        }
    }

    #[test]
    fn the_caller_needs_no_worker_and_starts_with_its_own_share() {
        let pool = Pool::new(4);
        pool.workers.set(Vec::new()).unwrap();
        let order = std::sync::Mutex::new(Vec::new());
        pool.run(100, &|tiles, _| order.lock().unwrap().extend(tiles));
        let order = order.into_inner().unwrap();
        assert_eq!(order.len(), 100);
        assert!(order[..25].iter().copied().eq(0..25));
    }

    #[test]
    fn a_job_may_have_more_tiles_than_32_bits_count() {
        let (tiles, sum) = (3 << 32, AtomicU64::new(0));
        let square = |tile: u64| tile.wrapping_mul(tile);
        Pool::new(3).run(tiles, &|range, _| {
            sum.fetch_add(
                square(range.end)
                    .wrapping_sub(square(range.start))
                    .wrapping_add(range.end - range.start),
                Relaxed,
            );
        });
        assert_eq!(sum.into_inner(), square(tiles).wrapping_add(tiles));
    }

    #[test]
    fn a_panic_reaches_the_caller_and_spares_the_pool() {
        let pool = Pool::new(3);
        let failing = || pool.run(9, &|tiles, _| assert!(!tiles.contains(&7)));
        assert!(panic::catch_unwind(AssertUnwindSafe(failing)).is_err());
        assert_each_tile_runs_once(&pool, 50);
    }
}
