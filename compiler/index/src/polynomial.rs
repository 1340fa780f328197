//! Indices as polynomials in a normal form, so that equal indices compare equal.

use std::ops::{Add, Mul, Sub};
use std::rc::Rc;
use tenon_mlir::{Affine, Dim};

/// A sum of a constant and of products of atoms, each with a coefficient that is not zero.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Index {
    pub(crate) terms: Vec<(Vec<Atom>, i64)>,
    pub(crate) constant: i64,
}

/// A factor that polynomials cannot look into.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Atom {
    Var(Var),
    /// Rounded down.
    Quotient(Rc<Index>, Rc<Index>),
    /// Never negative.
    Remainder(Rc<Index>, Rc<Index>),
}

/// An unknown integer: a loop's counter, a dynamic size, or data.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Var {
    pub id: u32,
    pub(crate) range: Range,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Range {
    Any,
    NotNegative,
    /// Not negative, and this as a rule.
    Typically(i64),
    /// From zero up to, and without, this.
    Below(Rc<Index>),
}

/// What a dynamic size counts as in estimates of work.
const TYPICAL_SIZE: i64 = 64;
/// What one counts as where a schedule must be ready for a large one.
const LARGE_SIZE: i64 = 1 << 15;
/// Stands for no bound. Products of two fit in an `i128`.
const FAR: i128 = 1 << 63;

impl Var {
    /// The number of values that a counter takes.
    pub fn extent(&self) -> Index {
        match &self.range {
            Range::Below(extent) => (**extent).clone(),
            _ => panic!("variable {} is not a counter", self.id),
        }
    }

    /// The index that is this variable alone.
    pub fn index(&self) -> Index {
        Atom::Var(self.clone()).into()
    }
}

impl From<i64> for Index {
    fn from(constant: i64) -> Self {
        Self {
            terms: Vec::new(),
            constant,
        }
    }
}

impl From<&Index> for Index {
    fn from(index: &Index) -> Self {
        index.clone()
    }
}

impl From<&Var> for Index {
    fn from(var: &Var) -> Self {
        var.index()
    }
}

impl From<Atom> for Index {
    fn from(atom: Atom) -> Self {
        Self {
            terms: vec![(vec![atom], 1)],
            constant: 0,
        }
    }
}

impl Index {
    pub(crate) fn new(mut terms: Vec<(Vec<Atom>, i64)>, mut constant: i64) -> Self {
        terms.sort();
        let mut merged: Vec<(Vec<Atom>, i64)> = Vec::with_capacity(terms.len());
        for (atoms, coefficient) in terms {
            match merged.last_mut() {
                _ if atoms.is_empty() => constant = constant.wrapping_add(coefficient),
                Some(last) if last.0 == atoms => last.1 = last.1.wrapping_add(coefficient),
                _ => merged.push((atoms, coefficient)),
            }
        }
        merged.retain(|(_, coefficient)| *coefficient != 0);
        Self {
            terms: merged,
            constant,
        }
    }

    /// An affine expression, with `dims` for its dimensions and `symbols` for its symbols.
    pub fn from_affine(affine: &Affine, dims: &[Index], symbols: &[Index]) -> Self {
        let go = |part| Self::from_affine(part, dims, symbols);
        match affine {
            Affine::Constant(value) => (*value).into(),
            Affine::Dim(at) => dims[*at].clone(),
            Affine::Symbol(at) => symbols[*at].clone(),
            Affine::Add(a, b) => go(a) + go(b),
            Affine::Mul(a, b) => go(a) * go(b),
            Affine::FloorDiv(a, b) => go(a).div_mod(go(b)).0,
            Affine::CeilDiv(a, b) => go(a).div_ceil(go(b)),
            Affine::Mod(a, b) => go(a).div_mod(go(b)).1,
        }
    }

