//! Combining many elements in an order that the compiler chooses.
//!
//! Only a sum of floats depends on the order. Its error is at most a fraction of the sum of its
//! terms' magnitudes, and a partial sum can overflow only if the terms of one sign do.

use super::{Binary, Latitude, Real, Value};
use crate::element::{Element, Format};

/// A sum of any length is within this fraction of the sum of its terms' magnitudes.
const SUM_ERROR: f64 = 1e-5;

pub struct Fold {
    op: Binary,
    element: Element,
    latitude: Latitude,
    /// The result so far, but for a sum of floats.
    partial: Option<Value>,
    sum: FloatSum,
}

impl Fold {
    pub fn new(op: Binary, element: Element, latitude: Latitude) -> Self {
        Self {
            op,
            element,
            latitude,
            partial: None,
            sum: FloatSum::default(),
        }
    }

    pub fn push(&mut self, value: Value) {
        match (value, self.partial) {
            (Value::Real(term), _) if self.op == Binary::Add => self.sum.push(term),
            (_, Some(partial)) => self.partial = Some(self.op.apply(self.element, partial, value)),
            (_, None) => self.partial = Some(value),
        }
    }

    /// Adds a product to a sum. The factors may be of a narrower type.
    pub fn push_product(&mut self, left: Value, right: Value) {
        let (Value::Real(x), Value::Real(y)) = (left, right) else {
            return self.push(Binary::Multiply.apply(self.element, left, right));
        };
        // This is the innermost loop of the reference. The sum's error covers the product's
        // rounding to `f64`.
        let product = x
            .point()
            .zip(y.point())
            .map(|(x, y)| x * y)
            .filter(|product| product.is_normal());
        self.sum
            .push(product.map_or_else(|| x.times(y), Real::exactly));
        self.sum.has_fraction |= !is_whole(x) || !is_whole(y);
    }

    pub fn result(&self) -> Value {
        match self.element.format() {
            Some(format) if self.op == Binary::Add => self.sum.result(format, self.latitude).into(),
            _ => self.partial.unwrap_or(Value::Integer(0)),
        }
    }

    /// The result for these values.
    pub fn of(mut self, values: impl IntoIterator<Item = Value>) -> Value {
        values.into_iter().for_each(|value| self.push(value));
        self.result()
    }
}

/// The error that a sum of this many terms may have, as a fraction of the sum of their magnitudes.
pub fn sum_error(terms: usize, format: Format, latitude: Latitude) -> f64 {
    // In any order, a term is rounded at most once as a product and once with each other term. And
    // no addition is off by more than its smaller operand.
    let any_order = (terms as f64 * format.unit_roundoff()).exp_m1().min(1.0);
    // A type of 16 bits cannot reach `SUM_ERROR`, and is held to a pairwise sum.
    let pairwise = f64::from(terms.next_power_of_two().ilog2() + 1) * format.unit_roundoff();
    let permitted = if latitude.running_sums {
        any_order
    } else {
        any_order.min(pairwise.max(SUM_ERROR))
    };
    // The reference's own running sum in `f64` errs too.
    permitted + (terms + 4) as f64 * f64::EPSILON
}

#[derive(Default)]
struct FloatSum {
    /// Of the terms' lower ends, and of their upper ends.
    lows: Magnitudes,
    highs: Magnitudes,
    nonzero_terms: usize,
    /// Whether a term may be other than one whole number.
    has_fraction: bool,
    may_be_nan: bool,
    /// Whether a term is certain to be NaN, +∞ or -∞.
    has_nan: bool,
    has_infinity: bool,
    has_negative_infinity: bool,
}

/// The magnitudes of some numbers, summed by their signs.
#[derive(Clone, Copy, Default)]
struct Magnitudes {
    positive: f64,
    negative: f64,
}

impl Magnitudes {
    fn push(&mut self, number: f64) {
        self.positive += number.max(0.0);
        self.negative -= number.min(0.0);
    }
}

impl FloatSum {
    fn push(&mut self, term: Real) {
        self.lows.push(term.low);
        self.highs.push(term.high);
        self.nonzero_terms += usize::from(term.point() != Some(0.0));
        self.has_fraction |= !is_whole(term);
        self.may_be_nan |= term.may_be_nan;
        self.has_nan |= term.must_be_nan();
        self.has_infinity |= term.low == f64::INFINITY;
        self.has_negative_infinity |= term.high == f64::NEG_INFINITY;
    }

