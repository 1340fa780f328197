//! Keeps things for later calls, and never makes a thread wait.

use std::sync::Mutex;

/// A place that another thread is using is passed over. So one that was locked during a `fork`, and stays locked in the
/// child, does not hang it.
pub(crate) struct Shelf<T, const PLACES: usize>([Mutex<Option<T>>; PLACES]);

impl<T, const PLACES: usize> Default for Shelf<T, PLACES> {
    fn default() -> Self {
        Self([const { Mutex::new(None) }; PLACES])
    }
}

impl<T, const PLACES: usize> Shelf<T, PLACES> {
    #[inline]
    pub(crate) fn take(&self) -> Option<T> {
        self.0.iter().find_map(|place| place.try_lock().ok()?.take())
    }

    /// Drops `item` if there is no room.
    #[inline]
    pub(crate) fn put(&self, item: T) {
        if let Some(mut place) = self.0.iter().find_map(|place| place.try_lock().ok().filter(|place| place.is_none())) {
            *place = Some(item);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_place_that_stays_locked_is_passed_over() {
        let shelf = Shelf::<u8, 3>::default();
        std::mem::forget(shelf.0[0].lock());
        (1..=3).for_each(|item| shelf.put(item));
        assert_eq!([shelf.take(), shelf.take(), shelf.take()], [Some(1), Some(2), None]);
    }
}