    /// This index as an affine expression, if `leaf` has one for each variable.
    pub fn to_affine(&self, leaf: &dyn Fn(&Var) -> Option<Affine>) -> Option<Affine> {
        let atom = |atom: &Atom| match atom {
            Atom::Var(var) => leaf(var),
            Atom::Quotient(a, b) => Some(a.to_affine(leaf)?.floor_div(b.to_affine(leaf)?)),
            Atom::Remainder(a, b) => Some(a.to_affine(leaf)?.modulo(b.to_affine(leaf)?)),
        };
        self.terms.iter().try_fold(
            Affine::Constant(self.constant),
            |sum, (atoms, coefficient)| {
                Some(
                    atoms
                        .iter()
                        .try_fold(Affine::Constant(*coefficient), |product, factor| {
                            Some(atom(factor)? * product)
                        })?
                        + sum,
                )
            },
        )
    }

    /// The products of atoms with their coefficients.
    pub fn terms(&self) -> &[(Vec<Atom>, i64)] {
        &self.terms
    }

    /// Its constant term.
    pub fn constant(&self) -> i64 {
        self.constant
    }

    /// Its value, if it has no variable.
    pub fn as_constant(&self) -> Dim {
        self.terms.is_empty().then_some(self.constant)
    }

    /// Whether it is this constant.
    pub fn is(&self, value: i64) -> bool {
        self.as_constant() == Some(value)
    }

    /// The atom that this index is, alone.
    pub fn as_atom(&self) -> Option<&Atom> {
        match &self.terms[..] {
            [(atoms, 1)] if atoms.len() == 1 && self.constant == 0 => atoms.first(),
            _ => None,
        }
    }

    /// Calls `visit` for each variable in it, maybe more than once.
    pub fn visit_vars(&self, visit: &mut dyn FnMut(&Var)) {
        for atom in self.terms.iter().flat_map(|(atoms, _)| atoms) {
            match atom {
                Atom::Var(var) => visit(var),
                Atom::Quotient(a, b) | Atom::Remainder(a, b) => {
                    [a, b].iter().for_each(|part| part.visit_vars(visit))
                }
            }
        }
    }

    /// Whether one of its variables passes `test`.
    pub fn any_var(&self, mut test: impl FnMut(&Var) -> bool) -> bool {
        let mut found = false;
        self.visit_vars(&mut |var| found |= test(var));
        found
    }

    /// Whether `var` is in it.
    pub fn uses(&self, var: &Var) -> bool {
        self.any_var(|other| other.id == var.id)
    }

    /// The number of quotients and remainders among its atoms.
    pub fn divisions(&self) -> usize {
        self.terms
            .iter()
            .flat_map(|(atoms, _)| atoms)
            .filter(|atom| !matches!(atom, Atom::Var(_)))
            .count()
    }

    /// How often variables occur in it, inside quotients and remainders too: a measure of the work
    /// that it takes.
    pub fn occurrences(&self) -> usize {
        let mut count = 0;
        self.visit_vars(&mut |_| count += 1);
        count
    }

    /// The terms that `test` accepts, and the rest with the constant.
    pub fn partition(&self, test: impl Fn(&Index) -> bool) -> (Index, Index) {
        let alone = |term: &(Vec<Atom>, i64)| Self {
            terms: vec![term.clone()],
            constant: 0,
        };
        let (terms, rest) = self
            .terms
            .iter()
            .cloned()
            .partition(|term| test(&alone(term)));
        (
            Self { terms, constant: 0 },
            Self {
                terms: rest,
                constant: self.constant,
            },
        )
    }

    /// How much it grows when `var` grows by one, if that does not depend on `var`.
    pub fn stride(&self, var: &Var) -> Option<Index> {
        let mut terms = Vec::new();
        for (atoms, coefficient) in &self.partition(|term| term.uses(var)).0.terms {
            let mut rest = atoms.clone();
            rest.remove(
                atoms
                    .iter()
                    .position(|atom| matches!(atom, Atom::Var(other) if other.id == var.id))?,
            );
            terms.push((rest, *coefficient));
        }
        Some(Self::new(terms, 0)).filter(|stride| !stride.uses(var))
    }

