//! What melior lacks: small `Copy` handles that hash, plain views of types and attributes, and a
//! typed builder.
//!
//! melior owns things here (the context, modules, pass managers), and these handles point into what
//! it owns. A handle to an op, a value, a block or a region is good until that is erased, or until
//! the pass or hook that got it ends. Using it later is a bug and panics, as does asking it for
//! something that it does not have, such as a third operand of two. Types, attributes and locations
//! are good until their context is dropped.
//!
//! This crate holds none of the bridge, and no state that another copy needs, so every plugin may
//! link its own.

#[macro_use]
mod handle;

mod affine;
mod attribute;
mod block;
mod builder;
mod checked;
mod context;
mod control;
mod dense;
mod error;
mod fold;
mod liveness;
mod mapping;
mod op;
mod pass;
mod predicate;
mod quant;
mod scalar;
mod types;
mod value;

pub use affine::{Affine, AffineMap};
pub use attribute::Attr;
pub use block::{Block, Region};
pub use builder::{Builder, NewOp};
pub use checked::QuantizedParts;
pub use context::{Ctx, Loc};
pub use dense::Dense;
pub use error::{Error, ErrorKind, Result};
pub use handle::{collect_text, from_string_ref, string_ref};
#[doc(hidden)]
pub use liveness::{Rights, hook_on, hook_without_op};
pub use mapping::Mapping;
pub use op::Op;
pub use pass::{Pass, PassOption, PassOptions};
pub use predicate::{FloatPredicate, IntPredicate, Predicate};
pub use quant::Quantized;
pub use scalar::{IntoScalar, Scalar};
pub use types::{Dim, FloatKind, Signedness, Type, TypeKind};
pub use value::{Use, Value, types_of};

pub use melior;
pub use mlir_sys as sys;

/// A hash map for handles. Its order follows addresses, so nothing that reaches the output may
/// iterate over it.
pub type Map<K, V> = rustc_hash::FxHashMap<K, V>;
/// A hash set for handles, with the same caution as [`Map`].
pub type Set<K> = rustc_hash::FxHashSet<K>;
