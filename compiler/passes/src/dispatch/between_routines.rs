//! Gives larger tiles to a kernel that passes small tensors from one routine to the next, as a
//! filter between two Fourier transforms does.
//!
//! One thread runs a routine on so little data. To share out the kernel would move that data to
//! other cores and back, which takes several times the work of a usual tile.

use tenon_ir::{Kernel, Target};
use tenon_mlir::{Op, Value};

/// The tensors are small if the far cache holds so many of them.
const TENSORS_IN_CACHE: i64 = 8;
/// The work of such a kernel's tile, in usual ones.
const TILE_FACTOR: i64 = 8;

pub fn enlarge_tiles(kernel: Kernel, inputs: &[Value], outputs: &[Value]) {
    let target = Target::around(kernel.0);
    let is_routine = |op: Op| op.is("tenon.external");
    let is_small = |tensor: &Value| {
        let most = target.far_cache_bytes / TENSORS_IN_CACHE / tensor.ty().element().bytes() as i64;
        tensor.ty().element_count().is_some_and(|len| len <= most)
    };
    if target.tile_work > 0
        && inputs.iter().chain(outputs).all(is_small)
        && (inputs.iter()).any(|input| input.producer().is_some_and(is_routine))
        && (outputs.iter()).all(|output| output.uses().all(|usage| is_routine(usage.op)))
    {
        let work = target.tile_work.saturating_mul(TILE_FACTOR);
        (kernel.0).set_attr(Target::TILE_WORK, kernel.0.ctx().i64_attr(work));
    }
}
