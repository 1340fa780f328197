//! Target devices and backends.

use crate::Settings;
use tenon_mlir::{Attr, Ctx, Op, Result};

/// A value of `--iree-hal-target-device`. It accepts the backends that name it.
#[derive(Clone, Copy, Debug)]
pub struct Device {
    pub name: &'static str,
    /// The kind of runtime driver that runs its modules.
    pub driver: &'static str,
}

/// A value of `--iree-hal-target-backends`.
#[derive(Clone, Copy, Debug)]
pub struct BackendInfo {
    pub name: &'static str,
    /// The device that runs its executables.
    pub device: &'static str,
    /// Dialects of MLIR whose ops its passes make, beyond those of the core. They are loaded when it is chosen.
    pub dialects: &'static [&'static str],
}

/// Turns kernels into an executable.
pub trait Backend: Send {
    /// Describes the target, as from `tenon_ir::Target::attr`. The module carries it as `tenon.target` from
    /// `global-optimization` on, so the other methods and the passes should read it from there.
    fn target(&self, ctx: Ctx, settings: &Settings) -> Result<Attr, String>;

    /// The pipeline that runs on each kernel, which is a `builtin.module` of its own. Kernels are lowered in parallel.
    fn pipeline(&self, settings: &Settings) -> String;

    /// The executable, in the device's format, that holds the lowered kernels nested in `module`.
    fn serialize(&self, module: Op, settings: &Settings) -> Result<Vec<u8>>;
}
