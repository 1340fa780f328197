//! The FFT of lines that fit workgroup memory, in one launch of Stockham passes.
//!
//! A line of 32 takes a pass of radix 8 and one of radix 4. After passes whose radices multiply to
//! `done`, the line holds transforms of length `done` side by side. The next pass joins `radix` of
//! those, and writes its results already in order, so no pass has to reverse bits.
//!
//! The first pass reads the input and the last one stores. Between two, all threads hold their
//! numbers in registers while they wait, so one array is enough.

use super::butterfly::butterfly;
use super::fft::Lines;
use super::number::times;
use super::roots::{Powers, Roots};
use crate::sizes::{div_ceil, round_down, round_up, threads_for};
use crate::stages::{Grid, Stages};
use crate::thread::{Workgroup, clamp, wide};
use tenon_codegen::formula::{Formula, Rewrite, Store, Term};
use tenon_index::{Index, Var, extent_of, point_at};

/// A workgroup takes as many short lines as have this many numbers, so that it has several
/// subgroups.
const USUAL_NUMBERS: i64 = 512;

/// One workgroup's lines.
struct Batch<'a> {
    job: &'a Lines,
    w: &'a Workgroup,
    lines: i64,
    len: i64,
    /// The real and the imaginary parts between two passes.
    arrays: Vec<usize>,
}

struct Pass {
    radix: i64,
    /// The product of the earlier radices.
    done: i64,
    /// The barrier after the previous pass, unless this is the first.
    fence: Option<Term>,
}

/// Adds the stage. A workgroup has room for `capacity` numbers.
pub fn build(s: &mut Stages, job: &Lines, roots: &mut Roots, radices: &[i64], capacity: i64) {
    let len = job.position.extent().constant();
    let all_lines = extent_of(&job.lines);
    // Where lines lie side by side, more of them make longer runs in memory.
    let numbers = if job.is_across {
        capacity
    } else {
        USUAL_NUMBERS
    };
    let lines = round_down(numbers / len).min(all_lines.as_constant().map_or(capacity, round_up));
    let butterflies = div_ceil(lines * len, radices[0].clamp(2, 8));
    let grid = Grid {
        label: "lines",
        threads: threads_for(s, &butterflies.into()),
        counts: vec![all_lines.div_ceil(lines)],
    };
    s.launch(grid, |e, w| {
        let array_count = if radices.len() > 1 { 2 } else { 0 };
        let arrays = (0..array_count).map(|_| w.shared(e, roots.part, lines * len));
        let batch = Batch {
            job,
            w,
            lines,
            len,
            arrays: arrays.collect(),
        };
        let mut done = 1;
        let mut fence = None;
        for &radix in radices {
            let pass = Pass { radix, done, fence };
            let mut stores = Vec::new();
            for turn in 0..div_ceil(lines * (len / radix), w.threads) {
                stores.extend(batch.butterfly(
                    &mut e.f,
                    roots,
                    &pass,
                    &w.thread + turn * w.threads,
                ));
            }
            done *= radix;
            let is_last = done == len;
            if fence.is_some() && !is_last {
                // All must have read the array before any overwrites it.
                wide::build(e, &e.f.roots(&stores));
                w.barrier(e);
            }
            wide::store(e, &stores);
            fence = (!is_last).then(|| w.barrier(e));
        }
    });
}

impl Batch<'_> {
    fn address(&self, line: &Index, position: Index) -> Index {
        if self.job.is_across {
            position * self.lines + line
        } else {
            line * self.len + position
        }
    }

    /// The stores of one of the workgroup's butterflies in a pass.
    fn butterfly(
        &self,
        f: &mut Formula,
        roots: &mut Roots,
        pass: &Pass,
        item: Index,
    ) -> Vec<Store> {
        let Self { job, w, .. } = self;
        let &Pass { radix, done, fence } = pass;
        let per_line = self.len / radix;
        let (item, has_item) = clamp(f, item, &(self.lines * per_line).into());
        let (line, number) = if job.is_across {
            let (number, line) = item.div_mod(self.lines);
            (line, number)
        } else {
            item.div_mod(per_line)
        };
        let global_line = &w.place[0] * self.lines + &line;
        let (global_line, has_line) = clamp(f, global_line, &extent_of(&job.lines));
        let in_line = |counter: &Var, value| {
            let mut place = point_at(&job.lines, &global_line);
            place.push((counter.clone(), value));
            Rewrite::of(&place)
        };

        let (group, frequency) = number.div_mod(done);
        let input = |leg: i64| {
            let position = &number + leg * per_line;
            let Some(fence) = fence else {
                return in_line(&job.position, position).terms(f, &job.input);
            };
            let staged = f.loads_after(&self.arrays, &self.address(&line, position), fence);
            if leg == 0 {
                return staged;
            }
            let powers = Powers {
                order: done * radix,
                step: leg,
                count: done,
            };
            let twiddle = roots.load(f, frequency.clone(), powers);
            times(f, w.gpu, &staged, &twiddle)
        };
        let inputs: Vec<_> = (0..radix).map(input).collect();

        let mut stores = Vec::new();
        for (leg, result) in (0..).zip(butterfly(f, w.gpu, &inputs)) {
            let position = (&group * radix + leg) * done + &frequency;
            if done * radix == self.len {
                let outputs = in_line(&job.frequency, position)
                    .replacing(&job.results, &result)
                    .stores(f, &job.stores);
                let guard = f.and(has_item, has_line);
                stores.extend(wide::only_if(f, guard, outputs));
            } else {
                let staged = Store::each(&self.arrays, &self.address(&line, position), result);
                stores.extend(wide::only_if(f, has_item, staged));
            }
        }
        stores
    }
}
