//! The pass that gives each index 32 bits where that changes no result, and 64 elsewhere. A GPU
//! takes several instructions for a sum of 64 bits, and dozens for a quotient.
//!
//! An index has 32 bits if its range fits them, or if nothing needs its high bits: an address in a
//! buffer of under 2^31 elements is right even if the sums that lead to it wrap.
//!
//! So in `x[(n * 4 + i) % m]`, with a dynamic `n`, the sum has 64 bits, since the remainder needs
//! them all. In `x[n * 4 + i]` with a small static `x`, everything has 32.
//!
//! `ranges` finds what fits, this file decides, and `translate` rewrites the function.

mod ranges;
mod translate;

use crate::{Gpu, GpuKernel};
use ranges::{Ranges, remainder};
use tenon_ir::Kernel;
use tenon_mlir::{Affine, Block, Builder, Op, Pass, Set, TypeKind, Value};

pub const PASS: Pass = Pass::new(
    "tenon-gpu-narrow-indices",
    "Give the indices of a GPU's kernels 32 bits where they fit",
    |module, _| {
        for kernel in Kernel::all(module)
            .into_iter()
            .filter(|_| Gpu::around(module).is_some())
        {
            if let Ok(lowered) = GpuKernel::read(kernel) {
                narrow(kernel, &lowered);
            }
        }
        Ok(())
    },
);

/// The ops whose results' low bits follow from their operands' low bits.
const WRAPPING: [&str; 7] = [
    "arith.addi",
    "arith.subi",
    "arith.muli",
    "arith.andi",
    "arith.ori",
    "arith.xori",
    "arith.select",
];

fn narrow(kernel: Kernel, lowered: &GpuKernel) {
    let body = lowered.function.body(0);
    let workgroups = match kernel.launch().map(|launch| launch.grid) {
        Some([Affine::Constant(count), ..]) => count.min(i32::MAX.into()),
        _ => i32::MAX.into(),
    };
    let mut ops = Vec::new();
    in_order(body, &mut ops);
    let below = |count: i64| (0, i128::from(count) - 1);
    let known = [
        (lowered.workgroup, below(workgroups)),
        (lowered.thread, below(lowered.threads)),
    ];
    let ranges = Ranges::find(&ops, known);

    // Backwards, so that the users of an index are decided before it is.
    let mut narrow = Set::from_iter([lowered.workgroup, lowered.thread]);
    for &op in ops.iter().rev() {
        if op.is("scf.for") {
            let counter = op.body(0).arg(0);
            if ranges.fits(counter) && (0..3).all(|limit| ranges.fits(op.operand(limit))) {
                narrow.insert(counter);
            }
        }
        if op.dialect() == "scf" {
            continue;
        }
        for index in op
            .results()
            .into_iter()
            .filter(|result| result.ty().is_index())
        {
            if ranges.fits(index)
                || index
                    .uses()
                    .all(|user| needs_only_low_bits(user.op, &narrow))
            {
                narrow.insert(index);
            }
        }
    }

    let b = Builder::before(lowered.function);
    let function = translate::translate(&b, kernel.name(), body, ranges, narrow);
    lowered.function.erase();
    erase_unused(function.body(0));
}

/// The ops of a block, each before those in its regions.
fn in_order(block: Block, ops: &mut Vec<Op>) {
    for op in block.ops() {
        ops.push(op);
        op.blocks()
            .into_iter()
            .for_each(|inner| in_order(inner, ops));
    }
}

fn needs_only_low_bits(user: Op, narrow: &Set<Value>) -> bool {
    let is_small = |buffer: Value| {
        buffer
            .ty()
            .element_count()
            .is_some_and(|len| i32::try_from(len).is_ok())
    };
    match user.name() {
        "arith.index_cast" | "arith.index_castui" => user.result(0).ty().bits() <= Some(32),
        // Its operands are needed whole if it becomes a division.
        "arith.subi" if remainder(user).is_some() => false,
        name if WRAPPING.contains(&name) => narrow.contains(&user.result(0)),
        _ => {
            let mut buffers = user
                .operands()
                .into_iter()
                .filter(|operand| operand.ty().kind() == TypeKind::MemRef)
                .peekable();
            buffers.peek().is_some()
                && buffers.all(|buffer| is_small(buffer) && !buffer.ty().element().is_index())
        }
    }
}

fn erase_unused(block: Block) {
    for op in block.inner_ops().into_iter().rev() {
        op.blocks().into_iter().for_each(erase_unused);
        if matches!(op.dialect(), "arith" | "math") && !op.is_used() {
            op.erase();
        }
    }
}
