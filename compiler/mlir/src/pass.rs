//! A pass written in Rust, as data. The host registers it under its name.

use crate::{Op, Result};

/// A named transformation. It runs on whichever op its pipeline is anchored on, usually a module,
/// changes only what is inside that op, and may run on several such ops at once.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Pass {
    /// Its name in a pipeline, and its flag in `tenon opt`.
    pub name: &'static str,
    /// One line for `--help`.
    pub summary: &'static str,
    pub options: &'static [PassOption],
    pub run: fn(Op, &PassOptions) -> Result<()>,
}

impl Pass {
    /// A pass with no options.
    pub const fn new(
        name: &'static str,
        summary: &'static str,
        run: fn(Op, &PassOptions) -> Result<()>,
    ) -> Self {
        Self {
            name,
            summary,
            options: &[],
            run,
        }
    }

    /// The same pass, which takes these options.
    pub const fn with_options(self, options: &'static [PassOption]) -> Self {
        Self { options, ..self }
    }
}

/// An option of a pass, as in `name{option=value}`.
#[derive(Clone, Copy, Debug)]
pub struct PassOption {
    pub name: &'static str,
    pub help: &'static str,
    pub default: &'static str,
}

/// The value of each option of a pass, given or default.
#[derive(Clone, Debug, Default)]
pub struct PassOptions(Vec<(String, String)>);

impl PassOptions {
    /// The value of an option that the pass declares.
    pub fn get(&self, name: &str) -> &str {
        let found = self.0.iter().find(|(key, _)| key == name);
        &found
            .unwrap_or_else(|| panic!("the pass declares no option {name}"))
            .1
    }

    /// An option that is on when it is `true`, `1`, or named without a value.
    pub fn flag(&self, name: &str) -> bool {
        matches!(self.get(name), "true" | "1" | "")
    }
}

impl FromIterator<(String, String)> for PassOptions {
    fn from_iter<I: IntoIterator<Item = (String, String)>>(values: I) -> Self {
        Self(values.into_iter().collect())
    }
}
