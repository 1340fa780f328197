//! Merging sorted runs in pairs, between the two halves of scratch buffers.
//!
//! Each thread makes a few neighbouring results. A binary search tells it how many entries of each
//! run come before those. Such searches agree with each other only if the comparator is an order.
//! Where that is not proved, a thread halves the whole merge until its own share is left.
//! Neighbours then make the same cuts, so every entry is taken once.

use super::{Sorting, as_index, as_number, blocks};
use crate::schedule::selection::is_order;
use crate::stages::{Grid, Stages};
use crate::thread::{Workgroup, choose, clamp, point, wide};
use std::cell::RefCell;
use tenon_codegen::emit::Emitter;
use tenon_codegen::formula::{Store, Term};
use tenon_index::{Index, extent_of, flatten};
use tenon_mlir::{Scalar, Value};

/// The results of a thread.
const EACH: i64 = 4;

/// Gives the stores for the merged entry at a position.
type Sink<'a> = &'a dyn Fn(&mut Emitter, Index, &[Term]) -> Vec<Store>;

struct Merge<'a> {
    job: &'a Sorting,
    buffers: Vec<usize>,
    block: i64,
    is_order: bool,
}

pub fn sort(s: &mut Stages, job: &Sorting, [block, room]: [i64; 2]) {
    let (lines, len, wanted) = (
        extent_of(&job.lines),
        job.position.extent(),
        job.rank.extent(),
    );
    let buffers = job
        .types(&s.f)
        .into_iter()
        .map(|ty| s.scratch(ty, &lines * &len * 2))
        .collect();
    let merge = Merge {
        job,
        buffers,
        block,
        is_order: is_order(&s.f, &job.first, &job.second, job.before),
    };
    blocks::sort(s, job, [block, room], &|_, line, position, entry| {
        let (at, sizes): (Vec<_>, Vec<_>) = line
            .iter()
            .map(|(counter, at)| (at.clone(), counter.extent()))
            .unzip();
        (
            Store::each(
                &merge.buffers,
                &(flatten(&at, &sizes) * &len + position),
                entry.to_vec(),
            ),
            Term::TRUE,
        )
    });

    let threads = s.threads();
    let grid = |label, count: &Index| Grid {
        label,
        threads,
        counts: vec![lines.clone(), count.div_ceil(EACH * threads)],
    };
    let half = len.div_ceil(2);
    s.launch_doubling(grid("merge", &len), [block.into(), half.clone()], |e, w| {
        let start = merge.start(w, &(&w.repetition + 1));
        merge.build(e, w, &w.repetition, &len, &|_, at, entry| {
            Store::each(&merge.buffers, &(&start + at), entry.to_vec())
        });
    });
    s.launch(grid("finish", &wanted), |e, w| {
        let merges = match half.as_constant() {
            Some(half) => ((0..).take_while(|n| block << n < half).count() as i64).into(),
            None => {
                let (b, half) = (e.b, e.index(&half));
                let goes_on = |n: &[Value]| (b.idx(block) << n[0]).lt(half).value;
                e.as_index(b.scalar(
                    b.while_loop(&[b.idx(0).value], goes_on, |n| {
                        vec![(b.scalar(n[0]) + 1).value]
                    })[0],
                ))
            }
        };
        merge.build(e, w, &merges, &wanted, &|e, rank, entry| {
            job.finish(e, &point(&job.lines, &w.place[0]), rank, entry)
        });
    });
}

impl Merge<'_> {
    /// Where this workgroup's line is after so many merges.
    fn start(&self, w: &Workgroup, merges: &Index) -> Index {
        (merges.div_mod(2).1 * extent_of(&self.job.lines) + &w.place[0])
            * self.job.position.extent()
    }

    /// Makes this thread's share of the first `count` results of the merge that follows so many
    /// `merges`.
    fn build(&self, e: &mut Emitter, w: &Workgroup, merges: &Index, count: &Index, sink: Sink) {
        let (b, ty, line) = (e.b, self.job.position_type(&e.f), self.start(w, merges));
        let (share, has_share) = clamp(
            &mut e.f,
            &w.place[1] * w.threads + &w.thread,
            &count.div_ceil(EACH),
        );
        let [first, len, merges] = [&(&share * EACH), &self.job.position.extent(), merges]
            .map(|own| as_number(e, own, ty));
        let run = self.block << merges;
        let start = first & -(run * 2);
        let (middle, end) = ((start + run).min(len), (start + run * 2).min(len));
        let entry = |e: &mut Emitter, at: Scalar| {
            let at = as_index(e, at.min(len - 1));
            e.reload(&self.buffers, &line + at)
        };

        // The left run's head before the result `at`, within a range. The right one's is
        // `at + middle` less that.
        let e = RefCell::new(e);
        let search = |at: Value, range: [Value; 2]| {
            let halve = |range: &[Value]| {
                let (low, high) = (b.scalar(range[0]), b.scalar(range[1]));
                let left = (low + high) >> 1;
                let right_first = e.borrow_mut().inside(|e| {
                    let [right, left] = [middle + at - left - 1, left].map(|at| entry(e, at));
                    self.job.goes_before(e, &right, &left)
                });
                vec![
                    right_first.select(low, left + 1).value,
                    right_first.select(left, high).value,
                ]
            };
            b.scalar(b.while_loop(&range, |range| b.scalar(range[0]).lt(range[1]).value, halve)[0])
        };
        let (mut left, left_end, right_end) = if self.is_order {
            let range = [
                start.max(first + middle - end).value,
                first.min(middle).value,
            ];
            (search(first.value, range), middle, end)
        } else {
            // The results `from..to`, at most twice `half` of them, take `low..high` of the left
            // run.
            let narrow = |state: &[Value]| {
                let [half, from, to, low, high] = std::array::from_fn(|at| b.scalar(state[at]));
                let cut = (from + half).min(to);
                let head = search(
                    cut.value,
                    [
                        low.max(high + cut - to).value,
                        high.min(low + cut - from).value,
                    ],
                );
                let is_before = first.lt(cut);
                let kept = [(from, cut), (cut, to), (low, head), (head, high)];
                let kept = kept.map(|(before, after)| is_before.select(before, after).value);
                [&[(half >> 1).value], &kept[..]].concat()
            };
            let whole = [run, start, end, start, middle].map(|own| own.value);
            let own = b.while_loop(&whole, |state| b.scalar(state[0]).ge(EACH).value, narrow);
            let [to, low, high] = [2, 3, 4].map(|at| b.scalar(own[at]));
            (low, high, to + middle - high)
        };

        let (e, mut stores) = (e.into_inner(), Vec::new());
        for offset in 0..EACH {
            let right = first + offset + middle - left;
            let heads = [right, left].map(|at| entry(e, at));
            let from_right = right.lt(right_end)
                & (left.ge(left_end) | self.job.goes_before(e, &heads[0], &heads[1]));
            let chosen = e.term_for(from_right.value);
            let taken = choose(&mut e.f, chosen, &heads[0], &heads[1]);
            let (at, inside) = match count.is_multiple_of(EACH) {
                true => (&share * EACH + offset, Term::TRUE),
                false => clamp(&mut e.f, &share * EACH + offset, count),
            };
            let (own, guard) = (sink(e, at, &taken), e.f.and(has_share, inside));
            stores.extend(wide::only_if(&mut e.f, guard, own));
            left = from_right.select(left, left + 1);
        }
        wide::store(e, &stores);
    }
}
