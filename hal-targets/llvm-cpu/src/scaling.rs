//! AVX-512 multiplies by a whole power of two in one instruction, which ends every exponential.
//!
//! `tenon-expand-math` leaves such a product as it is, for vectors of the size that the description
//! gives as `scaled_bytes`. The instruction rounds once, so the bits are those of the formula that
//! other vectors get.

use crate::barrier::{joined, registers_of};
use crate::instructions::call;
use crate::processor::Processor;
use tenon_plugin::ir::{Kernel, Target};
use tenon_plugin::mlir::{Builder, Error, Op, Pass, Result};

pub const PASS: Pass = Pass::new(
    "llvmcpu-scale-by-powers",
    "Multiply by whole powers of two with AVX-512's instruction",
    |module, _| {
        let kernels = Kernel::all(module).into_iter();
        kernels
            .flat_map(|kernel| kernel.0.find_all("math.exp2"))
            .filter(|power| power.attr(Target::WHOLE_POWER).is_some())
            .try_for_each(lower)
    },
);

const REGISTER_BYTES: usize = 64;
/// The operand of an intrinsic that asks for the rounding that is in force.
const CURRENT_ROUNDING: i64 = 4;

fn lower(power: Op) -> Result<()> {
    let ty = power.result(0).ty();
    let bytes = ty.lanes().unwrap_or(1) * ty.element().bytes();
    let processor = power.ancestors().find_map(Processor::of);
    if !processor.is_some_and(|it| it.has("avx512f")) || !bytes.is_multiple_of(REGISTER_BYTES) {
        return Err(Error::invalid(
            power,
            "the target's `scaled_bytes` is not that of its processor",
        ));
    }
    let user = power.result(0).only_use();
    let product = (user.filter(|user| user.op.is("arith.mulf") && user.position == 1))
        .ok_or_else(|| Error::invalid(power, "a whole power is the second factor of one product"))?
        .op;

    let b = &Builder::before(product);
    let (name, mask) = match ty.element().bytes() {
        4 => ("x86.avx512.mask.scalef.ps.512", b.int(16)),
        _ => ("x86.avx512.mask.scalef.pd.512", b.int(8)),
    };
    let all_lanes = b.int_of(mask, -1).value;
    let rounding = b.int_of(b.int(32), CURRENT_ROUNDING).value;
    let [values, exponents] = [product.operand(0), power.operand(0)]
        .map(|vector| registers_of(b, vector, bytes / REGISTER_BYTES));
    let scaled = values.into_iter().zip(exponents).map(|(value, exponent)| {
        let operands = [value, exponent, value, all_lanes, rounding];
        call(b, name, &operands, value.ty())
    });
    product.replace(&[joined(b, scaled.collect())]);
    power.erase();
    Ok(())
}