    /// This index with another in place of each variable for which `replace` gives one, simplified
    /// again.
    pub fn substitute(&self, replace: &mut dyn FnMut(&Var) -> Option<Index>) -> Index {
        let (mut terms, mut constant) = (Vec::new(), self.constant);
        for (atoms, coefficient) in &self.terms {
            let product = atoms
                .iter()
                .fold(Index::from(*coefficient), |product, atom| {
                    product
                        * match atom {
                            Atom::Var(var) => replace(var).unwrap_or_else(|| var.index()),
                            Atom::Quotient(a, b) => {
                                a.substitute(replace).div_mod(b.substitute(replace)).0
                            }
                            Atom::Remainder(a, b) => {
                                a.substitute(replace).div_mod(b.substitute(replace)).1
                            }
                        }
                });
            terms.extend(product.terms);
            constant = constant.wrapping_add(product.constant);
        }
        Self::new(terms, constant)
    }

    /// This index with `value` in place of `var`.
    pub fn with(&self, var: &Var, value: &Index) -> Index {
        self.substitute(&mut |other| (other.id == var.id).then(|| value.clone()))
    }

    /// This index where every counter is zero.
    pub fn at_start(&self) -> Index {
        self.substitute(&mut |var| matches!(var.range, Range::Below(_)).then(Index::default))
    }

    /// Its least and greatest values, as far as they are known. Either is beyond an `i64` where it
    /// is not.
    pub fn bounds(&self) -> (i128, i128) {
        let clamp = |value: i128| {
            if value.saturating_abs() >= FAR / 4 {
                value.signum() * FAR * 2
            } else {
                value
            }
        };
        let (mut low, mut high) = (i128::from(self.constant), i128::from(self.constant));
        let (mut no_low, mut no_high) = (false, false);
        for (atoms, coefficient) in &self.terms {
            let coefficient = i128::from(*coefficient);
            let (least, most) = atoms.iter().map(Atom::bounds).fold(
                (coefficient, coefficient),
                |(a, b), (c, d)| {
                    let corners =
                        [(a, c), (a, d), (b, c), (b, d)].map(|(x, y)| clamp(x.saturating_mul(y)));
                    (
                        corners.into_iter().min().unwrap_or(0),
                        corners.into_iter().max().unwrap_or(0),
                    )
                },
            );
            (low, high) = (low + least, high + most);
            (no_low, no_high) = (no_low || least <= -FAR, no_high || most >= FAR);
        }
        (
            if no_low { -FAR * 2 } else { low },
            if no_high { FAR * 2 } else { high },
        )
    }

    /// Whether `0 <= self < size` always holds.
    pub fn is_below(&self, size: &Index) -> bool {
        let (low, high) = self.bounds();
        low >= 0
            && (high < size.bounds().0
                || self
                    .greatest()
                    .is_some_and(|most| (size - most).bounds().0 > 0))
    }

    /// Its greatest value in terms of dynamic sizes, where it only grows with its counters.
    fn greatest(&self) -> Option<Index> {
        let greatest = |atom: &Atom| match atom {
            Atom::Var(Var {
                range: Range::Below(size),
                ..
            })
            | Atom::Remainder(_, size) => Some(&**size - 1),
            Atom::Var(Var {
                range: Range::NotNegative | Range::Typically(_),
                ..
            }) => Some(atom.clone().into()),
            _ => None,
        };
        // Coefficients wrap around, and one that had would prove anything.
        let magnitude = |index: Index| {
            let coefficients = index.terms.iter().map(|&(_, coefficient)| coefficient);
            let all = coefficients.chain([index.constant]);
            all.map(|coefficient| (coefficient as f64).abs())
                .sum::<f64>()
        };
        let mut total = 0.0;
        for (atoms, coefficient) in &self.terms {
            let factors = atoms.iter().filter_map(greatest).map(magnitude);
            total += factors.product::<f64>() * (*coefficient as f64).abs();
        }
        if total >= (FAR / 2) as f64 {
            return None;
        }
        self.terms
            .iter()
            .try_fold(Index::from(self.constant), |sum, (atoms, coefficient)| {
                let start = Some(Index::from(*coefficient)).filter(|_| *coefficient > 0)?;
                Some(
                    sum + atoms
                        .iter()
                        .try_fold(start, |product, atom| Some(product * greatest(atom)?))?,
                )
            })
    }

