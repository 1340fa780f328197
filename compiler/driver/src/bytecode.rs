//! Reading bytecode, with the plugins' hooks for what their dialects have encoded in their own
//! ways.
//!
//! Each `unsafe` block here calls a hook with the `data` of its own table, and with handles that
//! outlive the call.

use crate::invocation::{Invocation, Stop};
use crate::plugins::DialectRecord;
use crate::{Diagnostic, Error, Severity, Source, limits};
use tenon_bridge::{Bytecode, Decoded, Module, emit_error};
use tenon_mlir::sys::MlirAttribute;
use tenon_mlir::{Attr, ErrorKind, Loc};
use tenon_plugin::abi::{TenonEntry, TenonReader};

impl Invocation<'_> {
    /// Reads a program and upgrades it, without verifying it.
    pub(crate) fn read_bytecode(&self, program: &Source) -> Result<Module, Stop> {
        let (file, dialects) = (self.whole_source(), self.session.dialects());
        let bytecode = Bytecode::check(program.bytes())
            .map_err(|why| tenon_mlir::Error::invalid(file, why))?;
        for text in bytecode.texts() {
            limits::text::check(text)
                .map_err(|(_, why)| tenon_mlir::Error::over_limit(file, why))?;
        }
        let find = |name: &str| {
            dialects
                .iter()
                .copied()
                .find(|dialect| dialect.name == name && !dialect.table.upstream)
        };

        let is_known = |op: &&str| {
            let dialect = op.split('.').next().unwrap_or_default();
            find(dialect).map_or_else(
                || tenon_bridge::is_upstream_dialect(dialect),
                |known| known.ops.iter().any(|defined| defined.name == *op),
            )
        };
        if let Some(op) = bytecode.ops_with_properties().find(|op| !is_known(op)) {
            return Err(tenon_mlir::Error::invalid(file, self.unknown_op(op)).into());
        }

        let decode = |name: &str, entry: &TenonEntry, reader| {
            find(name).map_or(Decoded::Upstream, |dialect| {
                dialect.decode(entry, reader, file)
            })
        };
        let Some(module) = bytecode.read(&self.context, program.name(), &decode) else {
            let (name, producer) = (self.source.name(), bytecode.producer());
            let why = format!(
                "{name} is damaged, or '{producer}' has written bytecode that this build cannot read"
            );
            return Err(Error::from(Diagnostic::new(Severity::Note, why)).into());
        };
        self.check_structure(module.op())?;
        for dialect in bytecode.dialects().iter().filter_map(|name| find(name)) {
            let Some(upgrade) = dialect.table.upgrade else {
                continue;
            };
            // SAFETY: see the top of the file.
            let upgrade = |call| unsafe { upgrade(dialect.table.data, call, module.op().raw()) };
            let hook = format_args!("the upgrade of '{}'", dialect.name);
            dialect
                .owner
                .call(hook, &[], upgrade)
                .map_err(|fault| fault.located(file).into_error(file))?;
        }
        Ok(module)
    }
}

impl DialectRecord {
    fn decode(&self, entry: &TenonEntry, reader: *mut TenonReader, file: Loc) -> Decoded {
        let Some(decode) = self.table.decode else {
            let why = format!(
                "{} cannot read the bytecode that others write of '{}'",
                self.owner, self.name
            );
            emit_error(ErrorKind::Unsupported, file, &why);
            return Decoded::Failed;
        };
        let mut value = MlirAttribute {
            ptr: std::ptr::null(),
        };
        // SAFETY: see the top of the file.
        let decode = |call| unsafe { decode(self.table.data, call, entry, reader, &mut value) };
        let hook = format_args!("the decoder of '{}'", self.name);
        match self.owner.call(hook, &[], decode) {
            Ok(_) if !value.ptr.is_null() => {
                // SAFETY: the hook has given a live attribute.
                return Decoded::Value(unsafe { Attr::from_raw(value) });
            }
            Ok(_) => self.owner.bug(hook, "it gave no value").emit(file),
            Err(fault) if fault.is_silent() => {}
            Err(fault) => fault.located(file).emit(file),
        }
        Decoded::Failed
    }
}
