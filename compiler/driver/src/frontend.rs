//! Choosing the input type, and running its plugin's passes.

use crate::invocation::{Invocation, Stop};
use crate::session::{ActivePlugin, INPUT_TYPES};
use crate::{Diagnostic, Error, Severity};
use tenon_bridge::Module;

impl<'a> Invocation<'a> {
    /// Turns the module into core IR. `input_type` is a value of `--iree-input-type`.
    pub(crate) fn convert_input(&self, module: &Module, input_type: &str) -> Result<(), Stop> {
        let chosen = match input_type {
            "auto" => self.detect_input_type(module)?,
            "none" => None,
            name => Some((self.session.provider(&INPUT_TYPES, name)?, name.to_owned())),
        };
        if let Some((plugin, name)) = chosen {
            let pipeline = plugin
                .input_pipeline(&name, &self.session.settings())
                .map_err(|fault| self.fail(fault))?;
            self.run_plugin(module, &pipeline, plugin, "input_pipeline")?;
        }
        let active: Vec<_> = self
            .session
            .active
            .iter()
            .map(|plugin| plugin.info.id())
            .collect();
        self.run_own(
            module,
            &format!("tenon-lower-custom-calls{{plugins={}}}", active.join(",")),
        )
    }

    fn detect_input_type(
        &self,
        module: &Module,
    ) -> Result<Option<(&'a ActivePlugin, String)>, Stop> {
        let mut found = Vec::new();
        for plugin in &self.session.active {
            let names = plugin
                .detect_input_types(module.op())
                .map_err(|fault| self.fail(fault))?;
            found.extend(names.into_iter().map(|name| (plugin, name)));
        }
        found.sort_by(|a, b| a.1.cmp(&b.1));
        found.dedup_by(|a, b| a.1 == b.1);
        if found.len() > 1 {
            let names = found
                .iter()
                .map(|(_, name)| name.as_str())
                .collect::<Vec<_>>()
                .join(", ");
            let message = format!(
                "the module mixes several input types ({names}); choose one with --iree-input-type"
            );
            return Err(tenon_mlir::Error::invalid(module.op(), message).into());
        }
        Ok(found.pop())
    }

    /// Adds a note where a wrong `--iree-input-type` explains why the input was refused.
    pub(crate) fn suggest_input_type(&self, module: &Module, stop: Stop) -> Stop {
        let given = self.session.flags.text("iree-input-type");
        let found = self
            .session
            .active
            .iter()
            .flat_map(|plugin| plugin.detect_input_types(module.op()))
            .flatten()
            .next();
        match found.filter(|found| given != "auto" && *found != given) {
            Some(found) => {
                let message = format!(
                    "the input type is '{given}', and this looks like --iree-input-type={found}"
                );
                Error::from(Diagnostic::new(Severity::Note, message)).into()
            }
            None => stop,
        }
    }
}
