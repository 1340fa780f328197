//! The predicates of `arith.cmpi` and `arith.cmpf`.

use crate::{Attr, Ctx, Op};
use std::cmp::Ordering;

/// What a comparison asks of its operands.
pub trait Predicate: Copy + 'static {
    /// The op that takes it.
    const OP: &'static str;

    /// The op's attribute, with its name.
    fn attr(self, ctx: Ctx) -> (&'static str, Attr);

    /// The predicate among the attributes of such an op.
    fn among(attrs: &[(&str, Attr)]) -> Option<Self>;

    /// The predicate of `op`, if it is such a comparison.
    fn of(op: Op) -> Option<Self> {
        op.is(Self::OP)
            .then(|| Self::among(&[(NAME, op.attr(NAME)?)]))?
    }
}

const NAME: &str = "predicate";

/// The cases are in the order of `arith`'s numbers.
macro_rules! predicate {
    ($(#[$doc:meta])* $name:ident for $op:literal: $($case:ident),*) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $name { $($case),* }

        impl Predicate for $name {
            const OP: &'static str = $op;

            fn attr(self, ctx: Ctx) -> (&'static str, Attr) {
                (NAME, ctx.i64_attr(self as i64))
            }

            fn among(attrs: &[(&str, Attr)]) -> Option<Self> {
                let number = attrs.iter().find(|(name, _)| *name == NAME)?.1.as_int()?;
                [$(Self::$case),*].get(number as usize).copied()
            }
        }
    };
}

predicate! {
    /// A comparison of integers, which `S` reads as signed and `U` as unsigned.
    IntPredicate for "arith.cmpi": Eq, Ne, Slt, Sle, Sgt, Sge, Ult, Ule, Ugt, Uge
}

predicate! {
    /// A comparison of floats. Where either is a NaN, one with `O` is false and one with `U` is
    /// true.
    FloatPredicate for "arith.cmpf": False, Oeq, Ogt, Oge, Olt, Ole, One, Ord, Ueq, Ugt, Uge, Ult, Ule, Une, Uno, True
}

impl IntPredicate {
    /// Whether it orders its operands as signed numbers.
    pub fn is_signed(self) -> bool {
        matches!(self, Self::Slt | Self::Sle | Self::Sgt | Self::Sge)
    }

    /// Whether it orders its operands as unsigned numbers.
    pub fn is_unsigned(self) -> bool {
        matches!(self, Self::Ult | Self::Ule | Self::Ugt | Self::Uge)
    }

    /// Its result for operands in this order.
    pub fn holds(self, order: Ordering) -> bool {
        match self {
            Self::Eq => order.is_eq(),
            Self::Ne => order.is_ne(),
            Self::Slt | Self::Ult => order.is_lt(),
            Self::Sle | Self::Ule => order.is_le(),
            Self::Sgt | Self::Ugt => order.is_gt(),
            Self::Sge | Self::Uge => order.is_ge(),
        }
    }
}

impl FloatPredicate {
    /// Its result for operands in this order, of which there is none if either is a NaN.
    pub fn holds(self, order: Option<Ordering>) -> bool {
        let Some(order) = order else {
            return self as u8 >= Self::Ueq as u8;
        };
        match self {
            Self::False | Self::Uno => false,
            Self::True | Self::Ord => true,
            Self::Oeq | Self::Ueq => order.is_eq(),
            Self::One | Self::Une => order.is_ne(),
            Self::Olt | Self::Ult => order.is_lt(),
            Self::Ole | Self::Ule => order.is_le(),
            Self::Ogt | Self::Ugt => order.is_gt(),
            Self::Oge | Self::Uge => order.is_ge(),
        }
    }
}
