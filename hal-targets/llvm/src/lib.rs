//! What the backends on LLVM share: compiling kernels in the `llvm` dialect, in parallel, and
//! dumping each step.

mod machine;

pub use machine::host;

use machine::{FileKind, Machine, SharedOp};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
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
    /// Text, whose dump has this extension.
    Assembly(&'static str),
}

impl Generator<'_> {
    /// The code of each kernel of `module`, in order.
    pub fn compile(&self, module: Op, settings: &Settings) -> Result<Vec<Vec<u8>>> {
        machine::register_translations(module.ctx());
        let kernels = Kernel::all(module);
        let shared: Vec<_> = kernels
            .iter()
            .map(|kernel| (kernel.name(), SharedOp::new(kernel.0)))
            .collect();

        let next = AtomicUsize::new(0);
        let work = || {
            let machine = Machine::new(self, settings.opt_level > 0);
            let jobs = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed))
                .map_while(|at| Some((at, shared.get(at)?)));
            let compile = |(name, kernel): &(&str, SharedOp)| {
                self.kernel(
                    machine.as_ref().map_err(String::clone)?,
                    name,
                    kernel,
                    settings,
                )
            };
            jobs.map(|(at, job)| (at, compile(job))).collect()
        };
        let threads = if settings.threading {
            thread::available_parallelism().map_or(1, usize::from)
        } else {
            1
        };
        let mut objects: Vec<_> = thread::scope(|scope| {
            // The work of a thread that cannot start falls to the others.
            let start = |_| {
                thread::Builder::new()
                    .stack_size(Settings::STACK_BYTES)
                    .spawn_scoped(scope, work)
                    .ok()
            };
            let helpers: Vec<_> = (1..threads.min(kernels.len())).filter_map(start).collect();
            let done_here: Vec<_> = work();
            helpers
                .into_iter()
                .flat_map(|helper| {
                    helper
                        .join()
                        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
                })
                .chain(done_here)
                .collect()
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
            Output::Assembly(extension) => {
                let text = module.emit(FileKind::LLVMAssemblyFile)?;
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
