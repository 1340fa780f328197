//! A session: the values of the flags, and the plugins that they activate.
//!
//! Each `unsafe` block here calls a plugin's hook with the `data` or the session that the plugin
//! gave, and with handles and strings that outlive the call.

use crate::diagnostic::{PLUGIN_TAG, suggestion};
use crate::plugins::{Answer, DialectRecord, Fault, OptionValue, PluginInfo};
use crate::targets::{ActiveBackend, ActiveDevice};
use crate::{Compiler, Diagnostic, Error, Flags, Policy, Source};
use std::ffi::c_void;
use tenon_mlir::sys::MlirStringRef;
use tenon_mlir::{ErrorKind, Op, string_ref};
use tenon_plugin::abi::{self, TenonSettings, TenonSource};
use tenon_plugin::{Hook, Phase};

/// One set of flags, with the plugins that are active under them. It may move to another thread.
pub struct Session {
    pub(crate) flags: Flags,
    pub(crate) backends: Vec<ActiveBackend>,
    pub(crate) devices: Vec<ActiveDevice>,
    pub(crate) active: Vec<ActivePlugin>,
}

pub(crate) struct ActivePlugin {
    pub info: &'static PluginInfo,
    pub state: *mut c_void,
}

// SAFETY: the boundary asks that a plugin's session may move to another thread.
unsafe impl Send for ActivePlugin {}

/// A kind of name that exists only where its plugin is active.
pub(crate) struct Names(&'static str, fn(&PluginInfo) -> Vec<&str>);

pub(crate) const DIALECTS: Names = Names("dialect", PluginInfo::dialects);
pub(crate) const INPUT_TYPES: Names = Names("input type", PluginInfo::input_types);
pub(crate) const CUSTOM_CALLS: Names = Names("custom call target", PluginInfo::custom_calls);
pub(crate) const DEVICES: Names = Names("target device", PluginInfo::devices);
pub(crate) const BACKENDS: Names = Names("target backend", PluginInfo::backends);

impl Flags {
    /// The lines of `--iree-print-plugin-info`, or none without that flag.
    pub fn plugin_info(&self) -> Vec<String> {
        let mut lines = vec![format!("Available plugins: {}", available(self.compiler))];
        choose(self, &mut lines).ok();
        lines.retain(|_| self.flag("iree-print-plugin-info"));
        lines
            .into_iter()
            .map(|line| format!("[IREE plugins]: {line}"))
            .collect()
    }
}

fn available(compiler: &Compiler) -> String {
    let mut ids: Vec<_> = compiler
        .plugins()
        .iter()
        .map(|plugin| plugin.id())
        .collect();
    ids.sort_unstable();
    ids.join(", ")
}

/// The plugins to activate: the defaults by id, then the others as they were asked for.
fn choose(flags: &Flags, log: &mut Vec<String>) -> Result<Vec<&'static PluginInfo>, Error> {
    let (plugins, requests) = (flags.compiler.plugins(), flags.list("iree-plugin"));
    let find = |id: &str| {
        plugins.iter().copied().find(|plugin| plugin.id() == id).ok_or_else(|| {
            let hint = suggestion(id, plugins.iter().map(|plugin| plugin.id()));
            let available = available(flags.compiler);
            plugin_error(format!(
                "could not activate the plugin '{id}', which is not registered (available plugins: {available}){hint}"
            ))
        })
    };
    let is_off = |id: &str| {
        requests
            .iter()
            .any(|request| request.strip_prefix('-') == Some(id))
    };

    let mut defaults: Vec<_> = plugins
        .iter()
        .copied()
        .filter(|plugin| plugin.policy() == Policy::Default)
        .collect();
    defaults.sort_by_key(|plugin| plugin.id());
    let mut chosen = Vec::new();
    for plugin in defaults {
        if is_off(plugin.id()) {
            log.push(format!("Skipping disabled default '{}'", plugin.id()));
        } else {
            log.push(format!("Initializing default '{}'", plugin.id()));
            chosen.push(plugin);
        }
    }
    for request in &requests {
        let plugin = find(request.strip_prefix('-').unwrap_or(request))?;
        if !is_off(plugin.id()) && !chosen.iter().any(|earlier| earlier.id() == plugin.id()) {
            log.push(format!("Initializing plugin '{}'", plugin.id()));
            chosen.push(plugin);
        }
    }
    Ok(chosen)
}

pub(crate) fn plugin_error(message: String) -> Error {
    Diagnostic::error(ErrorKind::Invalid, message)
        .tagged(PLUGIN_TAG)
        .into()
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        fault.diagnostic().into()
    }
}

