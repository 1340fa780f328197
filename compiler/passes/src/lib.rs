//! The `tenon` dialect, and the phases that are the same for every target.
//!
//! Each folder is a phase, and each file in it is one pass or one analysis.

mod bounds;
mod dead_code;
mod describe;
mod dialect;
mod dispatch;
mod distribution;
mod donation;
mod fresh_names;
mod host;
mod input;
mod legality;
mod loops;
mod names;
mod narrow;
mod optimize;
mod parameters;
mod stream;

pub use dialect::dialect;
pub use dispatch::typical_sizes::TYPICAL_SHAPE;
pub use distribution::{shard_parameter, sharding_of};
pub use donation::DONATED;
pub use host::{HostProgram, host_program};
pub use input::bind::BOUND;
pub use input::donors::is_donor;
pub use legality::check_size;
pub use narrow::take_report;
pub use parameters::{MAX_SMALL_ELEMENTS, Origin, Parameter, Step, storage::choose_storage};

use tenon_ir::SerialLoop;
use tenon_mlir::{Op, Pass};

/// What a dynamic size is taken to be, where sizes are compared.
const TYPICAL_SIZE: i64 = 64;

/// Every pass of this crate, in the order in which a compilation first runs them.
pub const PASSES: &[Pass] = &[
    input::signatures::PASS,
    input::donors::PASS,
    input::bind::PASS,
    input::upstream::PASS,
    legality::INPUT,
    bounds::agreement::PASS,
    bounds::accesses::PASS,
    bounds::limit::PASS,
    optimize::unroll::PASS,
    optimize::normalize::PASS,
    optimize::canonicalize::PASS,
    optimize::carried_sizes::PASS,
    optimize::shrink::PASS,
    optimize::gathers::PASS,
    optimize::sparse_sums::PASS,
    optimize::widen_scatters::PASS,
    optimize::trim::PASS,
    optimize::integers::PASS,
    optimize::fold::PASS,
    optimize::regions::PASS,
    optimize::simplify::PASS,
    optimize::undilate::PASS,
    narrow::quantize::PASS,
    parameters::hoist::PASS,
    optimize::masks::PASS,
    optimize::invariants::PASS,
    optimize::layouts::PASS,
    optimize::in_blocks::PASS,
    optimize::attention::PASS,
    narrow::nibbles::PASS,
    narrow::fuse::PASS,
    optimize::words::PASS,
    optimize::pack::PASS,
    optimize::channel_groups::PASS,
    optimize::padded_taps::PASS,
    optimize::split::PASS,
    optimize::multiply_add::PASS,
    optimize::serialize::PASS,
    legality::OPTIMIZED,
    parameters::initializers::PASS,
    dispatch::PASS,
    dispatch::generalize::PASS,
    dispatch::typical_sizes::PASS,
    dispatch::deduplicate::PASS,
    legality::DISPATCHED,
    stream::exchanges::PASS,
    stream::alternate::PASS,
    stream::bufferize::PASS,
    stream::arena::PASS,
    legality::STREAM,
];

/// An index with more occurrences of variables is followed no further. Each reshape after a
/// transpose may double them.
const MAX_INDEX_SIZE: usize = 128;

/// The program's own functions, without those of its kernels.
fn functions(module: Op) -> Vec<Op> {
    let ops = if module.is("func.func") {
        vec![module]
    } else {
        module.body(0).ops()
    };
    ops.into_iter()
        .filter(|op| op.is("func.func") && !op.blocks().is_empty())
        .collect()
}

/// Whether the regions of `op` hold ops on tensors, as those of the host's control flow do, and not
/// a body on scalars or a loop that is one kernel.
fn is_control_flow(op: Op) -> bool {
    op.dialect() == "scf" && SerialLoop::read(op).is_none()
}

/// The ops of a function that stand outside any body, each before those in its regions.
fn outer_ops(function: Op) -> Vec<Op> {
    let mut ops = Vec::new();
    for op in function.blocks().into_iter().flat_map(|block| block.ops()) {
        ops.push(op);
        if is_control_flow(op) {
            ops.extend(outer_ops(op));
        }
    }
    ops
}

/// Whether a function can be called from outside the module.
pub fn is_public(function: Op) -> bool {
    function
        .attr("sym_visibility")
        .and_then(|visibility| visibility.as_str())
        .is_none_or(|name| name == "public")
}
