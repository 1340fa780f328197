//! The softmax of a line, as one function.
//!
//! Op by op, the largest score less itself would be an interval around zero, and for large scores
//! its exponential could be anything. But every use of a score must see the same number, so a
//! softmax of finite scores lies between 0 and 1 however they were rounded.

use super::fold::sum_error;
use super::{Latitude, Real, Value};
use crate::element::Format;

/// The roundings, in units of roundoff, of the exponentials in a weight and in the total, of a
/// running maximum's rescale factors, and of the division.
const FIXED_ERROR: f64 = 32.0;

/// The roundings of a score less the maximum. The exponential makes a relative error of that
/// difference's absolute one.
const SHIFT_ERROR: f64 = 4.0;

pub fn softmax(scores: &[Value], format: Format, latitude: Latitude) -> Vec<Value> {
    let scores: Vec<_> = scores.iter().map(|score| score.real()).collect();
    let largest = scores
        .iter()
        .copied()
        .fold(Real::exactly(f64::NEG_INFINITY), Real::maximum);
    if !largest.is_finite() {
        let must_be_nan = largest.must_be_nan() || largest.low == largest.high;
        return vec![if must_be_nan { Real::NAN } else { Real::ANY }.into(); scores.len()];
    }
    let least_total: f64 = scores
        .iter()
        .map(|score| (score.low - largest.low).exp())
        .sum();
    let greatest_total: f64 = scores
        .iter()
        .map(|score| (score.high - largest.high).exp())
        .sum();
    let shift_error = SHIFT_ERROR * format.unit_roundoff();
    // The terms that make up most of the total are at most ln(length) below the maximum. The total
    // is at least one.
    let length = scores.len() as f64;
    let total_error = -(-sum_error(scores.len(), format, latitude))
        .max(length.recip() - 1.0)
        .ln_1p();
    let log_error = total_error + shift_error * length.ln() + FIXED_ERROR * format.unit_roundoff();
    let weight = |score: &Real| {
        let (least_shift, greatest_shift) = (score.low - largest.high, score.high - largest.low);
        let low = (least_shift * (1.0 + shift_error) - log_error).exp() / greatest_total;
        let high = (greatest_shift * (1.0 + shift_error.copysign(greatest_shift)) + log_error)
            .exp()
            / least_total;
        // An exponential that underflows may be zero.
        let tiny = format.smallest_normal();
        Real::between((low - tiny).max(0.0), (high + tiny).min(log_error.exp()))
            .rounded(format)
            .into()
    };
    scores.iter().map(weight).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::element::Element;

    fn first_weight(scores: [Real; 2]) -> Real {
        softmax(
            &scores.map(Value::Real),
            Element::F32.format().unwrap(),
            Latitude::default(),
        )[0]
        .real()
    }

    #[test]
    fn exact_scores_give_close_weights() {
        let weight = first_weight([0.0, 3f64.ln()].map(Real::exactly));
        assert!(
            weight.contains(0.25) && weight.high - weight.low < 1e-5,
            "{weight}"
        );
    }

    #[test]
    fn huge_rounded_scores_give_no_nan() {
        let weight = first_weight([Real::between(7e9, 7e9 + 512.0), Real::exactly(0.0)]);
        assert!(
            weight.contains(1.0) && weight.is_finite() && weight.high < 1.001,
            "{weight}"
        );
    }
}
