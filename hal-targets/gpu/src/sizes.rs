//! Numbers of threads, and the powers of two that tiles are made of.

pub use tenon_codegen::cost::div_ceil;

use crate::stages::Stages;
use tenon_index::Index;

/// About how many threads a multiprocessor needs to hide the latency of memory.
const RESIDENT_THREADS: i64 = 1024;

/// The most steps that a thread takes one after another in one launch, which keeps it far from any
/// watchdog.
pub const MAX_STEPS: i64 = 1 << 13;

/// The threads of a subgroup on most GPUs, and so the fewest that a workgroup gets.
pub const USUAL_SUBGROUP: i64 = 32;
pub const MIN_THREADS: i64 = USUAL_SUBGROUP;

/// What a dynamic size is taken to be at least. It is more likely to be large than small.
pub const DYNAMIC_SIZE: i64 = 256;
/// The same for the only dynamic size of a kernel, which may well be the length of a data set.
pub const LONG_DYNAMIC_SIZE: i64 = 1 << 18;

/// A size to plan for.
pub fn planned_size(size: &Index) -> i64 {
    size.as_constant()
        .unwrap_or_else(|| size.estimate().max(DYNAMIC_SIZE))
}

/// The threads that keep the whole device busy.
pub fn device_threads(s: &Stages) -> i64 {
    s.gpu.processors * RESIDENT_THREADS
}

/// The threads of a workgroup, where `wanted` are needed in all.
pub fn threads_for(s: &Stages, wanted: &Index) -> i64 {
    wanted.as_constant().map_or(s.threads(), |wanted| {
        round_up(wanted).clamp(MIN_THREADS, s.threads())
    })
}

/// The next power of two.
pub fn round_up(count: i64) -> i64 {
    (count.clamp(1, 1 << 60) as u64).next_power_of_two() as i64
}

/// The last power of two, and at least 1.
pub fn round_down(count: i64) -> i64 {
    1 << count.max(1).ilog2()
}
