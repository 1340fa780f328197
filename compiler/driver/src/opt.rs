//! Running chosen passes on a source, as `mlir-opt` does.

use crate::invocation::{Invocation, Stop, without_anchor};
use crate::output::Product;
use crate::{Compiled, Error, Session, Source};
use std::ffi::CStr;
use tenon_bridge::{Expectations, on_large_stack};

/// What [`Session::optimize`] does. Start from the default, which runs no pass, and set its fields.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct OptRequest {
    /// The passes, with or without `builtin.module(...)` around them.
    pub pipeline: String,
    /// Succeed only if the diagnostics are those that the source's `expected-error` comments
    /// announce.
    pub verify_diagnostics: bool,
    /// Accept ops of unknown dialects, in generic syntax.
    pub allow_unregistered_dialects: bool,
    /// Give bytecode, and not text.
    pub emit_bytecode: bool,
}

impl Session {
    /// Runs passes on a source, and verifies it after each. If it fails as its comments expect, the
    /// output is empty.
    pub fn optimize(&self, source: &Source, request: &OptRequest) -> Result<Compiled, Error> {
        on_large_stack(|| self.run_request(source, request))
    }

    fn run_request(&self, source: &Source, request: &OptRequest) -> Result<Compiled, Error> {
        let mut invocation = Invocation::new(self, source);
        invocation.verify_each = true;
        for name in self
            .backends
            .iter()
            .flat_map(|backend| &backend.record.dialects)
        {
            invocation.context.load_upstream(name);
        }
        let pipeline = &self.with_flags(without_anchor(&request.pipeline));
        let passes = (!pipeline.trim().is_empty()).then(|| invocation.passes(pipeline));
        let passes = passes.transpose().map_err(Error::invalid)?;

        let expectations = request.verify_diagnostics.then(|| {
            let text = CStr::from_bytes_until_nul(source.terminated());
            let text = text.expect("a source ends with a zero");
            Expectations::new(&invocation.context, source.name(), text)
        });
        // Locations that are written out stay as the source gave them.
        let locate = !invocation.printing.locations && !request.emit_bytecode;
        let mut outcome = invocation
            .import(source, &self.flags.text("iree-input-type"))
            .and_then(|import| {
                invocation.parse(import.as_ref(), locate, request.allow_unregistered_dialects)
            })
            .and_then(|module| {
                if passes.is_some_and(|passes| !passes.run(&module)) {
                    return Err(Stop::EMITTED);
                }
                Ok(if request.emit_bytecode {
                    Product::Bytecode(module)
                } else {
                    Product::Text(module)
                })
            });
        if let Some(expectations) = expectations {
            let differences =
                |report| format!("the diagnostics are not the expected ones:\n{report}");
            expectations
                .check()
                .map_err(|report| Error::invalid(differences(report).trim_end()))?;
            outcome = outcome.or(Ok(Product::Nothing));
        }
        Compiled::new(&invocation, outcome)
    }

    /// Gives each pass the flags that the user gave and that it has options for. Its own options
    /// come later, and so win.
    fn with_flags(&self, pipeline: &str) -> String {
        let passes = || {
            self.flags
                .compiler
                .plugins()
                .iter()
                .flat_map(|plugin| &plugin.passes)
        };
        let with_options = |piece: &str| {
            let (name, end) =
                piece.split_at(piece.find([',', '(', ')', '{']).unwrap_or(piece.len()));
            let options = passes()
                .filter(|pass| pass.name == name.trim())
                .flat_map(|pass| &pass.options);
            let given = options.filter(|(option, _)| self.flags.given(option));
            let given: String = given
                .map(|(option, _)| format!("{option}='{}' ", self.flags.list(option).join(",")))
                .collect();
            match end {
                _ if given.is_empty() => piece.to_owned(),
                "{" => format!("{name}{{{given}"),
                _ => format!("{name}{{{given}}}{end}"),
            }
        };
        pipeline
            .split_inclusive([',', '(', ')', '{'])
            .map(with_options)
            .collect()
    }
}