    fn result(&self, format: Format, latitude: Latitude) -> Real {
        if self.has_nan || (self.has_infinity && self.has_negative_infinity) {
            return Real::NAN;
        }
        // Whole numbers add exactly, in any order, as long as the significand holds them.
        if !self.has_fraction
            && self.lows.positive + self.lows.negative < format.unit_roundoff().recip()
        {
            return Real::exactly(self.lows.positive - self.lows.negative).with_either_zero();
        }
        let error = sum_error(self.nonzero_terms, format, latitude);
        let grown = |magnitude: f64| magnitude * (1.0 + error);
        let shrunk = |magnitude: f64| magnitude.min(f64::MAX) * (1.0 - error).max(0.0);
        let may_overflow_up = grown(self.highs.positive) > format.largest();
        let may_overflow_down = grown(self.lows.negative) > format.largest();
        // Each product may underflow.
        let tiny = if latitude.flushes_subnormals {
            format.smallest_normal()
        } else {
            format.smallest_subnormal()
        };
        let underflow = self.nonzero_terms as f64 * tiny;
        let low = match () {
            () if self.has_infinity => f64::INFINITY,
            () if may_overflow_down || self.has_negative_infinity => f64::NEG_INFINITY,
            () => shrunk(self.lows.positive) - grown(self.lows.negative) - underflow,
        };
        let high = match () {
            () if self.has_negative_infinity => f64::NEG_INFINITY,
            () if may_overflow_up => f64::INFINITY,
            () => grown(self.highs.positive) - shrunk(self.highs.negative) + underflow,
        };
        let may_be_nan = self.may_be_nan || (may_overflow_up && may_overflow_down);
        Real::between(low, high)
            .rounded(format)
            .with_either_zero()
            .or_nan_if(may_be_nan)
    }
}

fn is_whole(real: Real) -> bool {
    real.point()
        .is_some_and(|number| number == number as i64 as f64)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sum(terms: &[f32], latitude: Latitude) -> Real {
        let values = terms.iter().map(|&term| Value::float(term.into()));
        Fold::new(Binary::Add, Element::F32, latitude)
            .of(values)
            .real()
    }

    fn pairwise(terms: &[f32]) -> f32 {
        let (first, second) = terms.split_at(terms.len() / 2);
        if first.is_empty() {
            second[0]
        } else {
            pairwise(first) + pairwise(second)
        }
    }

    #[test]
    fn a_long_sum_may_be_pairwise_but_not_running() {
        let terms = vec![0.1; 1_000_000];
        let running = f64::from(terms.iter().sum::<f32>());
        assert!(sum(&terms, Latitude::default()).contains(pairwise(&terms).into()));
        assert!(!sum(&terms, Latitude::default()).contains(running));
        assert!(
            sum(
                &terms,
                Latitude {
                    running_sums: true,
                    ..Latitude::default()
                }
            )
            .contains(running)
        );
    }

    #[test]
    fn a_short_sum_holds_every_order() {
        let mut rng = fastrand::Rng::with_seed(1);
        let magnitudes = [
            0.0,
            1.0,
            3.0,
            0.1,
            1013.25,
            16_777_216.0,
            3e38,
            1e-45,
            f32::INFINITY,
        ];
        for _ in 0..20_000 {
            let mut term =
                || magnitudes[rng.usize(..magnitudes.len())] * if rng.bool() { 1.0 } else { -1.0 };
            let mut terms = [(); 5].map(|()| term());
            let allowed = sum(&terms, Latitude::default());
            rng.shuffle(&mut terms);
            for computed in [pairwise(&terms), terms.iter().sum()] {
                assert!(
                    allowed.contains(computed.into()),
                    "{terms:?} gives {computed}, outside {allowed}"
                );
            }
        }
    }

    #[test]
    fn whole_numbers_and_infinities_leave_no_choice() {
        assert_eq!(
            sum(&[3.0, -1.0, 1000.0], Latitude::default()).to_string(),
            "1002.0"
        );
        assert_eq!(
            sum(&[3.0, f32::NEG_INFINITY], Latitude::default()).to_string(),
            "-inf"
        );
        assert_eq!(
            sum(&[f32::INFINITY, f32::NEG_INFINITY], Latitude::default()).to_string(),
            "NaN"
        );
    }
}
