//! What is known of a value: its type, and how far two right compilers may disagree on it.
//!
//! Floats start as small whole numbers, on which sums and products are exact in any order. Most results must therefore
//! match exactly, and only exact values reach a comparison. The rest carry a bound on their rounding error.

use fastrand::Rng;
use half::{bf16, f16};
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Element {
    Bool,
    Signed(usize),
    Unsigned(usize),
    BF16,
    F16,
    F32,
    F64,
}

impl Element {
    /// The bits of a float's significand.
    pub fn precision(self) -> Option<i32> {
        match self {
            Self::BF16 => Some(8),
            Self::F16 => Some(11),
            Self::F32 => Some(24),
            Self::F64 => Some(53),
            _ => None,
        }
    }

    pub fn is_float(self) -> bool {
        self.precision().is_some()
    }

    pub fn bytes(self) -> usize {
        match self {
            Self::Bool => 1,
            Self::Signed(bits) | Self::Unsigned(bits) => bits / 8,
            Self::BF16 | Self::F16 => 2,
            Self::F32 => 4,
            Self::F64 => 8,
        }
    }

    /// A small number, as MLIR writes it in this type. Types without a sign take its magnitude.
    pub fn literal(self, value: i64) -> String {
        match self {
            Self::Bool => (value != 0).to_string(),
            Self::Signed(_) => value.to_string(),
            Self::Unsigned(_) => value.abs().to_string(),
            _ => format!("{value}.0"),
        }
    }

    pub fn encode(self, value: i64) -> Vec<u8> {
        let bits = match self {
            Self::Bool => value as u64 & 1,
            Self::Signed(_) | Self::Unsigned(_) => value as u64,
            Self::BF16 => bf16::from_f32(value as f32).to_bits().into(),
            Self::F16 => f16::from_f32(value as f32).to_bits().into(),
            Self::F32 => (value as f32).to_bits().into(),
            Self::F64 => (value as f64).to_bits(),
        };
        bits.to_le_bytes()[..self.bytes()].to_vec()
    }

    pub fn decode(self, bytes: &[u8]) -> f64 {
        let bits = bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
        match self {
            Self::Bool | Self::Unsigned(_) => bits as f64,
            Self::Signed(width) => ((bits << (64 - width)) as i64 >> (64 - width)) as f64,
            Self::BF16 => bf16::from_bits(bits as u16).into(),
            Self::F16 => f16::from_bits(bits as u16).into(),
            Self::F32 => f32::from_bits(bits as u32).into(),
            Self::F64 => f64::from_bits(bits),
        }
    }
}

impl fmt::Display for Element {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool => write!(f, "i1"),
            Self::Signed(bits) => write!(f, "i{bits}"),
            Self::Unsigned(bits) => write!(f, "ui{bits}"),
            float => f.write_str(&format!("{float:?}").to_lowercase()),
        }
    }
}

/// Bounds on a float's magnitude and on its distance from the true value. With no error, it is a whole number.
#[derive(Clone, Copy, Debug, Default)]
pub struct Range {
    pub bound: f64,
    pub error: f64,
}

impl Range {
    pub fn exact(bound: usize) -> Self {
        Self { bound: bound as f64, error: 0.0 }
    }

    pub fn is_exact(self) -> bool {
        self.error == 0.0
    }

    /// Of a value that is one or the other.
    pub fn or(self, other: Self) -> Self {
        Self { bound: self.bound.max(other.bound), error: self.error.max(other.error) }
    }

    pub fn plus(self, other: Self) -> Self {
        Self { bound: self.bound + other.bound, error: self.error + other.error }
    }

    pub fn times(self, other: Self) -> Self {
        let error = self.error * other.bound + other.error * (self.bound + self.error);
        Self { bound: self.bound * other.bound, error }
    }

    /// After this many roundings to `element`. An integer has no range, since it wraps the same way everywhere.
    pub fn rounded(self, element: Element, times: usize) -> Self {
        let Some(precision) = element.precision() else { return Self::default() };
        let exact = self.is_exact() && self.bound <= 2f64.powi(precision);
        let rounding = if exact { 0.0 } else { times as f64 * self.bound / 2f64.powi(precision) };
        Self { error: self.error + rounding, ..self }
    }

