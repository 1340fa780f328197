//! Target devices and backends.

use crate::Settings;
use tenon_mlir::{Attr, Ctx, Op, Result};

/// A value of `--iree-hal-target-device`. It accepts the backends that name it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Device {
    /// Its name in that flag.
    pub name: &'static str,
    /// The kind of runtime driver that runs its modules.
    pub driver: &'static str,
}

impl Device {
    /// A device whose modules `driver` runs.
    pub const fn new(name: &'static str, driver: &'static str) -> Self {
        Self { name, driver }
    }
}

/// A value of `--iree-hal-target-backends`.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct BackendInfo {
    /// Its name in that flag.
    pub name: &'static str,
    /// The device that runs its executables.
    pub device: &'static str,
    /// Dialects of MLIR whose ops its passes make, beyond those of the core. They are loaded when
    /// it is chosen.
    pub dialects: &'static [&'static str],
}

impl BackendInfo {
    /// A backend for `device`, whose passes make only ops of the core's dialects.
    pub const fn new(name: &'static str, device: &'static str) -> Self {
        Self {
            name,
            device,
            dialects: &[],
        }
    }

    /// Names the other dialects whose ops its passes make.
    pub const fn with_dialects(self, dialects: &'static [&'static str]) -> Self {
        Self { dialects, ..self }
    }
}

/// Turns kernels into an executable.
pub trait Backend: Send {
    /// Describes the target, as from `tenon_ir::Target::attr`. The module carries it as
    /// `tenon.target` from `global-optimization` on, so the other methods and the passes should
    /// read it from there.
    ///
    /// An array of descriptions gives the module a target for each. The runtime takes the first
    /// that loads.
    fn target(&self, ctx: Ctx, settings: &Settings) -> Result<Attr, String>;

    /// The pipeline that runs on each kernel, which is a `builtin.module` of its own. Kernels are
    /// lowered in parallel.
    fn pipeline(&self, settings: &Settings) -> String;

    /// The executable, in the device's format, that holds the lowered kernels nested in `module`.
    fn serialize(&self, module: Op, settings: &Settings) -> Result<Vec<u8>>;
}
