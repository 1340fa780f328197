//! The pass that replaces each kernel's function with its stages.

use crate::stages::Stages;
use crate::{Gpu, schedule};
use tenon_codegen::formula::Reader;
use tenon_ir::{Kernel, MatrixInstruction};
use tenon_mlir::{Error, Pass, Result};

pub const PASS: Pass = Pass::new(
    "tenon-gpu-lower-kernels",
    "Lower a GPU's kernels on tensors to stages of workgroups",
    |module, _| {
        let Some(gpu) = Gpu::around(module) else {
            return Ok(());
        };
        let instructions = gpu.matrix_instructions(module)?;
        Kernel::all(module)
            .into_iter()
            .try_for_each(|kernel| lower(kernel, gpu, &instructions))
    },
);

fn lower(kernel: Kernel, gpu: Gpu, instructions: &[MatrixInstruction]) -> Result<()> {
    let _span = tracing::debug_span!("lower", kernel = kernel.name()).entered();
    let source = kernel
        .function()
        .ok_or_else(|| Error::invalid(kernel.0, "a kernel has a function of its name"))?;
    let (formula, work, scalars) = Reader::read(source, kernel.updates())?;
    let mut stages = Stages::new(kernel, source, gpu, formula, scalars);
    stages.f.instructions = instructions.to_vec();
    schedule::kernel(&mut stages, work);
    stages.record()?;
    source.erase();
    Ok(())
}
