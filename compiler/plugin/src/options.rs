//! Command-line flags as data, and their values in one session.

/// A flag of `tenon compile` and `tenon opt`.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Flag {
    /// Without dashes in front.
    pub name: &'static str,
    /// One line for `--help`.
    pub help: &'static str,
    /// What it takes.
    pub kind: FlagKind,
    /// Its value where the user gives none.
    pub default: &'static str,
    /// The values that it accepts, or none for any.
    pub choices: &'static [&'static str],
}

/// What a flag takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FlagKind {
    /// `true` or `false`. Named alone, it is true.
    Bool,
    /// One value, of which the last counts.
    Text,
    /// It repeats, or takes a comma list.
    List,
}

impl Flag {
    /// A flag that is on or off.
    pub const fn bool(name: &'static str, default: bool, help: &'static str) -> Self {
        Self {
            name,
            help,
            kind: FlagKind::Bool,
            default: if default { "true" } else { "false" },
            choices: &[],
        }
    }

    /// A flag with one value.
    pub const fn text(name: &'static str, default: &'static str, help: &'static str) -> Self {
        Self {
            name,
            help,
            kind: FlagKind::Text,
            default,
            choices: &[],
        }
    }

    /// A flag with any number of values. `default` is a comma list.
    pub const fn list(name: &'static str, default: &'static str, help: &'static str) -> Self {
        Self {
            name,
            help,
            kind: FlagKind::List,
            default,
            choices: &[],
        }
    }

    /// Makes it refuse any other value.
    pub const fn with_choices(self, choices: &'static [&'static str]) -> Self {
        Self { choices, ..self }
    }
}

/// The values of a plugin's flags, given or default. Asking for the one value of a flag that it
/// does not declare panics.
pub struct Options(pub(crate) crate::call::Call);

impl Options {
    /// The value of a [`FlagKind::Bool`].
    pub fn flag(&self, name: &str) -> bool {
        self.text(name) == "true"
    }

    /// The value of a [`FlagKind::Text`].
    pub fn text(&self, name: &str) -> String {
        self.list(name)
            .pop()
            .unwrap_or_else(|| panic!("the plugin declares no flag --{name}"))
    }

    /// The values of a [`FlagKind::List`].
    pub fn list(&self, name: &str) -> Vec<String> {
        self.0.option(name)
    }

    /// Whether the user gave the flag, rather than leaving it at its default.
    pub fn given(&self, name: &str) -> bool {
        self.0.option_given(name)
    }
}
