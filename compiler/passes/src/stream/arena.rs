//! Lets buffers share memory where their lifetimes do not overlap.
//!
//! Buffers of static size get offsets in one *arena*, which a call allocates once. Those of dynamic
//! size get the number of a *temporary*, which the runtime grows as needed. A result is the
//! caller's memory, and gets neither.
//!
//! A buffer lives from the first op that uses it to the last. The ops are walked in order with a
//! best-fit free list: a buffer takes a range when its life starts, and returns it at the end.
//!
//! ```text
//! launch @f(x, A)     A takes 0..256
//! launch @g(A, B)     B takes 256..512, and then A is released
//! launch @h(B, C)     C takes 0..256 again
//! ```
//!
//! Large buffers get [common centres](rooms) instead, where that takes little more memory.
//!
//! # Why it is right
//!
//! Two buffers get the same bytes only if one is released before the other is taken.
//!
//! - At one op, all is taken before anything is released, so a kernel's results never lie over its
//!   operands.
//! - A loop runs its ops again, so their order in the text is not their order in time. A buffer
//!   from outside a loop that is used inside therefore lives for all of that loop. One that is
//!   allocated inside carries nothing to the next iteration, since what is carried is in slots from
//!   outside.

use super::exchanges::is_exchange;
use super::{ARENA_BYTES, rooms};
use crate::dialect::invoked_types;
use crate::legality::MAX_BYTES;
use crate::{functions, outer_ops};
use std::collections::{BTreeMap, BTreeSet};
use tenon_mlir::{Attr, Error, Map, Op, Pass, Result};

pub const PASS: Pass = Pass::new(
    "tenon-plan-arena",
    "Overlap buffers whose lifetimes do not",
    |module, _| functions(module).into_iter().try_for_each(plan),
);

/// Buffers start on cache lines, so threads that write different ones share none.
pub(super) const ALIGNMENT: i64 = 64;
/// A smaller buffer is seldom written by several threads.
const SMALLEST_CENTRED: i64 = 64 << 10;
/// Centring may enlarge the arena by so much, which a shared cache still holds.
const CENTRING_BYTES: i64 = 16 << 20;

/// The start or the end of a buffer's life. They sort by time, and at one time the starts come
/// first.
pub(super) struct Event {
    /// The position of an op among all those of the function.
    pub time: usize,
    pub is_end: bool,
    pub allocation: Op,
}

/// Where some buffers start, on a line of some size.
#[derive(Default)]
pub(super) struct Layout {
    pub offsets: Map<Op, i64>,
    pub size: i64,
}

fn plan(function: Op) -> Result<()> {
    let (ctx, events) = (function.ctx(), events(function));
    let (mut sized, mut dynamic) = (Vec::new(), Vec::new());
    for event in &events {
        match event.allocation.attr("bytes").and_then(Attr::as_int) {
            Some(bytes) => sized.push((event, aligned(bytes.max(1)))),
            // A temporary's number is an offset in a line where each has the size 1.
            None => dynamic.push((event, 1)),
        }
    }
    let (arena, temporaries) = (lay_out_arena(&sized)?, packed(dynamic.into_iter())?);
    for (layout, attr) in [(&arena, "offset"), (&temporaries, "temporary")] {
        for (allocation, &offset) in &layout.offsets {
            allocation.set_attr(attr, ctx.i64_attr(offset));
        }
    }
    tracing::debug!(
        "@{} has {} buffers in an arena of {} bytes and {} temporaries",
        function.symbol().unwrap_or_default(),
        events.len() / 2,
        arena.size,
        temporaries.size,
    );
    function.set_attr(ARENA_BYTES, ctx.i64_attr(arena.size));
    Ok(())
}

/// The small buffers packed and the large ones centred after them; or all packed, if that saves much.
fn lay_out_arena(events: &[(&Event, i64)]) -> Result<Layout> {
    let tight = packed(events.iter().copied())?;
    let (large, small): (Vec<_>, Vec<_>) =
        (events.iter().copied()).partition(|&(_, bytes)| bytes >= SMALLEST_CENTRED);
    let (mut layout, rooms) = (
        packed(small.into_iter())?,
        rooms::centred(large.into_iter()),
    );
    let most = MAX_BYTES.min(tight.size + CENTRING_BYTES);
    if rooms.size > most - layout.size {
        return Ok(tight);
    }
    for (allocation, offset) in rooms.offsets {
        layout.offsets.insert(allocation, layout.size + offset);
    }
    layout.size += rooms.size;
    Ok(layout)
}

