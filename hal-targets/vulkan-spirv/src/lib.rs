//! The `vulkan` device and its backend, `vulkan-spirv`.
//!
//! The shared GPU code generator makes the kernels. This backend replaces what Vulkan lacks or
//! computes loosely, and writes the rest as SPIR-V, op for op.
//!
//! Vulkan promises less than `docs/numerics.md` does. The backend makes up the difference in the
//! same way on every device:
//!
//! - Vulkan may fuse and reorder, and assume that there are no NaNs, infinities or signed zeros. So
//!   all arithmetic is marked `NoContraction`, and `SignedZeroInfNanPreserve` is set.
//!   That mode leaves out `Fma` and the roundings to whole numbers, so the driver forbids all fast
//!   math instead where the device has `shaderFloatControls2`.
//! - It may round towards zero, and flush subnormals. So `RoundingModeRTE` and `DenormPreserve` are
//!   set where the device has them.
//! - Its quotients, roots and remainders are inexact, so they are corrected with integers.
//! - Its `Fma` may round the product, so it is used only where either way is right. Where a
//!   program or a math function rests on an exact product, one is built from halves.
//! - Its math functions are loose, and few exist in `f64`, so none is used.
//! - Lavapipe simplifies `x + 0`, `x * 0` and `x - x` all the same, and rounds ties of `f64`
//!   towards zero. So their operands are hidden from it, as `emit/hide.rs` says, and an `f64` is
//!   rounded without the instruction.
//! - NVIDIA's driver gets some integers wrong, so those are hidden too, and no division of 64 bits is
//!   left to a device.

mod emit;
mod exact;
mod expand;
mod family;
mod long_division;

use std::collections::BTreeSet;
use tenon_gpu::GpuKernel;
use tenon_module::gpu::{EntryPoint, GpuExecutable, vulkan};
use tenon_plugin::ir::{Kernel, MatrixInstruction};
use tenon_plugin::mlir::{Attr, Ctx, Error, Op, Pass, Result};
use tenon_plugin::{Backend, BackendInfo, Device, Flag, Options, Plugin, Settings};

tenon_plugin::export!(VulkanSpirv);

const BACKEND: &str = "vulkan-spirv";
const TARGET: Flag = Flag::text(
    "iree-vulkan-target",
    "",
    "The GPU to tune for, such as rdna3 or ampere; baseline runs on the least",
);
const MATRICES: Flag = Flag::text(
    "vulkan-cooperative-matrices",
    "auto",
    "Whether to use the target's cooperative matrices; auto also keeps kernels without them",
)
.with_choices(&["auto", "always", "never"]);
/// IREE's choice of how kernels get their buffers. It concerns only a module and its runtime, and
/// changes no result.
const DISPATCH_ABI: Flag = Flag::text(
    "iree-vulkan-dispatch-abi",
    "bda",
    "For IREE's scripts: kernels always reach buffers by address",
)
.with_choices(&["descriptors", "bda", "all"]);

#[derive(Clone)]
struct VulkanSpirv {
    target: String,
    matrices: String,
}

impl Plugin for VulkanSpirv {
    const ID: &str = "hal_target_vulkan_spirv";
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    fn passes() -> Vec<Pass> {
        vec![exact::RELAX_PASS, exact::PASS, expand::PASS]
    }

    fn flags() -> Vec<Flag> {
        vec![TARGET, MATRICES, DISPATCH_ABI]
    }

    fn devices() -> Vec<Device> {
        vec![Device::new(vulkan::DEVICE, vulkan::DEVICE)]
    }

    fn backends() -> Vec<BackendInfo> {
        vec![BackendInfo::new(BACKEND, vulkan::DEVICE).with_dialects(&["gpu"])]
    }

    fn activate(options: &Options) -> Result<Self, String> {
        Ok(Self {
            target: options.text(TARGET.name),
            matrices: options.text(MATRICES.name),
        })
    }

    fn device_backends(&self, _: &str) -> Vec<String> {
        vec![BACKEND.into()]
    }

    fn backend(&self, _: &str) -> Result<Box<dyn Backend>, String> {
        Ok(Box::new(self.clone()))
    }
}

impl Backend for VulkanSpirv {
    fn target(&self, ctx: Ctx, settings: &Settings) -> Result<Attr, String> {
        family::describe(ctx, &self.target, settings.opt_level > 0, &self.matrices)
    }

    fn pipeline(&self, _: &Settings) -> String {
        [
            "tenon-guard-division",
            "tenon-emulate-narrow-floats",
            exact::RELAX_PASS.name,
            "tenon-expand-math{no-libm}",
            "tenon-expand-remainder",
            exact::PASS.name,
            expand::PASS.name,
        ]
        .join(",")
    }

    fn serialize(&self, module: Op, settings: &Settings) -> Result<Vec<u8>> {
        let (mut units, mut entry_points, mut features) = (Vec::new(), Vec::new(), BTreeSet::new());
        let instructions = MatrixInstruction::around(module)?;
        let lanes = instructions.first().map_or(0, |row| row.lanes);
        for kernel in Kernel::all(module) {
            let lowered = GpuKernel::read(kernel)?;
            let unit = emit::kernel(kernel, &lowered)?;
            dump(kernel, &unit.bytes, settings)?;
            entry_points.push(EntryPoint {
                name: kernel.name(),
                unit: units.len() as u32,
                parameters: (lowered.bindings.len() + lowered.scalars.len()) as u32,
                threads: lowered.threads as u32,
                shared_bytes: lowered.shared_bytes() as u32,
            });
            features.extend(unit.features.into_iter().map(String::from));
            let kinds = unit.matrix_kinds.iter();
            features.extend(kinds.map(|kind| format!("cooperativeMatrix:{kind}:{lanes}")));
            units.push(unit.bytes);
        }
        let (features, units) = (
            features.iter().map(String::as_str).collect(),
            units.iter().map(Vec::as_slice).collect(),
        );
        Ok(GpuExecutable {
            architecture: vulkan::ARCHITECTURE,
            features,
            units,
            entry_points,
        }
        .encode())
    }
}

fn dump(kernel: Kernel, spirv: &[u8], settings: &Settings) -> Result<()> {
    let name = kernel.name();
    let text = settings.dump(&format!("{name}.mlir"), || format!("{:?}", kernel.0));
    let dumped = text.and_then(|()| settings.dump(&format!("{name}.spv"), || spirv));
    dumped.map_err(|error| Error::invalid(kernel.0, error.to_string()))
}
