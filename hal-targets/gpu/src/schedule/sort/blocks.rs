//! Sorting blocks of a line in workgroup memory, with a bitonic network.
//!
//! Every exchange puts the smaller entry first, so padding stays at the end. Of two entries, the
//! one from the later position is the smaller only if it goes before the other. That makes the sort
//! stable.

use super::{Sorting, as_index, as_number};
use crate::sizes::round_up;
use crate::stages::{Grid, Stages};
use crate::thread::{Point, Workgroup, choose, clamp, point, wide};
use tenon_codegen::emit::Emitter;
use tenon_codegen::formula::{Rewrite, Store, Term};
use tenon_index::{Index, extent_of};
use tenon_mlir::Scalar;

/// A workgroup takes as many short blocks as make this many entries.
const FEWEST_ENTRIES: i64 = 512;

/// Gives the stores for the sorted entry at a position of a line, and whether they are wanted.
pub type Sink<'a> = &'a dyn Fn(&mut Emitter, &Point, Index, &[Term]) -> (Vec<Store>, Term);

/// Sorts each `block` of each line. The workgroup memory has `room` for so many entries.
pub fn sort(s: &mut Stages, job: &Sorting, [block, room]: [i64; 2], sink: Sink) {
    let len = job.position.extent();
    let per_line = len.div_ceil(block);
    let blocks = extent_of(&job.lines) * &per_line;
    let entries = round_up(blocks.as_constant().map_or(room, |blocks| blocks * block))
        .min(FEWEST_ENTRIES)
        .clamp(block.max(64), room);
    let threads = s.threads().min(entries / 2);
    s.launch(
        Grid {
            label: "blocks",
            threads,
            counts: vec![blocks.div_ceil(entries / block)],
        },
        |e, w| {
            let arrays: Vec<_> = job
                .types(&e.f)
                .into_iter()
                .map(|ty| w.shared(e, ty, entries))
                .collect();
            let (mut places, mut stores) = (Vec::new(), Vec::new());
            for slot in (0..entries / threads).map(|turn| &w.thread + turn * threads) {
                let (number, within) = slot.div_mod(block);
                let (number, has_block) =
                    clamp(&mut e.f, &w.place[0] * (entries / block) + number, &blocks);
                let (line, number) = number.div_mod(&per_line);
                let (line, position) = (point(&job.lines, &line), number * block + within);
                let (clamped, inside) = clamp(&mut e.f, position.clone(), &len);
                let at = [&line[..], &[(job.position.clone(), clamped.clone())]].concat();
                let mut entry = Rewrite::of(&at).terms(&mut e.f, &job.keys);
                let position = as_number(e, &position, job.position_type(&e.f));
                entry.push(e.term_for(position.value));
                stores.extend(Store::each(&arrays, &slot, entry));
                places.push((slot, line, clamped, e.f.and(has_block, inside)));
            }
            wide::store(e, &stores);

            network(e, w, job, &arrays, [block, entries]);
            let (fence, mut stores) = (w.barrier(e), Vec::new());
            for (slot, line, position, inside) in places {
                let entry = e.f.loads_after(&arrays, &slot, fence);
                let (own, is_wanted) = sink(e, &line, position, &entry);
                let guard = e.f.and(inside, is_wanted);
                stores.extend(wide::only_if(&mut e.f, guard, own));
            }
            wide::store(e, &stores);
        },
    );
}

fn network(
    e: &mut Emitter,
    w: &Workgroup,
    job: &Sorting,
    arrays: &[usize],
    [block, entries]: [i64; 2],
) {
    let (word, levels) = (e.b.int(32), Index::from(i64::from(block.ilog2())));
    e.repeat(&levels, |e, level| {
        e.repeat_between([&0.into(), &(&level + 1), &levels], |e, step| {
            // A level's first step mirrors runs of `2 << level`, and each later one halves the
            // distance.
            let [level, step] = [&level, &step].map(|index| as_number(e, index, word));
            let distance = 1 << (level - step);
            let partner = step.eq(0).select(distance * 2 - 1, distance);
            let fence = w.barrier(e);
            for turn in 0..entries / 2 / w.threads {
                let pair = as_number(e, &(&w.thread + turn * w.threads), word);
                let low = pair + (pair & -distance);
                exchange(e, job, arrays, fence, [low, low ^ partner]);
            }
        });
    });
}

fn exchange(e: &mut Emitter, job: &Sorting, arrays: &[usize], fence: Term, slots: [Scalar; 2]) {
    let slots = slots.map(|slot| as_index(e, slot));
    let [low, high] = slots
        .each_ref()
        .map(|slot| e.f.loads_after(arrays, slot, fence));
    let [from_low, from_high] =
        [&low, &high].map(|entry| e.b.scalar(e.value(entry[job.keys.len()])));
    let in_order = from_low.lt(from_high);
    let chosen = e.term_for(in_order.value);
    let (later, earlier) = (
        choose(&mut e.f, chosen, &high, &low),
        choose(&mut e.f, chosen, &low, &high),
    );
    let is_entry = from_high.lt(as_number(e, &job.position.extent(), from_high.ty()));
    let swaps = is_entry & job.goes_before(e, &later, &earlier).eq(in_order);
    let (swaps, stores) = (
        e.term_for(swaps.value),
        [
            Store::each(arrays, &slots[0], high),
            Store::each(arrays, &slots[1], low),
        ],
    );
    let stores = wide::only_if(&mut e.f, swaps, stores.concat());
    wide::store(e, &stores);
}
