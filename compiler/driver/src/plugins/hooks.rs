//! The plugins' passes, dialects and ops, as MLIR calls them through the bridge.
//!
//! Each `unsafe` block here calls a hook with the `data` of its own table, and with handles that
//! MLIR keeps alive.

use super::OptionValue;
use super::record::{DialectRecord, OpRecord, PassBody, PassRecord};
use crate::diagnostic::suggestion;
use tenon_bridge::{DialectHooks, OpHooks, PassHooks, emit_error};
use tenon_mlir::{ErrorKind, Loc, Op, string_ref};
use tenon_plugin::abi::{TenonParser, TenonPrinter};

impl PassHooks for PassRecord {
    fn name(&self) -> &str {
        &self.name
    }

    fn summary(&self) -> &str {
        &self.summary
    }

    fn is_pipeline(&self) -> bool {
        matches!(self.body, PassBody::Pipeline(_))
    }

    fn configure(&self, options: &str) -> Result<String, String> {
        let options = self.read_options(options)?;
        let PassBody::Pipeline(table) = &self.body else {
            return Ok(String::new());
        };
        let build = |call| {
            table
                .build
                // SAFETY: see the top of the file.
                .is_some_and(|build| unsafe { build(table.data, call) })
        };
        let answer = self.owner.call(
            format_args!("the pipeline '{}'", self.name),
            &options,
            build,
        );
        answer
            .map(|answer| answer.pipeline())
            .map_err(|fault| fault.to_string())
    }

    fn run(&self, options: &str, op: Op) -> bool {
        let (PassBody::Pass(table), Ok(options)) = (&self.body, self.read_options(options)) else {
            return false;
        };
        let loc = op.loc();
        let run = |call| {
            table
                .run
                // SAFETY: see the top of the file.
                .is_some_and(|run| unsafe { run(table.data, call, op.raw()) })
        };
        let answer = self
            .owner
            .call(format_args!("the pass '{}'", self.name), &options, run);
        answer.map_err(|fault| fault.emit(loc)).is_ok()
    }
}

impl PassRecord {
    /// Reads `a=1 b='x y' c`.
    fn read_options(&self, text: &str) -> Result<Vec<OptionValue>, String> {
        let default = |(name, value): &(String, String)| OptionValue {
            name: name.clone(),
            values: vec![value.clone()],
            given: false,
        };
        let mut options: Vec<_> = self.options.iter().map(default).collect();
        for word in split_options(text) {
            let (name, value) = word.split_once('=').unwrap_or((word, "true"));
            let Some(option) = options.iter_mut().find(|option| option.name == name) else {
                let hint = suggestion(name, self.options.iter().map(|option| &*option.0));
                return Err(format!("'{}' has no option '{name}'{hint}", self.name));
            };
            let pairs = [('"', '"'), ('\'', '\''), ('{', '}')];
            let inner = pairs
                .into_iter()
                .find_map(|(open, close)| value.strip_prefix(open)?.strip_suffix(close));
            (option.values, option.given) = (vec![inner.unwrap_or(value).into()], true);
        }
        Ok(options)
    }
}

/// Splits at the spaces that are outside quotes and braces.
fn split_options(text: &str) -> impl Iterator<Item = &str> {
    let (mut quote, mut depth) = (None, 0);
    let separates = move |c: char| {
        match (quote, c) {
            (Some(open), _) if c == open => quote = None,
            (None, '"' | '\'') => quote = Some(c),
            (None, '{') => depth += 1,
            (None, '}') => depth -= 1,
            _ => {}
        }
        c.is_whitespace() && quote.is_none() && depth == 0
    };
    text.split(separates).filter(|word| !word.is_empty())
}

impl DialectHooks for DialectRecord {
    type Op = OpRecord;

    fn name(&self) -> &str {
        &self.name
    }

    fn ops(&self) -> &[OpRecord] {
        &self.ops
    }

    fn normalize(&self, is_type: bool, text: &str, loc: Loc) -> Option<String> {
        let (hook, what) = if is_type {
            (self.table.type_, "type")
        } else {
            (self.table.attribute, "attribute")
        };
        let Some(hook) = hook else {
            emit_error(
                ErrorKind::Invalid,
                loc,
                &format!("the dialect '{}' has no {what} '{text}'", self.name),
            );
            return None;
        };
        // SAFETY: see the top of the file.
        let check =
            |call| unsafe { hook(self.table.data, call, loc.ctx().raw(), string_ref(text)) };
        let answer = self.owner.call(
            format_args!("the {what} hook of '{}'", self.name),
            &[],
            check,
        );
        answer
            .map(|answer| answer.texts().concat())
            .map_err(|fault| fault.located(loc).emit(loc))
            .ok()
    }
}

impl OpHooks for OpRecord {
    fn name(&self) -> &str {
        &self.name
    }

    fn traits(&self) -> u32 {
        self.table.traits
    }

    fn attributes(&self) -> &[String] {
        &self.attributes
    }

    fn parse(&self, parser: *mut TenonParser, loc: Loc) -> bool {
        let Some(parse) = self.table.parse else {
            let message = format!(
                "'{}' has only the generic syntax, with its name in quotes",
                self.name
            );
            emit_error(ErrorKind::Invalid, loc, &message);
            return false;
        };
        // SAFETY: see the top of the file.
        let parse = |call| unsafe { parse(self.table.data, call, parser) };
        let answer = self
            .owner
            .call(format_args!("the parser of '{}'", self.name), &[], parse);
        answer
            .map_err(|fault| (!fault.is_silent()).then(|| fault.emit(loc)))
            .is_ok()
    }

    fn print(&self, op: Op, printer: *mut TenonPrinter) {
        // SAFETY: see the top of the file; the bridge's table is static.
        let print = |call| unsafe {
            match self.table.print {
                Some(print) => return print(self.table.data, call, op.raw(), printer),
                None => ((*tenon_bridge::printer_table()).generic)(printer, op.raw()),
            }
            true
        };
        if let Err(fault) =
            self.owner
                .call(format_args!("the printer of '{}'", self.name), &[], print)
        {
            fault.emit(op.loc());
        }
    }

    fn verify(&self, op: Op) -> bool {
        let verify = |call| {
            self.table
                .verify
                // SAFETY: see the top of the file.
                .is_none_or(|verify| unsafe { verify(self.table.data, call, op.raw()) })
        };
        let answer = self
            .owner
            .call(format_args!("the verifier of '{}'", self.name), &[], verify);
        answer.map_err(|fault| fault.emit(op.loc())).is_ok()
    }
}
