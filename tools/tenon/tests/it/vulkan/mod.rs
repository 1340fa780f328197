//! The Vulkan backend and driver, on lavapipe, whatever other devices the machine has.

mod arithmetic;
mod bad_input;
mod driver;
mod sorting;

use crate::harness::{Folder, Outcome, Run, assert_has, llvm_tool, root};
use std::fs;

const FLAGS: &str = "--iree-hal-target-device=vulkan";

impl Run {
    /// Makes lavapipe its only device.
    pub fn on_lavapipe(self) -> Self {
        let manifests = fs::read_dir("/usr/share/vulkan/icd.d")
            .into_iter()
            .flatten()
            .flatten();
        let manifest_names = [
            "lvp_icd.json".into(),
            format!("lvp_icd.{}.json", std::env::consts::ARCH),
        ];
        let manifest = manifests
            .map(|entry| entry.path())
            .find(|path| manifest_names.iter().any(|name| path.ends_with(name)));
        let manifest = manifest.expect("lavapipe is missing: `cargo xtask test` installs it");
        self.env("VK_ICD_FILENAMES", manifest)
            .env("NODEVICE_SELECT", "1")
    }

    /// Runs it with the Khronos validation layer and its checks of synchronisation, which must stay
    /// silent.
    pub fn passes_validation(self) -> Outcome {
        let outcome = self
            .env("VK_INSTANCE_LAYERS", "VK_LAYER_KHRONOS_validation")
            .env("VK_LOADER_DEBUG", "layer")
            .env(
                "VK_LAYER_ENABLES",
                "VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT",
            )
            .succeeds();
        assert_has(&outcome.err, &["libVkLayer_khronos_validation"]);
        assert!(!outcome.out.contains("Validation"), "{}", outcome.out);
        outcome
    }
}

impl Folder {
    /// Compiles `program` to `model.tnm`, and has `spirv-val` check every kernel.
    fn compile_for_vulkan(&self, program: &str) -> &Self {
        self.write("model.mlir", program);
        self.tenon(&format!(
            "compile model.mlir {FLAGS} --iree-hal-dump-executable-files-to=kernels"
        ))
        .succeeds();
        for kernel in self
            .list("kernels")
            .iter()
            .filter(|name| name.ends_with(".spv"))
        {
            self.program(
                "spirv-val",
                &format!("--target-env vulkan1.2 kernels/{kernel}"),
            )
            .succeeds();
        }
        self
    }

    /// The command, for which lavapipe is the only device.
    pub fn on_lavapipe(&self, arguments: &str) -> Run {
        self.tenon(arguments).on_lavapipe()
    }

    /// The same, behind `fixtures/vulkan_loader.c`.
    fn with_fault(&self, fault: &str, arguments: &str) -> Run {
        self.behind_loader(fault, self.on_lavapipe(arguments))
    }

    pub fn behind_loader(&self, fault: &str, run: Run) -> Run {
        if !self.path("libvulkan.so.1").exists() {
            let real = self
                .program(llvm_tool("clang"), "-print-file-name=libvulkan.so.1")
                .succeeds()
                .out;
            let flags = format!(
                "-shared -fPIC -w -o libvulkan.so.1 -DREAL_LOADER=\"{}\"",
                real.trim()
            );
            let source = root().join("tools/tenon/tests/fixtures/vulkan_loader.c");
            self.program(llvm_tool("clang"), &flags)
                .arg(source)
                .succeeds();
        }
        run.env("LD_LIBRARY_PATH", self.path(""))
            .env("FAULT", fault)
    }
}
