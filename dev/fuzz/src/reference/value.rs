//! What one element may be, and the ops on single elements.
//!
//! Integer ops have the results that `docs/using/stablehlo.md` promises. A dialect
//! that promises less discards the results that it leaves open.

use super::Real;
use crate::element::Element;
use std::cmp::Ordering;
use std::fmt;

#[derive(Clone, Copy, Debug)]
pub enum Value {
    /// An integer, or a boolean as 0 or 1.
    Integer(i128),
    AnyInteger,
    Real(Real),
}

impl From<Real> for Value {
    fn from(real: Real) -> Self {
        Self::Real(real)
    }
}

impl From<Option<i128>> for Value {
    fn from(number: Option<i128>) -> Self {
        number.map_or(Self::AnyInteger, Self::Integer)
    }
}

impl Value {
    pub fn float(number: f64) -> Self {
        Real::exactly(number).into()
    }

    pub fn any(element: Element) -> Self {
        if element.is_float() {
            Real::ANY.into()
        } else {
            Self::AnyInteger
        }
    }

    pub fn integer(self) -> Option<i128> {
        if let Self::Integer(number) = self {
            Some(number)
        } else {
            None
        }
    }

    /// The floats that it may be, or that an integer is equal to.
    pub fn real(self) -> Real {
        match self {
            Self::Real(real) => real,
            Self::Integer(number) => {
                Real::around(number as f64, (number - number as f64 as i128) as f64)
            }
            Self::AnyInteger => Real::between(f64::NEG_INFINITY, f64::INFINITY),
        }
    }

    /// Whether an exact value is one of those that this stands for.
    pub fn allows(self, exact: Self) -> bool {
        match self {
            Self::Integer(number) => exact.integer() == Some(number),
            Self::AnyInteger => true,
            Self::Real(real) => real.contains(exact.real().sample()),
        }
    }

    /// What is one or the other.
    pub fn or(self, other: Self) -> Self {
        match self {
            Self::Real(real) => real.or(other.real()).into(),
            _ => self
                .integer()
                .filter(|_| self.integer() == other.integer())
                .into(),
        }
    }

    /// `then` if this is true, and else `otherwise`.
    pub fn choose(self, then: Self, otherwise: Self) -> Self {
        match self.integer() {
            Some(0) => otherwise,
            Some(_) => then,
            None => then.or(otherwise),
        }
    }

    pub fn with_either_zero(self) -> Self {
        if let Self::Real(real) = self {
            real.with_either_zero().into()
        } else {
            self
        }
    }

    /// An integer wraps. A float is cut towards zero and saturates, with 0 for NaN.
    pub fn converted(self, element: Element) -> Self {
        if let Some(format) = element.format() {
            return self.real().rounded(format).into();
        }
        match self {
            Self::Real(_) if element == Element::Bool => {
                Comparison::NotEqual.apply(self, Self::float(0.0))
            }
            Self::Real(real) => {
                let cut = |number: f64| Self::Integer(element.saturate(number as i128));
                let numbers = if real.must_be_nan() {
                    cut(0.0)
                } else {
                    cut(real.low).or(cut(real.high))
                };
                if real.may_be_nan {
                    numbers.or(cut(0.0))
                } else {
                    numbers
                }
            }
            _ if element == Element::Bool => Comparison::NotEqual.apply(self, Self::Integer(0)),
            _ => self.integer().map(|number| element.wrap(number)).into(),
        }
    }

