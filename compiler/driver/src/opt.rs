//! Running chosen passes on a source, as `mlir-opt` does.

use crate::invocation::{Invocation, Stop, without_anchor};
use crate::output::Product;
use crate::{Compiled, Error, Session, Source};
use std::ffi::CStr;
use tenon_bridge::Expectations;

/// What [`Session::optimize`] does.
#[derive(Clone, Debug, Default)]
pub struct OptRequest {
    /// The passes, with or without `builtin.module(...)` around them.
    pub pipeline: String,
    /// Succeed only if the diagnostics are those that the source's `expected-error` comments announce.
    pub verify_diagnostics: bool,
    pub allow_unregistered_dialects: bool,
    pub emit_bytecode: bool,
}

impl Session {
    /// Runs passes on a source, and verifies it after each. If it fails as its comments expect, the output is empty.
    pub fn optimize(&self, source: &Source, request: &OptRequest) -> Result<Compiled, Error> {
        let mut invocation = Invocation::new(self, source);
        invocation.verify_each = true;
        for name in self.backends.iter().flat_map(|backend| &backend.record.dialects) {
            invocation.context.load_upstream(name);
        }
        let pipeline = without_anchor(&request.pipeline);
        let passes = (!pipeline.trim().is_empty()).then(|| invocation.passes(pipeline));
        let passes = passes.transpose().map_err(Error::invalid)?;

        let text = CStr::from_bytes_until_nul(source.terminated()).expect("a source ends with a zero");
        let expectations =
            request.verify_diagnostics.then(|| Expectations::new(&invocation.context, source.name(), text));
        // Locations that are written out stay as the source gave them.
        let locate = !invocation.printing.locations && !request.emit_bytecode;
        let mut outcome = invocation.parse(locate, request.allow_unregistered_dialects).and_then(|module| {
            if passes.is_some_and(|passes| !passes.run(&module)) {
                return Err(Stop::EMITTED);
            }
            Ok(if request.emit_bytecode { Product::Bytecode(module) } else { Product::Text(module) })
        });
        if let Some(expectations) = expectations {
            let differences = |report| format!("the diagnostics are not the expected ones:\n{report}");
            expectations.check().map_err(|report| Error::invalid(differences(report).trim_end()))?;
            outcome = outcome.or(Ok(Product::Nothing));
        }
        Compiled::new(&invocation, outcome)
    }
}
