//! The GPU that is compiled for, and the figures that code generation takes from it.

use tenon_gpu::{Gpu, TensorCores};
use tenon_plugin::ir::Target;
use tenon_plugin::mlir::{Attr, Ctx, Op};

pub struct Architecture {
    model: &'static Model,
    /// 78 is PTX 7.8.
    ptx: u32,
}

struct Model {
    /// 80 is `sm_80`.
    capability: u32,
    names: &'static [&'static str],
    /// Of the model's best known GPU.
    processors: i64,
    /// The first version of PTX that its code can be written in.
    oldest_ptx: u32,
}

/// Newer GPUs have all that kernels use, so they get this one's code, with tiles for their own
/// multiprocessors.
const NEWEST_CODE: u32 = 90;

/// The first model of a capability is the one that its `sm_` name means.
const MODELS: &[Model] = &[
    Model {
        capability: 60,
        names: &["pascal", "p100"],
        processors: 56,
        oldest_ptx: 70,
    },
    Model {
        capability: 61,
        names: &["gtx1080"],
        processors: 20,
        oldest_ptx: 70,
    },
    Model {
        capability: 62,
        names: &["tx2"],
        processors: 2,
        oldest_ptx: 70,
    },
    Model {
        capability: 70,
        names: &["volta", "v100"],
        processors: 80,
        oldest_ptx: 70,
    },
    Model {
        capability: 72,
        names: &["xavier"],
        processors: 8,
        oldest_ptx: 70,
    },
    Model {
        capability: 75,
        names: &["turing", "t4"],
        processors: 40,
        oldest_ptx: 70,
    },
    Model {
        capability: 80,
        names: &["ampere", "a100"],
        processors: 108,
        oldest_ptx: 70,
    },
    Model {
        capability: 86,
        names: &["a10", "rtx3090"],
        processors: 82,
        oldest_ptx: 71,
    },
    Model {
        capability: 86,
        names: &["rtx3090ti"],
        processors: 84,
        oldest_ptx: 71,
    },
    Model {
        capability: 86,
        names: &["rtx3080ti"],
        processors: 80,
        oldest_ptx: 71,
    },
    Model {
        capability: 86,
        names: &["rtx3080"],
        processors: 68,
        oldest_ptx: 71,
    },
    Model {
        capability: 86,
        names: &["rtx3070ti"],
        processors: 48,
        oldest_ptx: 71,
    },
    Model {
        capability: 86,
        names: &["rtx3070"],
        processors: 46,
        oldest_ptx: 71,
    },
    Model {
        capability: 87,
        names: &["orin"],
        processors: 16,
        oldest_ptx: 74,
    },
    Model {
        capability: 89,
        names: &["ada", "l4", "l40", "rtx4090"],
        processors: 128,
        oldest_ptx: 78,
    },
    Model {
        capability: 89,
        names: &["rtx4080"],
        processors: 76,
        oldest_ptx: 78,
    },
    Model {
        capability: 89,
        names: &["rtx4070"],
        processors: 46,
        oldest_ptx: 78,
    },
    Model {
        capability: 89,
        names: &["rtx4060"],
        processors: 24,
        oldest_ptx: 78,
    },
    Model {
        capability: 90,
        names: &["hopper", "h100", "h200"],
        processors: 132,
        oldest_ptx: 78,
    },
    Model {
        capability: 100,
        names: &["blackwell", "b200"],
        processors: 148,
        oldest_ptx: 78,
    },
    Model {
        capability: 103,
        names: &["b300"],
        processors: 148,
        oldest_ptx: 78,
    },
    Model {
        capability: 110,
        names: &["thor"],
        processors: 20,
        oldest_ptx: 78,
    },
    Model {
        capability: 120,
        names: &["rtx5090"],
        processors: 170,
        oldest_ptx: 78,
    },
    Model {
        capability: 121,
        names: &["gb10"],
        processors: 48,
        oldest_ptx: 78,
    },
];

impl Model {
    fn chip(&self) -> String {
        format!("sm_{}", self.capability)
    }
}

impl Architecture {
    /// From the backend's flags.
    pub fn choose(target: &str, features: &str) -> Result<Self, String> {
        let model = MODELS
            .iter()
            .find(|model| model.chip() == target || model.names.contains(&target));
        let model = model.ok_or_else(|| {
            let describe = |models: &[Model]| {
                let names: Vec<_> = models
                    .iter()
                    .flat_map(|model| model.names)
                    .copied()
                    .collect();
                format!("{} ({})", models[0].chip(), names.join(", "))
            };
            let known: Vec<_> = MODELS
                .chunk_by(|a, b| a.capability == b.capability)
                .map(describe)
                .collect();
            format!(
                "'{target}' is not a CUDA target. They are {}. Newer GPUs run the code for sm_90",
                known.join(", ")
            )
        })?;
        let is_known = |ptx: &u32| matches!(ptx, 70..=78 | 80..=88);
        let ptx = features
            .strip_prefix("+ptx")
            .and_then(|number| number.parse().ok())
            .filter(is_known);
        let ptx = ptx
            .ok_or_else(|| format!("'{features}' is not a version of PTX from +ptx70 to +ptx88"))?;
        if ptx < model.oldest_ptx {
            return Err(format!(
                "{} needs +ptx{} or later, not {features}",
                model.chip(),
                model.oldest_ptx
            ));
        }
        Ok(Self { model, ptx })
    }

    /// The architecture that [`Self::describe`] stored on a module.
    pub fn of(module: Op) -> Option<Self> {
        let text = |name| module.attr(Target::ATTR)?.get(name)?.as_str();
        Self::choose(text("chip")?, text("features")?).ok()
    }

    /// The chip that the code is written for.
    pub fn chip(&self) -> String {
        format!("sm_{}", self.model.capability.min(NEWEST_CODE))
    }

    pub fn features(&self) -> String {
        format!("+ptx{}", self.ptx)
    }

    pub fn describe(&self, ctx: Ctx, optimize: bool) -> Attr {
        let since = |capability| self.model.capability >= capability;
        let gpu = Gpu {
            workgroup_threads: 1024,
            subgroup_size: Some(32),
            // What every later GPU has too, since each runs this code: 64 KiB on sm_75, and 99 KiB
            // on sm_86.
            shared_bytes: if since(80) { 96 << 10 } else { 48 << 10 },
            processors: self.model.processors,
            fused_multiply_add: true,
            native_f16: true,
            // Those of sm_70 have other fragments, and no instruction to load them.
            tensor_cores: TensorCores {
                f16: since(75),
                bf16: since(80),
                async_copies: since(80),
            },
        };
        let mut entries = gpu.describe(ctx, optimize);
        entries.extend([
            ("chip", ctx.string_attr(&self.chip())),
            ("features", ctx.string_attr(&self.features())),
        ]);
        ctx.dictionary_attr(&entries)
    }
}
