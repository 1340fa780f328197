//! Diagnostics as values, and how they are shown.

use crate::Source;
use std::fmt;
use tenon_bridge::Report;
pub use tenon_bridge::Severity;
use tenon_mlir::{ErrorKind, Loc};

/// Starts the line about an unknown plugin, or one that cannot be activated. Scripts written for
/// IREE match it.
pub(crate) const PLUGIN_TAG: &str = "[IREE plugins error]";
/// Starts each line about a library that cannot be loaded.
pub(crate) const DYNAMIC_TAG: &str = "[IREE Dynamic Plugin ERROR]";

/// Above any sentence, and far below a constant that MLIR has printed into a message.
const MESSAGE_CHARS: usize = 1000;
/// How much of a source line is shown.
const LINE_CHARS: usize = 160;

/// A failure: at least one error, with the warnings that came before it.
#[derive(Clone, Debug)]
pub struct Error {
    /// In the order in which they arose.
    pub diagnostics: Vec<Diagnostic>,
}

/// An error, a warning, a remark or a note.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Diagnostic {
    /// Which of those it is.
    pub severity: Severity,
    /// The cause, without the place. In an imported source it starts with the part that it is
    /// about.
    pub message: String,
    /// The place in the source that was compiled.
    pub place: Option<Place>,
    /// The place that the source names for that op, usually in Python.
    pub origin: Option<Place>,
    /// What else helps to understand it.
    pub notes: Vec<Diagnostic>,
    /// Stands in place of the word "error".
    tag: Option<&'static str>,
}

/// A place in a file.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Place {
    /// As the source or a location names it.
    pub file: String,
    /// From 1, or 0 for the file as a whole.
    pub line: u32,
    /// In bytes, from 1.
    pub column: u32,
    /// The line, shortened, and the number of its characters before the column.
    pub excerpt: Option<(String, usize)>,
}

impl Error {
    /// The kind of its first error, unless another is a bug.
    pub fn kind(&self) -> ErrorKind {
        let kinds = self.diagnostics.iter().filter_map(Diagnostic::kind);
        kinds
            .min_by_key(|&kind| kind != ErrorKind::Bug)
            .unwrap_or(ErrorKind::Invalid)
    }

    pub(crate) fn bug(message: String) -> Self {
        Diagnostic::error(ErrorKind::Bug, message).into()
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Diagnostic::error(ErrorKind::Invalid, message).into()
    }
}

impl From<Diagnostic> for Error {
    fn from(diagnostic: Diagnostic) -> Self {
        Self {
            diagnostics: vec![diagnostic],
        }
    }
}

impl Diagnostic {
    /// The kind of an error.
    pub fn kind(&self) -> Option<ErrorKind> {
        if let Severity::Error(kind) = self.severity {
            Some(kind)
        } else {
            None
        }
    }

    pub(crate) fn new(severity: Severity, message: impl Into<String>) -> Self {
        Self {
            severity,
            message: message.into(),
            place: None,
            origin: None,
            notes: Vec::new(),
            tag: None,
        }
    }

    pub(crate) fn error(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self::new(Severity::Error(kind), message)
    }

    pub(crate) fn tagged(self, tag: &'static str) -> Self {
        Self {
            tag: Some(tag),
            ..self
        }
    }

    pub(crate) fn from_report(report: Report, source: &Source) -> Self {
        let mut files = Vec::new();
        collect_files(report.loc, &mut files);
        // The ops of bytecode have no place in it.
        files.extend(source.is_bytecode().then(|| (source.name(), 0, 0)));
        let place = |&(file, line, column): &(&str, u32, u32)| Place {
            file: file.into(),
            line,
            column,
            excerpt: (file == source.name())
                .then(|| excerpt(source.line(line)?, column))
                .flatten(),
        };
        let is_origin = |(file, line, _): &&(&str, u32, u32)| {
            // A file as a whole is another source.
            *file != source.name() && !file.ends_with(".mlir") && *line > 0
        };
        let is_bug = report.severity == Severity::Error(ErrorKind::Bug);
        let message = match report.loc.label() {
            Some(label) => format!("{label}: {}", report.message),
            None => report.message,
        };
        Self {
            severity: report.severity,
            message: if is_bug { message } else { shorten(message) },
            place: files
                .iter()
                .find(|(file, ..)| *file == source.name())
                .map(place),
            origin: files.iter().find(is_origin).map(place),
            notes: report
                .notes
                .into_iter()
                .map(|note| Self::from_report(note, source))
                .collect(),
            tag: None,
        }
    }
}

