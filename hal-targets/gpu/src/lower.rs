//! The pass that replaces each kernel's function with its stages.

use crate::stages::Stages;
use crate::{Gpu, schedule};
use tenon_codegen::formula::Reader;
use tenon_ir::Kernel;
use tenon_mlir::{Error, Pass, Result};

pub const PASS: Pass = Pass::new(
    "tenon-gpu-lower-kernels",
    "Lower a GPU's kernels on tensors to stages of workgroups",
    |module, _| {
        Gpu::around(module).map_or(Ok(()), |gpu| {
            Kernel::all(module)
                .into_iter()
                .try_for_each(|own| lower(own, gpu))
        })
    },
);

fn lower(kernel: Kernel, gpu: Gpu) -> Result<()> {
    let source = kernel
        .function()
        .ok_or_else(|| Error::invalid(kernel.0, "a kernel has a function of its name"))?;
    let (formula, work, scalars) = Reader::read(source, kernel.updates())?;
    let mut stages = Stages::new(source, gpu, formula, scalars);
    schedule::kernel(&mut stages, work);
    stages.record(kernel)?;
    source.erase();
    Ok(())
}
