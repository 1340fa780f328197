//! Symbolic integers: the sizes of tensors, and what is computed from them.

use super::Builder;
use super::bounds::Interval;
use super::op::Value;
use super::polynomial::Polynomial;
use crate::error::Error;
use std::collections::HashMap;
use std::fmt;
use std::ops::{Add, Mul, Neg, Sub};
use std::rc::Rc;

/// Work on a size recurses through its atoms. Real models nest a few dozen.
const MAX_NESTING: usize = 256;
/// A product that would have more terms or a higher degree is an atom, and is not multiplied out.
const MAX_TERMS: usize = 64;
const MAX_DEGREE: usize = 16;
/// Two divisions become one up to this divisor. A far greater one would wrap at run time.
const MAX_DIVISOR: i64 = 1 << 32;

pub(super) type DimId = usize;
pub(super) type AtomId = usize;

/// An integer that is known at run time at the latest, as a polynomial in [atoms](Atom).
///
/// Two that compare equal are equal at run time. Two that do not may be equal too.
#[derive(Clone, Copy)]
pub struct Dim<'g> {
    pub(super) builder: &'g Builder,
    pub(super) id: DimId,
}

/// An unknown of the polynomials. It is newer than the atoms of its operands.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Atom {
    /// A `tensor<i64>` of the program.
    Value(Value),
    Of(Function, Vec<DimId>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Function {
    Product,
    /// Rounded down.
    Quotient,
    Min,
    Max,
    /// The second operand if the first is 1, and otherwise the first.
    Broadcast,
    /// The third operand if the first is below the second, and otherwise the fourth.
    IfLess,
    /// The same, if the first equals the second.
    IfEqual,
}

pub(super) struct AtomData {
    pub atom: Atom,
    pub interval: Interval,
    /// A size that the atom is below, as a loop's counter is below its count.
    pub limit: Option<DimId>,
    /// How many blocks were open where the innermost of its values was defined.
    pub block_depth: usize,
    /// Whether it may be negative because of what a tensor holds.
    has_data: bool,
    nesting: usize,
}

/// All polynomials and atoms, each stored once.
#[derive(Default)]
pub(super) struct Sizes {
    polynomials: Vec<Rc<Polynomial>>,
    polynomial_ids: HashMap<Rc<Polynomial>, DimId>,
    atoms: Vec<Rc<AtomData>>,
    atom_ids: HashMap<Atom, AtomId>,
    /// What each polynomial is under the equalities of the open blocks.
    pub resolved: HashMap<DimId, DimId>,
}

/// A size, or a number that stands for one.
pub trait IntoDim<'g>: Copy {
    fn into_dim(self, builder: &'g Builder) -> Dim<'g>;
}

impl<'g> IntoDim<'g> for Dim<'g> {
    fn into_dim(self, _: &'g Builder) -> Dim<'g> {
        self
    }
}

impl<'g> IntoDim<'g> for i64 {
    fn into_dim(self, builder: &'g Builder) -> Dim<'g> {
        builder.dim(self)
    }
}

impl Builder {
    pub fn dim(&self, value: i64) -> Dim<'_> {
        self.wide_dim(value.into())
    }

    pub fn wide_dim(&self, value: i128) -> Dim<'_> {
        self.intern(Polynomial::constant(value))
    }

    pub fn dims(&self, values: &[i64]) -> Vec<Dim<'_>> {
        values.iter().map(|&value| self.dim(value)).collect()
    }

    pub fn product<'g>(&'g self, sizes: &[Dim<'g>]) -> Dim<'g> {
        sizes.iter().fold(self.dim(1), |all, &size| all * size)
    }

    pub(super) fn dim_at(&self, id: DimId) -> Dim<'_> {
        Dim { builder: self, id }
    }

    pub(super) fn intern(&self, polynomial: Polynomial) -> Dim<'_> {
        let sizes = &mut *self.sizes.borrow_mut();
        let entry = sizes.polynomial_ids.entry(Rc::new(polynomial));
        self.dim_at(*entry.or_insert_with_key(|polynomial| {
            sizes.polynomials.push(polynomial.clone());
            sizes.polynomials.len() - 1
        }))
    }

    pub(super) fn atom(&self, id: AtomId) -> Rc<AtomData> {
        self.sizes.borrow().atoms[id].clone()
    }

    /// The size that a `tensor<i64>` holds, which is within `interval` and below `limit`.
    pub(super) fn held_in(&self, value: Value, interval: Interval, limit: Option<Dim>) -> Dim<'_> {
        self.intern_atom(AtomData {
            atom: Atom::Value(value),
            interval,
            limit: limit.map(|limit| limit.id),
            block_depth: self.depth(),
            has_data: interval.0 < 0,
            nesting: 0,
        })
    }

    /// The atom for a function whose result cannot be simplified.
    pub(super) fn apply<'g>(&'g self, function: Function, operands: &[Dim<'g>]) -> Dim<'g> {
        let operands: Vec<_> = operands.iter().map(|operand| operand.resolve()).collect();
        let inner: Vec<_> = operands.iter().flat_map(|size| size.atoms()).collect();
        let nesting = 1 + inner.iter().map(|atom| atom.nesting).max().unwrap_or(0);
        if nesting > MAX_NESTING {
            let why = format!("a size is computed in over {MAX_NESTING} nested steps");
            self.fail(Error::over_limit(why));
            return self.dim(1);
        }
        self.intern_atom(AtomData {
            atom: Atom::Of(function, operands.iter().map(|size| size.id).collect()),
            interval: Interval::of(function, &operands),
            limit: None,
            block_depth: inner.iter().map(|atom| atom.block_depth).max().unwrap_or(0),
            has_data: inner.iter().any(|atom| atom.has_data),
            nesting,
        })
    }

    fn intern_atom(&self, data: AtomData) -> Dim<'_> {
        let id = {
            let sizes = &mut *self.sizes.borrow_mut();
            *sizes.atom_ids.entry(data.atom.clone()).or_insert_with(|| {
                sizes.atoms.push(Rc::new(data));
                sizes.atoms.len() - 1
            })
        };
        self.intern(Polynomial::term(vec![id], 1))
    }
}