    /// Of a sum of `count` such values, in any order.
    pub fn summed(self, element: Element, count: usize) -> Self {
        self.times(Self::exact(count)).rounded(element, count)
    }
}

#[derive(Clone, Debug)]
pub struct Tensor {
    /// It is written `%v` and this number.
    pub id: usize,
    pub shape: Vec<usize>,
    pub element: Element,
    pub range: Range,
    /// The size that its type leaves dynamic.
    pub hidden: Option<usize>,
}

impl Tensor {
    pub fn count(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// Such as `2x3xf32`.
    pub fn layout(&self) -> String {
        self.shape.iter().map(|size| format!("{size}x")).collect::<String>() + &self.element.to_string()
    }

    pub fn is_dynamic(&self) -> bool {
        self.hidden.is_some_and(|size| self.shape.contains(&size))
    }

    pub fn ty(&self) -> String {
        let size = |&size: &usize| if Some(size) == self.hidden { "?x".into() } else { format!("{size}x") };
        format!("tensor<{}{}>", self.shape.iter().map(size).collect::<String>(), self.element)
    }

    /// Small whole numbers within its range, the same each time. One integer tensor in three also has numbers at the
    /// ends of its type, and at those of narrower ones.
    pub fn numbers(&self) -> impl Iterator<Item = i64> {
        let reach = if self.element.is_float() { self.range.bound.min(3.0) as i64 } else { 20 };
        let mut rng = Rng::with_seed(self.id as u64);
        let is_wild = !self.element.is_float() && self.id.is_multiple_of(3);
        let top = 8 * self.element.bytes() as u32 - 1;
        (0..self.count()).map(move |_| match is_wild && rng.bool() {
            true => (1i64 << [top, top, top - 1, top / 2, top / 2 + 1][rng.usize(..5)]).wrapping_add(rng.i64(-2..=1)),
            false => rng.i64(-reach..=reach),
        })
    }

    pub fn data(&self) -> Vec<u8> {
        self.numbers().flat_map(|number| self.element.encode(number)).collect()
    }

    /// The first element on which two results of this value cannot both be right.
    pub fn disagreement(&self, plain: &[u8], optimised: &[u8]) -> Option<String> {
        let (element, size) = (self.element, self.element.bytes());
        if plain.len() != self.count() * size || optimised.len() != plain.len() {
            return Some(format!("{self} has {} bytes at O0 and {} at O3", plain.len(), optimised.len()));
        }
        plain.chunks(size).zip(optimised.chunks(size)).enumerate().find_map(|(index, (plain, optimised))| {
            let (a, b, tolerance) = (element.decode(plain), element.decode(optimised), 2.0 * self.range.error);
            let close = plain == optimised || (element.is_float() && (a - b).abs() <= tolerance);
            (!close)
                .then(|| format!("element {index} of {self} is {a} at O0 and {b} at O3 (tolerance {tolerance:.1e})"))
        })
    }
}

impl fmt::Display for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "%v{}", self.id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sums_are_exact_until_they_outgrow_the_significand() {
        assert!(Range::exact(2).summed(Element::BF16, 128).is_exact());
        assert!(!Range::exact(2).summed(Element::BF16, 129).is_exact());
    }

    #[test]
    fn only_inexact_floats_may_differ() {
        let differ = |element: Element, error, a, b| {
            let tensor = Tensor { id: 0, shape: vec![], element, range: Range { bound: 9.0, error }, hidden: None };
            tensor.disagreement(&element.encode(a), &element.encode(b)).is_some()
        };
        assert!(differ(Element::F32, 0.0, 1, 2));
        assert!(!differ(Element::F32, 0.5, 1, 2));
        assert!(differ(Element::F32, 0.5, 1, 3));
        assert!(differ(Element::Signed(64), 0.0, i64::MAX, i64::MAX - 1));
    }
}
