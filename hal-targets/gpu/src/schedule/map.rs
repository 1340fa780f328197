//! Elementwise work: neighbouring threads take neighbouring runs of up to 16 bytes.
//!
//! A thread takes several elements, so that their loads are in flight together. Where the innermost
//! size allows, they are neighbours and become one wide access. Otherwise they lie a workgroup
//! apart:
//!
//! ```text
//! a multiple of 4:  t0 t0 t0 t0 t1 t1 t1 t1 ...
//! an odd size:      t0 t1 t2 ... t255 t0 t1 t2 ...
//! ```

use super::access;
use crate::sizes::{device_threads, round_down, threads_for};
use crate::stages::{Grid, Stages};
use crate::thread::{clamp_run, wide};
use std::fmt;
use tenon_codegen::cost;
use tenon_codegen::formula::{Nest, Rewrite};
use tenon_index::{extent_of, point_at};

/// A thread takes several elements only while its code stays below this many operations.
const MAX_UNROLLED_OPERATIONS: i64 = 256;
/// So many elements in flight hide the latency of memory. A thread takes more only as one run.
const ELEMENTS_IN_FLIGHT: i64 = 4;

/// How a nest is shared out.
struct Plan {
    threads: i64,
    /// A thread's runs, which lie a workgroup apart.
    runs: i64,
    /// The elements of a run.
    width: i64,
}

impl Plan {
    fn choose(s: &Stages, nest: &Nest) -> Self {
        let count = extent_of(&nest.counters);
        let roots = s.f.roots(&nest.stores);
        let loaded = access::loads(&s.f, &roots)
            .into_iter()
            .map(|load| load.access.buffer);
        let stored = nest.stores.iter().map(|store| store.to.buffer);
        let max_width = loaded
            .chain(stored)
            .map(|buffer| wide::max_width(s.f.buffers[buffer].element))
            .max()
            .unwrap_or(1);
        // A small nest is better spread over the device than unrolled.
        let available = count.as_constant().map_or(ELEMENTS_IN_FLIGHT, |count| {
            ELEMENTS_IN_FLIGHT * count / device_threads(s)
        });
        let unrollable = MAX_UNROLLED_OPERATIONS / cost::size(&s.f, &roots).max(1);
        let elements = if s.is_plain {
            1
        } else {
            round_down(max_width.min(available).min(unrollable))
        };

        let innermost = nest.counters.last();
        let width = innermost.map_or(1, |counter| wide::dividing(&counter.extent(), elements));
        let runs = elements.min(ELEMENTS_IN_FLIGHT) / width.min(ELEMENTS_IN_FLIGHT);
        Self {
            threads: threads_for(s, &count.div_ceil(runs * width)),
            runs,
            width,
        }
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self {
            threads,
            runs,
            width,
        } = self;
        write!(
            out,
            "{threads} threads a workgroup, each with {runs}x{width} neighbouring elements"
        )
    }
}

pub fn schedule(s: &mut Stages, nest: &Nest) {
    let count = extent_of(&nest.counters);
    let plan @ Plan {
        threads,
        runs,
        width,
    } = Plan::choose(s, nest);
    s.explain("schedule", || format!("map of {count} elements"));
    s.explain("tile", || plan.to_string());
    let grid = Grid {
        label: "map",
        threads,
        counts: vec![count.div_ceil(threads * runs * width)],
    };
    s.launch(grid, |e, w| {
        let mut copies = Vec::new();
        for turn in 0..runs {
            let run = (&w.place[0] * runs + turn) * threads + &w.thread;
            let (first, inside) = clamp_run(&mut e.f, run, width, &count);
            for offset in 0..width {
                let place = point_at(&nest.counters, &(&first + offset));
                let copy = Rewrite::of(&place).stores(&mut e.f, &nest.stores);
                copies.extend(wide::only_if(&mut e.f, inside, copy));
            }
        }
        wide::store(e, &copies);
    });
}
