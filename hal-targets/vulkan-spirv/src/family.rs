//! The values of `--iree-vulkan-target`, and the figures of each family of GPUs.

use tenon_gpu::Gpu;

struct Family {
    /// A name that ends in `*` stands for any that goes on with a digit.
    names: &'static [&'static str],
    threads: i64,
    shared_kib: i64,
    processors: i64,
}

const FAMILIES: &[Family] = &[
    // The default: what every desktop GPU has.
    Family {
        names: &[""],
        threads: 256,
        shared_kib: 32,
        processors: 64,
    },
    // The least that Vulkan 1.2 allows.
    Family {
        names: &["baseline", "vp_android_baseline_2022", "videocore_vii"],
        threads: 128,
        shared_kib: 16,
        processors: 16,
    },
    Family {
        names: &[
            "rdna*",
            "cdna*",
            "gfx*",
            "rx*",
            "mi*",
            "r9700",
            "v710",
            "w7*",
            "phoenix",
            "strix-point",
            "strix-halo",
        ],
        threads: 1024,
        shared_kib: 32,
        processors: 64,
    },
    Family {
        names: &[
            "pascal",
            "volta",
            "turing",
            "ampere",
            "ada",
            "hopper",
            "blackwell",
            "sm_*",
            "rtx*",
            "a100",
            "h100",
        ],
        threads: 1024,
        shared_kib: 48,
        processors: 84,
    },
    Family {
        names: &["arc", "llvmpipe"],
        threads: 256,
        shared_kib: 32,
        processors: 32,
    },
    Family {
        names: &["apple", "m*"],
        threads: 256,
        shared_kib: 32,
        processors: 16,
    },
    Family {
        names: &[
            "adreno", "adreno-*", "valhall", "valhall*", "arm5gen", "mali-g*",
        ],
        threads: 256,
        shared_kib: 16,
        processors: 8,
    },
];

pub fn figures(target: &str) -> Result<Gpu, String> {
    let matches = |name: &&str| match name.strip_suffix('*') {
        Some(start) => target
            .strip_prefix(start)
            .is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit())),
        None => *name == target,
    };
    let family = FAMILIES
        .iter()
        .find(|family| family.names.iter().any(matches))
        .ok_or_else(|| {
            let names: Vec<_> = FAMILIES[1..]
                .iter()
                .flat_map(|family| family.names)
                .copied()
                .collect();
            format!(
                "--iree-vulkan-target: '{target}' is not a known GPU; the names are: {}",
                names.join(", ")
            )
        })?;
    Ok(Gpu {
        workgroup_threads: family.threads,
        // The device's own compiler knows it, and folds it.
        subgroup_size: None,
        shared_bytes: family.shared_kib << 10,
        processors: family.processors,
        fused_multiply_add: true,
        // Vulkan leaves open how its conversions round, and whether they keep subnormals.
        native_f16: false,
        tensor_cores: Default::default(),
    })
}
