//! The dialects in bytecode: portable artifacts, which are in the versioned dialect `vhlo`, and
//! modules that StableHLO's own implementation wrote as they were.
//!
//! An attribute or a type starts with a code. Each is read straight into the form that its text
//! would give.

mod direct;
mod records;
mod sdy;
mod upgrade;
mod vhlo;
mod vhlo_ops;

pub(crate) use direct::{Chlo, StableHlo};
pub(crate) use sdy::Sdy;
pub(crate) use vhlo::Vhlo;
pub use vhlo::{NEWEST_VERSION, OLDEST_VERSION};
pub(crate) use vhlo_ops::VHLO_OPS;

use tenon_plugin::{ReadError, ReadResult};

/// The case with this number.
fn case(cases: &[&'static str], number: u64) -> ReadResult<&'static str> {
    let found = usize::try_from(number)
        .ok()
        .and_then(|number| cases.get(number));
    found.copied().ok_or_else(|| {
        format!(
            "an enumeration of {} has no case {number}",
            cases.join(", ")
        )
        .into()
    })
}

fn unknown(what: &str, code: u64) -> ReadError {
    format!("there is no {what} with the code {code}").into()
}
