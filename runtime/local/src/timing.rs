//! How long a kernel takes, as a queue has seen it. That decides only which threads run what, which
//! changes no result.

use std::time::Duration;

/// Reading the clock costs as much as a tiny kernel, and a timed run is never held. So after its
/// first runs a kernel is timed once in so many.
const PERIOD: u32 = 256;
/// The first run meets cold caches and fresh pages.
const FIRST_RUNS: u32 = 2;

#[derive(Clone, Copy, Default)]
pub(crate) struct Timing {
    runs: u32,
    /// The last two measurements, in nanoseconds for a tile, since dynamic sizes change the number of
    /// tiles. One alone may include the time slice of another process.
    recent: [u64; 2],
}

impl Timing {
    /// Counts a run, and says whether it is to be measured.
    #[inline]
    pub(crate) fn next_run(&mut self) -> bool {
        self.runs = self.runs.wrapping_add(1);
        self.runs <= FIRST_RUNS || self.runs.is_multiple_of(PERIOD)
    }

    /// The time that so many tiles should take on one thread. It is zero until the first runs are
    /// over.
    #[inline]
    pub(crate) fn estimate(&self, tiles: u64) -> Duration {
        Duration::from_nanos(self.recent[0].min(self.recent[1]).saturating_mul(tiles))
    }

    pub(crate) fn record(&mut self, time: Duration, tiles: u64) {
        self.recent = [self.recent[1], (time.as_nanos() as u64).div_ceil(tiles)];
    }
}
