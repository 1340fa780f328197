//! Elementwise work: neighbouring threads take neighbouring runs of up to 16 bytes.

use super::access;
use crate::sizes::{device_threads, round_down, threads_for};
use crate::stages::{Grid, Stages};
use crate::thread::{clamp_run, point, wide};
use tenon_codegen::cost;
use tenon_codegen::formula::{Nest, Rewrite};
use tenon_index::extent_of;

/// A thread takes several elements only while its code stays below this many operations.
const UNROLLED: i64 = 256;

pub fn map(s: &mut Stages, Nest { counters, stores }: Nest) {
    let (count, roots) = (extent_of(&counters), s.f.roots(&stores));
    let accesses = access::loads(&s.f, &roots)
        .into_iter()
        .map(|own| own.1)
        .chain(stores.iter().map(|own| own.to.clone()));
    let widest = accesses
        .map(|access| wide::most(s.f.buffers[access.buffer].element))
        .max()
        .unwrap_or(1);
    // A small nest is better spread over the device than unrolled.
    let plenty = count
        .as_constant()
        .map_or(4, |count| 4 * count / device_threads(s));
    let each = if s.is_plain {
        1
    } else {
        round_down(
            widest
                .min(plenty)
                .min(UNROLLED / cost::size(&s.f, &roots).max(1)),
        )
    };
    let width = counters
        .last()
        .map_or(1, |last| wide::dividing(&last.extent(), each));
    let turns = each.min(4) / width.min(4);

    let threads = threads_for(s, &count.div_ceil(turns * width));
    let grid = Grid {
        label: "map",
        threads,
        counts: vec![count.div_ceil(threads * turns * width)],
    };
    s.launch(grid, |e, w| {
        let mut copies = Vec::new();
        for turn in 0..turns {
            let (first, inside) = clamp_run(
                &mut e.f,
                (&w.place[0] * turns + turn) * threads + &w.thread,
                width,
                &count,
            );
            for offset in 0..width {
                let own =
                    Rewrite::of(&point(&counters, &(&first + offset))).stores(&mut e.f, &stores);
                copies.extend(wide::only_if(&mut e.f, inside, own));
            }
        }
        wide::store(e, &copies);
    });
}
