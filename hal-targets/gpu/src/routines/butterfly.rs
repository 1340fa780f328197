//! The transform of a few numbers in registers, which is what each thread does in a pass of an FFT.

use super::number::{Number, each, negated, plus_product, times};
use super::roots::root;
use crate::Gpu;
use tenon_codegen::formula::{Formula, Term};

/// The sizes of butterflies, in the order in which they are tried. A larger one saves passes, but
/// an odd one takes time in the square of its size.
const RADICES: [i64; 8] = [8, 4, 2, 3, 5, 7, 11, 13];

/// The butterflies whose product is `len`, if there are any.
pub fn radices(mut len: i64) -> Option<Vec<i64>> {
    let mut radices = Vec::new();
    while len > 1 {
        let radix = RADICES.into_iter().find(|radix| len % radix == 0)?;
        radices.push(radix);
        len /= radix;
    }
    Some(if radices.is_empty() { vec![1] } else { radices })
}

/// An even number of inputs is transformed by halves, and an odd one by the definition.
pub fn butterfly(f: &mut Formula, gpu: Gpu, inputs: &[Number]) -> Vec<Number> {
    let len = inputs.len();
    let part = f.ty(inputs[0][0]);
    let twiddle = |f: &mut Formula, power: usize| -> [Term; 2] {
        root(power as i64, len as i64).map(|value| f.constant(part.float_attr(value)))
    };
    if len % 2 == 1 {
        let result = |frequency: usize| {
            let mut sum = inputs[0].clone();
            for (position, input) in inputs.iter().enumerate().skip(1) {
                let twiddle = twiddle(f, position * frequency % len);
                sum = if frequency == 0 {
                    each(f, "arith.addf", &sum, input)
                } else {
                    plus_product(f, gpu, &sum, input, &twiddle)
                };
            }
            sum
        };
        return (0..len).map(result).collect();
    }

    let [evens, mut odds] = [0, 1].map(|first| {
        let half: Vec<_> = inputs.iter().skip(first).step_by(2).cloned().collect();
        butterfly(f, gpu, &half)
    });
    for (frequency, odd) in odds.iter_mut().enumerate().skip(1) {
        let twiddle = twiddle(f, frequency);
        let is_minus_i = 4 * frequency == len;
        *odd = if is_minus_i {
            vec![odd[1], negated(f, odd)[0]]
        } else {
            times(f, gpu, odd, &twiddle)
        };
    }
    let mut results = Vec::new();
    for op in ["arith.addf", "arith.subf"] {
        results.extend(
            evens
                .iter()
                .zip(&odds)
                .map(|(even, odd)| each(f, op, even, odd)),
        );
    }
    results
}
