//! The `local` device: the processor that the runtime itself runs on.
//!
//! It accepts any backend that names it. Such a backend's executable is a
//! `tenon_module::LocalExecutable`.

use tenon_plugin::{Device, Flag, Options, Plugin};

tenon_plugin::export!(Local);

const BACKENDS: Flag = Flag::list(
    "iree-hal-local-target-device-backends",
    "llvm-cpu",
    "The backends that compile for the local device",
);

struct Local {
    backends: Vec<String>,
}

impl Plugin for Local {
    const ID: &str = "hal_target_local";
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    fn flags() -> Vec<Flag> {
        vec![BACKENDS]
    }

    fn devices() -> Vec<Device> {
        vec![Device::new("local", "local")]
    }

    fn activate(options: &Options) -> Result<Self, String> {
        Ok(Self {
            backends: options.list(BACKENDS.name),
        })
    }

    fn device_backends(&self, _: &str) -> Vec<String> {
        self.backends.clone()
    }
}