    /// The inverse of `to_string`.
    pub fn parse(text: &str, element: Element) -> Option<Self> {
        match text {
            _ if element.is_float() => Real::parse(text).map(Self::Real),
            "any" => Some(Self::AnyInteger),
            _ => text.parse().ok().map(Self::Integer),
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Integer(number) => number.fmt(f),
            Self::AnyInteger => f.write_str("any"),
            Self::Real(real) => real.fmt(f),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unary {
    Negate,
    Abs,
    Sign,
    Not,
    CountOnes,
    CountLeadingZeros,
    Floor,
    Ceil,
    /// Ties go away from zero.
    Round,
    RoundEven,
    Sqrt,
    Rsqrt,
    Exp,
    Log,
    Tanh,
    Logistic,
    Sine,
    Cosine,
}

impl Unary {
    pub fn apply(self, element: Element, operand: Value) -> Value {
        let Some(format) = element.format() else {
            return operand
                .integer()
                .map(|number| element.wrap(self.of_integer(element, number)))
                .into();
        };
        let x = operand.real();
        let exact = |function: fn(f64) -> f64| x.map(|number| Real::exactly(function(number)));
        let result = match self {
            Self::Negate => x.negated(),
            Self::Abs => exact(f64::abs),
            Self::Sign => exact(|number| {
                if number == 0.0 {
                    number
                } else {
                    number.signum()
                }
            }),
            Self::Floor => exact(f64::floor),
            Self::Ceil => exact(f64::ceil),
            Self::Round => exact(f64::round),
            Self::RoundEven => exact(f64::round_ties_even),
            Self::Sqrt => x.function(format, f64::sqrt),
            Self::Rsqrt => x.function(format, |number| number.sqrt().recip()),
            Self::Exp => x.function(format, f64::exp),
            Self::Log => x.function(format, f64::ln),
            Self::Tanh => x.function(format, f64::tanh),
            Self::Logistic => x.function(format, |number| (1.0 + (-number).exp()).recip()),
            Self::Sine => x.wave(format, f64::sin),
            Self::Cosine => x.wave(format, f64::cos),
            Self::Not | Self::CountOnes | Self::CountLeadingZeros => {
                unreachable!("{self:?} is not for floats")
            }
        };
        result.rounded(format).into()
    }

    fn of_integer(self, element: Element, number: i128) -> i128 {
        let bits = Element::Unsigned(element.bits()).wrap(number);
        match self {
            Self::Negate => -number,
            Self::Abs => number.abs(),
            Self::Sign => number.signum(),
            Self::Not => !number,
            Self::CountOnes => bits.count_ones().into(),
            Self::CountLeadingZeros => (bits.leading_zeros() + element.bits() - i128::BITS).into(),
            _ => unreachable!("{self:?} is not for integers"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Binary {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Maximum,
    Minimum,
    /// These two take the other operand where one is NaN.
    MaximumNumber,
    MinimumNumber,
    And,
    Or,
    Xor,
    ShiftLeft,
    ShiftRightLogical,
    ShiftRightArithmetic,
}

impl Binary {
    pub fn apply(self, element: Element, left: Value, right: Value) -> Value {
        let Some(format) = element.format() else {
            return match (self, left.integer(), right.integer()) {
                (_, Some(x), Some(y)) => {
                    Value::Integer(element.wrap(self.of_integers(element, x, y)))
                }
                // A loop's condition is false once its counter has run out, whatever else it looks
                // at.
                (Self::And, Some(0), _) | (Self::And, _, Some(0)) => Value::Integer(0),
                _ => Value::AnyInteger,
            };
        };
        let (x, y) = (left.real(), right.real());
        let result = match self {
            Self::Add => x.plus(y),
            Self::Subtract => x.plus(y.negated()),
            Self::Multiply => x.times(y),
            Self::Divide => x.over(y),
            Self::Remainder => x.remainder(y),
            Self::Maximum => x.maximum(y),
            Self::Minimum => x.negated().maximum(y.negated()).negated(),
            Self::MaximumNumber => x.maximum_number(y),
            Self::MinimumNumber => x.negated().maximum_number(y.negated()).negated(),
            _ => unreachable!("{self:?} is not for floats"),
        };
        result.rounded(format).into()
    }

    /// Whether TOSA and the core IR give this op on integers a result. StableHLO always does.
    pub fn is_defined(self, element: Element, left: Value, right: Value) -> bool {
        let (Some(x), Some(y)) = (left.integer(), right.integer()) else {
            return true;
        };
        match self {
            Self::Divide | Self::Remainder => y != 0 && element.range().contains(&(x / y)),
            Self::ShiftLeft | Self::ShiftRightLogical | Self::ShiftRightArithmetic => {
                (0..element.bits().into()).contains(&y)
            }
            _ => true,
        }
    }

    fn of_integers(self, element: Element, x: i128, y: i128) -> i128 {
        let (signed, unsigned) = (
            Element::Signed(element.bits()),
            Element::Unsigned(element.bits()),
        );
        let distance = unsigned.wrap(y).min(element.bits().into());
        match self {
            Self::Add => x + y,
            Self::Subtract => x - y,
            Self::Multiply => x.wrapping_mul(y),
            Self::Divide => x.checked_div(y).unwrap_or(-1),
            Self::Remainder => x.checked_rem(y).unwrap_or(x),
            Self::Maximum | Self::MaximumNumber => x.max(y),
            Self::Minimum | Self::MinimumNumber => x.min(y),
            Self::And => x & y,
            Self::Or => x | y,
            Self::Xor => x ^ y,
            Self::ShiftLeft => x << distance,
            Self::ShiftRightLogical => unsigned.wrap(x) >> distance,
            Self::ShiftRightArithmetic => signed.wrap(x) >> distance,
        }
    }
}

/// Only `NotEqual` holds of NaN.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Comparison {
    Less,
    LessOrEqual,
    Equal,
    NotEqual,
    GreaterOrEqual,
    Greater,
}

impl Comparison {
    pub const ALL: [Self; 6] = [
        Self::Less,
        Self::LessOrEqual,
        Self::Equal,
        Self::NotEqual,
        Self::GreaterOrEqual,
        Self::Greater,
    ];

    /// As `arith` spells it.
    pub fn abbreviation(self) -> &'static str {
        ["lt", "le", "eq", "ne", "ge", "gt"][self as usize]
    }

    pub fn apply(self, left: Value, right: Value) -> Value {
        let (Value::Real(x), Value::Real(y)) = (left, right) else {
            return left
                .integer()
                .zip(right.integer())
                .map(|(x, y)| self.holds(Some(x.cmp(&y))).into())
                .into();
        };
        let has_numbers = !x.must_be_nan() && !y.must_be_nan();
        let orders = [
            (Some(Ordering::Less), has_numbers && x.low < y.high),
            (
                Some(Ordering::Equal),
                has_numbers && x.low <= y.high && y.low <= x.high,
            ),
            (Some(Ordering::Greater), has_numbers && x.high > y.low),
            (None, x.may_be_nan || y.may_be_nan),
        ];
        let possible = orders.into_iter().filter(|&(_, is_possible)| is_possible);
        let outcomes = possible.map(|(order, _)| Value::Integer(self.holds(order).into()));
        outcomes.reduce(Value::or).unwrap_or(Value::AnyInteger)
    }

    fn holds(self, order: Option<Ordering>) -> bool {
        order.map_or(self == Self::NotEqual, |order| match self {
            Self::Less => order.is_lt(),
            Self::LessOrEqual => order.is_le(),
            Self::Equal => order.is_eq(),
            Self::NotEqual => order.is_ne(),
            Self::GreaterOrEqual => order.is_ge(),
            Self::Greater => order.is_gt(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_comparison_is_open_only_where_members_disagree() {
        let less = |x: Real, y: f64| {
            Comparison::Less
                .apply(x.into(), Value::float(y))
                .to_string()
        };
        assert_eq!(less(Real::between(1.0, 2.0), 3.0), "1");
        assert_eq!(less(Real::between(1.0, 2.0), 2.0), "any");
        assert_eq!(less(Real::between(1.0, 2.0).or(Real::NAN), 3.0), "any");
        assert_eq!(less(Real::between(1.0, 2.0).or(Real::NAN), 1.0), "0");
        assert_eq!(less(Real::exactly(-0.0), 0.0), "0");
    }
}
