//! From a source to a verified module, and the words for what is wrong with one.

use crate::diagnostic::suggestion;
use crate::import::Import;
use crate::invocation::{Invocation, Stop};
use crate::plugins::DialectRecord;
use crate::session::DIALECTS;
use crate::{Diagnostic, Severity, Source, limits};
use tenon_bridge::{Module, Report, emit_error};
use tenon_mlir::{Attr, ErrorKind, Loc, Op, Set};

/// What printers and people write in place of a constant's elements.
const ELISIONS: [&str; 5] = [
    "dense_resource<__elided__>",
    "\"0xDEADBEEF\">",
    "...>",
    "...]",
    "...\">",
];
/// MLIR's words for a `dense<"0x...">` that has lost digits.
const CUT_SHORT: [&str; 2] = [
    "elements hex data size is invalid",
    "expected string containing hex digits",
];
/// The way out, for a constant that is not all there.
pub(crate) const EXPORT_AGAIN: &str = "export the model again with its constants";

impl Invocation<'_> {
    /// Reads and verifies the source, or what it was imported as. `locate` adds each op's place in
    /// a text to the op's location.
    pub(crate) fn parse(
        &self,
        import: Option<&Import>,
        locate: bool,
        allow_unknown_ops: bool,
    ) -> Result<Module, Stop> {
        self.time("parse", || {
            let module = match import {
                Some(import) => self.read_imported(import)?,
                None => self.read_program(self.source, locate)?,
            };
            if !allow_unknown_ops {
                self.refuse_unknown_ops(module.op())?;
            }
            if module.op().verify() {
                Ok(module)
            } else {
                Err(Stop::EMITTED)
            }
        })
    }

    /// Reads text or bytecode, without verifying it.
    pub(crate) fn read_program(&self, program: &Source, locate: bool) -> Result<Module, Stop> {
        let contents = program.contents();
        let check_unchanged = || {
            let changed = |why| tenon_mlir::Error::invalid(self.whole_source(), why);
            contents.check_unchanged().map_err(changed)
        };
        check_unchanged()?;
        let module = contents.read_releasing(|| {
            self.refuse_other_formats(program)?;
            if program.is_bytecode() {
                self.read_bytecode(program)
            } else {
                self.read_text(program, locate)
            }
        });
        check_unchanged()?;
        module
    }

    fn read_text(&self, program: &Source, locate: bool) -> Result<Module, Stop> {
        let (name, text) = (program.name(), program.bytes());
        limits::text::check(text).map_err(|(offset, why)| {
            let lines = text[..offset].split(|&byte| byte == b'\n');
            let (line, column) =
                lines.fold((0, 0), |(line, _), text| (line + 1, text.len() as u32 + 1));
            tenon_mlir::Error::over_limit(Loc::file(self.context.ctx(), name, line, column), why)
        })?;
        let module = Module::parse(&self.context, name, program.terminated(), locate)
            .ok_or(Stop::EMITTED)?;
        self.check_structure(module.op())?;
        Ok(module)
    }

    /// Checks the limits on a module as it was read, and lets dialects check the tensor types that
    /// they annotate.
    pub(crate) fn check_structure(&self, module: Op) -> Result<(), tenon_mlir::Error> {
        let dialects = self.session.dialects();
        for (tensor, op) in limits::structure::check(module, self.whole_source())? {
            let name = tensor
                .encoding()
                .and_then(Attr::as_opaque)
                .map(|(name, _)| name);
            let is_owner =
                |dialect: &&&DialectRecord| Some(&*dialect.name) == name && !dialect.table.upstream;
            let Some(dialect) = dialects.iter().find(is_owner) else {
                continue;
            };
            let Some(check) = dialect.table.check_tensor else {
                continue;
            };
            // SAFETY: the hook gets the `data` of its own table, and a type that outlives the call.
            let check = |call| unsafe { check(dialect.table.data, call, tensor.raw()) };
            let hook = format_args!("the check of tensors of '{}'", dialect.name);
            dialect
                .owner
                .call(hook, &[], check)
                .map_err(|fault| fault.located(op.loc()).into_error(op.loc()))?;
        }
        Ok(())
    }

    fn refuse_other_formats(&self, program: &Source) -> Result<(), tenon_mlir::Error> {
        let (bytes, file) = (program.bytes(), self.whole_source());
        if bytes.starts_with(&tenon_module::MAGIC) {
            return Err(tenon_mlir::Error::invalid(
                file,
                "this is a compiled module, and not MLIR",
            ));
        }
        let checked = self
            .session
            .active
            .iter()
            .try_for_each(|plugin| plugin.check_source(bytes));
        checked.map_err(|fault| fault.located(file).into_error(file))
    }

    /// The context allows unknown dialects for their attributes, which exports carry. Their ops are
    /// refused here.
    fn refuse_unknown_ops(&self, module: Op) -> Result<(), Stop> {
        let (mut seen, mut outcome) = (Set::default(), Ok(()));
        let visible: Vec<_> = self
            .session
            .dialects()
            .into_iter()
            .map(|dialect| &*dialect.name)
            .collect();
        for op in module
            .nested()
            .into_iter()
            .filter(|op| seen.insert(op.name()))
        {
            let is_hidden = !visible.contains(&op.dialect())
                && self.session.inactive(&DIALECTS, op.dialect()).is_some();
            if is_hidden || !tenon_bridge::is_registered(op) {
                emit_error(ErrorKind::Invalid, op.loc(), &self.unknown_op(op.name()));
                outcome = Err(Stop::EMITTED);
                if is_hidden {
                    break;
                }
            }
        }
        outcome
    }

    pub(crate) fn unknown_op(&self, name: &str) -> String {
        let (dialect, mnemonic) = name.split_once('.').unwrap_or(("builtin", name));
        if let Some(record) = self
            .session
            .dialects()
            .into_iter()
            .find(|record| record.name == dialect)
        {
            let hint = suggestion(
                mnemonic,
                record.ops.iter().map(|op| &op.name[dialect.len() + 1..]),
            );
            format!(
                "unknown op '{name}'{}",
                hint.replacen('\'', &format!("'{dialect}."), 1)
            )
        } else if let Some(inactive) = self.session.inactive(&DIALECTS, dialect) {
            format!("unknown op '{name}': {inactive}")
        } else if tenon_bridge::is_upstream_dialect(dialect) {
            format!("unknown op '{name}'")
        } else {
            format!("unknown op '{name}': no plugin provides the dialect '{dialect}'")
        }
    }

    /// Says what MLIR's parser says about an unknown op in the same words as for one in generic
    /// syntax.
    pub(crate) fn reword(&self, report: Report) -> Report {
        let quoted = report
            .message
            .split_once("custom op '")
            .and_then(|(_, rest)| rest.split_once('\''));
        match quoted {
            Some((name, rest))
                if report.message.starts_with("Dialect `") || rest.starts_with(" is unknown") =>
            {
                Report {
                    message: self.unknown_op(name),
                    notes: Vec::new(),
                    ..report
                }
            }
            _ => report,
        }
    }

    /// Adds the likely cause to an error on a line whose constant was left out, which any parser or
    /// verifier may trip on.
    pub(crate) fn blame_elision(mut diagnostic: Diagnostic, source: &Source) -> Diagnostic {
        let says = |words: &str| diagnostic.message.contains(words);
        let is_elided = || {
            let line = diagnostic
                .place
                .as_ref()
                .and_then(|place| source.line(place.line));
            let line = String::from_utf8_lossy(line.unwrap_or_default());
            ELISIONS.iter().any(|mark| line.contains(mark)) || CUT_SHORT.into_iter().any(says)
        };
        if diagnostic.kind() == Some(ErrorKind::Invalid) && !says(EXPORT_AGAIN) && is_elided() {
            let cause = format!("a constant here looks elided or cut short; {EXPORT_AGAIN}");
            diagnostic
                .notes
                .push(Diagnostic::new(Severity::Note, cause));
        }
        diagnostic
    }
}
