//! A layout of large buffers in which those that share memory have a common centre.
//!
//! Threads share out a kernel in order, so the first half of them writes the first half of a buffer.
//! If the next buffer in that memory has the same centre, whatever its size, each half of the threads
//! finds the lines that it had before. Otherwise it must take them from the others, although nobody
//! needs what they hold, and that is slow where the halves share no cache.
//!
//! So each buffer lies in the middle of a *room*, which holds one at a time:
//!
//! ```text
//! a room    |               :               |
//! A         |AAAAAAAAAAAAAAA:AAAAAAAAAAAAAAA|
//! later, C  |        CCCCCCC:CCCCCCC        |
//! ```
//!
//! The runtime does the same within a temporary.

use super::arena::{ALIGNMENT, Event, Layout};
use std::cmp::Reverse;
use std::collections::BTreeSet;
use tenon_mlir::Map;

/// A buffer takes the tightest free room that fits, or else widens the largest. Among equals, the one
/// that was released last is the likeliest to be in a cache.
pub(super) fn centred<'a>(events: impl Iterator<Item = (&'a Event, i64)>) -> Layout {
    let (mut sizes, mut tenants) = (Vec::<i64>::new(), Map::default());
    let mut free = BTreeSet::new();
    for (event, bytes) in events {
        if event.is_end {
            let (room, _): (usize, _) = tenants[&event.allocation];
            free.insert((sizes[room], Reverse(event.time), room));
            continue;
        }
        let largest = free.last().map_or(0, |&(size, ..)| size);
        let least = (bytes.min(largest), Reverse(usize::MAX), 0);
        let room = match free.range(least..).next().copied() {
            Some(entry @ (.., room)) => {
                free.remove(&entry);
                room
            }
            None => {
                sizes.push(0);
                sizes.len() - 1
            }
        };
        sizes[room] = sizes[room].max(bytes);
        tenants.insert(event.allocation, (room, bytes));
    }

    let (mut layout, mut starts) = (Layout::default(), Vec::new());
    for &size in &sizes {
        starts.push(layout.size);
        layout.size = layout.size.saturating_add(size);
    }
    for (allocation, (room, bytes)) in tenants {
        let margin = (sizes[room] - bytes) / 2 / ALIGNMENT * ALIGNMENT;
        layout
            .offsets
            .insert(allocation, starts[room].saturating_add(margin));
    }
    layout
}
