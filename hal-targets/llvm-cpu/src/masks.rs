//! Hides the masks of wide masked loads from LLVM 22, which would miscompile some for AVX.
//!
//! AVX reads only the sign of each lane of a mask, so LLVM lets the other bits be anything. When it
//! splits a load of several registers, the mask of one may turn out to be such a constant. LLVM
//! then takes every lane that is not zero for true, and loads the whole register: wrong values,
//! from beyond the buffer.

use crate::barrier::{pass_through, shuffle};
use crate::processor::Processor;
use tenon_plugin::ir::Kernel;
use tenon_plugin::mlir::{Builder, Op, Pass};

pub const PASS: Pass = Pass::new(
    "llvmcpu-hide-masks",
    "Keep LLVM from folding the masks of loads that it splits",
    |module, _| {
        for kernel in Kernel::all(module) {
            // Without AVX there are no masked loads, and AVX-512 has registers for masks.
            let processor = kernel.0.ancestors().find_map(Processor::of);
            if processor.is_some_and(|processor| processor.has("avx") && !processor.has("avx512f"))
            {
                kernel
                    .0
                    .find_all("vector.maskedload")
                    .into_iter()
                    .for_each(hide_mask);
            }
        }
        Ok(())
    },
);

const REGISTER_BYTES: usize = 32;
/// The position of the mask among the operands, after a flat buffer and its index.
const MASK: usize = 2;

fn hide_mask(load: Op) {
    let (b, ty) = (Builder::before(load), load.result(0).ty());
    let (lanes, bytes) = (ty.lanes().unwrap_or(1), ty.element().bytes());
    // Narrower elements are loaded one by one.
    if bytes < 4 || lanes * bytes <= REGISTER_BYTES {
        return;
    }
    let signs = b
        .scalar(load.operand(MASK))
        .cast("arith.extsi", b.int(8 * bytes as u32))
        .value;
    let padded = lanes.next_power_of_two();
    let hidden = pass_through(
        &b,
        shuffle(&b, [signs; 2], 0..padded),
        padded * bytes / REGISTER_BYTES,
    );
    load.set_operand(
        MASK,
        b.scalar(shuffle(&b, [hidden; 2], 0..lanes)).lt(0).value,
    );
}
