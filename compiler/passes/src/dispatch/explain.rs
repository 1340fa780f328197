//! Fusion's lines for `--explain`: what is in a kernel, and why no more is.

use super::contents::Contents;
use super::fusion::{Group, Plan};
use crate::describe::describe;
use crate::stream::origin;
use tenon_ir::Kernel;
use tenon_mlir::Value;

/// It reads the graph as fusion saw it, before any op is replaced.
pub fn explain(kernel: Kernel, contents: &Contents, group: &Group, plan: &Plan) {
    if !kernel.is_explained() {
        return;
    }
    let types: Vec<_> = group
        .outputs
        .iter()
        .map(|output| output.ty().to_string())
        .collect();
    kernel.explain("results", || types.join(", "));

    for &op in &contents.ops {
        let is_placeholder = op.is("tensor.empty") || op.is("arith.constant");
        if op == group.root || (op.result(0).ty().is_tensor() && !is_placeholder) {
            kernel.explain("fused", || describe(op));
        }
    }

    // An argument or a constant has no stop, since no kernel writes it.
    let explain_stop = |verb: &str, tensor: Value| {
        if let Some(op) = origin(tensor).producer()
            && let Some(stop) = plan.stops.get(&op)
        {
            kernel.explain("stopped", || {
                format!("{verb} {} of {}:\n  {stop}", tensor.ty(), describe(op))
            });
        }
    };
    for tensor in contents.tensors() {
        explain_stop("reads", tensor);
    }
    for &tensor in &group.outputs {
        explain_stop("writes", tensor);
    }
}
