//! Errors of passes, in kinds.

use crate::{Loc, Op, Value};
use std::fmt;

/// The outcome of a pass, or of a part of one.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a pass failed. The exit status follows from the kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The program breaks a rule of its language.
    Invalid,
    /// The program is valid, and Tenon or the target cannot run it.
    Unsupported,
    /// The program is over one of Tenon's limits.
    OverLimit,
    /// Tenon is at fault.
    Bug,
}

/// A failure at a place in the program. The message gives the cause and, where there is one, the
/// way out.
#[derive(Clone, Debug)]
pub struct Error {
    pub kind: ErrorKind,
    pub loc: Loc,
    pub message: String,
}

impl Error {
    /// An [`ErrorKind::Invalid`].
    pub fn invalid(at: impl Into<Loc>, message: impl Into<String>) -> Self {
        Self {
            kind: ErrorKind::Invalid,
            loc: at.into(),
            message: message.into(),
        }
    }

    /// An [`ErrorKind::Unsupported`].
    pub fn unsupported(at: impl Into<Loc>, message: impl Into<String>) -> Self {
        Self {
            kind: ErrorKind::Unsupported,
            loc: at.into(),
            message: message.into(),
        }
    }

    /// An [`ErrorKind::OverLimit`].
    pub fn over_limit(at: impl Into<Loc>, message: impl Into<String>) -> Self {
        Self {
            kind: ErrorKind::OverLimit,
            loc: at.into(),
            message: message.into(),
        }
    }

    /// An [`ErrorKind::Bug`].
    pub fn bug(at: impl Into<Loc>, message: impl Into<String>) -> Self {
        Self {
            kind: ErrorKind::Bug,
            loc: at.into(),
            message: message.into(),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl From<Op> for Loc {
    fn from(op: Op) -> Self {
        op.loc()
    }
}

impl From<Value> for Loc {
    fn from(value: Value) -> Self {
        value.loc()
    }
}
