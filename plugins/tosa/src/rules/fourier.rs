//! Fourier transforms over the last two dimensions, by the runtime's routines.
//!
//! TOSA keeps real and imaginary parts in separate tensors, and the routines take complex numbers.

use super::reduce::converted;
use crate::lowering::Lowering;
use crate::scalar::{widened, working_type};
use tenon_plugin::ir::{External, Size, Tensors};
use tenon_plugin::mlir::{AffineMap, Result, Value};

/// TOSA's inverse does not divide by the number of points. That is the forward transform, with the
/// real and the imaginary parts swapped before and after it.
pub fn complex(l: &Lowering) -> Result<Vec<Value>> {
    let (b, mut parts) = (l.b, [l.operand_of_rank(0, 3)?, l.operand_of_rank(1, 3)?]);
    let agreed = (0..3).map(|dim| l.agree(b.size(parts[0], dim), b.size(parts[1], dim)));
    let sizes = agreed.collect::<Result<Vec<_>>>()?;
    if l.flag("inverse") {
        parts.reverse();
    }
    let inputs = parts
        .iter()
        .map(|&part| (part, AffineMap::identity(3)))
        .collect();
    let signal = b.compute(
        inputs,
        &sizes,
        &[working_type(l.result_element()).complex()],
        |parts| {
            vec![
                widened(b.scalar(parts[0]))
                    .with_imag(widened(b.scalar(parts[1])))
                    .value,
            ]
        },
    );
    let mut results = transform(l, "fft", signal[0], sizes);
    if l.flag("inverse") {
        results.reverse();
    }
    Ok(results)
}

/// It gives the first `width / 2 + 1` columns, from which the others follow.
pub fn real(l: &Lowering) -> Result<Vec<Value>> {
    let (b, signal) = (l.b, l.operand_of_rank(0, 3)?);
    let mut sizes = b.sizes(signal);
    sizes[2] = l.quotient(sizes[2], 2).plus(b, 1);
    Ok(transform(
        l,
        "rfft",
        converted(b, signal, working_type(l.result_element())),
        sizes,
    ))
}

/// The real and the imaginary parts of a routine's result.
fn transform(l: &Lowering, routine: &str, signal: Value, sizes: Vec<Size>) -> Vec<Value> {
    let (b, ty) = (l.b, l.result_element());
    let call = External {
        name: routine,
        parameters: vec![2],
        arguments: vec![signal],
    };
    let spectrum = call.build(b, &[(working_type(ty).complex(), sizes.clone())])[0];
    b.compute(
        vec![(spectrum, AffineMap::identity(3))],
        &sizes,
        &[ty, ty],
        |number| {
            let number = b.scalar(number[0]);
            vec![number.real().to(ty).value, number.imag().to(ty).value]
        },
    )
}
