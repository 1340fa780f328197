//! Quotients and remainders, simplified by the ranges of their variables.

use crate::{Atom, Index};
use num_integer::gcd;

impl Index {
    /// The quotient, rounded down, and the remainder. A divisor that is not positive belongs to an
    /// empty tensor, and gives values that nothing uses.
    pub fn div_mod(&self, divisor: impl Into<Index>) -> (Index, Index) {
        let divisor = divisor.into();
        match divisor.as_constant() {
            Some(..=0) => (0.into(), 0.into()),
            Some(1) => (self.clone(), 0.into()),
            Some(by) => self.by_constant(by),
            None => self.by_size(divisor),
        }
    }

    /// The quotient, rounded up.
    pub fn div_ceil(&self, divisor: impl Into<Index>) -> Index {
        let divisor = divisor.into();
        (self + &divisor - 1).div_mod(divisor).0
    }

    /// 1 if it is zero, and 0 if it is more.
    pub fn one_if_zero(&self) -> Index {
        Index::from(1).div_mod(self + 1).0
    }

    /// Whether it is a multiple of `factor`, whatever its variables are.
    pub fn is_multiple_of(&self, factor: i64) -> bool {
        self.div_mod(factor).1.is(0)
    }

    /// The same value with `d * (x / d) + x % d` joined into `x`, where that leaves fewer
    /// divisions.
    pub fn rejoined(&self) -> Index {
        if self.divisions() < 2 {
            return self.clone();
        }
        let expanded =
            self.terms
                .iter()
                .fold(Index::from(self.constant), |sum, (atoms, coefficient)| {
                    sum + atoms
                        .iter()
                        .fold(Index::from(*coefficient), |product, atom| match atom {
                            Atom::Remainder(a, b) => product * (&**a - a.div_mod(&**b).0 * &**b),
                            _ => product * atom.clone(),
                        })
                });
        if expanded.divisions() < self.divisions() {
            expanded
        } else {
            self.clone()
        }
    }

    fn by_constant(&self, by: i64) -> (Index, Index) {
        let (whole, rest) = self.split(by);
        let (low, high) = rest.bounds();
        let quotient = low.div_euclid(by.into());
        if quotient == high.div_euclid(by.into()) {
            return (
                whole + quotient as i64,
                rest - (quotient as i64).wrapping_mul(by),
            );
        }

        // (g * a + s) / (g * c) = a / c, where 0 <= s < g.
        let mut factors: Vec<_> = rest
            .terms
            .iter()
            .map(|(_, coefficient)| gcd(*coefficient, by))
            .collect();
        factors.sort_unstable();
        for factor in factors.into_iter().rev().filter(|&factor| factor > 1) {
            let (coarse, fine) = rest.split(factor);
            if fine.is_below(&factor.into()) {
                let (quotient, remainder) = coarse.div_mod(by / factor);
                return (whole + quotient, remainder * factor + fine);
            }
        }

        let quotient = match rest.as_atom() {
            // A product of divisors that wrapped would be another divisor.
            Some(Atom::Quotient(a, b))
                if b.as_constant().is_none_or(|b| b.checked_mul(by).is_some()) =>
            {
                a.div_mod(&**b * by).0
            }
            _ => Atom::Quotient(rest.clone().into(), Index::from(by).into()).into(),
        };
        (
            whole + quotient,
            Atom::Remainder(rest.into(), Index::from(by).into()).into(),
        )
    }

    /// `(q, r)` with `self = by * q + r`, where `q` has the terms that `by` divides.
    fn split(&self, by: i64) -> (Index, Index) {
        let (mut whole, rest): (Vec<_>, Vec<_>) = self
            .terms
            .iter()
            .cloned()
            .partition(|term| term.1 % by == 0);
        whole.iter_mut().for_each(|term| term.1 /= by);
        (
            Self::new(whole, self.constant.div_euclid(by)),
            Self::new(rest, self.constant.rem_euclid(by)),
        )
    }

