//! Sets of floats: an interval, and perhaps NaN.
//!
//! The ends are ordered with -0 below +0, so a set can demand the sign of a zero. Each operation
//! gives a set that holds its exact result for any members of its operands, although it computes in
//! `f64` itself.

use crate::element::Format;
use std::fmt;

#[derive(Clone, Copy, Debug)]
pub struct Real {
    pub low: f64,
    pub high: f64,
    pub may_be_nan: bool,
}

/// Below this magnitude, the rounding error of a product or a quotient of `f64`s may itself
/// underflow.
const UNDERFLOWING_ERROR: f64 = 1e-280;

/// The error of a math function, in units of roundoff, of which one ULP is up to two.
/// `docs/numerics.md` measures under 3 ULP for the functions that are generated, `logistic` is
/// three ops, and the C library here has its own error.
const FUNCTION_ERROR: f64 = 12.0;

impl Real {
    /// Its interval is empty.
    pub const NAN: Self = Self {
        low: f64::INFINITY,
        high: f64::NEG_INFINITY,
        may_be_nan: true,
    };
    pub const ANY: Self = Self {
        low: f64::NEG_INFINITY,
        high: f64::INFINITY,
        may_be_nan: true,
    };
    const EMPTY: Self = Self {
        may_be_nan: false,
        ..Self::NAN
    };

    pub fn exactly(number: f64) -> Self {
        if number.is_nan() {
            Self::NAN
        } else {
            Self::between(number, number)
        }
    }

    pub fn between(low: f64, high: f64) -> Self {
        Self {
            low,
            high,
            may_be_nan: false,
        }
    }

    /// Holds a number that is `rounded + error`. Only the sign of the error counts, and NaN stands
    /// for either.
    pub fn around(rounded: f64, error: f64) -> Self {
        let low = if error >= 0.0 {
            rounded
        } else {
            rounded.next_down()
        };
        let high = if error <= 0.0 {
            rounded
        } else {
            rounded.next_up()
        };
        Self::between(low, high)
    }

    pub fn must_be_nan(self) -> bool {
        self.low > self.high
    }

    /// Its only number, if it has one and cannot be NaN. The sign of a zero may be open.
    pub fn point(self) -> Option<f64> {
        (self.low == self.high && !self.may_be_nan).then_some(self.low)
    }

    pub fn is_finite(self) -> bool {
        self.low.is_finite() && self.high.is_finite() && !self.may_be_nan
    }

    /// One of its members.
    pub fn sample(self) -> f64 {
        match self.low.midpoint(self.high) {
            _ if self.must_be_nan() => f64::NAN,
            middle if middle.is_nan() => 0.0,
            middle => middle,
        }
    }

    pub fn contains(self, number: f64) -> bool {
        match number.is_nan() {
            true => self.may_be_nan,
            false => self.low.total_cmp(&number).is_le() && number.total_cmp(&self.high).is_le(),
        }
    }

    /// Holds the members of both.
    pub fn or(self, other: Self) -> Self {
        Self {
            low: lesser(self.low, other.low),
            high: greater(self.high, other.high),
            may_be_nan: self.may_be_nan || other.may_be_nan,
        }
    }

    pub fn or_nan_if(self, may_be_nan: bool) -> Self {
        Self {
            may_be_nan: self.may_be_nan || may_be_nan,
            ..self
        }
    }

    /// With both zeros, if it has one.
    pub fn with_either_zero(self) -> Self {
        if self.low <= 0.0 && self.high >= 0.0 {
            self.or(Self::between(-0.0, 0.0))
        } else {
            self
        }
    }

    /// With the zeros too, if it has a subnormal number.
    pub fn or_flushed(self, format: Format) -> Self {
        let is_near_zero =
            self.low < format.smallest_normal() && self.high > -format.smallest_normal();
        if is_near_zero && self.point() != Some(0.0) {
            self.or(Self::between(-0.0, 0.0))
        } else {
            self
        }
    }

    /// With its ends moved outwards to values of the format. Beyond the largest, that takes in an
    /// infinity.
    pub fn rounded(self, format: Format) -> Self {
        Self {
            low: format.round_down(self.low),
            high: format.round_up(self.high),
            ..self
        }
    }

