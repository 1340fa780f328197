//! A whole backend, to copy from: it writes each kernel as C, and the system's C compiler builds
//! them for the `local` device.
//!
//! ```sh
//! tenon compile --iree-load-plugin=target/release/libtenon_hal_target_c.so --iree-hal-target-backends=c model.mlir
//! ```

mod emit;

use std::process::Command;
use std::{env, fs, io};
use tenon_plugin::ir::Target;
use tenon_plugin::mlir::{Attr, Ctx, Error, Op, Result};
use tenon_plugin::{Backend, BackendInfo, Flag, LocalExecutable, Options, Plugin, Settings};

tenon_plugin::export!(C);

const COMPILER: Flag = Flag::text(
    "iree-c-compiler",
    "cc",
    "The C compiler, gcc or clang, with any flags of its own",
);

/// Buffers are read as several types, and an expression must round where the IR does.
const C_FLAGS: &str =
    "-c -fPIC -fno-strict-aliasing -ffp-contract=off -fno-math-errno -fno-stack-protector";

#[derive(Clone)]
struct C {
    compiler: String,
}

impl Plugin for C {
    const ID: &str = "hal_target_c";
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    fn flags() -> Vec<Flag> {
        vec![COMPILER]
    }

    fn backends() -> Vec<BackendInfo> {
        vec![BackendInfo::new("c", LocalExecutable::DEVICE)]
    }

    fn activate(options: &Options) -> Result<Self, String> {
        Ok(Self {
            compiler: options.text(COMPILER.name),
        })
    }

    fn backend(&self, _: &str) -> Result<Box<dyn Backend>, String> {
        Ok(Box::new(self.clone()))
    }
}

impl Backend for C {
    /// No vectors, so kernels become loops over scalars. A tile is some tens of microseconds of
    /// work for a thread.
    fn target(&self, ctx: Ctx, _: &Settings) -> Result<Attr, String> {
        Ok(Target {
            tile_work: 1 << 16,
            ..Target::default()
        }
        .attr(ctx))
    }

    fn pipeline(&self, _: &Settings) -> String {
        "tenon-lower-kernels,tenon-guard-division,tenon-emulate-narrow-floats,tenon-expand-math{libm}".into()
    }

    fn serialize(&self, module: Op, settings: &Settings) -> Result<Vec<u8>> {
        let source = emit::program(module)?;
        let failed = |error: io::Error| Error::invalid(module, error.to_string());
        settings.dump("kernels.c", || &source).map_err(failed)?;
        let object = self.build(&source, settings.opt_level);
        let object = object.map_err(|error| {
            Error::invalid(module, format!("'{}' failed: {error}", self.compiler))
        })?;
        settings.dump("kernels.o", || &object).map_err(failed)?;
        Ok(LocalExecutable {
            architecture: env::consts::ARCH,
            features: vec![],
            objects: vec![&object],
        }
        .encode())
    }
}

impl C {
    /// Gives a relocatable object, which the runtime links itself.
    fn build(&self, source: &str, opt_level: u32) -> io::Result<Vec<u8>> {
        let temporary = tempfile::tempdir()?;
        let folder = temporary.path();
        fs::write(folder.join("kernels.c"), source)?;

        let mut words = self.compiler.split_whitespace();
        let mut command = Command::new(words.next().unwrap_or_default());
        command
            .current_dir(folder)
            .arg(format!("-O{opt_level}"))
            .args(C_FLAGS.split(' '))
            .args(words);
        let output = command.args(["kernels.c", "-o", "kernels.o"]).output()?;
        if !output.status.success() {
            return Err(io::Error::other(format!(
                "{}\n{}",
                output.status,
                String::from_utf8_lossy(&output.stderr)
            )));
        }
        fs::read(folder.join("kernels.o"))
    }
}