impl Session {
    pub(crate) fn start(flags: Flags) -> Result<Self, Error> {
        let chosen = choose(&flags, &mut Vec::new())?;
        let dialects = dialects(flags.compiler, &chosen)
            .into_iter()
            .filter(|dialect| !dialect.table.upstream);
        check_unique(
            DIALECTS.0,
            dialects.map(|dialect| (&*dialect.name, dialect.owner.to_string())),
        )?;
        for Names(what, names) in [INPUT_TYPES, CUSTOM_CALLS, DEVICES, BACKENDS] {
            let owned = |plugin: &&'static PluginInfo| {
                names(plugin)
                    .into_iter()
                    .zip(std::iter::repeat(plugin.owner.to_string()))
            };
            check_unique(what, chosen.iter().flat_map(owned))?;
        }

        let mut session = Self {
            flags,
            backends: Vec::new(),
            devices: Vec::new(),
            active: Vec::new(),
        };
        for info in chosen {
            let plugin = ActivePlugin::start(info, &session.flags);
            session
                .active
                .push(plugin.map_err(|fault| fault.diagnostic().tagged(PLUGIN_TAG))?);
        }
        session.start_targets()?;
        Ok(session)
    }

    /// The dialects that exist in this session, beyond MLIR's own.
    pub(crate) fn dialects(&self) -> Vec<&'static DialectRecord> {
        dialects(
            self.flags.compiler,
            &self
                .active
                .iter()
                .map(|plugin| plugin.info)
                .collect::<Vec<_>>(),
        )
    }

    pub(crate) fn settings(&self) -> TenonSettings {
        let folder = self.flags.path("iree-hal-dump-executable-files-to");
        TenonSettings {
            size: size_of::<TenonSettings>(),
            opt_level: self.flags.text("iree-opt-level")[1..]
                .parse()
                .expect("the flag has only such choices"),
            threading: !self.flags.flag("mlir-disable-threading"),
            dump_directory: bytes_ref(
                folder.map_or(b"", |folder| folder.as_os_str().as_encoded_bytes()),
            ),
        }
    }

    /// The active plugin that has this name.
    pub(crate) fn provider(&self, kind: &Names, name: &str) -> Result<&ActivePlugin, Error> {
        let found = self
            .active
            .iter()
            .find(|plugin| kind.1(plugin.info).contains(&name));
        found.ok_or_else(|| {
            Error::invalid(
                self.inactive(kind, name)
                    .unwrap_or_else(|| self.unknown(kind, name)),
            )
        })
    }

    /// The message for a name that only a plugin which is not active has.
    pub(crate) fn inactive(&self, Names(what, names): &Names, name: &str) -> Option<String> {
        if self
            .active
            .iter()
            .any(|plugin| names(plugin.info).contains(&name))
        {
            return None;
        }
        let id = self
            .flags
            .compiler
            .plugins()
            .iter()
            .find(|plugin| names(plugin).contains(&name))?
            .id();
        let off = self.flags.list("iree-plugin").contains(&format!("-{id}"));
        let remedy = if off {
            format!("remove --iree-plugin=-{id}")
        } else {
            format!("pass --iree-plugin={id}")
        };
        Some(format!(
            "the {what} '{name}' belongs to the plugin '{id}', which is not active: {remedy}"
        ))
    }

    fn unknown(&self, Names(what, names): &Names, name: &str) -> String {
        let mut known: Vec<_> = self
            .active
            .iter()
            .flat_map(|plugin| names(plugin.info))
            .collect();
        known.sort_unstable();
        if *what == INPUT_TYPES.0 {
            known.splice(0..0, ["auto", "none"]);
        }
        let list = if known.is_empty() {
            "no active plugin has one".into()
        } else {
            format!("known: {}", known.join(", "))
        };
        format!(
            "unknown {what} '{name}' ({list}){}",
            suggestion(name, known)
        )
    }

    /// The plugins' pipelines for a hook, each with its plugin.
    pub(crate) fn extensions(&self, hook: Hook) -> Result<Vec<(&ActivePlugin, String)>, Fault> {
        let (position, phase) = match hook {
            Hook::Before(phase) => (abi::TENON_HOOK_BEFORE, phase),
            Hook::Preprocessing => (abi::TENON_HOOK_WITHIN, Phase::Preprocessing),
            Hook::After(phase) => (abi::TENON_HOOK_AFTER, phase),
            _ => unreachable!("the pipeline has no other place"),
        };
        let (settings, phase) = (self.settings(), string_ref(phase.name()));
        let mut pipelines = Vec::new();
        for plugin in &self.active {
            let Some(extend) = plugin.info.table.extend_pipeline else {
                continue;
            };
            // SAFETY: see the top of the file.
            let extend = |call| unsafe { extend(plugin.state, call, position, phase, &settings) };
            pipelines.push((
                plugin,
                plugin
                    .info
                    .owner
                    .call("extend_pipeline", &[], extend)?
                    .pipeline(),
            ));
        }
        pipelines.retain(|(_, pipeline)| !pipeline.is_empty());
        Ok(pipelines)
    }
}

