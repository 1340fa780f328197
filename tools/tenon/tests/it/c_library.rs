//! Buffers, donation, host functions and parameters from C, on modules that the compiler made.

use crate::harness::{Folder, built, root};
use std::fs;

/// Runs `fixtures/c_library/state.c` on `device`, with modules that are compiled with `flags`.
fn keep_state(device: &str, flags: &str) {
    let folder = Folder::new();
    let fixtures = fs::read_dir(root().join("tools/tenon/tests/fixtures/c_library")).unwrap();
    for file in fixtures.map(Result::unwrap) {
        folder.write(
            file.file_name().to_str().unwrap(),
            fs::read(file.path()).unwrap(),
        );
    }
    let header = br#"{"weight":{"dtype":"F32","shape":[4],"data_offsets":[0,16]}}"#;
    let weight = [2f32, 4.0, 6.0, 8.0].map(f32::to_le_bytes).concat();
    let length = (header.len() as u64).to_le_bytes();
    folder.write(
        "weights.safetensors",
        [&length[..], header, &weight].concat(),
    );
    for inputs in [
        "step=step.mlir checked=checked.mlir -o state.tnm",
        "weighted.mlir --parameters=weights.safetensors --external-parameters",
    ] {
        folder
            .tenon(&format!("compile {inputs} {flags}"))
            .succeeds();
    }

    let libraries = built("libtenonrt.so").with_file_name("");
    folder
        .program(
            "cc",
            "-std=c11 -Wall -Wextra -Werror -o state state.c -ltenonrt -L",
        )
        .arg(&libraries)
        .arg("-I")
        .arg(root().join("runtime/c-api/include"))
        .succeeds();
    folder
        .program(folder.path("state"), device)
        .on_lavapipe()
        .env("LD_LIBRARY_PATH", libraries)
        .env(
            "TENON_CUDA_LIBRARY",
            built("deps/libtenon_cuda_stand_in.so"),
        )
        .succeeds();
}

#[test]
fn on_the_processor() {
    let several = "--iree-llvmcpu-target-cpu=x86-64-v4,x86-64";
    keep_state(
        "local-task",
        if cfg!(target_arch = "x86_64") {
            several
        } else {
            ""
        },
    );
}

#[test]
fn on_vulkan() {
    keep_state("vulkan", "--iree-hal-target-device=vulkan");
}

#[test]
fn on_cuda() {
    keep_state("cuda", "--iree-hal-target-device=cuda");
}
