//! What all of Tenon's commands do alike: how flags are spelled, how files are written, and how a
//! failure ends.

mod completions;
mod failure;
mod flag_file;
mod flag_text;
mod output;
mod spelling;

pub use completions::CompletionsFlags;
pub use failure::Failure;
pub use flag_file::{expand, split_flag};
pub use output::{OutputFile, check_spares_parameters};
pub use spelling::{flag_takes_value, parse};
