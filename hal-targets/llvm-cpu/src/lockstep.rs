//! Keeps the registers of a wide vector in step through a chain of arithmetic.
//!
//! A polynomial is one long chain, so kernels compute several registers of it at once. Where
//! registers are scarce, LLVM finishes one before it starts the next, and the processor cannot look
//! far enough ahead to undo that. An empty piece of assembly that takes and gives all the registers
//! makes each link wait for the others, and costs no instruction.

use crate::barrier::pass_through;
use crate::processor::Processor;
use tenon_plugin::ir::{Kernel, Target};
use tenon_plugin::mlir::{Builder, Op, Pass, Value};

pub const PASS: Pass = Pass::new(
    "llvmcpu-keep-in-step",
    "Interleave the registers of wide chains of multiply-adds",
    |module, _| {
        Kernel::all(module).into_iter().for_each(tie_chains);
        Ok(())
    },
);

fn tie_chains(kernel: Kernel) {
    let register = Target::around(kernel.0).vector_bytes as usize;
    // The other architectures have registers enough. A description may have wider vectors than any
    // register holds.
    let needs_ties = |processor: Processor| {
        processor.architecture() == "x86_64"
            && register <= processor.figures().vector_bytes as usize
    };
    if register == 0
        || !kernel
            .0
            .ancestors()
            .find_map(Processor::of)
            .is_some_and(needs_ties)
    {
        return;
    }
    for op in kernel.0.find_all("math.fma") {
        let (ty, operands) = (op.result(0).ty(), op.operands());
        let bytes = ty.lanes().unwrap_or(1) * ty.element().bytes();
        let follows = |operand: &Value| operand.produced_by("math.fma").is_some();
        // A link after a tie follows no multiply-add, so every second one is tied.
        if matches!((bytes / register, bytes % register), (2 | 4, 0))
            && operands.iter().any(follows)
        {
            tie(op, bytes / register);
        }
    }
}

fn tie(op: Op, registers: usize) {
    let users: Vec<_> = op.result(0).uses().collect();
    let tied = pass_through(&Builder::after(op), op.result(0), registers);
    users
        .iter()
        .for_each(|user| user.op.set_operand(user.position, tied));
}
