//! Why a model is refused.

use tenon_plugin::mlir::ErrorKind;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug)]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
}

impl Error {
    /// The model breaks a rule of ONNX.
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    /// The model is valid, and Tenon cannot run it.
    pub fn unsupported(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Unsupported, message)
    }

    pub fn over_limit(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::OverLimit, message)
    }

    fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        let message = message.into();
        Self { kind, message }
    }

    /// Names the place, such as a node, in front of the cause.
    pub fn within(self, place: &str) -> Self {
        Self::new(self.kind, format!("{place}: {}", self.message))
    }
}

/// Returns [`Error::invalid`] unless a condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::error::Error::invalid(format!($($message)+)));
        }
    };
}

/// Returns [`Error::invalid`].
macro_rules! invalid {
    ($($message:tt)+) => {
        return Err($crate::error::Error::invalid(format!($($message)+)))
    };
}

/// Returns [`Error::unsupported`].
macro_rules! unsupported {
    ($($message:tt)+) => {
        return Err($crate::error::Error::unsupported(format!($($message)+)))
    };
}

pub(crate) use {ensure, invalid, unsupported};
