//! The processor that is compiled for, and the figures that code generation takes from it.

use crate::features::Features;
use crate::{instructions, llvm};
use std::cmp::Reverse;
use tenon_plugin::ir::{MatrixInstruction, Target};
use tenon_plugin::mlir::{Attr, Ctx, Op};

pub struct Processor {
    pub triple: String,
    pub cpu: String,
    /// As LLVM takes them: `+avx2,-fma`.
    pub features: String,
    /// The features that code may use, those that the processor's name implies included.
    pub enabled: Vec<String>,
}

impl Processor {
    /// From the backend's flags, the most capable first, since the runtime takes the first that
    /// fits. Of those that need the same features only the first could ever run, so it alone stays.
    pub fn choose_all(
        ctx: Ctx,
        triple: &str,
        cpus: &[String],
        features: &[String],
    ) -> Result<Vec<Self>, String> {
        let names = cpus.iter().map(|cpu| Some(cpu.as_str()));
        let mut processors: Vec<Self> = Vec::new();
        for cpu in names.chain(cpus.is_empty().then_some(None)) {
            let processor = Self::choose(ctx, triple, cpu, features)?;
            let is_equal = |other: &Self| {
                other.enabled.len() == processor.enabled.len()
                    && other.enabled.iter().all(|feature| processor.has(feature))
            };
            if !processors.iter().any(is_equal) {
                processors.push(processor);
            }
        }
        // One that has all features of another comes before it by this order.
        processors.sort_by_key(|it| Reverse((it.figures().vector_bytes, it.enabled.len())));
        Ok(processors)
    }

    /// Without a name, it is this machine's processor, or another
    /// architecture's generic one.
    fn choose(
        ctx: Ctx,
        triple: &str,
        cpu: Option<&str>,
        features: &[String],
    ) -> Result<Self, String> {
        let architecture = match triple.split('-').next().unwrap_or_default() {
            "" => std::env::consts::ARCH,
            "x86_64" => "x86_64",
            "aarch64" | "arm64" => "aarch64",
            other => {
                return Err(format!(
                    "llvm-cpu compiles for x86_64 and aarch64, and not for '{other}'"
                ));
            }
        };
        let is_native = architecture == std::env::consts::ARCH;
        let (host_cpu, host_features) = tenon_llvm::host();
        let (cpu, implied) = match cpu.unwrap_or(if is_native { "host" } else { "generic" }) {
            "host" if is_native => (host_cpu.as_str(), host_features.as_str()),
            "host" => {
                return Err(format!(
                    "this machine is not {architecture}, so name a processor in place of 'host'"
                ));
            }
            "generic" if architecture == "x86_64" => ("x86-64", ""),
            name => (name, ""),
        };
        let added = features.iter().map(|name| match name.as_str() {
            "host" => host_features.as_str(),
            name => name,
        });
        let added = added.collect::<Vec<_>>().join(",");
        let known = Features::of(architecture);
        let removed: Vec<_> = known.removals().collect();
        let features = implied
            .split(',')
            .chain(removed.iter().map(String::as_str))
            .chain(added.split(','));
        let features: Vec<_> = features.filter(|name| !name.is_empty()).collect();
        let is_word = |name: &str| {
            !name.is_empty()
                && name
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
        };
        if let Some(bad) = features
            .iter()
            .find(|name| !name.strip_prefix(['+', '-']).is_some_and(is_word))
        {
            return Err(format!(
                "'{bad}' is not a processor feature with a sign, such as +avx2"
            ));
        }

        // Executables are ELF objects that the runtime links itself, whatever system the triple
        // names.
        let triple = format!("{architecture}-unknown-linux-gnu");
        let mut enabled = if is_word(cpu) {
            llvm::enabled_features(ctx, &triple, cpu, &features)
        } else {
            Vec::new()
        };
        if !enabled.iter().any(|name| {
            name == if architecture == "x86_64" {
                "64bit"
            } else {
                "neon"
            }
        }) {
            return Err(format!(
                "LLVM knows no {architecture} processor '{cpu}' that can run kernels"
            ));
        }
        if architecture == "x86_64" && !enabled.iter().any(|name| name == "sse2") {
            return Err(
                "kernels for x86_64 need sse2, in whose registers the C library takes floats"
                    .into(),
            );
        }
        if let Some(unknown) = added.split(',').find(|name| {
            name.strip_prefix('+')
                .is_some_and(|name| !enabled.iter().any(|feature| feature == name))
        }) {
            return Err(format!(
                "LLVM cannot turn on '{unknown}' for {architecture}"
            ));
        }
        enabled.retain(|name| known.is_usable(name));
        Ok(Self {
            triple,
            cpu: cpu.into(),
            features: features.join(","),
            enabled,
        })
    }

