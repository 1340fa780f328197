//! The passes that keep every access in bounds, whatever the data.
//!
//! Code generation trusts that sizes agree, that indices are in range, and that arithmetic on sizes
//! does not wrap. `limit` sees to the last in every program. The other two passes leave alone a
//! function whose frontend vouches for it.

pub mod accesses;
pub mod agreement;
pub mod limit;

mod arithmetic;

use crate::dead_code::erase_dead_ops;
use crate::{functions, outer_ops};
use tenon_index::Space;
use tenon_ir::{Assert, IN_BOUNDS, Size};
use tenon_mlir::{Builder, Op, Result, Scalar};

/// Offers each op outside bodies to `check`, unless the frontend vouches for its function.
fn check_each_op(module: Op, check: fn(&Builder, &mut Space, Op)) -> Result<()> {
    for function in functions(module) {
        if function.ancestors().all(|op| op.attr(IN_BOUNDS).is_none()) {
            let mut space = Space::default();
            outer_ops(function)
                .into_iter()
                .for_each(|op| check(&Builder::before(op), &mut space, op));
            erase_dead_ops(function);
        }
    }
    Ok(())
}

/// Fails the call unless `condition` holds. In `message`, `{0}` is the first of `numbers`, and so
/// on.
fn require(condition: Scalar, message: &str, numbers: &[Size]) {
    let b = condition.b;
    let message = format!("in an op{}: {message}", Assert::place(b.loc()));
    let arguments = numbers
        .iter()
        .map(|number| number.scalar(b).value)
        .collect();
    Assert {
        condition: condition.value,
        message: &message,
        arguments,
    }
    .build(b);
}

/// The magnitude of an index, as an unsigned number.
fn magnitude(x: Scalar) -> Scalar {
    x.max(-x).unsigned()
}