/// The first of `sources` that a location names.
pub(crate) fn source_of<'a>(
    loc: Loc,
    mut sources: impl Iterator<Item = &'a Source>,
) -> Option<&'a Source> {
    let mut files = Vec::new();
    collect_files(loc, &mut files);
    sources.find(|source| files.iter().any(|(file, ..)| *file == source.name()))
}

/// The files that a location names, innermost first.
fn collect_files(loc: Loc, files: &mut Vec<(&str, u32, u32)>) {
    /// A fused kernel's location names thousands of frames, and only the first few matter.
    const MAX_FRAMES: usize = 64;
    files.extend(loc.as_file());
    if files.len() < MAX_FRAMES {
        loc.parts()
            .into_iter()
            .for_each(|part| collect_files(part, files));
    }
}

fn shorten(message: String) -> String {
    let (head, tail) = (
        message.ceil_char_boundary(MESSAGE_CHARS / 2),
        message.len().saturating_sub(MESSAGE_CHARS / 2),
    );
    let tail = message.floor_char_boundary(tail);
    if head < tail {
        format!("{} ... {}", &message[..head], &message[tail..])
    } else {
        message
    }
}

/// The part of a line around a column, which counts bytes from 1.
fn excerpt(line: &[u8], column: u32) -> Option<(String, usize)> {
    let at = (column as usize).saturating_sub(1).min(line.len());
    let indent = line[..at]
        .iter()
        .take_while(|byte| byte.is_ascii_whitespace())
        .count();
    let start = if at - indent > LINE_CHARS * 3 / 4 {
        at - LINE_CHARS / 2
    } else {
        indent
    };
    let end = line.len().min(start + LINE_CHARS);
    let show = |bytes| String::from_utf8_lossy(bytes).replace(char::is_control, " ");
    let before = format!(
        "{}{}",
        if start > indent { "..." } else { "" },
        show(&line[start..at])
    );
    let text = format!(
        "{before}{}{}",
        show(&line[at..end]).trim_end(),
        if end < line.len() { "..." } else { "" }
    );
    (!text.trim().is_empty()).then(|| (text, before.chars().count()))
}

/// The end of a message about a name that is not among `known`: the nearest one, if one is near.
pub(crate) fn suggestion<'a>(given: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let distances = known
        .into_iter()
        .map(|name| (strsim::damerau_levenshtein(given, name), name));
    let near = distances
        .min()
        .filter(|(distance, _)| *distance <= (given.len() / 3).clamp(1, 3));
    near.map(|(_, name)| format!("; did you mean '{name}'?"))
        .unwrap_or_default()
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let word = self.tag.unwrap_or(match self.severity {
            Severity::Error(_) => "error",
            Severity::Warning => "warning",
            Severity::Remark => "remark",
            Severity::Note => "note",
        });
        if let Some(place) = self.place.as_ref().or(self.origin.as_ref()) {
            write!(f, "{place}: ")?;
        }
        write!(f, "{word}: {}", self.message)?;
        if let Some((text, before)) = self.place.as_ref().and_then(|place| place.excerpt.as_ref()) {
            write!(f, "\n    {text}\n    {:before$}^", "")?;
        }
        if let (Some(_), Some(origin)) = (&self.place, &self.origin) {
            write!(f, "\n{origin}: note: the op comes from here")?;
        }
        self.notes.iter().try_for_each(|note| write!(f, "\n{note}"))
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // A place in bytecode has no line.
        if self.line == 0 {
            f.write_str(&self.file)
        } else {
            write!(f, "{}:{}:{}", self.file, self.line, self.column)
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(
            &self
                .diagnostics
                .iter()
                .map(Diagnostic::to_string)
                .collect::<Vec<_>>()
                .join("\n"),
        )?;
        if self.kind() == ErrorKind::Bug {
            f.write_str("\nnote: this is a bug in Tenon, not in your program; please report it")?;
        }
        Ok(())
    }
}

impl std::error::Error for Error {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_excerpt_keeps_the_caret_on_its_character() {
        let long = format!("  {}é here {}", "x".repeat(5000), "y".repeat(5000));
        for line in ["\t  é here", long.as_str()] {
            let (text, before) =
                excerpt(line.as_bytes(), line.find("here").unwrap() as u32 + 1).unwrap();
            assert!(
                text.chars()
                    .skip(before)
                    .collect::<String>()
                    .starts_with("here")
            );
            assert!(text.len() <= LINE_CHARS + 6);
        }
    }

    #[test]
    fn a_long_message_keeps_both_ends() {
        let message = shorten(format!("start {} end", "é".repeat(100_000)));
        assert!(
            message.starts_with("start")
                && message.ends_with("end")
                && message.len() < MESSAGE_CHARS + 10
        );
    }
}
