//! One source in one context: reading it, running passes on it, and gathering what MLIR reports.

use crate::diagnostic::suggestion;
use crate::plugins::{Fault, Owner};
use crate::session::DIALECTS;
use crate::{Diagnostic, Error, Session, Severity, Source};
use std::rc::Rc;
use std::sync::Arc;
use tenon_bridge::{Context, Module, PassManager, Printing, Report, Timer, emit_error};
use tenon_mlir::{ErrorKind, Loc, Op, Set};

/// MLIR's dialects whose ops the core's passes make. A context cannot load one while passes run on several threads.
const CORE_DIALECTS: [&str; 14] = [
    "affine", "arith", "cf", "complex", "func", "linalg", "llvm", "math", "memref", "quant", "scf", "tensor", "ub",
    "vector",
];

/// More errors than this mostly repeat each other.
const MAX_ERRORS: usize = 20;

/// Proof that an error has been emitted to the context, or is carried here.
pub(crate) struct Stop(Option<Error>);

impl Stop {
    pub const EMITTED: Self = Self(None);
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self(Some(error))
    }
}

impl From<tenon_mlir::Error> for Stop {
    fn from(error: tenon_mlir::Error) -> Self {
        emit_error(error.kind, error.loc, &error.message);
        Self::EMITTED
    }
}

/// A context never frees a constant, so each source gets one of its own.
pub(crate) struct Invocation<'a> {
    pub session: &'a Session,
    pub source: &'a Source,
    pub context: Rc<Context>,
    pub printing: Printing,
    pub verify_each: bool,
    timer: Option<Timer>,
}

impl<'a> Invocation<'a> {
    pub fn new(session: &'a Session, source: &'a Source) -> Self {
        let flags = &session.flags;
        let context = Context::new(!flags.flag("mlir-disable-threading"));
        for name in CORE_DIALECTS {
            context.load_upstream(name);
        }
        let defined = session.dialects().into_iter().filter(|dialect| !dialect.table.upstream);
        defined.for_each(|dialect| context.load_dialect(dialect));
        let printing = Printing {
            generic: flags.flag("mlir-print-op-generic"),
            locations: flags.flag("mlir-print-debuginfo"),
            local_scope: flags.flag("mlir-print-local-scope"),
            element_limit: flags.text("mlir-elide-elementsattrs-if-larger").parse().ok(),
        };
        let (verify_each, timer) = (flags.flag("verify-each"), flags.flag("mlir-timing").then(Timer::start));
        Self { session, source, context: Rc::new(context), printing, verify_each, timer }
    }

    /// Reads and verifies the source. `locate` adds each op's place in it to the op's location.
    pub fn parse(&self, locate: bool, allow_unknown_ops: bool) -> Result<Module, Stop> {
        self.time("parse", || {
            self.refuse_other_formats()?;
            let module = if self.source.is_bytecode() {
                self.read_bytecode()?
            } else {
                Module::parse(&self.context, self.source.name(), self.source.terminated(), locate)
                    .ok_or(Stop::EMITTED)?
            };
            if !allow_unknown_ops {
                self.refuse_unknown_ops(module.op())?;
            }
            if module.op().verify() { Ok(module) } else { Err(Stop::EMITTED) }
        })
    }

    /// The location of the source as a whole.
    pub fn whole_source(&self) -> Loc {
        Loc::file(self.context.ctx(), self.source.name(), 0, 0)
    }

    fn refuse_other_formats(&self) -> Result<(), tenon_mlir::Error> {
        let (bytes, file) = (self.source.bytes(), self.whole_source());
        if bytes.starts_with(&tenon_module::MAGIC) {
            return Err(tenon_mlir::Error::invalid(file, "this is a compiled module, and not MLIR"));
        }
        let checked = self.session.active.iter().try_for_each(|plugin| plugin.check_source(bytes));
        checked.map_err(|fault| fault.located(file).into_error(file))
    }

