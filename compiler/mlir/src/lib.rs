//! What melior lacks: small `Copy` handles that hash, plain views of types and attributes, and a typed builder.
//!
//! melior owns things here (the context, modules, pass managers), and these handles point into what it owns. As in
//! MLIR's C++, a handle is good until its op is erased or its context is dropped, so a pass keeps none after it ends.
//! Asking a handle for something that it does not have, such as a third operand of two, is a bug and panics.
//!
//! This crate holds no state and none of the bridge, so every plugin may link its own copy.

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

/// A hash map for handles. Its order follows addresses, so nothing that reaches the output may iterate over it.
pub type Map<K, V> = rustc_hash::FxHashMap<K, V>;
/// A hash set for handles, with the same caution as [`Map`].
pub type Set<K> = rustc_hash::FxHashSet<K>;
