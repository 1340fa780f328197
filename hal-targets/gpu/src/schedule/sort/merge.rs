//! Merging sorted runs in pairs, between the two halves of scratch buffers.
//!
//! Each thread makes a few neighbouring results. A binary search, the *merge path*, tells it how
//! many entries of each run come before those. To make the results from number 4 on of
//! `1 3 5 7` and `2 4 6 8`, it finds that two of each come first, and starts at the 5 and the 6.
//!
//! Such searches agree with each other only if the comparator is an order. Where that is not
//! proved, a thread halves the whole merge until its own share is left. Neighbours then make the
//! same cuts, so every entry is taken once.

use super::{Blocking, Sorting, as_index, as_number, blocks};
use crate::schedule::selection::is_order;
use crate::stages::{Grid, Stages};
use crate::thread::{Workgroup, choose, clamp, extents, wide};
use tenon_codegen::emit::Emitter;
use tenon_codegen::formula::{Store, Term};
use tenon_index::{Index, extent_of, flatten, point_at};
use tenon_mlir::{Scalar, Value};

/// The results of a thread. They share one search, and make one wide store.
const RESULTS_PER_THREAD: i64 = 4;

/// Gives the stores for the merged entry at a position.
type Sink<'a> = &'a dyn Fn(&mut Emitter, Index, &[Term]) -> Vec<Store>;

struct Merge<'a> {
    job: &'a Sorting,
    buffers: Vec<usize>,
    /// The length of the first runs.
    block: i64,
    is_order: bool,
}

/// Two neighbouring runs of a line: `start..middle` and `middle..end`.
struct Runs<'a, 'b> {
    merge: &'a Merge<'a>,
    /// Where the line is in the buffers.
    line: Index,
    line_len: Scalar<'b>,
    /// The length of a whole run.
    run_len: Scalar<'b>,
    start: Scalar<'b>,
    middle: Scalar<'b>,
    end: Scalar<'b>,
}

/// What a thread may take of both runs. Its place in the right one follows from that in the left.
struct Share<'b> {
    left: Scalar<'b>,
    left_end: Scalar<'b>,
    right_end: Scalar<'b>,
}

pub fn sort(s: &mut Stages, job: &Sorting, blocking: Blocking) {
    let lines = extent_of(&job.lines);
    let len = job.position.extent();
    let types = job.types(&s.f).into_iter();
    let merge = Merge {
        job,
        buffers: types.map(|ty| s.scratch(ty, &lines * &len * 2)).collect(),
        block: blocking.block,
        is_order: is_order(&s.f, &job.first, &job.second, job.before),
    };
    if !merge.is_order {
        s.explain("fallback", || {
            "its comparator is not proved to be an order, so each merge searches many times".into()
        });
    }
    blocks::sort(s, job, blocking, &|_, line, position, entry| {
        let place: Vec<_> = line.iter().map(|(_, value)| value.clone()).collect();
        let address = flatten(&place, &extents(&job.lines)) * &len + position;
        (
            Store::each(&merge.buffers, &address, entry.to_vec()),
            Term::TRUE,
        )
    });

    let threads = s.threads();
    let grid = |label, count: &Index| Grid {
        label,
        threads,
        counts: vec![lines.clone(), count.div_ceil(RESULTS_PER_THREAD * threads)],
    };
    // Runs double until two cover the line. The last merge then stores the results.
    let half = len.div_ceil(2);
    s.launch_doubling(
        grid("merge", &len),
        [merge.block.into(), half.clone()],
        |e, w| {
            let destination = merge.line_start(w, &(&w.repetition + 1));
            merge.build(e, w, &w.repetition, &len, &|_, position, entry| {
                Store::each(&merge.buffers, &(&destination + position), entry.to_vec())
            });
        },
    );
    let wanted = job.rank.extent();
    s.launch(grid("finish", &wanted), |e, w| {
        let merges = doublings(e, merge.block, &half);
        merge.build(e, w, &merges, &wanted, &|e, rank, entry| {
            job.finish(e, &point_at(&job.lines, &w.place[0]), rank, entry)
        });
    });
}

/// How often `first` must double to reach `limit`.
fn doublings(e: &mut Emitter, first: i64, limit: &Index) -> Index {
    if let Some(limit) = limit.as_constant() {
        return ((0..).take_while(|n| first << n < limit).count() as i64).into();
    }
    let b = e.b;
    let limit = e.index(limit);
    let is_short = |n: &[Value]| (b.idx(first) << n[0]).lt(limit).value;
    let increment = |n: &[Value]| vec![(b.scalar(n[0]) + 1).value];
    let count = b.while_loop(&[b.idx(0).value], is_short, increment)[0];
    e.as_index(b.scalar(count))
}

