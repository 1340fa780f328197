//! `cargo xtask demo`: a model that JAX trained and exported, compiled, run and checked against
//! JAX's results.

use crate::{
    Mlir, Result,
    process::{Run, cargo, command},
    root, target,
};

pub fn run(mlir: &Mlir, dev: bool) -> Result {
    let (profile, folder) = if dev {
        ("--profile=dev", "debug")
    } else {
        ("--release", "release")
    };
    cargo(mlir)
        .args(["build", "--package=tenon", profile])
        .run()?;
    let (tenon, module) = (
        target().join(folder).join("tenon"),
        target().join("digits.tnm"),
    );
    let module = module.strip_prefix(root()).unwrap_or(&module);
    let on_images = |subcommand| {
        let mut call = command(&tenon);
        call.arg(subcommand)
            .arg(module)
            .arg("--input=@examples/digits/images.npy");
        call
    };

    eprintln!("\nCompiling a convolutional network that reads handwritten digits.");
    command(&tenon)
        .args([
            "compile",
            "--iree-input-type=stablehlo",
            "examples/digits/model.mlir",
            "-o",
        ])
        .arg(module)
        .run()?;
    eprintln!(
        "\nRunning it on 64 images that it was not trained on, and checking against JAX's results."
    );
    let expected = ["digits", "probabilities"]
        .map(|name| format!("--expected_output=@examples/digits/{name}.npy"));
    on_images("run")
        .args(["--output=-", "--output="])
        .args(expected)
        .run()?;
    eprintln!("\nTiming it.");
    on_images("bench").arg("--profile").run()
}