    /// Its value if it is a constant; otherwise a typical value of this size, for estimates of
    /// work.
    pub fn estimate(&self) -> i64 {
        self.as_constant()
            .unwrap_or_else(|| self.typical_with(TYPICAL_SIZE))
    }

    /// As [`Self::estimate`], but a size of which nothing is known counts as one.
    pub fn least_typical(&self) -> i64 {
        self.typical_with(1)
    }

    /// As [`Self::estimate`], but a size of which nothing is known counts as large.
    pub fn most_typical(&self) -> i64 {
        self.typical_with(LARGE_SIZE)
    }

    /// A typical value, if a size of which nothing is known is `unknown`.
    fn typical_with(&self, unknown: i64) -> i64 {
        let typical = |var: &Var| match &var.range {
            Range::Below(extent) => extent.typical_with(unknown) - 1,
            Range::Typically(size) => *size,
            _ => unknown,
        };
        let value = self.substitute(&mut |var| Some(typical(var).into()));
        // What is left of an unknown size, as in `n - 100`, is no sign that it is short.
        let is_unknown_size =
            |atom: &Atom| matches!(atom, Atom::Var(var) if var.range == Range::NotNegative);
        let adds_unknown = |(atoms, coefficient): &(Vec<Atom>, i64)| {
            *coefficient > 0 && atoms.iter().all(is_unknown_size)
        };
        match self.terms().iter().any(adds_unknown) {
            true => value.constant.max(unknown / 2).max(1),
            false => value.constant.max(1),
        }
    }
}

impl Atom {
    fn bounds(&self) -> (i128, i128) {
        match self {
            Self::Var(Var {
                range: Range::Any, ..
            }) => (-FAR, FAR),
            Self::Var(Var {
                range: Range::NotNegative | Range::Typically(_),
                ..
            }) => (0, FAR),
            Self::Var(Var {
                range: Range::Below(size),
                ..
            })
            | Self::Remainder(_, size) => (0, (size.bounds().1 - 1).max(0)),
            Self::Quotient(dividend, divisor) => {
                let (low, high) = dividend.bounds();
                let divide = |bound: i128, by| {
                    if bound.abs() >= FAR {
                        bound
                    } else {
                        bound.div_euclid(by)
                    }
                };
                match divisor.as_constant() {
                    Some(by) => (divide(low, by.into()), divide(high, by.into())),
                    None => (low.min(0), high.max(0)),
                }
            }
        }
    }
}

impl<T: Into<Index>> Add<T> for Index {
    type Output = Index;
    fn add(mut self, other: T) -> Index {
        let other = other.into();
        self.terms.extend(other.terms);
        Self::new(self.terms, self.constant.wrapping_add(other.constant))
    }
}

impl<T: Into<Index>> Sub<T> for Index {
    type Output = Index;
    fn sub(self, other: T) -> Index {
        self.add(other.into().mul(-1))
    }
}

impl<T: Into<Index>> Mul<T> for Index {
    type Output = Index;
    fn mul(self, other: T) -> Index {
        let all = |index: Index| {
            index
                .terms
                .into_iter()
                .chain([(Vec::new(), index.constant)])
                .filter(|term| term.1 != 0)
        };
        let right: Vec<_> = all(other.into()).collect();
        let mut terms = Vec::new();
        for (atoms, coefficient) in all(self) {
            for (others, factor) in &right {
                let mut atoms = [&atoms[..], others].concat();
                atoms.sort();
                terms.push((atoms, coefficient.wrapping_mul(*factor)));
            }
        }
        Self::new(terms, 0)
    }
}

macro_rules! by_reference {
    ($($operator:ident::$method:ident),*) => {$(
        impl<T: Into<Index>> $operator<T> for &Index {
            type Output = Index;
            fn $method(self, other: T) -> Index {
                self.clone().$method(other)
            }
        }

        impl<T: Into<Index>> $operator<T> for &Var {
            type Output = Index;
            fn $method(self, other: T) -> Index {
                self.index().$method(other)
            }
        }
    )*};
}

by_reference!(Add::add, Sub::sub, Mul::mul);
