//! What a module requires of the processor, for every processor that LLVM knows.

use crate::embedding::session;
use crate::harness::*;
use tenon_driver::Source;
use tenon_driver_local::can_check_feature;
use tenon_module::{LocalExecutable, ModuleFile};

/// It has no kernel, which keeps hundreds of compilations short.
const PROGRAM: &str = "func.func @main() {\n return\n}";

/// Instructions that no kernel has, and that a system may withhold from a processor that has them.
const NEVER_REQUIRED: [&str; 12] = [
    "amx", "aes", "vaes", "sha512", "rtm", "xsave", "mops", "cssc", "faminmax", "sme", "mte",
    "pauth",
];

fn processors(architecture: &str) -> Vec<String> {
    let flags = format!("--target={architecture} --print-supported-cpus");
    let listing = Folder::new().program(llvm_tool("clang"), &flags).succeeds();
    (listing.out + &listing.err)
        .lines()
        .filter_map(|line| line.strip_prefix('\t'))
        .map(String::from)
        .collect()
}

fn required(architecture: &str, processor: &str, added: &str) -> Result<Vec<String>, String> {
    let session = session(&[
        &format!("--iree-llvmcpu-target-triple={architecture}"),
        &format!("--iree-llvmcpu-target-cpu={processor}"),
        &format!("--iree-llvmcpu-target-cpu-features={added}"),
        "--iree-hal-target-device=local",
        "--mlir-disable-threading",
    ]);
    let compiled = session
        .compile(&Source::from_bytes("empty.mlir", PROGRAM))
        .map_err(|error| error.to_string())?;
    let file = ModuleFile::from_bytes(&compiled.to_bytes().unwrap()).unwrap();
    let executable =
        LocalExecutable::decode(file.blob(file.module().targets[0].executable)).unwrap();
    Ok(executable.features.into_iter().map(String::from).collect())
}

#[test]
fn the_runtime_can_check_all_that_any_processor_requires() {
    for architecture in ["x86_64", "aarch64"] {
        let mut compiled = 0;
        for processor in processors(architecture) {
            let features = match required(architecture, &processor, "") {
                Ok(features) => features,
                // Those of 32 bits.
                Err(error)
                    if architecture == "x86_64" && error.contains("that can run kernels") =>
                {
                    continue;
                }
                Err(error) => panic!("{processor}: {error}"),
            };
            for feature in features {
                assert!(
                    can_check_feature(architecture, &feature),
                    "{processor} requires {feature}"
                );
                assert!(
                    !NEVER_REQUIRED.iter().any(|name| feature.starts_with(name)),
                    "{processor} requires {feature}"
                );
            }
            compiled += 1;
        }
        assert!(
            compiled > 80,
            "only {compiled} processors of {architecture}"
        );
    }
}

#[test]
fn what_kernels_can_use_is_required() {
    let features = required("x86_64", "sapphirerapids", "").unwrap();
    for name in ["avx512f", "avx512vnni", "avx512fp16", "fma", "bmi2", "gfni"] {
        assert!(
            features.iter().any(|feature| feature == name),
            "{name} is not in {features:?}"
        );
    }
    let features = required("aarch64", "generic", "+mops,+cssc,+faminmax").unwrap();
    assert_eq!(features, ["cssc", "faminmax", "mops", "neon"]);
    assert!(
        features
            .iter()
            .all(|feature| can_check_feature("aarch64", feature))
    );
}
