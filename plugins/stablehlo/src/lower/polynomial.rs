//! Sizes as polynomials in the dimensions of tensors, which tells when two dynamic sizes are the
//! same.
//!
//! It follows only arithmetic in 64 bits, which wraps as the coefficients here do.

use std::collections::BTreeMap;
use tenon_ir::Size;
use tenon_mlir::Value;

/// The coefficient of each product of unknowns. None is zero.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Polynomial(BTreeMap<Vec<Unknown>, i64>);

/// Values go by their address, so the order of unknowns must not reach the output.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Unknown {
    Dimension(usize, i64),
    Other(usize),
}

/// The number of ops that are looked through, which bounds the number of terms.
const FUEL: u32 = 32;

impl Polynomial {
    pub fn of(size: Size) -> Self {
        match size {
            Size::Static(size) => Self::term(Vec::new(), size),
            Size::Dynamic(value) => Self::read(value, &mut { FUEL }),
        }
    }

    fn read(value: Value, fuel: &mut u32) -> Self {
        let address = |value: Value| value.raw().ptr as usize;
        let other = || Self::term(vec![Unknown::Other(address(value))], 1);
        if let Some(number) = value.constant_int() {
            return Self::term(Vec::new(), number);
        }
        let Some(op) = value
            .producer()
            .filter(|_| *fuel > 0 && value.ty().bits() == Some(64))
        else {
            return other();
        };
        *fuel -= 1;
        let mut operand = |at| Self::read(op.operand(at), fuel);
        match op.name() {
            "arith.index_cast" | "arith.extsi" if !op.operand(0).ty().is_bool() => operand(0),
            "arith.addi" => operand(0).plus(&operand(1), 1),
            "arith.subi" => operand(0).plus(&operand(1), -1),
            "arith.muli" => operand(0).times(&operand(1)),
            "tensor.dim" => match op.operand(1).constant_int() {
                Some(dim) => Self::term(vec![Unknown::Dimension(address(op.operand(0)), dim)], 1),
                None => other(),
            },
            _ => other(),
        }
    }

    /// `left - right`
    pub fn difference(left: Size, right: Size) -> Self {
        Self::of(left).plus(&Self::of(right), -1)
    }

    pub fn as_constant(&self) -> Option<i64> {
        self.0
            .keys()
            .all(Vec::is_empty)
            .then(|| self.0.values().sum())
    }

    /// Whether it is surely not negative.
    pub fn is_natural(&self) -> bool {
        self.has_no_data() && self.0.values().all(|&coefficient| coefficient > 0)
    }

    /// Whether it depends on the sizes of tensors alone.
    pub fn has_no_data(&self) -> bool {
        self.0
            .keys()
            .flatten()
            .all(|unknown| matches!(unknown, Unknown::Dimension(..)))
    }

    fn term(product: Vec<Unknown>, coefficient: i64) -> Self {
        Self(
            (coefficient != 0)
                .then_some((product, coefficient))
                .into_iter()
                .collect(),
        )
    }

    /// `self + factor * other`
    fn plus(mut self, other: &Self, factor: i64) -> Self {
        for (product, coefficient) in &other.0 {
            let sum = self.0.entry(product.clone()).or_default();
            *sum = sum.wrapping_add(coefficient.wrapping_mul(factor));
        }
        self.0.retain(|_, coefficient| *coefficient != 0);
        self
    }

    fn times(&self, other: &Self) -> Self {
        let mut sum = Self::default();
        for (left, &factor) in &self.0 {
            for (right, &coefficient) in &other.0 {
                let mut product = [&left[..], right].concat();
                product.sort();
                sum = sum.plus(&Self::term(product, coefficient), factor);
            }
        }
        sum
    }
}
