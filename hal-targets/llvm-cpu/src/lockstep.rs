//! Keeps the registers of a wide vector in step through a chain of arithmetic.
//!
//! A polynomial is one long chain, so kernels compute several registers of it at once. Where registers are scarce, LLVM
//! finishes one before it starts the next, and the processor cannot look far enough ahead to undo that. An empty piece
//! of assembly that takes and gives all the registers makes each link wait for the others, and costs no instruction.

use crate::processor::Processor;
use tenon_plugin::ir::{Kernel, Target};
use tenon_plugin::mlir::{Builder, Op, Pass, Type, Value, sys};

pub const PASS: Pass =
    Pass::new("llvmcpu-keep-in-step", "Interleave the registers of wide chains of multiply-adds", |module, _| {
        Kernel::all(module).into_iter().for_each(tie_chains);
        Ok(())
    });

fn tie_chains(kernel: Kernel) {
    let register = Target::around(kernel.0).vector_bytes as usize;
    // The other architectures have registers enough. A description may have wider vectors than any register holds.
    let needs_ties = |own: Processor| own.architecture() == "x86_64" && register <= own.figures().vector_bytes as usize;
    if register == 0 || !kernel.0.ancestors().find_map(Processor::of).is_some_and(needs_ties) {
        return;
    }
    for op in kernel.0.find_all("math.fma") {
        let (ty, operands) = (op.result(0).ty(), op.operands());
        let bytes = ty.lanes().unwrap_or(1) * ty.element().bytes();
        let follows = |operand: &Value| operand.produced_by("math.fma").is_some();
        // A link after a tie follows no multiply-add, so every second one is tied.
        if matches!((bytes / register, bytes % register), (2 | 4, 0)) && operands.iter().any(follows) {
            tie(op, bytes / register);
        }
    }
}

fn tie(op: Op, registers: usize) {
    let (b, whole) = (Builder::after(op), op.result(0));
    let users: Vec<_> = whole.uses().collect();
    let lanes = whole.ty().lanes().unwrap_or(1) / registers;
    let shuffle = |first: Value, second: Value, lanes: std::ops::Range<usize>| {
        let mask: Vec<_> = lanes.map(|lane| lane as i64).collect();
        let op = b.op("vector.shuffle").operands(&[first, second]).attr("mask", b.i64s_attr(&mask));
        op.value(first.ty().element().vector(mask.len()))
    };
    let parts: Vec<_> = (0..registers).map(|at| shuffle(whole, whole, at * lanes..(at + 1) * lanes)).collect();

    let constraints: Vec<_> =
        (0..registers).map(|_| "=v".into()).chain((0..registers).map(|at| at.to_string())).collect();
    let assembly = b.op("llvm.inline_asm").operands(&parts).attr("asm_string", b.string_attr(""));
    let all = assembly.attr("constraints", b.string_attr(&constraints.join(","))).value(structure(parts[0], registers));
    let part = |at: usize| {
        b.op("llvm.extractvalue").operands(&[all]).attr("position", b.i64s_attr(&[at as i64])).value(parts[0].ty())
    };
    let mut parts: Vec<_> = (0..registers).map(part).collect();
    while let Some(lanes) = parts[0].ty().lanes().filter(|_| parts.len() > 1) {
        parts = parts.chunks(2).map(|pair| shuffle(pair[0], pair[1], 0..2 * lanes)).collect();
    }
    users.iter().for_each(|user| user.op.set_operand(user.position, parts[0]));
}

/// LLVM's structure of `count` values like `part`.
fn structure(part: Value, count: usize) -> Type {
    let (ty, fields) = (part.ty(), vec![part.ty().raw(); count]);
    // SAFETY: the context is live, and `fields` holds `count` types of it.
    unsafe {
        let raw = sys::mlirLLVMStructTypeLiteralGet(ty.ctx().raw(), count as isize, fields.as_ptr(), false);
        Type::from_raw(raw)
    }
}
