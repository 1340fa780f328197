//! The `dispatch-creation` phase: cutting the graph into kernels, and leaving a host program that
//! calls them.

pub mod deduplicate;
pub mod generalize;

mod between_routines;
mod contents;
mod explain;
mod fusion;
mod host_scalars;
mod old_reads;
mod outline;
mod overwrite;
mod role;
pub mod typical_sizes;

pub use role::{Role, body_cost, elements as typical_elements};

use crate::dead_code::erase_dead_ops;
use crate::functions;
use tenon_mlir::{Op, Pass, PassOption, PassOptions, Result};

/// A unit attribute of a broadcast to each channel, which is worth storing although it is cheap.
pub const STORED: &str = "tenon.stored";

pub const PASS: Pass = Pass::new(
    "tenon-create-dispatches",
    "Fuse ops on tensors into kernels, and outline those",
    run,
)
.with_options(&[PassOption {
    name: "fuse",
    help: "Put several ops in one kernel",
    default: "true",
}]);

fn run(module: Op, options: &PassOptions) -> Result<()> {
    let mut outliner = outline::Outliner::new(module);
    for function in functions(module) {
        erase_dead_ops(function);
        let deadlines = old_reads::settle(function);
        let on_host = host_scalars::settle(function)?;
        let plan = fusion::plan(function, &on_host, &deadlines, options.flag("fuse"));
        outliner.outline_all(&plan, &on_host);
        erase_dead_ops(function);
        overwrite::overwrite_in_place(module, function);
    }
    Ok(())
}
