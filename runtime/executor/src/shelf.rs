//! Keeps things for later calls, behind a lock that no thread waits long for.

use std::{
    sync::{Mutex, MutexGuard},
    thread,
};

/// What was put last is taken first, since the cache still has it.
///
/// A lock that another thread held during a `fork` stays taken in the child. There the shelf seems
/// both empty and full, so calls allocate anew and do not hang.
pub(crate) struct Shelf<T> {
    items: Mutex<Vec<T>>,
    room: usize,
}

impl<T> Shelf<T> {
    /// The lock is held for nanoseconds, and a holder that has lost its core gets it back long
    /// before so many yields.
    const TRIES: usize = 200;

    pub(crate) fn new(room: usize) -> Self {
        Self {
            items: Mutex::default(),
            room,
        }
    }

    #[inline]
    pub(crate) fn take(&self) -> Option<T> {
        self.lock()?.pop()
    }

    /// Takes the item only if there is room.
    #[inline]
    pub(crate) fn put(&self, item: &mut Option<T>) {
        if let Some(mut items) = self.lock().filter(|items| items.len() < self.room) {
            items.extend(item.take());
        }
    }

    #[inline]
    fn lock(&self) -> Option<MutexGuard<'_, Vec<T>>> {
        self.items.try_lock().ok().or_else(|| self.lock_contended())
    }

    #[cold]
    fn lock_contended(&self) -> Option<MutexGuard<'_, Vec<T>>> {
        (0..Self::TRIES).find_map(|_| {
            self.items
                .try_lock()
                .inspect_err(|_| thread::yield_now())
                .ok()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_comes_first_and_a_lock_that_stays_taken_hangs_nothing() {
        let shelf = Shelf::new(3);
        (1..=4).for_each(|item| shelf.put(&mut Some(item)));
        assert_eq!([shelf.take(), shelf.take()], [Some(3), Some(2)]);
        std::mem::forget(shelf.items.lock());
        shelf.put(&mut Some(5));
        assert_eq!(shelf.take(), None);
    }
}
