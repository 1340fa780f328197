//! Sorting blocks of a line in workgroup memory, with a bitonic network.
//!
//! Each level merges sorted runs in pairs. Its first step compares entries that mirror each other,
//! and each later one halves the distance. For 4 entries:
//!
//! ```text
//! level 0:  0-1 2-3
//! level 1:  0-3 1-2,  then 0-1 2-3
//! ```
//!
//! Every exchange puts the smaller entry first, so padding stays at the end. Of two entries, the
//! one from the later position is the smaller only if it goes before the other. That makes the sort
//! stable.

use super::{Blocking, MIN_WORKGROUP_ENTRIES, Sorting, as_index, as_number};
use crate::sizes::round_up;
use crate::stages::{Grid, Stages};
use crate::thread::{Point, Workgroup, choose, clamp, wide};
use tenon_codegen::emit::Emitter;
use tenon_codegen::formula::{Rewrite, Store, Term};
use tenon_index::{Index, extent_of, point_at};
use tenon_mlir::Scalar;

/// A workgroup takes as many short blocks as make this many entries: a pair for each thread.
const USUAL_ENTRIES: i64 = 512;

/// Gives the stores for the sorted entry at a position of a line, and whether they are wanted.
pub type Sink<'a> = &'a dyn Fn(&mut Emitter, &Point, Index, &[Term]) -> (Vec<Store>, Term);

/// A place in workgroup memory that a thread fills and later empties.
struct Slot {
    address: Index,
    line: Point,
    position: Index,
    exists: Term,
}

/// Sorts each block of each line.
pub fn sort(s: &mut Stages, job: &Sorting, blocking: Blocking, sink: Sink) {
    let Blocking { block, capacity } = blocking;
    let len = job.position.extent();
    let blocks_per_line = len.div_ceil(block);
    let blocks = extent_of(&job.lines) * &blocks_per_line;
    let all_entries = blocks
        .as_constant()
        .map_or(capacity, |blocks| blocks * block);
    let entries = round_up(all_entries)
        .min(USUAL_ENTRIES)
        .clamp(block.max(MIN_WORKGROUP_ENTRIES), capacity);
    let threads = s.threads().min(entries / 2);
    let grid = Grid {
        label: "blocks",
        threads,
        counts: vec![blocks.div_ceil(entries / block)],
    };
    s.launch(grid, |e, w| {
        let types = job.types(&e.f).into_iter();
        let arrays: Vec<_> = types.map(|ty| w.shared(e, ty, entries)).collect();
        let mut slots = Vec::new();
        let mut stores = Vec::new();
        for address in (0..entries / threads).map(|turn| &w.thread + turn * threads) {
            let (block_in_workgroup, offset) = address.div_mod(block);
            let block_number = &w.place[0] * (entries / block) + block_in_workgroup;
            let (block_number, has_block) = clamp(&mut e.f, block_number, &blocks);
            let (line, block_in_line) = block_number.div_mod(&blocks_per_line);
            let line = point_at(&job.lines, &line);
            // An entry keeps its true position, by which the network knows padding.
            let unclamped = block_in_line * block + offset;
            let (position, inside) = clamp(&mut e.f, unclamped.clone(), &len);
            let place = [&line[..], &[(job.position.clone(), position.clone())]].concat();
            let mut entry = Rewrite::of(&place).terms(&mut e.f, &job.keys);
            let origin = as_number(e, &unclamped, job.position_type(&e.f));
            entry.push(e.term_for(origin.value));
            stores.extend(Store::each(&arrays, &address, entry));
            slots.push(Slot {
                address,
                line,
                position,
                exists: e.f.and(has_block, inside),
            });
        }
        wide::store(e, &stores);

        network(e, w, job, &arrays, block, entries);

        let fence = w.barrier(e);
        let mut stores = Vec::new();
        for slot in slots {
            let entry = e.f.loads_after(&arrays, &slot.address, fence);
            let (entry_stores, is_wanted) = sink(e, &slot.line, slot.position, &entry);
            let guard = e.f.and(slot.exists, is_wanted);
            stores.extend(wide::only_if(&mut e.f, guard, entry_stores));
        }
        wide::store(e, &stores);
    });
}

fn network(
    e: &mut Emitter,
    w: &Workgroup,
    job: &Sorting,
    arrays: &[usize],
    block: i64,
    entries: i64,
) {
    let word = e.b.int(32);
    let levels = Index::from(i64::from(block.ilog2()));
    e.repeat(&levels, |e, level| {
        e.repeat_between([&0.into(), &(&level + 1), &levels], |e, step| {
            let [level, step] = [&level, &step].map(|index| as_number(e, index, word));
            let distance = 1 << (level - step);
            let partner_mask = step.eq(0).select(distance * 2 - 1, distance);
            let fence = w.barrier(e);
            for turn in 0..entries / 2 / w.threads {
                let pair = as_number(e, &(&w.thread + turn * w.threads), word);
                // The pair's number, with a zero put in at the bit of the distance.
                let low = pair + (pair & -distance);
                exchange(e, job, arrays, fence, [low, low ^ partner_mask]);
            }
        });
    });
}

/// Puts the entries at two addresses in order.
fn exchange(e: &mut Emitter, job: &Sorting, arrays: &[usize], fence: Term, addresses: [Scalar; 2]) {
    let [low_address, high_address] = addresses.map(|address| as_index(e, address));
    let low = e.f.loads_after(arrays, &low_address, fence);
    let high = e.f.loads_after(arrays, &high_address, fence);
    let [low_origin, high_origin] =
        [&low, &high].map(|entry| e.b.scalar(e.value(entry[job.keys.len()])));
    let low_is_earlier = low_origin.lt(high_origin);
    let condition = e.term_for(low_is_earlier.value);
    let later = choose(&mut e.f, condition, &high, &low);
    let earlier = choose(&mut e.f, condition, &low, &high);
    let high_is_entry = high_origin.lt(as_number(e, &job.position.extent(), high_origin.ty()));
    let swaps = high_is_entry & job.goes_before(e, &later, &earlier).eq(low_is_earlier);
    let swaps = e.term_for(swaps.value);
    let mut stores = Store::each(arrays, &low_address, high);
    stores.extend(Store::each(arrays, &high_address, low));
    let stores = wide::only_if(&mut e.f, swaps, stores);
    wide::store(e, &stores);
}