impl<'g> Dim<'g> {
    /// Its polynomial, with all that assertions have shown put in.
    pub(super) fn polynomial(self) -> Rc<Polynomial> {
        self.resolve().stored()
    }

    pub(super) fn stored(self) -> Rc<Polynomial> {
        self.builder.sizes.borrow().polynomials[self.id].clone()
    }

    pub(super) fn atoms(self) -> Vec<Rc<AtomData>> {
        let atom = |id| self.builder.atom(id);
        self.polynomial().unknowns().map(atom).collect()
    }

    /// Its operands, if it is nothing but this function.
    pub(super) fn operands_of(self, wanted: Function) -> Option<Vec<Self>> {
        let b = self.builder;
        match &b.atom(self.polynomial().as_unknown()?).atom {
            Atom::Of(function, operands) if *function == wanted => {
                Some(operands.iter().map(|&id| b.dim_at(id)).collect())
            }
            _ => None,
        }
    }

    /// Whether it comes from signed elements of a tensor, and not only from sizes and counts.
    pub fn has_data(self) -> bool {
        self.atoms().iter().any(|atom| atom.has_data)
    }

    pub fn as_wide_int(self) -> Option<i128> {
        self.polynomial().as_constant()
    }

    /// Its value, if that is a constant. One beyond 64 bits saturates.
    pub fn as_int(self) -> Option<i64> {
        Some(self.as_wide_int()?.clamp(i64::MIN.into(), i64::MAX.into()) as i64)
    }

    /// Whether it is this constant.
    pub fn is(self, value: i64) -> bool {
        self.as_int() == Some(value)
    }

    /// The quotient, rounded down. Dividing by zero gives some number.
    pub fn floor_div(self, divisor: impl IntoDim<'g>) -> Self {
        let (b, divisor) = (self.builder, divisor.into_dim(self.builder));
        if let Some(quotient) = self.divided_exactly(divisor) {
            return quotient;
        }
        let constant = match divisor.as_wide_int() {
            None => return b.apply(Function::Quotient, &[self, divisor]),
            Some(0) => return divisor,
            Some(..0) => return (-self).floor_div(-divisor),
            Some(constant) => constant,
        };
        let (whole, rest) = self.polynomial().split(constant);
        let (whole, rest) = (b.intern(whole), b.intern(rest));
        if rest.at_least(0) && rest.at_most(divisor - 1) {
            return whole;
        }
        // ⌊(⌊x / c⌋ + k) / d⌋ = ⌊(x + k c) / (c d)⌋, so a chain of strides stays one atom.
        let offset = b.wide_dim(rest.polynomial().constant_term());
        match (rest - offset).operands_of(Function::Quotient).as_deref() {
            Some(&[inner, first])
                if (first * divisor)
                    .as_int()
                    .is_some_and(|both| both <= MAX_DIVISOR) =>
            {
                whole + (inner + offset * first).floor_div(first * divisor)
            }
            _ => whole + b.apply(Function::Quotient, &[rest, divisor]),
        }
    }

