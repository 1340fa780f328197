//! AVX-512 multiplies by a whole power of two in one instruction, which ends every exponential.
//!
//! `tenon-expand-math` leaves such a product as it is, for vectors of the size that the description
//! gives as `scaled_bytes`. The instruction rounds once, so the bits are those of the formula that
//! other vectors get.

use crate::barrier::{joined, registers_of};
use crate::instructions::call;
use tenon_plugin::ir::{Kernel, Target};
use tenon_plugin::mlir::{Builder, Op, Pass};

pub const PASS: Pass = Pass::new(
    "llvmcpu-scale-by-powers",
    "Multiply by whole powers of two with AVX-512's instruction",
    |module, _| {
        for kernel in Kernel::all(module) {
            let register = Target::around(kernel.0).scaled_bytes as usize;
            for power in kernel.0.find_all("math.exp2") {
                lower(power, register);
            }
        }
        Ok(())
    },
);

/// The operand of an intrinsic that asks for the rounding that is in force.
const CURRENT_ROUNDING: i64 = 4;

fn lower(power: Op, register: usize) -> Option<()> {
    let ty = power.result(0).ty();
    let registers = (ty.lanes()? * ty.element().bytes()).checked_div(register)?;
    let product = power.result(0).only_use()?.op;
    (registers > 0 && product.is("arith.mulf") && power.attr(Target::WHOLE_POWER).is_some())
        .then_some(())?;

    let b = &Builder::before(product);
    let (name, mask) = match ty.element().bytes() {
        4 => ("x86.avx512.mask.scalef.ps.512", b.int(16)),
        _ => ("x86.avx512.mask.scalef.pd.512", b.int(8)),
    };
    let all_lanes = b.int_of(mask, -1).value;
    let rounding = b.int_of(b.int(32), CURRENT_ROUNDING).value;
    let [values, exponents] =
        [product.operand(0), power.operand(0)].map(|vector| registers_of(b, vector, registers));
    let scaled = values.into_iter().zip(exponents).map(|(value, exponent)| {
        let operands = [value, exponent, value, all_lanes, rounding];
        call(b, name, &operands, value.ty())
    });
    product.replace(&[joined(b, scaled.collect())]);
    power.erase();
    Some(())
}
