//! A free list: it keeps things for later calls, behind a lock that no thread waits long for.

use std::{
    sync::{Mutex, MutexGuard},
    thread,
};

/// A lock that is only ever held for nanoseconds.
///
/// A lock that another thread held during a `fork` stays taken in the child. There this one fails,
/// so calls do without what it guards, and do not hang.
#[derive(Default)]
pub(crate) struct BriefLock<T>(Mutex<T>);

impl<T> BriefLock<T> {
    /// A holder that has lost its core gets it back long before so many yields.
    const TRIES: usize = 200;

    #[inline]
    pub(crate) fn lock(&self) -> Option<MutexGuard<'_, T>> {
        self.0.try_lock().ok().or_else(|| self.lock_contended())
    }

    #[cold]
    fn lock_contended(&self) -> Option<MutexGuard<'_, T>> {
        (0..Self::TRIES).find_map(|_| self.0.try_lock().inspect_err(|_| thread::yield_now()).ok())
    }
}

/// What was put last is taken first, since the cache still has it.
pub(crate) struct FreeList<T> {
    items: BriefLock<Vec<T>>,
    capacity: usize,
}

impl<T> FreeList<T> {
    pub(crate) fn new(capacity: usize) -> Self {
        Self {
            items: BriefLock::default(),
            capacity,
        }
    }

    #[inline]
    pub(crate) fn take(&self) -> Option<T> {
        self.items.lock()?.pop()
    }

    /// Takes the item only if there is space.
    #[inline]
    pub(crate) fn put(&self, item: &mut Option<T>) {
        if let Some(mut items) = self
            .items
            .lock()
            .filter(|items| items.len() < self.capacity)
        {
            items.extend(item.take());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_comes_first_and_a_lock_that_stays_taken_hangs_nothing() {
        let list = FreeList::new(3);
        (1..=4).for_each(|item| list.put(&mut Some(item)));
        assert_eq!([list.take(), list.take()], [Some(3), Some(2)]);
        std::mem::forget(list.items.lock());
        list.put(&mut Some(5));
        assert_eq!(list.take(), None);
    }
}