fn dialects(compiler: &Compiler, active: &[&'static PluginInfo]) -> Vec<&'static DialectRecord> {
    let global = compiler
        .plugins
        .iter()
        .flat_map(|plugin| &plugin.global_dialects);
    global
        .chain(active.iter().flat_map(|plugin| &plugin.dialects))
        .collect()
}

fn bytes_ref(bytes: &[u8]) -> MlirStringRef {
    MlirStringRef {
        data: bytes.as_ptr().cast(),
        length: bytes.len(),
    }
}

fn check_unique<'a>(
    what: &str,
    names: impl Iterator<Item = (&'a str, String)>,
) -> Result<(), Error> {
    let mut seen = std::collections::HashMap::new();
    for (name, owner) in names {
        if let Some(first) = seen.insert(name, owner.clone()) {
            return Err(plugin_error(format!(
                "both {first} and {owner} provide the {what} '{name}'"
            )));
        }
    }
    Ok(())
}

impl ActivePlugin {
    fn start(info: &'static PluginInfo, flags: &Flags) -> Result<Self, Fault> {
        let value = |name: &String| OptionValue {
            name: name.clone(),
            values: flags.list(name),
            given: flags.given(name),
        };
        let options: Vec<_> = info.flags.iter().map(|flag| value(&flag.name)).collect();
        let (table, mut state) = (info.table, info.table.data);
        let activate = |call| {
            table
                .activate
                // SAFETY: see the top of the file.
                .is_none_or(|activate| unsafe { activate(table.data, call, &mut state) })
        };
        info.owner.call("activate", &options, activate)?;
        Ok(Self { info, state })
    }

    /// The answer has no reply if the plugin does not take the source.
    pub fn import_source(&self, source: &Source, is_requested: bool) -> Result<Answer, Fault> {
        let Some(import) = self.info.table.import_source else {
            return Ok(Answer::default());
        };
        let path = source.path().map(|path| path.as_os_str());
        let source = TenonSource {
            size: size_of::<TenonSource>(),
            bytes: bytes_ref(source.contents().bytes()),
            path: bytes_ref(path.unwrap_or_default().as_encoded_bytes()),
            is_requested,
        };
        // SAFETY: see the top of the file.
        let import = |call| unsafe { import(self.state, call, &source) };
        self.info.owner.call("import", &[], import)
    }

    pub fn check_source(&self, bytes: &[u8]) -> Result<(), Fault> {
        let Some(check) = self.info.table.check_source else {
            return Ok(());
        };
        // SAFETY: see the top of the file.
        self.info
            .owner
            .call("check_source", &[], |call| unsafe {
                check(self.state, call, bytes_ref(bytes))
            })
            .map(drop)
    }

    pub fn detect_input_types(&self, module: Op) -> Result<Vec<String>, Fault> {
        let (owner, hook) = (&self.info.owner, self.info.table.detect_input_types);
        // SAFETY: see the top of the file.
        let detect =
            |call| hook.is_none_or(|detect| unsafe { detect(self.state, call, module.raw()) });
        let found = owner.call("detect_input_types", &[], detect)?.texts();
        match found
            .iter()
            .find(|name| !self.info.input_types.contains(name))
        {
            Some(name) => Err(owner.fault(
                "detect_input_types",
                format!("it does not declare the input type '{name}'"),
            )),
            None => Ok(found),
        }
    }

    pub fn input_pipeline(&self, name: &str, settings: &TenonSettings) -> Result<String, Fault> {
        let hook = self.info.table.input_pipeline;
        let build = |call| {
            // SAFETY: see the top of the file.
            hook.is_none_or(|build| unsafe { build(self.state, call, string_ref(name), settings) })
        };
        Ok(self
            .info
            .owner
            .call("input_pipeline", &[], build)?
            .pipeline())
    }

    fn stop(self) -> Result<(), Fault> {
        let Some(deactivate) = self.info.table.deactivate else {
            return Ok(());
        };
        // SAFETY: see the top of the file.
        self.info
            .owner
            .call("deactivate", &[], |call| unsafe {
                deactivate(self.state, call)
            })
            .map(drop)
    }
}

impl Session {
    /// Ends the session. Dropping it does too, but cannot report a plugin that fails to end.
    pub fn close(mut self) -> Result<(), Error> {
        self.stop()
    }

    fn stop(&mut self) -> Result<(), Error> {
        let backends = self.backends.drain(..).rev().map(ActiveBackend::stop);
        let outcomes = backends.chain(self.active.drain(..).rev().map(ActivePlugin::stop));
        let diagnostics: Vec<_> = outcomes
            .filter_map(Result::err)
            .map(|fault| fault.diagnostic())
            .collect();
        if diagnostics.is_empty() {
            Ok(())
        } else {
            Err(Error { diagnostics })
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.stop().ok();
    }
}
