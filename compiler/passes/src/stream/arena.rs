//! Places buffers by their lifetimes: those of static size at offsets in one arena, and the others
//! in temporaries.

use super::ARENA_BYTES;
use crate::legality::MOST_BYTES;
use crate::{functions, outer_ops};
use std::collections::{BTreeMap, BTreeSet};
use tenon_mlir::{Error, Map, Op, Pass, Result};

pub const PASS: Pass = Pass::new(
    "tenon-plan-arena",
    "Overlap buffers whose lifetimes do not",
    |module, _| functions(module).into_iter().try_for_each(plan),
);

/// Buffers start on cache lines, so threads that write different ones share none.
const ALIGNMENT: i64 = 64;

fn plan(function: Op) -> Result<()> {
    let ctx = function.ctx();
    let (mut arena, mut temporaries) = (Arena::default(), Arena::default());
    let mut offsets = Map::default();
    for (_, is_end, allocation) in events(function) {
        let (pool, size, attr) = match allocation.attr("bytes").and_then(|bytes| bytes.as_int()) {
            Some(bytes) => (
                &mut arena,
                (bytes.max(1) + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT,
                "offset",
            ),
            None => (&mut temporaries, 1, "temporary"),
        };
        if is_end {
            pool.release(offsets[&allocation], size);
        } else {
            let offset = pool.take(size);
            offsets.insert(allocation, offset);
            allocation.set_attr(attr, ctx.i64_attr(offset));
        }
        if arena.size > MOST_BYTES {
            let message =
                "the tensors that are needed at this point are larger than the limit of 2^48 bytes";
            return Err(Error::over_limit(allocation, message));
        }
    }
    function.set_attr(ARENA_BYTES, ctx.i64_attr(arena.size));
    Ok(())
}

/// The start and the end of each buffer's life, in order. What starts at an op comes before what
/// ends there.
fn events(function: Op) -> Vec<(usize, bool, Op)> {
    let ops = outer_ops(function);
    let position: Map<_, _> = ops.iter().enumerate().map(|(at, &op)| (op, at)).collect();
    let mut last_inside = position.clone();
    for op in ops.iter().rev() {
        if let Some(parent) = op.parent().filter(|parent| position.contains_key(parent)) {
            last_inside.insert(parent, last_inside[&parent].max(last_inside[op]));
        }
    }

    let mut events = Vec::new();
    for &allocation in ops
        .iter()
        .filter(|op| op.is("tenon.allocate") && op.attr("result").is_none())
    {
        // A use inside a loop or a branch counts for all of it.
        let block = allocation.result(0).block();
        let users: Vec<_> = allocation
            .result(0)
            .uses()
            .filter_map(|own| own.op.ancestor_in(block))
            .collect();
        let start = users
            .iter()
            .map(|user| position[user])
            .min()
            .unwrap_or(position[&allocation]);
        let end = users
            .iter()
            .map(|user| last_inside[user])
            .max()
            .unwrap_or(start);
        events.extend([(start, false, allocation), (end, true, allocation)]);
    }
    events.sort_by_key(|&(at, is_end, _)| (at, is_end));
    events
}

/// Ranges of a line that grows as needed.
#[derive(Default)]
struct Arena {
    size: i64,
    /// The size of each free range, by its start.
    free: BTreeMap<i64, i64>,
    /// The size and the start of each of those.
    by_size: BTreeSet<(i64, i64)>,
}

impl Arena {
    /// The tightest free range that fits, or else the end.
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
    use super::Arena;

    #[test]
    fn freed_neighbours_join_and_the_end_grows_in_place() {
        let mut arena = Arena::default();
        assert_eq!([64, 128, 64].map(|size| arena.take(size)), [0, 64, 192]);
        arena.release(0, 64);
        arena.release(64, 128);
        assert_eq!(arena.take(192), 0);
        arena.release(192, 64);
        assert_eq!((arena.take(128), arena.size), (192, 320));
    }
}
