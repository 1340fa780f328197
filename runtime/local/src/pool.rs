//! A pool of threads that all calls on a device share.
//!
//! The pool stands for so many cores. A caller takes one of them, a *seat*, from its first command
//! until its queue finishes, and computes on its own thread. Workers fill the cores that are left:
//! with `n` [`seats`] taken, the last `n - 1` workers sleep. The others help whichever caller has
//! tiles.
//!
//! Waking a sleeping thread costs about 5 µs, more than many kernels take, so a worker that has a
//! core spins for a while before it sleeps.
//!
//! A caller never depends on a worker, since it steals whatever tiles nobody has claimed. So a
//! worker may be asleep, may never have started, or may be gone after a `fork`.

mod job;
mod seats;
#[cfg(test)]
mod tests;

pub(crate) use job::Task;

use job::{Job, Line};
use seats::Seats;
use std::{
    hint,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering::*, fence},
    },
    thread::{self, Thread},
    time::{Duration, Instant},
};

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
    /// Started by the first job that can use them. The one at position `n` is thread `n + 1`.
    workers: OnceLock<Vec<Thread>>,
    /// Set before `workers`. Nobody waits for those, which a `fork` could leave half made.
    is_started: AtomicBool,
    /// Where the workers run. With none, anywhere.
    cores: Vec<usize>,
}

struct Shared {
    seats: Line<Seats>,
    /// One for each seat.
    jobs: Box<[Job]>,
    /// One for each thread. The first stands for the callers, and is never set.
    asleep: Box<[Line<AtomicBool>]>,
    stopping: AtomicBool,
}

/// One thread's use of a pool.
pub(crate) struct Caller {
    pool: Arc<Pool>,
    seat: Option<usize>,
}

impl Pool {
    pub(crate) fn new(threads: usize) -> Self {
        // With no workers there is nothing to share.
        let seats = if threads == 1 {
            0
        } else {
            threads.min(Seats::MAX)
        };
        let shared = Shared {
            seats: Line(Seats::new(seats)),
            jobs: (0..seats).map(|_| Job::new(threads)).collect(),
            asleep: (0..threads).map(|_| Line::default()).collect(),
            stopping: AtomicBool::new(false),
        };
        Self {
            shared: Arc::new(shared),
            workers: OnceLock::new(),
            is_started: AtomicBool::new(false),
            cores: Vec::new(),
        }
    }

    /// Keeps its workers on these processors.
    pub(crate) fn on_cores(mut self, cores: &[usize]) -> Self {
        self.cores = cores.to_vec();
        self
    }

    /// The workers and one caller.
    pub(crate) fn threads(&self) -> usize {
        self.shared.asleep.len()
    }

    /// Those that have been started.
    fn workers(&self) -> &[Thread] {
        if !self.is_started.load(Relaxed) && !self.is_started.swap(true, Relaxed) {
            self.start_workers();
        }
        self.workers.get().map_or(&[], Vec::as_slice)
    }

    /// If the system refuses a thread, the others steal its share.
    #[cold]
    fn start_workers(&self) {
        let start = |thread| {
            let (shared, cores) = (self.shared.clone(), self.cores.clone());
            let builder = thread::Builder::new()
                .name(format!("tenon-{thread}"))
                .stack_size(STACK_BYTES);
            builder
                .spawn(move || {
                    crate::bind_thread(&cores);
                    shared.serve(thread)
                })
                .ok()
                .map(|handle| handle.thread().clone())
        };
        _ = self
            .workers
            .set((1..self.threads()).map_while(start).collect());
    }

    /// Runs at most [`ROUND_TILES`] tiles.
    ///
    /// # Safety
    ///
    /// The caller holds the seat of `job`.
    unsafe fn round(&self, job: &Job, task: &Task, first_tile: u64, tiles: u64) {
        let (shared, workers) = (&*self.shared, self.workers());
        shared.seats.0.free_overdue();
        let mut team = shared.team();
        let sharers = team.min(tiles as usize);
        // SAFETY: only this thread has the seat. It waits below until all tiles are done, and nothing
        // unwinds before that.
        unsafe { job.publish(task, first_tile, tiles, sharers) };
        // With the fence in `sleep`: either the worker sees its tiles, or this sees that it sleeps.
        fence(SeqCst);
        for (Line(asleep), worker) in shared.asleep[1..sharers].iter().zip(workers) {
            if asleep.load(Relaxed) {
                worker.unpark();
            }
        }
        // A caller that leaves wakes nobody. Those who stay find its core free between two claims.
        let done = job.work(0, || {
            shared.seats.0.free_overdue();
            let now = shared.team();
            workers
                .iter()
                .take(now - 1)
                .skip(team - 1)
                .for_each(Thread::unpark);
            team = now;
            true
        });
        while !wait_for(|| job.finished_by_workers() == tiles - done) {}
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

impl Caller {
    pub(crate) fn new(pool: &Arc<Pool>) -> Self {
        Self {
            pool: pool.clone(),
            seat: None,
        }
    }

    /// Counts this thread against the cores until it [leaves](Self::leave). If all seats are taken,
    /// no worker has a core in any case.
    #[inline]
    pub(crate) fn enter(&mut self) {
        if self.seat.is_none() {
            self.seat = self.pool.shared.seats.0.take();
        }
    }

    #[inline]
    pub(crate) fn leave(&mut self) {
        if let Some(seat) = self.seat.take() {
            self.pool.shared.seats.0.leave(seat);
        }
    }

    /// Enters, and runs `task` on ranges that cover `0..tiles` once.
    pub(crate) fn run(&mut self, tiles: u64, task: &Task) {
        self.enter();
        let Some(seat) = self.seat.filter(|_| tiles > 1) else {
            return task(0..tiles, 0);
        };
        let job = &self.pool.shared.jobs[seat];
        for first_tile in (0..tiles).step_by(ROUND_TILES as usize) {
            // SAFETY: this holds the seat, and is borrowed alone.
            unsafe {
                self.pool
                    .round(job, task, first_tile, ROUND_TILES.min(tiles - first_tile))
            };
        }
        assert!(!job.take_panic(), "a task of the thread pool panicked");
    }
}

impl Drop for Caller {
    fn drop(&mut self) {
        self.leave();
    }
}

impl Shared {
    /// How many threads may work on a job: its caller, and the workers that have a core.
    fn team(&self) -> usize {
        let callers = self.seats.0.callers().max(1);
        self.asleep.len() + 1 - callers
    }

    fn has_core(&self, worker: usize) -> bool {
        worker < self.team()
    }

    /// The jobs of the seats that are taken.
    fn running(&self) -> impl Iterator<Item = &Job> {
        self.seats.0.taken().map(|seat| &self.jobs[seat])
    }

    /// Whether a job has a share for a worker. Watching those of others would slow their claims.
    fn has_share(&self, worker: usize) -> bool {
        self.running().any(|job| job.has_tiles(worker))
    }

    /// The life of a worker.
    fn serve(&self, worker: usize) {
        while !self.stopping.load(SeqCst) {
            for job in self.running() {
                job.help(worker, || self.has_core(worker));
            }
            let has_news = wait_for(|| self.has_share(worker) || !self.has_core(worker));
            if !has_news || !self.has_core(worker) {
                self.sleep(worker);
            }
        }
    }

    fn sleep(&self, worker: usize) {
        let Line(asleep) = &self.asleep[worker];
        asleep.store(true, Relaxed);
        fence(SeqCst);
        if !(self.has_share(worker) && self.has_core(worker)) {
            thread::park();
        }
        asleep.store(false, Relaxed);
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
