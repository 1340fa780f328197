//! Compiling the kernels, each to an object of the executable.

use crate::processor::Processor;
use tenon_llvm::{Generator, Output};
use tenon_module::LocalExecutable;
use tenon_plugin::Settings;
use tenon_plugin::mlir::{Error, Op, Result};

/// The kernels are already vectorised and unrolled, so only passes that tidy up pay for their time.
const PASSES: &str = "always-inline,function(early-cse,instcombine<no-verify-fixpoint>,simplifycfg,\
                      loop-mssa(loop-rotate,licm),simplifycfg)";

pub fn executable(module: Op, settings: &Settings) -> Result<Vec<u8>> {
    let processor = Processor::of(module)
        .ok_or_else(|| Error::invalid(module, "its target was not described by llvm-cpu"))?;
    let Processor {
        triple,
        cpu,
        features,
        ..
    } = &processor;
    let passes = if settings.opt_level == 0 {
        "always-inline"
    } else {
        PASSES
    };
    let objects = Generator {
        triple,
        cpu,
        features,
        passes,
        output: Output::Object,
    }
    .compile(module, settings)?;
    let executable = LocalExecutable {
        architecture: processor.architecture(),
        features: processor.enabled.iter().map(String::as_str).collect(),
        objects: objects.iter().map(Vec::as_slice).collect(),
    };
    Ok(executable.encode())
}
