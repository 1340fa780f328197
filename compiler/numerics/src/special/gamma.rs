//! The logarithm of the gamma function, and its derivatives.
//!
//! From 1 to 8 a polynomial multiplies the zeros, so that the error is relative there too. One step
//! of the recurrence reaches down to 0, the asymptotic series takes over above, and negative
//! arguments are reflected.

use super::PLAIN;
use crate::coefficients::{DIGAMMA, LGAMMA};
use crate::float::{Float, INFINITY, NAN};
use crate::pair::Pair;
use crate::polynomial::Polynomial;
use std::f64::consts::{PI, TAU};
use tenon_mlir::{Scalar, Value};

/// B₂, B₄, B₆...
const BERNOULLI: [f64; 11] = [
    1.0 / 6.0,
    -1.0 / 30.0,
    1.0 / 42.0,
    -1.0 / 30.0,
    5.0 / 66.0,
    -691.0 / 2730.0,
    7.0 / 6.0,
    -3617.0 / 510.0,
    43867.0 / 798.0,
    -174611.0 / 330.0,
    854513.0 / 138.0,
];

pub fn lgamma(x: Scalar<'_>) -> Scalar<'_> {
    let a = x.abs();
    let (log, small) = (a.log(), a.lt(1.0));
    let middle =
        (a - 1.0) * small.select(a, a - 2.0) * middle(&LGAMMA, a) + small.select(-log, 0.0);
    let series = asymptotic(a, |k| k * (k - 1.0)) / a;
    let positive = a.lt(8.0).select(
        middle,
        (a - 0.5) * (log - 1.0) + (series + (TAU.ln() - 1.0) / 2.0),
    );
    let reflected = -(a * (PI * fraction(a)).sin().abs() / PI).log() - positive;
    // Next to zero both signs give -log|x|, and the reflection would underflow.
    positive
        .except(x.lt(-1e-18), reflected)
        .except(x.eq(INFINITY) | is_pole(x), INFINITY)
}

pub fn digamma(x: Scalar<'_>) -> Scalar<'_> {
    let a = x.except(x.lt(0.0), 1.0 - x);
    let (small, root) = (
        a.lt(1.0),
        Pair::constant(a, [1.4616321449683622, 9.549995429965697e-17]),
    );
    let from_root = a - small.select(root.high - 1.0, root.high) - root.low;
    let middle = from_root * middle(&DIGAMMA, a) - small.select(1.0 / a, 0.0);
    let positive = a
        .lt(8.0)
        .select(middle, a.log() - (0.5 + asymptotic(a, |k| k) / a) / a);
    positive
        .except(x.lt(0.0), positive - PI / (PI * fraction(x)).tan())
        .except(is_pole(x), NAN)
}

/// (-1)ⁿ⁺¹ n! ζ(n + 1, x)
pub fn polygamma<'b>(n: Scalar<'b>, x: Scalar<'b>) -> Scalar<'b> {
    let derivative = lgamma(n + 1.0).exp().round_even() * zeta(n + 1.0, x);
    derivative
        .except(is_whole(n * 0.5), -derivative)
        .except(n.eq(0.0), digamma(x))
        .except(n.lt(0.0) | !is_whole(n), NAN)
}

pub fn zeta<'b>(s: Scalar<'b>, q: Scalar<'b>) -> Scalar<'b> {
    let even = is_whole(s * 0.5);
    // The negative terms are those of ζ(s, 1 - f) that ζ(s, 1 - q) lacks, where f is the first
    // positive base.
    let positive = positive_zeta(s, q.except(q.lt(0.0), q - q.floor()));
    let reflected = || {
        // A loop over the two keeps the code short: it gives the second less the first.
        let first = [s.like(0.0), 1.0 - q];
        let [negative, _] = repeat(2, first, |[last, base]| {
            [positive_zeta(s, base) - last, q.ceil() - q]
        });
        vec![(positive + even.select(negative, -negative)).value]
    };
    let sum = s.like(s.b.if_else(q.lt(0.0).value, reflected, || vec![positive.value])[0]);
    let sum = sum.except(is_pole(q), even.select(s.like(INFINITY), NAN));
    sum.except(s.lt(1.0) | (q.le(0.0) & !is_whole(s)), NAN)
        .except(s.eq(1.0), INFINITY)
}

/// Ten terms, and the rest by Euler and Maclaurin's formula at w = q + 10.
fn positive_zeta<'b>(s: Scalar<'b>, q: Scalar<'b>) -> Scalar<'b> {
    let (w, minus_s) = (q + 10.0, -s);
    // Term k of the series is B₂ₖ s (s + 1) ... (s + 2k - 2) / ((2k)! w^(2k - 1)).
    let terms = BERNOULLI[..s.by_width(5, BERNOULLI.len())]
        .iter()
        .enumerate()
        .rev();
    let series = terms.fold(s.like(0.0), |higher, (index, &bernoulli)| {
        let k = 2.0 * index as f64 + 2.0;
        bernoulli + higher * ((s + (k - 1.0)) / w) * ((s + k) / w) * (1.0 / ((k + 1.0) * (k + 2.0)))
    });
    let power = w.pow(1.0 - s);
    let rest =
        (power * (1.0 / (s - 1.0) + (1.0 + series * s / w) * 0.5 / w)).except(power.eq(0.0), 0.0);
    let [sum, _] = repeat(10, [rest, s.like(9.0)], |[sum, k]| {
        [sum + (q + k).pow(minus_s), k - 1.0]
    });
    sum
}

/// A pair after so many steps, in a loop.
fn repeat<'b>(
    steps: i64,
    first: [Scalar<'b>; 2],
    step: impl FnOnce([Scalar<'b>; 2]) -> [Scalar<'b>; 2],
) -> [Scalar<'b>; 2] {
    let b = first[0].b;
    let pair = |values: &[Value]| [0, 1].map(|at| b.scalar(values[at]));
    let bounds = [0, steps, 1].map(|bound| b.idx(bound).value);
    pair(&b.for_loop(bounds, &first.map(|x| x.value), |_, carried| {
        step(pair(carried)).map(|x| x.value).to_vec()
    }))
}

/// P(v) / (y + 3), for y = a, or a + 1 below one.
fn middle<'b>(polynomial: &Polynomial, a: Scalar<'b>) -> Scalar<'b> {
    let y = a.except(a.lt(1.0), a + 1.0);
    PLAIN.at(polynomial, (y - 3.0) / (y + 3.0)) / (y + 3.0)
}

/// The sum of Bₖ / (divisor(k) a^(k - 2)) over even k.
fn asymptotic(a: Scalar<'_>, divisor: fn(f64) -> f64) -> Scalar<'_> {
    let terms = BERNOULLI.iter().zip(1..=a.by_width(3, 10));
    let coefficients: Vec<_> = terms
        .map(|(bernoulli, half)| bernoulli / divisor(f64::from(2 * half)))
        .collect();
    PLAIN.horner(&coefficients, 1.0 / (a * a))
}

/// The exact distance from the nearest integer.
fn fraction(x: Scalar<'_>) -> Scalar<'_> {
    x - x.round_even()
}

fn is_pole(x: Scalar<'_>) -> Scalar<'_> {
    x.le(0.0) & is_whole(x)
}

fn is_whole(x: Scalar<'_>) -> Scalar<'_> {
    x.floor().eq(x)
}
