//! What a user is told when a device is missing, falls short or fails.

use super::FLAGS;
use crate::harness::{Folder, assert_has};

const DOUBLES: &str = "func.func @main(%x: tensor<500xf64>) -> tensor<500xf64> {
  %y = stablehlo.add %x, %x : tensor<500xf64>
  return %y : tensor<500xf64>
}";
const RUN: &str = "run model.tnm --device=vulkan --input=500xf64=1 --expected_output=500xf64=2";

#[test]
fn without_vulkan_only_running_on_it_fails() {
    let folder = Folder::new();
    folder
        .write("model.mlir", DOUBLES)
        .write("libvulkan.so.1", "not a library");
    let without_loader = |arguments: &str| {
        folder
            .tenon(arguments)
            .env("LD_LIBRARY_PATH", folder.path(""))
    };
    without_loader(&format!("compile model.mlir {FLAGS}")).succeeds();
    assert!(
        !without_loader("run --list_devices")
            .succeeds()
            .out
            .contains("vulkan")
    );
    assert_has(
        &without_loader(RUN).refuses(),
        &["the driver 'vulkan' is unavailable", "the Vulkan loader"],
    );

    let without_drivers = folder
        .tenon(RUN)
        .env("VK_ICD_FILENAMES", folder.path("none.json"));
    assert_has(
        &without_drivers.refuses(),
        &["no Vulkan driver is installed"],
    );
    let second = folder.on_lavapipe(&RUN.replace("=vulkan", "=vulkan://1"));
    assert_has(
        &second.refuses(),
        &["there is no device vulkan://1: the driver has 1"],
    );
}

#[test]
fn each_fault_of_a_device_is_named() {
    let folder = Folder::new();
    folder
        .compile_for_vulkan(DOUBLES)
        .with_fault("none", RUN)
        .succeeds();
    for (fault, message) in [
        ("old", "has Vulkan 1.1, and Tenon needs 1.2"),
        (
            "f64",
            "lacks shaderFloat64 (f64; --iree-input-demote-f64-to-f32 avoids it)",
        ),
        ("threads", "allows a workgroup 16 threads"),
        ("memory", "the device is out of memory"),
        ("lost", "the device was lost"),
    ] {
        assert_has(
            &folder.with_fault(fault, RUN).refuses(),
            &["llvmpipe", message],
        );
    }
}

#[test]
fn a_tensor_beyond_the_device_is_refused() {
    let folder = Folder::new();
    folder.compile_for_vulkan(
        "func.func @main() -> tensor<100000000000xf32> {
          %y = stablehlo.iota dim = 0 : tensor<100000000000xf32>
          return %y : tensor<100000000000xf32>
        }",
    );
    let message = folder.on_lavapipe("run model.tnm").refuses();
    assert_has(
        &message,
        &["cannot allocate 400000000000 bytes", "largest allocation"],
    );
}

#[test]
fn an_unknown_target_gets_the_known_ones() {
    let message = Folder::new()
        .tenon(&format!(
            "compile core.mlir {FLAGS} --iree-vulkan-target=rdna"
        ))
        .refuses();
    assert_has(
        &message,
        &["'rdna' is not a known GPU", "baseline", "ampere"],
    );
}

/// The Vulkan device fails at its first wait, which shows whether it was chosen.
#[test]
fn lavapipe_is_chosen_only_if_named_or_if_nothing_else_runs_the_module() {
    let (folder, unnamed) = (Folder::new(), RUN.replace("--device=vulkan ", ""));
    assert_has(
        &folder
            .compile_for_vulkan(DOUBLES)
            .with_fault("lost", &unnamed)
            .refuses(),
        &["llvmpipe"],
    );
    folder
        .tenon(&format!(
            "compile model.mlir {FLAGS} --iree-hal-target-device=local"
        ))
        .succeeds();
    folder.with_fault("lost", &unnamed).succeeds();
    assert_has(&folder.with_fault("lost", RUN).refuses(), &["llvmpipe"]);
}
