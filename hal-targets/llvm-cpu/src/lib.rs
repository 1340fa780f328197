//! The `llvm-cpu` backend: kernels for the `local` device, through LLVM.
//!
//! Vectors, tiles and unrolling come from the shared code generator, which this backend steers with
//! its description of the processor. LLVM is left with cleaning up, choosing instructions and
//! allocating registers.

mod barrier;
mod entry_point;
mod features;
mod instructions;
mod interrupt;
mod invariants;
mod llvm;
mod lockstep;
mod masks;
mod objects;
mod outline;
mod processor;
mod quotients;
mod scaling;

use processor::Processor;
use tenon_plugin::mlir::{Attr, Ctx, Op, Pass, Result};
use tenon_plugin::{Backend, BackendInfo, Dialect, Flag, Options, Plugin, Settings};

tenon_plugin::export!(LlvmCpu);

const CPU: Flag = Flag::list(
    "iree-llvmcpu-target-cpu",
    "host",
    "The processor to compile for: host, generic, or LLVM's name; of several, the best that fits runs",
);
const FEATURES: Flag = Flag::list(
    "iree-llvmcpu-target-cpu-features",
    "",
    "Features to add or remove, as in +avx2,-fma; or host",
);
const TRIPLE: Flag = Flag::text(
    "iree-llvmcpu-target-triple",
    "",
    "The architecture to compile for, if not this machine's",
);

/// The plugin and its backend, whose default compiles for this machine. A backend for a processor
/// with instructions of its own can wrap it. That use may change from one release to the next.
#[derive(Clone, Default)]
pub struct LlvmCpu {
    /// None stands for the default.
    cpus: Vec<String>,
    features: Vec<String>,
    triple: String,
}

impl Plugin for LlvmCpu {
    const ID: &str = "hal_target_llvm_cpu";
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    fn initialize() -> Result<(), String> {
        llvm::initialize();
        Ok(())
    }

    fn dialects() -> Vec<Dialect> {
        vec![instructions::dialect()]
    }

    fn passes() -> Vec<Pass> {
        vec![
            entry_point::PASS,
            instructions::PASS,
            interrupt::PASS,
            invariants::PASS,
            lockstep::PASS,
            masks::PASS,
            outline::REPEATED,
            outline::RARE,
            quotients::PASS,
            scaling::PASS,
        ]
    }

    fn flags() -> Vec<Flag> {
        vec![CPU, FEATURES, TRIPLE]
    }

    fn backends() -> Vec<BackendInfo> {
        vec![BackendInfo::new("llvm-cpu", "local").with_dialects(&["llvm", "dlti"])]
    }

    fn activate(options: &Options) -> Result<Self, String> {
        let cpus = match options.list(CPU.name) {
            _ if !options.given(CPU.name) => Vec::new(),
            cpus if cpus.is_empty() => vec!["generic".into()],
            cpus => cpus,
        };
        Ok(Self {
            cpus,
            features: options.list(FEATURES.name),
            triple: options.text(TRIPLE.name),
        })
    }

    fn backend(&self, _: &str) -> Result<Box<dyn Backend>, String> {
        Ok(Box::new(self.clone()))
    }
}

impl Backend for LlvmCpu {
    fn target(&self, ctx: Ctx, settings: &Settings) -> Result<Attr, String> {
        let processors = Processor::choose_all(ctx, &self.triple, &self.cpus, &self.features)?;
        let describe = |processor: &Processor| processor.describe(ctx, settings.opt_level > 0);
        let descriptions: Vec<_> = processors.iter().map(describe).collect();
        Ok(match descriptions[..] {
            [only] => only,
            _ => ctx.array_attr(&descriptions),
        })
    }

    fn pipeline(&self, settings: &Settings) -> String {
        // At O0 the C library does the math, which makes it an oracle for the inline functions too.
        let math = if settings.opt_level == 0 {
            "tenon-expand-math{libm}"
        } else {
            "tenon-expand-math{fma=target whole-powers}"
        };
        [
            "tenon-lower-kernels",
            "tenon-guard-division",
            "tenon-guard-zero-choices",
            "tenon-emulate-narrow-floats{native-f16=target}",
            outline::REPEATED.name,
            math,
            outline::RARE.name,
            scaling::PASS.name,
            lockstep::PASS.name,
            masks::PASS.name,
            quotients::PASS.name,
            invariants::PASS.name,
            instructions::PASS.name,
            interrupt::PASS.name,
            "convert-scf-to-cf",
            "convert-complex-to-llvm",
            "convert-math-to-llvm{approximate-log1p=false}",
            "convert-math-to-libm",
            "convert-to-llvm",
            "reconcile-unrealized-casts",
            entry_point::PASS.name,
        ]
        .join(",")
    }

    fn serialize(&self, module: Op, settings: &Settings) -> Result<Vec<u8>> {
        objects::executable(module, settings, self.cpus.len() > 1)
    }
}
