//! Command-line flags as data, and their values in one session.

/// A flag of `tenon compile` and `tenon opt`. Its name has no dashes in front.
#[derive(Clone, Copy, Debug)]
pub struct Flag {
    pub name: &'static str,
    pub help: &'static str,
    pub kind: FlagKind,
    pub default: &'static str,
    /// The values that it accepts, or none for any.
    pub choices: &'static [&'static str],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FlagKind {
    Bool,
    Text,
    /// It repeats, or takes a comma list.
    List,
}

impl Flag {
    pub const fn bool(name: &'static str, default: bool, help: &'static str) -> Self {
        Self { name, help, kind: FlagKind::Bool, default: if default { "true" } else { "false" }, choices: &[] }
    }

    pub const fn text(name: &'static str, default: &'static str, help: &'static str) -> Self {
        Self { name, help, kind: FlagKind::Text, default, choices: &[] }
    }

    /// `default` is a comma list.
    pub const fn list(name: &'static str, default: &'static str, help: &'static str) -> Self {
        Self { name, help, kind: FlagKind::List, default, choices: &[] }
    }

    pub const fn with_choices(self, choices: &'static [&'static str]) -> Self {
        Self { choices, ..self }
    }
}

/// The values of a plugin's flags, given or default. Asking for a flag that the plugin does not declare panics.
pub struct Options(pub(crate) crate::call::Call);

impl Options {
    pub fn flag(&self, name: &str) -> bool {
        self.text(name) == "true"
    }

    pub fn text(&self, name: &str) -> String {
        self.list(name).pop().unwrap_or_else(|| panic!("the plugin declares no flag --{name}"))
    }

    pub fn list(&self, name: &str) -> Vec<String> {
        self.0.option(name)
    }

    /// Whether the user gave the flag, rather than leaving it at its default.
    pub fn given(&self, name: &str) -> bool {
        self.0.option_given(name)
    }
}
