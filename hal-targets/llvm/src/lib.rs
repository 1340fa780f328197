//! What the backends on LLVM share: compiling kernels in the `llvm` dialect, in parallel, and
//! dumping each step.

mod machine;
mod target_machine;

pub use machine::host;

use machine::{FileKind, Machine, SharedOp};
use std::cmp::Reverse;
use tenon_plugin::Settings;
use tenon_plugin::ir::Kernel;
use tenon_plugin::mlir::{Error, Op, Result};

/// One of LLVM's targets, which the backend has initialised, and what to run for it.
pub struct Generator<'a> {
    pub triple: &'a str,
    pub cpu: &'a str,
    pub features: &'a str,
    /// A pipeline of LLVM's passes, as its `opt` takes it.
    pub passes: &'a str,
    pub output: Output,
}

#[derive(Clone, Copy)]
pub enum Output {
    Object,
    /// Text, whose dump has this extension, after a last change to it.
    Assembly(&'static str, fn(&str) -> String),
}

impl Generator<'_> {
    /// The code of each kernel of `module`, in order.
    pub fn compile(&self, module: Op, settings: &Settings) -> Result<Vec<Vec<u8>>> {
        machine::register_translations(module.ctx());
        let kernels = Kernel::all(module);
        // A long kernel that started last would leave the other threads idle.
        let mut order: Vec<_> = (0..kernels.len()).collect();
        order.sort_by_cached_key(|&at| Reverse(kernels[at].0.nested().len()));
        let shared: Vec<_> = kernels
            .iter()
            .map(|kernel| (kernel.name(), SharedOp::new(kernel.0)))
            .collect();

        let mut objects = tenon_plugin::map_in_parallel(settings.threading, order, || {
            let (machine, shared) = (Machine::new(self, settings.opt_level > 0), &shared);
            move |at: usize| {
                let (name, kernel) = &shared[at];
                let machine = machine.as_ref().map_err(|why| why.clone().into());
                (
                    at,
                    machine.and_then(|it| self.kernel(it, name, kernel, settings)),
                )
            }
        });
        objects.sort_by_key(|(at, _)| *at);

        objects
            .into_iter()
            .map(|(at, object)| object.map_err(|failure| failure.at(kernels[at])))
            .collect()
    }

    fn kernel(
        &self,
        machine: &Machine,
        name: &str,
        kernel: &SharedOp,
        settings: &Settings,
    ) -> Result<Vec<u8>, Failure> {
        let dump = |extension: &str, contents: &dyn Fn() -> Vec<u8>| {
            settings
                .dump(&format!("{name}.{extension}"), contents)
                .map_err(|error| Failure::Dump(error.to_string()))
        };
        dump("mlir", &|| kernel.text().into())?;
        let module = machine.translate(kernel)?;
        module.run_passes(self.passes)?;
        dump("ll", &|| module.text().into())?;
        match self.output {
            Output::Object => {
                if settings.dump_directory.is_some() {
                    let text = module.copy().emit(FileKind::LLVMAssemblyFile)?;
                    dump("s", &|| text.clone())?;
                }
                Ok(module.emit(FileKind::LLVMObjectFile)?)
            }
            Output::Assembly(extension, change) => {
                let text = module.emit(FileKind::LLVMAssemblyFile)?;
                let text = change(&String::from_utf8_lossy(&text)).into_bytes();
                dump(extension, &|| text.clone())?;
                Ok(text)
            }
        }
    }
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
            Self::Llvm(message) => Error::bug(
                kernel.0,
                format!("LLVM could not compile this kernel: {message}"),
            ),
            Self::Dump(message) => Error::invalid(kernel.0, message),
        }
    }
}
