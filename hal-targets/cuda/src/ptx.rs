//! Compiling the kernels, each to a unit of PTX in the executable.

use crate::architecture::Architecture;
use crate::nvvm::{self, SHARED_BYTES};
use crate::workarounds;
use llvm_sys::target::*;
use tenon_gpu::GpuKernel;
use tenon_llvm::{Generator, Output};
use tenon_module::gpu::{EntryPoint, GpuExecutable};
use tenon_plugin::Settings;
use tenon_plugin::ir::Kernel;
use tenon_plugin::mlir::{Error, Op, Result};

/// NVIDIA's driver optimises the PTX again, so these only tidy up, knowing the range of a thread's
/// number.
const PASSES: &str = "function(nvvm-intr-range,early-cse,instcombine<no-verify-fixpoint>,simplifycfg,\
                      loop-mssa(loop-rotate,licm),simplifycfg)";

pub fn initialize() {
    // SAFETY: these take no arguments, may be called again, and run before any session starts.
    unsafe {
        LLVMInitializeNVPTXTargetInfo();
        LLVMInitializeNVPTXTarget();
        LLVMInitializeNVPTXTargetMC();
        LLVMInitializeNVPTXAsmPrinter();
    }
}

pub fn executable(module: Op, settings: &Settings) -> Result<Vec<u8>> {
    let architecture = Architecture::of(module)
        .ok_or_else(|| Error::invalid(module, "its target was not described by cuda"))?;
    let entry_points = Kernel::all(module)
        .into_iter()
        .enumerate()
        .map(|(unit, kernel)| {
            entry_point(kernel, unit)
                .ok_or_else(|| Error::invalid(kernel.0, "the kernel has not been lowered to NVVM"))
        });
    let entry_points = entry_points.collect::<Result<_>>()?;
    let (cpu, features) = (&architecture.chip(), &architecture.features());
    let passes = if settings.opt_level == 0 {
        "verify"
    } else {
        PASSES
    };
    let generator = Generator {
        triple: "nvptx64-nvidia-cuda",
        cpu,
        features,
        passes,
        output: Output::Assembly("ptx", workarounds::apply),
    };
    let units = generator.compile(module, settings)?;
    let units = units.iter().map(Vec::as_slice).collect();
    Ok(GpuExecutable {
        architecture: cpu,
        features: Vec::new(),
        units,
        entry_points,
    }
    .encode())
}

fn entry_point(kernel: Kernel, unit: usize) -> Option<EntryPoint<'static>> {
    Some(EntryPoint {
        name: kernel.name(),
        unit: unit as u32,
        parameters: nvvm::entry_point(kernel)?.blocks().first()?.args().len() as u32,
        threads: GpuKernel::threads(kernel)? as u32,
        shared_bytes: kernel.0.attr(SHARED_BYTES)?.as_int()? as u32,
    })
}