    /// For a function that is monotonic on each side of zero, and that is NaN for NaN.
    pub fn map(self, function: impl Fn(f64) -> Self) -> Self {
        let mut result = Self::EMPTY.or_nan_if(self.may_be_nan);
        if !self.must_be_nan() {
            result = result.or(function(self.low));
        }
        if self.low.to_bits() != self.high.to_bits() {
            for turning_point in [-0.0, 0.0, self.high] {
                if self.contains(turning_point) {
                    result = result.or(function(turning_point));
                }
            }
        }
        result
    }

    /// The same for a function of two numbers.
    fn combine(self, other: Self, function: impl Fn(f64, f64) -> Self) -> Self {
        self.map(|x| other.map(|y| function(x, y)))
    }

    pub fn plus(self, other: Self) -> Self {
        self.combine(other, |x, y| {
            let sum = x + y;
            if !x.is_finite() || !y.is_finite() {
                return Self::exactly(sum);
            }
            // Taking the operand of larger magnitude from the sum is exact. If the sum overflowed,
            // the error has the other sign.
            let (larger, smaller) = if x.abs() >= y.abs() { (x, y) } else { (y, x) };
            Self::around(sum, smaller - (sum - larger))
        })
    }

    pub fn negated(self) -> Self {
        Self {
            low: -self.high,
            high: -self.low,
            ..self
        }
    }

    pub fn times(self, other: Self) -> Self {
        self.combine(other, |x, y| match x * y {
            product if is_special(x) || is_special(y) => Self::exactly(product),
            product if product.abs() < UNDERFLOWING_ERROR => Self::around(product, f64::NAN),
            product => Self::around(product, x.mul_add(y, -product)),
        })
    }

    pub fn over(self, other: Self) -> Self {
        self.combine(other, |x, y| match x / y {
            quotient if is_special(x) || is_special(y) => Self::exactly(quotient),
            quotient if quotient.abs().min(x.abs()) < UNDERFLOWING_ERROR => {
                Self::around(quotient, f64::NAN)
            }
            quotient => Self::around(quotient, quotient.mul_add(-y, x) * y.signum()),
        })
    }

    pub fn remainder(self, divisor: Self) -> Self {
        match (self.point(), divisor.point()) {
            (Some(_), Some(y)) => self.map(|x| Self::exactly(x % y)),
            _ => {
                let bound = divisor.low.abs().max(divisor.high.abs());
                let may_be_nan = !self.is_finite()
                    || divisor.may_be_nan
                    || divisor.with_either_zero().contains(0.0);
                Self::between(-bound, bound).or_nan_if(may_be_nan)
            }
        }
    }

    /// IEEE 754's: NaN spreads, and +0 is above -0.
    pub fn maximum(self, other: Self) -> Self {
        if self.must_be_nan() || other.must_be_nan() {
            return Self::NAN;
        }
        let numbers = Self::between(greater(self.low, other.low), greater(self.high, other.high));
        numbers.or_nan_if(self.may_be_nan || other.may_be_nan)
    }

    /// The maximum that is the other operand where one is NaN, and either of two zeros.
    pub fn maximum_number(self, other: Self) -> Self {
        let mut result = self.maximum(other);
        for (first, second) in [(self, other), (other, self)] {
            if first.may_be_nan {
                result = result.or(second);
            }
        }
        Self {
            may_be_nan: self.may_be_nan && other.may_be_nan,
            ..result.with_either_zero()
        }
    }

    /// A math function that is monotonic on each side of zero, with the error that an
    /// implementation may have.
    pub fn function(self, format: Format, function: fn(f64) -> f64) -> Self {
        self.map(|x| match function(x) {
            y if y.is_nan() || (is_special(x) && is_special(y)) => Self::exactly(y),
            y => Self::exactly(y).with_function_error(format),
        })
    }

    /// A sine or a cosine, whose slope is at most one.
    pub fn wave(self, format: Format, function: fn(f64) -> f64) -> Self {
        // The margin is for the rounding of the width itself, and of the sums below.
        let numbers = match (function(self.low), 1.001 * (self.high - self.low)) {
            _ if self.must_be_nan() || self.point().is_some_and(f64::is_infinite) => {
                return Self::NAN;
            }
            (y, width) if width < 2.0 => Self::between((y - width).max(-1.0), (y + width).min(1.0)),
            _ => Self::between(-1.0, 1.0),
        };
        numbers
            .with_function_error(format)
            .or_nan_if(!self.is_finite())
    }

