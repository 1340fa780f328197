//! The trait that a plugin implements.

use crate::{
    Backend, BackendInfo, Device, Dialect, Flag, Hook, ImportError, ImportSource, Imported,
    Options, Settings,
};
use tenon_mlir::{Op, Pass, PassOption, PassOptions, Result};

/// A plugin. The functions without `self` run once a process, in the order below, and say what it
/// provides. A value of the type is one compiler session.
///
/// A *pipeline* is MLIR's text for a list of passes, without the anchor:
/// `inline,my-pass{n=2},func.func(cse)`.
#[allow(unused_variables)]
pub trait Plugin: Send + Sized + 'static {
    /// Its name in `--iree-plugin`.
    const ID: &'static str;
    /// What `tenon plugins` shows.
    const VERSION: &'static str;
    /// When it is active.
    const POLICY: Policy = Policy::Default;

    /// Prepares what the process needs once. An error keeps the plugin from being registered.
    fn initialize() -> Result<(), String> {
        Ok(())
    }

    /// Its passes, which any pipeline and `tenon opt` can name.
    fn passes() -> Vec<Pass> {
        Vec::new()
    }

    /// Its names for lists of passes.
    fn pipelines() -> Vec<Pipeline> {
        Vec::new()
    }

    /// Its flags, whose values [`Self::activate`] gets.
    fn flags() -> Vec<Flag> {
        Vec::new()
    }

    /// Dialects that exist even where the plugin is not active.
    fn global_dialects() -> Vec<Dialect> {
        Vec::new()
    }

    /// Dialects that exist where the plugin is active.
    fn dialects() -> Vec<Dialect> {
        Vec::new()
    }

    /// The values that it adds to `--iree-input-type`.
    fn input_types() -> Vec<&'static str> {
        Vec::new()
    }

    /// The targets of custom calls that it lowers.
    fn custom_calls() -> Vec<CustomCall> {
        Vec::new()
    }

    /// The values that it adds to `--iree-hal-target-device`.
    fn devices() -> Vec<Device> {
        Vec::new()
    }

    /// The values that it adds to `--iree-hal-target-backends`.
    fn backends() -> Vec<BackendInfo> {
        Vec::new()
    }

    /// Starts a session, with the values of [`Self::flags`].
    fn activate(options: &Options) -> Result<Self, String>;

    /// The backends that one of [`Self::devices`] uses when the user names none.
    fn device_backends(&self, device: &str) -> Vec<String> {
        Vec::new()
    }

    /// Makes one of [`Self::backends`]. Every session does, so leave slow work to the backend's own
    /// methods.
    fn backend(&self, name: &str) -> Result<Box<dyn Backend>, String> {
        Err(format!(
            "it declares the backend '{name}', and does not implement `Plugin::backend`"
        ))
    }

    /// Turns a source in a format of its own into a program, or gives `None` for any other. It sees
    /// every source, so it should know its own by the first bytes. All its errors are reported.
    fn import(&self, source: &ImportSource) -> Result<Option<Imported>, Vec<ImportError>> {
        Ok(None)
    }

    /// Sees each source that no plugin imports, before it is read. An error says what format it is,
    /// and why that cannot be read.
    fn check_source(&self, bytes: &[u8]) -> Result<(), String> {
        Ok(())
    }

    /// Those of [`Self::input_types`] that it finds in a module.
    fn detect_input_types(&self, module: Op) -> Vec<&'static str> {
        Vec::new()
    }

    /// The pipeline that turns one of [`Self::input_types`] into core IR.
    fn input_pipeline(&self, input_type: &str, settings: &Settings) -> String {
        String::new()
    }

    /// A pipeline to run on the module at `hook`.
    fn extend(&self, hook: Hook, settings: &Settings) -> Option<String> {
        None
    }
}

/// When a plugin is active.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Policy {
    /// Unless `--iree-plugin=-ID` turns it off.
    Default,
    /// Only when `--iree-plugin=ID` asks for it.
    Explicit,
}

/// A name for a list of passes. It is used as a pass is, in a pipeline or as a flag of `tenon opt`.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Pipeline {
    /// Its name in a pipeline, and its flag in `tenon opt`.
    pub name: &'static str,
    /// One line for `--help`.
    pub summary: &'static str,
    /// Its options, as in `name{option=value}`.
    pub options: &'static [PassOption],
    /// Gives the passes, as pipeline text.
    pub build: fn(&PassOptions) -> String,
}

impl Pipeline {
    /// A pipeline with no options.
    pub const fn new(
        name: &'static str,
        summary: &'static str,
        build: fn(&PassOptions) -> String,
    ) -> Self {
        Self {
            name,
            summary,
            options: &[],
            build,
        }
    }

    /// Gives it options, whose values `build` gets.
    pub const fn with_options(self, options: &'static [PassOption]) -> Self {
        Self { options, ..self }
    }
}

/// A claim to a target of custom calls.
///
/// A frontend turns a custom call that it does not know into a `tenon.custom_call` on core types,
/// which keeps the call's attributes and names its `target`. `lower` then replaces that op with
/// core IR.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct CustomCall {
    /// The name that programs call.
    pub target: &'static str,
    /// Replaces the op.
    pub lower: fn(Op) -> Result<()>,
}

impl CustomCall {
    /// Claims `target`.
    pub const fn new(target: &'static str, lower: fn(Op) -> Result<()>) -> Self {
        Self { target, lower }
    }
}
