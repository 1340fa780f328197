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

/// What each target of the module `core.tnm` requires.
fn required_by_targets(folder: &Folder) -> Vec<Vec<String>> {
    let file = ModuleFile::from_bytes(&folder.read("core.tnm")).unwrap();
    let required = |target: &tenon_module::Target| {
        let executable = LocalExecutable::decode(file.blob(target.executable)).unwrap();
        executable.features.into_iter().map(String::from).collect()
    };
    file.module().targets.iter().map(required).collect()
}

#[test]
fn several_processors_are_held_with_the_most_capable_first() {
    let folder = Folder::new();
    let flag = "--iree-llvmcpu-target-cpu";
    let expected =
        ["x86-64-v4", "x86-64-v3", "x86-64"].map(|cpu| required("x86_64", cpu, "").unwrap());
    for processors in [
        format!("{flag}=x86-64-v4,x86-64-v3,x86-64"),
        format!("{flag}=x86-64-v3 {flag}=generic,x86-64 {flag}=x86-64-v4"),
    ] {
        let flags = "--iree-llvmcpu-target-triple=x86_64 --iree-hal-dump-executable-files-to=dump";
        let outcome = folder
            .tenon(&format!("compile core.mlir {flags} {processors}"))
            .succeeds();
        assert_eq!(outcome.err, "");
        assert_eq!(required_by_targets(&folder), expected);
        assert_eq!(folder.list("dump"), ["x86-64", "x86-64-v3", "x86-64-v4"]);
    }
    let error = folder
        .tenon(&format!("compile core.mlir {flag}=generic,abacus"))
        .refuses();
    assert_has(&error, &["processor 'abacus'"]);
}

/// No processor has both the first's AVX-512 and the second's XOP, so at least one is passed over.
#[test]
#[cfg(target_arch = "x86_64")]
fn the_runtime_passes_over_processors_that_do_not_fit() {
    let folder = Folder::new();
    for unfit in ["diamondrapids", "bdver2"] {
        folder
            .tenon(&format!(
                "compile core.mlir --iree-llvmcpu-target-cpu=generic,{unfit}"
            ))
            .succeeds();
        assert_eq!(required_by_targets(&folder).len(), 2);
        for device in ["", "--device=local-sync"] {
            let run = folder.tenon(&format!("run core.tnm --input=4xf32=2 {device}"));
            assert_has(&run.succeeds().out, &["4xf32=4 4 4 4"]);
        }
    }
}

#[test]
fn no_repeated_flag_drops_a_request_without_a_word() {
    let folder = Folder::new();
    let features = "--iree-llvmcpu-target-cpu-features";
    let flags = format!(
        "--iree-llvmcpu-target-triple=aarch64 --iree-llvmcpu-target-triple=x86_64 --iree-llvmcpu-target-cpu=generic \
         {features}=+bmi {features}=+gfni --iree-opt-level=O0 --iree-opt-level=O2"
    );
    assert_eq!(
        folder
            .tenon(&format!("compile core.mlir {flags}"))
            .succeeds()
            .err,
        "warning: --iree-llvmcpu-target-triple takes one value: 'aarch64' is ignored, since 'x86_64' comes later\n"
    );
    assert_eq!(
        required_by_targets(&folder),
        [required("x86_64", "generic", "+bmi,+gfni").unwrap()]
    );

    let flag = "--iree-preprocessing-pass-pipeline";
    let run = folder.tenon(&format!("compile core.mlir --mlir-print-ir-after-all --compile-to=preprocessing {flag}=symbol-dce,sccp {flag}=strip-debuginfo"));
    assert_has(
        &run.succeeds().err,
        &["(symbol-dce)", "(sccp)", "(strip-debuginfo)"],
    );
}
