//! A session's devices and backends, and the choice of those to compile for.
//!
//! Each `unsafe` block here calls a plugin's hook with the session or the backend that the plugin
//! gave, and with handles and strings that outlive the call.

use crate::plugins::{BackendRecord, DeviceRecord, Fault, PluginInfo};
use crate::session::{BACKENDS, DEVICES};
use crate::{Error, Session};
use std::ffi::c_void;
use std::ptr;
use tenon_mlir::sys::MlirAttribute;
use tenon_mlir::{Attr, Ctx, Op, string_ref};
use tenon_plugin::abi::TenonSettings;

pub(crate) struct ActiveDevice {
    pub record: &'static DeviceRecord,
    /// The backends that it uses when the user names none.
    defaults: Vec<String>,
}

pub(crate) struct ActiveBackend {
    pub plugin: &'static PluginInfo,
    pub record: &'static BackendRecord,
    state: *mut c_void,
}

// SAFETY: the boundary asks that a backend may move to another thread.
unsafe impl Send for ActiveBackend {}

/// A backend, and the device that runs its executables.
#[derive(Clone, Copy)]
pub(crate) struct Target<'a> {
    pub device: &'static DeviceRecord,
    pub backend: &'a ActiveBackend,
}

impl Session {
    /// The names of the active backends, sorted.
    pub fn target_backends(&self) -> Vec<&str> {
        let mut names: Vec<_> = self
            .backends
            .iter()
            .map(|backend| &*backend.record.name)
            .collect();
        names.sort_unstable();
        names
    }

    /// Asks the active plugins for all their devices, and then for all their backends.
    pub(crate) fn start_targets(&mut self) -> Result<(), Fault> {
        for plugin in &self.active {
            for record in &plugin.info.devices {
                let (hook, name) = (plugin.info.table.device_backends, string_ref(&record.name));
                // SAFETY: see the top of the file.
                let ask = |call| hook.is_none_or(|ask| unsafe { ask(plugin.state, call, name) });
                let defaults = plugin.info.owner.call("device_backends", &[], ask)?.texts();
                self.devices.push(ActiveDevice { record, defaults });
            }
        }
        for plugin in &self.active {
            for record in &plugin.info.backends {
                let (hook, name, mut state) =
                    (record.table.create, string_ref(&record.name), plugin.state);
                let create = |call| {
                    // SAFETY: see the top of the file.
                    hook.is_none_or(|create| unsafe {
                        create(plugin.state, call, name, &mut state)
                    })
                };
                plugin.info.owner.call(
                    format_args!("create of the backend '{}'", record.name),
                    &[],
                    create,
                )?;
                self.backends.push(ActiveBackend {
                    plugin: plugin.info,
                    record,
                    state,
                });
            }
        }
        Ok(())
    }

    /// The targets that the flags ask for, each once, in their order.
    pub(crate) fn choose_targets(&self) -> Result<Vec<Target<'_>>, Error> {
        let named = self.flags.list("iree-hal-target-backends");
        let named = named
            .iter()
            .map(|name| self.target(name))
            .collect::<Result<Vec<_>, _>>()?;
        let mut devices = self.flags.list("iree-hal-target-device");
        if devices.is_empty() {
            devices.extend(named.iter().map(|target| target.device.name.clone()));
        }
        if devices.is_empty() {
            let first = self
                .devices
                .first()
                .map(|device| device.record.name.clone());
            let default = self.flags.compiler.default_device.clone().or(first);
            devices.push(
                default
                    .ok_or_else(|| Error::invalid("no active plugin provides a target device"))?,
            );
        }

