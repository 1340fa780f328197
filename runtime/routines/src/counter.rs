//! `next_number`: a count of its own calls in this process, from which `stablehlo.rng` takes new
//! numbers in each call.

use crate::{Argument, Output};
use std::sync::atomic::{AtomicU64, Ordering};
use tenon_module::ElementType;

/// All modules share it, so that two of them do not draw the same numbers.
static CALLS: AtomicU64 = AtomicU64::new(0);

pub const NAME: &str = "next_number";

/// Gives `None` if the tensors are not those that it takes.
pub fn call(arguments: &[Argument], results: &mut [Output]) -> Option<()> {
    let (
        [],
        [
            Output {
                element: ElementType::I64,
                shape: [],
                bytes,
            },
        ],
    ) = (arguments, results)
    else {
        return None;
    };
    bytes.copy_from_slice(&CALLS.fetch_add(1, Ordering::Relaxed).to_ne_bytes());
    Some(())
}