    /// The quotient, if the polynomials divide.
    pub fn divided_exactly(self, divisor: Self) -> Option<Self> {
        let quotient = self.polynomial().divided_exactly(&divisor.polynomial())?;
        Some(self.builder.intern(quotient))
    }

    pub fn ceil_div(self, divisor: impl IntoDim<'g>) -> Self {
        let divisor = divisor.into_dim(self.builder);
        if let Some(quotient) = self.divided_exactly(divisor) {
            quotient
        } else if divisor.at_least(1) {
            (self + divisor - 1).floor_div(divisor)
        } else {
            -(-self).floor_div(divisor)
        }
    }

    /// The remainder that has the divisor's sign.
    pub fn modulo(self, divisor: impl IntoDim<'g>) -> Self {
        self - self.floor_div(divisor) * divisor
    }

    pub fn min(self, other: impl IntoDim<'g>) -> Self {
        self.extreme(Function::Min, other.into_dim(self.builder))
    }

    pub fn max(self, other: impl IntoDim<'g>) -> Self {
        self.extreme(Function::Max, other.into_dim(self.builder))
    }

    fn extreme(self, function: Function, other: Self) -> Self {
        let (less, greater) = if self.at_most(other) {
            (self, other)
        } else if other.at_most(self) {
            (other, self)
        } else {
            let mut operands = [self, other].map(Self::resolve);
            operands.sort_by_key(|operand| operand.id);
            return self.builder.apply(function, &operands);
        };
        if function == Function::Min {
            less
        } else {
            greater
        }
    }

    pub fn if_less(
        self,
        other: impl IntoDim<'g>,
        then: impl IntoDim<'g>,
        otherwise: impl IntoDim<'g>,
    ) -> Self {
        let b = self.builder;
        let [other, then, otherwise] = [other.into_dim(b), then.into_dim(b), otherwise.into_dim(b)];
        if self.at_most(other - 1) || then == otherwise {
            then
        } else if self.at_least(other) {
            otherwise
        } else {
            b.apply(Function::IfLess, &[self, other, then, otherwise])
        }
    }

    pub fn if_equal(
        self,
        other: impl IntoDim<'g>,
        then: impl IntoDim<'g>,
        otherwise: impl IntoDim<'g>,
    ) -> Self {
        let b = self.builder;
        let [other, then, otherwise] = [other.into_dim(b), then.into_dim(b), otherwise.into_dim(b)];
        let is_either = |[left, right]: [Self; 2]| then == left && otherwise == right;
        if self == other {
            then
        } else if self.differs(other)
            || then == otherwise
            || is_either([self, other])
            || is_either([other, self])
        {
            otherwise
        } else {
            b.apply(Function::IfEqual, &[self, other, then, otherwise])
        }
    }
}

impl PartialEq for Dim<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.resolve().id == other.resolve().id
    }
}

impl fmt::Display for Dim<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.as_wide_int() {
            Some(value) => write!(f, "{value}"),
            None => f.write_str("?"),
        }
    }
}

impl<'g, T: IntoDim<'g>> Add<T> for Dim<'g> {
    type Output = Self;
    fn add(self, other: T) -> Self {
        let (b, sum) = (self.builder, Polynomial::clone(&self.polynomial()));
        b.intern(sum.plus(&other.into_dim(b).polynomial(), 1))
    }
}

impl<'g, T: IntoDim<'g>> Sub<T> for Dim<'g> {
    type Output = Self;
    fn sub(self, other: T) -> Self {
        let (b, difference) = (self.builder, Polynomial::clone(&self.polynomial()));
        b.intern(difference.plus(&other.into_dim(b).polynomial(), -1))
    }
}

impl<'g, T: IntoDim<'g>> Mul<T> for Dim<'g> {
    type Output = Self;
    fn mul(self, other: T) -> Self {
        let (b, other) = (self.builder, other.into_dim(self.builder));
        let (left, right) = (self.polynomial(), other.polynomial());
        let is_large = left.terms().len() * right.terms().len() > MAX_TERMS
            || left.degree() + right.degree() > MAX_DEGREE;
        if is_large && left.degree() > 0 && right.degree() > 0 {
            b.apply(Function::Product, &[self, other])
        } else {
            b.intern(left.times(&right))
        }
    }
}

impl Neg for Dim<'_> {
    type Output = Self;
    fn neg(self) -> Self {
        self * -1
    }
}
