//! Symbolic index arithmetic, and which elements of its operands an op reads.
//!
//! Fusion uses it to count how often an element would be computed, and code generation to find
//! addresses. Since both reason with the same algebra, a kernel is generated the way that fusion
//! expected.

mod display;
mod division;
mod polynomial;
mod space;

pub use polynomial::{Atom, Index, Var};
pub use space::{Read, Space, extent_of, flatten, is_static, point_at, product, unflatten};