    /// A result that underflows may be zero or any subnormal number.
    fn with_function_error(self, format: Format) -> Self {
        let error = FUNCTION_ERROR * format.unit_roundoff();
        let scaled = self.times(Self::between(1.0 - error, 1.0 + error));
        // What overflowed here may just not overflow there.
        let scaled =
            scaled.or(self.map(|y| Self::exactly(y.clamp(-f64::MAX, f64::MAX) * (1.0 - error))));
        let tiny = format.smallest_normal();
        if scaled.low < tiny && scaled.high > -tiny {
            scaled.or(Self::between(-tiny, tiny))
        } else {
            scaled
        }
    }

    /// The inverse of `to_string`.
    pub fn parse(text: &str) -> Option<Self> {
        let numbers = text.trim_end_matches(" or NaN");
        let (low, high) = numbers.split_once(" to ").unwrap_or((numbers, numbers));
        let ends = Self::exactly(low.parse().ok()?).or(Self::exactly(high.parse().ok()?));
        Some(ends.or_nan_if(numbers != text))
    }
}

/// Whether a product or a quotient with this operand is exact, whatever the other one.
fn is_special(number: f64) -> bool {
    number == 0.0 || number.is_infinite()
}

fn lesser(x: f64, y: f64) -> f64 {
    std::cmp::min_by(x, y, f64::total_cmp)
}

fn greater(x: f64, y: f64) -> f64 {
    std::cmp::max_by(x, y, f64::total_cmp)
}

impl fmt::Display for Real {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.must_be_nan() {
            return f.write_str("NaN");
        }
        write!(f, "{:?}", self.low)?;
        if self.low.to_bits() != self.high.to_bits() {
            write!(f, " to {:?}", self.high)?;
        }
        f.write_str(if self.may_be_nan { " or NaN" } else { "" })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::element::Element;
    use fastrand::Rng;

    fn any_float(rng: &mut Rng) -> f32 {
        let special = [
            0.0,
            1.0,
            0.1,
            3.0,
            f32::MAX,
            f32::MIN_POSITIVE,
            1e-45,
            f32::INFINITY,
            f32::NAN,
        ];
        let magnitude = if rng.bool() {
            special[rng.usize(..special.len())]
        } else {
            f32::from_bits(rng.u32(..))
        };
        if rng.bool() { magnitude } else { -magnitude }
    }

    /// A float, and a set that holds it.
    fn member_and_set(rng: &mut Rng) -> (f32, Real) {
        let member = any_float(rng);
        let mut set = Real::exactly(member.into());
        for _ in 0..rng.usize(..3) {
            set = set.or(Real::exactly(any_float(rng).into()));
        }
        (member, set)
    }

    #[test]
    fn a_result_holds_what_the_processor_computes_from_members() {
        let (format, mut rng) = (Element::F32.format().unwrap(), Rng::with_seed(1));
        for _ in 0..50_000 {
            let [(x, xs), (y, ys), (z, zs)] = [(); 3].map(|()| member_and_set(&mut rng));
            let product = xs.times(ys).rounded(format);
            let cases = [
                ("sum", xs.plus(ys), x + y),
                ("product", product, x * y),
                ("quotient", xs.over(ys), x / y),
                ("remainder", xs.remainder(ys), x % y),
                ("unfused", product.plus(zs), x * y + z),
                ("fused", product.plus(zs), x.mul_add(y, z)),
                (
                    "maximum",
                    xs.maximum_number(ys),
                    if x.is_nan() || y > x { y } else { x },
                ),
                ("exp", xs.function(format, f64::exp), x.exp()),
                ("log", xs.function(format, f64::ln), x.ln()),
                ("sine", xs.wave(format, f64::sin), x.sin()),
            ];
            for (name, set, computed) in cases {
                let set = set.rounded(format);
                assert!(
                    set.contains(computed.into()),
                    "{name} of {x}, {y}, {z} is {computed}, outside {set}"
                );
                assert_eq!(
                    Real::parse(&set.to_string()).unwrap().to_string(),
                    set.to_string()
                );
            }
        }
    }

    #[test]
    fn an_exact_result_is_one_number() {
        let [zero, minus_three, half] = [0.0, -3.0, 0.5].map(Real::exactly);
        assert_eq!(minus_three.over(half).plus(half).to_string(), "-5.5");
        assert_eq!(minus_three.times(zero).to_string(), "-0.0");
        assert_eq!(minus_three.over(zero).times(zero).to_string(), "NaN");
        assert_eq!(
            Real::exactly(f64::MAX)
                .plus(Real::exactly(f64::MAX))
                .to_string(),
            "1.7976931348623157e308 to inf"
        );
    }
}
