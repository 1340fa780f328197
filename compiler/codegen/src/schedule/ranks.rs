//! A running maximum or minimum of floats, as one of integers that rank them.
//!
//! Each step then waits one cycle for the last, and not the dozen that minding NaNs and zeros takes.

use crate::formula::{Combiner, Formula, Rewrite, Scan, Term};

/// Changes a scan that is one of these, and no other.
pub fn replace_floats(f: &mut Formula, scan: &mut Scan) {
    let combiner = &scan.combiner;
    let (&[left], &[right], &[combined]) = (
        &combiner.left[..],
        &combiner.right[..],
        &combiner.combined[..],
    ) else {
        return;
    };
    let is = |name| {
        f.arguments(combined, name)
            .is_some_and(|both| both == [left, right] || both == [right, left])
    };
    let [extreme, turn, turn_back] = if is("arith.maximumf") {
        ["arith.maxsi", "arith.subi", "arith.addi"]
    } else if is("arith.minimumf") {
        ["arith.minsi", "arith.addi", "arith.subi"]
    } else {
        return;
    };
    let float = f.ty(left);
    let (bits, fraction_bits) = match float.bits() {
        Some(32) => (32, f32::MANTISSA_DIGITS - 1),
        Some(64) => (64, f64::MANTISSA_DIGITS - 1),
        _ => return,
    };
    let integer = f.ctx.int(bits);
    let [sign_bit, one, nans] = [i64::from(bits) - 1, 1, (1 << fraction_bits) - 1]
        .map(|number| f.constant(integer.int_attr(number)));
    // Flipping all but the sign of a negative float puts the bits in the floats' order, with the NaNs
    // of each sign at one end. Turning that circle by their number brings both to the end that wins.
    let flip = |f: &mut Formula, word: Term| {
        let sign = f.call("arith.shrsi", vec![word, sign_bit]);
        let flipped = f.call("arith.shrui", vec![sign, one]);
        f.call("arith.xori", vec![word, flipped])
    };
    let word = f.apply("arith.bitcast", [].into(), scan.elements.clone(), integer);
    let ordered = flip(f, word);
    scan.elements = vec![f.call(turn, vec![ordered, nans])];

    let [best, next] = [(); 2].map(|()| f.slot(integer));
    let ordered = f.call(turn_back, vec![best, nans]);
    let word = flip(f, ordered);
    let result = f.apply("arith.bitcast", [].into(), vec![word], float);
    scan.stores = Rewrite::default()
        .replacing(&[left], &[result])
        .stores(f, &scan.stores);
    scan.combiner = Combiner {
        left: vec![best],
        right: vec![next],
        combined: vec![f.call(extreme, vec![best, next])],
        commutes: true,
    };
}