    /// Makes a pipeline, given without its anchor.
    pub fn passes(&self, pipeline: &str) -> Result<PassManager<'_>, String> {
        let manager = PassManager::new(&self.context, pipeline, self.timer.as_ref()).map_err(|report| {
            // MLIR shows each complaint as a diagnostic of its own, with the whole text under it.
            let complaint = report.lines().find_map(|line| Some(line.split_once("error: ")?.1));
            let complaint = complaint.or(report.lines().next()).unwrap_or_default();
            let unknown = complaint.strip_suffix("' does not refer to a registered pass or pass pipeline");
            match unknown.and_then(|name| name.strip_prefix('\'')) {
                Some(name) => {
                    let known = self.session.flags.compiler.passes().map(|pass| pass.0);
                    format!("unknown pass '{name}'{}", suggestion(name, known))
                }
                None => complaint.to_owned(),
            }
        })?;
        manager.verify_each(self.verify_each);
        let flags = &self.session.flags;
        let (before, after) = (flags.flag("mlir-print-ir-before-all"), flags.flag("mlir-print-ir-after-all"));
        if before || after {
            manager.print_ir(before, after, &self.printing);
        }
        Ok(manager)
    }

    /// Runs a pipeline. `blame` says whose fault it is if that is not one.
    pub fn run(&self, module: &Module, pipeline: &str, blame: impl FnOnce(String) -> Error) -> Result<(), Stop> {
        if pipeline.trim().is_empty() {
            return Ok(());
        }
        if self.passes(pipeline).map_err(blame)?.run(module) { Ok(()) } else { Err(Stop::EMITTED) }
    }

    /// Runs a pipeline that a plugin's hook gave.
    pub fn run_for(&self, module: &Module, pipeline: &str, owner: &Arc<Owner>, hook: &str) -> Result<(), Stop> {
        self.run(module, pipeline, |why| owner.fault(hook, why).into())
    }

    pub fn time<T>(&self, name: &str, body: impl FnOnce() -> T) -> T {
        match &self.timer {
            Some(timer) => timer.time(name, body),
            None => body(),
        }
    }

    pub fn fail(&self, fault: Fault) -> Stop {
        fault.emit(Loc::unknown(self.context.ctx()));
        Stop::EMITTED
    }

    /// Turns an outcome into a value with its warnings, or an error.
    pub fn finish<T>(&self, outcome: Result<T, Stop>) -> Result<(T, Vec<Diagnostic>), Error> {
        let mut diagnostics: Vec<Diagnostic> = Vec::new();
        let mut errors = 0;
        for report in self.context.take_reports() {
            let is_error = matches!(report.severity, Severity::Error(_));
            if is_error && errors == MAX_ERRORS {
                continue;
            }
            let diagnostic = Diagnostic::from_report(self.reword(report), self.source);
            if !diagnostics.contains(&diagnostic) {
                errors += usize::from(is_error);
                diagnostics.push(diagnostic);
            }
        }
        match outcome {
            Ok(value) if errors == 0 => return Ok((value, diagnostics)),
            Err(Stop(Some(error))) => diagnostics.extend(error.diagnostics),
            _ => {}
        }
        if diagnostics.iter().all(|diagnostic| diagnostic.kind().is_none()) {
            let message = format!("{}: a parser or a pass failed, and did not say why", self.source.name());
            diagnostics.insert(0, Diagnostic::error(ErrorKind::Invalid, message));
        }
        Err(Error { diagnostics })
    }

    /// The context allows unknown dialects for their attributes, which exports carry. Their ops are refused here.
    fn refuse_unknown_ops(&self, module: Op) -> Result<(), Stop> {
        let (mut seen, mut outcome) = (Set::default(), Ok(()));
        let visible: Vec<_> = self.session.dialects().into_iter().map(|dialect| &*dialect.name).collect();
        for op in module.nested().into_iter().filter(|op| seen.insert(op.name())) {
            let is_hidden =
                !visible.contains(&op.dialect()) && self.session.inactive(&DIALECTS, op.dialect()).is_some();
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

    pub fn unknown_op(&self, name: &str) -> String {
        let (dialect, own) = name.split_once('.').unwrap_or(("builtin", name));
        if let Some(record) = self.session.dialects().into_iter().find(|record| record.name == dialect) {
            let hint = suggestion(own, record.ops.iter().map(|op| &op.name[dialect.len() + 1..]));
            format!("unknown op '{name}'{}", hint.replacen('\'', &format!("'{dialect}."), 1))
        } else if let Some(inactive) = self.session.inactive(&DIALECTS, dialect) {
            format!("unknown op '{name}': {inactive}")
        } else if tenon_bridge::is_upstream_dialect(dialect) {
            format!("unknown op '{name}'")
        } else {
            format!("unknown op '{name}': no plugin provides the dialect '{dialect}'")
        }
    }

    /// Says what MLIR's parser says about an unknown op in the same words as for one in generic syntax.
    fn reword(&self, report: Report) -> Report {
        let quoted = report.message.split_once("custom op '").and_then(|(_, rest)| rest.split_once('\''));
        match quoted {
            Some((name, rest)) if report.message.starts_with("Dialect `") || rest.starts_with(" is unknown") => {
                Report { message: self.unknown_op(name), notes: Vec::new(), ..report }
            }
            _ => report,
        }
    }
}

/// A pipeline without the `builtin.module(...)` around it, if that is around all of it.
pub(crate) fn without_anchor(pipeline: &str) -> &str {
    let pipeline = pipeline.trim();
    let inner = ["builtin.module", "any"]
        .into_iter()
        .find_map(|anchor| pipeline.strip_prefix(anchor)?.trim_start().strip_prefix('(')?.strip_suffix(')'));
    let depths = |text: &'_ str| {
        text.bytes().try_fold(0u32, |depth, byte| match byte {
            b'(' => Some(depth + 1),
            b')' => depth.checked_sub(1),
            _ => Some(depth),
        })
    };
    inner.filter(|inner| depths(inner).is_some()).unwrap_or(pipeline)
}
