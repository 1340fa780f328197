//! The verifier: first each part of an op against its row of the table, then the constraints that
//! relate the parts.
//!
//! A dynamic size agrees with any other, so a constraint on it is left to run time.

/// Fails with a message unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)*) => {{
        let holds: bool = $condition;
        if !holds {
            return Err(format!($($message)*).into());
        }
    }};
}

pub(crate) mod attribute;
pub(crate) mod call;
pub(crate) mod chlo;
pub(crate) mod collective;
pub(crate) mod control;
pub(crate) mod dynamic;
pub(crate) mod elementwise;
pub(crate) mod indexing;
pub(crate) mod numeric;
pub(crate) mod product;
pub(crate) mod reduction;
pub(crate) mod shape;

mod agreement;
mod declared;
mod region;

pub(crate) use declared::{is_of, valid_bounds};

use crate::dialect::OpDef;
use tenon_mlir::{Error, Op};

pub(crate) type Check<T = ()> = Result<T, Violation>;

/// The constraint that an op breaks, with the values that clash.
pub(crate) struct Violation(pub String);

impl From<String> for Violation {
    fn from(message: String) -> Self {
        Self(message)
    }
}

impl From<Error> for Violation {
    fn from(error: Error) -> Self {
        Self(error.message)
    }
}

impl OpDef {
    pub(crate) fn check_all(&self, op: Op) -> Check {
        declared::parts(self, op)?;
        (self.check)(op)
    }
}