    /// The processor that [`Self::describe`] stored on a module.
    pub fn of(module: Op) -> Option<Self> {
        let text = |name| {
            module
                .attr(Target::ATTR)?
                .get(name)?
                .as_str()
                .map(String::from)
        };
        let enabled = text("enabled")?
            .split_terminator(',')
            .map(String::from)
            .collect();
        Some(Self {
            triple: text("triple")?,
            cpu: text("cpu")?,
            features: text("features")?,
            enabled,
        })
    }

    pub fn architecture(&self) -> &str {
        self.triple.split('-').next().unwrap_or_default()
    }

    /// Unless it is `tuned`, the description is that of a machine with no vectors and one thread.
    pub fn describe(&self, ctx: Ctx, tuned: bool) -> Attr {
        let mut entries = if tuned {
            self.figures()
        } else {
            Target::default()
        }
        .entries(ctx);
        let texts = [
            ("triple", &self.triple),
            ("cpu", &self.cpu),
            ("features", &self.features),
            ("enabled", &self.enabled.join(",")),
        ];
        entries.extend(texts.map(|(name, text)| (name, ctx.string_attr(text))));
        if tuned {
            let instructions = instructions::of(ctx, self);
            entries.push(MatrixInstruction::entry(ctx, &instructions));
        }
        ctx.dictionary_attr(&entries)
    }

    pub fn has(&self, feature: &str) -> bool {
        self.enabled.iter().any(|name| name == feature)
    }

    /// The description that code is tuned for.
    pub fn figures(&self) -> Target {
        let has = |feature| self.has(feature);
        let common = Target {
            // Two units with a latency of four cycles.
            accumulators: 8,
            fused_multiply_add: has("fma").into(),
            native_f16: has("f16c").into(),
            // Half of 32 KiB and of 512 KiB, the smallest first and second levels in wide use.
            near_cache_bytes: 16 << 10,
            far_cache_bytes: 256 << 10,
            // About 2 µs: several times what it takes to hand a tile to a spinning thread.
            tile_work: 8 << 10,
            attention_queries: 1,
            // About 30 ns, at two operations a cycle.
            launch_work: 192,
            slow_extremes: has("avx2").into(),
            ..Target::default()
        };
        if self.architecture() == "aarch64" {
            // 6x16: 24 accumulators + 4 loads + 1 broadcast of 32 registers. There are up to four
            // units.
            let (vector_bytes, panel_vectors, tile_rows) = (16, 4, 6);
            Target {
                vector_bytes,
                panel_vectors,
                tile_rows,
                accumulators: 16,
                fused_multiply_add: 1,
                native_f16: 1,
                ..common
            }
        } else if has("avx512f") {
            // 8x32: 16 accumulators + 2 loads of 32 registers. More rows would run out of registers
            // for addresses. Processors with AVX-512 have a second level of 1 MiB or more.
            Target {
                vector_bytes: 64,
                scaled_bytes: 64,
                panel_vectors: 2,
                tile_rows: 8,
                far_cache_bytes: 512 << 10,
                ..common
            }
        } else if has("avx") {
            // 6x16: 12 accumulators + 2 loads + 1 broadcast of 16 registers.
            Target {
                vector_bytes: 32,
                panel_vectors: 2,
                tile_rows: 6,
                ..common
            }
        } else {
            // 5x8: 10 accumulators + 2 loads + 1 broadcast + 1 product of 16 registers.
            Target {
                vector_bytes: 16,
                panel_vectors: 2,
                tile_rows: 5,
                ..common
            }
        }
    }
}
