//! Polynomials with integer coefficients, in unknowns that are numbered.

use std::cmp::Ordering;
use std::collections::BTreeMap;

/// A product of unknowns, sorted.
pub type Monomial = Vec<usize>;

/// The coefficient of each monomial, of which none is zero. Coefficients saturate far beyond any
/// size that a tensor may have.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Polynomial(BTreeMap<Monomial, i128>);

/// The most terms of a quotient that [`Polynomial::divided_exactly`] looks for.
const MAX_QUOTIENT_TERMS: usize = 64;
/// Keeps a coefficient's negation, and its quotient by -1, in range.
const MAX_COEFFICIENT: i128 = 1 << 120;

impl Polynomial {
    pub fn constant(value: i128) -> Self {
        Self::term(Vec::new(), value)
    }

    pub fn term(monomial: Monomial, coefficient: i128) -> Self {
        let mut polynomial = Self::default();
        polynomial.add_term(monomial, coefficient);
        polynomial
    }

    pub fn terms(&self) -> impl ExactSizeIterator<Item = (&Monomial, i128)> {
        self.0.iter().map(|(monomial, &factor)| (monomial, factor))
    }

    pub fn unknowns(&self) -> impl Iterator<Item = usize> {
        self.0.keys().flatten().copied()
    }

    pub fn degree(&self) -> usize {
        self.0.keys().map(Vec::len).max().unwrap_or(0)
    }

    pub fn as_constant(&self) -> Option<i128> {
        (self.degree() == 0).then(|| self.constant_term())
    }

    pub fn constant_term(&self) -> i128 {
        self.0.get(&Vec::new()).copied().unwrap_or(0)
    }

    /// The unknown, if the polynomial is just that.
    pub fn as_unknown(&self) -> Option<usize> {
        let unknown = self.unknowns().next()?;
        (*self == Self::term(vec![unknown], 1)).then_some(unknown)
    }

    /// `(c, rest)`, if the polynomial is `c * unknown + rest` and `rest` does not have the unknown.
    pub fn linear_in(&self, unknown: usize) -> Option<(i128, Self)> {
        let mut rest = self.clone();
        let coefficient = rest.0.remove(&vec![unknown])?;
        let is_alone = rest.unknowns().all(|other| other != unknown);
        is_alone.then_some((coefficient, rest))
    }

    /// `self + factor * other`
    pub fn plus(mut self, other: &Self, factor: i128) -> Self {
        for (monomial, coefficient) in other.terms() {
            self.add_term(monomial.clone(), coefficient.saturating_mul(factor));
        }
        self
    }

    pub fn times(&self, other: &Self) -> Self {
        let mut product = Self::default();
        for (left, factor) in self.terms() {
            for (right, coefficient) in other.terms() {
                let mut monomial = [&left[..], right].concat();
                monomial.sort_unstable();
                product.add_term(monomial, coefficient.saturating_mul(factor));
            }
        }
        product
    }

    /// The polynomial `q` with `self = q * divisor`, found by long division.
    pub fn divided_exactly(&self, divisor: &Self) -> Option<Self> {
        let (unknowns, leading) = divisor.leading_term()?;
        let (mut rest, mut quotient) = (self.clone(), Self::default());
        for _ in 0..MAX_QUOTIENT_TERMS {
            let Some((monomial, coefficient)) = rest.leading_term() else {
                return Some(quotient);
            };
            let mut monomial = monomial.clone();
            for unknown in unknowns {
                monomial.remove(monomial.binary_search(unknown).ok()?);
            }
            if coefficient % leading != 0 {
                return None;
            }
            let term = Self::term(monomial, coefficient / leading);
            rest = rest.plus(&term.times(divisor), -1);
            quotient = quotient.plus(&term, 1);
        }
        None
    }

    /// `(q, r)` with `self = divisor * q + r`, where `q` takes the terms that a positive `divisor`
    /// divides, and as much of the constant as it can.
    pub fn split(&self, divisor: i128) -> (Self, Self) {
        let mut quotient = Self::default();
        for (monomial, coefficient) in self.terms() {
            if monomial.is_empty() || coefficient % divisor == 0 {
                quotient.add_term(monomial.clone(), coefficient.div_euclid(divisor));
            }
        }
        let rest = self.clone().plus(&quotient, -divisor);
        (quotient, rest)
    }

    /// The greatest term by degree and then by unknowns, an order that multiplying keeps.
    fn leading_term(&self) -> Option<(&Monomial, i128)> {
        let order = |left: &Monomial, right: &Monomial| -> Ordering {
            left.len().cmp(&right.len()).then_with(|| right.cmp(left))
        };
        self.terms().max_by(|left, right| order(left.0, right.0))
    }

    fn add_term(&mut self, monomial: Monomial, coefficient: i128) {
        let sum = coefficient.saturating_add(self.0.remove(&monomial).unwrap_or(0));
        if sum != 0 {
            self.0
                .insert(monomial, sum.clamp(-MAX_COEFFICIENT, MAX_COEFFICIENT));
        }
    }
}
