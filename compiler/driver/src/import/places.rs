//! Reading an imported program, with places that mean something to the user.
//!
//! The user has never seen that program, so a line of it says nothing. The name that the importer
//! gives an op's location becomes a [label](Loc::label) in the source instead:
//!
//! ```text
//! loc("node 'y' (Add)")    becomes    loc("node 'y' (Add)"("model.onnx":0:0))
//! ```

use super::{Import, PROGRAM_NAME};
use crate::invocation::{Invocation, Stop};
use crate::{Diagnostic, Error, Severity};
use tenon_bridge::{Module, emit_error, emit_warning};
use tenon_mlir::{Loc, Op};

impl Invocation<'_> {
    /// Reads what the source was imported as, without verifying it.
    pub(crate) fn read_imported(&self, import: &Import) -> Result<Module, Stop> {
        let outcome = self.read_program(&import.program, false);
        let module = outcome.map_err(|stop| self.report_unreadable(import, stop))?;
        let file = self.whole_source();
        relocate(module.op(), file, file);
        Ok(module)
    }

    /// Moves the errors that reading gave from the imported program to the source.
    fn report_unreadable(&self, import: &Import, stop: Stop) -> Stop {
        stop.emit(self.whole_source());
        let file = self.whole_source();
        for report in self.context.take_reports() {
            let Severity::Error(kind) = report.severity else {
                emit_warning(report.loc, &report.message);
                continue;
            };
            let on_line = || match report.loc.as_file()? {
                (PROGRAM_NAME, line, _) => name_on_line(import.program.line(line)?),
                _ => None,
            };
            let place = on_line().map(|name| Loc::named(name, file));
            let place = place.or_else(|| in_source(report.loc, file));
            emit_error(kind, place.unwrap_or(file), &report.message);
        }
        let note = format!(
            "this is in what the plugin '{}' made of the source, which --dump-compilation-phases-to writes",
            import.importer
        );
        Error::from(Diagnostic::new(Severity::Note, note)).into()
    }
}

/// Places `op` and all that is in it in `file`. One that has no place takes that of the op
/// `around` it.
fn relocate(op: Op, around: Loc, file: Loc) {
    let place = in_source(op.loc(), file).unwrap_or(around);
    op.set_loc(place);
    for block in op.blocks() {
        for argument in block.args() {
            // The name of an argument's location is taken for its own, so it inherits none.
            argument.set_argument_loc(in_source(argument.loc(), file).unwrap_or(file));
        }
        for inner in block.ops() {
            relocate(inner, place, file);
        }
    }
}

/// The place in `file` for a location that the importer wrote, if it wrote one.
fn in_source(given: Loc, file: Loc) -> Option<Loc> {
    match given.first_file() {
        // A real place, such as a line of a textual format or of the Python behind it.
        Some((name, ..)) if name != PROGRAM_NAME => Some(Loc::fused(file.ctx(), &[given, file])),
        _ => Some(Loc::named(given.first_name()?, file)),
    }
}

/// The name in the last `loc("NAME")` of a line that cannot be parsed.
fn name_on_line(line: &[u8]) -> Option<&str> {
    let (_, rest) = str::from_utf8(line).ok()?.rsplit_once("loc(\"")?;
    Some(rest.split_once("\")")?.0)
}
