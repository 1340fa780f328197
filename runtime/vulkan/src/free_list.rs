//! The unused ranges of one chunk of memory.

use std::collections::BTreeMap;

/// Each range's start and its length. No two touch.
pub(crate) struct FreeList(BTreeMap<u64, u64>);

impl FreeList {
    pub(crate) fn new(start: u64, bytes: u64) -> Self {
        Self([(start, bytes)].into())
    }

    /// The start of `bytes`, from the first range that has them.
    pub(crate) fn take(&mut self, bytes: u64) -> Option<u64> {
        let (&start, &length) = self.0.iter().find(|&(_, &length)| length >= bytes)?;
        self.0.remove(&start);
        if length > bytes {
            self.0.insert(start + bytes, length - bytes);
        }
        Some(start)
    }

    pub(crate) fn give_back(&mut self, start: u64, bytes: u64) {
        let bytes = bytes + self.0.remove(&(start + bytes)).unwrap_or(0);
        match self.0.range_mut(..start).next_back() {
            Some((before, length)) if before + *length == start => *length += bytes,
            _ => drop(self.0.insert(start, bytes)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_never_overlap_and_join_again() {
        let (mut list, mut held, mut random) = (
            FreeList::new(64, 1000),
            Vec::new(),
            fastrand::Rng::with_seed(1),
        );
        for _ in 0..2000 {
            let bytes = random.u64(1..100);
            if let Some(start) = list.take(bytes) {
                assert!(start >= 64 && start + bytes <= 1064);
                assert!(
                    held.iter()
                        .all(|&(other, length)| start + bytes <= other || other + length <= start)
                );
                held.push((start, bytes));
            } else {
                let (start, bytes) = held.swap_remove(random.usize(..held.len()));
                list.give_back(start, bytes);
            }
        }
        held.into_iter()
            .for_each(|(start, bytes)| list.give_back(start, bytes));
        assert_eq!(list.take(1000), Some(64));
    }
}
