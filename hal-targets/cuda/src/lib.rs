//! The `cuda` device and backend: PTX for NVIDIA's GPUs, through NVVM and LLVM's NVPTX target.
//!
//! The kernels come from the shared GPU code generator, and math functions are inline arithmetic.
//! So compiling needs neither the CUDA toolkit nor its `libdevice`.

mod architecture;
mod memory;
mod nvvm;
mod ptx;
mod tensor_core;
mod workarounds;

use architecture::Architecture;
use tenon_plugin::mlir::{Attr, Ctx, Op, Pass, Result};
use tenon_plugin::{Backend, BackendInfo, Device, Flag, Options, Plugin, Settings};

tenon_plugin::export!(Cuda);

const TARGET: Flag = Flag::text(
    "iree-cuda-target",
    "sm_80",
    "The oldest GPU to run on: sm_60 to sm_121, or a name such as a100 or hopper",
);
const FEATURES: Flag = Flag::text(
    "iree-cuda-target-features",
    "+ptx78",
    "The version of PTX to write",
);

#[derive(Clone)]
struct Cuda {
    target: String,
    features: String,
}

impl Plugin for Cuda {
    const ID: &str = "hal_target_cuda";
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    fn initialize() -> Result<(), String> {
        ptx::initialize();
        Ok(())
    }

    fn passes() -> Vec<Pass> {
        vec![nvvm::PASS, nvvm::MARK_PASS]
    }

    fn flags() -> Vec<Flag> {
        vec![TARGET, FEATURES]
    }

    fn devices() -> Vec<Device> {
        vec![Device::new("cuda", "cuda")]
    }

    fn backends() -> Vec<BackendInfo> {
        vec![BackendInfo::new("cuda", "cuda").with_dialects(&["gpu", "llvm", "nvvm"])]
    }

    fn activate(options: &Options) -> Result<Self, String> {
        Ok(Self {
            target: options.text(TARGET.name),
            features: options.text(FEATURES.name),
        })
    }

    fn device_backends(&self, _: &str) -> Vec<String> {
        vec!["cuda".into()]
    }

    fn backend(&self, _: &str) -> Result<Box<dyn Backend>, String> {
        Ok(Box::new(self.clone()))
    }
}

impl Backend for Cuda {
    fn target(&self, ctx: Ctx, settings: &Settings) -> Result<Attr, String> {
        Ok(Architecture::choose(&self.target, &self.features)?
            .describe(ctx, settings.opt_level > 0))
    }

    fn pipeline(&self, _: &Settings) -> String {
        [
            "tenon-guard-division",
            "tenon-guard-zero-choices",
            "tenon-emulate-narrow-floats{native-f16=target}",
            "tenon-expand-math{no-libm}",
            "tenon-expand-remainder",
            nvvm::PASS.name,
            "convert-scf-to-cf",
            "convert-to-llvm",
            "reconcile-unrealized-casts",
            nvvm::MARK_PASS.name,
        ]
        .join(",")
    }

    fn serialize(&self, module: Op, settings: &Settings) -> Result<Vec<u8>> {
        ptx::executable(module, settings)
    }
}