        let mut targets: Vec<Target> = Vec::new();
        for name in &devices {
            let device = self.device(name)?;
            let mut device_targets: Vec<_> = named
                .iter()
                .copied()
                .filter(|target| target.device.name == *name)
                .collect();
            if device_targets.is_empty() {
                device_targets = device
                    .defaults
                    .iter()
                    .map(|name| self.target(name))
                    .collect::<Result<_, _>>()?;
            }
            if device_targets.is_empty() {
                return Err(Error::invalid(format!(
                    "the device '{name}' needs a backend: pass --iree-hal-target-backends"
                )));
            }
            for target in device_targets {
                self.check_accepts(std::slice::from_ref(name), target)?;
                if !targets
                    .iter()
                    .any(|earlier| ptr::eq(earlier.backend, target.backend))
                {
                    targets.push(target);
                }
            }
        }
        named
            .into_iter()
            .try_for_each(|target| self.check_accepts(&devices, target))?;
        Ok(targets)
    }

    /// The target of the backend with this name.
    pub(crate) fn target(&self, name: &str) -> Result<Target<'_>, Error> {
        self.provider(&BACKENDS, name)?;
        let backend = self
            .backends
            .iter()
            .find(|backend| backend.record.name == name)
            .expect("it has a provider");
        Ok(Target {
            device: self.device(&backend.record.device)?.record,
            backend,
        })
    }

    fn device(&self, name: &str) -> Result<&ActiveDevice, Error> {
        self.provider(&DEVICES, name)?;
        Ok(self
            .devices
            .iter()
            .find(|device| device.record.name == name)
            .expect("it has a provider"))
    }

    fn check_accepts(&self, devices: &[String], target: Target) -> Result<(), Error> {
        if devices.contains(&target.device.name) {
            return Ok(());
        }
        let (devices, backend, backend_device) = (
            devices.join("' or '"),
            &target.backend.record.name,
            &target.device.name,
        );
        Err(Error::invalid(format!(
            "the backend '{backend}' is for the device '{backend_device}', not for '{devices}'"
        )))
    }
}

impl ActiveBackend {
    /// The description of each of its targets, the most preferred first.
    pub fn describe(&self, ctx: Ctx, settings: &TenonSettings) -> Result<Vec<Attr>, Fault> {
        let (hook, mut raw) = (self.record.table.target, MlirAttribute { ptr: ptr::null() });
        let ask = |call| {
            // SAFETY: see the top of the file.
            hook.is_some_and(|ask| unsafe { ask(self.state, call, ctx.raw(), settings, &mut raw) })
        };
        self.plugin.owner.call(self.hook("target"), &[], ask)?;
        // SAFETY: the hook has made the attribute in this context.
        let description = (!raw.ptr.is_null()).then(|| unsafe { Attr::from_raw(raw) });
        let refusal = || {
            self.plugin
                .owner
                .fault(self.hook("target"), "the description is not a dictionary")
        };
        description
            .map(|attr| attr.as_array().unwrap_or_else(|| vec![attr]))
            .filter(|all| !all.is_empty() && all.iter().all(|it| it.as_dictionary().is_some()))
            .ok_or_else(refusal)
    }

    pub fn pipeline(&self, settings: &TenonSettings) -> Result<String, Fault> {
        let ask = |call| {
            self.record
                .table
                .pipeline
                // SAFETY: see the top of the file.
                .is_none_or(|ask| unsafe { ask(self.state, call, settings) })
        };
        Ok(self
            .plugin
            .owner
            .call(self.hook("pipeline"), &[], ask)?
            .pipeline())
    }

    pub fn serialize(&self, module: Op, settings: &TenonSettings) -> Result<Vec<u8>, Fault> {
        let hook = self.record.table.serialize;
        // SAFETY: see the top of the file.
        let ask =
            |call| hook.is_some_and(|ask| unsafe { ask(self.state, call, module.raw(), settings) });
        Ok(self
            .plugin
            .owner
            .call(self.hook("serialize"), &[], ask)?
            .bytes())
    }

    pub fn stop(self) -> Result<(), Fault> {
        let destroy = |call| {
            self.record
                .table
                .destroy
                // SAFETY: see the top of the file.
                .is_none_or(|destroy| unsafe { destroy(self.state, call) })
        };
        self.plugin
            .owner
            .call(self.hook("destroy"), &[], destroy)
            .map(drop)
    }

    pub fn hook(&self, name: &str) -> String {
        format!("{name} of the backend '{}'", self.record.name)
    }
}