impl Merge<'_> {
    /// Where this workgroup's line is after so many merges.
    fn line_start(&self, w: &Workgroup, merges: &Index) -> Index {
        let half = merges.div_mod(2).1;
        (half * extent_of(&self.job.lines) + &w.place[0]) * self.job.position.extent()
    }

    /// Makes this thread's share of the first `count` results of the merge that follows so many
    /// `merges`.
    fn build(&self, e: &mut Emitter, w: &Workgroup, merges: &Index, count: &Index, sink: Sink) {
        let ty = self.job.position_type(&e.f);
        let line = self.line_start(w, merges);
        let thread = &w.place[1] * w.threads + &w.thread;
        let (thread, has_share) = clamp(&mut e.f, thread, &count.div_ceil(RESULTS_PER_THREAD));
        let first_position = &thread * RESULTS_PER_THREAD;
        let [first, line_len, merges] = [&first_position, &self.job.position.extent(), merges]
            .map(|index| as_number(e, index, ty));
        let run_len = self.block << merges;
        let start = first & -(run_len * 2);
        let runs = Runs {
            merge: self,
            line,
            line_len,
            run_len,
            start,
            middle: (start + run_len).min(line_len),
            end: (start + run_len * 2).min(line_len),
        };
        let share = if self.is_order {
            runs.share_by_search(e, first)
        } else {
            runs.share_by_halving(e, first)
        };

        let mut left = share.left;
        let mut stores = Vec::new();
        for offset in 0..RESULTS_PER_THREAD {
            let right = first + offset + runs.middle - left;
            let [right_head, left_head] = [right, left].map(|position| runs.entry(e, position));
            let takes_right = right.lt(share.right_end)
                & (left.ge(share.left_end) | self.job.goes_before(e, &right_head, &left_head));
            let condition = e.term_for(takes_right.value);
            let taken = choose(&mut e.f, condition, &right_head, &left_head);
            let (position, inside) = if count.is_multiple_of(RESULTS_PER_THREAD) {
                (&first_position + offset, Term::TRUE)
            } else {
                clamp(&mut e.f, &first_position + offset, count)
            };
            let entry_stores = sink(e, position, &taken);
            let guard = e.f.and(has_share, inside);
            stores.extend(wide::only_if(&mut e.f, guard, entry_stores));
            left = takes_right.select(left, left + 1);
        }
        wide::store(e, &stores);
    }
}

impl<'b> Runs<'_, 'b> {
    fn entry(&self, e: &mut Emitter, position: Scalar) -> Vec<Term> {
        let position = as_index(e, position.min(self.line_len - 1));
        e.reload(&self.merge.buffers, &self.line + position)
    }

    /// Where the left run has got to before the `result`, which is within a range. The right one is
    /// then at `result + middle` less that.
    fn search(
        &self,
        e: &mut Emitter<'b>,
        result: Scalar<'b>,
        range: [Scalar<'b>; 2],
    ) -> Scalar<'b> {
        let b = e.b;
        let is_open = |range: &[Value]| b.scalar(range[0]).lt(range[1]).value;
        let halve = |range: &[Value]| {
            let (low, high) = (b.scalar(range[0]), b.scalar(range[1]));
            let left = (low + high) >> 1;
            let right_goes_first = e.inside(|e| {
                let right = self.middle + result - left - 1;
                let [right, left] = [right, left].map(|position| self.entry(e, position));
                self.merge.job.goes_before(e, &right, &left)
            });
            vec![
                right_goes_first.select(low, left + 1).value,
                right_goes_first.select(left, high).value,
            ]
        };
        b.scalar(b.while_loop(&range.map(|end| end.value), is_open, halve)[0])
    }

    /// The share from the result `first` on, for a comparator that is an order.
    fn share_by_search(&self, e: &mut Emitter<'b>, first: Scalar<'b>) -> Share<'b> {
        let range = [
            self.start.max(first + self.middle - self.end),
            first.min(self.middle),
        ];
        Share {
            left: self.search(e, first, range),
            left_end: self.middle,
            right_end: self.end,
        }
    }

    /// The same for any comparator. At each turn the results `from..to`, at most twice `half` of
    /// them, take `low..high` of the left run.
    fn share_by_halving(&self, e: &mut Emitter<'b>, first: Scalar<'b>) -> Share<'b> {
        let b = e.b;
        let unpack =
            |state: &[Value]| -> [Scalar<'b>; 5] { std::array::from_fn(|at| b.scalar(state[at])) };
        let is_too_long = |state: &[Value]| b.scalar(state[0]).ge(RESULTS_PER_THREAD).value;
        let halve = |state: &[Value]| {
            let [half, from, to, low, high] = unpack(state);
            let cut = (from + half).min(to);
            let range = [low.max(high + cut - to), high.min(low + cut - from)];
            let left_at_cut = self.search(e, cut, range);
            let is_before_cut = first.lt(cut);
            let kept = [
                (from, cut),
                (cut, to),
                (low, left_at_cut),
                (left_at_cut, high),
            ]
            .map(|(before, after)| is_before_cut.select(before, after).value);
            [&[(half >> 1).value], &kept[..]].concat()
        };
        let whole = [self.run_len, self.start, self.end, self.start, self.middle];
        let state = b.while_loop(&whole.map(|number| number.value), is_too_long, halve);
        let [_, _, to, low, high] = unpack(&state);
        Share {
            left: low,
            left_end: high,
            right_end: to + self.middle - high,
        }
    }
}
