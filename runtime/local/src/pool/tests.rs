use super::*;
use std::{
    ops::Range,
    panic::{self, AssertUnwindSafe},
    sync::{Barrier, atomic::AtomicU64, mpsc},
};

fn until_asleep(pool: &Pool, workers: Range<usize>) {
    while !pool.shared.asleep[workers.clone()]
        .iter()
        .all(|asleep| asleep.0.load(Relaxed))
    {
        thread::sleep(STAY_AWAKE);
    }
}

fn assert_each_tile_runs_once(pool: &Arc<Pool>, tiles: u64) {
    let counts: Vec<_> = (0..tiles).map(|_| AtomicU64::new(0)).collect();
    let in_use: Vec<_> = (0..pool.threads())
        .map(|_| AtomicBool::new(false))
        .collect();
    Caller::new(pool).run(tiles, &|tiles, thread| {
        assert!(!in_use[thread].swap(true, SeqCst));
        tiles.for_each(|tile| _ = counts[tile as usize].fetch_add(1, Relaxed));
        in_use[thread].store(false, SeqCst);
    });
    assert!(counts.iter().all(|count| count.load(Relaxed) == 1));
}

#[test]
fn every_tile_runs_once_for_several_callers() {
    for threads in [1, 2, 3, 16] {
        let pool = Arc::new(Pool::new(threads));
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
    let (pool, barrier) = (Arc::new(Pool::new(4)), Barrier::new(4));
    for _ in 0..3 {
        Caller::new(&pool).run(4, &|_, _| _ = barrier.wait());
        until_asleep(&pool, 1..4);
    }
}

#[test]
fn the_caller_needs_no_worker_and_starts_with_its_own_share() {
    let pool = Arc::new(Pool::new(4));
    pool.is_started.store(true, Relaxed);
    let order = std::sync::Mutex::new(Vec::new());
    Caller::new(&pool).run(100, &|tiles, _| order.lock().unwrap().extend(tiles));
    let order = order.into_inner().unwrap();
    assert_eq!(order.len(), 100);
    assert!(order[..25].iter().copied().eq(0..25));
}

#[test]
fn a_job_may_have_more_tiles_than_32_bits_count() {
    let (tiles, sum) = (3 << 32, AtomicU64::new(0));
    let square = |tile: u64| tile.wrapping_mul(tile);
    Caller::new(&Arc::new(Pool::new(3))).run(tiles, &|range, _| {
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
    let pool = Arc::new(Pool::new(3));
    let failing = || Caller::new(&pool).run(9, &|tiles, _| assert!(!tiles.contains(&7)));
    assert!(panic::catch_unwind(AssertUnwindSafe(failing)).is_err());
    assert_each_tile_runs_once(&pool, 50);
}

#[test]
fn each_further_caller_takes_the_core_of_a_worker() {
    let pool = Arc::new(Pool::new(4));
    let mut others = Vec::new();
    for team in (1..=4).rev() {
        // The barrier needs the whole team.
        let barrier = Barrier::new(team);
        Caller::new(&pool).run(team as u64, &|_, _| _ = barrier.wait());
        others.push(Caller::new(&pool));
        others.last_mut().unwrap().enter();
        let mut caller = Caller::new(&pool);
        caller.enter();
        let team = (team - 1).max(1);
        until_asleep(&pool, team..4);
        caller.run(200, &|_, thread| {
            assert!(thread < team);
            thread::yield_now();
        });
    }
}

#[test]
fn a_worker_helps_a_caller_that_came_second() {
    let pool = Arc::new(Pool::new(3));
    let (mut first, mut second) = (Caller::new(&pool), Caller::new(&pool));
    first.enter();
    let barrier = Barrier::new(2);
    // Each job ends only if the one worker that has a core joins it.
    for _ in 0..3 {
        second.run(2, &|_, _| _ = barrier.wait());
        first.run(2, &|_, _| _ = barrier.wait());
    }
}

#[test]
fn a_core_that_comes_free_joins_a_running_job() {
    let pool = Arc::new(Pool::new(2));
    let other = std::sync::Mutex::new(Caller::new(&pool));
    other.lock().unwrap().enter();
    let (helped, has_helped) = mpsc::channel();
    let has_helped = std::sync::Mutex::new(has_helped);
    Caller::new(&pool).run(3, &|tiles, thread| match (tiles.start, thread) {
        (0, 0) => {
            until_asleep(&pool, 1..2);
            other.lock().unwrap().leave();
            thread::sleep(seats::KEEP);
        }
        (_, 0) => has_helped.lock().unwrap().recv().unwrap(),
        _ => helped.send(()).unwrap(),
    });
}

#[test]
fn a_seat_is_kept_only_among_other_callers_and_only_for_a_while() {
    let seats = Seats::new(3);
    seats.leave(seats.take().unwrap());
    assert_eq!(seats.callers(), 0);

    let [first, second] = [(); 2].map(|()| seats.take().unwrap());
    seats.leave(first);
    assert_eq!(
        (seats.callers(), seats.taken().collect()),
        (2, vec![second])
    );
    assert_eq!((seats.take(), seats.callers()), (Some(first), 2));

    seats.leave(second);
    thread::sleep(seats::KEEP);
    seats.free_overdue();
    assert_eq!(seats.callers(), 1);
}
