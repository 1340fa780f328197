//! Compiling the kernels in parallel, each to an object of the executable.

use crate::llvm::{self, FileKind, Machine, SharedOp};
use crate::processor::Processor;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{fs, thread};
use tenon_module::LocalExecutable;
use tenon_plugin::Settings;
use tenon_plugin::ir::Kernel;
use tenon_plugin::mlir::{Error, Op, Result};

/// The kernels are already vectorised and unrolled, so only passes that tidy up pay for their time.
const PASSES: &str = "always-inline,function(early-cse,instcombine<no-verify-fixpoint>,simplifycfg,\
                      loop-mssa(loop-rotate,licm),simplifycfg)";

pub fn executable(module: Op, settings: &Settings) -> Result<Vec<u8>> {
    let processor =
        Processor::of(module).ok_or_else(|| Error::invalid(module, "its target was not described by llvm-cpu"))?;
    llvm::register_translations(module.ctx());
    let kernels = Kernel::all(module);
    let shared: Vec<_> = kernels.iter().map(|kernel| (kernel.name(), SharedOp::new(kernel.0))).collect();

    let next = AtomicUsize::new(0);
    let work = || {
        let machine = Machine::new(&processor, settings.opt_level > 0);
        let jobs =
            std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).map_while(|at| Some((at, shared.get(at)?)));
        jobs.map(|(at, (name, kernel))| {
            (
                at,
                machine.as_ref().map_err(|why| why.clone().into()).and_then(|own| compile(own, name, kernel, settings)),
            )
        })
        .collect()
    };
    let threads = if settings.threading { thread::available_parallelism().map_or(1, usize::from) } else { 1 };
    let mut objects: Vec<_> = thread::scope(|scope| {
        let helpers: Vec<_> = (1..threads.min(kernels.len())).map(|_| scope.spawn(work)).collect();
        let own: Vec<_> = work();
        helpers
            .into_iter()
            .flat_map(|helper| helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .chain(own)
            .collect()
    });
    objects.sort_by_key(|(at, _)| *at);

    let objects = objects
        .into_iter()
        .map(|(at, object)| object.map_err(|failure| failure.at(kernels[at])))
        .collect::<Result<Vec<_>>>()?;
    let executable = LocalExecutable {
        architecture: processor.architecture(),
        features: processor.enabled.iter().map(String::as_str).collect(),
        objects: objects.iter().map(Vec::as_slice).collect(),
    };
    Ok(executable.encode())
}

fn compile(machine: &Machine, name: &str, kernel: &SharedOp, settings: &Settings) -> Result<Vec<u8>, Failure> {
    let dump = |extension: &str, contents: &dyn Fn() -> Result<Vec<u8>, String>| {
        let Some(path) = settings.dump_directory.as_ref().map(|folder| folder.join(format!("{name}.{extension}")))
        else {
            return Ok(());
        };
        fs::write(&path, contents()?)
            .map_err(|error| Failure::Dump(format!("cannot write {}: {error}", path.display())))
    };
    dump("mlir", &|| Ok(kernel.text().into()))?;
    let module = machine.translate(kernel)?;
    module.run_passes(if settings.opt_level == 0 { "always-inline" } else { PASSES })?;
    dump("ll", &|| Ok(module.text().into()))?;
    dump("s", &|| module.copy().emit(FileKind::LLVMAssemblyFile))?;
    Ok(module.emit(FileKind::LLVMObjectFile)?)
}

enum Failure {
    Llvm(String),
    Dump(String),
}

impl From<String> for Failure {
    fn from(message: String) -> Self {
        Self::Llvm(message)
    }
}

impl Failure {
    fn at(self, kernel: Kernel) -> Error {
        match self {
            Self::Llvm(message) => Error::bug(kernel.0, format!("LLVM could not compile this kernel: {message}")),
            Self::Dump(message) => Error::invalid(kernel.0, message),
        }
    }
}