    fn by_size(&self, size: Index) -> (Index, Index) {
        let (mut whole, mut rest) = (Vec::new(), Vec::new());
        for term in &self.terms {
            match divide_term(term, &size) {
                Some(quotient) => whole.push(quotient),
                None => rest.push(term.clone()),
            }
        }
        let (whole, rest) = (Self::new(whole, 0), Self::new(rest, self.constant));
        if rest.is(0) || rest.is_below(&size) {
            return (whole, rest);
        }
        let quotient = match rest.as_atom() {
            Some(Atom::Quotient(a, b)) => Atom::Quotient(a.clone(), (&**b * &size).into()),
            _ => Atom::Quotient(rest.clone().into(), size.clone().into()),
        };
        (
            whole + quotient,
            Atom::Remainder(rest.into(), size.into()).into(),
        )
    }
}

/// A term divided by a size that is one product, if that leaves nothing over.
fn divide_term((atoms, coefficient): &(Vec<Atom>, i64), size: &Index) -> Option<(Vec<Atom>, i64)> {
    let ([(factors, scale @ 1..)], 0) = (&size.terms[..], size.constant) else {
        return None;
    };
    let mut atoms = atoms.clone();
    for factor in factors {
        atoms.remove(atoms.iter().position(|atom| atom == factor)?);
    }
    (coefficient % scale == 0).then_some((atoms, coefficient / scale))
}

#[cfg(test)]
mod tests {
    use crate::{Index, Space, flatten, unflatten};
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    #[test]
    fn lanes_stay_together_within_a_panel() {
        let mut space = Space::default();
        let (step, lane) = (space.counter(100), space.counter(8));
        let (panel, column) = (&step * 8 + &lane).div_mod(16);
        assert!(!panel.uses(&lane));
        assert_eq!(column.stride(&lane), Some(1.into()));
    }

    #[test]
    fn flattening_undoes_unflattening() {
        let mut space = Space::default();
        let sizes = [
            space.size().index(),
            space.size().index(),
            12.into(),
            32.into(),
        ];
        let flat = space.counter(crate::product(&sizes)).index();
        assert_eq!(flatten(&unflatten(&flat, &sizes), &sizes), flat);

        let point: Vec<_> = sizes
            .iter()
            .map(|size| space.counter(size).index())
            .collect();
        assert_eq!(unflatten(&flatten(&point, &sizes), &sizes), point);
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn simplification_keeps_values_and_bounds_hold(
            extents in prop::array::uniform3(1..6i64),
            scales in prop::array::uniform3(prop::sample::select(vec![-8i64, -1, 0, 1, 2, 3, 4, 6, 8, 12, 24])),
            offset in -9..9i64,
            first in 1..25i64,
            second in 1..7i64,
        ) {
            let mut space = Space::default();
            let vars = extents.map(|extent| space.counter(extent));
            let sum = vars.iter().zip(scales).fold(Index::from(offset), |sum, (var, scale)| sum + var * scale);
            let (quotient, remainder) = sum.div_mod(first);
            let (high, middle) = quotient.div_mod(second);
            let joined = ((&high * second + &middle) * first + &remainder).rejoined();
            for flat in 0..extents.iter().product() {
                let at = [flat % extents[0], flat / extents[0] % extents[1], flat / extents[0] / extents[1]];
                let x = offset + (0..3).map(|i| at[i] * scales[i]).sum::<i64>();
                let q = x.div_euclid(first);
                let values = [x.rem_euclid(first), q.div_euclid(second), q.rem_euclid(second), x];
                for (index, expected) in [&remainder, &high, &middle, &joined].into_iter().zip(values) {
                    let value = index.substitute(&mut |var| Some(at[var.id as usize].into()));
                    prop_assert_eq!(value.as_constant(), Some(expected));
                    prop_assert!((index.bounds().0..=index.bounds().1).contains(&expected.into()));
                }
            }
        }
    }
}