/// Each event comes with the size of its buffer.
fn packed<'a>(events: impl Iterator<Item = (&'a Event, i64)>) -> Result<Layout> {
    let (mut line, mut offsets) = (FreeList::default(), Map::default());
    for (event, size) in events {
        if event.is_end {
            line.release(offsets[&event.allocation], size);
        } else {
            offsets.insert(event.allocation, line.take(size));
        }
        if line.size > MAX_BYTES {
            let message =
                "the tensors that are needed at this point are larger than the limit of 2^48 bytes";
            return Err(Error::over_limit(event.allocation, message));
        }
    }
    Ok(Layout {
        offsets,
        size: line.size,
    })
}

fn aligned(bytes: i64) -> i64 {
    (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT
}

/// The events of all buffers but the results, in order.
fn events(function: Op) -> Vec<Event> {
    let ops = outer_ops(function);
    let start_time: Map<_, _> = ops
        .iter()
        .enumerate()
        .map(|(time, &op)| (op, time))
        .collect();
    // A loop or a branch ends with the last op inside it.
    let mut end_time = start_time.clone();
    for op in ops.iter().rev() {
        if let Some(parent) = op.parent().filter(|parent| start_time.contains_key(parent)) {
            end_time.insert(parent, end_time[&parent].max(end_time[op]));
        }
    }
    // To reuse the buffers of an exchange before its result is needed would make the runtime wait.
    for &op in ops.iter().filter(|&&op| is_exchange(op)) {
        let (block, [arguments, results]) =
            (op.block().expect("it is in a function"), invoked_types(op));
        let buffers = &op.operands()[arguments.len()..][..results.len()];
        let users = buffers.iter().flat_map(|buffer| buffer.uses());
        let users = users.filter_map(|usage| usage.op.ancestor_in(block));
        let times = users
            .chain(block.terminator())
            .map(|user| start_time[&user]);
        if let Some(needed) = times.filter(|&time| time > start_time[&op]).min() {
            end_time.insert(op, needed - 1);
        }
    }

    let mut events = Vec::new();
    for allocation in ops {
        if !allocation.is("tenon.allocate") || allocation.attr("result").is_some() {
            continue;
        }
        // A use inside a loop or a branch counts for all of it.
        let buffer = allocation.result(0);
        let users: Vec<_> = buffer
            .uses()
            .filter_map(|usage| usage.op.ancestor_in(buffer.block()))
            .collect();
        let first_use = users.iter().map(|user| start_time[user]).min();
        let start = first_use.unwrap_or(start_time[&allocation]);
        let end = users
            .iter()
            .map(|user| end_time[user])
            .max()
            .unwrap_or(start);
        events.push(Event {
            time: start,
            is_end: false,
            allocation,
        });
        events.push(Event {
            time: end,
            is_end: true,
            allocation,
        });
    }
    events.sort_by_key(|event| (event.time, event.is_end));
    events
}

/// The free ranges of a line that grows as needed. Neighbouring ones are joined.
#[derive(Default)]
struct FreeList {
    /// How far the line has grown.
    size: i64,
    /// The size of each free range, by its start.
    free: BTreeMap<i64, i64>,
    /// The size and the start of each of those.
    by_size: BTreeSet<(i64, i64)>,
}

impl FreeList {
    /// Takes the tightest free range that fits. If none does, the line grows, from the start of a
    /// free range at its end if there is one.
    fn take(&mut self, size: i64) -> i64 {
        let fitting = self
            .by_size
            .range((size, 0)..)
            .next()
            .map(|&(_, start)| start);
        let start = fitting.or(self.free_up_to(self.size)).unwrap_or(self.size);
        let room = self.occupy(start);
        if room > size {
            self.add_free(start + size, room - size);
        }
        self.size = self.size.max(start + size);
        start
    }

    fn release(&mut self, start: i64, size: i64) {
        let first = self.free_up_to(start).unwrap_or(start);
        let joined = self.occupy(first) + size + self.occupy(start + size);
        self.add_free(first, joined);
    }

    /// The start of the free range that ends at `end`.
    fn free_up_to(&self, end: i64) -> Option<i64> {
        self.free
            .range(..end)
            .next_back()
            .filter(|&(start, room)| start + room == end)
            .map(|(&start, _)| start)
    }

    /// Removes the free range at `start`, if there is one, and gives its size.
    fn occupy(&mut self, start: i64) -> i64 {
        let room = self.free.remove(&start).unwrap_or(0);
        self.by_size.remove(&(room, start));
        room
    }

    fn add_free(&mut self, start: i64, size: i64) {
        self.free.insert(start, size);
        self.by_size.insert((size, start));
    }
}

#[cfg(test)]
mod tests {
    use super::FreeList;

    #[test]
    fn freed_neighbours_join_and_the_end_grows_in_place() {
        let mut arena = FreeList::default();
        assert_eq!([64, 128, 64].map(|size| arena.take(size)), [0, 64, 192]);
        arena.release(0, 64);
        arena.release(64, 128);
        assert_eq!(arena.take(192), 0);
        arena.release(192, 64);
        assert_eq!((arena.take(128), arena.size), (192, 320));
    }
}
