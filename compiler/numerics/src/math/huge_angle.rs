//! x = n π/2 + r for an x of any size, in integers (Payne and Hanek).
//!
//! x is an integer m times 2^e, and x 2/π matters only modulo 4. So of the bits of 2/π, those above
//! 2^(1-e) add nothing, and a window from there on is enough.

use crate::float::Float;
use crate::pair::Pair;
use std::f64::consts::FRAC_PI_2;
use tenon_mlir::Scalar;

/// 2/π in words of 32 bits, from its whole part on.
const TWO_OVER_PI: [u32; 38] = [
    0x00000000, 0xa2f9836e, 0x4e441529, 0xfc2757d1, 0xf534ddc0, 0xdb629599, 0x3c439041, 0xfe5163ab,
    0xdebbc561, 0xb7246e3a, 0x424dd2e0, 0x06492eea, 0x09d1921c, 0xfe1deb1c, 0xb129a73e, 0xe88235f5,
    0x2ebb4484, 0xe99c7026, 0xb45f7e41, 0x3991d639, 0x835339f4, 0x9c845f8b, 0xbdf9283b, 0x1ff897ff,
    0xde05980f, 0xef2f118b, 0x5a0a6d1f, 0x6d367ecf, 0x27cb09b7, 0x4f463f66, 0x9e5fea2d, 0x7527bac7,
    0xebe5f17b, 0x3d0739f7, 0x8a5292ea, 0x6bfb5fb1, 0x1f8d5d08, 0x56033046,
];
const WORD: i64 = 0xffff_ffff;

/// An integer whose low bits are those of n, and r, for a finite x of at least 2^16 in `f32` or
/// 2^22 in `f64`.
pub fn reduce(x: Scalar<'_>) -> (Scalar<'_>, Pair<'_>) {
    // Each word is held in 64 bits, so that a product with a carry fits.
    let bits = x.to_bits().unsigned().to(x.b.int(64));
    let m = bits & ((1 << x.fraction_bits()) - 1) | 1i64 << x.fraction_bits();
    // No f32 is within 2^-31 of a multiple of π/2, and no f64 within 2^-62. The window covers that,
    // m and the result.
    let window = window(
        (bits >> x.fraction_bits()) + (30 - x.bias() - x.fraction_bits()),
        x.by_width(3, 6),
        x,
    );

    let mut product = vec![m.like(0); window.len()];
    for (place, factor) in [m & WORD, m >> 32]
        .into_iter()
        .enumerate()
        .take(x.by_width(1, 2))
    {
        let mut carry = m.like(0);
        for at in (place..window.len()).rev() {
            let sum = factor * window[at] + product[at - place] + carry;
            (product[at - place], carry) = (sum & WORD, sum >> 32);
        }
    }

    // The first word has two bits before the point. The rest is summed from the top, in pieces that
    // a float holds.
    let n = (product[0] + (1i64 << 29)) >> 30;
    product[0] = product[0] - (n << 30);
    let piece_bits = x.by_width(16, 32);
    let pieces = product.iter().flat_map(|&word| match piece_bits {
        16 => vec![word.signed() >> 16, word & 0xffff],
        _ => vec![word],
    });
    let weight = |at: i64| crate::float::power_of_two(2 - piece_bits * (at + 1));
    let mut pieces = pieces
        .zip(0..5)
        .map(|(piece, at)| piece.signed().to(x.ty().element()) * weight(at));
    let first = Pair {
        high: pieces.next().expect("the window has words"),
        low: x.like(0.0),
    };
    let r = pieces.fold(first, |sum, piece| sum + piece)
        * Pair::constant(x, [FRAC_PI_2, 6.123233995736766e-17]);
    (
        n.to(x.b.int(x.bits())).signed(),
        Pair::ordered_sum(r.high, r.low),
    )
}

/// `words` words of [`TWO_OVER_PI`] from the bit at `position` on. Each bit of the position picks
/// one of two shifts, so there is no table in memory.
fn window<'b>(position: Scalar<'b>, words: usize, x: Scalar<'_>) -> Vec<Scalar<'b>> {
    let stages = x.by_width(3, 5);
    let mut table: Vec<_> = TWO_OVER_PI[..words + (1 << stages)]
        .iter()
        .map(|&word| position.like(i64::from(word)))
        .collect();
    for shift in (0..stages).rev().map(|stage| 1usize << stage) {
        let further = (position & (32 * shift as i64)).ne(0);
        table = (0..words + shift)
            .map(|at| further.select(table[at + shift], table[at]))
            .collect();
    }
    let shift = 32 - (position & 31);
    table
        .windows(2)
        .map(|pair| (pair[0] << 32 | pair[1]) >> shift & WORD)
        .collect()
}
